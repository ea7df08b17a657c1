"""The kernels by which every policy remembers and chooses.

A policy's memory is a sparse distribution over nodes. A controller may draw one node (SAMPLED)
or weigh them all (FILTERED), and acts alike either way. A belief policy's nodes are states, and
an explorer's are observations.
"""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.validation import check_array, check_range, require
from pomdp_learn.data.symbols import pack
from pomdp_learn.kernels.jit import Index, kernel, step_kernel, subkernel
from pomdp_learn.kernels.randomness import sample_index
from pomdp_learn.models.moves import OTHER, Moves, matching

SAMPLED, FILTERED, BELIEF, COUNT_BASED = range(4)
NOVELTY_DISCOUNT = 0.99
UNMASKED = np.zeros(0, bool)
"""In place of `allowed[action]`, where every action is."""

_NEGLIGIBLE = 1e-12
packed = subkernel(pack)


class Machine(NamedTuple):
    """A policy as arrays.

    kind: SAMPLED, FILTERED, BELIEF or COUNT_BASED.
    actions: how many there are.
    table: a controller's [node, action] probabilities, or alpha vectors as [state, vector].
    vector_actions: [vector], the action of each alpha vector.
    reward_edges: where rewards are cut into classes.
    recovery: where to go after a step that `moves` do not provide for (see `recovery_moves`).
    """

    kind: int
    actions: int
    moves: Moves
    table: Array
    vector_actions: Array
    reward_edges: Array
    recovery: Moves


@storable("memory")
class Memory(NamedTuple):
    """A sparse distribution over nodes, with the buffers that kernels need to update it.

    size, nodes, weights: node `nodes[i]` has probability `weights[i]`, for i below `size[0]`.
    chances: [action], the probabilities that `weigh_actions` last found.
    gathered, touched: during an update, the next [node] weights and the nodes that have any.
        Between updates `gathered` is all zero.
    scores: [vector], each alpha vector's value at the belief; or an explorer's whole table, flat.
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
    nodes = 1 if machine.kind in (SAMPLED, COUNT_BASED) else len(machine.table)
    return Memory(
        np.ones(1, np.int64),
        np.zeros(nodes, np.int32),
        np.ones(nodes),
        np.zeros(machine.actions),
        np.zeros(nodes),
        np.zeros(nodes, np.int32),
        machine.table.flatten()
        if machine.kind == COUNT_BASED
        else np.zeros(len(machine.vector_actions)),
    )


@subkernel
def _gather(
    moves: Moves, memory: Memory, low: int, high: int, weight: float, count: Index
) -> Index:
    for move in range(low, high):
        target, share = moves.target[move], weight * moves.weight[move]
        if memory.gathered[target] == 0 and share > 0:
            memory.touched[count] = target
            count += 1
        memory.gathered[target] += share
    return count


@subkernel
def _normalise(memory: Memory, count: Index) -> None:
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


@step_kernel
def begin(machine: Machine, memory: Memory, observation: Index, rng: Array) -> None:
    """Start an episode.

    After a first observation that no episode began with, a belief policy believes in the states
    that show it. Failing that, any start is possible.
    """
    if machine.kind == COUNT_BASED:
        memory.nodes[0] = observation % len(machine.table)
        return
    moves = machine.moves
    row = len(moves.offsets) - 2
    low, high = matching(moves, row, observation)
    if low == high and machine.kind == BELIEF:
        count = _recover(machine, memory, machine.actions, observation)
        if count:
            _normalise(memory, count)
            return
    if low == high:
        low, high = moves.offsets[row], moves.offsets[row + 1]
    if machine.kind == SAMPLED:
        _jump(moves, memory, low, high, rng)
    else:
        _normalise(memory, _gather(moves, memory, low, high, 1.0, 0))


@subkernel
def _recover(machine: Machine, memory: Memory, row: int, symbol: Index) -> Index:
    low, high = matching(machine.recovery, row, symbol)
    return _gather(machine.recovery, memory, low, high, 1.0, np.int64(0))


@subkernel
def _successors(machine: Machine, node: int, action: int, symbol: int) -> tuple[Moves, int, int]:
    """A controller's moves for one step, as a range of its `moves` or of its `recovery`.

    A node may have no moves at all for an action that it never chooses. When a mask or a person
    imposes that action, the node goes where the nodes that do take it would go or, if there are
    none, where its own likeliest action would have led.
    """
    moves, row = machine.moves, node * machine.actions + action
    if moves.offsets[row] == moves.offsets[row + 1] and machine.table[node, action] == 0:
        low, high = matching(machine.recovery, action, symbol)
        if high > low:
            return machine.recovery, low, high
        likeliest = 0
        for other in range(machine.actions):
            if machine.table[node, other] > machine.table[node, likeliest]:
                likeliest = other
        row = node * machine.actions + likeliest
    low, high = matching(moves, row, symbol)
    return moves, low, high


@subkernel
def _count_onward(machine: Machine, memory: Memory, action: int, observation: int) -> None:
    """novelty(o, a) <- discount * max_a' novelty(o', a'), unless o is unknown."""
    node, best = observation % len(machine.table), 0.0
    for other in range(machine.actions):
        best = max(best, memory.scores[node * machine.actions + other])
    if memory.nodes[0] < len(machine.table) - 1:
        memory.scores[memory.nodes[0] * machine.actions + action] = NOVELTY_DISCOUNT * best
    memory.nodes[0] = node


