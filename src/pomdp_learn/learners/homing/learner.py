"""Homing with the paper's plain tree of histories, whose horizon grows by one in each phase."""

import logging
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import LimitError
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.limits import LARGEST_REWARD, UNLIMITED
from pomdp_learn.core.pacing import is_timed
from pomdp_learn.core.validation import check_array, check_range, require
from pomdp_learn.data.experience import joined, no_steps
from pomdp_learn.data.seen import Seen
from pomdp_learn.data.symbols import symbols_of
from pomdp_learn.data.validation import check_steps
from pomdp_learn.learners.base import Batch, Conclusion, Task
from pomdp_learn.learners.homing.choosing import MOST_HISTORIES, pairs_to_measure
from pomdp_learn.learners.homing.cycle import NO_DEPTH, Cycle, TreePolicy, build_cycle
from pomdp_learn.learners.homing.minimising import minimised
from pomdp_learn.learners.homing.phases import (
    Phase,
    theory_phase,
)
from pomdp_learn.learners.homing.surveying import EXPLORING_SHARE, FOREIGN_STEPS, SurveyingLearner
from pomdp_learn.learners.homing.tree import PRACTICAL, CountedTree, Rule
from pomdp_learn.policies.homing import Strategy
from pomdp_learn.running.runner import CHUNK, Behaviour

_RUNS_A_PAIR = 3
_FIRST_RUNS = 300
_ROUND_GROWTH = 0.5


