"""The features of an encoder. Each sorts a row into a numbered bin.

Every feature has `bins(table)` for many rows, and `reader(columns)` for one row at a time. The two
do the same arithmetic in the same order, so that they agree even on a threshold.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.validation import check_array, require
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet, name_of
from pomdp_learn.data.columns import Column, ObservationTable, position_of

MISSING = -1
"""The bin of a row that lacks what the feature reads."""
UNMET = -2
"""The bin of a value that is in none of a feature's groups. No symbol has it."""
FILL_SWEEPS = 4
FINITE = float(np.finfo(np.float64).max)

Reader = Callable[[Sequence[float]], int]


@storable("thresholds")
@dataclass(frozen=True, eq=False)
class Thresholds:
    """The bin is the number of the rising `cuts` [cut] that the number in `column` exceeds."""

    column: str
    cuts: Array

    @property
    def name(self) -> str:
        return self.column

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def size(self) -> int:
        return len(self.cuts) + 1

    def bins(self, table: ObservationTable) -> Array:
        return binned(numbers_in(table, self.column), self.cuts)

    def reader(self, columns: tuple[Column, ...]) -> Reader:
        return partial(_threshold_bin, position_of(columns, self.column), self.cuts.tolist())

    def validate(self) -> None:
        _check_cuts(self.cuts)


@storable("groups")
@dataclass(frozen=True, eq=False)
class Groups:
    """The bin is the group of the label or number in `column`: `groups` [value], for `values`."""

    column: str
    values: Alphabet
    groups: Array

    @classmethod
    def of_distinct(cls, table: ObservationTable, column: str) -> "Groups":
        """A group for each value of `column` in `table`."""
        values = _distinct(table, column)[0]
        return cls(column, values, np.arange(len(values), dtype=np.int32))

    @property
    def name(self) -> str:
        return self.column

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.column,)

    @cached_property
    def size(self) -> int:
        return int(self.groups.max()) + 1

    def bins(self, table: ObservationTable) -> Array:
        return np.r_[self.groups, UNMET, MISSING][indices_in(table, self.column, self.values)]

    def reader(self, columns: tuple[Column, ...]) -> Reader:
        position = position_of(columns, self.column)
        groups = _by_cell(columns[position], self.values, self.groups)
        rest = int(self.groups[-1]) if self.values.catch_all else UNMET
        return partial(_group_bin, position, groups, rest)

    def extended(self, table: ObservationTable) -> "Groups":
        """These groups, and then one for each value in `table` that is in none of them."""
        met = _distinct(table, self.column)[0]
        new = np.flatnonzero(met.positions_in(self.values) == UNKNOWN)
        if not len(new):
            return self
        values = replace(
            self.values,
            names=self.values.names + tuple(met.names[index] for index in new),
            values=self.values.values + tuple(met.values[index] for index in new),
        )
        added = np.arange(self.size, self.size + len(new), dtype=np.int32)
        return Groups(self.column, values, np.r_[self.groups, added])

    def validate(self) -> None:
        check_array("groups", self.groups, np.int32, (len(self.values),), 0, len(self.values) - 1)
        require(len(np.unique(self.groups)) == self.size, "a group is empty")


@storable("reading term")
@dataclass(frozen=True)
class Reading:
    """A term: x = min(max(number, low), high), or |x - centre| if there is a `centre`."""

    column: str
    low: float
    high: float
    centre: float | None = None

    def amounts(self, table: ObservationTable) -> Array:
        clipped = np.clip(numbers_in(table, self.column), self.low, self.high)
        return clipped if self.centre is None else np.abs(clipped - self.centre)

    def reader(self, columns: tuple[Column, ...]) -> Callable[[Sequence[float]], float]:
        return partial(self._amount, position_of(columns, self.column))

    def _amount(self, position: int, cells: Sequence[float]) -> float:
        cell = cells[position]
        clipped = self.low if cell < self.low else self.high if cell > self.high else cell
        return clipped if self.centre is None else abs(clipped - self.centre)

    def __str__(self) -> str:
        if not self.centre:
            return self.column if self.centre is None else f"|{self.column}|"
        return f"|{self.column} {'-' if self.centre > 0 else '+'} {written(abs(self.centre))}|"

    def validate(self) -> None:
        require(-FINITE <= self.low <= self.high <= FINITE, "a term's bounds must be in order")
        require(abs(self.centre or 0) <= FINITE, "a term's centre must be finite")


