"""Homing with a horizon that doubles in each phase, so that homing's share falls toward nothing."""

import math
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.pacing import is_timed
from pomdp_learn.core.validation import check_array, check_range, require
from pomdp_learn.data.experience import joined, no_steps
from pomdp_learn.data.seen import Seen
from pomdp_learn.data.validation import check_steps
from pomdp_learn.learners.base import Batch, Conclusion, Task
from pomdp_learn.learners.homing.minimising import minimised
from pomdp_learn.learners.homing.phases import Phase
from pomdp_learn.learners.homing.plans import AT_RANDOM, HOMING_NODE, Plan, build_runs
from pomdp_learn.learners.homing.proposing import Evidence, Round
from pomdp_learn.learners.homing.surveying import EXPLORING_SHARE, FOREIGN_STEPS, SurveyingLearner
from pomdp_learn.policies.homing import Strategy
from pomdp_learn.policies.policy import Controller
from pomdp_learn.running.runner import CHUNK, Behaviour

_FIRST_PHASE, _LEAST_PHASE = 16_000, 200
_RUNS_A_PHASE, _RUNS_A_TRIAL, _LEAST_RUNS = 128, 8, 5
_LEAST_HORIZON = 8
_EXPLORING_ROOTS = 600  # times the root of a phase's length, so that its share falls too
_GATHERING_NOISE = 0.3
_MOST_KEPT = 500_000


