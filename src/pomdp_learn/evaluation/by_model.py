"""A policy's value on a problem: exact where it can be, and simulated otherwise."""

import warnings
from contextlib import suppress

from pomdp_learn.core.discounts import chosen_discount
from pomdp_learn.core.errors import LimitError, PomdpError, PomdpWarning, check_count
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.limits import check_limit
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
from pomdp_learn.running.runner import Behaviour
from pomdp_learn.running.simulation import simulated_value

_LONGEST_EXACT_HORIZON = 1_000_000


def evaluate_on_problem(
    policy: Policy,
    problem: Problem,
    *,
    continuing: bool | None = None,
    discount: float | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
) -> Estimate:
    """The discounted return from the start or, if continuing, the average reward.

    What is not given comes from the problem, and then from the policy. `steps` or `episodes` is
    the length of the simulation, where one is needed.
    """
    with opened(problem, policy.continuing if continuing is None else continuing) as env:
        return _value_in_env(policy, env, continuing, discount, steps, episodes, seed)


def _value_in_env(
    policy: Policy,
    env: Env,
    continuing: bool | None,
    discount: float | None,
    steps: int | None,
    episodes: int | None,
    seed: int,
) -> Estimate:
    simulator = simulator_in(env)
    if continuing is None:
        can_continue = simulator is None or not simulator.model.outcomes.ends.any()
        continuing = is_continuing(env) or (policy.continuing and can_continue)
    if continuing and simulator and not simulator.continuing:
        env = simulator = ModelEnv(simulator.model, continuing=True)
    given, discount = discount, chosen_discount(discount, discount_of(env), policy.discount)
    if given is None and not continuing and policy.discount not in (None, discount):
        message = (
            f"the value is at the problem's discount, {discount}; "
            f"the policy was made for {policy.discount}"
        )
        warnings.warn(message, PomdpWarning, stacklevel=4)
    if episodes is not None:
        check_count("episodes", episodes, 2)
        if continuing or steps is not None:
            raise PomdpError("give episodes only in place of steps, and not if continuing")
    steps = (400_000 if simulator else 50_000) if steps is None else steps
    check_count("steps", steps, 100)
    check_count("seed", seed, 0)
    if simulator:
        if policy.encoder is None:
            policy = policy.for_problem(*interface_of(env))
            with suppress(LimitError):
                return Estimate.exact(_exact_value(policy, simulator, continuing, discount))
        env = ModelEnv(simulator.model, continuing, simulator.world.max_steps)
    connection, runner = Connection.running(Behaviour(policy), env, seed)
    return simulated_value(
        runner, connection.run, None if continuing else discount, steps, episodes
    )


def _exact_value(policy: Policy, env: ModelEnv, continuing: bool, discount: float) -> float:
    dynamics = env.model.dynamics(discount, policy.reward_edges)
    controller = policy if isinstance(policy, Controller) else unroll(policy, dynamics)
    limit = env.world.max_steps
    binds = not continuing and (discount == 1 or limit < step_limit(discount))
    if binds:  # the work grows with the limit, whether or not any episode comes near it
        check_limit("steps in an episode", limit, _LONGEST_EXACT_HORIZON)
    return exact_value(controller, dynamics, continuing, limit if binds else None)
