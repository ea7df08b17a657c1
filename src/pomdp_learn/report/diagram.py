"""What a page draws of a policy: its nodes, its rules, or the states that it tracks."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from textwrap import wrap
from typing import NamedTuple

import numpy as np

from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.policies.policy import Controller
from pomdp_learn.report.card import Card
from pomdp_learn.report.graph import labelled
from pomdp_learn.report.layout import Arrow, Place, arrange
from pomdp_learn.report.phrases import action_names
from pomdp_learn.report.usage import Usage
from pomdp_learn.report.words import percent, printable

_MOST_BOXES, _LEAST_BOXES, _ARROWS_A_BOX = 8, 3, 3
_WIDEST, _TALLEST = 760, 600
_STRETCH = 1.3  # of those, for the sake of showing the whole
_LETTERS, _LINES = 26, 3
_MOST_RULES = 4
_LEAST_FLOW = 0.1  # of what leaves a state


class Box(NamedTuple):
    """The first `title_lines` of its place's lines name its likeliest `action`."""

    place: Place
    title_lines: int
    action: int


@dataclass(frozen=True)
class Diagram:
    start: Place
    boxes: list[Box]
    arrows: list[Arrow]
    width: int
    height: int
    omissions: list[str]


def controller_diagram(controller: Controller, usage: Usage | None) -> Diagram:
    """The busiest nodes by `usage`, or without it the first."""
    links = usage.links if usage else None
    shares = usage.beliefs.sum(axis=1) if usage and usage.beliefs is not None else None
    busiest = None if shares is None else np.argsort(-shares, kind="stable").tolist()

    def weight(source: int | None, target: int) -> float:
        if shares is None or links is None:
            return 0.0
        return float(1e-3 * shares[target] if source is None else links[source, target])

    def drawn(count: int) -> Diagram:
        graph = labelled(controller, count, busiest)
        boxes = {
            node: _box(does, f"node {node}", int(controller.choices[node].argmax()))
            for node, does in graph.nodes.items()
        }
        labels = defaultdict(list)
        for edge in graph.edges:
            if edge.target in boxes:
                labels[edge.source, edge.target].append(edge.label)
        # One arrow from the start, to the busiest node that it leads to, comes first.
        pairs = sorted(labels, key=lambda pair: -weight(*pair))
        first = [pair for pair in pairs if pair[0] is None][:1]
        pairs = first + [pair for pair in pairs if pair not in first]
        kept = {pair: "; ".join(labels[pair]) for pair in pairs[: _ARROWS_A_BOX * (count + 1)]}
        omissions = graph.omissions + ["Some arrows are left out."] * (len(kept) < len(pairs))
        return _laid_out(boxes, kept, omissions)

    return _largest_that_fits(drawn, controller.nodes)


def states_diagram(model: HiddenModel, usage: Usage) -> Diagram:
    """A belief policy's usual action in each of its busiest states, and the usual ways on."""
    shares, names = usage.actions.sum(axis=1), action_names(model.task.actions)
    busiest = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]

    def drawn(count: int) -> Diagram:
        states = busiest[:count].tolist()
        usual = {state: int(usage.actions[state].argmax()) for state in states}
        boxes = {state: _box(names[at], model.states[state], at) for state, at in usual.items()}
        flows = usage.moves[states][:, states].toarray() / shares[states, None]
        labels: dict[tuple[int | None, int], str] = {
            (None, state): percent(usage.starts[state])
            for state in states
            if usage.starts[state] >= _LEAST_FLOW
        }
        for source, target in np.argwhere(flows >= _LEAST_FLOW).tolist():
            labels[states[source], states[target]] = percent(flows[source, target])
        omissions = ["Each box has a hidden state and the policy's usual action there."]
        omissions.append("Arrows give the likelier next states.")
        if count < len(shares):
            omissions.append(f"Only the busiest {count} of {len(shares):,} states are shown.")
        return _laid_out(boxes, labels, omissions)

    return _largest_that_fits(drawn, len(busiest))


def rules_diagram(card: Card) -> Diagram | None:
    """A box for each of a table's rules, if they are few and short."""
    rules = dict(enumerate(card.rules))
    if (
        card.grid
        or not 1 < len(rules) <= _MOST_RULES
        or any(len(r.when) > 2 * _LETTERS for r in card.rules)
    ):
        return None
    boxes = {index: _box(rule.does, "", rule.action) for index, rule in rules.items()}
    return _laid_out(
        boxes, {(None, at): rule.when for at, rule in rules.items()}, card.omissions, "every step"
    )


def _largest_that_fits(drawn: Callable[[int], Diagram], boxes: int) -> Diagram:
    count = min(boxes, _MOST_BOXES)
    while True:
        diagram = drawn(count)
        size = max(diagram.width / _WIDEST, diagram.height / _TALLEST)
        if count <= _LEAST_BOXES or size <= (_STRETCH if count == boxes else 1):
            return diagram
        count -= 1


def _laid_out(
    boxes: dict[int, Box],
    labels: dict[tuple[int | None, int], str],
    omissions: list[str],
    start_words: str = "start",
) -> Diagram:
    """`labels` is by (source, target), and a source of None is the start."""
    start, arrows = Place.label([start_words] * any(source is None for source, _ in labels)), []
    for (source, target), words in labels.items():
        lines = [] if source is None and words in ("any", "100%") else _lines(words)
        origin = start if source is None else boxes[source].place
        arrows.append(Arrow(origin, boxes[target].place, Place.label(lines)))
    size = arrange(start, [box.place for box in boxes.values()], arrows)
    return Diagram(start, list(boxes.values()), arrows, *size, omissions)


def _box(title: str, caption: str, action: int) -> Box:
    lines = _lines(title)
    return Box(Place.box(lines, _lines(caption)), len(lines), action)


def _lines(words: str) -> list[str]:
    """Wrapped, but not inside a comparison. NULs, which `printable` text lacks, hold those."""
    held = re.sub(" ([<>!]?=|[<>]) ", "\0\\1\0", printable(words))
    lines = wrap(held, _LETTERS, max_lines=_LINES, placeholder="...", break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]