@storable("label term")
@dataclass(frozen=True, eq=False)
class LabelScores:
    """A term: the score of the label in `column`. A label not among `values` counts as missing."""

    column: str
    values: Alphabet
    scores: Array

    def amounts(self, table: ObservationTable) -> Array:
        return np.r_[self.scores, np.nan, np.nan][indices_in(table, self.column, self.values)]

    def reader(self, columns: tuple[Column, ...]) -> Callable[[Sequence[float]], float]:
        position = position_of(columns, self.column)
        return partial(
            _label_score, position, _by_cell(columns[position], self.values, self.scores)
        )

    def __str__(self) -> str:
        pairs = zip(self.values.names, self.scores.tolist(), strict=True)
        scored = ", ".join(f"{name}: {written(score)}" for name, score in pairs if score)
        return f"{self.column}[{scored}]"

    def validate(self) -> None:
        check_array("scores", self.scores, np.float64, (len(self.values),))


@storable("weighted sum")
@dataclass(frozen=True, eq=False)
class WeightedSum:
    """The bin is the number of `cuts` that offset + sum_i weights[i] x[i] exceeds, x being `terms`.

    Missing terms are filled in from the others. Each starts at its entry of `means` [term]. Then,
    FILL_SWEEPS times, each in turn becomes

        x[i] = means[i] + sum_j fill[i, j] (x[j] - means[j]),

    which tends to its best linear prediction. Sums run from left to right. The bin is MISSING if
    every term is missing.
    """

    name: str
    terms: tuple[Reading | LabelScores, ...]
    weights: Array
    offset: float
    means: Array
    fill: Array
    cuts: Array

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.column for term in self.terms))

    @property
    def size(self) -> int:
        return len(self.cuts) + 1

    @property
    def formula(self) -> str:
        """The sum, written out."""
        pairs = zip(self.weights.tolist(), self.terms, strict=True)
        parts = [
            (w, str(term) if abs(w) == 1 else f"{written(abs(w))} {term}") for w, term in pairs
        ]
        parts += [(self.offset, written(abs(self.offset)))] * bool(self.offset)
        text = " ".join(f"{'-' if sign < 0 else '+'} {part}" for sign, part in parts)
        return text.removeprefix("+ ")

    def totals(self, table: ObservationTable) -> Array:
        """The sum for each row of `table`, or NaN."""
        amounts = np.array([term.amounts(table) for term in self.terms])
        gaps = np.isnan(amounts)
        gapped = np.flatnonzero(gaps.any(axis=0))
        part = np.where(gaps[:, gapped], self.means[:, None], amounts[:, gapped])
        holes = [(i, np.flatnonzero(gap[gapped])) for i, gap in enumerate(gaps) if gap.any()]
        for i, rows in holes * FILL_SWEEPS:
            part[i, rows] = _sum(self.means[i], self.fill[i], part[:, rows] - self.means[:, None])
        amounts[:, gapped] = part
        return np.where(gaps.all(axis=0), np.nan, _sum(self.offset, self.weights, amounts))

    def bins(self, table: ObservationTable) -> Array:
        return binned(self.totals(table), self.cuts)

    def reader(self, columns: tuple[Column, ...]) -> Reader:
        lists = (array.tolist() for array in (self.weights, self.means, self.fill, self.cuts))
        return partial(self._bin, [term.reader(columns) for term in self.terms], *lists)

    def _bin(
        self,
        readers: list[Callable[[Sequence[float]], float]],
        weights: list[float],
        means: list[float],
        fill: list[list[float]],
        cuts: list[float],
        cells: Sequence[float],
    ) -> int:
        amounts = [read(cells) for read in readers]
        holes = [i for i, amount in enumerate(amounts) if amount != amount]
        if len(holes) == len(amounts):
            return MISSING
        for i in holes:
            amounts[i] = means[i]
        for i in holes * FILL_SWEEPS:
            deviations = [amount - mean for amount, mean in zip(amounts, means, strict=True)]
            amounts[i] = _sum(means[i], fill[i], deviations)
        return bisect_left(cuts, _sum(self.offset, weights, amounts))

    def validate(self) -> None:
        count = len(self.terms)
        require(count and abs(self.offset) <= FINITE, "a sum needs a term and a finite offset")
        for name, shape in (("weights", (count,)), ("means", (count,)), ("fill", (count, count))):
            check_array(name, getattr(self, name), np.float64, shape, -FINITE, FINITE)
        _check_cuts(self.cuts)


