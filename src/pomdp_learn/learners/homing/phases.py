"""A phase's plan and its accounts, and the lengths that the paper gives it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.validation import check_array, check_range

ACTIVITIES = EXPLORING, EXPLOITING, HOMING = range(3)
_ASTRONOMICAL = 1e300


@storable("homing-phase")
@dataclass(eq=False)
class Phase:
    """One horizon's exploring and then exploiting. Lengths are in real steps, homing included.

    explore_for, exploit_for: the planned lengths, of which `taken` steps are done.
    explore_repeats, exploit_repeats: how many times K_H to home for after each run.
    exploiting_reward: the reward of all the exploiting steps, homing included.
    spent: [activity, steps or reward].
    """

    horizon: int
    first_step: int
    explore_for: float
    exploit_for: float
    explore_repeats: int
    exploit_repeats: int
    taken: int = 0
    exploiting_reward: float = 0.0
    spent: Array = field(default_factory=lambda: np.zeros((3, 2)))

    def validate(self) -> None:
        check_range("first_step and taken", [self.first_step, self.taken], 0, UNLIMITED)
        check_range("its lengths", [self.explore_for, self.exploit_for], 1, _ASTRONOMICAL)
        check_range("its repeats", [self.explore_repeats, self.exploit_repeats], 1, 1000)
        check_range("exploiting_reward", self.exploiting_reward)
        check_array("spent", self.spent, np.float64, (len(ACTIVITIES), 2))

    @property
    def exploring(self) -> bool:
        return self.taken < self.explore_for

    @property
    def left_in_stage(self) -> float:
        return self.explore_for + (0 if self.exploring else self.exploit_for) - self.taken

    def report(self) -> dict[str, Any]:
        """Its `estimate` is the policy's mean reward in the runs made after it was chosen."""
        (in_runs, earned), exploiting = (
            self.spent[EXPLOITING].tolist(),
            self.taken - self.explore_for,
        )
        row = {
            "horizon": self.horizon,
            "first_step": self.first_step,
            "estimate": earned / in_runs if in_runs else None,
            "cycle_reward": self.exploiting_reward / exploiting if exploiting > 0 else None,
        }
        for name, (steps, reward) in zip(("explore", "exploit", "homing"), self.spent, strict=True):
            row |= {f"{name}_steps": int(steps), f"{name}_reward": float(reward)}
        return row


def theory_phase(
    algorithm: Any, horizon: int, first_step: int, sizes: tuple[int, int], homing_steps: float
) -> Phase:
    """The paper's k1 and k2, with epsilon = 1 / t^2 and every hidden constant set to 1.

    `sizes` is the numbers of actions and symbols. A run takes t + repeats * `homing_steps` steps.
    Exploiting takes k2 = t^2 (steps so far + this phase's exploring + the next one's) runs.
    """

    def repeats(t: int) -> int:
        return max(1, math.ceil(algorithm.theory_repeats(t, *sizes)))

    def exploration(t: int) -> float:
        runs = math.exp(min(algorithm.log_theory_runs(t, *sizes), math.log(_ASTRONOMICAL) / 2))
        return float(math.ceil(math.ceil(runs) * (t + repeats(t) * homing_steps)))

    exploit_repeats = max(1, math.ceil(math.log2(horizon**2)))
    runs = horizon**2 * (first_step + exploration(horizon) + exploration(horizon + 1))
    exploitation = float(math.ceil(runs * (horizon + exploit_repeats * homing_steps)))
    return Phase(
        horizon, first_step, exploration(horizon), exploitation, repeats(horizon), exploit_repeats
    )
