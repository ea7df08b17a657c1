"""Planning in a cloned model, whose states are many and mostly known."""

from dataclasses import dataclass, replace

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import reward_span
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.inference.clones.model import ClonedModel
from pomdp_learn.inference.hidden_model import HiddenModel, novelty
from pomdp_learn.learners.cloning.clone import BehaviourClone
from pomdp_learn.learners.latent.planner import MOST_STATES, SHORTFALL, SIMULATED_STEPS, Planner
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.planning.rollouts import roll_out
from pomdp_learn.planning.tabular import action_values
from pomdp_learn.policies.context_controllers import lookup_table
from pomdp_learn.policies.policy import BeliefPolicy, Controller, Policy

_BELOW_LEAST = 0.01
_MOST_TO_DISTIL = 100


def planner_for(model: HiddenModel) -> type[Planner]:
    return TabularPlanner if isinstance(model, ClonedModel) else Planner


@dataclass(frozen=True)
class TabularPlanner(Planner):
    """With `tables`, a plan that needs no memory comes as a controller. `caution` is as for
    `action_values`. One that is not `thorough` looks into seeking information only if much is lost
    without it.
    """

    model: ClonedModel

    @property
    def tries_wanted(self) -> int:
        """Nothing is shared among observations, so it is the square root of their usual number."""
        model = self.model
        usual = model.visits.sum() / len(np.unique(model.shows)) / len(model.task.actions)
        return max(int(np.sqrt(usual)), 1)

    def distrust(self, steps: Array) -> Array:
        """The untried is left just below the least reward in the `steps`."""
        floor = steps["reward"].min() - _BELOW_LEAST * reward_span(steps)
        return (self.model.rewards - floor) * self.model.novelty

    def can_distil(self, plan: BeliefPolicy) -> bool:
        return len(plan.vectors) <= _MOST_TO_DISTIL and super().can_distil(plan)

    def supported(self, clone: BehaviourClone, span: float) -> Policy:
        """Unless the clone has a memory, each state knows what its guard would allow."""
        if clone.has_memory:
            return super().supported(clone, span)
        forbidden = ~clone.permitted[clone.contexts.starts(self.model.shows)]
        caution = -span * novelty(self.model.visits)
        return self.best(caution - forbidden * span / (1 - self.dynamics.discount))

    def memoryless(self, steps: Array) -> Policy | None:
        if not self.model.is_visible:
            return super().memoryless(steps)
        blind = replace(self, edges=NO_EDGES)
        rewards = blind.dynamics.rewards - self.distrust(steps)
        plan = blind._by_states(blind.dynamics._replace(rewards=rewards))
        return blind._as_table(plan) or plan

    def with_every_action(self, bonus: Array) -> BeliefPolicy:
        return self._by_states(self.dynamics._replace(rewards=self.dynamics.rewards + bonus))

    def action_values(self) -> Array:
        return action_values(self.dynamics)

    def _greedy(self, dynamics: Dynamics) -> BeliefPolicy:
        """Clones are mostly told apart in passing, so beliefs are planned for only if it pays."""
        plain = self._by_states(dynamics)
        if self.model.counts.certain or self.model.is_visible or len(plain.vectors) > MOST_STATES:
            return plain
        promised = dynamics.start_states() @ plain.vectors.max(axis=1)
        kept = roll_out(plain, dynamics, False, SIMULATED_STEPS, 0).value().value
        looks_anyway = self.thorough and self.is_sound  # or it would only find the flaws
        if promised - kept < SHORTFALL * abs(promised) and not looks_anyway:
            return plain
        return max(plain, super()._greedy(dynamics), key=lambda plan: self.value(plan).value)

    def _as_table(self, plan: BeliefPolicy) -> Controller | None:
        """That is so if the observation is the state, and no mask calls for a second choice."""
        model = self.model
        if not model.is_visible:
            return None
        shares = model.availability.shares if model.availability else np.ones(plan.vectors.shape)
        taken = np.where(shares, plan.vectors, -np.inf).argmax(axis=1)
        known = model.visits.any(axis=1)
        if (shares[np.arange(len(taken)), taken] < 1)[known].any():
            return None
        return lookup_table(model.shows[known], taken[known], model.task)

    def _by_states(self, dynamics: Dynamics) -> BeliefPolicy:
        """Acts as if the state were about to be known: the QMDP of Littman, Cassandra and
        Kaelbling, "Learning policies for partially observable environments"."""
        worth = action_values(dynamics, self.caution).T
        return self._policy(dynamics, worth, np.arange(len(worth)))