@storable("homing-learner")
@dataclass(eq=False, kw_only=True)
class HomingLearner(SurveyingLearner):
    """Each phase explores, and then exploits. It homes after every run.

    depths: [node] of the controller now running (see `Cycle`).
    horizon_limit: the longest horizon that is allowed and fits.
    least_reward: of any step since the survey.
    round_ends: the step of this phase at which the exploration policy is next chosen.
    unfinished: the steps of a run that the last batch cut short.
    batch_means: the size and the mean reward of each batch that `best` has run.
    """

    tree: CountedTree
    depths: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    horizon_limit: int = 100
    round_ends: int = 0
    least_reward: float = LARGEST_REWARD
    unfinished: Array = field(default_factory=no_steps)
    batch_means: list[tuple[int, float]] = field(default_factory=list)

    @classmethod
    def of(cls, settings: Any, task: Task) -> "HomingLearner":
        strategy = Strategy.of(settings.homing, task.actions, task.observations)
        best, tree = task.random_policy(), CountedTree.empty(len(task.actions))
        learner = cls(settings=settings, task=task, strategy=strategy, best=best, tree=tree)
        fitting = _longest_horizon(task)
        learner.horizon_limit = min(settings.max_horizon or fitting, fitting)
        if (settings.max_horizon or 0) > fitting:
            learner._warn(
                f"horizon {settings.max_horizon} has over {MOST_HISTORIES:,} histories, which "
                f"cannot fit; the horizon will stop at {fitting} or before"
            )
        return learner

    def validate(self) -> None:
        super().validate()
        task, actions, observations = self.task, len(self.task.actions), len(self.task.observations)
        self.tree.check(actions, self._symbols)
        horizons = [self.horizon_limit, *(phase.horizon for phase in self.phases)]
        check_range("each horizon", horizons, 1, _longest_horizon(task))
        check_range("best_horizon", self.best_horizon, 0, _longest_horizon(task))
        check_array("depths", self.depths, np.int64, (None,), NO_DEPTH, max(horizons) - 1)
        check_steps("unfinished", self.unfinished, actions, observations, from_start=False)
        check_range("each unfinished node", self.unfinished["node"], 0, len(self.depths) - 1)
        check_range("least_reward", self.least_reward, -LARGEST_REWARD, LARGEST_REWARD)
        check_range("round_ends", self.round_ends, 0, UNLIMITED)
        check_range("each batch's size", [size for size, _ in self.batch_means], 1, UNLIMITED)
        check_range("each batch's mean", [mean for _, mean in self.batch_means])

    def update(self, steps: Array, seen: Seen) -> Batch:
        if not self.phases:
            self._read_survey(steps)
            return self._next_phase()
        phase = self.phases[-1]
        was_exploring = phase.exploring
        self._count(steps)
        if not was_exploring:
            return (
                Batch(None, self._batch_steps()) if phase.left_in_stage > 0 else self._next_phase()
            )
        if not phase.exploring:
            return self._exploit()
        if phase.taken < self.round_ends and len(self.tree.histories) <= MOST_HISTORIES:
            return Batch(None, min(self.round_ends - phase.taken, self._batch_steps()))
        return self._explore()

    def conclude(self, steps: Array, seen: Seen) -> Conclusion:
        if not self.phases:
            return self._too_early()
        phase = self.phases[-1]
        was_exploring = phase.exploring
        self._count(steps)
        # Time runs out at any point of a phase, and a new controller would have no estimate.
        is_ripe = phase.taken > phase.explore_for / 2 and not is_timed()
        if was_exploring and (is_ripe or not self.best_horizon):
            self._exploit()
        if self.best_horizon < min(self.settings.max_horizon or 0, self.horizon_limit):
            self.warnings.append(f"the steps ran out at horizon {self.best_horizon}")
        details = self._details() | {"histories": len(self.tree.histories)}
        return Conclusion(
            self.best, self._estimate(), details=details, warnings=tuple(self.warnings)
        )

    def _estimate(self) -> Estimate | None:
        """The best controller's average reward, from batch means of the steps that it took."""
        sizes, means = np.array(self.batch_means).reshape(-1, 2).T
        if len(means) < 5:
            return None
        mean = float(np.average(means, weights=sizes))
        error = math.sqrt(sizes @ (means - mean) ** 2 / (len(means) - 1) / sizes.sum())
        return Estimate.around(mean, error, len(means), "exploiting")

    def _next_phase(self) -> Batch:
        previous, now = self.phases[-1] if self.phases else None, self._now
        horizon = min(previous.horizon + 1, self.horizon_limit) if previous else 1
        if self.settings.schedule == "theory":
            sizes, homing_steps = (len(self.task.actions), self._symbols), self._homing(1).steps
            phase = theory_phase(self.settings.algorithm, horizon, now, sizes, homing_steps)
            self.tree = CountedTree.empty(sizes[0])  # earlier runs were homed less exactly
            logging.getLogger("pomdp_learn").info(
                f"Phase {horizon} will explore for {phase.explore_for:.3g} steps, "
                f"then exploit for {phase.exploit_for:.3g}."
            )
            if phase.explore_for + phase.exploit_for > self._left:
                self._warn(
                    f"on the theory schedule, phase {horizon} alone takes "
                    f"{phase.explore_for + phase.exploit_for:.3g} steps"
                )
        else:
            phase = self._practical_phase(previous, horizon)
        self.phases.append(phase)
        return self._explore()

    def _practical_phase(self, previous: Phase | None, horizon: int) -> Phase:
        """Each phase is twice as long as the one before, and the last takes all that is left."""
        repeats, left = self._usual_repeats, self._left
        run_steps = horizon + self._homing(repeats).steps
        if previous is None:
            length = min(
                _FIRST_RUNS * run_steps,
                left / 2 ** (self.horizon_limit if self.settings.max_horizon else 2),
            )
        else:
            length = 2 * previous.taken
            if not self._worth_growing(
                previous.horizon, left if left < math.inf else length, run_steps
            ):
                horizon = previous.horizon
        is_last = horizon == self.horizon_limit or (
            previous is not None and horizon == previous.horizon
        )
        if (is_last and left < math.inf) or left < 2 * length:
            length = left
        length = max(int(length), 10 * math.ceil(run_steps))
        exploring = int(EXPLORING_SHARE * length)
        return Phase(horizon, self._now, exploring, length - exploring, repeats, repeats)

    def _worth_growing(self, horizon: int, steps: float, run_steps: float) -> bool:
        """Whether these steps can measure a tree one step deeper. A given max_horizon insists."""
        if self.settings.max_horizon or horizon == self.horizon_limit:
            return True
        probabilities = self.settings.algorithm.exploration_policy(self.tree, horizon, True)
        deeper = pairs_to_measure(self.tree, probabilities, horizon) * 2 * len(self.task.actions)
        return steps / run_steps >= _RUNS_A_PAIR * deeper

    def _explore(self) -> Batch:
        phase, actions = self.phases[-1], len(self.task.actions)
        try:
            self.settings.algorithm.check_fits(self.tree, phase.horizon)
        except LimitError as error:
            return self._fall_back(error)
        probabilities = self.settings.algorithm.exploration_policy(
            self.tree, phase.horizon, self.settings.schedule == "practical"
        )
        policy = TreePolicy(phase.horizon, probabilities, np.full(actions, 1 / actions))
        round_steps = max(_ROUND_GROWTH * phase.taken, min(phase.explore_for / 20, 20_000), 1000)
        self.round_ends = phase.taken + int(round_steps)
        return self._run(
            self._cycle(policy, phase.explore_repeats), min(round_steps, self._batch_steps())
        )

    def _fall_back(self, error: LimitError) -> Batch:
        """Give up a horizon that does not fit, and spend the phase on the one before."""
        phase = self.phases[-1]
        if self.settings.max_horizon or self.settings.schedule == "theory":
            self._warn(f"{error}. Keeping to horizon {phase.horizon - 1}")
        phase.horizon = self.horizon_limit = phase.horizon - 1
        self.tree = self.tree.cut(phase.horizon)
        return self._explore() if phase.exploring else self._exploit()

    def _exploit(self) -> Batch:
        phase = self.phases[-1]
        try:
            policy = self.settings.algorithm.best_policy(self.tree, phase.horizon, self._rule())
        except LimitError as error:
            return self._fall_back(error)
        cycle = self._cycle(policy, phase.exploit_repeats)
        self.best = minimised(cycle.controller, cycle.depths == NO_DEPTH)
        self.best_horizon, self.batch_means = phase.horizon, []
        return self._run(cycle, self._batch_steps())

    def _rule(self) -> Rule:
        if self.settings.schedule != "theory":
            return PRACTICAL
        return Rule.of_theory(self.tree, self.phases[-1].horizon, self._symbols, self.least_reward)

    def _cycle(self, policy: TreePolicy, repeats: int) -> Cycle:
        homing = self._homing(repeats)
        return build_cycle(self.task, self.tree.histories, policy, self.edges, homing)

    def _run(self, cycle: Cycle, steps: float) -> Batch:
        self.depths, self.unfinished = cycle.depths, no_steps()
        return Batch(
            Behaviour(cycle.controller, exploratory=self.phases[-1].exploring), max(int(steps), 1)
        )

    def _batch_steps(self) -> int:
        phase = self.phases[-1]
        return int(
            min(
                phase.left_in_stage,
                CHUNK,
                CHUNK if phase.exploring else max(phase.exploit_for / 20, 500),
            )
        )

    def _count(self, steps: Array) -> None:
        """Enter steps in the phase's accounts, and their whole runs in the tree."""
        phase = self.phases[-1]
        require((steps["node"] < len(self.depths)).all(), FOREIGN_STEPS)
        in_run = self.depths[steps["node"]] != NO_DEPTH
        runs = joined(self.unfinished, steps.take(np.flatnonzero(in_run)))
        ends = np.flatnonzero(self.depths[runs["node"]] == phase.horizon - 1)
        require((ends >= phase.horizon - 1).all(), FOREIGN_STEPS)
        self.unfinished = joined(runs[ends.max(initial=-1) + 1 :])
        runs = runs.take(ends[:, None] + np.arange(1 - phase.horizon, 1))
        if phase.exploring:
            seen = symbols_of(runs["next_observation"], runs["reward"], self.edges)
            self.tree.add(np.roll(seen, 1, axis=1), runs["action"], runs["reward"])
        elif len(steps):
            self.batch_means.append((len(steps), float(steps["reward"].mean())))
        self.least_reward = float(steps["reward"].min(initial=self.least_reward))
        self._enter(steps["reward"], in_run)


def _longest_horizon(task: Task) -> int:
    """Even with one observation, every sequence of actions is a history."""
    return 1 + int(math.log(MOST_HISTORIES) / math.log(max(len(task.actions), 2)))
