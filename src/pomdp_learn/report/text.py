"""A controller as text."""

from pomdp_learn.core.errors import PomdpError
from pomdp_learn.policies.policy import Controller, Policy
from pomdp_learn.report.graph import labelled
from pomdp_learn.report.words import printable


def describe(controller: Policy) -> str:
    """A controller as text: each node's action, and the node that each observation leads to.

    controller: a `Controller`; `distil` makes one from a belief policy. The first 200 nodes are
        shown, without choices and moves whose chance is under 5%.
    """
    graph = labelled(as_controller(controller))
    lines = []
    for node, heading in [
        (None, "start"),
        *((node, f"node {node}: {does}") for node, does in graph.nodes.items()),
    ]:
        lines.append(heading)
        lines += [
            f"    {edge.label} -> {edge.target}" for edge in graph.edges if edge.source == node
        ]
    return "\n".join(map(printable, lines + graph.omissions))


def as_controller(policy: Policy) -> Controller:
    if not isinstance(policy, Controller):
        raise PomdpError("only a controller can be shown; distil(policy).controller makes one")
    return policy
