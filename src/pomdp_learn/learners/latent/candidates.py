"""What the hidden model proposes from a log: a plan with support, and behaviour clones."""

from dataclasses import dataclass

from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.experience import reward_span
from pomdp_learn.learners.base import Conclusion
from pomdp_learn.learners.cloning.clone import BehaviourClone
from pomdp_learn.learners.family import Fitted
from pomdp_learn.learners.latent.refit import Refit
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation
from pomdp_learn.offpolicy.simulation import Simulator
from pomdp_learn.policies.policy import Policy

_PLAN = "plan"


@dataclass(eq=False)
class LatentFit(Fitted):
    """`refit` is the model of the `data`."""

    refit: Refit
    data: Dataset

    @classmethod
    def of(cls, refit: Refit, data: Dataset) -> "LatentFit":
        planner, settings = refit.planner, refit.settings
        if not settings.cautious:
            return cls({_PLAN: planner.best(0 * planner.model.rewards)}, refit, data)
        clone = BehaviourClone.of(refit.steps, planner.model.task, settings.rewards_visible)
        plan = planner.supported(clone, reward_span(refit.steps))
        return cls({_PLAN: plan, **clone.policies}, refit, data)

    @classmethod
    def final(cls, refit: Refit, data: Dataset) -> "LatentFit":
        """Within any `max_nodes`. Otherwise a controller acts as its plan does, and can wait."""
        policies, most = dict(cls.of(refit, data).policies), refit.settings.max_nodes
        plan = policies.pop(_PLAN)
        small = {name: p for name, p in policies.items() if (p.nodes or 0) <= (most or UNLIMITED)}
        return cls({_PLAN: refit.readable(plan) if most else plan, **small}, refit, data)

    def simulators(self, other: Dataset) -> list[Simulator]:
        return [self.refit.judge(self.data, other)]

    def conclusion(self, policy: Policy, evaluation: LogEvaluation) -> Conclusion:
        readable = self.refit.readable(policy)
        return self.refit.conclusion(self.data, readable, evaluation.estimate, evaluation.warnings)
