"""A policy's value on a problem: exact where it can be, and simulated otherwise."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.discounts import chosen_discount
from pomdp_learn.core.errors import LimitError, PomdpError, PomdpWarning, check_count
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.limits import check_limit
from pomdp_learn.evaluation.comparison import Comparison
from pomdp_learn.planning.unrolling import unroll
from pomdp_learn.planning.values import exact_value
from pomdp_learn.policies.policy import Controller, Policy
from pomdp_learn.running.connection import Connection
from pomdp_learn.running.environment import (
    Env,
    ModelEnv,
    Problem,
    discount_of,
    interface_of,
    is_continuing,
    opened,
    simulator_in,
    step_limit,
)
from pomdp_learn.running.own_rules import Consulted, OwnRule
from pomdp_learn.running.runner import Behaviour
from pomdp_learn.running.simulation import Reseeded, simulated_returns

_LONGEST_EXACT_HORIZON = 1_000_000


def evaluate_on_problem(policy: Policy, problem: Problem, **asked: Any) -> Estimate:
    """The discounted return from the start or, if continuing, the average reward.

    `asked` is as for `Measure.on`.
    """
    with Measure.on(problem, policy, **asked) as measure:
        return measure.value(policy)


@dataclass(frozen=True)
class Measure:
    """How policies are valued in an `env`. Its `simulator` is there if its model is known.

    `steps` or `episodes` is the length of a simulation, where one is needed.
    """

    env: Env
    simulator: ModelEnv | None
    continuing: bool
    discount: float
    steps: int | None
    episodes: int | None
    seed: int

    @classmethod
    @contextmanager
    def on(
        cls,
        problem: Problem,
        policy: Policy | None,
        *,
        continuing: bool | None = None,
        discount: float | None = None,
        steps: int | None = None,
        episodes: int | None = None,
        seed: int = 0,
    ) -> Iterator["Measure"]:
        """What is not given comes from the problem, and then from any `policy`."""
        never_ends, made_for = (policy.continuing, policy.discount) if policy else (False, None)
        with opened(problem, never_ends if continuing is None else continuing) as env:
            simulator = simulator_in(env)
            if continuing is None:
                can_continue = simulator is None or not simulator.model.outcomes.ends.any()
                continuing = is_continuing(env) or (never_ends and can_continue)
            if simulator:
                limit = None if continuing else simulator.world.max_steps
                env = simulator = ModelEnv(simulator.model, continuing, limit)
            given, discount = discount, chosen_discount(discount, discount_of(env), made_for)
            if given is None and not continuing and made_for not in (None, discount):
                message = (
                    f"the value is at the problem's discount, {discount}; "
                    f"the policy was made for {made_for}"
                )
                warnings.warn(message, PomdpWarning, stacklevel=4)
            if episodes is not None:
                check_count("episodes", episodes, 2)
                if continuing or steps is not None:
                    raise PomdpError("give episodes only in place of steps, and not if continuing")
            if steps is not None:
                check_count("steps", steps, 100)
            check_count("seed", seed, 0)
            yield cls(env, simulator, continuing, discount, steps, episodes, seed)

    def value(self, rule: Policy | OwnRule) -> Estimate:
        return self._exact(rule) or Estimate.of_mean(self._returns(rule, self.env), "simulated")

    def comparison(self, *rules: Policy | OwnRule) -> Comparison:
        """Of two rules: exact if both values are, and otherwise by common random numbers."""
        one, other = map(self._exact, rules)
        if one and other:
            return Comparison.on_problem(one, other, Estimate.exact(one.value - other.value))
        first, second = (self._returns(rule, Reseeded(self.env, self.seed)) for rule in rules)
        pairs = min(len(first), len(second))
        return Comparison.on_problem(
            one or Estimate.of_mean(first, "simulated"),
            other or Estimate.of_mean(second, "simulated"),
            Estimate.of_mean(first[:pairs] - second[:pairs], "simulated, paired"),
        )

    def _exact(self, rule: Policy | OwnRule) -> Estimate | None:
        if self.simulator and isinstance(rule, Policy) and rule.encoder is None:
            policy = rule.for_problem(*interface_of(self.env))
            with suppress(LimitError):
                value = _exact_value(policy, self.simulator, self.continuing, self.discount)
                return Estimate.exact(value)
        return None

    def _returns(self, rule: Policy | OwnRule, env: Env) -> Array:
        oracle = Consulted(rule) if isinstance(rule, OwnRule) else None
        if isinstance(rule, Policy):
            connection, runner = Connection.running(Behaviour(rule), env, self.seed)
        else:
            assert oracle
            connection, runner = oracle.running(env, self.seed)
        steps = self.steps or (400_000 if connection.compiled else 50_000)
        discount = None if self.continuing else self.discount
        returns = simulated_returns(runner, connection.run, discount, steps, self.episodes)
        if oracle:
            oracle.warn_if_blind()
        return returns


def _exact_value(policy: Policy, env: ModelEnv, continuing: bool, discount: float) -> float:
    dynamics = env.model.dynamics(discount, policy.reward_edges)
    controller = policy if isinstance(policy, Controller) else unroll(policy, dynamics)
    limit = env.world.max_steps
    binds = not continuing and (discount == 1 or limit < step_limit(discount))
    if binds:  # the work grows with the limit, whether or not any episode comes near it
        check_limit("steps in an episode", limit, _LONGEST_EXACT_HORIZON)
    return exact_value(controller, dynamics, continuing, limit if binds else None)
