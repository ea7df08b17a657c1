"""The rows and masks that a run has met, which its steps refer to by index."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.validation import require
from pomdp_learn.data.alphabet import name_of
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.data.rows import RowReader
from pomdp_learn.data.seen import Seen


@storable("distinct-rows")
@dataclass(eq=False)
class DistinctRows:
    """`rows` [row, column] grows at its end, in constant time a row. Earlier views stay valid."""

    rows: Array

    def __post_init__(self) -> None:
        self._buffer = self.rows
        self._by_hash: dict[int, int] = {}
        self._indexed = 0

    def validate(self) -> None:
        require(self.rows.ndim == 2, "rows must be two-dimensional")

    def index(self, row: Array) -> int:
        """Where `row` is, once it has been added if it is new."""
        size = len(self.rows)
        for at in range(self._indexed, size):  # those that it was made or loaded with
            self._by_hash.setdefault(hash(self.rows[at].tobytes()), at)
        content, self._indexed = row.tobytes(), size
        at = self._by_hash.get(hash(content), size)
        if at < size and self.rows[at].tobytes() == content:
            return at
        if size == len(self._buffer):
            self._buffer = np.empty((max(2 * size, 64), len(row)), self.rows.dtype)
            self._buffer[:size] = self.rows
        self._buffer[size], self._by_hash[hash(content)] = row, size
        self.rows, self._indexed = self._buffer[: size + 1], size + 1
        return size

    def keep(self, size: int) -> None:
        """Drop all but the first `size` rows."""
        for row in self.rows[size:]:
            self._by_hash.pop(hash(row.tobytes()), None)
        self.rows, self._indexed = self.rows[:size], min(self._indexed, size)


@storable("growing-seen")
@dataclass(eq=False)
class GrowingSeen:
    """What `Seen` holds, for a run that is under way. `columns` is None for single labels.

    Labels that an open-ended column meets wait apart, until `settle` adds them all at once.
    """

    columns: tuple[Column, ...] | None
    cells: DistinctRows
    masks: DistinctRows

    def __post_init__(self) -> None:
        self._reader = RowReader(self.columns or (), add_label=self._label_index)
        self._first_columns = self.columns or ()
        # For a column: the index of each new label by its name and its value, and those in order.
        self._added: dict[int, tuple[dict[Any, int], list[str], list[Any]]] = {}

    @classmethod
    def of(cls, seen: Seen) -> "GrowingSeen":
        """Starts from what a log has seen, and never writes to it."""
        columns, cells = (None, np.zeros((0, 0)))
        if seen.table is not None:
            columns, cells = seen.table.columns, seen.table.cells
        return cls(columns, DistinctRows(cells), DistinctRows(seen.masks))

    @classmethod
    def empty(cls, actions: int, columns: tuple[Column, ...] | None) -> "GrowingSeen":
        table = ObservationTable(columns, np.zeros((0, len(columns)))) if columns else None
        return cls.of(Seen.unmasked(actions, table))

    def validate(self) -> None:
        seen = self.seen()
        seen.validate()
        if seen.table is not None:
            seen.table.validate()

    def seen(self) -> Seen:
        """All so far, without copying any of it."""
        return Seen(self.table() if self.columns else None, self.masks.rows)

    def table(self) -> ObservationTable:
        self.settle()
        return ObservationTable(self.columns or (), self.cells.rows)

    def settle(self) -> None:
        """Bring `columns` up to date with the labels that have been met."""
        for at, (_, names, values) in self._added.items():
            columns, first = list(self.columns or ()), self._first_columns[at].labels
            if first and len(columns[at].labels or ()) != len(first) + len(names):
                columns[at] = replace(columns[at], labels=first.grown(names, values))
                self.columns = tuple(columns)

    def row_index(self, observation: Any) -> int:
        """The index of an observation's row. If it is refused, nothing is added."""
        undo = self.savepoint()
        try:
            return self.cells.index(self._reader.read(observation))
        except BaseException:
            undo()
            raise

    def written(self, row: int, positions: list[int]) -> list[Any]:
        """Some of a row's cells as names and numbers: None where missing, or at no position."""
        cells, result = self.cells.rows[row].tolist(), list[Any]()
        for at in positions:
            cell, labels = cells[at], self._first_columns[at].labels
            if at < 0 or cell != cell:
                result.append(None)
            elif labels is None:
                result.append(cell)
            elif cell < len(labels.names):
                result.append(labels.names[int(cell)])
            else:
                result.append(self._added[at][1][int(cell) - len(labels)])
        return result

    def savepoint(self) -> Callable[[], None]:
        """A function that takes away whatever is added from now on."""
        sizes = len(self.cells.rows), len(self.masks.rows)
        counts = {at: len(names) for at, (_, names, _) in self._added.items()}
        columns = self.columns

        def undo() -> None:
            self.cells.keep(sizes[0])
            self.masks.keep(sizes[1])
            self.columns = columns
            for at, (indices, names, values) in self._added.items():
                while len(names) > counts.get(at, 0):
                    for key in {names.pop(), values.pop()}:
                        del indices[key]

        return undo

    def _label_index(self, at: int, value: Any) -> int:
        indices, names, values = self._added.setdefault(at, ({}, [], []))
        if isinstance(value, float) and value.is_integer():  # from an array that has readings too
            value = int(value)
        name = name_of(value)
        if (index := indices.get(value, indices.get(name))) is None:
            index = len(self._first_columns[at].labels or ()) + len(names)
            indices[name] = indices[value] = index
            names.append(name)
            values.append(value)
        return index
