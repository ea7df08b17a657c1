"""Random streams whose whole state is one integer in an array, so kernels share them cheaply."""

import numpy as np
from numpy.typing import NDArray

from pomdp_learn.kernels.jit import Index, subkernel

Stream = NDArray[np.uint64]


def stream(*key: int) -> Stream:
    """An independent stream for each distinct key."""
    return np.random.SeedSequence([len(key), *key]).generate_state(1, np.uint64).astype(np.uint64)


@subkernel
def uniform(state: Stream) -> float:
    """The next number in [0, 1), by the SplitMix64 generator."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@subkernel
def sample_index(weights: NDArray[np.float64], low: Index, high: Index, state: Stream) -> Index:
    """An index in [low, high), whose weights sum to 1. Rounding never picks a zero weight."""
    left = uniform(state)
    chosen = low
    for index in range(low, high):
        if weights[index] > 0:
            chosen = index
            left -= weights[index]
            if left < 0:
                break
    return chosen
