"""Experience coded for the hidden-state model.

Each step is an *event* (the action, the reward's class, and whether the episode ended) and an
*emission* (the action and the observation that followed). An extra step opens each episode.
"""

import copy
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.validation import check_array, require
from pomdp_learn.data.experience import episode_starts
from pomdp_learn.data.symbols import choose_edges, symbols_of

OPENING = 0
_STRETCH = 500
_LEAST_PIECES = 40**0.5  # an episode is kept whole only if the data holds so many of its length
_LEAST_VARIETY = 10
_SINGLE_PRECISION_STEPS = 30_000  # the most whose counts can be summed without losing small ones


@storable("coding")
class Coding(NamedTuple):
    """The events and the observations that have occurred.

    `action`, `ends`, the mean `reward`, the rewards' `variance` and the `share` of its action's
    steps are all [event]. Event OPENING has an action of its own, numbered `actions`.
    `frequency` is the share of each of `observations`, and `first` lists those that began episodes.

    `implied[event]` is the observation that it always brings, for an action whose observations
    only repeat its rewards, and otherwise -1. Those are no emissions, or states would be spent on
    telling the same thing twice.
    """

    actions: int
    action: Array
    ends: Array
    reward: Array
    variance: Array
    share: Array
    implied: Array
    observations: Array
    frequency: Array
    first: Array
    edges: Array

    def validate(self) -> None:
        events, seen = (len(self.action),), (len(self.observations),)
        check_array("the events' actions", self.action, np.int64, events, 0, self.actions)
        check_array("ends", self.ends, np.bool_, events)
        check_array("rewards", self.reward, np.float64, events)
        check_array("edges", self.edges, np.float64, (None,))
        for name in ("variance", "share"):
            check_array(name, getattr(self, name), np.float64, events, 0)
        check_array("frequency", self.frequency, np.float64, seen, 0, 1)
        for name in ("implied", "observations", "first"):
            require(
                getattr(self, name).ndim == 1 and getattr(self, name).dtype.kind == "i",
                f"{name} must be indices",
            )


class CodedSteps(NamedTuple):
    """[step] each. `emission` is `action * observations + observation`, or -1 if nothing was seen.

    `residual` is the reward less its event's mean, and `weight` how much the step counts.
    """

    event: Array
    emission: Array
    residual: Array
    weight: Array


