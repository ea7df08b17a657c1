"""Observations as rows of named columns, each holding labels or numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.core.validation import require
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet, name_of

_UNLISTED = Alphabet.of(["(not used)"], open_ended=True)


@storable("column")
@dataclass(frozen=True)
class Column:
    """A column's name, and its `labels`, or None if it holds numbers.

    `place` says where it lies in an environment's observations (see `data.rows.place_of`).
    """

    name: str
    labels: Alphabet | None = None
    place: str | None = field(default=None, compare=False)

    def values(self, cells: Array) -> list[Any]:
        """What `cells` stand for: labels' values or numbers, with None where one is missing."""
        if self.labels is None:
            return [None if x != x else int(x) if x.is_integer() else x for x in cells.tolist()]
        known = self.labels.values
        return [None if cell != cell else known[int(cell)] for cell in cells.tolist()]

    def unlisted(self) -> "Column":
        """With its name and kind, but none of its labels."""
        return replace(self, labels=_UNLISTED) if self.labels else self


Observed = Alphabet | tuple[Column, ...]
"""What a problem shows: one of some labels, or a row of columns."""


@storable("observation-table")
@dataclass(frozen=True, eq=False)
class ObservationTable:
    """The observations that occurred, one a row. A step's `observation` is the index of its row.

    `cells` [row, column] holds a number, the index of a label, or NaN where the cell is missing.
    Equal rows share an index where all columns are labels, and may do so elsewhere.
    """

    columns: tuple[Column, ...]
    cells: Array

    def __post_init__(self) -> None:
        if not self.columns or len(set(self.names)) < len(self.columns):
            raise PomdpError("observations need at least one column, and no name may be repeated")
        if self.cells.shape[1:] != (len(self.columns),) or self.cells.dtype != np.float64:
            raise PomdpError("each row needs one cell a column, in double precision")

    def validate(self) -> None:
        require(not np.isinf(self.cells).any(), "each cell must be finite or missing")
        for column, cells in zip(self.columns, self.cells.T, strict=True):
            if column.labels is not None:
                known = np.isin(cells[~np.isnan(cells)], np.arange(len(column.labels)))
                require(known.all(), f"a cell of the column {column.name!r} is none of its labels")

    @classmethod
    def of_labels(cls, labels: Alphabet, name: str = "observation") -> "ObservationTable":
        """A single column called `name`, with a row for each of `labels`."""
        return cls((Column(name, labels),), np.arange(len(labels), dtype=float)[:, None])

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def position(self, name: str) -> int:
        """Where the column called `name` stands. Raises if there is none."""
        return position_of(self.columns, name)

    def take(self, rows: Array | slice) -> "ObservationTable":
        return ObservationTable(self.columns, self.cells[rows])

    def written(self, position: int) -> list[Any]:
        """The column at `position`, row by row: a label's name, a number, or None if missing."""
        labels = self.columns[position].labels
        return [
            None if cell != cell else labels.names[int(cell)] if labels else cell
            for cell in self.cells[:, position].tolist()
        ]

    def in_columns(self, columns: Sequence[Column]) -> "ObservationTable":
        """The same rows, as `columns` code them. Columns are matched by name and labels by value.

        Open-ended labels gain, at their end, those that only this table has.
        """
        if tuple(columns) == self.columns:
            return self
        cells, result = np.empty((len(self), len(columns))), []
        for at, wanted in enumerate(columns):
            own = self.position(wanted.name)
            column, cells[:, at] = _recoded(self.columns[own], self.cells[:, own], wanted)
            result.append(column)
        return ObservationTable(tuple(result), cells)

    def distinct(self, limit: int = limits.UNLIMITED) -> tuple["ObservationTable", Array] | None:
        """The distinct rows, sorted, and where each row is among them; None if over `limit`."""
        rows, room = np.zeros(len(self), np.int64), 1
        for cells in self.cells.T:
            values, codes = np.unique(cells, return_inverse=True)
            if room * len(values) > limits.UNLIMITED:  # the keys would overflow
                rows = np.unique(rows, return_inverse=True)[1]
                if (room := int(rows.max()) + 1) == len(self) or room > limit:
                    break
            rows, room = rows * len(values) + codes, room * len(values)
            if len(values) > limit:
                return None
        _, first, rows = np.unique(rows, return_index=True, return_inverse=True)
        if len(first) > limit:
            return None
        return self.take(first), rows

    def as_labels(self) -> tuple[Alphabet, Array]:
        """A label for each distinct row, and each row's index among them.

        The label is a tuple of the row's values, or the value itself if there is one column.
        """
        advice = "and this learner or policy needs one label for each row"
        for at in np.flatnonzero(np.isnan(self.cells).any(axis=0))[:1]:
            raise PomdpError(f"the column {self.names[at]!r} has missing cells, {advice}")
        if (found := self.distinct(limits.OBSERVATIONS)) is None:
            raise PomdpError(
                f"the log has over {limits.OBSERVATIONS:,} distinct observations, {advice}"
            )
        values = list(map(Column.values, self.columns, found[0].cells.T))
        labels = values[0] if len(values) == 1 else zip(*values, strict=True)
        return replace(Alphabet.of(labels, open_ended=True), parts=tuple(self.names)), found[1]

    @classmethod
    def of_tuples(cls, labels: Alphabet, names: Sequence[str]) -> "ObservationTable":
        """The reverse of `as_labels`: a row for each of `labels`, in columns with these `names`."""
        if len(names) == 1:
            return cls.of_labels(labels, names[0])
        rows = [name.split("|") for name in labels.names]
        if any(len(row) != len(names) for row in rows):
            raise PomdpError(
                f"the columns {', '.join(map(repr, names[:20]))} are needed, and the log's "
                f"observations are single labels, such as {labels.names[0]!r}"
            )
        parts = [np.unique(texts, return_inverse=True) for texts in zip(*rows, strict=True)]
        own = (Alphabet.of(texts, open_ended=True) for texts, _ in parts)
        cells = np.stack([codes for _, codes in parts], axis=1, dtype=float)
        return cls(tuple(map(Column, names, own)), cells)


