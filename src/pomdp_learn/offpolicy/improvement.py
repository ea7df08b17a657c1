"""Choosing among policies by cross-fitted evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pomdp_learn.offpolicy.assessment import Assessment
from pomdp_learn.offpolicy.contrast import Contrast
from pomdp_learn.offpolicy.evaluator import Evaluator
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation
from pomdp_learn.offpolicy.reporting import evaluation_of, thin_evaluation
from pomdp_learn.offpolicy.simulation import MOST_UNSUPPORTED
from pomdp_learn.policies.policy import Policy

CLONE, USUAL, CONSTANT = "behaviour clone", "usual actions", "constant action"


class Candidate(NamedTuple):
    """A `policy` made from a whole log, and those made in the same way without each fold."""

    name: str
    policy: Policy
    held_out: tuple[Policy, ...]


def choose(
    evaluator: Evaluator, proposed: Sequence[Candidate], with_constants: bool
) -> tuple[Candidate, LogEvaluation]:
    """The best of those `proposed`, and of the constant actions. If no gain is in sight, it is
    any behaviour clone, or else the first."""
    data = evaluator.data
    # Usual actions with one node are only a constant action.
    candidates = [one for one in proposed if not (one.name == USUAL and one.policy.nodes == 1)]
    fallback = next((one for one in candidates if one.name == CLONE), candidates[0])
    if data.too_thin:
        policy = fallback.policy
        return fallback, thin_evaluation(data, policy.player(data.observed), policy)
    rivals = [one for one in candidates if one.name != CLONE]
    constant = _best_constant(evaluator) if with_constants else None
    found = {
        one: Assessment(
            evaluator,
            one.policy.player(data.observed),
            [policy.player(data.observed) for policy in one.held_out],
            max(len(rivals) + bool(constant), 1),
        )
        for one in filter(None, [*candidates, constant])
    }
    best = max(
        (one for one in rivals if _is_hopeful(found[one])),
        key=lambda one: (_is_backed(found[one]), _standing(found[one])),
        default=fallback,
    )
    if constant and _displaces(found[constant], found[best]):
        best = constant
    return best, evaluation_of(found[best], best.policy)


def _best_constant(evaluator: Evaluator) -> Candidate | None:
    data = evaluator.data
    ranked = [evaluator.constants(among) for among in (True, data.fold == 1, data.fold == 0)]
    if not all(ranked):
        return None
    whole, *held_out = (data.task.constant_policy(actions[0]) for actions in ranked)
    return Candidate(CONSTANT, whole, tuple(held_out))


def _is_hopeful(found: Assessment) -> bool:
    """Unless a loss is shown, or a model clearly foresees one even on the log that made it."""
    earned = found.evaluator.behaviour.value
    loses = found.verdict == "worse" or any(
        vote.itself.interval[1] < earned for vote in found.votes
    )
    is_safe = not loses and found.unsupported <= MOST_UNSUPPORTED
    return is_safe and (found.own_effect.value > 0 or _expected_gain(found) > 0)


def _is_backed(found: Assessment) -> bool:
    return found.is_shown and _expected_gain(found) > 0


def _displaces(constant: Assessment, other: Assessment) -> bool:
    """No guard keeps a constant action to what the log tried, so it easily overdoes a good thing.
    Its effect must be clearly the greater, and the other must not be known to gain already."""
    if not Contrast(constant, other).is_shown or (other.is_shown and other.votes):
        return False
    return _is_hopeful(constant) and _expected_gain(constant) > _expected_gain(other)


def _standing(found: Assessment) -> float:
    """The gain to expect, taken as cautiously as the estimate behind it."""
    known = found.forecast or found.effect.estimate("")
    return _expected_gain(found) - known.value + known.cautious


def _expected_gain(found: Assessment) -> float:
    """A policy does better than those made from half the log, and worse than that log says."""
    if found.votes:
        values = [(vote.value.value + vote.itself.value) / 2 for vote in found.votes]
        return float(np.median(values)) - found.evaluator.behaviour.value
    effect = (found.effect.value + found.own_effect.value) / 2
    return effect if found.evaluator.data.is_one_step else effect / 2