@subkernel
def advance(
    machine: Machine, memory: Memory, action: Index, observation: Index, reward: float, rng: Array
) -> None:
    """Take in one step. With x its symbol and a its action, the weights w become

        a belief:    w'(s') ~ sum_s w(s) P(x, s' | s, a)
        a filter:    w'(n') ~ sum_n w(n) P(a | n) P(n' | n, a, x)

    Where there is no move for it, a controller keeps its node. A belief policy believes in the
    states that could explain the step, else in those that show its observation, and if there are
    none of those either it keeps its belief.
    """
    if machine.kind == COUNT_BASED:
        _count_onward(machine, memory, action, observation)
        return
    reward_class = 0
    for edge in machine.reward_edges:
        reward_class += edge < reward
    symbol = max(packed(observation, reward_class, len(machine.reward_edges) + 1), OTHER)
    action, count = np.int64(action), np.int64(0)
    if machine.kind == BELIEF:
        for i in range(memory.size[0]):
            low, high = matching(machine.moves, memory.nodes[i] * machine.actions + action, symbol)
            count = _gather(machine.moves, memory, low, high, memory.weights[i], count)
        if count == 0:
            count = _recover(machine, memory, action, symbol)
        if count == 0:
            count = _recover(machine, memory, machine.actions, np.int64(observation))
    else:
        for i in range(memory.size[0]):
            node = memory.nodes[i]
            moves, low, high = _successors(machine, node, action, symbol)
            if machine.kind == SAMPLED:
                _jump(moves, memory, low, high, rng)
                return
            # The floor lets the memory follow an action that the policy would never have chosen.
            weight = memory.weights[i] * max(machine.table[node, action], 1e-100)
            if low == high:
                if memory.gathered[node] == 0:
                    memory.touched[count] = node
                    count += 1
                memory.gathered[node] += weight
            count = _gather(moves, memory, low, high, weight, count)
    _normalise(memory, count)


@subkernel
def is_allowed(allowed: Array, action: Index) -> bool:
    return len(allowed) == 0 or bool(allowed[action])


@subkernel
def count_allowed(allowed: Array, actions: int) -> int:
    for flag in allowed:
        actions -= not flag
    return actions


@subkernel
def _keep_allowed(probabilities: Array, allowed: Array) -> None:
    """Renormalise over the allowed actions, or spread evenly if none of them has a chance."""
    total = 0.0
    for action in range(len(probabilities)):
        probabilities[action] *= is_allowed(allowed, action)
        total += probabilities[action]
    even = 1 / count_allowed(allowed, len(probabilities))
    for action in range(len(probabilities)):
        if is_allowed(allowed, action):
            probabilities[action] = probabilities[action] / total if total > 0 else even


