"""The kernels by which every policy remembers and chooses.

A policy's memory is a sparse distribution over nodes. A controller may draw one node (SAMPLED)
or weigh them all (FILTERED), and acts alike either way. A belief policy's nodes are states.
"""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.validation import check_array, check_range, require
from pomdp_learn.data.symbols import pack
from pomdp_learn.kernels.jit import Index, kernel, subkernel
from pomdp_learn.kernels.randomness import sample_index
from pomdp_learn.models.moves import OTHER, Moves, matching

SAMPLED, FILTERED, BELIEF = range(3)
_NEGLIGIBLE = 1e-12
_pack = subkernel(pack)


class Machine(NamedTuple):
    """A policy as arrays.

    kind: SAMPLED, FILTERED or BELIEF.
    actions: how many there are.
    table: a controller's [node, action] probabilities, or alpha vectors as [state, vector].
    vector_actions: [vector], the action of each alpha vector.
    reward_edges: where rewards are cut into classes.
    """

    kind: int
    actions: int
    moves: Moves
    table: Array
    vector_actions: Array
    reward_edges: Array


@storable("memory")
class Memory(NamedTuple):
    """A sparse distribution over nodes, with the buffers that kernels need to update it.

    size, nodes, weights: node `nodes[i]` has probability `weights[i]`, for i below `size[0]`.
    chances: [action], the probabilities that `weigh_actions` last found.
    gathered, touched: during an update, the next [node] weights and the nodes that have any.
        Between updates `gathered` is all zero.
    scores: [vector], each alpha vector's value at the belief.
    """

    size: Array
    nodes: Array
    weights: Array
    chances: Array
    gathered: Array
    touched: Array
    scores: Array

    def check(self, machine: Machine) -> None:
        """Refuse a stored memory that does not fit this policy."""
        for name, part, blank in zip(self._fields, self, blank_memory(machine), strict=True):
            check_array(f"the memory's {name}", part, blank.dtype, blank.shape)
        check_range("the memory's size", self.size, 1, len(self.nodes))
        check_range("the memory's nodes", self.nodes, 0, len(machine.table) - 1)
        # An update counts a node as new while its weight is 0, so none may vanish or cancel.
        weights = self.weights[: self.size[0]]
        require(
            weights.min() > _NEGLIGIBLE / 10
            and abs(weights.sum() - 1) < 1e-5
            and not self.gathered.any(),
            "the memory must be a distribution over nodes",
        )


def blank_memory(machine: Machine) -> Memory:
    nodes = 1 if machine.kind == SAMPLED else len(machine.table)
    return Memory(
        np.ones(1, np.int64),
        np.zeros(nodes, np.int32),
        np.ones(nodes),
        np.zeros(machine.actions),
        np.zeros(nodes),
        np.zeros(nodes, np.int32),
        np.zeros(len(machine.vector_actions)),
    )


@subkernel
def _gather(moves: Moves, memory: Memory, low: int, high: int, weight: float, count: int) -> int:
    for move in range(low, high):
        target, share = moves.target[move], weight * moves.weight[move]
        if memory.gathered[target] == 0 and share > 0:
            memory.touched[count] = target
            count += 1
        memory.gathered[target] += share
    return count


@subkernel
def _normalise(memory: Memory, count: int) -> None:
    """Make the gathered weights the memory. With none, the memory stays as it was."""
    if count == 0:
        return
    total = 0.0
    for i in range(count):
        total += memory.gathered[memory.touched[i]]
    size = 0
    for i in range(count):
        node = memory.touched[i]
        if memory.gathered[node] >= _NEGLIGIBLE * total:
            memory.nodes[size] = node
            memory.weights[size] = memory.gathered[node] / total
            size += 1
        memory.gathered[node] = 0
    memory.size[0] = size


@subkernel
def _jump(moves: Moves, memory: Memory, low: int, high: int, rng: Array) -> None:
    if high > low:
        move = low if high - low == 1 else sample_index(moves.weight, low, high, rng)
        memory.nodes[0] = moves.target[move]


@kernel
def begin(machine: Machine, memory: Memory, observation: Index, rng: Array) -> None:
    """Start an episode. After an unforeseen first observation, any start is possible."""
    moves = machine.moves
    row = len(moves.offsets) - 2
    low, high = matching(moves, row, observation)
    if low == high:
        low, high = moves.offsets[row], moves.offsets[row + 1]
    if machine.kind == SAMPLED:
        _jump(moves, memory, low, high, rng)
    else:
        _normalise(memory, _gather(moves, memory, low, high, 1.0, 0))


