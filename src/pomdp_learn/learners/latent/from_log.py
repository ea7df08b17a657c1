"""The policy to hand over when experience is another policy's log."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pomdp_learn.core.errors import LimitError
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.experience import reward_span
from pomdp_learn.inference.clones.model import ClonedModel
from pomdp_learn.inference.hidden_model import novelty
from pomdp_learn.learners.base import Conclusion
from pomdp_learn.learners.cloning.clone import BehaviourClone
from pomdp_learn.learners.latent.refit import Refit
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.improvement import CLONE, Fitted, choose
from pomdp_learn.policies.policy import Policy

_PLAN = "plan"


def from_log(refit: Refit, data: Dataset, refitted: Callable[[Dataset], Refit]) -> Conclusion:
    """Of a plan and clones of the behaviour policy, the one with the best evidence.

    `refit` is of all the `data`, and `refitted` makes another, from nothing, of any part of it.
    """
    settings, most = refit.settings, refit.settings.max_nodes or UNLIMITED

    def fit(part: Dataset) -> Fitted:
        own = refitted(part)
        return Fitted(_proposed(own), lambda other: [own.judge(part, other)])

    policies = {
        name: policy
        for name, policy in _proposed(refit).items()
        if name == _PLAN or getattr(policy, "nodes", 0) <= most
    }
    if settings.max_nodes:  # or a controller acts as its plan does, and can be made afterwards
        policies[_PLAN] = refit.readable(policies[_PLAN])
    name, policy, evaluation = choose(data, policies, fit, with_constants=settings.cautious)
    conclusion = refit.conclusion(
        data, refit.readable(policy), evaluation.estimate, evaluation.warnings
    )
    conclusion.details["copies_logger"] = name == CLONE
    return replace(conclusion, held_out=evaluation)


def _proposed(refit: Refit) -> dict[str, Policy]:
    planner, settings = refit.planner, refit.settings
    if not settings.cautious:
        plan, clones = planner.best(0 * planner.model.rewards), {}
    else:
        clone = BehaviourClone.of(refit.steps, planner.model.task, settings.rewards_visible)
        plan, clones = _guarded_plan(refit, clone), clone.policies
    return {_PLAN: plan, **clones}


def _guarded_plan(refit: Refit, clone: BehaviourClone) -> Policy:
    """The best policy in the hidden model, among those that the clone's guard allows."""
    planner, model, span = refit.planner, refit.planner.model, reward_span(refit.steps)
    caution = -span * novelty(model.visits)
    if isinstance(model, ClonedModel) and not clone.has_memory:  # its states know the guard's
        forbidden = ~clone.permitted[clone.contexts.starts(model.shows)]
        return planner.best(caution - forbidden * span / (1 - planner.dynamics.discount))
    with suppress(LimitError):  # without the guard, the evaluator still checks its support
        return planner.best(caution, clone.guard)
    return planner.best(caution)
