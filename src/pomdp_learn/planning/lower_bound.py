"""A growing set of alpha vectors for one model, with the memory that improving it needs."""

from collections.abc import Iterator

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.simd import LANES, padded
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.planning.backup import (
    CLOCK,
    COUNT,
    UNUSED,
    WORK,
    Lookahead,
    Vectors,
    best_vector,
    link,
    look_ahead,
    plan_values,
    sweep,
)
from pomdp_learn.planning.beliefs import Beliefs, CompactDynamics
from pomdp_learn.planning.simple_bounds import blind_vectors
from pomdp_learn.planning.trials import run_trials, walk

_MOST_VALUES = 30_000_000
_LONGEST_WALK = 600
_RECENT_SHARE = 0.2


class LowerBound:
    """Alpha vectors that start as the blind policies. `guide` is [state, action] upper bounds."""

    def __init__(self, dynamics: Dynamics, guide: Array, lifetime: float, rng: Array) -> None:
        self.dynamics = CompactDynamics.of(dynamics)
        self.look = Lookahead.allocate(self.dynamics)
        self.guide, self.rng = guide, rng
        self.first_observations, self.start_chances, starts = dynamics.start_beliefs()
        self.starts = Beliefs.of(starts)
        states, actions = dynamics.rewards.shape
        self._most = max(_MOST_VALUES // states, 2 * actions + 64)
        self.depth = int(min(3 * lifetime + 2, _LONGEST_WALK, self._most // 4))
        self.path = Beliefs.allocate(self.depth, self.depth * states)
        self.least_gain = 1e-7 * float(np.abs(dynamics.rewards).max())
        self._tally = np.zeros(3, np.int64)
        self.replace(blind_vectors(self.dynamics, lifetime, 2e7), np.arange(actions))

    @property
    def work(self) -> int:
        return int(self._tally[WORK])

    @property
    def clock(self) -> int:
        return int(self._tally[CLOCK])

    @property
    def values(self) -> Array:
        return self.vectors.values[: self._tally[COUNT]]

    @property
    def actions(self) -> Array:
        return self.vectors.actions[: self._tally[COUNT]]

    def start_value(self) -> float:
        """The bound at the start. Asking also keeps the vectors that give it from being pruned."""
        best = self.best_at(self.starts)
        starts = self.starts.dense(len(best), self.values.shape[1])
        return float(self.start_chances @ (starts * self.values[best]).sum(axis=1))

    def best_at(self, beliefs: Beliefs) -> Array:
        count = len(beliefs.offsets) - 1
        return np.array([best_vector(self.vectors, beliefs, i, self.look) for i in range(count)])

    def replace(self, values: Array, actions: Array, room: int = 0) -> None:
        """Hold just these vectors, with room for more."""
        capacity, states = padded(len(values) + max(room, 2 * self.depth)), values.shape[1]
        self.vectors = Vectors(
            np.empty((capacity, states)),
            np.zeros(capacity, np.int32),
            np.zeros(capacity, np.int64),
            np.zeros(capacity, np.int64),
            np.full((capacity // LANES * states, LANES), UNUSED, np.float32),
            self.guide.max(axis=1),
            self._tally,
        )
        self._tally[COUNT] = 0
        self._append(values, actions)

    def add(self, values: Array, actions: Array) -> None:
        self.make_room(len(values))
        self._append(values, actions)

    def born_since(self, clock: int) -> tuple[Array, Array]:
        new = self.vectors.born[: len(self.values)] > clock
        return self.values[new], self.actions[new]

    def make_room(self, needed: int) -> None:
        """When short of room, drop the vectors that have not lately been best anywhere."""
        if len(self.values) + needed < len(self.vectors.actions):
            return
        self.start_value()
        old, count = self.vectors, len(self.values)
        recent = old.used[:count] >= self.clock - max(_RECENT_SHARE * self.clock, 4 * needed)
        keep = np.sort(
            np.argsort(-old.used[:count], kind="stable")[: min(recent.sum(), self._most)]
        )
        self.replace(old.values[keep], old.actions[keep], 2 * needed + len(keep) // 4)
        self.vectors.used[: len(keep)], self.vectors.born[: len(keep)] = (
            old.used[keep],
            old.born[keep],
        )

    def sweep(self, beliefs: Beliefs) -> float:
        """Back up these beliefs, last first, and return the largest gain."""
        count = len(beliefs.offsets) - 1
        self.make_room(count)
        return sweep(self.dynamics, self.vectors, beliefs, count, self.look, self.least_gain)

    def run_trials(self, work: float) -> None:
        until = self.work + int(work)
        while self.work < until:
            self.make_room(self.depth)
            run_trials(
                self.dynamics,
                self.vectors,
                self.starts,
                self.start_chances,
                self.path,
                self.look,
                self.guide,
                self.least_gain,
                until,
                self.rng,
            )

    def sample_beliefs(self, count: int, wander: float = 0.0) -> Array:
        """[belief, state]: at least `count` beliefs met by following the vectors, in order."""
        states = self.values.shape[1]
        return np.concatenate([self.path.dense(n, states) for n in self._walks(count, wander)])

    def useful_vectors(self, tried: int, also: Beliefs | None = None) -> tuple[Array, Array]:
        """The values and actions of the vectors that are best on `tried` steps, or at `also`."""
        self._tally[CLOCK] += 1
        if also is not None:
            self.best_at(also)
        self.start_value()
        for wander in (0.0, 0.2):
            list(self._walks(tried, wander))
        useful = self.vectors.used[: len(self.values)] == self.clock
        return self.values[useful], self.actions[useful]

    def action_vectors(self, beliefs: Beliefs) -> tuple[Array, Array]:
        """For each action, its best plan at each of these beliefs: their values and actions."""
        plans = {}
        for index in range(len(beliefs.offsets) - 1):
            count = look_ahead(self.dynamics, self.vectors, beliefs, index, self.look)
            for action in range(len(self.look.worth)):
                link(self.look, count, action)
                plans[action, self.look.successor.tobytes()] = self.look.successor.copy()
        values = np.zeros((len(plans), self.values.shape[1]))
        for out, ((action, _), successor) in zip(values, plans.items(), strict=True):
            plan_values(self.dynamics, self.vectors.values, successor, action, out)
        return values, np.array([action for action, _ in plans], np.int32)

    def _walks(self, steps: int, wander: float) -> Iterator[int]:
        """Leaves one walk after another in `path`, and yields each one's length."""
        place = self.dynamics, self.vectors, self.starts, self.start_chances, self.path, self.look
        while steps > 0:
            length = walk(*place, self.guide, 0.0, wander, self.depth, self.rng)
            steps -= length
            yield length

    def _append(self, values: Array, actions: Array) -> None:
        vectors, states = self.vectors, values.shape[1]
        place = np.arange(len(values)) + self._tally[COUNT]
        vectors.values[place], vectors.actions[place] = values, actions
        vectors.used[place], vectors.born[place] = self.clock, 0
        by_block = vectors.blocks.reshape(-1, states, LANES)
        by_block[place // LANES, :, place % LANES] = values - vectors.reference
        self._tally[COUNT] += len(values)
