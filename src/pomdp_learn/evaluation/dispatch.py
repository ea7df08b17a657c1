"""One door to every way of evaluating a policy."""

from typing import Any

from pomdp_learn.core.discounts import chosen_discount
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.evaluation.by_log import evaluate_on_log
from pomdp_learn.evaluation.by_model import evaluate_on_problem
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.formats.table import Columns
from pomdp_learn.policies.policy import Policy
from pomdp_learn.running.environment import Problem
from pomdp_learn.trust.log_evaluation import LogEvaluation


def evaluate(
    policy: Policy,
    problem: Problem | None = None,
    *,
    log: Any = None,
    continuing: bool | None = None,
    discount: float | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    columns: Columns | None = None,
    label_case: str | None = None,
    one_step: bool = False,
    seed: int = 0,
) -> Estimate | LogEvaluation:
    """The policy's discounted return from the start or, if continuing, its average reward.

    On a problem the value is exact where it can be, and otherwise simulated. On a log it is
    estimated, and the result also has the `verdict` and `gain` against the logging policy. Both
    results have `value` and `interval`.

    policy: a controller or a belief policy.
    problem: a name, a model, a file or an environment, as for `make`.
    log: in place of a problem, anything that `read_log` takes.
    continuing: whether to give average reward; by default as the problem, then the policy, has it.
    discount: by default the problem's, then the policy's, then 0.95.
    steps: how long to simulate, where the value cannot be exact.
    episodes: in place of `steps`, exactly how many episodes to simulate.
    columns, label_case, one_step: how to read the log, as for `read_log`.
    seed: the same seed gives the same result.
    """
    if not isinstance(policy, Policy):
        raise PomdpError(f"expected a policy, not {policy!r}")
    if (problem is None) == (log is None):
        raise PomdpError("give either a problem or a log to evaluate the policy on")
    if problem is not None:
        return evaluate_on_problem(
            policy,
            problem,
            continuing=continuing,
            discount=discount,
            steps=steps,
            episodes=episodes,
            seed=seed,
        )
    continuing = policy.continuing if continuing is None else continuing
    discount = chosen_discount(discount, policy.discount)
    read = read_log(
        log, columns=columns, continuing=continuing, label_case=label_case, one_step=one_step
    )
    return evaluate_on_log(policy, read, discount, continuing, seed)
