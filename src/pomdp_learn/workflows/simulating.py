"""Making a log by running a policy."""

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.errors import check_count, check_number
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.experience import STEP, Log
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.task import Task
from pomdp_learn.running.connection import Connection
from pomdp_learn.running.environment import (
    Env,
    Problem,
    interface_of,
    opened,
)
from pomdp_learn.running.own_rules import Consulted, OwnRule
from pomdp_learn.running.runner import CHUNK, Behaviour
from pomdp_learn.workflows.rules import Rule, Stage, read_rule


def simulate(
    problem: Problem,
    policy: Rule = None,
    *,
    steps: int = 10_000,
    continuing: bool = False,
    explore: float = 0.0,
    seed: int = 0,
) -> Log:
    """A log of a policy at work in a problem.

    problem: a name, a model or an environment, as for `make`.
    policy: anything that `evaluate` takes, or None for random actions. The log of a function that
        chooses at random has no probabilities.
    steps: the number of rows in the log.
    continuing: run one unbroken stream, in the problem's form that never ends.
    explore: the chance of taking a random allowed action in place of the policy's.
    seed: the same seed gives the same log.
    """
    check_count("steps", steps, 1, limits.LOG_ROWS)
    check_count("seed", seed, 0)
    check_number("explore", explore, 0, 1)
    with opened(problem, continuing) as env:
        if policy is None:
            policy = Task.of(*interface_of(env)).random_policy()
        return _logged(env, Stage.of(env).cast(read_rule(policy, env)), steps, explore, seed)


def _logged(env: Env, rule: Policy | OwnRule, steps: int, explore: float, seed: int) -> Log:
    oracle = None
    if isinstance(rule, OwnRule):
        oracle = Consulted(rule, explore, seed)
        connection, runner = oracle.running(env, seed)
    else:
        switch = np.full(len(rule.machine(recovers=False).table) if explore else 0, float(explore))
        connection, runner = Connection.running(Behaviour(rule, switch), env, seed)
    logged = np.zeros(steps, STEP)
    for done in range(0, steps, CHUNK):
        connection.run(runner, min(CHUNK, steps - done), UNLIMITED)
        logged[done : done + CHUNK].view(np.uint8)[:] = runner.take().view(np.uint8)
    logged["truncated"][-1] = not logged["terminated"][-1]
    if oracle:
        oracle.warn_if_blind()
        logged["probability"] = oracle.probabilities if oracle.repeats_itself() else np.nan
        logged["asked"] = logged["explored"] = False
    masks, observed = runner.met.masks.rows, connection.observed
    shown = observed if isinstance(observed, Alphabet) else runner.met.table()
    return Log(logged, connection.actions, shown, masks=masks if len(masks) > 1 else None)
