"""A growing set of alpha vectors for one model, with the memory that improving it needs."""

import copy
from collections.abc import Iterator

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.deadline import NEVER, Deadline
from pomdp_learn.kernels.simd import LANES, padded
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.planning.backup import (
    CLOCK,
    COUNT,
    STOP,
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
from pomdp_learn.planning.reward_scale import reward_bounds
from pomdp_learn.planning.simple_bounds import blind_vectors
from pomdp_learn.planning.trials import run_trials, walk

LEAST_GAIN = 1e-7  # of the rewards' scale
_MOST_VALUES = 30_000_000
_LONGEST_WALK = 600
_RECENT_SHARE = 0.2
_BLIND_WORK = 2e7


class LowerBound:
    """Alpha vectors that start as the blind policies, which each repeat one action.

    guide: [state, action] upper bounds, which steer some trials.
    lifetime: a bound on the discounted number of steps.
    rng: the random stream for trials.
    deadline: when to stop valuing the blind policies.

    A backup that gains no more than the attribute `least_gain` adds no vector.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        guide: Array,
        lifetime: float,
        rng: Array,
        deadline: Deadline = NEVER,
    ) -> None:
        self.dynamics, self.guide = CompactDynamics.of(dynamics), guide
        self.first_observations, self.start_probabilities, starts = dynamics.start_beliefs()
        self.starts = Beliefs.of(starts)
        states, actions = dynamics.rewards.shape
        self._most = max(_MOST_VALUES // states, 2 * actions + 64)
        self.depth = int(min(3 * lifetime + 2, _LONGEST_WALK, self._most // 4))
        least, most = reward_bounds(self.dynamics)
        self.least_gain = LEAST_GAIN * float(most.max() - least.min() or abs(most.max()))
        blind = blind_vectors(self.dynamics, lifetime, _BLIND_WORK, deadline)
        self._begin(blind, np.arange(actions), rng)

    def fork(self, rng: Array) -> "LowerBound":
        """A copy for another thread, with its own random stream."""
        twin = copy.copy(self)
        twin._begin(self.values, self.actions, rng)
        return twin

    @property
    def work(self) -> int:
        """The work done so far, counted in steps of a nanosecond or two."""
        return int(self._counters[WORK])

    @property
    def clock(self) -> int:
        """The number of backups so far."""
        return int(self._counters[CLOCK])

    @property
    def values(self) -> Array:
        """[vector, state]"""
        return self.vectors.values[: self._counters[COUNT]]

    @property
    def actions(self) -> Array:
        """[vector]"""
        return self.vectors.actions[: self._counters[COUNT]]

    @property
    def stopped(self) -> bool:
        return bool(self._counters[STOP])

    def stop(self) -> None:
        """From any thread, end sweeps and trials for good, after the backup that is under way."""
        self._counters[STOP] = 1

    def start_values(self) -> Array:
        """[first observation]: the bound there. Asking keeps its vectors from being pruned."""
        offsets, states, weights = self.starts
        best = np.repeat(self.best_at(self.starts), np.diff(offsets))
        return np.add.reduceat(weights * self.values[best, states], offsets[:-1])

    def start_value(self) -> float:
        """The bound before the first observation."""
        return float(self.start_probabilities @ self.start_values())

    def best_at(self, beliefs: Beliefs) -> Array:
        """[belief]: the best vector at each."""
        count = len(beliefs.offsets) - 1
        return np.array([best_vector(self.vectors, beliefs, i, self.look) for i in range(count)])

    def replace(self, values: Array, actions: Array, spare: int = 0) -> None:
        """Hold just these `values` [vector, state], with capacity for `spare` more."""
        capacity, states = len(values) + max(spare, 2 * self.depth), values.shape[1]
        self.vectors = Vectors(
            np.empty((capacity, states)),
            np.zeros(capacity, np.int32),
            np.zeros(capacity, np.int64),
            np.zeros(capacity, np.int64),
            np.full((padded(capacity) // LANES * states, LANES), UNUSED, np.float32),
            self.guide.max(axis=1),
            self._counters,
        )
        self._counters[COUNT] = 0
        self._append(values, actions)

    def add(self, values: Array, actions: Array) -> None:
        """Hold these `values` [vector, state] too."""
        self.reserve(len(values))
        self._append(values, actions)

    def created_since(self, clock: int) -> tuple[Array, Array]:
        """The values and actions of the vectors that backups have made since then."""
        new = self.vectors.created[: len(self.values)] > clock
        return self.values[new], self.actions[new]

    def reserve(self, needed: int) -> None:
        """Make sure of capacity for `needed` more vectors, dropping those not lately best."""
        if len(self.values) + needed < len(self.vectors.actions):
            return
        self.start_value()
        old = self.vectors
        last_used = old.last_used[: len(self.values)]
        recent = last_used >= self.clock - max(_RECENT_SHARE * self.clock, 4 * needed)
        keep = np.sort(np.argsort(-last_used, kind="stable")[: min(recent.sum(), self._most)])
        self.replace(old.values[keep], old.actions[keep], 2 * needed + len(keep) // 4)
        self.vectors.last_used[: len(keep)] = old.last_used[keep]
        self.vectors.created[: len(keep)] = old.created[keep]

    def sweep(self, beliefs: Beliefs) -> float:
        """Back up these beliefs, last first, and return the largest gain."""
        count = len(beliefs.offsets) - 1
        self.reserve(count)
        return sweep(self.dynamics, self.vectors, beliefs, count, self.look, self.least_gain)

    def run_trials(self, work: float) -> None:
        """Back up along sampled walks from the start, for about this much work."""
        until = self.work + int(work)
        while self.work < until and not self.stopped:
            self.reserve(self.depth)
            run_trials(
                self.dynamics,
                self.vectors,
                self.starts,
                self.start_probabilities,
                self.path,
                self.look,
                self.guide,
                self.least_gain,
                until,
                self.rng,
            )

    def sample_beliefs(self, count: int, wander: float = 0.0) -> Array:
        """[belief, state]: at least `count` beliefs met by following the vectors, in order.

        wander: the chance of a random action instead, as in epsilon-greedy.
        """
        states = self.values.shape[1]
        return np.concatenate([self.path.dense(n, states) for n in self._walks(count, wander)])

    def useful_vectors(
        self, tried: int, also: Beliefs | None = None, deadline: Deadline = NEVER
    ) -> tuple[Array, Array]:
        """The values and actions of the vectors that are best on `tried` steps, or at `also`.

        If `deadline` cuts the steps short, those that recent backups found best are kept too.
        """
        self._counters[CLOCK] += 1
        if also is not None:
            self.best_at(also)
        self.start_value()
        walks = (length for wander in (0.0, 0.2) for length in self._walks(tried, wander))
        cut_short = any(deadline.passed for _ in walks)
        since = self.clock * (1 - _RECENT_SHARE) if cut_short else self.clock
        useful = self.vectors.last_used[: len(self.values)] >= since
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

    def _begin(self, values: Array, actions: Array, rng: Array) -> None:
        """Allocate all that planning writes to, which threads cannot share."""
        self.rng, self.look = rng, Lookahead.allocate(self.dynamics)
        self.path = Beliefs.allocate(self.depth, self.depth * values.shape[1])
        self._counters = np.zeros(STOP + 1, np.int64)
        self.replace(values, actions)

    def _walks(self, steps: int, wander: float) -> Iterator[int]:
        """Leaves one walk after another in `path`, and yields each one's length."""
        place = (
            self.dynamics,
            self.vectors,
            self.starts,
            self.start_probabilities,
            self.path,
            self.look,
        )
        while steps > 0:
            length = walk(*place, self.guide, 0.0, wander, self.depth, self.rng)
            steps -= length
            yield length

    def _append(self, values: Array, actions: Array) -> None:
        vectors, states = self.vectors, values.shape[1]
        place = np.arange(len(values)) + self._counters[COUNT]
        vectors.values[place], vectors.actions[place] = values, actions
        vectors.last_used[place], vectors.created[place] = self.clock, 0
        by_block = vectors.blocks.reshape(-1, states, LANES)
        by_block[place // LANES, :, place % LANES] = values - vectors.reference
        self._counters[COUNT] += len(values)
