"""A rule for each context, as the smallest controller that follows it."""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.limits import TABLE_ENTRIES, check_limit
from pomdp_learn.data.contexts import ROOT, Contexts
from pomdp_learn.data.symbols import NO_EDGES, pack, symbols_of
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.policy import Controller
from pomdp_learn.policies.task import Task

_TELLING_ABSENCE = 5  # expected occurrences


class Arcs(NamedTuple):
    """What can happen: `symbols[i]` after `actions[i]`, and `first` observations, by frequency."""

    actions: Array
    symbols: Array
    first: Array

    @classmethod
    def of(cls, steps: Array, actions: int, edges: Array) -> "Arcs":
        """Every pair of an action and a symbol, but those whose absence is no accident."""
        known, opening = steps[steps["next_observation"] >= 0], steps[steps["time"] == 0]
        symbols = np.r_[
            symbols_of(known["next_observation"], known["reward"], edges),
            pack(opening["observation"].astype(np.int64), 0, len(edges) + 1),
        ]
        symbols, column = np.unique(symbols, return_inverse=True)
        counts = np.zeros((actions + 1, len(symbols)))
        np.add.at(counts, (np.r_[known["action"], np.full(len(opening), actions)], column), 1)
        expected = np.outer(counts.sum(axis=1), counts[:-1].sum(axis=0)) / counts.sum()
        possible = (counts > 0) | (expected < _TELLING_ABSENCE)
        action, column = np.nonzero(possible[:-1] & (expected[:-1] > 0))
        first = np.flatnonzero(possible[-1])
        first = symbols[first[np.argsort(-counts[-1, first], kind="stable")]] // (len(edges) + 1)
        return cls(action, symbols[column], np.array(list(dict.fromkeys(first.tolist()))))


def controller_of(contexts: Contexts, choices: Array, arcs: Arcs, task: Task) -> Controller:
    """The controller that takes each action with chance `choices[context, action]`.

    Contexts that act alike now and after every arc share a node (Moore's algorithm). Where there
    are too many for that, it remembers no more than its last action.
    """
    if len(contexts) * len(arcs.actions) > TABLE_ENTRIES:
        return _by_last_action(contexts, choices, arcs, task)
    taken = choices[:, arcs.actions] > 0
    successors = np.where(taken, contexts.successors(arcs.actions, arcs.symbols), -1)
    starts = contexts.starts(arcs.first)
    group = np.unique(choices.round(9), axis=0, return_inverse=True)[1].ravel()
    mixing = np.random.default_rng(0).integers(2**62, size=len(arcs.actions) + 1)
    while True:  # rows are compared by a hash, which wraps round
        rows = np.c_[group, np.where(taken, group[successors], -1)] @ mixing
        _, example, finer = np.unique(rows, return_index=True, return_inverse=True)
        if len(example) == group.max() + 1:
            break
        group = finer

    number = dict.fromkeys(finer[starts].tolist())  # in the order of a breadth-first walk
    for reached in (order := list(number)):
        for target in finer[successors[example[reached]][taken[example[reached]]]].tolist():
            if target not in number:
                number[target] = None
                order.append(target)
    node_of = np.zeros(len(example), np.int64)
    node_of[order] = np.arange(len(order))
    node_of, kept, actions = node_of[finer], example[order], len(task.actions)

    node, arc = np.nonzero(taken[kept])
    row, target = node * actions + arcs.actions[arc], node_of[successors[kept[node], arc]]
    pairs, uses = np.unique(np.c_[row, target], axis=0, return_counts=True)
    pairs = pairs[np.lexsort((-uses, pairs[:, 0]))]
    usual = pairs[np.unique(pairs[:, 0], return_index=True)[1]]
    listed = target != usual[np.searchsorted(usual[:, 0], row), 1]
    start_row, unusual = len(kept) * actions, node_of[starts] != 0
    moves = build_moves(
        start_row,
        (row[listed], arcs.symbols[arc[listed]], target[listed], 1.0),
        (usual[:, 0], OTHER, usual[:, 1], 1.0),
        (start_row, arcs.first[unusual], node_of[starts][unusual], 1.0),
        (start_row, OTHER, 0, 1.0),
    )
    edges = contexts.edges if listed.any() else contexts.edges[:0]
    return Controller(moves=moves, choices=choices[kept], reward_edges=edges, **task.policy_fields)


def _by_last_action(contexts: Contexts, choices: Array, arcs: Arcs, task: Task) -> Controller:
    """A node for each action, which is drawn by the move that leads to it."""
    actions, node = len(task.actions), np.arange(len(task.actions))
    short, old = contexts.only(contexts.length <= 2)
    after, first = old[short.after_one(arcs.actions, arcs.symbols)], old[short.starts(arcs.first)]
    check_limit("moves of a controller", len(after) * actions, 4 * TABLE_ENTRIES)
    moves = build_moves(
        actions**2,
        (arcs.actions[:, None] * (actions + 1), arcs.symbols[:, None], node, choices[after]),
        (actions**2, arcs.first[:, None], node, choices[first]),
        (np.r_[node * (actions + 1), actions**2][:, None], OTHER, node, choices[ROOT]),
    )
    return Controller(
        moves=moves, choices=np.eye(actions), reward_edges=contexts.edges, **task.policy_fields
    )


def lookup_table(observations: Array, taken: Array, task: Task) -> Controller:
    """The controller that takes `taken[i]` at `observations[i]`, and else its commonest action."""
    used, node, counts = np.unique(taken, return_inverse=True, return_counts=True)
    actions, usual = len(task.actions), counts.argmax()
    rows = np.r_[np.arange(len(used)) * actions + used, len(used) * actions][:, None]
    moves = build_moves(
        len(used) * actions, (rows, observations, node, 1.0), (rows, OTHER, usual, 1.0)
    )
    return Controller(
        moves=moves, choices=np.eye(actions)[used], reward_edges=NO_EDGES, **task.policy_fields
    )
