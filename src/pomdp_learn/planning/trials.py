"""Sampled walks through belief space, which say where the lower bound is worth backing up."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import Index, kernel
from pomdp_learn.kernels.randomness import sample_index, uniform
from pomdp_learn.planning.backup import (
    COUNT,
    STOP,
    WORK,
    Lookahead,
    Vectors,
    argmax,
    best_vector,
    sweep,
)
from pomdp_learn.planning.beliefs import Beliefs, CompactDynamics, copy_belief, expand, has_capacity

_WANDER = 0.05
_GUIDED_TRIALS = 0.3


@kernel
def walk(
    dynamics: CompactDynamics,
    vectors: Vectors,
    starts: Beliefs,
    probabilities: Array,
    path: Beliefs,
    lookahead: Lookahead,
    guide: Array,
    guided: float,
    wander: float,
    depth: Index,
    rng: Array,
) -> Index:
    """Fill `path` with at most `depth` beliefs from a start, and return its length.

    Actions are random with chance `wander`, the best by `guide[hidden state]` with chance
    `guided` (as in Shani, Brafman and Shimony, "Forward search value iteration for POMDPs"),
    and otherwise the best by the vectors.

    probabilities: [start], of each belief in `starts`.
    guide: [state, action].
    """
    states, actions = dynamics.rewards.shape
    copy_belief(
        starts, sample_index(probabilities, np.int64(0), len(probabilities), rng), path, np.int64(0)
    )
    state = path.states[sample_index(path.weights, np.int64(0), path.offsets[1], rng)]
    length = np.int64(1)
    while length < depth and has_capacity(path, length, states):
        if uniform(rng) < wander:
            action = int(uniform(rng) * actions)
        elif uniform(rng) < guided:
            action = argmax(guide[state])
        else:
            action = int(vectors.actions[best_vector(vectors, path, length - 1, lookahead)])
        row, left, slot = state * actions + action, uniform(rng), -1
        for move in range(dynamics.offsets[row], dynamics.offsets[row + 1]):
            left -= dynamics.weight[move]
            if left < 0:
                state, slot = dynamics.target[move], dynamics.slot[move]
                break
        found = False
        for child in range(
            expand(dynamics, path, length - 1, action, action + 1, lookahead.children)
        ):
            if lookahead.children.slot[child] == slot:
                copy_belief(lookahead.children.beliefs, child, path, length)
                found = True
        if not found:
            break
        length += 1
    return length


@kernel
def run_trials(
    dynamics: CompactDynamics,
    vectors: Vectors,
    starts: Beliefs,
    probabilities: Array,
    path: Beliefs,
    lookahead: Lookahead,
    guide: Array,
    least_gain: float,
    until: int,
    rng: Array,
) -> None:
    """Walk and back up, until the work done reaches `until` or the vectors' arrays are full."""
    longest, counters = len(path.offsets) - 1, vectors.counters
    most_vectors = len(vectors.actions) - longest
    while counters[WORK] < until and counters[COUNT] < most_vectors and not counters[STOP]:
        guided = min(1.0, 2 * uniform(rng)) if uniform(rng) < _GUIDED_TRIALS else 0.0
        depth = 1 + int(longest * uniform(rng))
        wander = 2 * _WANDER * uniform(rng)
        length = walk(
            dynamics,
            vectors,
            starts,
            probabilities,
            path,
            lookahead,
            guide,
            guided,
            wander,
            depth,
            rng,
        )
        sweep(dynamics, vectors, path, length, lookahead, least_gain)
