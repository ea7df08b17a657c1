"""A controller's nodes and edges as JSON, by names."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import Alphabet, name_of, plain
from pomdp_learn.data.symbols import unpack
from pomdp_learn.formats.conditions import OTHERWISE, quoted, reward_test
from pomdp_learn.formats.json_parts import Part
from pomdp_learn.formats.vocabulary import Vocabulary
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.policy import Controller

_ROUNDING = 1e-5

Lines = dict[str, Part]
"""Edges as they were written: each condition in order, with its node or probabilities."""


class Node(NamedTuple):
    """`next` follows its own actions, but for those that have lines of their own in `after`."""

    action: Part
    next: Lines
    after: dict[str, tuple[Part, Lines]]


class Graph(NamedTuple):
    """A controller as it was written. In a graph of `rules`, the start has the nodes' own lines."""

    start: Lines
    nodes: dict[str, Node]
    rules: bool = False

    @classmethod
    def of_nodes(cls, start: Part | None, listed: Part) -> "Graph":
        """A lone node needs no `start`, and no "next"."""
        entries, nodes = listed.entries(), {}
        if not entries:
            raise listed.error("a controller needs at least one node")
        limits.check_limit("nodes", len(entries), limits.NODES)
        for name, part in entries.items():
            fields = part.fields(["action", "next"][: len(entries)], ["next", "after"])
            after = fields["after"].entries() if "after" in fields else {}
            nodes[name] = Node(
                fields["action"],
                _lines(fields.get("next", Part({}))),
                {key: (Part(key, edges.place), _lines(edges)) for key, edges in after.items()},
            )
        return cls(_lines(start or Part(next(iter(entries)))), nodes)

    @classmethod
    def of_rules(cls, rules: Part) -> "Graph":
        """A node for each distinct choice of action, and the same edges out of all of them."""
        choices = _lines(rules)
        lines = {text: Part(repr(part.value), part.place) for text, part in choices.items()}
        nodes = {repr(part.value): Node(part, lines, {}) for part in choices.values()}
        return cls(lines, nodes, rules=True)

    def conditions(self) -> dict[str, Part]:
        """Each one, with the first place where it stands."""
        every = [self.start]
        for node in () if self.rules else self.nodes.values():
            every += [node.next, *(lines for _, lines in node.after.values())]
        found: dict[str, Part] = {}
        for lines in every:
            found |= {text: part for text, part in lines.items() if text not in found}
        found.pop(OTHERWISE, None)
        return found

    def actions(self) -> Alphabet:
        """Those that it names, for a file that does not list them."""
        values: dict[str, Any] = {}
        for node in self.nodes.values():
            for part in (*(name for name, _ in _probabilities(node.action)), *node.after):
                with node.action.blamed():
                    value = plain(part.value if isinstance(part, Part) else part)
                values.setdefault(name_of(value), value)
        return Alphabet.of(values.values(), open_ended=True)

    def controller(self, actions: Alphabet, words: Vocabulary, **purpose: Any) -> Controller:
        numbers = {name: at for at, name in enumerate(self.nodes)}
        limits.check_limit("node-action pairs", len(numbers) * len(actions), limits.TABLE_ENTRIES)
        choices, start_row = np.zeros((len(numbers), len(actions))), len(numbers) * len(actions)
        start = {
            text: part
            for text, part in self.start.items()
            if not (self.rules and text != OTHERWISE and words.needs_reward(text))
        }
        groups = [(start_row, *_moves(start, words, numbers, at_start=True))]
        size, shared = 0, _moves(self.start, words, numbers) if self.rules else None
        for at, node in enumerate(self.nodes.values()):
            for name, chance in _probabilities(node.action):
                choices[at, _action(name, actions)] += chance
            usual = shared or _moves(node.next, words, numbers)
            rows = dict.fromkeys(np.flatnonzero(choices[at]).tolist(), usual)
            for name, lines in node.after.values():
                rows[_action(name, actions)] = _moves(lines, words, numbers)
            groups += [(at * len(actions) + action, *moves) for action, moves in rows.items()]
            size += sum(len(moves[0]) for moves in rows.values())
            limits.check_limit("edges", size, limits.TABLE_ENTRIES)
        return Controller(
            actions=actions,
            observations=words.observations,
            encoder=words.encoder,
            reward_edges=words.reward_edges,
            moves=build_moves(start_row, *groups),
            choices=choices,
            **purpose,
        )


def _lines(part: Part) -> Lines:
    if isinstance(part.value, dict):
        return part.entries()
    return {OTHERWISE: part}