class Sequences:
    """Coded experience. `shown[step]` is the observation after each coded step, or -1."""

    def __init__(self, steps: Array, actions: int, edges: Array | None = None) -> None:
        """Rewards are sorted into classes at any `edges`, or else at ones chosen to fit them."""
        rewards, taken = steps["reward"], steps["action"].astype(np.int64)
        edges = choose_edges(rewards) if edges is None else edges
        kinds = event_kinds(taken, rewards, steps["terminated"], edges)
        _, example, event, counts = np.unique(
            kinds, return_index=True, return_inverse=True, return_counts=True
        )
        # Summing the differences from one example keeps a class of one value exact.
        means = rewards[example] + np.bincount(event, rewards - rewards[example][event]) / counts
        residuals = rewards - means[event]

        opens = episode_starts(steps)
        first = np.unique(steps["observation"][opens])
        seen = observed(steps, len(first) > 1)
        observations = np.unique(seen[seen >= 0])
        if not len(observations):
            observations = first
        implied = _implied(steps, event, taken[example])
        seen[np.insert(implied[event] >= 0, opens, False)] = -1
        frequency = 1 + np.bincount(
            np.searchsorted(observations, seen[seen >= 0]), minlength=len(observations)
        )
        # An action never taken gets one event, with no data, so that the model can speak of it.
        idle = np.setdiff1d(np.arange(actions), taken)
        none = np.zeros(len(idle), bool)
        self.coding = Coding(
            actions,
            np.r_[actions, taken[example], idle],
            np.r_[False, steps["terminated"][example], none],
            np.r_[means[0], means, none + rewards.min()],
            np.r_[0, np.bincount(event, residuals**2) / counts, none],
            np.r_[1.0, counts / np.bincount(taken)[taken[example]], ~none],
            np.r_[-1, implied, none - 1],
            observations,
            frequency / frequency.sum(),
            first,
            edges,
        )
        self.shown = observed(steps, True).astype(np.int64)
        self.size, self.openings = len(seen), opens + np.arange(len(opens))
        self._stretches = self.pieces(_STRETCH)
        self.whole = self.pieces(_SINGLE_PRECISION_STEPS)[:, None]
        self.coded = CodedSteps(
            np.insert(event + 1, opens, OPENING).astype(np.int32),
            emission_codes(self.coding, np.insert(taken, opens, actions), seen),
            np.insert(residuals, opens, 0).astype(np.float32),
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

    def weighted(self, weights: Array) -> "Sequences":
        """The same data with a weight on each coded step."""
        other = copy.copy(self)
        other.coded = self.coded._replace(weight=weights.astype(np.float32))
        return other

    def _to_openings(self, cuts: Array) -> Array:
        """Move each cut back to its episode's opening, unless the episode is a long one."""
        episode = np.searchsorted(self.openings, cuts, side="right") - 1
        lengths = np.diff(np.r_[self.openings, self.size])[episode]
        return np.where(
            lengths < min(_STRETCH, self.size / _LEAST_PIECES), self.openings[episode], cuts
        )


def _implied(steps: Array, event: Array, action: Array) -> Array:
    """[event], as in `Coding`. `event` is [step], and `action` is [event]."""
    known = (steps["next_observation"] >= 0) & ~steps["terminated"]
    seen, event = steps["next_observation"][known], event[known]
    last = np.full(len(action), -1)
    last[event] = seen
    exceptions = np.bincount(action[event], last[event] != seen, action.max() + 1)
    # Telling two observations apart by the reward, many times over, is no accident.
    usual = np.full(len(exceptions), -1)
    usual[action[event]] = seen
    variety = np.bincount(action[event], usual[action[event]] != seen, len(exceptions))
    return np.where(((exceptions == 0) & (variety >= _LEAST_VARIETY))[action], last, -1)


def event_kinds(actions: Array, rewards: Array, ends: Array, edges: Array) -> Array:
    """A number that is equal for equal events, and rises with the action."""
    return 2 * symbols_of(actions, rewards, edges) + ends


def events_of(coding: Coding, steps: Array) -> Array:
    """[step]: its event or, if `coding` lacks that, the number of events plus its action."""
    return _matched(coding, steps["action"], steps["reward"], steps["terminated"])


def matching_events(old: Coding, new: Coding) -> Array:
    """[old event]: the new one that its mean reward falls in, or -1."""
    found = _matched(new, old.action, old.reward, old.ends)
    return np.r_[OPENING, np.where(found < len(new.action), found, -1)[OPENING + 1 :]]


def _matched(coding: Coding, actions: Array, rewards: Array, ends: Array) -> Array:
    known = event_kinds(coding.action, coding.reward, coding.ends, coding.edges)
    kinds, order = event_kinds(actions, rewards, ends, coding.edges), np.argsort(known)
    event = order[np.searchsorted(known[order], kinds).clip(max=len(known) - 1)]
    return np.where(known[event] == kinds, event, len(known) + actions)


def observed(steps: Array, first_tells: bool) -> Array:
    """[coded step]: the observation that followed, or -1. The first only if it tells."""
    opens = episode_starts(steps)
    seen = np.where(steps["terminated"], -1, steps["next_observation"])
    return np.insert(seen, opens, steps["observation"][opens] if first_tells else -1)


def emission_codes(coding: Coding, actions: Array, seen: Array) -> Array:
    codes = actions * len(coding.observations) + np.searchsorted(coding.observations, seen)
    return np.where(np.isin(seen, coding.observations), codes, -1).astype(np.int32)
