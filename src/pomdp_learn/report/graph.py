"""A controller as labelled nodes and edges, in its user's own names."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pomdp_learn.core.arrays import Array, run_starts
from pomdp_learn.data.symbols import unpack
from pomdp_learn.models.moves import OTHER
from pomdp_learn.policies.conditions import range_text
from pomdp_learn.policies.features import written
from pomdp_learn.policies.policy import Controller
from pomdp_learn.report.phrases import (
    LEAST_CHANCE,
    action_names,
    choice_words,
    column_view,
    joined_words,
    likely,
    observation_words,
)

MOST_NODES = 200
_MOST_MOVES = 200_000  # that are read, in all
_LONGEST_OTHERWISE = 48

Move = tuple[int, float]
"""A target, and the chance of going there."""


@dataclass(frozen=True)
class Edge:
    """`source` is None for the start. `chance` is of going to `target`, given the conditions."""

    source: int | None
    target: int
    conditions: list[str]
    chance: float

    @property
    def words(self) -> str:
        """The conditions, or the first of them if they are many."""
        return joined_words(self.conditions)

    @property
    def odds(self) -> str:
        return f" ({self.chance:.0%})" if self.chance < 0.995 else ""

    @property
    def label(self) -> str:
        return self.words + self.odds


@dataclass(frozen=True)
class LabelledGraph:
    """`nodes` gives what each does. `omissions` says what was left out to keep it readable."""

    nodes: dict[int, str]
    edges: list[Edge]
    omissions: list[str]


def labelled(
    controller: Controller, most: int = MOST_NODES, busiest: Sequence[int] | None = None
) -> LabelledGraph:
    """The `most` nodes that come first in `busiest`, or else that are nearest to the start."""
    actions, moves = action_names(controller.actions), controller.moves
    nodes: dict[int, str] = {}
    edges = _edges(controller, None, moves.start_row, "")
    known = dict.fromkeys((edge.target for edge in edges) if busiest is None else busiest)
    order, read = list(known), 0
    is_listed = np.zeros(len(controller.observations) * controller.reward_classes + 1, bool)
    is_listed[moves.symbol[: moves.offsets[-2]]] = True
    for node in order:
        if len(nodes) == most or read > _MOST_MOVES:
            break
        nodes[node] = choice_words(controller, controller.choices[node])
        own = _shared_rows(controller, node, likely(controller.choices[node]))
        for action in own:
            prefix = f"after {actions[action]}: " if len(own) > 1 else ""
            row = node * len(actions) + action
            read += moves.offsets[row + 1] - moves.offsets[row]
            for edge in _edges(controller, node, row, prefix, int(is_listed[:OTHER].sum())):
                edges.append(edge)
                if edge.target not in known and busiest is None:
                    known[edge.target] = None
                    order.append(edge.target)
    omissions = []
    probabilities = np.r_[moves.weight, controller.choices[controller.choices > 0]]
    if probabilities.min() < LEAST_CHANCE:
        omissions.append(f"Choices and moves with a chance under {LEAST_CHANCE:.0%} are not shown.")
    if len(order) > len(nodes):
        which = "first" if busiest is None else "busiest"
        omissions.append(f"Only the {which} {len(nodes)} of {controller.nodes:,} nodes are shown.")
    return LabelledGraph(dict(sorted(nodes.items())), edges, omissions)


def _shared_rows(controller: Controller, node: int, actions: list[int]) -> list[int]:
    """The `actions`, or only the first if the node moves on alike after each."""
    first, *others = (_row(controller, node * len(controller.actions) + at) for at in actions)
    alike = all(all(map(np.array_equal, first, other)) for other in others)
    return actions[:1] if alike else actions


def _row(controller: Controller, row: int) -> list[Array]:
    """A row's symbols, targets and weights."""
    moves = controller.moves
    return [part[moves.offsets[row] : moves.offsets[row + 1]] for part in moves[1:]]


def _successors(controller: Controller, row: int) -> dict[int, tuple[Move, ...]]:
    """The likely moves for each symbol that a row lists."""
    symbols, targets, weights = _row(controller, row)
    order = np.lexsort((-weights, symbols))
    kept = weights[order] >= LEAST_CHANCE
    kept[run_starts(symbols)] = True
    found: dict[int, tuple[Move, ...]] = {}
    columns = (part[order[kept]].tolist() for part in (symbols, targets, weights.round(2)))
    for symbol, target, chance in zip(*columns, strict=True):
        found[symbol] = (*found.get(symbol, ()), (target, chance))
    return found


