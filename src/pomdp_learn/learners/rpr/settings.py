"""The settings of the two RPR learners."""

from dataclasses import dataclass
from typing import ClassVar

from pomdp_learn.core.archive import storable
from pomdp_learn.core.errors import PomdpError, check_choice, check_count, check_number
from pomdp_learn.core.limits import TABLE_ENTRIES, check_limit
from pomdp_learn.learners.base import Method, Task
from pomdp_learn.learners.family import Family, Fitted
from pomdp_learn.learners.rpr.learner import RPRLearner
from pomdp_learn.offpolicy.dataset import Dataset


@storable("rpr")
@dataclass(frozen=True, kw_only=True)
class RPR(Method, Family):
    """A stochastic controller, fitted to episodes by variational Bayes.

    It is the regionalized policy representation of Cai, Liao and Carin, and needs episodes.

    regions: the controller's number of nodes, at most 200.
    prior: the Dirichlet count given to every entry. Smaller lets the data decide sooner.
    rate: online, the fixed chance of exploring at each step.
    update: "refit" on all episodes so far, or the paper's own "single-episode" update. With
        `prior=1` and `meta_reward=1`, that is the whole method as it was printed.
    cap: the largest importance weight in a refit, or None for no limit.
    iterations: rounds of variational Bayes for a fresh start; a warm one gets a fifth of them.
    """

    name: ClassVar[str] = "rpr"
    continuing: ClassVar[bool] = False
    takes_rows: ClassVar[bool] = False
    usual_budget: ClassVar[dict[str, int]] = {"episodes": 1500}

    regions: int = 10
    prior: float = 0.1
    rate: float | None = 0.1
    update: str = "refit"
    cap: float | None = 30.0
    iterations: int = 50

    def __post_init__(self) -> None:
        check_count("regions", self.regions, 1, 200)
        check_number("prior", self.prior, 1e-3)
        check_choice("update", self.update, ("refit", "single-episode"))
        check_count("iterations", self.iterations, 1, 100_000)
        if self.cap is not None:
            check_number("cap", self.cap, 1)
        if self.rate is not None:
            check_number("rate", self.rate, 0, 1)
        elif not isinstance(self, DualRPR):
            raise PomdpError("rpr explores at a fixed rate; dual-rpr decides for itself")

    def learner(self, task: Task) -> RPRLearner:
        entries = len(task.actions) * len(task.observations) * self.regions**2
        check_limit("actions x observations x regions^2", entries, TABLE_ENTRIES)
        return RPRLearner.of(self, task)

    def fit(self, data: Dataset) -> Fitted:
        learner = self.learner(data.task)
        learner.take_log(data.steps, data.seen)
        return learner.fitted(data)


@storable("dual-rpr")
@dataclass(frozen=True, kw_only=True)
class DualRPR(RPR):
    """An RPR with an auxiliary policy that decides when to explore or to ask the oracle.

    u1: the prior's count for exploring, against 1 for exploiting. Larger explores for longer.
    rate: if given, a fixed chance of exploring in place of the auxiliary policy.
    goal: the least reward that counts as reaching the goal. By default it is the best reward
        seen if that is positive, and otherwise the goal is to end the episode.
    meta_reward: the credit for reaching the goal; by default a tenth of the goal's reward.
    regions, prior, update, cap, iterations: as for `RPR`.
    """

    name: ClassVar[str] = "dual-rpr"

    u1: float = 2.0
    rate: float | None = None
    goal: float | None = None
    meta_reward: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("u1", self.u1, 1e-3)
        if self.goal is not None:
            check_number("goal", self.goal, -float("inf"))
        if self.meta_reward is not None:
            check_number("meta_reward", self.meta_reward, 0)
