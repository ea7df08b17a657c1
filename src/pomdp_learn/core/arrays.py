"""The array type, and helpers for ragged and grouped arrays.

Shapes are documented in square brackets: [state, action] has a row for each state.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def run_starts(*columns: Array) -> Array:
    """The positions at which any of these sorted columns changes."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(changed)


def spans(starts: Array, lengths: Array) -> Array:
    """The ranges [start, start + length), laid end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)


def grouped(*columns: Array) -> tuple[Array, Array]:
    """For columns of integers: each row's rank among the distinct rows, and one row of each."""
    keys, room = np.zeros(len(columns[0]), np.int64), 1
    for column in columns if len(keys) else ():
        low = int(column.min())
        size = int(column.max()) - low + 1
        if room * size > 2**62:
            keys, room = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, room = keys * size + column - low, room * size
    if room > 8 * len(keys):
        _, example, rank = np.unique(keys, return_index=True, return_inverse=True)
        return rank, example
    table = np.full(room, -1)  # counting is quicker than sorting
    table[keys] = np.arange(len(keys))
    return (np.cumsum(table >= 0) - 1)[keys], table[table >= 0]
