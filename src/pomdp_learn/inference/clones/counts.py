"""A cloned model as expected counts of the transitions that occurred, and its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln, xlogy

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.pacing import tick
from pomdp_learn.core.validation import check_array, require
from pomdp_learn.inference.counts import reward_evidence
from pomdp_learn.inference.sequences import OPENING, Coding, Sequences, matching_events

NOWHERE = 0
"""The state before an episode, and after its end. It shows nothing."""

STRENGTHS = 10.0 ** np.arange(-2, 7)
"""Those of a Dirichlet prior that the evidence chooses among."""


@storable("clone-counts")
@dataclass(frozen=True, eq=False)
class Clones:
    """The states that show one observation are its clones, after George et al., "Clone-structured
    graph representations enable flexible learning and vicarious evaluation of cognitive maps".

    shows: [state], its observation, in rising order; -1 for NOWHERE.
    source, event, target: [transition], in the order of (source, event, target).
    count, residual: [transition], how often it occurred, and its rewards less their event's mean.
    certain: the history settles the state, so a belief is never spread over several.
    evidence, excused: as for the dense `Counts`.
    """

    coding: Coding
    shows: Array
    source: Array
    event: Array
    target: Array
    count: Array
    residual: Array
    certain: bool = False
    evidence: float = -np.inf
    excused: float = 0.0

    def validate(self) -> None:
        size, last = (len(self.count),), len(self.shows) - 1
        check_array("shows", self.shows, np.int64, (None,), -1, np.iinfo(np.int32).max)
        require(
            last > 0 and self.shows[0] < 0 <= self.shows[1] and (np.diff(self.shows) >= 0).all(),
            "its states must be in the order of their observations",
        )
        check_array("source", self.source, np.int64, size, 0, last)
        check_array("target", self.target, np.int64, size, 0, last)
        check_array("event", self.event, np.int64, size, 0, len(self.coding.action) - 1)
        check_array("count", self.count, np.float64, size, 0, float(UNLIMITED))
        check_array("residual", self.residual, np.float64, size)
        opens, actions = self.event == OPENING, self.coding.action
        require(
            np.array_equal(opens, self.source == NOWHERE) and self.count[opens].any(),
            "episodes must open from nowhere, and nothing else may",
        )
        require(
            actions[OPENING] == self.coding.actions == actions[OPENING + 1 :].max(initial=-1) + 1,
            "the opening must have an action of its own",
        )

    @classmethod
    def of(
        cls,
        coding: Coding,
        shows: Array,
        transitions: Sequence[Array],
        count: Array,
        residual: Array | None = None,
        certain: bool = False,
    ) -> "Clones":
        """Repeats among the (source, event, target) of `transitions` are summed."""
        which, first = grouped(*transitions)
        source, event, target = (part[first].astype(np.int64) for part in transitions)
        residual = np.bincount(which, 0 * count if residual is None else residual)
        count = np.bincount(which, count)
        return cls(coding, shows.astype(np.int64), source, event, target, count, residual, certain)

    @classmethod
    def counted(cls, data: Sequences, context: Array | None = None) -> "Clones":
        """A state for each observation, in each `context[coded step]` that it occurs in."""
        shown = np.r_[-1, data.shown]
        context = np.zeros(len(shown), np.int64) if context is None else np.r_[0, context]
        state, first = grouped(shown, np.where(shown < 0, 0, context))
        before = state[:-1].copy()
        before[data.openings] = NOWHERE
        weight, steps = data.coded.weight.astype(float), (before, data.coded.event, state[1:])
        return cls.of(data.coding, shown[first], steps, weight, weight * data.coded.residual, True)

    @property
    def states(self) -> int:
        """Their number, NOWHERE apart."""
        return len(self.shows) - 1

    @cached_property
    def occupancy(self) -> Array:
        """[state]: how often it was reached."""
        return np.bincount(self.target, self.count, len(self.shows))

    @cached_property
    def spread(self) -> Array:
        """[state]: its share among the clones of its observation."""
        block, weights = grouped(self.shows)[0], self.occupancy + 1
        return weights / np.bincount(block, weights)[block]

    def recoded(self, coding: Coding, shown: Array) -> "Clones":
        """The same model for other events, with a state for each new observation in `shown`."""
        shows = np.r_[self.shows, np.setdiff1d(shown, self.shows)]
        number = np.argsort(np.argsort(shows, kind="stable"))
        event = matching_events(self.coding, coding)[self.event]
        kept = event >= 0
        moved = number[self.source[kept]], event[kept], number[self.target[kept]]
        amounts = self.count[kept], self.residual[kept]
        return Clones.of(coding, np.sort(shows), moved, *amounts, self.certain)

    def opening_anywhere(self) -> "Clones":
        """The model with episodes that begin in each state as often as it was reached."""
        states, inner = np.arange(1, len(self.shows)), self.event != OPENING
        old = (part[inner] for part in (self.source, self.event, self.target, self.count))
        new = 0 * states + NOWHERE, 0 * states + OPENING, states, self.occupancy[1:]
        *transitions, count = map(np.concatenate, zip(old, new, strict=True))
        return Clones.of(self.coding, self.shows, transitions, count)

    def merged(self, groups: Array) -> "Clones":
        """Join the clones that have the same number in `groups[state]`."""
        state, first = grouped(self.shows, groups)
        moved = state[self.source], self.event, state[self.target]
        return Clones.of(self.coding, self.shows[first], moved, self.count, self.residual)

    def without(self, dropped: Array) -> "Clones":
        """The model less some of its transitions."""
        parts = "source", "event", "target", "count", "residual"
        return replace(self, **{name: getattr(self, name)[~dropped] for name in parts})

    def log_marginal(self) -> float:
        """The log chance of these counts with the parameters integrated out.

        A step is an event, then an observation, then one of its clones. The first two are drawn
        as they would be if the observation were the state, and each clone's own probabilities have
        a Dirichlet prior about those. The clone is free where the history settles it, and cheap
        where a step changes nothing.
        """
        tick()
        seen, after = self.shows[self.source], self.shows[self.target]
        action, count, known = self.coding.action[self.event], self.count, after >= 0
        events = _Tally(count, (seen, action), self.event)
        total = events.best_marginal(self.coding.share[self.event])
        total += _arrivals_marginal(count[known], seen[known], self.event[known], after[known])
        if self.states > len(np.unique(self.shows[1:])):
            follows = _Tally(count * known, (seen, self.event), after)
            own_events = _Tally(count, (self.source, action), self.event)
            own_follows = _Tally(count * known, (self.source, self.event), after)
            for shared, own in (events, own_events), (follows, own_follows):
                total += own.best_marginal(shared.shares) - shared.likelihood
        if not self.certain:
            clones = _Tally(count, (self.source, self.event, after), self.target)
            stays, returns = self.source == self.target, seen == after
            share = returns * (count @ stays + 1) / (count @ returns + 2)
            total += clones.best_marginal(share * stays + (1 - share) * self.spread[self.target])
        return total

    def reward_gain(self) -> float:
        """The log likelihood that states gain by having their own mean rewards."""
        if not self.coding.variance.any():
            return 0.0
        cell, first = grouped(self.source, self.event)
        sizes, totals = np.bincount(cell, self.count), np.bincount(cell, self.residual)
        return float(reward_evidence(self.coding, self.event[first], sizes, totals)[0].sum())


class _Tally:
    """Counts of an `outcome` in each of its `conditions`. All are [transition]."""

    def __init__(self, count: Array, conditions: tuple[Array, ...], outcome: Array) -> None:
        self._cell, self._first = grouped(*conditions, outcome)
        self._group = grouped(*(part[self._first] for part in conditions))[0]
        self._counts = np.bincount(self._cell, count)
        self._totals = np.bincount(self._group, self._counts)
        shares = (self._counts + 1e-12) / (self._totals[self._group] + 1e-12)
        self.shares, self.likelihood = shares[self._cell], float(xlogy(self._counts, shares).sum())

    def best_marginal(self, mean: Array) -> float:
        """Under the best of the priors Dirichlet(strength * mean), for `mean[transition]`."""
        priors = STRENGTHS[:, None] * mean[self._first]
        cells = (gammaln(priors + self._counts) - gammaln(priors)).sum(axis=1)
        return float((cells - _log_rising(self._totals)).max())


def _arrivals_marginal(count: Array, seen: Array, event: Array, after: Array) -> float:
    """The log chance of the observations `after` each one `seen` and each event.

    Each is one that followed before, or else a new one (a Chinese restaurant process). A new one
    is drawn likewise from those that followed the observation with other events, then from those
    that followed anything, and last from all.
    """
    total, kinds = 0.0, len(np.unique(after))
    for depth in (2, 1, 0) if len(count) else ():
        conditions = (0 * seen, seen, event)[: depth + 1]
        cell, first = grouped(*conditions, after)
        counts = np.maximum(np.bincount(cell, count), 1)
        totals = np.bincount(grouped(*(part[first] for part in conditions))[0], counts)
        total += (
            gammaln(counts).sum() + (len(counts) * np.log(STRENGTHS) - _log_rising(totals)).max()
        )
        count, seen, event, after = np.ones(len(first)), seen[first], event[first], after[first]
    return float(total - gammaln(kinds + 1))


def _log_rising(totals: Array) -> Array:
    """[strength]: the sum of ln Gamma(strength + total) / Gamma(strength)."""
    return gammaln(STRENGTHS[:, None] + totals).sum(axis=1) - len(totals) * gammaln(STRENGTHS)
