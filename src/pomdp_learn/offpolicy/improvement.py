"""Choosing among a learner's policies by cross-fitted evidence."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pomdp_learn.offpolicy.assessment import Assessment
from pomdp_learn.offpolicy.contrast import Contrast
from pomdp_learn.offpolicy.dataset import FOLDS, Dataset
from pomdp_learn.offpolicy.evaluator import Evaluator
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation
from pomdp_learn.offpolicy.reporting import evaluation_of, thin_evaluation
from pomdp_learn.offpolicy.simulation import MOST_UNSUPPORTED, Simulator
from pomdp_learn.policies.policy import Policy

CLONE, USUAL, CONSTANT = "behaviour clone", "usual actions", "constant action"


class Fitted(NamedTuple):
    """What a learner makes of some steps: `policies` by name, and any models that can simulate,
    once they have been tested on other steps."""

    policies: Mapping[str, Policy]
    simulators: Callable[[Dataset], Sequence[Simulator]]


class Choice(NamedTuple):
    name: str
    policy: Policy
    evaluation: LogEvaluation


def choose(
    data: Dataset,
    proposed: Mapping[str, Policy],
    fit: Callable[[Dataset], Fitted],
    with_constants: bool = True,
) -> Choice:
    """The best of the policies `proposed` from all the `data`, and of the constant actions. `fit`
    makes the same from any part of it. If no gain is in sight, any CLONE is chosen."""
    policies = dict(proposed)
    if getattr(policies.get(USUAL), "nodes", 0) == 1:  # it is only a constant action
        del policies[USUAL]
    fallback = CLONE if CLONE in policies else next(iter(policies))
    if data.too_thin:
        policy = policies[fallback]
        return Choice(fallback, policy, thin_evaluation(data, policy.player(data.observed), policy))
    parts = list(map(fit, data.parts))
    evaluator = Evaluator(data, lambda: [parts[k].simulators(data.parts[1 - k]) for k in FOLDS])
    held_out = {name: [parts[1 - fold].policies[name] for fold in FOLDS] for name in policies}
    ranked = [evaluator.constants(among) for among in (True, data.fold == 1, data.fold == 0)]
    if with_constants and all(ranked):
        constants: list[Policy] = [data.task.constant_policy(actions[0]) for actions in ranked]
        policies[CONSTANT], *held_out[CONSTANT] = constants
    found = {
        name: Assessment(
            evaluator,
            policy.player(data.observed),
            [other.player(data.observed) for other in held_out[name]],
            len(policies.keys() - {CLONE}),
        )
        for name, policy in policies.items()
    }
    hopeful = (name for name in found if name not in (CLONE, CONSTANT) and _is_hopeful(found[name]))
    best = max(
        hopeful,
        key=lambda name: (_is_backed(found[name]), _standing(found[name])),
        default=fallback,
    )
    if CONSTANT in found and _displaces(found[CONSTANT], found[best]):
        best = CONSTANT
    return Choice(best, policies[best], evaluation_of(found[best], policies[best]))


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
