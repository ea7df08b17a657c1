"""The size of a model's rewards, which every tolerance in planning is relative to.

Scaling the rewards changes no decision. Nor does adding a constant to them, unless episodes
end: an end is then a reward of 0 for ever, which the constant misses.
"""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.planning.beliefs import CompactDynamics

_ROUNDING = 1e-12


class RewardScale(NamedTuple):
    """Rewards are `offset + unit * standard rewards`.

    `unit` is the median distance between neighbouring levels of expected reward. Unlike their
    range, it is not swamped by one huge penalty that only serves to forbid an action.
    """

    offset: float
    unit: float

    @classmethod
    def of(cls, dynamics: Dynamics) -> "RewardScale":
        rewards, ends = dynamics.rewards, _can_end(dynamics.moves.offsets, dynamics.moves.weight)
        levels = np.unique(np.append(rewards, [0.0] * ends))
        distances = np.diff(levels)
        distances = distances[distances > _ROUNDING * np.abs(levels).max()]
        unit = _lower_median(distances) if len(distances) else abs(float(levels[0])) or 1.0
        return cls(0.0 if ends else _lower_median(rewards.max(axis=1)), unit)

    def standardised(self, dynamics: Dynamics) -> Dynamics:
        return dynamics._replace(rewards=(dynamics.rewards - self.offset) / self.unit)

    def restored(self, values: Array, steps: Array | float) -> Array:
        """Standard values in the rewards' own units, given the discounted steps that they span."""
        return self.unit * values + self.offset * steps


def reward_bounds(dynamics: CompactDynamics) -> tuple[Array, Array]:
    """[action] twice: the least and the most that a step pays, counting the 0 after an end."""
    least, most = dynamics.rewards.min(axis=0), dynamics.rewards.max(axis=0)
    if _can_end(dynamics.offsets, dynamics.weight):
        return np.minimum(least, 0), np.maximum(most, 0)
    return least, most


def _can_end(offsets: Array, weight: Array) -> bool:
    """Whether any row of moves sums to under 1, but for the last, which is the start."""
    if not np.diff(offsets).all():
        return True
    return bool(np.add.reduceat(weight, offsets[:-1])[:-1].min() < 1 - _ROUNDING)


def _lower_median(values: Array) -> float:
    return float(np.quantile(values, 0.5, method="lower"))
