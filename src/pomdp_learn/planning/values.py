"""A controller's exact value in a model, from the Markov chain on (node, state) pairs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array, run_starts, spans
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import OTHER, Moves
from pomdp_learn.planning.chains import discounted_values, long_run_distribution
from pomdp_learn.policies.policy import Controller

_MOST_PAIRS = 500_000


class JointChain(NamedTuple):
    """The (node, state) pairs that can be reached. Rows fall short of 1 where episodes end."""

    node: Array
    state: Array
    start: Array
    transitions: sparse.csr_array
    rewards: Array
    first: tuple[Array, Array, Array]  # (first observation, pair, chance)
    edges: tuple[Array, Array, Array, Array, Array]  # (pair, action, symbol, next pair, chance)

    def discounted_value(self, discount: float) -> float:
        return float(self.start @ discounted_values(self.transitions, self.rewards, discount))

    def finite_value(self, discount: float, steps: int) -> float:
        total, occupancy = 0.0, self.start
        for _ in range(steps):
            total += occupancy @ self.rewards
            occupancy = discount * (occupancy @ self.transitions)
        return float(total)

    def average_reward(self) -> float:
        return float(long_run_distribution(self.transitions, self.start) @ self.rewards)


def exact_value(
    controller: Controller, dynamics: Dynamics, continuing: bool = False, horizon: int | None = None
) -> float:
    """The discounted value, up to any `horizon`, or the average reward.

    Raises LimitError if the chain is too large.
    """
    chain = joint_chain(controller, dynamics)
    if continuing:
        return chain.average_reward()
    if horizon is not None:
        return chain.finite_value(dynamics.discount, horizon)
    return chain.discounted_value(dynamics.discount)


def joint_chain(
    controller: Controller, dynamics: Dynamics, most_pairs: int = _MOST_PAIRS
) -> JointChain:
    """`dynamics` must sort rewards into the controller's classes."""
    world, (states, actions) = dynamics.moves, dynamics.rewards.shape
    successors = Successors(controller)
    begun = slice(world.offsets[-2], None)
    which, node, chance = successors.at_start(world.symbol[begun])
    first, first_chance = (
        node * states + world.target[begun][which],
        chance * world.weight[begun][which],
    )

    first_seen, frontier = world.symbol[begun][which], np.unique(first)
    known, edges, entries = set(frontier.tolist()), [], 0
    while len(frontier):
        pair, action = np.nonzero(controller.choices[frontier // states])
        source = frontier[pair]
        row = source % states * actions + action
        lengths = world.offsets[row + 1] - world.offsets[row]
        limits.check_limit("joint transitions", entries + lengths.sum(), limits.TABLE_ENTRIES)
        move = spans(world.offsets[row], lengths)
        source, action = np.repeat(source, lengths), np.repeat(action, lengths)
        which, node, chance = successors.after(source // states, action, world.symbol[move])
        source, action, move = source[which], action[which], move[which]
        target = node * states + world.target[move]
        chance = chance * world.weight[move] * controller.choices[source // states, action]
        edges.append((source, action, world.symbol[move], target, chance))
        entries += len(source)
        frontier = np.array(sorted(set(np.unique(target).tolist()) - known), np.int64)
        known.update(frontier.tolist())
        limits.check_limit("node-state pairs", len(known), most_pairs)

    pairs = np.array(sorted(known))
    source, action, symbol, target, chance = (
        np.concatenate(part) for part in zip(*edges, strict=True)
    )
    node, state = np.divmod(pairs, states)
    where = np.searchsorted(pairs, source), np.searchsorted(pairs, target)
    return JointChain(
        node,
        state,
        np.bincount(np.searchsorted(pairs, first), first_chance, len(pairs)),
        sparse.csr_array((chance, where), shape=(len(pairs), len(pairs))),
        (controller.choices[node] * dynamics.rewards[state]).sum(axis=1),
        (first_seen, np.searchsorted(pairs, first), first_chance),
        (where[0], action, symbol, where[1], chance),
    )


def values_everywhere(controller: Controller, dynamics: Dynamics) -> Array:
    """[node, state]: the discounted value of running on from there."""
    nodes, states = controller.nodes, len(dynamics.rewards)
    anywhere = replace(controller, moves=controller.moves.with_start(np.full(nodes, 1 / nodes)))
    chain = joint_chain(anywhere, dynamics.started_from(np.full(states, 1 / states)))
    return discounted_values(chain.transitions, chain.rewards, dynamics.discount).reshape(nodes, -1)


def successor_table(controller: Controller, observations: int) -> tuple[Array, Array]:
    """A deterministic controller as each node's action and its successors [node, observation]."""
    if (controller.choices.max(axis=1) < 1 - 1e-9).any() or (
        controller.moves.weight < 1 - 1e-9
    ).any():
        raise PomdpError("this controller is stochastic, and a policy graph cannot be")
    actions = controller.choices.argmax(axis=1)
    node, seen = np.divmod(np.arange(controller.nodes * observations), observations)
    return actions, Successors(controller).after(node, actions[node], seen)[1].reshape(
        -1, observations
    )


class Successors:
    """Looks up many of a controller's moves at once, with the fallbacks of `policies.memory`.

    Each method returns, for every move found, its query, its target and its chance.
    """

    def __init__(self, controller: Controller) -> None:
        self._moves: Moves = controller.moves
        self._actions = len(controller.actions)
        self._width = len(controller.observations) * controller.reward_classes + 1
        keys = self._moves.row * self._width + self._moves.symbol - OTHER
        self._first = run_starts(keys)
        self._keys, self._lengths = keys[self._first], np.diff(np.r_[self._first, len(keys)])

    def at_start(self, observations: Array) -> tuple[Array, Array, Array]:
        row = self._moves.start_row
        group = self._groups(np.full(len(observations), row), observations)
        return self._moves_of(
            np.where(group < 0, np.searchsorted(self._keys, row * self._width), group)
        )

    def after(self, node: Array, action: Array, symbol: Array) -> tuple[Array, Array, Array]:
        group = self._groups(node * self._actions + action, symbol)
        which, target, chance = self._moves_of(group)
        stays = group[which] < 0
        return which, np.where(stays, node[which], target), np.where(stays, 1.0, chance)

    def _groups(self, row: Array, symbol: Array) -> Array:
        group = np.full(len(row), -1)
        for key in (row * self._width, row * self._width + symbol - OTHER):
            at = np.minimum(np.searchsorted(self._keys, key), len(self._keys) - 1)
            group = np.where(self._keys[at] == key, at, group)
        return group

    def _moves_of(self, group: Array) -> tuple[Array, Array, Array]:
        lengths = np.where(group < 0, 1, self._lengths[group])
        limits.check_limit("joint transitions", lengths.sum(), limits.TABLE_ENTRIES)
        move = spans(self._first[group], lengths)
        which = np.repeat(np.arange(len(group)), lengths)
        return which, self._moves.target[move].astype(np.int64), self._moves.weight[move]
