"""A run's result for someone who has to decide whether to use it."""

from typing import NamedTuple

from pomdp_learn.core.estimate import Estimate
from pomdp_learn.policies.policy import Policy
from pomdp_learn.report.findings import Findings
from pomdp_learn.report.verdict import ADVICE, beats_chance, remarks
from pomdp_learn.report.words import figures_of

_TITLES = {
    "better": ("Better than what you do now", "good"),
    "promising": ("Promising, but not yet shown to be better", "unsure"),
    "not shown": ("Not shown to be better than what you do now", "unsure"),
    "worse": ("Worse than what you do now", "bad"),
}


class Headline(NamedTuple):
    """`mood` is "good", "unsure" or "bad"."""

    title: str
    mood: str
    sentences: list[str]


def headline(found: Findings, policy: Policy) -> Headline:
    unit = unit_of(policy)
    return _of_log(found, unit) if found.is_log else _of_acting(found, unit)


def unit_of(policy: Policy) -> str:
    return "per step" if policy.continuing else "per episode"


def with_range(estimate: Estimate, unit: str = "") -> str:
    """Such as `15.9 per episode (90% likely between 12.2 and 19)`."""
    value, low, high = figures_of(estimate)
    return f"{value} {unit}".strip() + f" (90% likely between {low} and {high})" * (low != high)


def _of_log(found: Findings, unit: str) -> Headline:
    if found.verdict is None:
        worth = f"The policy is worth {with_range(found.estimate, unit)}." if found.estimate else ""
        how = "Release 0.1.0 gave none. For one, evaluate the policy on its log."
        return Headline("No verdict", "unsure", [how, worth] if worth else [how])
    if found.gain is None:
        sentences = ["The log cannot say what this policy would earn."]
    else:
        gain = with_range(found.gain, unit)
        sentences = [f"Compared with the decisions in the log, this policy gains {gain}."]
    sentences += filter(None, [found.basis])
    sentences += remarks(found.copies_logger, found.actions_matter, found.against_constant)
    verdict = found.verdict if found.verdict in _TITLES else "not shown"
    return Headline(*_TITLES[verdict], [*sentences, *filter(None, [ADVICE[verdict]])])


def _of_acting(found: Findings, unit: str) -> Headline:
    true, chance = found.true_value, found.baseline
    known = [f"In the problem's own model, it earns {with_range(true, unit)}."] if true else []
    if found.estimate is None:
        thin = "This much experience cannot say what the policy is worth."
        return Headline("Not ready to use", "unsure", [thin, *known])
    sentences = [f"By experience, the policy earns {with_range(found.estimate, unit)}.", *known]
    if chance is None:
        return Headline(
            f"A policy worth about {figures_of(found.estimate)[0]} {unit}", "unsure", sentences
        )
    if beats_chance(found.estimate, chance):
        sentences.append(f"Acting at random earns {figures_of(chance)[0]}.")
        return Headline("Better than acting at random", "good", sentences)
    sentences.append(f"Acting at random earns {with_range(chance)}.")
    return Headline("Not shown to be better than acting at random", "unsure", sentences)
