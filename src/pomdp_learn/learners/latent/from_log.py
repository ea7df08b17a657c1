"""The policy to hand over when experience is another policy's log."""

from contextlib import suppress
from dataclasses import replace

from pomdp_learn.core.errors import LimitError
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.experience import reward_span
from pomdp_learn.inference.clones.model import ClonedModel
from pomdp_learn.inference.hidden_model import HiddenModel, novelty
from pomdp_learn.learners.base import Conclusion
from pomdp_learn.learners.latent.crossfitting import CrossFit
from pomdp_learn.learners.latent.refit import Refit
from pomdp_learn.planning.extraction import Extraction
from pomdp_learn.policies.policy import BeliefPolicy, Policy
from pomdp_learn.trust.improvement import REPLANS, Proposal, optimism_of, safest
from pomdp_learn.trust.judge import Judge
from pomdp_learn.trust.logger import Logger
from pomdp_learn.trust.review import Review

_CHEAP_STATES = 12  # a small model is replanned more often


def from_log(refit: Refit) -> Conclusion:
    """Of a plan and copies of the logger, the one that the log can best vouch for."""
    planner, settings, steps = refit.planner, refit.settings, refit.steps
    logger = Logger.of(steps, planner.model.task, settings.rewards_visible)
    review = Review.by(planner.model, refit.data, steps, planner.horizon, logger, planner.rng)
    judge = review.judge
    assert judge
    own, found = _planned(refit, judge, logger), None
    by_encoder = CrossFit(refit, judge).optimism if planner.thorough else lambda _: 0.0
    if settings.cautious:
        found = safest(review, [own, *map(Proposal, logger.without_noise())], by_encoder)
    if not found or getattr(found.policy, "nodes", UNLIMITED) > (settings.max_nodes or UNLIMITED):
        found = judge.appraise(own.policy)
        found = found.flattered_by(own.optimism() + by_encoder(found))
    evaluation = review.evaluation(found.policy, found)
    conclusion = refit.conclusion(judge, found.policy, evaluation.estimate, evaluation.warnings)
    conclusion.details["copies_logger"] = found is review.copy
    return replace(conclusion, held_out=evaluation)


def _planned(refit: Refit, judge: Judge, logger: Logger) -> Proposal:
    """The best policy in the hidden model, among those that the logger's guard allows."""

    def plan(model: HiddenModel) -> Policy:
        planner = replace(
            refit.planner, model=model, thorough=refit.planner.thorough and model is judge.model
        )
        if not refit.settings.cautious:
            return planner.best(0 * model.rewards)
        caution = -reward_span(refit.steps) * novelty(model.visits)
        if isinstance(model, ClonedModel) and not logger.has_memory:  # its states know the guard's
            forbidden = ~logger.permitted[logger.contexts.starts(model.shows)]
            return planner.best(
                caution - forbidden * reward_span(refit.steps) / (1 - planner.dynamics.discount)
            )
        with suppress(LimitError):  # without the guard, the review still checks its support
            return planner.best(caution, logger.guard)
        return planner.best(caution)

    def replan(model: HiddenModel) -> Policy:
        policy = plan(model)
        if (
            isinstance(model, ClonedModel)
            or model.availability
            or not isinstance(policy, BeliefPolicy)
        ):
            return policy
        return Extraction(policy, policy.dynamics()).controller(0.0)

    policy = refit.readable(plan(judge.model))
    plain = [member.model for member in judge.members if not member.richer]
    others = plain[: max(REPLANS, _CHEAP_STATES // judge.model.size)]
    return Proposal(
        policy, lambda: optimism_of(policy, judge.model, others, replan, judge.value_in)
    )