@subkernel
def weigh_actions(machine: Machine, memory: Memory, temperature: float, allowed: Array) -> int:
    """Fill `memory.chances`, and return a belief policy's best allowed action (else -1).

    `allowed` is [action], with at least one true, or UNMASKED. An action that has no vector ranks
    last, and if only such are allowed they are equally likely.

    At `temperature` T, a belief policy tries an action worth g less than its best with chance
    1 / (allowed actions + g / T): the inverse gap weighting of Foster and Rakhlin, "Beyond UCB".
    """
    probabilities, scores, table = memory.chances, memory.scores, machine.table
    if machine.kind == COUNT_BASED:
        first, top = memory.nodes[0] * machine.actions, 0.0
        for action in range(machine.actions):
            if memory.nodes[0] < len(table) - 1:
                scores[first + action] *= is_allowed(allowed, action)
            top = max(top, scores[first + action])
        for action in range(machine.actions):
            probabilities[action] = scores[first + action] >= top
        _keep_allowed(probabilities, allowed)
        return -1
    totals = scores if machine.kind == BELIEF else probabilities
    for column in range(len(totals)):
        totals[column] = 0.0
    for i in range(memory.size[0]):
        node, weight = memory.nodes[i], memory.weights[i]
        for column in range(len(totals)):
            totals[column] += weight * table[node, column]
    if machine.kind != BELIEF:
        if len(allowed):
            _keep_allowed(probabilities, allowed)
        return -1
    for action in range(machine.actions):
        probabilities[action] = -np.inf
    best, top = -1, -np.inf
    for vector in range(len(scores)):
        action = machine.vector_actions[vector]
        if is_allowed(allowed, action):
            probabilities[action] = max(probabilities[action], scores[vector])
            if scores[vector] > top:
                best, top = action, scores[vector]
    choices, rest = count_allowed(allowed, machine.actions), 0.0
    if best < 0:
        for action in range(machine.actions):
            probabilities[action] = is_allowed(allowed, action) / choices
        return -1
    for action in range(machine.actions):
        gap = top - probabilities[action]  # infinite for an action that is not allowed
        tried = temperature > 0 and action != best
        probabilities[action] = 1 / (choices + gap / temperature) if tried else 0.0
        rest += probabilities[action]
    probabilities[best] = 1 - rest
    return best


@kernel
def act(machine: Machine, memory: Memory, allowed: Array, rng: Array) -> int:
    """Draw an allowed action, with no exploration."""
    weigh_actions(machine, memory, 0.0, allowed)
    return sample_index(memory.chances, 0, machine.actions, rng)


@kernel
def follow(
    machine: Machine,
    memory: Memory,
    steps: Array,
    allowed: Array,
    probabilities: Array,
    held: Array,
    rng: Array,
) -> None:
    """Follow recorded steps, and fill in how the policy would have acted and what it believed.

    `allowed` is [step, action], or has no columns if every action always was. `probabilities` is
    [step, action] and `held` is [step, node], zeroed. Either has no rows if it is not wanted.
    """
    for i in range(len(steps)):
        step = steps[i]
        if step["time"] == 0:
            begin(machine, memory, np.int64(step["observation"]), rng)
        if len(probabilities):
            weigh_actions(machine, memory, 0.0, allowed[i])
            for action in range(machine.actions):
                probabilities[i, action] = memory.chances[action]
        for entry in range(memory.size[0] if len(held) else 0):
            held[i, memory.nodes[entry]] = memory.weights[entry]
        taken, observation = np.int64(step["action"]), np.int64(step["next_observation"])
        advance(machine, memory, taken, observation, step["reward"], rng)


@kernel
def remember(
    machine: Machine, memory: Memory, action: int, observation: int, reward: float, rng: Array
) -> None:
    """`advance`, for callers in Python."""
    advance(machine, memory, action, observation, reward, rng)