Feature = Thresholds | Groups | WeightedSum


def binned(numbers: Array, cuts: Array) -> Array:
    return np.where(np.isnan(numbers), MISSING, np.searchsorted(cuts, numbers))


def written(number: float) -> str:
    """The shortest text that reads back as this number."""
    return repr(float(number) + 0.0).removesuffix(".0")


def numbers_in(table: ObservationTable, name: str) -> Array:
    """The column called `name` as numbers [row], even if the table holds them as labels."""
    position = position_of(table.columns, name)
    cells, labels = table.cells[:, position], table.columns[position].labels
    if labels is None:
        return cells
    try:
        numbers = np.array([*map(float, labels.values), np.nan])
    except (TypeError, ValueError):
        raise PomdpError(f"the policy needs numbers in the column {name!r}, not text") from None
    return numbers[np.nan_to_num(cells, nan=-1).astype(np.int64)]


def indices_in(table: ObservationTable, name: str, values: Alphabet) -> Array:
    """Each row's index in `values` [row]: len(values) if it is not there, and -1 if missing."""
    met, rows = _distinct(table, name)
    found = met.positions_in(values)
    return np.r_[np.where(found == UNKNOWN, len(values), found), -1][rows]


def _distinct(table: ObservationTable, name: str) -> tuple[Alphabet, Array]:
    """The values in a column, and each row's index among them, which is -1 if it is missing."""
    position = position_of(table.columns, name)
    cells, labels = table.cells[:, position], table.columns[position].labels
    gaps = np.isnan(cells)
    met = np.unique(cells[~gaps]) if not gaps.all() else np.zeros(1)
    rows = np.where(gaps, -1, np.searchsorted(met, cells))
    if labels is None:
        values = tuple(int(x) if x.is_integer() and abs(x) < 1e16 else x for x in met.tolist())
        return Alphabet(tuple(map(name_of, values)), values), rows
    kept = met.astype(int).tolist()
    names, values = (tuple(items[i] for i in kept) for items in (labels.names, labels.values))
    return Alphabet(names, values, labels.form), rows


def _by_cell(column: Column, values: Alphabet, results: Array) -> dict[float, Any]:
    """`results` [value], by what a cell of `column` holds for each of `values`."""
    if column.labels is None:
        return dict(zip(values.values, results.tolist(), strict=True))
    found = column.labels.positions_in(values).tolist()
    return {cell: results[index].item() for cell, index in enumerate(found) if index != UNKNOWN}


def _threshold_bin(position: int, cuts: list[float], cells: Sequence[float]) -> int:
    cell = cells[position]
    return bisect_left(cuts, cell) if cell == cell else MISSING


def _group_bin(position: int, groups: dict[float, int], rest: int, cells: Sequence[float]) -> int:
    cell = cells[position]
    return groups.get(cell, rest) if cell == cell else MISSING


def _label_score(position: int, scores: dict[float, float], cells: Sequence[float]) -> float:
    return scores.get(cells[position], np.nan)


def _sum(start: Any, weights: Any, amounts: Any) -> Any:
    for weight, amount in zip(weights, amounts, strict=True):
        start = start + weight * amount
    return start


def _check_cuts(cuts: Array) -> None:
    check_array("cuts", cuts, np.float64, (None,), -FINITE, FINITE)
    require((cuts[1:] > cuts[:-1]).all(), "cuts must rise")
