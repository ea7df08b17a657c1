"""Rows of labels and codes, which are best read whole, as a table would, less their noise."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.encoding.axes import codes
from pomdp_learn.inference.encoding.sample import Sample, numbered, standardised, within
from pomdp_learn.inference.encoding.screening import Screen
from pomdp_learn.inference.encoding.significance import Cells

MOST_ROWS = 60_000
_NEW_SHARE = 0.5  # of the steps, at the most, may show a row that no other does
_TRIES = 40  # of each action with each row, where chance rules what follows
_SMALL_TABLE = 24  # rows, which are told apart however few the steps
_FREE_GROWTH = 1.1  # columns that multiply the rows by no more than this need no test
_LEAST_CHANGES = 12  # that chance would make, before a column can be called noise
_CLOCK = 64  # an episode's later steps all count as this one
# The values of a column that is tried in pairs, the pairs tried, and the share of their joint gain
# that fewer columns must keep.
_WIDE, _PAIRS, _ENOUGH = 5, 40, 0.7
_ROUNDS = 6


class Discrete:
    """The discrete columns of a `sample`, with each step's level in them."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self.columns = [column for column in sample.varying if sample.is_discrete(column)]
        self._levels = {column: numbered(sample.cells(column)) for column in self.columns}

    def cells(self, columns: list[int]) -> Array:
        """The combinations of these `columns` [step], numbered from 0."""
        keys = np.random.default_rng(0).integers(2**63, size=len(columns), dtype=np.uint64)
        hashed = np.zeros(len(self._sample), np.uint64)
        for column, key in zip(columns, keys, strict=True):
            hashed += self._levels[column].astype(np.uint64) * (key | np.uint64(1))
        return numbered(hashed)

    def moved(self, column: int) -> bool:
        """Whether the action says something about the column's next value."""
        sample, levels = self._sample, self._levels[column]
        after = np.roll(codes(levels), -1, axis=0) * sample.onward[:, None]
        known = Cells.of(np.where(sample.onward, levels + 1, 0), after)
        return bool(known.gain(sample.actions, len(self.columns)))

    def controlled(self) -> list[int]:
        """The columns that the actions or an episode's clock move, and those tied to them.

        Exploration needs these before any reward shows that they matter.
        """
        clock, tests = np.minimum(self._sample.steps["time"], _CLOCK), len(self.columns)
        kept, cells = list[int](), self.cells([])
        for again in (False, True):
            for column in [column for column in self.columns if column not in kept]:
                finer = numbered(cells, self._levels[column])
                if kept and finer.max() == cells.max():
                    kept.append(column)
                    continue
                plain = Cells.of(0 * cells, codes(self._levels[column]))
                if plain.gain(cells, tests) or (
                    not again and (plain.gain(clock, tests) or self.moved(column))
                ):
                    kept, cells = [*kept, column], finer
        return kept

    def is_noise(self, column: int) -> bool:
        """Whether the column changes often, and its value says nothing about its next."""
        sample, levels = self._sample, self._levels[column]
        changes = (levels != np.roll(levels, -1))[sample.onward]
        by_chance = len(changes) * (1 - (np.bincount(levels) ** 2).sum() / len(levels) ** 2)
        if len(changes) and (by_chance < _LEAST_CHANGES or changes.sum() < by_chance / 2):
            return False
        known = Cells.of(0 * levels, sample.following(codes(levels)))
        return not known.gain(levels, len(self.columns))

    def relevant(self, screen: Screen, kept: list[int]) -> list[int]:
        """Add to `kept` what predicts outcomes, logged actions, or kept columns' future."""
        sample = self._sample
        targets = np.c_[sample.targets, standardised(sample.choices)]
        chosen = screen.select(targets)
        kept = list(dict.fromkeys(kept + screen.columns(chosen)))
        outcomes = standardised(np.c_[sample.outcomes, sample.returns])
        stakes = standardised(within(np.abs(sample.outcomes[:, :1]), sample.actions))
        for turn in range(_ROUNDS):
            others = [column for column in self.columns if column not in kept]
            if self.cells(kept).max() == self.cells(self.columns).max():
                break
            cells, ahead = self.cells(kept), standardised(sample.following(self._marks(kept)))
            known = [
                Cells.of(numbered(cells, sample.actions), np.c_[outcomes, stakes, ahead]),
                Cells.of(cells, standardised(sample.choices)),
            ]
            gains = {
                column: max(part.gain(self._levels[column], len(others)) for part in known)
                for column in others
            }
            best = max(gains.values())
            new = [column for column in others if gains[column] > best / 2]
            new += screen.columns(screen.select(within(ahead, known[0].cells)))
            if not turn:
                errors = within(standardised(sample.by_action(outcomes)), known[0].cells)
                errors = np.c_[errors, within(outcomes, known[0].cells), known[1].errors]
                new += [column for pair in screen.pairs(errors) for column in pair[:2]]
            if set(new) <= set(kept) and not (new := self.jointly_telling(known[0], others)):
                break
            kept = list(dict.fromkeys(kept + new))
        return kept

    def jointly_telling(self, known: Cells, columns: list[int], least: float = 0.0) -> list[int]:
        """Some of `columns` whose combinations explain `least` or more of what `known` leaves.

        All are tried together, as a table would have them, and then pairs with many combinations.
        """
        widest = sorted(columns, key=lambda column: -self._sample.values[column])
        wide = [column for column in widest if self._sample.values[column] >= _WIDE]
        pairs = [[one, other] for at, one in enumerate(wide) for other in widest[at + 1 :]]
        tried = [columns, *pairs[:_PAIRS]] if len(columns) > 1 else []
        for found in tried:
            if gain := known.gain(self.cells(found), len(tried), least):
                for column in list(found):
                    fewer = [other for other in found if other != column]
                    if known.gain(self.cells(fewer), 1) > _ENOUGH * gain:
                        found = fewer
                return found
        return []

    def adds_little(self, kept: list[int], more: list[int]) -> bool:
        return self.cells(kept + more).max() + 1 <= _FREE_GROWTH * (self.cells(kept).max() + 1)

    def rewards_are_certain(self, columns: list[int]) -> bool:
        """Whether the action and these `columns` fix the outcome, so that no effect can drown."""
        return (
            self._unexplained(self._sample.outcomes, columns, np.ones(len(self._sample), bool))
            < 0.05
        )

    def is_thick(self, columns: list[int]) -> bool:
        """Whether rows of these `columns` are few, or each recur many times for each action."""
        room = self._sample.total / (_TRIES * (self._sample.actions.max() + 1))
        return bool(self.cells(columns).max() < max(_SMALL_TABLE, room))

    def suits_table(self, columns: list[int]) -> bool:
        """Whether rows of these `columns` recur often enough for each to be a symbol.

        Far fewer repeats will do where a row fixes much of what follows, as a state does.
        """
        sample, sizes = self._sample, np.bincount(self.cells(columns))
        if self.is_thick(columns):
            return True
        new = (sizes == 1).sum() / len(sample)
        if new > _NEW_SHARE or len(sizes) + new * (sample.total - len(sample)) > MOST_ROWS:
            return False
        if not sample.onward.any():
            return self.rewards_are_certain(columns)
        marks = np.hstack([codes(self._levels[column])[:, :1] for column in columns[:32]])
        return self._unexplained(np.roll(marks, -1, axis=0), columns, sample.onward) < 0.6

    def _marks(self, columns: list[int]) -> Array:
        """[step, k]: numbers that change with any of `columns`."""
        own = [codes(self._levels[column])[:, :2] for column in columns[:4]]
        return np.hstack([codes(self.cells(columns))[:, : 3 * (len(columns) != 1)], *own])

    def _unexplained(self, amounts: Array, columns: list[int], steps: Array) -> float:
        """The share of the variance of `amounts` [step, k] left by `columns` and the action."""
        cells = numbered(self.cells(columns)[steps], self._sample.actions[steps])
        amounts, repeats = standardised(amounts[steps]), len(cells) - cells.max() - 1
        if not amounts.size or not repeats:
            return float(bool(amounts.size))
        return float((within(amounts, cells) ** 2).sum() / (repeats * amounts.shape[1]))


def table_columns(sample: Sample, discrete: Discrete, online: bool) -> list[int] | None:
    """The columns whose every combination should be a symbol, or None if rows are too varied."""
    if discrete.columns != sample.varying:
        return None
    kept = discrete.controlled() if online else []
    others = [column for column in discrete.columns if column not in kept]
    if online and discrete.adds_little(kept, others):
        kept += others
    else:
        kept = discrete.relevant(Screen.of(sample), kept)
    if not discrete.suits_table(kept):
        return None
    others = [column for column in others if column not in kept]
    # A column that has shown no effect yet may stay, where it cannot drown those that have.
    if online:
        more = kept + [column for column in others if not discrete.is_noise(column)]
        harmless = discrete.suits_table(more) and discrete.rewards_are_certain(more)
    else:
        more = kept + [column for column in others if discrete.moved(column)]
        harmless = discrete.is_thick(more)
    return sorted(more if harmless else kept)
