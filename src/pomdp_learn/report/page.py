"""HTML from the templates: pages that need no other file, and their parts for notebooks."""

import base64
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from pomdp_learn.core.text import shortened
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.offpolicy.lacking import SUPPORT
from pomdp_learn.policies.policy import Controller, Policy
from pomdp_learn.report import words
from pomdp_learn.report.card import card_of
from pomdp_learn.report.charts import Scale, learning_curves
from pomdp_learn.report.diagram import controller_diagram, rules_diagram, states_diagram
from pomdp_learn.report.explanation import Explanation
from pomdp_learn.report.headline import unit_of
from pomdp_learn.report.layout import LINE
from pomdp_learn.report.lookup import lookup_of
from pomdp_learn.report.states import state_accounts, states_overview
from pomdp_learn.report.text import definitions, outline
from pomdp_learn.report.usage import Usage

_LONGEST_TEXT = 2000
_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
_RIGHT_TO_LEFT_WORDS = re.compile(f"{_RIGHT_TO_LEFT}+(?:[ _-]{_RIGHT_TO_LEFT}+)*")


def run_page(explanation: Explanation, title: str) -> str:
    """A run's report.html."""
    return _rendered("run.html", title=title, **_run_parts(explanation))


def failure_page(title: str, cause: str) -> str:
    """Stands in for a report that could not be made, so that no earlier one is taken for it."""
    return _rendered("failure.html", title=title, cause=cause)


def study_page(
    title: str,
    summary: Sequence[Mapping[str, Any]],
    picture: bytes,
    failures: Sequence[str],
    source: str,
) -> str:
    return _rendered(
        "study.html",
        title=title,
        summary=summary,
        picture=base64.b64encode(picture).decode(),
        failures=failures,
        source=source.expandtabs(4).splitlines(),
    )


def run_fragment(explanation: Explanation, whole: bool) -> str:
    """The report's first screen, or the `whole` of it."""
    return _rendered(
        "fragment.html", parts=["first", *["details"] * whole], **_run_parts(explanation)
    )


def policy_fragment(policy: Policy) -> str:
    return _rendered("fragment.html", parts=["policy"], picture=_picture(policy, None, None))


def model_fragment(model: HiddenModel) -> str:
    states = state_accounts(model)
    overview = states_overview(model, states)
    return _rendered("fragment.html", parts=["states"], states=states, overview=overview)


def _run_parts(explanation: Explanation) -> dict[str, Any]:
    found, policy, model = explanation.findings, explanation.policy, explanation.model
    values = [
        ("This policy", found.estimate),
        ("This policy, in the problem's own model", found.true_value),
        ("The decisions in the log" if found.is_log else "Acting at random", found.baseline),
        ("The best without memory", None if explanation.lookup else found.memoryless),
    ]
    return {
        "run": explanation,
        "found": found,
        "evidence": found.evidence,
        "unit": unit_of(policy),
        "values": [(name, value) for name, value in values if value],
        "picture": _picture(policy, model, explanation.usage),
        "states": explanation.states,
        "overview": model and states_overview(model, explanation.states),
        "curves": learning_curves(found.curve, policy.continuing),
    }


def _picture(policy: Policy, model: HiddenModel | None, usage: Usage | None) -> dict[str, Any]:
    """A card, a diagram, or else only `notes`."""
    card = diagram = None
    if lookup := lookup_of(policy):
        card = card_of(policy, lookup)
        notes, diagram = card.omissions, rules_diagram(card)
    elif isinstance(policy, Controller):
        notes = (diagram := controller_diagram(policy, usage)).omissions
    elif model and usage:
        notes = (diagram := states_diagram(model, usage)).omissions
    else:
        notes = outline(policy)
    return {"card": card, "diagram": diagram, "notes": notes, "definitions": definitions(policy)}


def _rendered(template: str, **content: Any) -> str:
    return _environment().get_template(template).render(content)


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("pomdp_learn.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = words.cell_text, words.counted, words.figures_of, words.number, words.percent
    environment.filters |= {function.__name__: function for function in (*filters, zip)}
    environment.globals |= {"Scale": Scale, "LINE": LINE, "SUPPORT": SUPPORT}
    return environment


def _as_text(value: Any) -> Any:
    """Text with its control characters spelled out, and its right-to-left words isolated, so that
    a label cannot reorder the figures around it. Escaping comes after this."""
    if type(value) is not str:
        return value
    return _RIGHT_TO_LEFT_WORDS.sub(
        "\u2067\\g<0>\u2069", words.printable(shortened(value, _LONGEST_TEXT))
    )
