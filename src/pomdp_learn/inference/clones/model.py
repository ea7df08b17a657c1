"""The hidden model in which each state shows one observation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array, grouped, run_starts, spans
from pomdp_learn.core.validation import check_range
from pomdp_learn.data.experience import episode_numbers, episode_starts
from pomdp_learn.data.symbols import NO_EDGES, symbols_of
from pomdp_learn.inference.clones.counts import NOWHERE, Clones
from pomdp_learn.inference.clones.em import Estimator, Fitting
from pomdp_learn.inference.export import from_dynamics
from pomdp_learn.inference.hidden_model import (
    RULED_OUT,
    SHARPER,
    Beliefs,
    HiddenModel,
    before_actions,
    likeliest,
)
from pomdp_learn.inference.messages import PRIOR
from pomdp_learn.inference.sequences import OPENING, CodedSteps, Sequences, events_of, observed
from pomdp_learn.models.model import Model
from pomdp_learn.models.moves import Moves, build_moves

_BORROWED = 8  # transitions, for an action that only a state's fellow clones have tried
_PASSES = 3
_SURE = 0.99
_MOST_ASSURANCE = 100


@storable("cloned-model")
@dataclass(frozen=True, eq=False, repr=False)
class ClonedModel(HiddenModel):
    """Its probabilities are the shares of its `counts`, whose state s + 1 is its own state s."""

    counts: Clones

    def validate(self) -> None:
        super().validate()
        check_range("what its states show", self.shows, 0, len(self.task.observations) - 1)

    @property
    def shows(self) -> Array:
        """[state]: its observation."""
        return self.counts.shows[1:]

    @property
    def is_visible(self) -> bool:
        return bool(np.diff(self.shows).all())

    @cached_property
    def initial(self) -> Array:
        clones = self.counts
        counted = self.task.continuing | (clones.event == OPENING)
        starts = np.bincount(clones.target, clones.count * counted, len(clones.shows))[1:]
        return starts / starts.sum()

    @cached_property
    def visits(self) -> Array:
        return self._by_pair(self.counts.count)

    @cached_property
    def rewards(self) -> Array:
        clones, coding = self.counts, self.counts.coding
        usual = np.bincount(coding.action, coding.share * coding.reward)[:-1]
        totals = self._by_pair(clones.count * coding.reward[clones.event] + clones.residual)
        excess, first = totals - usual * self.visits, run_starts(self.shows)
        pooled, pooled_visits = (np.add.reduceat(part, first) for part in (excess, self.visits))
        prior = (pooled / (pooled_visits + PRIOR / (1 + pooled_visits)))[grouped(self.shows)[0]]
        weight = PRIOR / (1 + self.visits)
        return usual + (
            prior if self.is_visible else (excess + weight * prior) / (self.visits + weight)
        )

    @cached_property
    def assurance(self) -> float:
        """How many visits each counts for: more than 1 where repeats seldom bring anything new.

        If the n-th visit brings a new outcome with chance k / (k + n - 1), this estimates 1 / k.
        """
        clones = self.counts
        repeats = np.log(np.maximum(self.visits, 1))
        outcomes = np.maximum(self._by_pair(np.minimum(clones.count, 1)) - 1, 0)
        surprises = np.where(self._is_noisy, repeats, outcomes).sum()
        return float(np.clip(repeats.sum() / (1 + surprises), 1, _MOST_ASSURANCE))

    @cached_property
    def known(self) -> Array:
        return self.visits * np.where((self.visits > 1 / 2) & ~self._is_noisy, self.assurance, 1)

    @cached_property
    def _is_noisy(self) -> Array:
        """[state, action]: whether it has paid a reward from a class of several."""
        clones = self.counts
        return self._by_pair(clones.count * (clones.coding.variance[clones.event] > 0)) > 0

    @cached_property
    def shown(self) -> sparse.csr_array:
        layout = self.shows, np.arange(self.size + 1)
        shape = self.size, len(self.task.observations)
        return sparse.csr_array((self.counts.occupancy[1:], *layout), shape)

    def stickiness(self, steps: Array) -> float:
        """From 0 to 1: how far an action tried again in an episode just repeats its outcome.

        Then the outcome is no draw, as the model has it, but something hidden that stays put. This
        is Cohen's kappa for successive tries, less two standard errors. Steps whose state is in
        doubt do not count, as the model knows that something is hidden there.
        """
        state = likeliest(beliefs := self.beliefs(steps))
        is_sure = beliefs[np.arange(len(state)), state] > _SURE
        goes_on = np.flatnonzero(is_sure & (np.roll(steps["time"], -1) > 0))
        if not len(goes_on):
            return 0.0
        pair = grouped(state[goes_on], steps["action"][goes_on])[0]
        outcome, first = grouped(pair, steps["next_observation"][goes_on])
        shares = np.bincount(outcome) / np.bincount(pair)[pair[first]]
        order = np.argsort(pair, kind="stable")
        is_again = ~np.diff(np.stack([pair, episode_numbers(steps)[goes_on]])[:, order]).any(axis=0)
        by_chance = (1 - shares[outcome[order]])[1:][is_again].sum()
        changes = np.count_nonzero(np.diff(outcome[order])[is_again])
        return max(1 - (changes + 2 * np.sqrt(by_chance) + 1) / (by_chance + 1), 0.0)

    def refitted(self, data: Sequences) -> Self:
        fitting, clones = Fitting(data), self.counts.recoded(data.coding, data.shown)
        for _ in range(1 if clones.certain else _PASSES):
            clones = fitting.counted(clones)
        return replace(self, counts=clones)

    def as_pomdp(self, show_rewards: bool) -> Model | None:
        edges = self.counts.coding.edges if show_rewards else NO_EDGES
        return from_dynamics(self.dynamics(edges), self.task, len(edges) + 1)

    def _by_pair(self, amounts: Array) -> Array:
        """[state, action]: the totals of `amounts[transition]`."""
        clones, width = self.counts, self.counts.coding.actions + 1
        pair = clones.source * width + clones.coding.action[clones.event]
        return np.bincount(pair, amounts, len(clones.shows) * width).reshape(-1, width)[1:, :-1]

    def _moves(self, edges: Array) -> Moves:
        """An action that a state never tried does what it did for its fellow clones. If it has
        never been seen to lead anywhere, it is taken to change nothing."""
        clones, coding, actions = self.counts, self.counts.coding, len(self.task.actions)
        inner = (clones.source != NOWHERE) & (clones.count > 0)
        event, target, count = clones.event[inner], clones.target[inner] - 1, clones.count[inner]
        row = (clones.source[inner] - 1) * actions + coding.action[event]
        visits, goes_on = self.visits.ravel(), target >= 0
        # Where a log does not say what followed, the other steps stand in.
        lasting = np.bincount(row, count * ~coding.ends[event], len(visits)) / (visits + 1e-300)
        known = np.bincount(row, count * goes_on, len(visits))
        row, event, target, count = (part[goes_on] for part in (row, event, target, count))
        symbol = symbols_of(self.shows[target], coding.reward[event], edges)
        lasting = np.where(visits > 0, lasting, 1)

        empty = np.flatnonzero((known == 0) & (lasting > 0))
        state, action = np.divmod(empty, actions)
        pair = self.shows[row // actions] * actions + row % actions
        stays = target == row // actions
        cell, first = grouped(pair, symbol, np.where(stays, -1, target))
        pooled = np.bincount(cell, count, len(first))
        order = np.lexsort((-pooled, pair[first]))
        first, pooled, wanted = first[order], pooled[order], self.shows[state] * actions + action
        low, high = (np.searchsorted(pair[first], wanted, side) for side in ("left", "right"))
        lengths = np.minimum(high - low, _BORROWED)
        lent, borrower = spans(low, lengths), np.repeat(np.arange(len(empty)), lengths)
        shares = pooled[lent] / np.bincount(borrower, pooled[lent], len(empty))[borrower]

        idle, at, lent = empty[lengths == 0], state[lengths == 0], first[lent]
        reached = np.where(stays[lent], state[borrower], target[lent])
        nothing_new = symbols_of(self.shows[at], self.rewards.ravel()[idle], edges)
        return build_moves(
            len(visits),
            (row, symbol, target, count / known[row] * lasting[row]),
            (empty[borrower], symbol[lent], reached, shares * lasting[empty[borrower]]),
            (idle, nothing_new, at, lasting[idle]),
            (len(visits), self.shows, np.arange(self.size), self.initial),
        )

    def likely_states(self, steps: Array) -> Beliefs:
        """Without those that are all but ruled out, or every step would hold every clone."""
        return self._passed(self._clocked(steps), True, RULED_OUT)[0][before_actions(steps)]

    def _passed(self, steps: Array, smooth: bool, skip: float) -> tuple[Beliefs, float]:
        """An observation that the model never met says nothing of the state."""
        coding, opens = self.counts.coding, episode_starts(steps)
        event = np.insert(events_of(coding, steps), opens, OPENING)
        shown, actions = observed(steps, True), np.arange(coding.actions)
        # Each action gets one more event, for those that it never had.
        novel = 1 / (1 + self.counts.count.sum()) + 0 * actions
        wider = coding._replace(
            action=np.r_[coding.action, actions], share=np.r_[coding.share, novel]
        )
        clones = self.counts
        if self.task.continuing:
            clones = clones.opening_anywhere()
        if skip:  # estimates compare these beliefs with the dynamics, which have no smoothing
            clones = replace(clones, count=SHARPER * clones.count)
        clones = replace(clones.recoded(coding, shown), coding=wider)
        ones = np.ones(len(event), np.float32)
        estimator = Estimator(clones, CodedSteps(event, event, 0 * ones, ones), shown)
        starts = opens + np.arange(len(opens))
        cuts = np.arange(0, len(event), estimator.longest_piece // 2)
        before = starts[np.searchsorted(starts, cuts, "right") - 1]
        cuts = np.where(cuts - before < estimator.longest_piece // 2, before, cuts)
        cuts = np.unique(np.r_[cuts, len(event)])
        beliefs, likelihood = estimator.beliefs(np.c_[cuts[:-1], cuts[1:]], smooth, skip)
        is_own = np.isin(clones.shows, self.shows)
        beliefs = beliefs[:, np.flatnonzero(is_own)]
        strange = (shown >= 0) & ~np.isin(shown, self.shows)
        if strange.any():
            usual = np.argsort(-self.counts.occupancy[1:], kind="stable")[:_BORROWED]
            shares = np.bincount(usual, self.counts.occupancy[1:][usual], self.size)
            beliefs += sparse.csr_array(strange[:, None] * 1.0) @ sparse.csr_array(
                shares[None] / shares.sum()
            )
        return beliefs, likelihood
