"""The exact forward and backward passes, for beliefs about each step."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import kernel


@kernel
def forward(
    transitions: Array, emissions: Array, event: Array, emission: Array, beliefs: Array, skip: float
) -> float:
    """Fill `beliefs[t]` with P(state after step t | steps up to t), and return the log likelihood.

        b[t, j] ~ sum_i b[t - 1, i] transitions[event[t], i, j] emissions[emission[t], j]

    The rows of an opening must all be alike. States believed in at most `skip` are passed over.
    """
    likelihood, states = 0.0, beliefs.shape[1]
    for step in range(len(event)):
        belief, total = beliefs[step], 0.0
        for before in range(states):
            weight = beliefs[step - 1, before] if step else 1 / states
            if weight > skip:
                row = transitions[event[step], before]
                for state in range(states):
                    belief[state] += weight * row[state]
        for state in range(states):
            belief[state] *= emissions[emission[step], state]
            total += belief[state]
        for state in range(states):
            belief[state] /= total
        likelihood += np.log(total)
    return likelihood


@kernel
def backward(
    transitions: Array,
    emissions: Array,
    event: Array,
    emission: Array,
    beliefs: Array,
    future: Array,
    ahead: Array,
) -> None:
    """Multiply each filtered belief by the chance of all later steps, up to a constant.

        future[i] ~ sum_j transitions[event[t], i, j] emissions[emission[t], j] future[j]

    `future` and `ahead` are [state] of scratch, and `future` starts as ones.
    """
    states = len(future)
    for step in range(len(event) - 1, 0, -1):
        total = 0.0
        for state in range(states):
            ahead[state] = emissions[emission[step], state] * future[state]
        for before in range(states):
            row, chance = transitions[event[step], before], 0.0
            for state in range(states):
                chance += row[state] * ahead[state]
            future[before] = chance
            total += chance
        for before in range(states):
            future[before] /= total
            beliefs[step - 1, before] *= future[before]
