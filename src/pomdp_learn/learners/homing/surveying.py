"""What every homing learner begins with: a survey, to find the reward classes and K_H."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import check_count
from pomdp_learn.core.limits import NODES, UNLIMITED
from pomdp_learn.core.validation import check_array, check_range, require
from pomdp_learn.data.symbols import NO_EDGES, choose_edges
from pomdp_learn.data.validation import check_same_labels
from pomdp_learn.learners.base import Batch, Conclusion, Learner, Task
from pomdp_learn.learners.homing.cycle import Homing
from pomdp_learn.learners.homing.phases import EXPLOITING, EXPLORING, HOMING, Phase
from pomdp_learn.policies.homing import LONGEST_ESTIMATE, Strategy, estimate_homing_time
from pomdp_learn.policies.policy import Controller
from pomdp_learn.running.runner import Behaviour

EXPLORING_SHARE = 0.6
FOREIGN_STEPS = "these steps are not from the homing learner's own controller"
_SURVEY_STEPS = 20_000


@dataclass(eq=False, kw_only=True)
class SurveyingLearner(Learner):
    """`settings` is a HomingSearch or a HomingTree.

    best, best_horizon: the latest controller to be exploited, and its t.
    edges: where rewards are cut into classes.
    homing_time: K_H.
    survey: its steps and its total reward.
    """

    settings: Any
    task: Task
    strategy: Strategy
    best: Controller
    best_horizon: int = 0
    edges: Array = field(default_factory=NO_EDGES.copy)
    homing_time: int = 0
    survey: tuple[int, float] = (0, 0.0)
    phases: list[Phase] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def validate(self) -> None:
        homing = self.strategy.controller
        require(hasattr(self.settings, "algorithm"), "its settings are another learner's")
        self.settings.check(self.task.continuing)
        for controller in (self.best, homing):
            check_same_labels(controller, self.task)
        check_array("edges", self.edges, np.float64, (None,))
        require((np.diff(self.edges) > 0).all(), "the reward edges must rise")
        check_range("the survey's steps", self.survey[0], 0, UNLIMITED)
        check_range("the survey's reward", self.survey[1])
        if self.phases:
            check_count("homing_time", self.homing_time, 1, NODES)
            require(np.isin(homing.reward_edges, self.edges).all(), "a reward edge is missing")

    def first_batch(self) -> Batch:
        """A given K_H spares most of the survey. A user's strategy would hide other rewards."""
        known = self.settings.homing_time or self.strategy.length
        steps = min(
            _SURVEY_STEPS // (10 if known else 1), max((self.task.steps or 50_000) // 20, 200)
        )
        policy = self.task.random_policy() if known else self.strategy.controller
        return Batch(Behaviour(policy, exploratory=True), steps)

    def policy(self) -> Controller:
        return self.best

    @property
    def _symbols(self) -> int:
        return len(self.task.observations) * (len(self.edges) + 1)

    @property
    def _now(self) -> int:
        """The steps so far."""
        return self.phases[-1].first_step + self.phases[-1].taken if self.phases else self.survey[0]

    @property
    def _left(self) -> float:
        """The steps left in the budget, which are endless if there is none or it has passed."""
        left = (self.task.steps or 0) - self._now
        return left if left > 0 else np.inf

    @property
    def _usual_repeats(self) -> int:
        return self.settings.repeats or (1 if self.strategy.length else 3)

    def _homing(self, repeats: int) -> Homing:
        return Homing(self.strategy, self.homing_time, repeats)

    def _read_survey(self, steps: Array) -> None:
        self.survey = len(steps), float(steps["reward"].sum())
        self.edges = np.union1d(
            choose_edges(steps["reward"]), self.strategy.controller.reward_edges
        )
        time = (
            self.settings.homing_time
            or self.strategy.length
            or estimate_homing_time(self.strategy, steps, self.edges)
        )
        self.homing_time = time or min(LONGEST_ESTIMATE, len(steps) // 10)
        if time is None:
            self._warn(
                f"the stream still remembers its past after {self.homing_time} homing steps; it "
                "may be disconnected or slow to mix, so give homing_time or a better strategy"
            )

    def _enter(self, rewards: Array, in_run: Array) -> None:
        """Enter steps in the phase's accounts. Both are [step], and the rest were spent homing."""
        phase, paid = self.phases[-1], float(rewards.sum())
        own = np.array([np.count_nonzero(in_run), rewards.sum(where=in_run)])
        phase.spent[EXPLORING if phase.exploring else EXPLOITING] += own
        phase.spent[HOMING] += np.array([len(rewards), paid]) - own
        phase.exploiting_reward += 0 if phase.exploring else paid
        phase.taken += len(rewards)

    def _too_early(self) -> Conclusion:
        warning = "too few steps to learn anything: the policy is random"
        return Conclusion(self.best, warnings=(warning,))

    def _details(self) -> dict[str, Any]:
        return {
            "horizon": self.best_horizon,
            "homing_time": self.homing_time,
            "survey_steps": self.survey[0],
            "survey_reward": self.survey[1],
            "phases": [phase.report() for phase in self.phases if phase.taken],
        }

    def _warn(self, message: str) -> None:
        """Say it now, as the run may be long, and again with the result."""
        self.warnings.append(message)
        logging.getLogger("pomdp_learn").info(message[0].upper() + message[1:] + ".")
