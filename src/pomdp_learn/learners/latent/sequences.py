"""Experience coded for the hidden-state model.

Each step is an *event* (the action, the reward's class, and whether the episode ended) and a
*view* (the action and the observation that followed). An extra step opens each episode.
"""

import copy
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import LimitError
from pomdp_learn.data.symbols import NO_EDGES, choose_edges, reward_classes

OPENING = 0
MOST_OBSERVATIONS = 512
_STRETCH = 500
_SINGLE_PRECISION_STEPS = 30_000  # the most whose counts can be summed without losing small ones


@storable("coding")
class Coding(NamedTuple):
    """The events and the observations that have occurred.

    Event OPENING has an action of its own, numbered `actions`. `share` is each event's part of
    its action's steps, and `frequency` each observation's part of all that were seen.
    """

    actions: int
    action: Array
    ends: Array
    reward: Array
    share: Array
    observations: Array
    frequency: Array
    edges: Array


class Sequences(NamedTuple):
    """`residual` is the reward less its event's mean. `shown` is the view, or -1 for none."""

    event: Array
    shown: Array
    residual: Array
    weight: Array


class Data:
    """Coded experience, cut into blocks: the units that are resampled together."""

    def __init__(self, steps: Array, actions: int, needed_edges: Array = NO_EDGES) -> None:
        """`needed_edges` are those of a policy that is to be judged on the data."""
        rewards, taken = steps["reward"], steps["action"].astype(np.int64)
        edges = np.union1d(choose_edges(rewards), needed_edges)
        kinds = taken * (len(edges) + 1) + reward_classes(edges, rewards)
        kinds = 2 * kinds + steps["terminated"]
        kinds, event, counts = np.unique(kinds, return_inverse=True, return_counts=True)
        event_action = kinds // (2 * len(edges) + 2)
        lowest = np.full(len(kinds), np.inf)
        np.minimum.at(lowest, event, rewards)  # so that a class of one value keeps it exactly
        means = lowest + np.bincount(event, rewards - lowest[event]) / counts

        opens = np.flatnonzero(steps["time"] == 0)
        first = steps["observation"][opens]
        self.first_observations = np.unique(first)
        seen = np.where(steps["terminated"], -1, steps["next_observation"])
        # A first observation that is always the same tells nothing.
        seen = np.insert(seen, opens, first if len(self.first_observations) > 1 else -1)
        observations, frequency = np.unique(seen[seen >= 0], return_counts=True)
        if len(observations) > MOST_OBSERVATIONS:
            raise LimitError(
                f"too many symbols: {len(observations):,} distinct observations, and latent "
                f"takes at most {MOST_OBSERVATIONS}; merge or bin them"
            )
        if not len(observations):
            observations, frequency = self.first_observations, np.ones(1, np.int64)
        # An action never taken gets one event, with no data, so that the model can speak of it.
        idle = np.setdiff1d(np.arange(actions), taken)
        self.coding = Coding(
            actions,
            np.r_[actions, event_action, idle],
            np.r_[False, kinds % 2 == 1, np.zeros(len(idle), bool)],
            np.r_[0.0, means, np.full(len(idle), rewards.min())],
            np.r_[1.0, counts / np.bincount(taken)[event_action], np.ones(len(idle))],
            observations,
            frequency / frequency.sum(),
            edges,
        )
        view = np.insert(taken, opens, actions) * len(observations)
        view = np.where(seen < 0, -1, view + np.searchsorted(observations, seen))
        self.size, self.openings = len(view), opens + np.arange(len(opens))
        self.block, self._stretches = self._blocks(), self.pieces(_STRETCH)
        self.whole = self.pieces(_SINGLE_PRECISION_STEPS)[:, None]
        self.sequences = Sequences(
            np.insert(event + 1, opens, OPENING).astype(np.int32),
            view.astype(np.int32),
            np.insert(rewards - means[event], opens, 0).astype(np.float32),
            np.ones(self.size, np.float32),
        )

    def pieces(self, length: int) -> Array:
        """[piece, (begin, end)] for all the data."""
        cuts = np.unique(np.r_[self._to_openings(np.arange(0, self.size, length)), self.size])
        return np.stack([cuts[:-1], cuts[1:]], axis=1)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Random pieces with about `size` steps in all."""
        if size >= self.size:
            return np.array([[0, self.size]])
        count = len(self._stretches)
        return self._stretches[rng.choice(count, min(size // _STRETCH, count), replace=False)]

    def weighted(self, weights: Array) -> "Data":
        """The same data with a weight on each coded step."""
        other = copy.copy(self)
        other.sequences = self.sequences._replace(weight=weights.astype(np.float32))
        return other

    def _blocks(self) -> Array:
        begins = np.zeros(self.size, np.int32)
        begins[self.pieces(int(np.clip(self.size // 200, 10, _STRETCH)))[1:, 0]] = 1
        return np.cumsum(begins)

    def _to_openings(self, cuts: Array) -> Array:
        """Move each cut back to its episode's opening, unless the episode is a long one."""
        episode = np.searchsorted(self.openings, cuts, side="right") - 1
        lengths = np.diff(np.r_[self.openings, self.size])[episode]
        return np.where(lengths < min(_STRETCH, self.size // 10), self.openings[episode], cuts)
