"""From what a user or an environment shows a policy, to the policy's own symbol."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.columns import Column
from pomdp_learn.data.rows import RowReader, layout_of, matched
from pomdp_learn.policies.encoder import FAR, Encoder


class LabelRecogniser:
    """For a policy whose `observations` are single labels, or tuples of them."""

    def __init__(self, observations: Alphabet) -> None:
        self._known = observations

    def recognise(self, observation: Any) -> tuple[int, str | None]:
        """The symbol, which may be UNKNOWN, and a warning if the observation is a strange one."""
        if hasattr(observation, "items"):
            if len(observation) != 1:
                raise PomdpError(
                    "this policy takes one label, or a tuple in order, and has no names for columns"
                )
            [(_, observation)] = observation.items()
        observation = _with_gaps(observation)
        if self._known.open_ended and self._known.find(observation) == UNKNOWN:
            return UNKNOWN, f"observation {observation!r} was not in the log; acting without it"
        return self._known.index(observation, "observation"), None

    def sources(self, columns: Sequence[Column]) -> list[int]:
        """The positions among a problem's `columns` of those that `symbol_of` takes."""
        width = _extent(self._known.values[0])[1]
        if not self._known.open_ended or len(columns) not in (width, self._joined_width):
            raise PomdpError(
                f"this policy is for another problem: it takes labels such as "
                f"{self._known.names[0]!r}, and the problem has {_listed(columns)}"
            )
        return list(range(len(columns)))

    def symbol_of(self, values: list[Any]) -> int:
        whole = [int(x) if isinstance(x, float) and x.is_integer() else x for x in values]
        return self._known.find(whole[0] if len(whole) == 1 else whole)

    def is_whole(self, observation: Any) -> bool:
        """Whether it is sure to be one observation, as against a batch of them."""
        depth, count = _extent(observation)
        return depth == 0 or (depth, count) == _extent(self._known.values[0])

    def fits(self, observation: Any) -> bool:
        """Whether it has the right number of parts to be one observation."""
        return _extent(observation)[1] in (_extent(self._known.values[0])[1], self._joined_width)

    @property
    def _joined_width(self) -> int:
        """A log's one column may hold several labels, with bars between them."""
        return self._known.names[0].count("|") + 1


class RowRecogniser:
    """The same, for a policy with an `encoder`."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._reader = encoder, RowReader(encoder.columns, encoder.used)
        self.is_whole, self.fits = self._reader.is_whole, self._reader.fits
        self._used = np.isin([column.name for column in encoder.columns], encoder.used)
        # A label that was never met has the cell UNKNOWN, and so is below the usual.
        low, high = encoder.ranges.T
        margin = np.where(low < high, FAR * high - FAR * low, np.inf)
        is_label = self._used & [column.labels is not None for column in encoder.columns]
        self._least, self._most = np.where(is_label, 0, low - margin), high + margin
        self._most[is_label] = np.inf

    def recognise(self, observation: Any) -> tuple[int, str | None]:
        cells = self._reader.read(observation)
        symbol, strange = (
            self._encoder.encode_row(cells),
            (cells < self._least) | (cells > self._most),
        )
        if strange.any():
            return symbol, self._strangeness(int(strange.argmax()), cells)
        if symbol == UNKNOWN:
            return symbol, "this observation is unlike any that the policy has learned from"
        return symbol, None

    def sources(self, columns: Sequence[Column]) -> list[int]:
        own = self._encoder.columns
        found = matched(own, [(column.name, column.place) for column in columns])
        if len(own) == len(columns) == 1:
            found = [0]
        for at in np.flatnonzero(self._used & np.equal(found, UNKNOWN))[:1]:
            raise PomdpError(
                f"this policy needs the column {own[at].name!r}, and the problem has "
                f"{_listed(columns)}; observation_names can rename them"
            )
        return np.where(self._used, found, UNKNOWN).tolist()

    def symbol_of(self, values: list[Any]) -> int:
        return self._encoder.encode_row(self._reader.cells(values))

    def _strangeness(self, at: int, cells: Array) -> str:
        column, (low, high) = self._encoder.columns[at], self._encoder.ranges[at]
        if column.labels:
            return f"the column {column.name!r} has a label that the policy has never met"
        return (
            f"the column {column.name!r} reads {cells[at]:g}, far outside the {low:g} to {high:g} "
            "that the policy has learned from"
        )


Recogniser = LabelRecogniser | RowRecogniser


def _extent(observation: Any) -> tuple[int, int]:
    """How deeply it is nested, and how many values it has."""
    layout, values = layout_of(observation)
    return max((len(path) + len(shape) for path, shape in layout), default=0), len(values)


def _listed(columns: Sequence[Column]) -> str:
    names = ", ".join(column.name for column in columns[:12])
    return f"the column{'s' * (len(columns) > 1)} {names}{', ...' * (len(columns) > 12)}"


def _with_gaps(label: Any) -> Any:
    """The label, or each in a tuple of them, with None for the NaN that marks an empty cell."""
    if isinstance(label, tuple | list):
        return tuple(map(_with_gaps, label))
    return None if isinstance(label, float | np.floating) and np.isnan(label) else label
