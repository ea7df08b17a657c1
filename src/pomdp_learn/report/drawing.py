"""A controller as a Graphviz graph."""

import shutil
import subprocess
from pathlib import Path

from pomdp_learn.core.archive import PathLike, replacing
from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.policies.policy import Policy
from pomdp_learn.report.graph import labelled
from pomdp_learn.report.text import as_controller, describe
from pomdp_learn.report.words import printable

FORMATS = "text", "dot", "svg", "png"
_CONDITIONS_SHOWN = 6


def draw(controller: Policy, path: PathLike, form: str | None = None) -> None:
    """Write a controller as a graph, or as the text of `describe`.

    controller: a `Controller`; `distil` makes one from a belief policy.
    path: the file to write, ending in .txt, .dot, .gv, .svg or .png. The last two need Graphviz.
    form: "text", "dot", "svg" or "png", if the ending is not to decide.
    """
    suffix = Path(path).suffix.lower().lstrip(".")
    content = rendered(controller, form or {"txt": "text", "gv": "dot"}.get(suffix, suffix))
    with replacing(path) as file:
        file.write(content)


def rendered(controller: Policy, form: str) -> bytes:
    if form not in FORMATS:
        raise unknown("picture format", form, FORMATS)
    if form == "text":
        return f"{describe(controller)}\n".encode()
    source = dot_source(controller).encode()
    if form == "dot":
        return source
    if (program := shutil.which("dot")) is None:
        raise PomdpError(f"{form} needs Graphviz's dot program; the text and dot formats do not")
    result = subprocess.run([program, f"-T{form}"], input=source, capture_output=True, check=False)
    if result.returncode:
        raise PomdpError(f"Graphviz failed: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout


def dot_source(controller: Policy) -> str:
    graph = labelled(as_controller(controller))
    lines = [
        f"graph [rankdir=LR, fontname=Helvetica, label={_quoted(*graph.omissions)}]",
        'node [shape=box, style="rounded,filled", fillcolor="#e8f0fa", fontname=Helvetica]',
        "edge [fontname=Helvetica, fontsize=10]",
        'start [shape=plaintext, style=""]',
        *(f"n{node} [label={_quoted(f'{node}: {does}')}]" for node, does in graph.nodes.items()),
    ]
    for edge in graph.edges:
        if edge.target in graph.nodes:
            words = edge.conditions[:_CONDITIONS_SHOWN]
            if len(edge.conditions) > len(words):
                words.append(f"and {len(edge.conditions) - len(words)} more")
            if edge.chance < 0.995:
                words.append(f"({edge.chance:.0%})")
            source = "start" if edge.source is None else f"n{edge.source}"
            lines.append(f"{source} -> n{edge.target} [label={_quoted(*words)}]")
    return "digraph controller {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _quoted(*lines: str) -> str:
    """A DOT string in which backslashes, quotes and entities stay plain text."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'
