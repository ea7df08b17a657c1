"""The point-based backup, which every planner here shares.

A set of alpha vectors, each the value of some plan, is a lower bound on the optimal value:

    V(b) = max over vectors of  alpha . b

Backing up at a belief adds the best plan that takes one action and then follows one of them:

    Q(b, a) = r(., a) . b + discount * sum over z of V(b_az)

where b_az is the unnormalised belief after action a and symbol z.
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

COUNT, CLOCK, WORK, STOP = range(4)
UNUSED = -1e30
_LEAST_SCORED = 1e-5  # states less likely than this have no say in which vector is picked
_VECTORS_A_WORK_UNIT = 16


class Vectors(NamedTuple):
    """Alpha vectors, in arrays with spare capacity.

    values: [vector, state].
    actions: [vector], the first action of each plan.
    created, last_used: [vector], the CLOCK when it was made, and when last best at a belief.
    blocks: [block * states + state, lane], `values - reference` in single precision, for vector
        block * LANES + lane. It only picks vectors, so its rounding cannot make the bound unsound.
    reference: [state], near the best vectors, so that single precision tells them apart.
    counters: the COUNT of vectors; a CLOCK of backups; the WORK done, which paces planning
        without a timer; and STOP, which another thread sets to make a kernel return early.
    """

    values: Array
    actions: Array
    created: Array
    last_used: Array
    blocks: Array
    reference: Array
    counters: Array


class Lookahead(NamedTuple):
    """One step of lookahead from a belief.

    children: the beliefs b_az.
    best: [child], the best vector at each.
    worth: [action], Q(b, a).
    successor: [slot], the vector to follow after each symbol, for the action last given to `link`.
    scored: the children, normalised in single precision, without their unlikely states.
    scores: [lane], one block of vectors at one child.
    top_scores, top_blocks: [child * LANES + lane], each lane's best score so far, and its block.
    """

    children: Children
    best: Array
    worth: Array
    successor: Array
    scored: Beliefs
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
            Beliefs.allocate(most, entries, np.float32),
            np.zeros(LANES, np.float32),
            np.zeros(most * LANES, np.float32),
            np.zeros(most * LANES, np.int32),
        )


@kernel
def select(vectors: Vectors, lookahead: Lookahead, count: Index) -> None:
    """Find the best vector for each of the first `count` children. The last of equals wins."""
    beliefs, scored = lookahead.children.beliefs, lookahead.scored
    scores, top_scores, top_blocks = lookahead.scores, lookahead.top_scores, lookahead.top_blocks
    end = 0
    for child in range(count):
        mass = lookahead.children.mass[child]
        for entry in range(beliefs.offsets[child], beliefs.offsets[child + 1]):
            scored.states[end] = beliefs.states[entry]
            scored.weights[end] = beliefs.weights[entry] / mass
            end += beliefs.weights[entry] > _LEAST_SCORED * mass
        if end == scored.offsets[child]:
            end += 1
        scored.offsets[child + 1] = end
    for lane in range(count * LANES):
        top_scores[lane] = -np.inf
    held, states = vectors.counters[COUNT], len(vectors.reference)
    for block in range((held + LANES - 1) // LANES):
        start = block * states * LANES
        for child in range(count):
            low, high = scored.offsets[child], scored.offsets[child + 1]
            mix_rows(scores, 0, vectors.blocks, start, scored.states, scored.weights, low, high)
            keep_larger(top_scores, top_blocks, child * LANES, scores, block)
    for child in range(count):
        best, top = 0, -np.inf
        for lane in range(min(LANES, held)):
            score = top_scores[child * LANES + lane]
            vector = top_blocks[child * LANES + lane] * LANES + lane
            if score > top or (score == top and vector > best):
                best, top = vector, score
        lookahead.best[child] = best
        vectors.last_used[best] = vectors.counters[CLOCK]
    vectors.counters[WORK] += (held // _VECTORS_A_WORK_UNIT + 31) * (end + 4 * count) // 2 + 100


@kernel
def best_vector(vectors: Vectors, beliefs: Beliefs, index: Index, lookahead: Lookahead) -> Index:
    """argmax over vectors of alpha . b, for b = beliefs[index]."""
    copy_belief(beliefs, index, lookahead.children.beliefs, np.int64(0))
    lookahead.children.mass[0] = 1.0
    select(vectors, lookahead, np.int64(1))
    return lookahead.best[0]


@kernel
def look_ahead(
    dynamics: CompactDynamics, vectors: Vectors, beliefs: Beliefs, index: int, lookahead: Lookahead
) -> int:
    """Fill `lookahead` for a belief, and return its number of children.

    The belief itself is put after its children, so `lookahead.best` has its vector too.
    """
    children, q_values = lookahead.children, lookahead.worth
    count = expand(dynamics, beliefs, index, np.int64(0), len(q_values), children)
    copy_belief(beliefs, index, children.beliefs, count)
    children.mass[count] = 1.0
    select(vectors, lookahead, count + 1)
    for action in range(len(q_values)):
        q_values[action] = expectation(beliefs, index, dynamics.rewards[:, action])
    for child in range(count):
        ahead = expectation(children.beliefs, child, vectors.values[lookahead.best[child]])
        q_values[children.action[child]] += dynamics.discount * ahead
    return count


@kernel
def plan_values(
    dynamics: CompactDynamics, values: Array, successor: Array, action: int, out: Array
) -> None:
    """out[s] = r(s, a) + discount * sum over z, s' of P(z, s' | s, a) values[successor[z], s']

    Later states come first, so where `out` is among `values`, one call settles a finite horizon.
    """
    for state in range(len(out) - 1, -1, -1):
        row, ahead = state * dynamics.rewards.shape[1] + action, 0.0
        for move in range(np.uint64(dynamics.offsets[row]), np.uint64(dynamics.offsets[row + 1])):
            plan = np.uint64(successor[np.uint32(dynamics.slot[move])])
            ahead += dynamics.weight[move] * values[plan, np.uint32(dynamics.target[move])]
        out[state] = dynamics.rewards[state, action] + dynamics.discount * ahead


@kernel
def link(lookahead: Lookahead, count: int, action: int) -> None:
    """Fill `lookahead.successor` for an action. Impossible symbols follow the likeliest child."""
    children, likeliest, most = lookahead.children, count, 0.0
    for child in range(count):
        if children.action[child] == action and children.mass[child] > most:
            likeliest, most = child, children.mass[child]
    for slot in range(len(lookahead.successor)):
        lookahead.successor[slot] = lookahead.best[likeliest]
    for child in range(count):
        if children.action[child] == action:
            lookahead.successor[children.slot[child]] = lookahead.best[child]


@subkernel
def argmax(values: Array) -> int:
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
    lookahead: Lookahead,
    least_gain: float,
) -> float:
    """Add a vector if its gain, max_a Q(b, a) - V(b), is over `least_gain`, and return that."""
    vectors.counters[CLOCK] += 1
    count = look_ahead(dynamics, vectors, beliefs, index, lookahead)
    action, current, new = argmax(lookahead.worth), lookahead.best[count], vectors.counters[COUNT]
    gain = lookahead.worth[action] - expectation(beliefs, index, vectors.values[current])
    if gain <= least_gain or new == len(vectors.actions):
        return 0.0
    link(lookahead, count, action)
    plan_values(dynamics, vectors.values, lookahead.successor, action, vectors.values[new])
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
    vectors.created[place] = vectors.last_used[place] = vectors.counters[CLOCK]
    vectors.counters[COUNT] += not dominates
    vectors.counters[WORK] += 2 * len(dynamics.slot) // len(lookahead.worth) + 8 * states
    return gain


@kernel
def sweep(
    dynamics: CompactDynamics,
    vectors: Vectors,
    beliefs: Beliefs,
    count: int,
    lookahead: Lookahead,
    least_gain: float,
) -> float:
    """Back up the first `count` beliefs, last first, and return the largest gain."""
    gain = 0.0
    for index in range(count - 1, -1, -1):
        if vectors.counters[STOP]:
            break
        gain = max(gain, backup(dynamics, vectors, beliefs, index, lookahead, least_gain))
    return gain
