"""The commands that look at a policy: `evaluate` and `show`."""

import sys
from contextlib import ExitStack
from typing import Any

import click

from pomdp_learn.cli import options
from pomdp_learn.cli.printing import (
    log_evaluation_facts,
    print_facts,
    print_json,
    print_lines,
    progress_bar,
    warn,
)
from pomdp_learn.core.errors import PomdpError

_QUICK_STATES, _QUICK_ENTRIES = 300, 100_000  # beyond which distilling is slow


@click.command()
@click.argument("policy")
@click.argument("problem", required=False)
@click.option("--log", metavar="LOG", help="Judge the policy on this log, in place of a problem.")
@click.option("--against", metavar="POLICY", help="Compare it with this one, by a paired interval.")
@options.log_reading
@options.complete
@options.continuing
@options.discount
@options.ends
@options.environment
@click.option("--steps", type=int, help="How long to simulate, where the value cannot be exact.")
@click.option("--episodes", type=int, help="How many to simulate, in place of --steps.")
@options.seed
@options.as_json
def evaluate(
    policy: str,
    problem: str | None,
    against: str | None,
    ends: tuple[str, ...],
    as_json: bool,
    **given: Any,
) -> None:
    """Give POLICY's value on PROBLEM, or on a log.

    POLICY is a file or a run folder, an action to take always, random, planner, or a JSON object
    from observations to actions, such as '{"defect": "service", "other": "run"}'.
    """
    from pomdp_learn.core.estimate import Estimate, summary_of
    from pomdp_learn.evaluation.comparison import Comparison
    from pomdp_learn.report.verdict import log_verdict
    from pomdp_learn.running.environment import model_of, opened
    from pomdp_learn.workflows import evaluating
    from pomdp_learn.workflows.rules import read_rule

    if (making := options.making(given)) and not problem:
        raise click.UsageError("--env and the names are for a PROBLEM")
    target: Any = model_of(problem, ends=ends) if problem and ends else problem
    rules = [read_rule(options.rule_in(text), target) for text in (policy, against)]
    with progress_bar("Evaluating"), ExitStack() as stack:
        if making:
            purpose = evaluating.purpose_of(rules)
            continuing = given["continuing"] or bool(purpose and purpose.continuing)
            target = stack.enter_context(opened(target, continuing, **making))
        found = evaluating.evaluate(rules[0], target, against=rules[1], **given)
    facts: list[tuple[str, Any]]
    if isinstance(found, Estimate):
        summary, facts = summary_of(found), [("value", found)]
    else:
        if isinstance(found, Comparison):
            names = _called(policy, "the rule"), _called(str(against), "the other rule")
            lines, facts = [found.sentence(*names)], _comparison_facts(found, *names)
        else:
            lines, facts = log_verdict(found), log_evaluation_facts(found)
        summary = found.summary()
        if not as_json:
            print_lines(lines)
        for message in found.warnings:
            warn(message)
    if as_json:
        print_json(summary)
    else:
        print_facts(facts)


def _called(text: str, otherwise: str) -> str:
    return otherwise if text.lstrip().startswith("{") else text


def _comparison_facts(found: Any, first: str, second: str) -> list[tuple[str, Any]]:
    sides = (first, found.policy), (second, found.against)
    return [
        *((name, getattr(side, "estimate", side) or "unknown") for name, side in sides),
        ("difference in effect", found.effect),
        ("logging policy", getattr(found.policy, "logging_policy", None)),
    ]


@click.command()
@click.argument("policy")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "dot", "svg", "png"]),
    help="By default that of --out's suffix, or text.",
)
@click.option("--out", metavar="FILE", help="Write to a file, in place of standard output.")
@click.option(
    "--nodes",
    type=click.IntRange(1),
    help="The most nodes for a controller made from alpha vectors.",
)
@click.option("--all", "whole", is_flag=True, help="Do not shorten a large policy.")
@options.problem_of_policy
@options.overwrite_file
@options.as_json
def show(
    policy: str,
    form: str | None,
    out: str | None,
    nodes: int | None,
    whole: bool,
    problem: str | None,
    overwrite: bool,
    as_json: bool,
    **making: Any,
) -> None:
    """Show POLICY as a controller or a table: text, DOT, SVG or PNG."""
    from pomdp_learn.planning.distilling import distil
    from pomdp_learn.policies.policy import BeliefPolicy
    from pomdp_learn.report.drawing import description, draw, rendered
    from pomdp_learn.report.lookup import lookup_of
    from pomdp_learn.workflows.files import load

    options.check_free(out, overwrite, policy, problem)
    with options.policy_problem(problem, making) as env:
        shown: Any = load(policy, env)
    is_table = nodes is None and lookup_of(shown) is not None
    if isinstance(shown, BeliefPolicy) and not is_table:
        states, vectors = shown.vectors.shape
        if nodes is None and (states > _QUICK_STATES or states * vectors > _QUICK_ENTRIES):
            warn("this policy is large: give --nodes N to make a controller of it", "note")
        else:
            shown, loss, _ = distil(shown, nodes)
            lost = f"this policy loses {loss} in its own model"
            warn(f"as a controller of {shown.nodes} nodes, {lost}", "note")
    elif nodes is not None and shown.nodes > nodes:
        raise PomdpError(
            f"this is already a controller, of {shown.nodes} nodes; for fewer, "
            f"learn with --set max_nodes={nodes}"
        )
    if out:
        draw(shown, out, form, whole)
    if as_json:
        print_json(description(shown))
    elif form == "png" and not out and sys.stdout.isatty():
        raise PomdpError("a PNG needs a file: give --out")
    elif not out:
        click.echo(rendered(shown, form or "text", whole), nl=False)
