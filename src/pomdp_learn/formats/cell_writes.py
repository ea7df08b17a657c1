"""Tables filled by writes with wildcards, where the last write to a cell wins."""

import math
from array import array

import numpy as np
from scipy import sparse

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array, run_starts

ANY = -1
_AXES = 32
_LOOKUPS = 2_000_000_000


class CellWrites:
    """Keeps the writes rather than the cells, so that a wildcard costs nothing until needed."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        limits.check_limit("variables in a table", len(shape), _AXES)
        self.shape = shape
        self._strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self._indices = array("i")
        self._values = array("d")

    def write(self, index: list[int], value: float) -> None:
        """Set one cell, or all along each axis whose index is ANY."""
        self._indices.extend(index)
        self._values.append(value)

    def write_many(self, leading: list[int], trailing: tuple[Array, ...], values: Array) -> None:
        """Set the cells `trailing` of the row or matrix at `leading`, and its others to zero."""
        index = leading + [ANY] * len(trailing)
        self.write_block(index, dict(enumerate(trailing, len(leading))), values)

    def write_block(self, index: list[int], cells: dict[int, Array], values: Array) -> None:
        """Set `index` to zero, then write `values` where `cells` narrows some of its ANY axes."""
        self.write(index, 0.0)
        limits.check_limit("table entries", len(self._values) + len(values), limits.TABLE_ENTRIES)
        columns = np.broadcast_arrays(*(cells.get(axis, at) for axis, at in enumerate(index)))
        self._indices.frombytes(np.stack(columns, axis=1).astype(np.intc).tobytes())
        self._values.frombytes(values.astype(np.float64).tobytes())

    def at(self, *cells: Array) -> Array:
        """The final value of each of these cells, which are given as one array for each axis."""
        last, patterns = np.full(len(cells[0]), -1), self._by_wildcards()
        limits.check_limit("cells times patterns of wildcards", len(patterns) * len(last), _LOOKUPS)
        for given, writes, indices in patterns:
            written, wanted = self._keys(given, indices), self._keys(given, cells)
            order = np.argsort(written, kind="stable")
            found = order[np.searchsorted(written[order], wanted, side="right") - 1]
            np.maximum(last, writes[found], out=last, where=written[found] == wanted)
        return np.r_[self._values, 0.0][last]

    def matrix(self, column_axes: int = 1) -> sparse.csr_array:
        """The table as sparse rows. Its last `column_axes` axes are merged, and so are the rest."""
        keys, size = [np.zeros(0, np.int64)], 0
        values = np.frombuffer(self._values) if self._values else np.zeros(0)
        for given, writes, indices in self._by_wildcards():
            key = _distinct(self._keys(given, indices)[values[writes] != 0])
            open_axes = np.flatnonzero(~given).tolist() if len(key) else []
            size += len(key) * math.prod(self.shape[axis] for axis in open_axes)
            limits.check_limit("table entries", size, limits.TABLE_ENTRIES)
            for axis in open_axes:
                key = (key[:, None] + np.arange(self.shape[axis]) * self._strides[axis]).ravel()
            keys.append(key)
        cells = _distinct(np.concatenate(keys))
        axes = zip(self._strides, self.shape, strict=True)
        data = self.at(*((cells // stride % length).astype(np.int32) for stride, length in axes))
        cells, data = cells[data != 0], data[data != 0]
        shape = math.prod(self.shape[:-column_axes]), math.prod(self.shape[-column_axes:])
        return sparse.csr_array((data, np.divmod(cells, shape[1])), shape=shape)

    def _by_wildcards(self) -> list[tuple[Array, Array, Array]]:
        """For each pattern of wildcards: the axes that it gives, its writes, and their indices."""
        indices = np.array(self._indices, np.int32).reshape(-1, len(self.shape))
        pattern = np.zeros(len(indices), np.uint32)
        for column in indices.T:
            pattern = 2 * pattern + (column != ANY)
        order = np.argsort(pattern, kind="stable")
        groups = np.split(order, run_starts(pattern[order]))[1:]
        return [(indices[writes[0]] != ANY, writes, indices[writes].T) for writes in groups]

    def _keys(self, given: Array, cells: Array | tuple[Array, ...]) -> Array:
        """Each cell's flat index, with its open axes at 0."""
        key = np.zeros(len(cells[0]), np.int64)
        for axis in np.flatnonzero(given):
            key += cells[axis].astype(np.int64) * self._strides[axis]
        return key


def _distinct(keys: Array) -> Array:
    """np.unique, whose hashing of millions of integers takes many times as long as this."""
    keys = np.sort(keys)
    return keys[run_starts(keys)]
