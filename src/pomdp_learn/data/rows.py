"""Reading one observation, as an environment or a caller gives it, into a row of cells."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.core.limits import ROW_CELLS
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet, plain
from pomdp_learn.data.columns import Column, Observed

KeyPath = tuple[Any, ...]
"""The way to a part of an observation: a name for each dict, and a number for each sequence."""

_Layout = tuple[tuple[KeyPath, tuple[int, ...]], ...]
"""The path and the shape of each array or value."""

_MOST_PLANS = 1000
_PLAIN = {float, int, bool, str, type(None)}


def place_of(path: KeyPath) -> str:
    """A part's name, such as `obs_2`, `engine.temperature` or `image_3_4_0`."""
    if not path:
        return "observation"
    text = "".join(f".{step}" if isinstance(step, str) else f"_{step}" for step in path)
    return text[1:] if isinstance(path[0], str) else f"obs{text}"


def cell_names(path: KeyPath, shape: tuple[int, ...]) -> list[tuple[str, str]]:
    """The name and the place of each cell of an array. A lone cell is named by its key alone."""
    places = [place_of((*path, *index)) for index in np.ndindex(shape)]
    if shape == (1,) and path and isinstance(path[-1], str):
        return [(place_of(path), places[0])]
    return [(place, place) for place in places]


def matched(columns: Sequence[Column], offered: Sequence[tuple[str, str | None]]) -> list[int]:
    """Where each of `columns` is among the `offered` names and places, or else UNKNOWN."""
    index = {place: at for at, (_, place) in enumerate(offered) if place is not None}
    index |= {name: at for at, (name, _) in enumerate(offered)}
    return [index.get(column.name, index.get(column.place or "", UNKNOWN)) for column in columns]


def as_columns(observed: Observed) -> tuple[Column, ...]:
    """Columns as they are, and single labels as one column."""
    if isinstance(observed, Alphabet):
        return (Column(place_of(()), observed, place_of(())),)
    return observed


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def layout_of(observation: Any) -> tuple[_Layout, list[Any]]:
    """How an observation is put together, and all its values in order."""
    if type(observation) is dict and _PLAIN.issuperset(map(type, observation.values())):
        return _flat(*observation), list(observation.values())  # the usual row, at half the cost
    layout, values = [], []
    for path, part in _parts(observation, ()):
        if isinstance(part, np.ndarray):
            layout.append((path, part.shape))
            values += part.ravel().tolist()
        else:
            layout.append((path, ()))
            values.append(part)
    return tuple(layout), values


@lru_cache(_MOST_PLANS, typed=True)
def _flat(*keys: Any) -> _Layout:
    return tuple(((str(key),), ()) for key in keys)


