"""What every learner is given, and what it must provide."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.limits import OBSERVATIONS, UNLIMITED
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Observed
from pomdp_learn.data.seen import Seen
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.models.model import Model
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.task import Task
from pomdp_learn.running.runner import Behaviour


class Batch(NamedTuple):
    """What to run next, until either count is reached. No behaviour means carry on as before."""

    behaviour: Behaviour | None
    steps: int = UNLIMITED
    episodes: int = UNLIMITED


class Experience(NamedTuple):
    """The steps behind a conclusion, in its model's symbols, from which a report is made.

    `masks` is what the steps' masks refer to, and `horizon` the episodes' time limit, if any.
    """

    steps: Array
    masks: Array | None
    horizon: int | None


@dataclass(frozen=True)
class Conclusion:
    """A learner's answer. `details` holds figures that JSON can carry, particular to the method."""

    policy: Policy
    estimate: Estimate | None = None
    memoryless: Estimate | None = None
    memoryless_policy: Policy | None = None
    model: Model | None = None
    details: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    hidden_model: HiddenModel | None = None
    held_out: LogEvaluation | None = None
    random: Estimate | None = None
    experience: Experience | None = None


class Learner(ABC):
    """A method at work. Subclasses are `storable` dataclasses, which gives them checkpoints."""

    task: Task

    @abstractmethod
    def first_batch(self) -> Batch: ...

    @abstractmethod
    def update(self, steps: Array, seen: Seen) -> Batch:
        """Learn from a whole batch.

        `seen` has the rows and masks that this and all earlier steps index. It is the runner's, so
        a learner does not store it.
        """

    def take_log(self, steps: Array, seen: Seen, groups: Array | None = None) -> Batch:
        """Learn from experience that another behaviour made, before any of its own.

        `groups` [step] numbers the steps that were decided together, if not by episode.
        """
        return self.update(steps, seen)

    @abstractmethod
    def policy(self) -> Policy:
        """The best policy so far, without further work."""

    @abstractmethod
    def conclude(self, steps: Array, seen: Seen) -> Conclusion:
        """Take in an unfinished batch and answer. This is called on a copy, which is dropped."""

    def as_tested(self, steps: Array, seen: Seen) -> Conclusion:
        """Like `conclude`, but at once: a policy that has run, and what it was seen to earn."""
        return Conclusion(self.policy())

    def copy(self) -> Self:
        """One that can learn on without changing this."""
        return copy.deepcopy(self)

    def check_seen(self, seen: Seen) -> None:  # noqa: B027
        """Refuse a stored learner whose steps index rows or masks that are not in `seen`."""

    def levelled_off(self) -> bool:
        """Whether more experience has stopped improving the policy."""
        return False


class Method(ABC):
    """A learner's settings, as one frozen dataclass."""

    name: ClassVar[str]
    episodic: ClassVar[bool] = True
    continuing: ClassVar[bool] = True
    takes_logs: ClassVar[bool] = True
    takes_oracle: ClassVar[bool] = True
    takes_rows: ClassVar[bool] = True
    needs_connected: ClassVar[bool] = False
    usual_budget: ClassVar[dict[str, int]] = {"steps": 10_000}
    most_timed_steps: ClassVar[int] = 5_000_000  # as it keeps them all, and seconds set no bound

    @abstractmethod
    def learner(self, task: Task) -> Learner: ...

    def check(self, continuing: bool, oracle: bool = False, log: bool = False) -> None:
        """Refuse a kind of task that the method is not for."""
        if continuing and not self.continuing:
            raise PomdpError(
                f"{self.name} learns from episodes; for a continuing stream use latent"
            )
        if not continuing and not self.episodic:
            raise PomdpError(f"{self.name} learns from one unbroken stream: set continuing")
        if oracle and not self.takes_oracle:
            raise PomdpError(f"{self.name} cannot ask an oracle; latent and dual-rpr can")
        if log and not self.takes_logs:
            raise PomdpError(f"{self.name} cannot learn from a log; latent and rpr can")

    def check_observed(self, observed: Observed) -> None:
        """Refuse rows of columns, if the method needs a label for each observation."""
        if not (self.takes_rows or isinstance(observed, Alphabet)):
            raise PomdpError(
                f"{self.name} needs a list of all the observations: a Discrete, MultiDiscrete or "
                f"MultiBinary space, or a Tuple of them, with at most {OBSERVATIONS:,} values in "
                "all. For other rows and for readings, use latent"
            )
