"""Choosing the policy that a log can best vouch for."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pomdp_learn.inference.ensemble import Member
from pomdp_learn.policies.policy import Policy
from pomdp_learn.trust.judge import Appraisal, Judge
from pomdp_learn.trust.review import Review

_REFITS = 3


class Proposal(NamedTuple):
    """A policy, and how to make it again from a member of the ensemble, if that can be done."""

    policy: Policy
    remake: Callable[[Member], Policy] | None = None


def safest(review: Review, proposals: Sequence[Proposal]) -> tuple[Appraisal, float]:
    """The proposal whose gain over the logger's copy has the highest lower bound, with its optimism.

    If none is shown to gain, the answer is that copy.
    """
    judge = review.judge
    assert judge
    ranked = []
    for proposal in proposals:
        if not judge.objection(found := judge.appraise(proposal.policy)):
            ranked.append((judge.difference(found, review.copy).interval[0], found, proposal))
    best, chosen = 0.0, (review.copy, 0.0)
    for least, found, proposal in sorted(ranked, key=lambda entry: -entry[0]):
        if least > best:
            optimism = optimism_of(judge, proposal, found)
            if least - optimism > best:
                best, chosen = least - optimism, (found, optimism)
    return chosen


def optimism_of(judge: Judge, proposal: Proposal, found: Appraisal) -> float:
    """How much a policy is flattered by the data that chose it.

    A policy remade from a resample is flattered by that resample, and the real data shows by how
    much (Efron, "Estimating the error rate of a prediction rule"). A resample holds the data's
    noise as well as its own, so where noise decides, that shows only 1 / sqrt(2) of the whole.
    """
    if proposal.remake is None:
        return 0.0
    plain = [pair for pair in zip(judge.members, found.samples, strict=True) if not pair[0].richer]
    excess = []
    for member, sample in plain[:_REFITS]:
        remade = proposal.remake(member)
        flattery = judge.value_in(remade, member.model) - judge.value_in(remade, judge.model)
        excess.append(flattery - (sample - found.value))
    return math.sqrt(2) * max(float(np.mean(excess)), 0)
