"""Making a log by running a policy."""

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.discounts import planning_discount
from pomdp_learn.core.errors import PomdpError, check_count, check_number
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.experience import STEP, Log
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.task import Task
from pomdp_learn.running.connection import Connection
from pomdp_learn.running.environment import (
    Env,
    Problem,
    discount_of,
    interface_of,
    is_continuing,
    model_of,
    opened,
)
from pomdp_learn.running.oracles import planner_policy
from pomdp_learn.running.runner import CHUNK, Behaviour


def simulate(
    problem: Problem,
    policy: Policy | str | None = None,
    *,
    steps: int = 10_000,
    continuing: bool = False,
    explore: float = 0.0,
    seed: int = 0,
) -> Log:
    """A log of a policy at work in a problem.

    problem: a name, a model or an environment, as for `make`.
    policy: a policy, "planner" for the best one in a known model, or None for random actions.
    steps: the number of rows in the log.
    continuing: run one unbroken stream, in the problem's form that never ends.
    explore: the chance of taking a random allowed action in place of the policy's.
    seed: the same seed gives the same log.
    """
    check_count("steps", steps, 1, limits.LOG_ROWS)
    check_count("seed", seed, 0)
    check_number("explore", explore, 0, 1)
    with opened(problem, continuing) as env:
        return _logged(env, policy, steps, explore, seed)


def _logged(env: Env, policy: Policy | str | None, steps: int, explore: float, seed: int) -> Log:
    if policy == "planner":
        policy = planner_policy(
            model_of(env), planning_discount(discount_of(env), is_continuing(env))
        )
    if not isinstance(policy, Policy | None):
        raise PomdpError(f'expected a policy or "planner", not {policy!r}')
    policy = policy or Task.of(*interface_of(env)).random_policy()
    switch = np.full(len(policy.machine(recovers=False).table) if explore else 0, float(explore))
    connection, runner = Connection.running(Behaviour(policy, switch), env, seed)
    logged = np.zeros(steps, STEP)
    for done in range(0, steps, CHUNK):
        connection.run(runner, min(CHUNK, steps - done), UNLIMITED)
        logged[done : done + CHUNK].view(np.uint8)[:] = runner.take().view(np.uint8)
    logged["truncated"][-1] = not logged["terminated"][-1]
    masks, observed = runner.met.masks.rows, connection.observed
    shown = observed if isinstance(observed, Alphabet) else runner.met.table()
    return Log(logged, connection.actions, shown, masks=masks if len(masks) > 1 else None)
