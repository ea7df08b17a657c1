"""The point-based backup, which every planner here shares.

A set of alpha vectors, each the value of some plan, is a lower bound on the optimal value.
Backing up at a belief adds the best plan that takes one action and then follows one of them.
"""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import Index, kernel, subkernel
from pomdp_learn.kernels.simd import LANES, keep_larger, mix_rows
from pomdp_learn.planning.beliefs import (
    Beliefs,
    Children,
    CompactDynamics,
    copy_belief,
    expand,
    expectation,
)

COUNT, CLOCK, WORK = range(3)
UNUSED = -1e30
_WORTH_SCORING = 1e-5


class Vectors(NamedTuple):
    """Alpha vectors, with when each was made and last found best.

    `blocks` repeats `values` in single precision, less `reference`, LANES vectors at a time.
    It only picks vectors, so its rounding cannot make the bound unsound. `tally` holds their
    COUNT, a CLOCK of backups, and the WORK done, which paces planning without a timer.
    """

    values: Array
    actions: Array
    born: Array
    used: Array
    blocks: Array
    reference: Array
    tally: Array


class Lookahead(NamedTuple):
    """One belief's children, the best vector for each, and what each action is then worth."""

    children: Children
    best: Array
    worth: Array
    successor: Array
    offsets: Array
    states: Array
    weights: Array
    scores: Array
    top_scores: Array
    top_blocks: Array

    @classmethod
    def allocate(cls, dynamics: CompactDynamics) -> "Lookahead":
        children = Children.allocate(dynamics)
        most, entries = len(children.mass), len(children.beliefs.states)
        return cls(
            children,
            np.zeros(most, np.int64),
            np.zeros(dynamics.rewards.shape[1]),
            np.zeros(len(dynamics.symbols), np.int64),
            np.zeros(most + 1, np.int64),
            np.zeros(entries, np.int32),
            np.zeros(entries, np.float32),
            np.zeros(LANES, np.float32),
            np.zeros(most * LANES, np.float32),
            np.zeros(most * LANES, np.int32),
        )


@kernel
def select(vectors: Vectors, look: Lookahead, count: int) -> None:
    """Find the best vector for each of the first `count` children."""
    beliefs, states = look.children.beliefs, len(vectors.reference)
    end = 0
    for child in range(count):
        mass = look.children.mass[child]
        for entry in range(beliefs.offsets[child], beliefs.offsets[child + 1]):
            look.states[end], look.weights[end] = (
                beliefs.states[entry],
                beliefs.weights[entry] / mass,
            )
            end += beliefs.weights[entry] > _WORTH_SCORING * mass
        if end == look.offsets[child]:
            end += 1
        look.offsets[child + 1] = end
    for lane in range(count * LANES):
        look.top_scores[lane] = -np.inf
    blocks = (vectors.tally[COUNT] + LANES - 1) // LANES
    for block in range(blocks):
        for child in range(count):
            low, high, start = look.offsets[child], look.offsets[child + 1], block * states * LANES
            mix_rows(look.scores, 0, vectors.blocks, start, look.states, look.weights, low, high)
            keep_larger(look.top_scores, look.top_blocks, child * LANES, look.scores, block)
    for child in range(count):
        top = child * LANES
        for lane in range(top + 1, top + LANES):
            if look.top_scores[lane] > look.top_scores[top]:
                top = lane
        look.best[child] = look.top_blocks[top] * LANES + top % LANES
        vectors.used[look.best[child]] = vectors.tally[CLOCK]
    vectors.tally[WORK] += (blocks + 30) * (end + 4 * count) // 2 + 100


@kernel
def best_vector(vectors: Vectors, beliefs: Beliefs, index: Index, look: Lookahead) -> Index:
    copy_belief(beliefs, index, look.children.beliefs, 0)
    look.children.mass[0] = 1.0
    select(vectors, look, 1)
    return look.best[0]


