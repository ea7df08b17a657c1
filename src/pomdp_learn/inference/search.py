"""The search over models: challengers grow, shrink, and unseat the incumbent on evidence."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from operator import attrgetter

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.limits import TABLE_ENTRIES
from pomdp_learn.core.pacing import at_most, map_in
from pomdp_learn.inference import reshaping
from pomdp_learn.inference.counts import SHARINGS, STEPS_A_STATE, Counts
from pomdp_learn.inference.em import (
    LEAST_BATCH,
    affordable_passes,
    full_passes,
    merge_losses,
    run_em,
    scored,
)
from pomdp_learn.inference.sequences import Sequences

Generator = np.random.Generator
Challenge = Callable[[Counts, Generator], Counts]

THREADS = 2
GROWTH = 16
"""The states that a challenger may add."""

SEARCHING = 1 / 3
"""The share of the time left, if that is limited, after which a search gives up its turns."""

_MOST_STATES = 520
_MOST_EMISSIONS = 1_000_000
_MOST_TO_DOUBLE = 64
_MOST_REGIMES = 4
_DRIFTING_ENTROPY = 0.25
_LARGE_GAIN = 50
MERGE_LOSS = 4
_UPDATES_AFTER_MERGING = 4
PATIENCE, MOST_TURNS = 3, 18
_evidence = attrgetter("evidence")


@dataclass(frozen=True)
class Search:
    """A search on one body of data. Its result does not depend on the number of threads."""

    data: Sequences
    most_states: int = _MOST_STATES
    threads: int = THREADS

    @property
    def _most(self) -> int:
        """The states that the data could tell apart and a table can hold, within the limit."""
        coding = self.data.coding
        fitting = min(
            int(np.sqrt(TABLE_ENTRIES / len(coding.action))),
            _MOST_EMISSIONS // ((coding.actions + 1) * len(coding.observations)) + 1,
        )
        return min(self.most_states, _MOST_STATES, fitting, 1 + self.data.size // STEPS_A_STATE)

    def improve(self, incumbent: Counts | None, turns: range, rng: Generator) -> Counts:
        """Bring the incumbent up to date, then let challengers try in each turn.

        A large gain suggests that there is more to find, and earns one more turn.
        """
        data = self.data
        if incumbent is None:
            incumbent = reshaping.cloned_observations(data.coding, 1, SHARINGS[0], rng)
        passes = affordable_passes(incumbent, data)
        best = scored(full_passes(reshaping.recoded(incumbent, data.coding), data, passes), data)
        schedule = (), (self._memory_bit,), (self._fresh_with_memory_bit,)
        with ThreadPoolExecutor(self.threads) as pool, at_most(SEARCHING):
            is_shared = self.threads > 1 and data.size > 2 * LEAST_BATCH
            run: Callable[..., Iterable[Counts]] = partial(map_in, pool) if is_shared else map
            before = best.evidence
            for turn in range(turns.start, turns.stop + 1):
                if turn == turns.stop and best.evidence - before < _LARGE_GAIN:
                    break
                challenges: list[Challenge] = [self._split, *schedule[turn % len(schedule)]]
                if self._may_drift(best):
                    challenges.append(self._regimes)
                rivals = run(self._challenger, challenges, repeat(best), rng.spawn(len(challenges)))
                best = max(best, *rivals, key=_evidence)
        return best

    def converge(self, rng: Generator, wanted: float = -np.inf) -> Counts:
        """Search from nothing, until several turns in a row have gained next to nothing, or too
        little to bring the `wanted` evidence within reach."""
        best, failures = self.improve(None, range(1), rng), 0
        with at_most(SEARCHING):
            for turn in range(1, MOST_TURNS):
                before, best = best, self.improve(best, range(turn, turn + 1), rng)
                gain = best.evidence - before.evidence
                is_hopeful = best.evidence + PATIENCE * gain > wanted
                failures = 0 if has_gained(gain, self.data) and is_hopeful else failures + 1
                is_too_large = best.evidence < wanted and best.states > _MOST_TO_DOUBLE
                if failures == PATIENCE or is_too_large:
                    break
        return best

    def _challenger(self, challenge: Challenge, best: Counts, rng: Generator) -> Counts:
        counts, data = challenge(best, rng), self.data
        if counts.regimes > 1:  # their signal is faint, and sampling would drown it
            return scored(full_passes(counts, data, 2 * affordable_passes(counts, data)), data)
        return self._shrunk(run_em(counts, data, rng), rng)

    def _may_drift(self, counts: Counts) -> bool:
        is_small = counts.states // counts.regimes <= min(GROWTH, self._most // _MOST_REGIMES)
        return is_small and counts.event_entropy() > _DRIFTING_ENTROPY

    def _regimes(self, counts: Counts, rng: Generator) -> Counts:
        regimes = min(int(rng.integers(2, counts.regimes + 2)), _MOST_REGIMES)
        return reshaping.with_regimes(counts, regimes, rng)

    def _split(self, counts: Counts, rng: Generator) -> Counts:
        number = min(counts.states, GROWTH, self._most - counts.states)
        if number < 1:
            return counts
        weights = counts.occupancy + 1e-9
        chosen = rng.choice(counts.states, number, replace=False, p=weights / weights.sum())
        return reshaping.split(counts, chosen, rng)

    def _memory_bit(self, counts: Counts, rng: Generator) -> Counts:
        if counts.states > min(self._most // 2, _MOST_TO_DOUBLE):
            return self._split(counts, rng)
        return reshaping.with_memory_bit(counts, rng)

    def _fresh_with_memory_bit(self, counts: Counts, rng: Generator) -> Counts:
        """A half-built memory can block a whole one, so this begins again with none."""
        states = min(len(counts.coding.observations), 2 * GROWTH, self._most)
        plain = reshaping.cloned_observations(counts.coding, states, SHARINGS[0], rng)
        return self._memory_bit(run_em(plain, self.data, rng, _UPDATES_AFTER_MERGING), rng)

    def _shrunk(self, counts: Counts, rng: Generator) -> Counts:
        """Merge states, the least useful pairs first, for as long as the evidence rises."""
        data, tolerance = self.data, MERGE_LOSS
        best, losses = scored(counts, data), merge_losses(counts, data, rng)
        # A merge cannot gain more than about ln(steps) for each of a state's parameters.
        parameters = len(data.coding.action) + len(data.coding.observations)
        while tolerance < MERGE_LOSS * parameters * np.log(data.size) / 2:
            before = counts.states
            while (groups := cheap_merges(len(losses), *_pairs(losses), tolerance)) is not None:
                counts = run_em(reshaping.merged(counts, groups), data, rng, _UPDATES_AFTER_MERGING)
                losses = merge_losses(counts, data, rng)
            if counts.states < before:
                counts = scored(full_passes(counts, data, 2), data)
                if counts.evidence < best.evidence:
                    break
                best = counts
            tolerance *= MERGE_LOSS
        return best


def has_gained(gain: float, data: Sequences) -> bool:
    """Whether a rise in evidence is more than a few more passes of EM would bring."""
    return gain > 1 + data.size / LEAST_BATCH


def cheap_merges(
    states: int, ones: Array, others: Array, losses: Array, tolerance: float
) -> Array | None:
    """[state]: group numbers that join disjoint pairs, each losing less than `tolerance`, if any
    do. The other arguments are [pair]."""
    groups, free = list(range(states)), [True] * states
    cheap = np.flatnonzero(losses < tolerance)
    cheap = cheap[np.argsort(losses[cheap], kind="stable")]
    for one, other in zip(ones[cheap].tolist(), others[cheap].tolist(), strict=True):
        if free[one] and free[other]:
            groups[other], free[one], free[other] = one, False, False
    return np.array(groups) if len(cheap) else None


def _pairs(losses: Array) -> tuple[Array, Array, Array]:
    ones, others = np.triu_indices(len(losses), 1)
    return ones, others, losses[ones, others]
