"""From a fitted model to a policy, and to a behaviour that explores where the model is unsure."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.learners.base import Task
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.planning.beliefs import Beliefs, CompactDynamics
from pomdp_learn.planning.lower_bound import LowerBound
from pomdp_learn.planning.simple_bounds import informed_bound
from pomdp_learn.policies.policy import BeliefPolicy, Controller

_ANSWERS_A_STATE = 4


@dataclass(frozen=True)
class Planner:
    """Plans in `dynamics` with adjusted rewards. `met` holds beliefs that occur in the data."""

    task: Task
    dynamics: Dynamics
    reward_edges: Array
    met: Array
    rng: np.random.Generator

    def plan(self, adjustment: Array, work: float, warm: LowerBound | None = None) -> LowerBound:
        """Back up at certain states, at the beliefs met, and along the policy's own path."""
        dynamics = self.dynamics._replace(rewards=self.dynamics.rewards + adjustment)
        lifetime = 1 / (1 - dynamics.discount)
        guide = informed_bound(CompactDynamics.of(dynamics), lifetime, work / 4)
        bound = LowerBound(dynamics, guide, lifetime, stream(int(self.rng.integers(2**62))))
        bound.least_gain *= 1000
        if warm is not None:
            bound.add(warm.values, warm.actions)
        corners, met = Beliefs.of(np.eye(len(guide))), Beliefs.of(self.met)
        for _ in range(10):
            bound.sweep(corners)
        gain, until = np.inf, bound.work + work
        while gain > 0 and bound.work < until:
            before = bound.work
            gain = max(bound.sweep(corners), bound.sweep(met))
            bound.run_trials(2 * (bound.work - before))
        return bound

    def greedy(self, bound: LowerBound, tried: int) -> BeliefPolicy:
        return self._policy(bound, *bound.useful_vectors(tried, also=Beliefs.of(self.met)))

    def with_every_action(self, bound: LowerBound) -> BeliefPolicy:
        """A policy that knows what each action is worth, not just the best, so it can explore."""
        points = self.met[::3], bound.sample_beliefs(100, 0.1)[:150], np.eye(len(bound.guide))
        return self._policy(bound, *bound.action_vectors(Beliefs.of(np.concatenate(points))))

    def _policy(self, bound: LowerBound, values: Array, actions: Array) -> BeliefPolicy:
        return BeliefPolicy(
            moves=self.dynamics.moves,
            rewards=bound.dynamics.rewards,
            reward_edges=self.reward_edges,
            vectors=np.ascontiguousarray(values.T),
            vector_actions=actions.astype(np.int32),
            **self.task.policy_fields,
        )


def roaming_policy(task: Task) -> Controller:
    """Repeats a random action for a random time, and so travels much further than a random walk.

    See Dabney, Ostrovski and Barreto, "Temporally-extended epsilon-greedy exploration".
    """
    actions = len(task.actions)
    persistence, chances = (
        np.repeat([0.3, 0.8, 0.95], actions),
        np.repeat([0.6, 0.25, 0.15], actions),
    )
    node = np.arange(3 * actions)
    row = node * actions + node % actions
    moves = build_moves(
        len(node) * actions,
        (row, OTHER, node, persistence),
        (row[:, None], OTHER, node, (1 - persistence[:, None]) * chances / actions),
        (len(node) * actions, OTHER, node, chances / actions),
    )
    choices = np.eye(actions)[node % actions]
    return Controller(moves=moves, choices=choices, reward_edges=NO_EDGES, **task.policy_fields)


def untried(tries: Array) -> Array:
    """From 1 for an action never tried in a state, to nearly 0 after ten tries."""
    return np.exp(-tries / 2)


def against_advice(answers: Array, tries: Array) -> Array:
    """From 0 to 1/2: how far the oracle's answers speak against an action that is little tried."""
    asked = answers.sum(axis=1, keepdims=True)
    return (asked - answers) / (asked + 1) * (1 - answers / (asked + 1e-9)) / np.sqrt(1 + tries) / 2


def asking_chances(
    worth: Array, tries: Array, answers: Array, span: float, cost: float, growth: float
) -> Array:
    """For each state, the chance of asking the oracle, in a batch `growth` times the data so far.

    An answer is worth the regret that it may save on as many visits again as the state has had.
    Each further answer is worth less, and states get answers until that falls to the cost.
    """
    gaps = worth.max(axis=1, keepdims=True) - worth
    errors = 1 / (1 + tries)
    errors = span * np.sqrt(errors + np.take_along_axis(errors, worth.argmax(1)[:, None], 1))
    z = gaps / errors
    regrets = errors * (np.exp(-z * z / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z))
    regrets[np.arange(len(worth)), worth.argmax(axis=1)] = 0
    visits = tries.sum(axis=1)
    wanted = np.minimum(
        np.sqrt(regrets.max(axis=1) * visits / (cost + 1e-300)) - 1, _ANSWERS_A_STATE
    )
    return np.clip((wanted - answers.sum(axis=1)) / (growth * visits + 1), 0, 1)
