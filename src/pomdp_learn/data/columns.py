"""Observations as rows of named columns, each holding labels or numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import Alphabet


@dataclass(frozen=True)
class Column:
    """A column's name, and its `labels`, or None if it holds numbers."""

    name: str
    labels: Alphabet | None = None


@dataclass(frozen=True, eq=False)
class ObservationTable:
    """The distinct observations, one a row. A step's `observation` is the index of its row.

    Only rows that occur are kept, never the product of the columns' values.

    `cells` [row, column] holds a number, the index of a label, or NaN where the cell is missing.
    `allowed` [row, action] says which actions were open, or is None if all always were. It is part
    of what was observed, so two rows may differ in it alone.
    """

    columns: tuple[Column, ...]
    cells: Array
    allowed: Array | None = None

    def __post_init__(self) -> None:
        if not self.columns or len({column.name for column in self.columns}) < len(self.columns):
            raise PomdpError("observations need at least one column, and no name may be repeated")
        if self.cells.shape[1:] != (len(self.columns),) or np.isinf(self.cells).any():
            raise PomdpError("each row needs one cell a column, either finite or missing")
        for column, cells in zip(self.columns, self.cells.T, strict=True):
            known = cells[~np.isnan(cells)]
            if column.labels and not np.isin(known, np.arange(len(column.labels))).all():
                raise PomdpError(f"a cell of the column {column.name!r} is none of its labels")
        if self.allowed is not None:
            if self.allowed.dtype != bool or self.allowed.shape[:-1] != (len(self),):
                raise PomdpError("the allowed actions must be true or false, for each row")
            if not self.allowed.any(axis=1).all():
                raise PomdpError("each row must allow at least one action")

    @classmethod
    def of_labels(cls, labels: Alphabet, name: str = "observation") -> "ObservationTable":
        """A single column called `name`, with a row for each of `labels`."""
        return cls((Column(name, labels),), np.arange(len(labels), dtype=float)[:, None])

    def __len__(self) -> int:
        return len(self.cells)

    def written(self, position: int) -> list[Any]:
        """The column at `position`, row by row: a label's name, a number, or None if missing."""
        labels = self.columns[position].labels
        return [
            None if np.isnan(cell) else labels.names[int(cell)] if labels else cell
            for cell in self.cells[:, position].tolist()
        ]

    def beyond_labels(self, rows: Array) -> str | None:
        """What the given `rows` hold that one label for each could not express, in words."""
        if self.allowed is not None and not self.allowed[rows].all():
            return "actions that are not always allowed"
        for column, cells in zip(self.columns, self.cells[rows].T, strict=True):
            if column.labels is None:
                return f"numbers in the column {column.name!r}"
            if np.isnan(cells).any():
                return f"missing cells in the column {column.name!r}"
        return None

    def renumbered(
        self, rows: Array, row_count: int, actions: Array, action_count: int
    ) -> "ObservationTable":
        """A table of `row_count` rows and `action_count` actions, which holds this one.

        `rows` [row] and `actions` [action] are the new positions. Nothing is known of an added row,
        so its cells are missing and it forbids nothing. An old row does not allow an added action.
        """
        cells = np.full((row_count, len(self.columns)), np.nan)
        cells[rows] = self.cells
        if self.allowed is None:
            return ObservationTable(self.columns, cells)
        allowed = np.ones((row_count, action_count), bool)
        allowed[rows] = False
        allowed[np.ix_(rows, actions)] = self.allowed
        return ObservationTable(self.columns, cells, allowed)


def distinct_rows(indices: list[Array]) -> tuple[Array, Array]:
    """The combinations that occur [row, column], in order, and the row of each step [step].

    `indices` has, for each column, the index of its label at each step.
    """
    rows = np.zeros(len(indices[0]), np.int64)
    for column in indices:  # numbering afresh after each column keeps the keys from overflowing
        keys = rows * (int(column.max()) + 1) + column
        _, first, rows = np.unique(keys, return_index=True, return_inverse=True)
    return np.stack([column[first] for column in indices], axis=1), rows
