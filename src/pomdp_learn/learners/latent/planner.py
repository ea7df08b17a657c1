"""From a hidden model to a policy, planned over as long a horizon as the task needs."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import LimitError
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.pacing import at_most, tick
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.inference.hidden_model import HiddenModel, novelty
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.learners.cloning.clone import BehaviourClone
from pomdp_learn.learners.cloning.guarding import forbids_nothing, guarded_dynamics
from pomdp_learn.learners.latent.lateness import Lateness
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.planning.beliefs import Beliefs, CompactDynamics
from pomdp_learn.planning.horizons import LONG_DISCOUNTS, clock_matters, sufficient_discount
from pomdp_learn.planning.lower_bound import LowerBound
from pomdp_learn.planning.memoryless import best_memoryless
from pomdp_learn.planning.rollouts import roll_out
from pomdp_learn.planning.simple_bounds import informed_bound
from pomdp_learn.policies.policy import BeliefPolicy, Controller, Policy

_BELIEFS = 150
_FIRST_SWEEPS = 10
_IDLE_ROUNDS = 4
_PRECISION = 1e-4  # of the rewards' range
_STEPS_A_WORK = 1e-5
MOST_STATES = 1000
_MOST_PAIRS = 600
SHORTFALL = 0.2
SIMULATED_STEPS = 5000


@dataclass(frozen=True)
class Planner:
    """Plans for a policy that sorts rewards at `edges`, in episodes cut at any `horizon`.

    `work` paces the planning, in the units of `LowerBound.work`. Plans allow for any `lateness`,
    and `value` does not. `tables`, `caution` and `thorough` are for a `TabularPlanner`.
    """

    model: HiddenModel
    edges: Array
    horizon: int | None
    work: float
    rng: np.random.Generator
    tables: bool = True
    caution: float = 0.0
    lateness: Lateness | None = None
    thorough: bool = False

    @cached_property
    def dynamics(self) -> Dynamics:
        """With the discount that a policy which does not count its steps should plan for."""
        task, dynamics = self.model.task, self.model.dynamics(self.edges)
        if self.lateness:
            credit = self.lateness.credit(self.model)
            dynamics = dynamics._replace(rewards=dynamics.rewards + credit)
        if task.continuing:
            dynamics = dynamics.centred()
        elif self.horizon:
            return dynamics._replace(discount=min(dynamics.discount, 1 - 1 / (1 + self.horizon)))
        elif task.discount <= LONG_DISCOUNTS[0]:
            return dynamics
        longest = 1 if task.continuing else task.discount
        return dynamics._replace(
            discount=min(sufficient_discount(dynamics, task.continuing), longest)
        )

    @property
    def is_sound(self) -> bool:
        """Whether the model's outcomes are draws, as it takes them to be."""
        return self.caution < SHORTFALL

    @property
    def tries_wanted(self) -> int:
        """Of each action at each observation. The model shares what it learns among them."""
        return 1

    def distrust(self, steps: Array) -> Array:
        """[state, action]: what to take off the rewards, where no prior speaks for the untried."""
        return np.zeros(self.model.rewards.shape)

    def can_distil(self, plan: BeliefPolicy) -> bool:
        """Whether a controller may do as well. A mask needs second choices, which one lacks."""
        return not self.model.availability

    def supported(self, clone: BehaviourClone, span: float) -> Policy:
        """The best policy among those that the clone's guard allows, for rewards of this `span`."""
        caution = -span * novelty(self.model.visits)
        with suppress(LimitError):  # without the guard, the evaluator still checks its support
            return self.best(caution, clone.guard)
        return self.best(caution)

    def best(self, bonus: Array, guard: Controller | None = None) -> Policy:
        """The greedy policy for the rewards plus `bonus[state, action]`, within any `guard`.

        It counts its steps, or looks further ahead, only where that clearly earns more.
        """
        dynamics, task = (
            self.dynamics._replace(rewards=self.dynamics.rewards + bonus),
            self.model.task,
        )
        if guard and not forbids_nothing(guard):
            dynamics = guarded_dynamics(dynamics, guard, self.edges, MOST_STATES)
        plan, states = self._greedy(dynamics), len(dynamics.rewards) * (self.horizon or UNLIMITED)
        is_plain = self.tables and dynamics.moves is self.dynamics.moves
        plain = (is_plain and self._as_table(plan)) or plan
        if not self.horizon or states > MOST_STATES:
            return plain
        if states > _BELIEFS and not clock_matters(dynamics, task.discount, self.horizon):
            return plain
        timed = dynamics._replace(discount=min(task.discount, LONG_DISCOUNTS[1])).with_clock(
            self.horizon
        )
        counting = self._greedy(timed)
        return (
            counting if self.value(counting).interval[0] > self.value(plain).interval[1] else plain
        )

    def memoryless(self, steps: Array) -> Policy | None:
        """The best policy that acts on the observation alone, if there is a quick way to it."""
        model, blind = self.model, replace(self, edges=NO_EDGES)
        if model.rewards.size > _MOST_PAIRS:
            return None
        return best_memoryless(blind.dynamics, **model.task.policy_fields)

    def with_every_action(self, bonus: Array) -> BeliefPolicy:
        """A policy that knows what each action is worth, not just the best, so it can explore."""
        dynamics = self.dynamics._replace(rewards=self.dynamics.rewards + bonus)
        return replace(self, work=self.work / 2)._by_beliefs(dynamics, every_action=True)

    def action_values(self) -> Array:
        """[state, action]: what each action would be worth if the state were known."""
        lifetime = 1 / (1 - self.dynamics.discount)
        return informed_bound(CompactDynamics.of(self.dynamics), lifetime, self.work)

    def value(self, policy: Policy) -> Estimate:
        """A quick estimate of a policy's value in the model."""
        tick()
        task, dynamics = self.model.task, self.model.dynamics(policy.reward_edges)
        dynamics = dynamics._replace(discount=task.discount)
        return roll_out(policy, dynamics, task.continuing, SIMULATED_STEPS, 0, self.horizon).value()

    def _greedy(self, dynamics: Dynamics) -> BeliefPolicy:
        return self._by_beliefs(dynamics, dynamics.availability is not None)

    def _as_table(self, plan: BeliefPolicy) -> Controller | None:
        """The plan as a lookup table, if it needs no memory."""
        return None

    def _by_beliefs(self, dynamics: Dynamics, every_action: bool) -> BeliefPolicy:
        rewards, corners = dynamics.rewards, np.eye(len(dynamics.rewards))
        if dynamics.availability:  # what a state never allows is never its best
            rewards = np.where(
                dynamics.availability.shares, rewards, rewards.min() - np.ptp(rewards)
            )
        bound = self._bound(dynamics._replace(rewards=rewards))
        if every_action:
            points = bound.sample_beliefs(_BELIEFS, 1 / 2)[:_BELIEFS], corners
            return self._policy(dynamics, *bound.action_vectors(Beliefs.of(np.concatenate(points))))
        tried = 2 * _BELIEFS + int(self.work * _STEPS_A_WORK)
        return self._policy(dynamics, *bound.useful_vectors(tried, also=Beliefs.of(corners)))

    def _bound(self, dynamics: Dynamics) -> LowerBound:
        """Back up at certain states, at beliefs met by wandering, and along the policy's path."""
        lifetime = 1 / (1 - dynamics.discount)
        guide = informed_bound(CompactDynamics.of(dynamics), lifetime, self.work / 2)
        bound = LowerBound(dynamics, guide, lifetime, stream(int(self.rng.integers(UNLIMITED))))
        rewards = self.model.rewards
        span = np.ptp(rewards if self.model.task.continuing else np.r_[rewards.ravel(), 0])
        bound.least_gain = _PRECISION * float(span)
        corners = Beliefs.of(np.eye(len(guide)))
        for _ in range(_FIRST_SWEEPS):
            bound.sweep(corners)
        idle, until = 0, bound.work + self.work
        with at_most(1 / 5):
            while idle < _IDLE_ROUNDS and bound.work < until:
                tick()
                before = bound.work
                met = Beliefs.of(bound.sample_beliefs(_BELIEFS, self.rng.random())[:_BELIEFS])
                gain = max(bound.sweep(corners), bound.sweep(met))
                bound.run_trials(bound.work - before)
                idle = 0 if gain else idle + 1
        return bound

    def _policy(self, dynamics: Dynamics, values: Array, actions: Array) -> BeliefPolicy:
        return BeliefPolicy.of(
            dynamics,
            values,
            actions,
            reward_edges=self.edges,
            planned_discount=dynamics.discount,
            **self.model.task.policy_fields,
        )
