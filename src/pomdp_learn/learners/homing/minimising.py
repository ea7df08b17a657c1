"""Making controllers smaller without changing what they do."""

from dataclasses import replace

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.pacing import tick
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.policy import Controller

Edges = dict[int, int]


def minimised(controller: Controller, is_homing: Array) -> Controller:
    """One node for each class of nodes that act alike, now and ever after (Moore's algorithm).

    Nodes that cannot be reached go too. The rest keep their order, so node 0 stays node 0. Those
    where `is_homing[node]` all stay. They count down, which would take a round for each to find.
    """
    moves, actions = controller.moves, len(controller.actions)
    alike = np.unique(controller.choices, axis=0, return_inverse=True)[1].ravel()
    group = grouped(alike, np.cumsum(is_homing) * is_homing)[0]
    while True:
        tick()
        row, symbol, target, weight = _distinct_moves(controller, group)
        inner = row < moves.start_row
        kind = grouped(row % actions, symbol, target, np.unique(weight, return_inverse=True)[1])[0]
        # Sets of moves are compared by the sum of a random number for each, which wraps round.
        marks, sums = np.random.default_rng(0).integers(2**62, size=len(kind)), 0 * group
        np.add.at(sums, row[inner] // actions, marks[kind[inner]])
        finer = grouped(group, np.unique(sums, return_inverse=True)[1])[0]
        if finer.max() == group.max():
            break
        group = finer
    first = np.unique(group, return_index=True)[1]
    source = np.r_[group, -1][row // actions]
    reached = np.isin(np.arange(len(first)), np.r_[target[~inner], group[is_homing]])
    while not reached[onward := target[inner & reached[source]]].all():
        reached[onward] = True
    kept = np.sort(first[reached])
    number = np.zeros(len(first), np.int64)
    number[group[kept]] = np.arange(len(kept))
    listed = ~inner | np.isin(row // actions, kept)
    row = np.where(inner, number[source] * actions + row % actions, len(kept) * actions)
    parts = (part[listed] for part in (row, symbol, number[target], weight))
    smaller = build_moves(len(kept) * actions, tuple(parts))  # type: ignore[arg-type]
    return replace(controller, moves=smaller, choices=controller.choices[kept])


def _distinct_moves(controller: Controller, group: Array) -> tuple[Array, Array, Array, Array]:
    """The rows, symbols, targets and weights of the moves to each `group[node]`, less the certain
    ones that OTHER would make anyway."""
    moves = controller.moves
    moves = build_moves(
        moves.start_row, (moves.row, moves.symbol, group[moves.target], moves.weight)
    )
    row, is_sure, usual = moves.row, moves.weight > 1 - 1e-12, np.full(moves.start_row + 1, -1)
    is_usual = is_sure & (moves.symbol == OTHER)
    usual[row[is_usual]] = moves.target[is_usual]
    needed = is_usual | ~is_sure | (moves.target != usual[row])
    return row[needed], moves.symbol[needed], moves.target[needed], moves.weight[needed]


def merged_nodes(actions: Array, successors: Array, is_used: Array) -> tuple[Array, Array]:
    """For each node of a graph, the first that it can be merged with; and the new `successors`.

    `actions` is [node], and the others are [node, arc]. Only the edges that are used have to lead
    where they did. Each node joins the first that it can, as in Oncina and García, "Inferring
    regular languages in polynomial updated time".
    """
    edges = [
        dict(zip(np.flatnonzero(used).tolist(), row[used].tolist(), strict=True))
        for row, used in zip(successors, is_used, strict=True)
    ]
    group, taken, distinct = list(range(len(edges))), actions.tolist(), list[int]()
    for node in range(len(edges)):
        tick()
        for other in distinct if group[node] == node else ():
            if found := _merger(other, node, group, taken, edges):
                group = [_last(found[0], own) for own in group]
                for own, grown in found[1].items():
                    edges[own] = grown
                break
        distinct = [own for own in (*distinct, node) if group[own] == own]
    successors = successors.copy()
    for node in distinct:
        successors[node, list(edges[node])] = list(edges[node].values())
    return np.array(group), np.array(group)[successors]


def _merger(
    one: int, other: int, group: list[int], actions: list[int], edges: list[Edges]
) -> tuple[dict[int, int], dict[int, Edges]] | None:
    """The links from node to node and the new edges that merging two would bring, their successors
    being merged too; or None if that would merge different actions."""
    links: dict[int, int] = {}
    grown: dict[int, Edges] = {}
    pending = [(one, other)]
    while pending:
        first, second = sorted(_last(links, group[node]) for node in pending.pop())
        if actions[first] != actions[second]:
            return None
        if first != second:
            links[second], own = first, dict(grown.get(first, edges[first]))
            theirs = grown.get(second, edges[second]).items()
            pending += [(own.setdefault(arc, target), target) for arc, target in theirs]
            grown[first] = own
    return links, grown


def _last(links: dict[int, int], node: int) -> int:
    while node in links:
        node = links[node]
    return node