def _is_by_hand(controller: Controller) -> bool:
    """A learned controller leaves out what cannot happen. A person leaves out what is the rest."""
    has_purpose = controller.continuing or controller.discount is not None
    return controller.observations.catch_all or not has_purpose


def _edges(
    controller: Controller, source: int | None, row: int, prefix: str, all_listed: int = 0
) -> list[Edge]:
    """`all_listed` counts the symbols that any node lists."""
    successors = _successors(controller, row)
    classes = 1 if source is None else controller.reward_classes
    symbols = len(controller.observations) * classes
    is_by_hand = _is_by_hand(controller) or (source is not None and OTHER not in successors)
    if is_by_hand and source is not None:
        all_listed = symbols
        if len(successors) < symbols:  # with no edge, the node stays the same
            successors.setdefault(OTHER, ((source, 1.0),))
    if len(set(successors.values())) == 1:
        return [Edge(source, to, [prefix + "any"], p) for to, p in next(iter(successors.values()))]
    fallback = successors.pop(OTHER, ())
    by_observation: dict[int, dict[int, tuple[Move, ...]]] = defaultdict(dict)
    for symbol, leads_to in successors.items():
        observation, reward_class = unpack(symbol, classes)
        by_observation[observation][reward_class] = leads_to
    seen: dict[Move, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    # A row lists either all that can happen, or only the exceptions to its fallback.
    lists_exceptions = fallback and (is_by_hand or fallback not in successors.values())
    for observation, by_class in by_observation.items():
        if lists_exceptions:
            by_class = dict.fromkeys(range(classes), fallback) | by_class
        for move, rewards in _by_reward(controller, by_class):
            seen[move][rewards].append(observation)

    # The fallback goes unsaid where it only serves symbols that no node has heard of.
    is_complete = source is not None and len(successors) >= all_listed
    is_idle = len(successors) == symbols
    is_idle |= is_by_hand and len(by_observation) == len(controller.observations)
    others = [] if is_idle or (is_complete and set(fallback) <= seen.keys()) else ["other"]
    reads_columns = column_view(controller)[0] is not None
    if reads_columns and len(fallback) == 1:  # the rest can be put as a condition too
        rest = np.setdiff1d(np.arange(len(controller.observations)), list(by_observation))
        whole = [*rest.tolist(), *seen[fallback[0]].get("", [])]
        words = observation_words(controller, np.array(whole))[0] if whole else ""
        if 0 < len(words) <= _LONGEST_OTHERWISE:
            seen[fallback[0]][""], others = whole, []
    edges = []
    for move in dict.fromkeys([*seen, *fallback]):
        names = [
            f"({name}){rewards}" if rewards and ", or " in name else name + rewards
            for rewards, observations in seen[move].items()
            for name in observation_words(controller, np.array(observations))
        ]
        if len(controller.observations) == 1 and all(seen[move]):  # only the reward tells
            names = [rewards.removeprefix(" with ") for rewards in seen[move]]
        if move in fallback:  # a long list says no more than that it is the rest
            names = (
                others if others and len("".join(names)) > _LONGEST_OTHERWISE else names + others
            )
        if names and reads_columns:
            names = [", or ".join(names)]
        if names:
            edges.append(Edge(source, move[0], [prefix + names[0], *names[1:]], move[1]))
    return edges


def _by_reward(
    controller: Controller, by_class: dict[int, tuple[Move, ...]]
) -> list[tuple[Move, str]]:
    """One observation's moves, each with the rewards that it needs if those make a difference."""
    if len(set(by_class.values())) == 1:
        return [(move, "") for move in next(iter(by_class.values()))]
    spans: list[list[int]] = []
    for reward_class, leads_to in by_class.items():
        if spans and spans[-1][1] == reward_class - 1 and by_class[reward_class - 1] == leads_to:
            spans[-1][1] = reward_class
        else:
            spans.append([reward_class, reward_class])
    return [
        (move, f" with {_reward_range(controller.reward_edges, low, high)}")
        for low, high in spans
        for move in by_class[low]
    ]


def _reward_range(edges: Array, low: int, high: int) -> str:
    ends = [-np.inf, *edges.tolist(), np.inf]
    return range_text("reward", ends[low], ends[high + 1], _threshold_text)


def _threshold_text(number: float) -> str:
    """Exact if that is short."""
    return text if len(text := written(number)) <= 12 else f"{number:.6g}"
