"""A controller as a Graphviz graph."""

import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path
from textwrap import wrap
from typing import Any

from pomdp_learn.core.archive import PathLike, replacing
from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.policies.policy import Controller, Policy
from pomdp_learn.report.card import card_of, entry_words
from pomdp_learn.report.graph import MOST_NODES, LabelledGraph, labelled
from pomdp_learn.report.lookup import lookup_of
from pomdp_learn.report.text import definitions, describe
from pomdp_learn.report.words import printable

FORMATS = "text", "dot", "svg", "png"
_USUAL_NODES = 30
_LETTERS = 32  # in a line of a label


def draw(controller: Policy, path: PathLike, form: str | None = None, whole: bool = False) -> None:
    """Write a controller as a graph, or as the text of `describe`.

    controller: a `Controller` or a lookup table; `distil` makes one from a belief policy.
    path: the file to write, ending in .txt, .dot, .gv, .svg or .png. The last two need Graphviz.
    form: "text", "dot", "svg" or "png", if the ending is not to decide.
    whole: as for `describe`.
    """
    suffix = Path(path).suffix.lower().lstrip(".")
    content = rendered(controller, form or {"txt": "text", "gv": "dot"}.get(suffix, suffix), whole)
    with replacing(path) as file:
        file.write(content)


def rendered(controller: Policy, form: str, whole: bool = False) -> bytes:
    if form not in FORMATS:
        raise unknown("picture format", form, FORMATS)
    if form == "text":
        return f"{describe(controller, whole)}\n".encode()
    source = dot_source(controller, whole).encode()
    if form == "dot":
        return source
    if (program := shutil.which("dot")) is None:
        raise PomdpError(f"{form} needs Graphviz's dot program; the text and dot formats do not")
    result = subprocess.run([program, f"-T{form}"], input=source, capture_output=True, check=False)
    if result.returncode:
        raise PomdpError(f"Graphviz failed: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout


def description(policy: Policy) -> dict[str, Any]:
    """As JSON can carry it: a controller's `nodes` and `edges`, and a lookup table's `table`."""
    graph = labelled(policy) if isinstance(policy, Controller) else LabelledGraph({}, [], [])
    table = None
    if lookup := lookup_of(policy):
        table = dict(entry_words(policy, lookup))
    return asdict(graph) | {"table": table}


def dot_source(policy: Policy, whole: bool) -> str:
    if lookup := lookup_of(policy):
        card = card_of(policy, lookup)
        remarks, lines = card.omissions, ['start [label="each observation"]']
        for index, rule in enumerate(card.rules):
            lines.append(f"n{index} [label={_quoted(rule.does)}]")
            lines.append(f"start -> n{index} [label={_quoted(*_wrapped(rule.when))}]")
    elif isinstance(policy, Controller):
        graph = labelled(policy, MOST_NODES if whole else _USUAL_NODES)
        remarks = graph.omissions
        lines = [
            f"n{node} [label={_quoted(f'{node}: {does}')}]" for node, does in graph.nodes.items()
        ]
        for edge in (edge for edge in graph.edges if edge.target in graph.nodes):
            source = "start" if edge.source is None else f"n{edge.source}"
            lines.append(f"{source} -> n{edge.target} [label={_quoted(*_wrapped(edge.label))}]")
    else:
        raise PomdpError("only a controller can be drawn; distil(policy).controller makes one")
    styles = [
        f"graph [rankdir=LR, fontname=Helvetica, label={_quoted(*remarks, *definitions(policy))}]",
        'node [shape=box, style="rounded,filled", fillcolor="#e8f0fa", fontname=Helvetica]',
        "edge [fontname=Helvetica, fontsize=10]",
        'start [shape=plaintext, style=""]',
    ]
    return "digraph controller {\n" + "".join(f"  {line}\n" for line in styles + lines) + "}\n"


def _wrapped(label: str) -> list[str]:
    return wrap(printable(label), _LETTERS, break_on_hyphens=False)


def _quoted(*lines: str) -> str:
    """A DOT string in which backslashes, quotes and entities stay plain text."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'
