"""From a hidden model to a policy, planned over as long a horizon as the task needs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.pacing import at_most, tick
from pomdp_learn.data.experience import reward_span
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.inference.clones.model import ClonedModel
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.learners.cloning.guarding import forbids_nothing, guarded_dynamics
from pomdp_learn.learners.latent.lateness import Lateness
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.planning.beliefs import Beliefs, CompactDynamics
from pomdp_learn.planning.horizons import LONG_DISCOUNTS, clock_matters, sufficient_discount
from pomdp_learn.planning.lower_bound import LowerBound
from pomdp_learn.planning.memoryless import best_memoryless
from pomdp_learn.planning.rollouts import roll_out
from pomdp_learn.planning.simple_bounds import informed_bound
from pomdp_learn.planning.tabular import action_values
from pomdp_learn.policies.context_controllers import lookup_table
from pomdp_learn.policies.policy import BeliefPolicy, Controller, Policy

_BELIEFS = 150
_FIRST_SWEEPS = 10
_IDLE_ROUNDS = 4
_PRECISION = 1e-4  # of the rewards' range
_STEPS_A_WORK = 1e-5
_MOST_STATES = 1000
_MOST_PAIRS = 600
_SHORTFALL = 0.2
_BELOW_LEAST = 0.01
_SIMULATED_STEPS = 5000


@dataclass(frozen=True)
class Planner:
    """Plans for a policy that sorts rewards at `edges`, in episodes cut at any `horizon`.

    `work` paces the planning, in the units of `LowerBound.work`. With `tables`, a plan that needs
    no memory comes as a controller. In a cloned model, `caution` is as for `action_values`, and a
    planner that is not `thorough` looks into seeking information only if much is lost without it.
    Plans allow for any `lateness`, and `value` does not.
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
        return self.caution < _SHORTFALL

    def distrust(self, steps: Array) -> Array:
        """[state, action]: what to take off the rewards of a cloned model, which has no prior to
        speak for the untried. That is left just below the least reward in the `steps`."""
        model = self.model
        if not isinstance(model, ClonedModel):
            return np.zeros(model.rewards.shape)
        floor = steps["reward"].min() - _BELOW_LEAST * reward_span(steps)
        return (model.rewards - floor) * model.novelty

    def best(self, bonus: Array, guard: Controller | None = None) -> Policy:
        """The greedy policy for the rewards plus `bonus[state, action]`, within any `guard`.

        It counts its steps, or looks further ahead, only where that clearly earns more.
        """
        dynamics, task = (
            self.dynamics._replace(rewards=self.dynamics.rewards + bonus),
            self.model.task,
        )
        if guard and not forbids_nothing(guard):
            dynamics = guarded_dynamics(dynamics, guard, self.edges, _MOST_STATES)
        plan, states = self._greedy(dynamics), len(dynamics.rewards) * (self.horizon or UNLIMITED)
        is_plain = self.tables and dynamics.moves is self.dynamics.moves
        plain = (is_plain and self._as_table(plan)) or plan
        if not self.horizon or states > _MOST_STATES:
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
        if model.is_visible:
            rewards = blind.dynamics.rewards - self.distrust(steps)
            plan = blind._by_states(blind.dynamics._replace(rewards=rewards))
            return blind._as_table(plan) or plan
        if model.rewards.size > _MOST_PAIRS:
            return None
        return best_memoryless(blind.dynamics, **model.task.policy_fields)

    def with_every_action(self, bonus: Array) -> BeliefPolicy:
        """A policy that knows what each action is worth, not just the best, so it can explore."""
        dynamics = self.dynamics._replace(rewards=self.dynamics.rewards + bonus)
        if isinstance(self.model, ClonedModel):
            return self._by_states(dynamics)
        return replace(self, work=self.work / 2)._by_beliefs(dynamics, every_action=True)

    def action_values(self) -> Array:
        """[state, action]: what each action would be worth if the state were known."""
        if isinstance(self.model, ClonedModel):
            return action_values(self.dynamics)
        lifetime = 1 / (1 - self.dynamics.discount)
        return informed_bound(CompactDynamics.of(self.dynamics), lifetime, self.work)

    def value(self, policy: Policy) -> Estimate:
        """A quick estimate of a policy's value in the model."""
        tick()
        task, dynamics = self.model.task, self.model.dynamics(policy.reward_edges)
        dynamics = dynamics._replace(discount=task.discount)
        return roll_out(
            policy, dynamics, task.continuing, _SIMULATED_STEPS, 0, self.horizon
        ).value()

    def _greedy(self, dynamics: Dynamics) -> BeliefPolicy:
        """Clones are mostly told apart in passing, so beliefs are planned for only if it pays."""
        masked = dynamics.availability is not None
        if not isinstance(self.model, ClonedModel):
            return self._by_beliefs(dynamics, masked)
        plain = self._by_states(dynamics)
        if self.model.counts.certain or self.model.is_visible or len(plain.vectors) > _MOST_STATES:
            return plain
        promised = dynamics.start_states() @ plain.vectors.max(axis=1)
        kept = roll_out(plain, dynamics, False, _SIMULATED_STEPS, 0).value().value
        looks_anyway = self.thorough and self.is_sound  # or it would only find the flaws
        if promised - kept < _SHORTFALL * abs(promised) and not looks_anyway:
            return plain
        return max(
            plain, self._by_beliefs(dynamics, masked), key=lambda plan: self.value(plan).value
        )

    def _as_table(self, plan: BeliefPolicy) -> Controller | None:
        """The plan, if the observation is the state and no mask makes it need a second choice."""
        model = self.model
        if not (isinstance(model, ClonedModel) and model.is_visible):
            return None
        shares = model.availability.shares if model.availability else np.ones(plan.vectors.shape)
        taken, known = (
            np.where(shares, plan.vectors, -np.inf).argmax(axis=1),
            model.visits.any(axis=1),
        )
        if (shares[np.arange(len(taken)), taken] < 1)[known].any():
            return None
        return lookup_table(model.shows[known], taken[known], model.task)

    def _by_states(self, dynamics: Dynamics) -> BeliefPolicy:
        """Acts as if the state were about to be known: the QMDP of Littman, Cassandra and
        Kaelbling, "Learning policies for partially observable environments"."""
        worth = action_values(dynamics, self.caution).T
        return self._policy(dynamics, worth, np.arange(len(worth)))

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
