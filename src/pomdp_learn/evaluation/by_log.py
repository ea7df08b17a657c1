"""A policy's value from a log of another policy's decisions."""

from dataclasses import replace

import numpy as np

from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.experience import Log
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.task import Task
from pomdp_learn.trust.log_evaluation import LogEvaluation
from pomdp_learn.trust.review import Review


def evaluate_on_log(
    policy: Policy, log: Log, discount: float, continuing: bool, seed: int
) -> LogEvaluation:
    """As far as the policy was fitted to this log, the optimism measured then is taken off."""
    log = log.as_labels()
    origin = policy.provenance
    optimism = origin.optimism * origin.share_of(log) if origin else 0.0
    actions = _extended(policy.actions, log.actions, "action")
    observations = _extended(policy.observations, log.observations, "observation")
    policy = policy.relabelled(actions, observations)
    task = Task(actions, observations, discount, continuing, offline=True, seed=seed)
    review = Review.of(log.relabelled(actions, observations).steps, task, policy.reward_edges)
    found = review.evaluation(
        policy, review.judge.appraise(policy) if review.judge else None, optimism
    )
    return replace(found, warnings=(*log.remarks, *found.warnings))


def _extended(own: Alphabet, logged: Alphabet, kind: str) -> Alphabet:
    """The policy's labels, and after them those that only the log has."""
    new = np.flatnonzero(logged.positions_in(own) == UNKNOWN)
    if len(new) == len(logged):
        raise PomdpError(
            f"this policy is for another problem: it knows none of the log's {kind}s, "
            f"such as {logged.names[0]!r}"
        )
    if not len(new):
        return own
    names, values = (tuple(part[at] for at in new) for part in (logged.names, logged.values))
    return Alphabet(own.names + names, own.values + values, open_ended=True)
