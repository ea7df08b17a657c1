"""A family is one way from a log to policies. docs/architecture.md shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from pomdp_learn.learners.base import Conclusion
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation
from pomdp_learn.offpolicy.simulation import Simulator
from pomdp_learn.policies.policy import Policy


@dataclass(eq=False)
class Fitted:
    """What a family made of some steps: its candidate `policies`, by name.

    A fit to a fold must have every name that the fit to the whole log has.
    """

    policies: Mapping[str, Policy]

    def simulators(self, other: Dataset) -> Sequence[Simulator]:
        """Any models that can forecast a policy's value, once tested on the `other` steps."""
        return ()

    def conclusion(self, policy: Policy, evaluation: LogEvaluation) -> Conclusion:
        """What is handed over if `policy` is chosen. It may be simplified, and get a model."""
        return Conclusion(policy, evaluation.estimate, warnings=evaluation.warnings)


class Family(ABC):
    """Its settings, as one frozen dataclass.

    One that does not `takes_rows` gets each distinct row as a label. One that is `cautious` lets a
    constant action take the place of its policies.
    """

    name: ClassVar[str]
    takes_rows: ClassVar[bool] = False
    cautious: bool = True

    @abstractmethod
    def fit(self, data: Dataset) -> Fitted:
        """From nothing but the `data`, with random numbers from its task's seed."""

    def final_fit(self, data: Dataset) -> Fitted:
        """The fit to the whole log, whose policies users get. It may take more care."""
        return self.fit(data)