@storable("homing-long-runs")
@dataclass(eq=False, kw_only=True)
class LongRunLearner(SurveyingLearner):
    """Each phase races plans against each other in homed runs, and then exploits the winner.

    rounds: what is left of this phase's exploring, from the round that is under way.
    plans, totals: those now running, the last winner first; and [plan, steps or sum of rewards or
        sum of their squares] for their runs in this race.
    owners: [node] of the controller now running, as from `build_runs`.
    steps: the latest that were spent exploring, from which plans are made.
    moments: the sum of x x^T over `best`'s cycles, where x is (1, steps, reward). A cycle is one
        homing and one run, and `cycle` is x for the one under way.
    was_homing: whether the last step was.
    """

    rounds: list[Round] = field(default_factory=list)
    plans: list[Plan] = field(default_factory=list)
    totals: Array = field(default_factory=lambda: np.zeros((0, 3)))
    owners: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    steps: Array = field(default_factory=no_steps)
    moments: Array = field(default_factory=lambda: np.zeros((3, 3)))
    cycle: Array = field(default_factory=lambda: np.zeros(3))
    was_homing: bool = False

    @classmethod
    def of(cls, settings: Any, task: Task) -> "LongRunLearner":
        strategy = Strategy.of(settings.homing, task.actions, task.observations)
        return cls(settings=settings, task=task, strategy=strategy, best=task.random_policy())

    def validate(self) -> None:
        super().validate()
        actions, plans = len(self.task.actions), len(self.plans)
        for plan in self.plans:
            plan.check(actions, self._symbols)
        check_array("totals", self.totals, np.float64, (plans, 3))
        check_range("each plan's steps", self.totals[:, 0], 0, UNLIMITED)
        check_array("owners", self.owners, np.int64, (None,), HOMING_NODE, max(plans - 1, 0))
        check_steps("steps", self.steps, actions, len(self.task.observations), from_start=False)
        check_range("each next observation", self.steps["next_observation"], low=0)
        check_array("moments", self.moments, np.float64, (3, 3))
        check_array("cycle", self.cycle, np.float64, (3,))
        check_range("its cycles", [*self.moments[0, :2], *self.cycle[:2]], 0, UNLIMITED)
        check_range("each round", [part for some in self.rounds for part in some], 0, UNLIMITED)
        check_range("each horizon", [phase.horizon for phase in self.phases], 1, UNLIMITED)
        if self.phases:
            phase, left = self.phases[-1], sum(some.steps for some in self.rounds)
            require(
                len(self.steps) and left == max(phase.explore_for - phase.taken, 0),
                "its rounds do not fit its phase",
            )
            require(plans or (self.rounds and not self.rounds[0].field), "it is running no plan")

    def update(self, steps: Array, seen: Seen) -> Batch:
        if not self.phases:
            self._read_survey(steps)
            self.steps = steps
            return self._next_phase()
        phase = self.phases[-1]
        was_exploring = phase.exploring
        self._count(steps)
        if not was_exploring:
            left = phase.left_in_stage
            return Batch(None, int(min(left, CHUNK))) if left > 0 else self._next_phase()
        if self.rounds[0].steps > 0:
            return Batch(None, min(self.rounds[0].steps, CHUNK))
        self.rounds = self.rounds[1:]
        return self._next_round() if self.rounds else self._exploit()

    def conclude(self, steps: Array, seen: Seen) -> Conclusion:
        if self.phases:
            self._count(steps)
        if not self.best_horizon:
            return self._too_early()
        phase, warnings = self.phases[-1], self.warnings
        if phase.exploring and phase.taken and self.task.steps and not is_timed():
            warnings.append(
                f"the policy is from before step {phase.first_step:,}, as the last phase was still "
                f"exploring; it needs {phase.left_in_stage:,.0f} more steps to finish that"
            )
        details = self._details()
        return Conclusion(self.best, self._estimate(), details=details, warnings=tuple(warnings))

    def as_tested(self, steps: Array, seen: Seen) -> Conclusion:
        return Conclusion(self.best, self._estimate())

    def _estimate(self) -> Estimate | None:
        """`best`'s average reward, from cycles that homing has made independent.

        With n cycles of l steps and reward r, it is g = sum r / sum l, and its variance is
        n / (n - 1) sum (r - g l)^2 / (sum l)^2.
        """
        cycles, steps, reward = self.moments[0]
        if cycles < _LEAST_RUNS or not steps:
            return None
        weights = np.array([0, -reward / steps, 1])
        variance = max(weights @ self.moments @ weights, 0) * cycles / (cycles - 1)
        value, error = self._centre + reward / steps, math.sqrt(variance) / steps
        return Estimate.around(value, error, int(cycles), "homed runs")

    @property
    def _centre(self) -> float:
        """Sums of squares are kept about this reward, so that an offset cannot drown them."""
        return self.survey[1] / max(self.survey[0], 1)

    def _next_phase(self) -> Batch:
        """Each phase is twice as long as the one before, and the last takes all that is left."""
        left, homing = self._left, self._homing(self._usual_repeats)
        length = 2 * self.phases[-1].taken if self.phases else min(_FIRST_PHASE, left / 7)
        length = int(max(left if left < 2 * length else length, _LEAST_PHASE))
        horizon = 2 ** int(math.log2(max(length / _RUNS_A_PHASE, _LEAST_HORIZON)))
        exploring = min(EXPLORING_SHARE * length, _EXPLORING_ROOTS * math.sqrt(length))
        self.rounds = self.settings.proposer.rounds(int(exploring), homing.steps, not self.plans)
        exploring = sum(some.steps for some in self.rounds)
        horizon = min(horizon, self.settings.max_horizon or horizon)
        lengths, repeats = (exploring, length - exploring), homing.repeats
        self.phases.append(Phase(horizon, self._now, *lengths, repeats, repeats))
        return self._next_round()

    def _next_round(self) -> Batch:
        (steps, size, opens), horizon = self.rounds[0], self.phases[-1].horizon
        if not size:
            self._keep(self._ranking()[:1])
            known = self.plans[0]._replace(noise=_GATHERING_NOISE) if self.plans else AT_RANDOM
            return self._try([known], horizon)
        if opens:
            self._open_race(size)
        else:  # the last winner always reaches the final
            self._keep([0, *(at for at in self._ranking() if at)][:size])
        homing = self._homing(self._usual_repeats).steps
        spare = steps / len(self.plans) / _RUNS_A_TRIAL - homing
        return self._try(self.plans, int(min(max(spare, homing, _LEAST_HORIZON), horizon)))

    def _open_race(self, size: int) -> None:
        known = [self.plans[at] for at in self._ranking()]
        rng, actions = np.random.default_rng([self.task.seed, self._now]), len(self.task.actions)
        evidence = Evidence(self.steps, actions, self.edges, self.phases[-1].horizon, rng)
        distinct: dict[Any, Plan] = {}
        offered = chain(known[:1], self.settings.proposer.plans(known, evidence))
        new = (plan for plan in offered if distinct.setdefault(plan.key, plan) is plan)
        self.plans = list(islice(new, size))
        self.totals = np.zeros((len(self.plans), 3))

    def _ranking(self) -> list[int]:
        """The plans from the best down, by their mean reward less a share of its standard error.

        That share grows with a plan's nodes, so that of two which seem alike the smaller wins.
        """
        steps, sums, squares = self.totals.T
        every = steps.sum() + 1e-9
        spread = np.sqrt(max(squares.sum() / every - (sums.sum() / every) ** 2, 0)) + 1e-300
        shares = np.log2([4 * len(plan.actions) for plan in self.plans]) / 4
        scores = sums / np.maximum(steps, 1) - shares * spread / np.sqrt(steps + 1e-9)
        return np.argsort(-scores, kind="stable").tolist()

    def _keep(self, places: list[int]) -> None:
        self.plans, self.totals = [self.plans[at] for at in places], self.totals[places]

    def _exploit(self) -> Batch:
        phase = self.phases[-1]
        self._keep(self._ranking())
        controller = self._controller(self.plans[:1], phase.horizon)
        self.best_horizon, self.moments, self.cycle = phase.horizon, np.zeros((3, 3)), np.zeros(3)
        # In the long run its start hardly matters, and it reads better with the plan first.
        plan_first = replace(controller, moves=controller.moves.with_start(np.ones(1)))
        self.best = minimised(plan_first, self.owners == HOMING_NODE)
        return Batch(Behaviour(controller), int(np.clip(phase.left_in_stage, 1, CHUNK)))

    def _try(self, plans: list[Plan], horizon: int) -> Batch:
        behaviour = Behaviour(self._controller(plans, horizon), exploratory=True)
        return Batch(behaviour, int(np.clip(self.rounds[0].steps, 1, CHUNK)))

    def _controller(self, plans: list[Plan], horizon: int) -> Controller:
        """The one to run next."""
        homing, self.was_homing = self._homing(self._usual_repeats), False
        controller, self.owners = build_runs(self.task, plans, horizon, self.edges, homing)
        return controller

    def _count(self, steps: Array) -> None:
        require((steps["node"] < len(self.owners)).all(), FOREIGN_STEPS)
        owners, rewards = self.owners[steps["node"]], np.ascontiguousarray(steps["reward"])
        in_run = owners != HOMING_NODE
        if self.phases[-1].exploring:
            self._count_exploring(steps, owners)
        elif len(steps):
            self._count_cycles(rewards - self._centre, ~in_run)
        self._enter(rewards, in_run)

    def _count_exploring(self, steps: Array, owners: Array) -> None:
        now, *later = self.rounds
        self.rounds = [now._replace(steps=now.steps - len(steps)), *later]
        if now.field:
            paid, size = steps["reward"] - self._centre, len(self.plans) + 1
            sums = [np.bincount(owners + 1, paid**power, size) for power in range(3)]
            self.totals = self.totals + np.stack(sums, axis=1)[1:]
        if self.settings.proposer.counts_steps or not self.plans:
            self.steps = joined(self.steps[len(steps) - _MOST_KEPT :], steps)

    def _count_cycles(self, rewards: Array, is_homing: Array) -> None:
        begins = np.flatnonzero(is_homing & ~np.r_[self.was_homing, is_homing[:-1]])
        bounds, earned = np.r_[0, begins, len(rewards)], np.r_[0, np.cumsum(rewards)]
        cycles = np.c_[np.ones(len(bounds) - 1), np.diff(bounds), np.diff(earned[bounds])]
        cycles[0, 1:] += self.cycle[1:]
        whole = cycles[:-1][cycles[:-1, 1] > 0]
        self.moments = self.moments + whole.T @ whole
        self.cycle, self.was_homing = cycles[-1], bool(is_homing[-1])