def _parts(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from _parts(item, (*path, index))
    elif hasattr(value, "items"):  # a dict, or a row of a data frame
        for key, item in value.items():
            yield from _parts(item, (*path, str(key)))
    else:
        yield path, np.asarray(value) if getattr(value, "ndim", 0) else value


class RowReader:
    """Reads an environment's own observations, dicts by column name, and sequences in order.

    columns: what the cells stand for.
    needed: the names of the columns that must be there, if only as None; by default all. The
        labels of the others are not read.
    add_label: gives the index of a label that an open-ended column lacks, from the column's
        position and the label. By default its cell is UNKNOWN.
    """

    def __init__(
        self,
        columns: tuple[Column, ...],
        needed: Collection[str] | None = None,
        add_label: Callable[[int, Any], int] | None = None,
    ) -> None:
        self.columns, self._add_label = columns, add_label
        self._needed = {column.name for column in columns} if needed is None else set(needed)
        self._labels = [
            (at, {label: i for i, label in enumerate(labels.values) if not is_missing(label)})
            for at, column in enumerate(columns)
            if column.name in self._needed and (labels := column.labels)
        ]
        self._unread = [
            at for at, c in enumerate(columns) if c.labels and c.name not in self._needed
        ]
        self._plans: dict[_Layout, list[int]] = {}
        self._whole: dict[_Layout, bool] = {}

    def read(self, observation: Any) -> Array:
        """[column]: a number, a label's index, or NaN where the cell is missing."""
        return self.cells(self.values(observation))

    def values(self, observation: Any) -> list[Any]:
        """The observation's own value for each column, or None."""
        layout, values = layout_of(observation)
        if (plan := self._plans.get(layout)) is None:
            plan = self._plan(layout, values)
        values.append(None)  # for the columns whose place is UNKNOWN
        return [values[at] for at in plan]

    def cells(self, values: list[Any]) -> Array:
        """As `read`, from one value for each column."""
        cells = values.copy()
        for at in self._unread:
            cells[at] = None
        try:
            for at, known in self._labels:
                index = known.get(values[at])
                cells[at] = self._label(at, values[at]) if index is None else index
            row = np.array(cells, float)
        except (TypeError, ValueError, OverflowError):
            row = None
        if row is None or np.isinf(row).any():  # look at each, to find gaps or to name the fault
            return np.array([self._cell(at, value) for at, value in enumerate(values)], float)
        return row

    def is_whole(self, observation: Any) -> bool:
        """Whether it is put together just as the columns' own environment gives one."""
        layout = layout_of(observation)[0]
        if layout not in self._whole:
            if len(self._whole) == _MOST_PLANS:
                self._whole.clear()
            places = {place for part in layout for _, place in cell_names(*part)}
            self._whole[layout] = all((c.place or c.name) in places for c in self.columns)
        return self._whole[layout]

    def fits(self, observation: Any) -> bool:
        """Whether it has a value for each column that is needed."""
        try:
            self.values(observation)
        except PomdpError:
            return False
        return True

    def _plan(self, layout: _Layout, values: list[Any]) -> list[int]:
        """Where each column is among the `values` of an observation that has this `layout`."""
        if len(values) > len(self.columns) + ROW_CELLS:
            raise PomdpError(
                f"the observation has {len(values):,} values, for {len(self.columns)} columns"
            )
        plan = matched(self.columns, [pair for part in layout for pair in cell_names(*part)])
        by_key = any(isinstance(step, str) for path, _ in layout for step in path)
        if not by_key and UNKNOWN in plan and len(values) == len(plan):
            plan = list(range(len(plan)))
        unplaced = [column for column, at in zip(self.columns, plan, strict=True) if at == UNKNOWN]
        absent = [column for column in unplaced if column.name in self._needed]
        # A log may have kept only some of an environment's columns.
        may_be_more = self.columns[0].place is None and max(plan) != UNKNOWN
        if not absent and (by_key or may_be_more or len(values) in (0, len(plan))):
            if len(self._plans) < _MOST_PLANS:
                self._plans[layout] = plan
            return plan
        if unplaced and self._within_gaps(absent or unplaced, layout, values):
            return plan
        if by_key:
            raise PomdpError(
                f"the observation has no column {absent[0].name!r}; if it is missing, give None"
            )
        names = ", ".join(column.name for column in self.columns[:12])
        raise PomdpError(
            f"an observation needs {len(plan)} values ({names}{', ...' * (len(plan) > 12)}), "
            f"or a dict of them by name, and this one has {len(values)}"
        )

    def _within_gaps(self, absent: list[Column], layout: _Layout, values: list[Any]) -> bool:
        """Whether these columns are all in parts of the observation that were given as None."""
        firsts = np.cumsum([0, *(math.prod(shape) for _, shape in layout)])
        gaps = [
            place_of(path) + mark if path else ""
            for (path, shape), at in zip(layout, firsts, strict=False)
            if not shape and values[at] is None
            for mark in "._"
        ]
        return bool(gaps) and all((c.place or c.name).startswith(tuple(gaps)) for c in absent)

    def _cell(self, at: int, value: Any) -> float:
        column = self.columns[at]
        if column.labels:
            return self._label(at, value)
        if is_missing(value):
            return math.nan
        with suppress(TypeError, ValueError, OverflowError):
            if not math.isinf(number := float(value)):
                return number
        raise PomdpError(
            f"the column {column.name!r} must hold a finite number, or None, not {value!r}"
        )

    def _label(self, at: int, value: Any) -> float:
        name, labels = self.columns[at].name, self.columns[at].labels
        if labels is None or name not in self._needed or is_missing(value):
            return math.nan
        try:
            index = labels.find(value)
        except PomdpError as error:
            raise PomdpError(f"in the column {name!r}, {error}") from None
        if index != UNKNOWN:
            return index
        if not labels.open_ended:
            raise unknown(f"value of the column {name!r},", plain(value), labels.names)
        return self._add_label(at, plain(value)) if self._add_label else UNKNOWN
