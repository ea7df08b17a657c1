"""Tables filled by writes with wildcards, where the last write to a cell wins."""

import math
from array import array

import numpy as np
from scipy import sparse

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array

ANY = -1


class CellWrites:
    """Keeps the writes rather than the cells, so that a wildcard costs nothing until needed."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._indices = array("i")
        self._values = array("d")

    def write(self, index: list[int], value: float) -> None:
        self._indices.extend(index)
        self._values.append(value)

    def write_many(self, leading: list[int], trailing: tuple[Array, ...], values: Array) -> None:
        """Set the cells `trailing` of the row or matrix at `leading`, and its others to zero."""
        self.write(leading + [ANY] * len(trailing), 0.0)
        limits.check_limit("table entries", len(self._values) + len(values), limits.TABLE_ENTRIES)
        columns = np.broadcast_arrays(*leading, *trailing)
        self._indices.frombytes(np.stack(columns, axis=1).astype(np.intc).tobytes())
        self._values.frombytes(values.astype(np.float64).tobytes())

    def at(self, *cells: Array) -> Array:
        """The final value of each of these cells."""
        last = np.full(len(cells[0]), -1)
        for given, writes, indices in self._by_wildcards():
            written, wanted = self._keys(given, indices), self._keys(given, cells)
            order = np.argsort(written, kind="stable")
            found = order[np.searchsorted(written[order], wanted, side="right") - 1]
            np.maximum(last, writes[found], out=last, where=written[found] == wanted)
        return np.r_[self._values, 0.0][last]

    def matrix(self) -> sparse.csr_array:
        """The table as sparse rows, with all axes but the last merged."""
        keys, size = [np.zeros(0, np.int64)], 0
        values = np.frombuffer(self._values) if self._values else np.zeros(0)
        for given, writes, indices in self._by_wildcards():
            key = np.unique(self._keys(given, indices)[values[writes] != 0])
            open_axes = np.flatnonzero(~given).tolist() if len(key) else []
            size += len(key) * math.prod(self.shape[axis] for axis in open_axes)
            limits.check_limit("table entries", size, limits.TABLE_ENTRIES)
            for axis in open_axes:
                stride = math.prod(self.shape[axis + 1 :])
                key = (key[:, None] + np.arange(self.shape[axis]) * stride).ravel()
            keys.append(key)
        cells = np.unique(np.concatenate(keys))
        data = self.at(*(part.astype(np.int32) for part in np.unravel_index(cells, self.shape)))
        shape = math.prod(self.shape[:-1]), self.shape[-1]
        return sparse.csr_array((data, np.divmod(cells, shape[1])), shape=shape)

    def _by_wildcards(self) -> list[tuple[Array, Array, Array]]:
        """For each pattern of wildcards: the axes that it gives, its writes, and their indices."""
        indices = np.array(self._indices, np.int32).reshape(-1, len(self.shape))
        pattern = np.packbits(indices != ANY, axis=1)[:, 0]
        groups = [np.flatnonzero(pattern == code) for code in np.unique(pattern)]
        return [(indices[writes[0]] != ANY, writes, indices[writes].T) for writes in groups]

    def _keys(self, given: Array, cells: Array | tuple[Array, ...]) -> Array:
        key = np.zeros(len(cells[0]), np.int64)
        for axis, length in enumerate(self.shape):
            key *= length
            if given[axis]:
                key += cells[axis]
        return key
