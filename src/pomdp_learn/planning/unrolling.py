"""A belief policy as the controller that it equals, where it can reach only a few beliefs."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.limits import check_limit
from pomdp_learn.data.symbols import class_examples, unpack
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import build_moves
from pomdp_learn.policies.memory import UNMASKED, act, begin, blank_memory, remember
from pomdp_learn.policies.policy import Controller, Policy

_MOST_BELIEFS = 500


def unroll(policy: Policy, dynamics: Dynamics) -> Controller:
    """One node for each belief that the policy can hold in `dynamics`, or else a LimitError."""
    machine, rng, world = policy.machine(), stream(0), dynamics.moves
    memory, actions = blank_memory(machine), len(policy.actions)
    beliefs: list[tuple[Array, Array, int]] = []
    nodes: dict[bytes, int] = {}
    moves: dict[tuple[int, int], int] = {}
    reached: dict[int, set[int]] = {}
    waiting: list[tuple[int, Array]] = []

    def arrive(row: int, symbol: int, states: Array) -> None:
        order = np.argsort(memory.nodes[: memory.size[0]])
        support, weights = memory.nodes[order], memory.weights[order]
        node = nodes.setdefault(support.tobytes() + weights.round(11).tobytes(), len(nodes))
        check_limit("beliefs", len(nodes), _MOST_BELIEFS)
        if node == len(beliefs):
            beliefs.append((support, weights, act(machine, memory, UNMASKED, rng)))
        moves[row, symbol] = node
        if new := set(states.tolist()) - reached.setdefault(node, set()):
            reached[node] |= new
            waiting.append((node, np.array(sorted(new))))

    def by_symbol(rows: Array) -> list[tuple[int, Array]]:
        picked = np.concatenate([np.arange(*world.offsets[row : row + 2]) for row in rows])
        symbols, targets = world.symbol[picked], world.target[picked]
        return [(int(symbol), targets[symbols == symbol]) for symbol in np.unique(symbols)]

    for observation, states in by_symbol(np.array([world.start_row])):
        begin(machine, memory, observation, rng)
        arrive(-1, observation, states)
    class_rewards = class_examples(policy.reward_edges)
    while waiting:
        node, states = waiting.pop()
        support, weights, action = beliefs[node]
        for symbol, targets in by_symbol(states * actions + action):
            size = memory.size[0] = len(support)
            memory.nodes[:size], memory.weights[:size] = support, weights
            observation, reward_class = unpack(symbol, policy.reward_classes)
            remember(machine, memory, action, observation, class_rewards[reward_class], rng)
            arrive(node * actions + action, symbol, targets)

    start_row = len(beliefs) * actions
    rows, symbols = np.array(list(moves)).T
    return Controller(
        **policy.task_fields,
        reward_edges=policy.reward_edges,
        moves=build_moves(start_row, (rows % (start_row + 1), symbols, list(moves.values()), 1.0)),
        choices=np.eye(actions)[[action for *_, action in beliefs]],
    )
