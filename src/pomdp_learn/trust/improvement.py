"""Choosing the policy that a log can best vouch for."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from pomdp_learn.core.estimate import Estimate
from pomdp_learn.policies.policy import Policy
from pomdp_learn.trust.judge import Appraisal
from pomdp_learn.trust.review import Review

REPLANS = 3
"""The resamples from which a costly plan is remade, to measure its optimism."""

Choice = TypeVar("Choice")
Data = TypeVar("Data")


class Proposal(NamedTuple):
    """A policy, and a function that measures how much the log that chose it flatters it."""

    policy: Policy
    optimism: Callable[[], float] = float


def safest(
    review: Review,
    proposals: Sequence[Proposal],
    by_encoder: Callable[[Appraisal], float] = lambda _: 0.0,
) -> Appraisal:
    """The proposal with the best prospect of a gain over the logger's copy, less its optimism.

    If none has any, the answer is that copy. `by_encoder` gives any optimism that the proposals
    owe to the choice of their symbols.
    """
    judge = review.judge
    assert judge
    ranked, usual_doubt = [], review.confounding(review.copy)
    for found, proposal in zip(
        map(judge.appraise, (p.policy for p in proposals)), proposals, strict=True
    ):
        if not (judge.objection(found) or review.ventures(found)):
            doubt = max(review.confounding(found) - usual_doubt, 0)
            difference = judge.difference(found, review.copy).reaching_down(doubt)
            ranked.append((prospect(difference), found, proposal))
    best, chosen = 0.0, review.copy
    weighed: list[float] = []  # a policy that is proposed twice gets no second chance
    for gain, found, proposal in sorted(ranked, key=lambda entry: -entry[0]):
        if gain > best and not np.isclose(found.value, weighed, 1e-9, 0).any():
            weighed.append(found.value)
            optimism = min(proposal.optimism() + by_encoder(found), judge.most_optimism(found))
            if gain - optimism > best:
                best, chosen = gain - optimism, found.flattered_by(optimism)
    return chosen


def prospect(estimate: Estimate) -> float:
    """What choices go by: half way from the value down to its lower bound."""
    return (estimate.value + estimate.interval[0]) / 2


def optimism_of(
    policy: Choice,
    whole: Data,
    resamples: Sequence[Data],
    remake: Callable[[Data], Choice],
    value: Callable[[Choice, Data], float],
) -> float:
    """How much a policy is flattered by the data that chose it.

    A policy remade from a resample is flattered by that resample, and the whole data shows by how
    much (Efron, "Estimating the error rate of a prediction rule"). A resample holds the data's
    noise as well as its own, so where noise decides, that shows only 1 / sqrt(2) of the whole.
    The policy's own change is taken off: its mean is 0, and it cancels most of the noise.
    """
    excess = []
    for resample in resamples:
        remade = remake(resample)
        changes = [value(one, resample) - value(one, whole) for one in (remade, policy)]
        excess.append(changes[0] - changes[1])
    return math.sqrt(2) * max(float(np.mean(excess)), 0)
