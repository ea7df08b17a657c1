"""Keeping an RPR that was fitted to a log within what that log can vouch for."""

import functools
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.core.errors import LimitError
from pomdp_learn.data.experience import episode_starts
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.learners.base import Conclusion, Experience
from pomdp_learn.policies.policy import Controller
from pomdp_learn.policies.task import Task
from pomdp_learn.trust.guarding import guarded
from pomdp_learn.trust.improvement import Proposal, optimism_of, safest
from pomdp_learn.trust.review import Review

_REFITS = 2


def vouched(
    fit: Callable[[Array], Controller], policy: Controller, steps: Array, task: Task
) -> Conclusion:
    """The policy, the same without its unsupported actions, or a copy of the logger: whichever is
    safest. `fit` makes such a policy from steps, to measure how much they flatter it."""
    review = Review.of(steps, task)
    if (judge := review.judge) is None:
        warning = f"nothing checked the policy, as the log has no model ({review.refused})"
        return Conclusion(policy, warnings=(warning,), held_out=review.evaluation(policy, None))
    starts = episode_starts(steps)
    weights = {member.model: member.weights for member in judge.members if not member.richer}

    @functools.cache
    def refit(model: HiddenModel) -> Controller:
        copies = np.ceil(weights[model][judge.block[starts]] - 1 / 2).astype(np.int64)
        lengths = np.diff(np.r_[starts, len(steps)])
        chosen = spans(np.repeat(starts, copies), np.repeat(lengths, copies))
        return fit(review.steps[chosen] if len(chosen) else review.steps)

    def optimism() -> float:
        return optimism_of(policy, judge.model, list(weights)[:_REFITS], refit, judge.value_in)

    proposals = [Proposal(policy, optimism)]
    with suppress(LimitError):
        proposals.append(Proposal(guarded(policy, review.logger.guard), optimism))
    found = safest(review, proposals)
    evaluation = review.evaluation(found.policy, found)
    details = {"copies_logger": found is review.copy}
    return Conclusion(
        found.policy,
        evaluation.estimate,
        details=details,
        warnings=evaluation.warnings,
        held_out=evaluation,
        experience=Experience(review.steps, task.masks, judge.horizon),
    )
