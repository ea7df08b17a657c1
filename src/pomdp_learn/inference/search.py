"""The search over models: challengers grow, shrink, and unseat the incumbent on evidence."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference import reshaping
from pomdp_learn.inference.counts import SHARINGS, Counts
from pomdp_learn.inference.em import (
    affordable_passes,
    batch_size,
    full_passes,
    merge_losses,
    run_em,
    scored,
)
from pomdp_learn.inference.sequences import Sequences

Generator = np.random.Generator

MOST_STATES = 520
THREADS = 2
_MERGE_TOLERANCES = 4, 12, 40, 160
_GROWTH = 16  # challengers have a multiple of this many states
_MOST_REGIMES = 4
_LARGE_GAIN = 50
_WORTH_THREADS = 5000
_MOST_TURNS = 18
_MOST_TO_DOUBLE = 64


@dataclass(frozen=True)
class Search:
    """A search on one body of data. Its result does not depend on the number of threads."""

    data: Sequences
    most_states: int = MOST_STATES
    threads: int = THREADS

    def improve(self, incumbent: Counts | None, turns: range, rng: Generator) -> Counts:
        """Bring the incumbent up to date, then let challengers try in each turn.

        A large gain suggests that there is more to find, and earns one more turn.
        """
        data = self.data
        if incumbent is None:
            incumbent = reshaping.cloned_observations(data.coding, 1, SHARINGS[0], rng)
        passes = affordable_passes(incumbent, data)
        best = scored(full_passes(reshaping.recoded(incumbent, data.coding), data, passes), data)
        if any(turn % 3 == 0 for turn in turns):
            windows = reshaping.recent_observations(data, self.most_states)
            if windows is not None and (windows := scored(windows, data)).evidence > best.evidence:
                best = max(windows, self._shrunk(windows, rng), key=lambda fit: fit.evidence)
        schedule = (
            (self._split, self._fresh),
            (self._memory_bit, self._split),
            (self._split, self._fresh_with_memory_bit),
        )
        with ThreadPoolExecutor(self.threads) as pool:
            run = pool.map if self.threads > 1 and data.size > _WORTH_THREADS else map
            before = best.evidence
            for turn in range(turns.start, turns.stop + 1):
                if turn == turns.stop and best.evidence - before < _LARGE_GAIN:
                    break
                transitions = list(schedule[turn % len(schedule)])
                if self._may_drift(best):
                    transitions.append(self._regimes)
                challengers = run(
                    self._challenger, transitions, repeat(best), rng.spawn(len(transitions))
                )
                best = max(best, *challengers, key=lambda fit: fit.evidence)
        return best

    def converge(self, rng: Generator) -> Counts:
        """Search from nothing, until a whole round of challengers has failed."""
        best, failures = self.improve(None, range(1), rng), 0
        for turn in range(1, _MOST_TURNS):
            before, best = best, self.improve(best, range(turn, turn + 1), rng)
            gained = best.evidence - before.evidence > 2 + 2e-4 * self.data.size
            failures = 0 if gained else failures + 1
            if failures == 3:
                break
        return best

    def _challenger(
        self, move: Callable[[Counts, Generator], Counts], best: Counts, rng: Generator
    ) -> Counts:
        fit = move(best, rng)
        cost = min(batch_size(fit), self.data.size) * (1 + fit.states / _GROWTH)
        updates = int(np.clip((6e4 + 30 * self.data.size) / cost, 40, 150))
        if fit.regimes > 1:  # their signal is faint, and sampling would drown it
            return scored(
                full_passes(fit, self.data, 2 * affordable_passes(fit, self.data)), self.data
            )
        return self._shrunk(run_em(fit, self.data, updates, rng), rng)

    def _may_drift(self, fit: Counts) -> bool:
        room = min(_GROWTH, self.most_states // _MOST_REGIMES)
        return fit.states // fit.regimes <= room and fit.reward_uncertainty() > 0.25

    def _regimes(self, fit: Counts, rng: Generator) -> Counts:
        return reshaping.with_regimes(
            fit, min(int(rng.integers(2, fit.regimes + 2)), _MOST_REGIMES), rng
        )

    def _split(self, fit: Counts, rng: Generator) -> Counts:
        count = min(
            fit.states,
            self.most_states - fit.states,
            _rounded_up(fit.states + _GROWTH // 2) - fit.states,
        )
        if count < 1:
            return self._fresh(fit, rng)
        weights = fit.occupancy + 1e-9
        chosen = rng.choice(fit.states, count, replace=False, p=weights / weights.sum())
        return reshaping.split(fit, chosen, rng)

    def _memory_bit(self, fit: Counts, rng: Generator) -> Counts:
        if fit.states > min(self.most_states // 2, _MOST_TO_DOUBLE):
            return self._split(fit, rng)
        return reshaping.with_memory_bit(fit, rng)

    def _fresh(self, fit: Counts, rng: Generator) -> Counts:
        seen = min(len(self.data.coding.observations), self.data.size // 10)
        wanted = _rounded_up(max(fit.states + _GROWTH // 4, seen))
        sharing = float(rng.choice([SHARINGS[0], SHARINGS[-1]]))
        return reshaping.cloned_observations(
            fit.coding, min(wanted, self.most_states), sharing, rng
        )

    def _fresh_with_memory_bit(self, fit: Counts, rng: Generator) -> Counts:
        """A half-built memory can block a whole one, so this begins again with none."""
        states = min(len(fit.coding.observations), self.most_states, 1 + self.data.size // 10)
        plain = reshaping.cloned_observations(fit.coding, states, SHARINGS[0], rng, blur=0.02)
        return self._memory_bit(run_em(plain, self.data, 5, rng), rng)

    def _shrunk(self, fit: Counts, rng: Generator) -> Counts:
        """Merge states, the least useful pairs first, for as long as the evidence rises."""
        data = self.data
        best, losses = scored(fit, data), merge_losses(fit, data, rng)
        for tolerance in _MERGE_TOLERANCES:
            before = fit.states
            while (groups := _cheap_merges(losses, tolerance)) is not None:
                fit = run_em(reshaping.merged(fit, groups), data, 4, rng)
                losses = merge_losses(fit, data, rng)
            if fit.states < before:
                fit = scored(full_passes(fit, data, 2), data)
                if fit.evidence < best.evidence:
                    break
                best = fit
        return best


def _rounded_up(states: int) -> int:
    return -(-states // _GROWTH) * _GROWTH


def _cheap_merges(losses: Array, tolerance: float) -> Array | None:
    """Group numbers that join disjoint pairs, each losing less than `tolerance`, if any do."""
    groups, free = np.arange(len(losses)), np.ones(len(losses), bool)
    ones, others = np.nonzero(np.triu(losses < tolerance, 1))
    for pair in np.argsort(losses[ones, others], kind="stable"):
        one, other = ones[pair], others[pair]
        if free[one] and free[other]:
            groups[other], free[one], free[other] = one, False, False
    return groups if len(ones) else None
