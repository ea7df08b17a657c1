"""A policy as text."""

from collections import defaultdict

import numpy as np

from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.text import shortened
from pomdp_learn.policies.policy import BeliefPolicy, Controller, Policy
from pomdp_learn.report.card import Card, Grid, card_of, entry_words
from pomdp_learn.report.graph import MOST_NODES, labelled
from pomdp_learn.report.lookup import actions_when_sure, lookup_of
from pomdp_learn.report.phrases import action_names
from pomdp_learn.report.words import counted, listed, printable

_USUAL_NODES, _USUAL_EDGES = 12, 8
_MOST_DEFINITIONS = 8
_COLUMNS_ROOM = 400


def describe(controller: Policy, whole: bool = False) -> str:
    """A policy as text: each node's action, and the node that each observation leads to.

    A policy that acts on the latest observation alone is given as rules or as a table.

    controller: any policy. Any other belief policy gets only an outline; `distil` makes a
        controller from it.
    whole: whether to give up to 200 nodes with all their edges, or every entry of a table. By
        default the text is kept short. Choices and moves with a chance under 5% are left out.
    """
    if not isinstance(controller, Policy):
        raise PomdpError("only a policy can be described, such as run.policy or load(path)")
    if (lookup := lookup_of(controller)) and whole:
        lines = [f"{seen} -> {does}" for seen, does in entry_words(controller, lookup)]
    elif lookup:
        lines = _card_lines(card_of(controller, lookup))
    elif isinstance(controller, Controller):
        lines = _graph_lines(controller, whole)
    else:
        lines = outline(controller)
    return "\n".join(map(printable, lines + definitions(controller)))


def _card_lines(card: Card) -> list[str]:
    if card.grid is None:
        return [f"{rule.when} -> {rule.does}" for rule in card.rules] + card.omissions
    legend = [f"{rule.key} = {rule.does}" for rule in card.rules]
    return [*_grid_lines(card.grid), "; ".join(legend), *card.omissions]


def outline(policy: Policy) -> list[str]:
    """What can be said in a few lines of a belief policy."""
    assert isinstance(policy, BeliefPolicy)
    uses = np.bincount(actions_when_sure(policy))
    order = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
    names = action_names(policy.actions)
    taken = [f"{names[at]} in {uses[at]:,}" for at in order]
    return [
        f"The policy keeps the odds of {counted(len(policy.vectors), 'state')}, and acts on those.",
        f"When it is sure of the state, it takes {listed(taken, 200)}.",
    ]


def column_sentences(policy: Policy) -> list[str]:
    """Which columns matter and which were ignored, if the policy reads columns."""
    if (encoder := policy.encoder) is None:
        return []
    used, ignored = (listed(names, _COLUMNS_ROOM) for names in (encoder.used, encoder.ignored))
    first = f"Columns that matter: {used}." if used else "No column was found to matter."
    return [first] + [f"Columns ignored, as they added nothing: {ignored}."] * bool(ignored)


def definitions(policy: Policy) -> list[str]:
    """What the sums of columns that its conditions name stand for."""
    found = policy.encoder.definitions if policy.encoder is not None else ()
    lines = [f"where {shortened(line, 300)}" for line in found[:_MOST_DEFINITIONS]]
    return lines + [f"and {len(found) - len(lines)} more such sums"] * (len(found) > len(lines))


def _graph_lines(controller: Controller, whole: bool) -> list[str]:
    graph, leaving = labelled(controller, MOST_NODES if whole else _USUAL_NODES), defaultdict(list)
    targets = defaultdict(list)
    for edge in graph.edges:
        words = ", ".join(edge.conditions) if whole else edge.words
        targets[edge.source, words].append(f"{edge.target}{edge.odds}")
    for (source, words), ends in targets.items():
        leaving[source].append(f"    {words} -> {', '.join(ends) if whole else listed(ends, 40)}")
    lines, most = [], None if whole else _USUAL_EDGES
    for node, does in [(None, ""), *graph.nodes.items()]:
        lines += ["start" if node is None else f"node {node}: {does}", *leaving[node][:most]]
        if most and len(leaving[node]) > most:
            lines.append(f"    and {counted(len(leaving[node]) - most, 'more edge')}")
    return lines + graph.omissions


def _grid_lines(grid: Grid) -> list[str]:
    side = max(len(grid.down), *(len(label) for label, _ in grid.rows))
    widths = [max(len(label), min(2, max(map(len, grid.columns)))) for label in grid.columns]
    return [f"{'':{side}}  {grid.across}"] + [
        f"{label:>{side}}  {' '.join(map(str.rjust, cells, widths))}"
        for label, cells in [(grid.down, grid.columns), *grid.rows]
    ]
