"""The controller that runs a t-step policy, homes, and begins again."""

from typing import Any, NamedTuple

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.data.symbols import class_examples, pack, reward_classes, unpack
from pomdp_learn.learners.base import Task
from pomdp_learn.learners.histories import Histories
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.homing import Strategy
from pomdp_learn.policies.policy import Controller

NO_DEPTH = -1


class TreePolicy(NamedTuple):
    """`choices[history, action]` for `horizon` steps, and `default[action]` off the tree.

    A history with no choices is off the tree.
    """

    horizon: int
    choices: Array
    default: Array


class Cycle(NamedTuple):
    """`depths[node]` is the step of the run that a node takes, or NO_DEPTH for a homing node."""

    controller: Controller
    depths: Array


class Homing(NamedTuple):
    """`repeats` runs of a `strategy`, each of `time` choices."""

    strategy: Strategy
    time: int
    repeats: int

    @property
    def steps(self) -> float:
        """The real steps that it takes, on average."""
        return self.repeats * self.time * (1 - self.strategy.stay)

    def moves(
        self, edges: Array, first: int, roots: Array
    ) -> tuple[list[tuple[Any, Any, Any, Any]], Array, tuple[Array, Array]]:
        """The moves and choices of its nodes, and the nodes to enter with their probabilities.

        A node is (real steps left, node of the strategy), and they are numbered from `first`. One
        of the `roots`, at random, follows the last step. Symbols class rewards at `edges`.
        """
        strategy, homing_time, repeats = self
        own, evenly = strategy.controller, np.full(len(roots), 1 / len(roots))
        actions, moves = len(own.actions), own.moves
        # At least half of the choices are real steps, so this refuses nothing that would fit.
        limits.check_limit("homing nodes", homing_time * repeats // 2, limits.NODES)
        lengths = strategy.real_steps(homing_time * repeats)
        longest = int(np.flatnonzero(lengths)[-1])
        limits.check_limit("homing nodes", longest * own.nodes, limits.NODES)
        starting = slice(moves.offsets[-2], None)
        usual = moves.symbol[starting] == moves.symbol[starting][0]
        start, start_probabilities = moves.target[starting][usual], moves.weight[starting][usual]

        # The strategy's moves, with each of its reward classes divided into the cycle's.
        inner = moves.row < moves.start_row
        row, symbol, target, weight = (part[inner] for part in (moves.row, *moves[1:]))
        coarse = reward_classes(own.reward_edges, class_examples(edges))
        observation, reward_class = unpack(symbol, own.reward_classes)
        copies = np.where(symbol == OTHER, 1, np.bincount(coarse)[reward_class])
        finer = spans(pack(observation, np.searchsorted(coarse, reward_class), len(coarse)), copies)
        row, symbol, target, weight = (
            np.repeat(part, copies) for part in (row, symbol, target, weight)
        )
        symbol = np.where(symbol == OTHER, OTHER, finer)
        every_row = np.arange(own.choices.size)
        stays = np.setdiff1d(every_row, row[symbol == OTHER])

        groups: list[tuple[Any, Any, Any, Any]] = []
        for left in range(1, longest + 1):
            here, below = first + (left - 1) * own.nodes, first + (left - 2) * own.nodes
            if left == 1:
                groups.append((here * actions + every_row[:, None], OTHER, roots, evenly))
            elif not strategy.stay and (left - 1) % homing_time == 0:
                groups.append(
                    (here * actions + every_row[:, None], OTHER, below + start, start_probabilities)
                )
            else:
                groups.append((here * actions + row, symbol, below + target, weight))
                groups.append((here * actions + stays, OTHER, below + stays // actions, 1.0))
        choices = np.tile(own.choices, (longest, 1))
        if not strategy.stay:
            return groups, choices, (first + (longest - 1) * own.nodes + start, start_probabilities)
        # The walk's length is drawn after its first step, so that each leaf needs only two edges.
        opening = first + longest
        after = np.r_[roots, first + np.arange(longest - 1)]
        rows = opening * actions + every_row[:, None]
        onward = np.r_[lengths[1] * evenly, lengths[2 : longest + 1]] / (1 - lengths[0])
        groups.append((rows, OTHER, after, onward))
        entries = np.r_[roots, opening], np.r_[lengths[0] * evenly, 1 - lengths[0]]
        return groups, np.vstack([choices, own.choices]), entries


def build_cycle(
    task: Task,
    histories: Histories,
    policy: TreePolicy,
    edges: Array,
    homing: Homing,
) -> Cycle:
    """The controller for `policy`, whose symbols class rewards at `edges`. It starts by homing."""
    actions, horizon = len(task.actions), policy.horizon
    kept = np.flatnonzero(reachable(histories, policy.choices, horizon))
    # Nodes: the histories kept, one node at each depth for all others, then the homing nodes.
    off_tree, first_homing = len(kept), len(kept) + horizon
    depths = np.r_[histories.depth[kept], np.arange(horizon)]
    choices = np.vstack([policy.choices[kept], np.tile(policy.default, (horizon, 1))])
    homing_moves, homing_choices, entries = homing.moves(edges, first_homing, np.zeros(1, np.int64))

    node, action = np.indices(choices.shape).reshape(2, -1)  # a mask may impose any action
    last, row = depths[node] == horizon - 1, node * actions + action
    parent = np.searchsorted(kept, histories.parent[kept[1:]])
    start_row = (first_homing + len(homing_choices)) * actions
    moves = build_moves(
        start_row,
        (
            parent * actions + histories.action[kept[1:]],
            histories.symbol[kept[1:]],
            np.arange(1, len(kept)),
            1.0,
        ),
        (row[~last], OTHER, off_tree + depths[node[~last]] + 1, 1.0),
        (np.r_[row[last], start_row][:, None], OTHER, *entries),
        *homing_moves,
    )
    controller = Controller(
        moves=moves,
        choices=np.vstack([choices, homing_choices]),
        reward_edges=edges,
        **task.policy_fields,
    )
    return Cycle(controller, np.r_[depths, np.full(len(homing_choices), NO_DEPTH)])


def reachable(histories: Histories, choices: Array, horizon: int) -> Array:
    """Whether each history has choices, and can be reached by making them."""
    reached = (histories.depth < horizon) & choices.any(axis=1)
    for depth in range(1, horizon):
        level = np.flatnonzero(histories.depth == depth)
        parent = histories.parent[level]
        reached[level] &= reached[parent] & (choices[parent, histories.action[level]] > 0)
    return reached