@kernel
def look_ahead(
    dynamics: CompactDynamics, vectors: Vectors, beliefs: Beliefs, index: int, look: Lookahead
) -> int:
    """Fill `look` for a belief, and return its number of children. The belief itself comes next."""
    children, actions = look.children, len(look.worth)
    count = expand(dynamics, beliefs, index, np.int64(0), actions, children)
    copy_belief(beliefs, index, children.beliefs, count)
    children.mass[count] = 1.0
    select(vectors, look, count + 1)
    for action in range(actions):
        look.worth[action] = expectation(beliefs, index, dynamics.rewards[:, action])
    for child in range(count):
        ahead = expectation(children.beliefs, child, vectors.values[look.best[child]])
        look.worth[children.action[child]] += dynamics.discount * ahead
    return count


@kernel
def plan_values(
    dynamics: CompactDynamics, values: Array, successor: Array, action: int, out: Array
) -> None:
    """The value in each state of taking `action`, then following `values[successor[slot]]`."""
    for state in range(len(out)):
        row, ahead = state * dynamics.rewards.shape[1] + action, 0.0
        for move in range(np.uint64(dynamics.offsets[row]), np.uint64(dynamics.offsets[row + 1])):
            plan = np.uint64(successor[np.uint32(dynamics.slot[move])])
            ahead += dynamics.weight[move] * values[plan, np.uint32(dynamics.target[move])]
        out[state] = dynamics.rewards[state, action] + dynamics.discount * ahead


@kernel
def link(look: Lookahead, count: int, action: int) -> None:
    """Fill `look.successor` for an action. Slots that cannot occur follow the likeliest child."""
    children, likeliest, most = look.children, count, 0.0
    for child in range(count):
        if children.action[child] == action and children.mass[child] > most:
            likeliest, most = child, children.mass[child]
    for slot in range(len(look.successor)):
        look.successor[slot] = look.best[likeliest]
    for child in range(count):
        if children.action[child] == action:
            look.successor[children.slot[child]] = look.best[child]


@subkernel
def largest(values: Array) -> int:
    top = 0
    for index in range(len(values)):
        if values[index] > values[top]:
            top = index
    return top


@kernel
def backup(
    dynamics: CompactDynamics,
    vectors: Vectors,
    beliefs: Beliefs,
    index: int,
    look: Lookahead,
    least: float,
) -> float:
    """Add a vector if it raises the bound at the belief by over `least`; return that gain."""
    vectors.tally[CLOCK] += 1
    count = look_ahead(dynamics, vectors, beliefs, index, look)
    action, current, new = largest(look.worth), look.best[count], vectors.tally[COUNT]
    gain = look.worth[action] - expectation(beliefs, index, vectors.values[current])
    if gain <= least or new == len(vectors.actions):
        return 0.0
    link(look, count, action)
    plan_values(dynamics, vectors.values, look.successor, action, vectors.values[new])
    states = len(vectors.reference)
    dominates = True
    for state in range(states):
        dominates &= vectors.values[new, state] >= vectors.values[current, state]
    place = current if dominates else new
    for state in range(states):
        value = vectors.values[new, state]
        vectors.values[place, state] = value
        vectors.blocks[place // LANES * states + state, place % LANES] = (
            value - vectors.reference[state]
        )
    vectors.actions[place] = action
    vectors.born[place] = vectors.used[place] = vectors.tally[CLOCK]
    vectors.tally[COUNT] += not dominates
    vectors.tally[WORK] += 2 * len(dynamics.slot) // len(look.worth) + 8 * states
    return gain


@kernel
def sweep(
    dynamics: CompactDynamics,
    vectors: Vectors,
    beliefs: Beliefs,
    count: int,
    look: Lookahead,
    least: float,
) -> float:
    """Back up the first `count` beliefs, last first, and return the largest gain."""
    gain = 0.0
    for index in range(count - 1, -1, -1):
        gain = max(gain, backup(dynamics, vectors, beliefs, index, look, least))
    return gain
