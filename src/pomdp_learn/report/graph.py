"""A controller as labelled nodes and edges, in its user's own names."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.symbols import pack, unpack
from pomdp_learn.models.moves import OTHER
from pomdp_learn.policies.policy import Controller

MOST_NODES = 200
_LEAST_CHANCE = 0.05


@dataclass(frozen=True)
class Edge:
    """`source` is None for the start. `chance` is of going to `target`, given the conditions."""

    source: int | None
    target: int
    conditions: list[str]
    chance: float

    @property
    def label(self) -> str:
        return ", ".join(self.conditions) + (f" ({self.chance:.0%})" if self.chance < 0.995 else "")


@dataclass(frozen=True)
class LabelledGraph:
    """`nodes` gives what each does. `omissions` says what was left out to keep it readable."""

    nodes: dict[int, str]
    edges: list[Edge]
    omissions: list[str]


def labelled(controller: Controller) -> LabelledGraph:
    actions, moves = controller.actions.names, controller.moves
    nodes: dict[int, str] = {}
    edges = _edges(controller, None, moves.start_row, "")
    order = list(dict.fromkeys(edge.target for edge in edges))
    for node in order:
        if len(nodes) == MOST_NODES:
            break
        chances = controller.choices[node]
        likely = _likely(chances)
        nodes[node] = ", ".join(
            actions[a] + (f" {chances[a]:.0%}" if chances[a] < 0.995 else "") for a in likely
        )
        for action in likely:
            prefix = f"after {actions[action]}: " if len(likely) > 1 else ""
            new = _edges(controller, node, node * len(actions) + action, prefix)
            edges += new
            order += [
                target
                for target in dict.fromkeys(edge.target for edge in new)
                if target not in order
            ]
    omissions = []
    if (moves.weight < _LEAST_CHANCE).any() or (
        controller.choices[controller.choices > 0] < _LEAST_CHANCE
    ).any():
        omissions.append(
            f"Choices and moves with a chance under {_LEAST_CHANCE:.0%} are not shown."
        )
    if len(order) > len(nodes):
        omissions.append(f"Only the first {MOST_NODES} of {controller.nodes:,} nodes are shown.")
    return LabelledGraph(dict(sorted(nodes.items())), edges, omissions)


def _likely(chances: Array) -> list[int]:
    order = np.argsort(-chances, kind="stable")
    return order[chances[order] >= min(_LEAST_CHANCE, chances.max())].tolist()


def _edges(controller: Controller, source: int | None, row: int, prefix: str) -> list[Edge]:
    moves = controller.moves
    symbols, targets, weights = (
        part[moves.offsets[row] : moves.offsets[row + 1]] for part in moves[1:]
    )
    successors: dict[int, tuple[tuple[int, float], ...]] = {}
    for symbol in np.unique(symbols).tolist():
        own = np.flatnonzero(symbols == symbol)
        successors[symbol] = tuple(
            (int(targets[at]), round(weights[at], 2)) for at in own[_likely(weights[own])]
        )
    classes = 1 if source is None else controller.reward_classes
    conditions = defaultdict(list)
    if len(set(successors.values())) == 1:
        return [
            Edge(source, target, [prefix + "any"], chance)
            for target, chance in next(iter(successors.values()))
        ]
    for symbol, leads_to in successors.items():
        observation, reward_class = unpack(symbol, classes)
        siblings = {
            successors.get(pack(observation, other, classes), leads_to) for other in range(classes)
        }
        name = controller.observations.names[observation]
        if symbol != OTHER and len(siblings) > 1:
            name += f" with {_reward_range(controller.reward_edges, reward_class)}"
        for move in leads_to if symbol != OTHER else ():
            conditions[move].append(name)
    named = moves.symbol[: moves.offsets[-2]]
    if source is None or not np.isin(named, symbols).all():
        for move in successors.get(OTHER, ()):
            conditions[move].append("other")
    return [
        Edge(source, target, [prefix + names[0], *list(dict.fromkeys(names))[1:]], chance)
        for (target, chance), names in conditions.items()
    ]


def _reward_range(edges: Array, reward_class: int) -> str:
    if reward_class == len(edges):
        return f"reward > {edges[-1]:.4g}"
    return (
        f"{edges[reward_class - 1]:.4g} < reward <= {edges[reward_class]:.4g}"
        if reward_class
        else f"reward <= {edges[0]:.4g}"
    )
