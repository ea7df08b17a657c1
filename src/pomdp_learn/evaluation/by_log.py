"""Any policies or users' rules, judged by a log of another policy's decisions."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.columns import extended
from pomdp_learn.data.experience import Log
from pomdp_learn.evaluation.comparison import Comparison
from pomdp_learn.evaluation.rule_player import RulePlayer
from pomdp_learn.offpolicy.assessment import Assessment
from pomdp_learn.offpolicy.contrast import Contrast
from pomdp_learn.offpolicy.dataset import FOLDS, Dataset
from pomdp_learn.offpolicy.evaluator import Evaluator
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation
from pomdp_learn.offpolicy.reporting import evaluation_of, thin_evaluation
from pomdp_learn.offpolicy.simulation import Simulator
from pomdp_learn.policies.policy import Policy
from pomdp_learn.running.own_rules import OwnRule

Rule = Policy | OwnRule


def with_actions_of(rules: Sequence[Rule], log: Log) -> Log:
    """The log, with any actions that only the policies have. Raises if one is for other labels."""
    actions = log.actions
    for policy in (rule for rule in rules if isinstance(rule, Policy)):
        _check_shared(policy.actions, log.actions, "action")
        actions = extended(policy.actions, actions)
        if log.columns or policy.encoder:
            if (policy.symbols_in(log.table)[log.steps["observation"]] == UNKNOWN).all():
                raise PomdpError(
                    "this policy is for another problem: it knows none of the log's rows"
                )
        elif named := policy.observations.without_catch_all():
            _check_shared(named, log.observations, "observation")
    return log.with_actions(actions)


def evaluate_on_log(
    rules: Sequence[Rule],
    data: Dataset,
    simulators: Callable[[Dataset, Dataset], Sequence[Simulator]],
) -> LogEvaluation | Comparison:
    """One rule's evaluation, or the comparison of two. `simulators` fits more judges to a
    fold, and tests them on the other."""
    evaluator = Evaluator(
        data, lambda: [simulators(data.parts[k], data.parts[1 - k]) for k in FOLDS]
    )
    policies = [rule if isinstance(rule, Policy) else None for rule in rules]
    found = [_assessment(evaluator, rule) for rule in rules]
    sides = []
    for one, policy in zip(found, policies, strict=True):
        side = (
            thin_evaluation(data, one.player, policy)
            if data.too_thin
            else evaluation_of(one, policy)
        )
        sides.append(replace(side, warnings=(*side.warnings, *_strangeness(policy, data))))
    if len(sides) == 1:
        return sides[0]
    if data.too_thin:
        return Comparison(sides[0], sides[1], None, "not shown")
    contrast = Contrast(*found)
    effect = contrast.evidence if all(side.effect for side in sides) else None
    return Comparison(sides[0], sides[1], contrast.gain, contrast.verdict, effect)


def _assessment(evaluator: Evaluator, rule: Rule) -> Assessment:
    data = evaluator.data
    if isinstance(rule, OwnRule):
        return Assessment(evaluator, RulePlayer(rule._replace(actions=data.task.actions), data))
    player = rule.relabelled(data.task.actions, rule.observations).player(data.observed)
    if not (origin := rule.provenance):
        return Assessment(evaluator, player)
    bias, is_own = origin.bias_on(len(data.steps)), origin.is_of(data.steps["reward"])
    return Assessment(evaluator, player, selection_bias=bias, is_own_log=is_own)


def _strangeness(policy: Policy | None, data: Dataset) -> list[str]:
    if not (policy and policy.encoder and policy.provenance and data.seen.table):
        return []
    share = policy.encoder.outside(data.seen.table)[data.steps["observation"]].mean()
    note = f"{share:.1%} of the rows are far outside those that the policy was fitted to"
    return [note] * bool(share)


def _check_shared(own: Alphabet, logged: Alphabet, kind: str) -> None:
    if (logged.positions_in(own) == UNKNOWN).all():
        raise PomdpError(
            f"this policy is for another problem: it knows none of the log's {kind}s, "
            f"such as {logged.names[0]!r}"
        )
