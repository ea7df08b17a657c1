"""The default learner's settings."""

from dataclasses import dataclass
from typing import ClassVar

from pomdp_learn.core.archive import storable
from pomdp_learn.core.errors import check_choice, check_count, check_number
from pomdp_learn.inference.search import THREADS
from pomdp_learn.inference.selection import MOST_STATES
from pomdp_learn.learners.base import Method, Task
from pomdp_learn.learners.family import Family
from pomdp_learn.learners.latent.candidates import LatentFit
from pomdp_learn.learners.latent.learner import LatentLearner, refit_to
from pomdp_learn.offpolicy.dataset import Dataset


@storable("latent")
@dataclass(frozen=True, kw_only=True)
class Latent(Method, Family):
    """Learns a hidden-state model from experience, and plans in it.

    max_states: the most hidden states that the model may grow to.
    max_nodes: if given, the policy is a controller of at most this many nodes, whatever it loses.
    rewards_visible: False if the deployed policy will not be told its rewards.
    exploration: scales how much reward is given up for information; 0 leaves only optimism.
    cautious: on a log, do as the behaviour policy did wherever the log supports nothing better.
    threads: how many models are fitted at once. The result does not depend on it.
    """

    name: ClassVar[str] = "latent"

    max_states: int = MOST_STATES
    max_nodes: int | None = None
    rewards_visible: bool = True
    exploration: float = 1.0
    cautious: bool = True
    threads: int = THREADS

    def __post_init__(self) -> None:
        check_count("max_states", self.max_states, 1, MOST_STATES)
        if self.max_nodes is not None:
            check_count("max_nodes", self.max_nodes, 1, 1000)
        check_choice("rewards_visible", self.rewards_visible, (True, False))
        check_choice("cautious", self.cautious, (True, False))
        check_number("exploration", self.exploration, 0)
        check_count("threads", self.threads, 1, 64)

    def learner(self, task: Task) -> LatentLearner:
        return LatentLearner(self, task, task.random_policy())

    def fit(self, data: Dataset) -> LatentFit:
        return LatentFit.of(refit_to(self, data), data)

    def final_fit(self, data: Dataset) -> LatentFit:
        return LatentFit.final(refit_to(self, data).thorough(), data)
