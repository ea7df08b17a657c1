"""The array type, and two helpers for ragged arrays.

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
