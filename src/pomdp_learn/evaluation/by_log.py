"""A policy's value from a log of another policy's decisions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.columns import extended
from pomdp_learn.data.experience import Log, renumbered
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.inference.encoding.learning import learn_encoder
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.task import Task
from pomdp_learn.policies.translating import commonest, translated
from pomdp_learn.trust.judge import MOST_UNTRIED
from pomdp_learn.trust.log_evaluation import LogEvaluation
from pomdp_learn.trust.logger import SUPPORT
from pomdp_learn.trust.review import Review


def evaluate_on_log(
    policy: Policy, log: Log, discount: float, continuing: bool, seed: int
) -> LogEvaluation:
    """As far as the policy was fitted to this log, the optimism measured then is taken off."""
    review, (judged,) = review_for([policy], log, discount, continuing, seed)
    appraisal = review.judge.appraise(judged) if review.judge else None
    found = review.evaluation(judged, appraisal, optimism_on(log, policy))
    return with_remarks(found, policy, log)


def with_remarks(found: LogEvaluation, policy: Policy, log: Log) -> LogEvaluation:
    """With the log's remarks, and with no value if much of it is unlike what the policy knows."""
    found = replace(found, warnings=(*log.remarks, *found.warnings))
    if not (policy.encoder and policy.provenance):
        return found
    share = policy.encoder.outside(log.table)[log.steps["observation"]].mean()
    note = f"{share:.1%} of the rows are far outside those that the policy was fitted to"
    if share > MOST_UNTRIED:  # what it does there rests on no data, whatever this log shows
        return replace(found, estimate=None, gain=None, warnings=(*found.warnings, note))
    return replace(found, warnings=(*found.warnings, note)) if share else found


def optimism_on(log: Log, policy: Policy) -> float:
    """How much the log flatters a policy that was fitted to it, or to part of it."""
    origin = policy.provenance
    return origin.optimism * origin.share_of(log) if origin else 0.0


def review_for(
    policies: Sequence[Policy], log: Log, discount: float, continuing: bool, seed: int
) -> tuple[Review, list[Policy]]:
    """A review of the log that tells apart all that the policies do, and them in its numbering."""
    actions = log.actions
    for policy in policies:
        actions = _extended(policy.actions, actions, "action")
    log = log.with_actions(actions)
    policies = [policy.relabelled(actions, policy.observations) for policy in policies]
    observed, aim = log.columns or log.observations, (discount, continuing)
    task = Task.of(actions, observed, *aim, offline=True, seed=seed, masks=log.masks)
    if log.columns is None and not any(policy.encoder for policy in policies):
        observations = log.observations
        for named in filter(None, (policy.observations.without_catch_all() for policy in policies)):
            observations = _extended(named, observations, "observation")
        task, steps = (
            replace(task, observations=observations),
            log.relabelled(actions, observations).steps,
        )
        own = [observations.positions_in(policy.observations) for policy in policies]
    else:
        task, steps, own = _in_joint_symbols(policies, log, task)
    edges = np.unique(np.concatenate([NO_EDGES, *(policy.reward_edges for policy in policies)]))
    judged = [translated(policy, found, task) for policy, found in zip(policies, own, strict=True)]
    return Review.of(steps, task, edges), judged


def _in_joint_symbols(
    policies: Sequence[Policy], log: Log, task: Task
) -> tuple[Task, Array, list[Array]]:
    """A task whose symbols combine those of the policies with those that the log itself asks for,
    the steps in them, and each policy's own symbol for each.

    The log's own keep whatever its logger acted on, which a policy may overlook.
    """
    table, rows = log.table, log.steps["observation"]
    theirs = [policy.symbols_in(table) for policy in policies]
    if any((symbols[rows] == UNKNOWN).all() for symbols in theirs):
        raise PomdpError("this policy is for another problem: it knows none of the log's rows")
    encoder = learn_encoder(log.steps, table, task)
    own, (cell, _) = encoder.encode(table), grouped(*theirs)
    joint = grouped(cell, own)[0]
    # Where two thresholds nearly agree, the sliver between them is no situation of its own.
    sizes, own_sizes = (
        np.bincount(part[rows], minlength=part.max() + 1)[part] for part in (joint, own + 1)
    )
    is_sliver = (sizes < SUPPORT) & (SUPPORT * sizes < own_sizes)
    own = np.where(is_sliver, commonest(cell[rows], own[rows], cell.max() + 1)[cell], own)
    joint, first = grouped(cell, own)
    names, repeats = [encoder.symbols.names[symbol] for symbol in own[first]], dict[str, int]()
    for at, name in enumerate(names):
        repeats[name] = repeats.get(name, 0) + 1
        names[at] = name if repeats[name] == 1 else f"{name} (part {repeats[name]})"
    binning = encoder.binning(own[log.steps["observation"]])
    task = replace(task, observations=Alphabet.numbered(names), columns=None, **binning)
    return task, renumbered(log.steps, joint), [symbols[first] for symbols in theirs]


def _extended(own: Alphabet, logged: Alphabet, kind: str) -> Alphabet:
    """The policy's labels, and after them those that only the log has."""
    if (logged.positions_in(own) == UNKNOWN).all():
        raise PomdpError(
            f"this policy is for another problem: it knows none of the log's {kind}s, "
            f"such as {logged.names[0]!r}"
        )
    return extended(own, logged)