def _probabilities(part: Part) -> list[tuple[Part, float]]:
    """One name for certain, or names with probabilities that sum to 1."""
    if not isinstance(part.value, dict):
        if part.value is None:
            raise part.error("expected a name, or names with their probabilities, not null")
        return [(part, 1.0)]
    found = [
        (Part(name, chance.place), chance.number(0, 1 + 1e-6))
        for name, chance in part.entries().items()
    ]
    if abs((total := sum(chance for _, chance in found)) - 1) > _ROUNDING:
        raise part.error(f"the probabilities sum to {total:.8g}, not 1")
    return found


def _action(name: Part, actions: Alphabet) -> int:
    """Text is a name before it is a value, since a name is what gets written."""
    if isinstance(name.value, str) and name.value in actions.names:
        return actions.names.index(name.value)
    with name.blamed():
        return actions.index(name.value, "action")


def _moves(
    lines: Lines, words: Vocabulary, nodes: dict[str, int], at_start: bool = False
) -> tuple[Array, Array, Array]:
    """Symbols, targets and probabilities. A symbol goes by the first condition that it meets."""
    taken: set[int] = set()
    moves = []
    for text, part in lines.items():
        symbols = [OTHER]
        if text != OTHERWISE:
            if at_start and words.needs_reward(text):
                raise part.error("there is no reward yet at the start")
            meeting = words.symbols(text, at_start).tolist()
            if not (symbols := [symbol for symbol in meeting if symbol not in taken]):
                cause = ": earlier lines take all its cases, so put it first" if meeting else ""
                raise part.error(f"this condition can never apply{cause}")
        taken.update(symbols)
        for name, chance in _probabilities(part):
            target = name.among("node", nodes)
            moves += [(symbol, target, chance) for symbol in symbols]
    table = np.array(moves).reshape(-1, 3)
    return table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2]


def graph_json(controller: Controller) -> dict[str, Any]:
    """The keys "start" and "nodes", and "reward_thresholds" if their conditions omit any."""
    writer, actions, nodes = _Writer(controller), controller.actions.names, {}
    for node, probabilities in enumerate(controller.choices.tolist()):
        rows = [writer.edges(node * len(actions) + action) for action in range(len(actions))]
        usual = rows[int(np.argmax(probabilities))]
        after = {
            name: edges
            for name, edges, chance in zip(actions, rows, probabilities, strict=True)
            if edges != (usual if chance else {})
        }
        action = _choice([pair for pair in zip(actions, probabilities, strict=True) if pair[1]])
        nodes[_node(node)] = {
            "action": action,
            "next": usual,
            **({"after": after} if after else {}),
        }
    found = {"start": writer.edges(controller.moves.start_row), "nodes": nodes}
    edges = controller.reward_edges.tolist()
    return found if writer.mentioned >= set(edges) else {"reward_thresholds": edges, **found}


class _Writer:
    def __init__(self, controller: Controller) -> None:
        self._moves, self.mentioned = controller.moves, set[float]()
        self._ends = [-np.inf, *controller.reward_edges.tolist(), np.inf]
        # An encoder's symbols are named by their conditions, which read best as they are.
        self._names = [
            name
            if controller.encoder and "reward" not in name and "'" not in name
            else quoted(name)
            for name in controller.observations.names
        ]
        if controller.observations.catch_all:
            named = ", ".join(self._names[:-1])
            self._names[-1] = named and f"observation not in {{{named}}}"

    def edges(self, row: int) -> Any:
        moves = self._moves
        own = slice(moves.offsets[row], moves.offsets[row + 1])
        listed = zip(*(part[own].tolist() for part in moves[1:]), strict=True)
        outcomes = {
            symbol: _choice([(_node(target), chance) for _, target, chance in group])
            for symbol, group in groupby(listed, lambda move: move[0])
        }
        other = outcomes.pop(OTHER, None)
        if not outcomes and isinstance(other, str):
            return other
        lines = dict(
            self._conditions(outcomes, 1 if row == moves.start_row else len(self._ends) - 1)
        )
        return lines if other is None else lines | {OTHERWISE: other}

    def _conditions(self, outcomes: dict[int, Any], classes: int) -> Iterator[tuple[str, Any]]:
        """One for each run of an observation's reward classes that lead the same way."""
        places = [(*unpack(symbol, classes), outcome) for symbol, outcome in outcomes.items()]
        runs = groupby(enumerate(places), lambda at: (at[1][0], at[1][1] - at[0], at[1][2]))
        for (observation, _, outcome), run in runs:
            covered = [place[1] for _, place in run]
            tests = [self._names[observation]]
            if len(covered) < classes:
                ends = self._ends[covered[0]], self._ends[covered[-1] + 1]
                self.mentioned.update(ends)
                tests.append(reward_test(*ends))
            yield " and ".join(filter(None, tests)), outcome


def _node(number: int) -> str:
    return f"node {number}"


def _choice(probabilities: list[tuple[str, float]]) -> Any:
    return (
        probabilities[0][0]
        if len(probabilities) == 1 and probabilities[0][1] == 1
        else dict(probabilities)
    )