@subkernel
def advance(
    machine: Machine, memory: Memory, action: int, observation: int, reward: float, rng: Array
) -> None:
    """Take in one step. With x its symbol and a its action, the weights w become

        a belief:    w'(s') ~ sum_s w(s) P(x, s' | s, a)
        a filter:    w'(n') ~ sum_n w(n) P(a | n) P(n' | n, a, x)

    Where there is no move for it, a controller keeps its node, and a belief policy believes in
    the states that could explain the step or, if none could, keeps its belief.
    """
    moves = machine.moves
    reward_class = 0
    for edge in machine.reward_edges:
        reward_class += edge < reward
    symbol = max(_pack(observation, reward_class, len(machine.reward_edges) + 1), OTHER)
    if machine.kind == SAMPLED:
        low, high = matching(moves, memory.nodes[0] * machine.actions + action, symbol)
        _jump(moves, memory, low, high, rng)
        return
    count = 0
    for i in range(memory.size[0]):
        node, weight = memory.nodes[i], memory.weights[i]
        low, high = matching(moves, node * machine.actions + action, symbol)
        if machine.kind == FILTERED:
            # The floor lets the memory follow an action that the policy would never have chosen.
            weight *= max(machine.table[node, action], 1e-100)
            if low == high:
                if memory.gathered[node] == 0:
                    memory.touched[count] = node
                    count += 1
                memory.gathered[node] += weight
        count = _gather(moves, memory, low, high, weight, count)
    if count == 0:
        for state in range(len(machine.table)):
            low, high = matching(moves, state * machine.actions + action, symbol)
            count = _gather(moves, memory, low, high, 1.0, count)
    _normalise(memory, count)


@subkernel
def weigh_actions(machine: Machine, memory: Memory, temperature: float) -> int:
    """Fill `memory.chances`, and return a belief policy's best action (else -1).

    At `temperature` T, a belief policy tries an action worth g less than its best with chance
    1 / (actions + g / T): the inverse gap weighting of Foster and Rakhlin, "Beyond UCB".
    """
    chances, scores, table = memory.chances, memory.scores, machine.table
    totals = scores if machine.kind == BELIEF else chances
    for column in range(len(totals)):
        totals[column] = 0.0
    for i in range(memory.size[0]):
        node, weight = memory.nodes[i], memory.weights[i]
        for column in range(len(totals)):
            totals[column] += weight * table[node, column]
    if machine.kind != BELIEF:
        return -1
    for action in range(machine.actions):
        chances[action] = -np.inf
    top = 0
    for vector in range(len(scores)):
        action = machine.vector_actions[vector]
        chances[action] = max(chances[action], scores[vector])
        if scores[vector] > scores[top]:
            top = vector
    best, rest = machine.vector_actions[top], 0.0
    for action in range(machine.actions):
        gap = scores[top] - chances[action]
        tried = temperature > 0 and action != best
        chances[action] = 1 / (machine.actions + gap / temperature) if tried else 0.0
        rest += chances[action]
    chances[best] = 1 - rest
    return best


@kernel
def act(machine: Machine, memory: Memory, rng: Array) -> int:
    """Draw an action, with no exploration."""
    weigh_actions(machine, memory, 0.0)
    return sample_index(memory.chances, 0, machine.actions, rng)


@kernel
def follow(
    machine: Machine, memory: Memory, steps: Array, chances: Array, held: Array, rng: Array
) -> None:
    """Follow recorded steps, and fill in how the policy would have acted and what it believed.

    `chances` is [step, action]. `held` is [step, node], zeroed, or has no rows if not wanted.
    """
    for i in range(len(steps)):
        step = steps[i]
        if step["time"] == 0:
            begin(machine, memory, np.int64(step["observation"]), rng)
        weigh_actions(machine, memory, 0.0)
        for action in range(machine.actions):
            chances[i, action] = memory.chances[action]
        for entry in range(memory.size[0] if len(held) else 0):
            held[i, memory.nodes[entry]] = memory.weights[entry]
        advance(machine, memory, step["action"], step["next_observation"], step["reward"], rng)


@kernel
def remember(
    machine: Machine, memory: Memory, action: int, observation: int, reward: float, rng: Array
) -> None:
    """`advance`, for callers in Python."""
    advance(machine, memory, action, observation, reward, rng)
