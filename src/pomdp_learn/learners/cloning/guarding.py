"""Keeping a plan, or a finished controller, to the actions that a guard allows."""

from dataclasses import replace

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.limits import TABLE_ENTRIES, check_limit
from pomdp_learn.data.symbols import class_examples, pack, symbols_of, unpack
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.planning.chains import discounted_values
from pomdp_learn.planning.values import Successors, joint_chain
from pomdp_learn.policies.policy import Controller


def forbids_nothing(guard: Controller) -> bool:
    return bool(guard.choices.all())


def guarded_dynamics(
    dynamics: Dynamics, guard: Controller, edges: Array, most_states: int
) -> Dynamics:
    """Dynamics on (guard's node, state) pairs, where a forbidden action is never the best.

    It ends the episode, and pays less than acting on at random would. `dynamics` sorts rewards at
    `edges`, which the guard shares or ignores. Raises LimitError beyond `most_states` pairs.
    """
    if len(guard.reward_edges) < len(edges):
        guard = _with_reward_classes(guard, edges)
    chain, actions = joint_chain(guard, dynamics, most_states), len(guard.actions)
    source, action, symbol, target, chance = chain.edges
    choices, start_row = guard.choices[chain.node], len(chain.node) * actions
    moves = build_moves(
        start_row,
        (source * actions + action, symbol, target, chance / choices[source, action]),
        (start_row, *chain.first),
    )
    values = discounted_values(chain.transitions, chain.rewards, dynamics.discount)
    forbidden = values[:, None] - (np.ptp(dynamics.rewards) or 1)
    rewards = np.where(choices > 0, dynamics.rewards[chain.state], forbidden)
    masks = dynamics.availability
    return Dynamics(moves, rewards, dynamics.discount, masks and masks.of_states(chain.state))


def guarded(policy: Controller, guard: Controller) -> Controller:
    """The controller on (policy's node, guard's node) pairs, which skips forbidden actions.

    Where it would take no allowed action, it acts as the guard does. It must ignore rewards.
    """
    if forbids_nothing(guard):
        return policy
    own, node = np.divmod(np.arange(policy.nodes * guard.nodes), guard.nodes)
    choices = policy.choices[own] * (guard.choices[node] > 0)
    choices = np.where(choices.any(axis=1, keepdims=True), choices, guard.choices[node])
    observations, edges = np.arange(len(policy.observations)), guard.reward_edges
    symbols = symbols_of(observations[:, None], class_examples(edges), edges).ravel()
    check_limit("guarded moves", int(np.count_nonzero(choices)) * len(symbols), TABLE_ENTRIES)
    pair, action, symbol = np.broadcast_arrays(*(at[:, None] for at in choices.nonzero()), symbols)
    pair, action, symbol = pair.ravel(), action.ravel(), symbol.ravel()
    mine, theirs = Successors(policy), Successors(guard)
    which, target, chance = mine.after(own[pair], action, unpack(symbol, len(edges) + 1)[0])
    target = target * guard.nodes + theirs.after(node[pair], action, symbol)[1][which]
    first, start, start_chance = mine.at_start(observations)
    start = start * guard.nodes + theirs.at_start(observations)[1][first]
    moves = build_moves(
        choices.size,
        ((pair * len(policy.actions) + action)[which], symbol[which], target, chance),
        (choices.size, first, start, start_chance),
    )
    choices /= choices.sum(axis=1, keepdims=True)
    return replace(policy, moves=moves, choices=choices, reward_edges=edges)


def _with_reward_classes(guard: Controller, edges: Array) -> Controller:
    """A controller that ignores rewards, with each move repeated for every class of them."""
    moves, classes = guard.moves, len(edges) + 1
    row, symbol, target, weight = (part[:, None] for part in (moves.row, *moves[1:]))
    finer = pack(symbol, np.arange(classes), classes)
    is_kept = (symbol == OTHER) | (row == moves.start_row)
    weights = weight * (~is_kept | (np.arange(classes) == 0))
    moves = build_moves(moves.start_row, (row, np.where(is_kept, symbol, finer), target, weights))
    return replace(guard, moves=moves, reward_edges=edges)