def position_of(columns: tuple[Column, ...], name: str) -> int:
    """Where the column called `name` stands. Raises if there is none."""
    for position, column in enumerate(columns):
        if column.name == name:
            return position
    raise PomdpError(
        f"the column {name!r} is needed, and the observations have only "
        + ", ".join(repr(column.name) for column in columns[:20])
    )


def _recoded(own: Column, cells: Array, wanted: Column) -> tuple[Column, Array]:
    known = ~np.isnan(cells)
    if own == wanted or not known.any():
        return wanted, cells
    occurring, codes = np.unique(cells[known], return_inverse=True)
    if wanted.labels is None:
        new = np.array([_reading(value, own.name) for value in own.values(occurring)])
    else:
        if own.labels is None:
            found = Alphabet.of(own.values(occurring))
        else:
            found = _chosen(own.labels, occurring.astype(int))
        labels = extended(wanted.labels, found) if wanted.labels.open_ended else wanted.labels
        wanted = Column(own.name, labels, wanted.place)
        new = positions(f"{own.name} in the log,", found, labels)
    recoded = np.full(len(cells), np.nan)
    recoded[known] = new[codes]
    return wanted, recoded


def _reading(value: Any, column: str) -> float:
    try:
        if np.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError):
        pass
    raise PomdpError(f"the column {column!r} must hold numbers, and it has {name_of(value)!r}")


def _chosen(labels: Alphabet, indices: Iterable[int]) -> Alphabet:
    names, values = zip(*((labels.names[at], labels.values[at]) for at in indices), strict=True)
    return Alphabet(names, values, labels.form, labels.open_ended)


def extended(labels: Alphabet, more: Alphabet) -> Alphabet:
    """`labels`, and after them those that only `more` has."""
    new = np.flatnonzero(more.positions_in(labels) == UNKNOWN)
    if not len(new):
        return labels
    added = _chosen(more, new)
    return Alphabet(labels.names + added.names, labels.values + added.values, labels.form, True)


def positions(kind: str, own: Alphabet, other: Alphabet) -> Array:
    """Where each of `own` stands in `other`, which must hold them all. `kind` is for the error."""
    found = own.positions_in(other)
    for index in np.flatnonzero(found == UNKNOWN)[:1]:
        raise unknown(kind, own.names[index], other.names)
    return found
