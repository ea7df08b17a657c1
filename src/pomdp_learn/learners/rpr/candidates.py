"""What an RPR proposes from a log: itself, with and without a guard, and behaviour clones."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pomdp_learn.core.errors import LimitError
from pomdp_learn.learners.base import Conclusion, Experience
from pomdp_learn.learners.cloning.clone import BehaviourClone
from pomdp_learn.learners.cloning.guarding import guarded
from pomdp_learn.learners.family import Fitted
from pomdp_learn.learners.latent.judging import simulators_of
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation
from pomdp_learn.offpolicy.simulation import Simulator
from pomdp_learn.policies.policy import Controller, Policy


@dataclass(eq=False)
class RPRFit(Fitted):
    """`details` gives the learner's own figures. An RPR has no model, so it borrows `Latent`'s."""

    data: Dataset
    details: Callable[[], dict[str, Any]]

    @classmethod
    def of(
        cls, policy: Controller, data: Dataset, details: Callable[[], dict[str, Any]]
    ) -> "RPRFit":
        clone, supported = BehaviourClone.of(data.steps, data.task), policy
        with suppress(LimitError):
            supported = guarded(policy, clone.guard)
        return cls({"guarded": supported, "unguarded": policy, **clone.policies}, data, details)

    def simulators(self, other: Dataset) -> list[Simulator]:
        return simulators_of(self.data, other)

    def conclusion(self, policy: Policy, evaluation: LogEvaluation) -> Conclusion:
        experience = Experience(self.data.steps, self.data.task.masks, self.data.horizon)
        found = super().conclusion(policy, evaluation)
        return replace(found, details=self.details(), experience=experience)
