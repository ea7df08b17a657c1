"""Sparse weighted moves between nodes: a controller's edges, or a model's transitions."""

from typing import Any, NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array, run_starts
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.kernels.jit import subkernel

OTHER = -1
"""The symbol of the moves that apply where a row lists none for the symbol seen."""


@storable("moves")
class Moves(NamedTuple):
    """Row `node * actions + action` holds that pair's moves, sorted by symbol.

    Symbols are those of `data.symbols`. One extra last row holds the start, and its symbols
    are first observations.

    offsets: [row + 1]; row r is the moves from `offsets[r]` up to `offsets[r + 1]`.
    symbol, target: [move], what is seen and the node that it leads to.
    weight: [move]. For a controller it is P(target | node, action, symbol), and for a model
        P(symbol, target | state, action).
    """

    offsets: Array
    symbol: Array
    target: Array
    weight: Array

    @property
    def start_row(self) -> int:
        return len(self.offsets) - 2

    @property
    def row(self) -> Array:
        """The row of each move."""
        return np.repeat(np.arange(self.start_row + 1), np.diff(self.offsets))

    def with_start(self, probabilities: Array) -> "Moves":
        """The same moves, starting in each node with these probabilities whatever is seen."""
        inner = self.row < self.start_row
        kept = self.row[inner], self.symbol[inner], self.target[inner], self.weight[inner]
        return build_moves(
            self.start_row,
            kept,
            (self.start_row, OTHER, np.arange(len(probabilities)), probabilities),
        )

    def check(self, nodes: int, actions: int, observations: int, reward_classes: int) -> None:
        """Refuse arrays that would lead a kernel out of bounds."""
        dtypes = (np.int64, np.int32, np.int32, np.float64)
        sound = (
            all(
                part.ndim == 1 and part.dtype == dtype
                for part, dtype in zip(self, dtypes, strict=True)
            )
            and self.start_row == nodes * actions
            and self.offsets[0] == 0
            and self.offsets[-2] < self.offsets[-1]
            and self.offsets[-1] == len(self.symbol) == len(self.target) == len(self.weight)
            and (self.offsets[1:] >= self.offsets[:-1]).all()
            and 0 <= self.target.min() <= self.target.max() < nodes
            and OTHER <= self.symbol.min() <= self.symbol.max() < observations * reward_classes
            and self.symbol[-1] < observations
            and 0 < self.weight.min() <= self.weight.max() <= 1 + 1e-6
            and self._rows_are_sorted()
        )
        if not sound:
            raise PomdpError("the policy's moves do not fit its nodes, actions and observations")

    def _rows_are_sorted(self) -> bool:
        """Whether the symbols fall only where a row begins."""
        falls = np.zeros(len(self.symbol) + 1, bool)
        falls[1:-1] = self.symbol[1:] < self.symbol[:-1]
        falls[self.offsets] = False
        return not falls.any()


def build_moves(start_row: int, *groups: tuple[Any, Any, Any, Any]) -> Moves:
    """Gather groups of (row, symbol, target, weight), which broadcast. Repeats are summed."""
    flat = [[part.ravel() for part in np.broadcast_arrays(*group)] for group in groups]
    row, symbol, target, weight = (np.concatenate(parts) for parts in zip(*flat, strict=True))
    order = np.lexsort((target, symbol, row))
    order = order[weight[order] > 0]
    row, symbol, target = row[order].astype(np.int64), symbol[order], target[order]
    first = run_starts(row, symbol, target)
    return Moves(
        np.searchsorted(row[first], np.arange(start_row + 2)).astype(np.int64),
        symbol[first].astype(np.int32),
        target[first].astype(np.int32),
        np.add.reduceat(weight[order].astype(np.float64), first),
    )


@subkernel
def matching(moves: Moves, row: int, symbol: int) -> tuple[int, int]:
    """The range of a row's moves for this symbol, or else of its OTHER moves. It may be empty."""
    begin, end = moves.offsets[row], moves.offsets[row + 1]
    low, high = begin, end
    while low < high:
        middle = (low + high) >> 1
        if moves.symbol[middle] < symbol:
            low = middle + 1
        else:
            high = middle
    if low == end or moves.symbol[low] != symbol:
        low, symbol = begin, OTHER
    high = low
    while high < end and moves.symbol[high] == symbol:
        high += 1
    return low, high
