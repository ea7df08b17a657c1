"""One door to every way of evaluating a policy."""

from dataclasses import replace
from typing import Any

from pomdp_learn.core.discounts import chosen_discount
from pomdp_learn.core.errors import PomdpError, check_count
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.evaluation.by_log import evaluate_on_log, with_actions_of
from pomdp_learn.evaluation.by_model import Measure
from pomdp_learn.evaluation.comparison import Comparison
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.formats.table import Columns
from pomdp_learn.learners.latent.judging import simulators_of
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation
from pomdp_learn.policies.policy import Policy
from pomdp_learn.running.environment import Problem
from pomdp_learn.workflows.datasets import dataset_of
from pomdp_learn.workflows.rules import Rule, Stage, read_rule
from pomdp_learn.workflows.session import one_blas_thread


def evaluate(
    policy: Rule,
    problem: Problem | None = None,
    *,
    log: Any = None,
    against: Rule = None,
    continuing: bool | None = None,
    discount: float | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    columns: Columns | None = None,
    label_case: str | None = None,
    one_step: bool = False,
    complete: bool = False,
    seed: int = 0,
) -> Estimate | LogEvaluation | Comparison:
    """The policy's discounted return from the start or, if continuing, its average reward.

    On a problem the value is exact where it can be, and otherwise simulated. On a log it is
    estimated, and the result also has the `verdict`, `effect` and `gain` against the logging
    policy. Both results have `value` and `interval`.

    policy: a policy, a run or the path of one, or your own rule: an action to take always, a dict
        from observations or conditions to actions, or a function of the history. "random" chooses
        evenly, and "planner" is the best policy in a known model.
    problem: a name, a model, a file or an environment, as for `make`.
    log: in place of a problem, anything that `read_log` takes.
    against: a second policy, in any of those forms. The result is then a `Comparison`, whose
        `verdict` and `gain` set the first against this one.
    continuing: whether to give average reward; by default as the problem, then the policy, has it.
    discount: by default the problem's, then the policy's, then 0.95.
    steps: how long to simulate, where the value cannot be exact.
    episodes: in place of `steps`, exactly how many episodes to simulate.
    columns, label_case, one_step: how to read the log, as for `read_log`.
    complete: your word that a log without probabilities holds everything that its decisions were
        based on, or that they were random. Without it such a log cannot show a policy "better".
    seed: the same seed gives the same result.
    """
    if (problem is None) == (log is None):
        raise PomdpError("give either a problem or a log to evaluate the policy on")
    rules = [read_rule(rule, problem) for rule in (policy, against)[: 1 + (against is not None)]]
    purpose = purpose_of(rules)
    if problem is not None:
        length: dict[str, Any] = {"steps": steps, "episodes": episodes, "seed": seed}
        with Measure.on(problem, purpose, continuing=continuing, discount=discount, **length) as on:
            cast = list(map(Stage.of(on.env).cast, rules))
            return on.comparison(*cast) if len(cast) > 1 else on.value(cast[0])
    check_count("seed", seed, 0)
    continuing = bool(purpose and purpose.continuing) if continuing is None else continuing
    discount = chosen_discount(discount, purpose.discount if purpose else None)
    read = read_log(
        log,
        columns=columns,
        continuing=continuing,
        label_case=label_case,
        one_step=one_step,
        like=_learned_one(rules),
    )
    cast = list(map(Stage.of(read).cast, rules))
    aim = {"discount": discount, "continuing": continuing, "seed": seed}
    data, notes = dataset_of(with_actions_of(cast, read), complete, **aim)
    with one_blas_thread():
        found = evaluate_on_log(cast, data, simulators_of)
    if isinstance(found, Comparison):
        return replace(
            found, policy=_noting(found.policy, notes), against=_noting(found.against, notes)
        )
    return _noting(found, notes)


def _noting(found: Any, notes: tuple[str, ...]) -> LogEvaluation:
    return replace(found, warnings=(*notes, *found.warnings))


def _learned_one(rules: list[Rule]) -> Policy | None:
    """The policy that says how to read a log. One that is written by hand may suit any."""
    policies = [rule for rule in rules if isinstance(rule, Policy)]
    fitted = [policy for policy in policies if policy.provenance]
    with_columns = [policy for policy in policies if policy.encoder and policy.encoder.used]
    with_labels = [p for p in policies if not (p.encoder or p.observations.catch_all)]
    return next(iter(fitted or with_columns or with_labels), None)


def purpose_of(rules: list[Rule]) -> Policy | None:
    """The first policy that says what it was made for."""
    policies = (rule for rule in rules if isinstance(rule, Policy))
    return next((one for one in policies if one.continuing or one.discount is not None), None)
