"""A policy's value from a log of another policy's decisions."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import LimitError, PomdpError
from pomdp_learn.core.estimate import Estimate, summary_of
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.experience import Log, episode_starts, time_limit
from pomdp_learn.evaluation.importance import EpisodeWeights, StreamWeights
from pomdp_learn.learners.base import Task
from pomdp_learn.learners.latent.assessment import UNTRIED, Assessment, too_thin
from pomdp_learn.learners.latent.conversion import dynamics_of
from pomdp_learn.learners.latent.fit import Fit
from pomdp_learn.learners.latent.search import Search
from pomdp_learn.learners.latent.sequences import Data
from pomdp_learn.learners.latent.settings import Latent
from pomdp_learn.learners.logging_policy import has_probabilities, with_probabilities
from pomdp_learn.planning.extraction import Extraction
from pomdp_learn.planning.values import action_values
from pomdp_learn.policies.policy import BeliefPolicy, Controller, Policy

_LEAST_EPISODES = 5
_TRUSTED_SIZE = 100
_USABLE_SIZE = 30


@dataclass(frozen=True)
class LogEvaluation:
    """`estimate` is the one to go by, or None if the log is too thin to judge the policy.

    It is the model-based one, unless enough logged episodes follow the policy to contradict it.
    """

    estimate: Estimate | None
    model_based: Estimate | None
    importance_sampling: Estimate
    doubly_robust: Estimate | None
    logging_policy: Estimate
    baseline: Estimate | None
    effective_sample_size: float
    warnings: tuple[str, ...]

    @property
    def value(self) -> float | None:
        return self.estimate.value if self.estimate else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.estimate.interval if self.estimate else None

    def summary(self) -> dict[str, Any]:
        parts = "model_based", "importance_sampling", "doubly_robust", "logging_policy"
        return {
            "value": self.value,
            "interval": self.interval,
            **{name: summary_of(getattr(self, name)) for name in parts},
            "effective_sample_size": self.effective_sample_size,
            "warnings": list(self.warnings),
        }


def evaluate_on_log(
    policy: Policy,
    log: Log,
    discount: float,
    continuing: bool,
    seed: int,
    baseline: Policy | None = None,
) -> LogEvaluation:
    """`baseline` is another policy with the same labels, to be valued by the same model."""
    actions = _extended(policy.actions, log.actions, "action")
    observations = _extended(policy.observations, log.observations, "observation")
    policy, steps = (
        policy.relabelled(actions, observations),
        log.relabelled(actions, observations).steps,
    )
    task, warnings = Task(actions, observations, discount, continuing, offline=True, seed=seed), []
    logged = has_probabilities(steps)
    if not logged:
        warnings.append(
            "the log has no probabilities, so they were estimated from its recent history"
        )
    steps = with_probabilities(steps, len(actions))
    chunk = 1 + 2_000_000 // len(policy.machine().table)
    chances = np.concatenate([part for part, _ in policy.following(steps, chunk)])

    def weights_for(chances: Array) -> EpisodeWeights | StreamWeights:
        return (
            StreamWeights(steps, chances)
            if continuing
            else EpisodeWeights(steps, chances, discount)
        )

    weights = weights_for(chances)
    sampled = weights.estimate(steps["reward"], "importance sampling")
    own = weights_for(np.broadcast_to(steps["probability"][:, None], chances.shape)).estimate(
        steps["reward"], "logged"
    )
    if weights.effective_size < _USABLE_SIZE:
        warnings.append(
            "the log seldom acts as the policy would (effective sample size "
            f"{weights.effective_size:.0f}), "
            "so importance sampling and the doubly robust estimate say little"
        )
    if isinstance(weights, StreamWeights):
        warnings.append(
            f"in a stream, importance sampling corrects only for the last {weights.window} actions"
        )

    modelled = robust = compared = None
    try:
        data = Data(steps, len(actions), policy.reward_edges)
        thin = too_thin(steps, data)
    except LimitError as error:
        thin = str(error)
    if not thin and not continuing and (count := len(episode_starts(steps))) < _LEAST_EPISODES:
        thin = f"too little data to estimate a value: {count} episodes; is the log continuing?"
    if not thin:
        rng = np.random.default_rng([seed, 1])
        fit = Search(data, Latent.max_states, Latent.threads).converge(rng)
        assessment = Assessment(fit, data, task, time_limit(steps, discount), rng)
        modelled = assessment.estimate(policy)
        compared = assessment.estimate(baseline) if baseline else None
        with suppress(LimitError):
            values, errors = _temporal_differences(policy, fit, data, task, steps, chances)
            if not continuing:
                robust = weights.estimate(errors, "doubly robust", values[episode_starts(steps)])
            elif modelled:
                robust = weights.estimate(errors, "doubly robust", np.array([modelled.value]))

    estimate = modelled
    if (
        logged
        and not continuing
        and weights.effective_size >= _TRUSTED_SIZE
        and np.ptp(steps["reward"])
    ):
        check = robust or sampled
        if (
            modelled is None
            or check.interval[0] > modelled.interval[1]
            or check.interval[1] < modelled.interval[0]
        ):
            estimate = check
    if estimate is None:
        warnings.insert(0, f"the log is too thin to judge the policy ({thin or UNTRIED})")
    return LogEvaluation(
        estimate, modelled, sampled, robust, own, compared, weights.effective_size, tuple(warnings)
    )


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


def _temporal_differences(
    policy: Policy, fit: Fit, data: Data, task: Task, steps: Array, chances: Array
) -> tuple[Array, Array]:
    """By the model, each step's value V(h), and its error r + discount V(h') - Q(h, a).

    A belief policy is valued through a controller that mimics it. That can only add noise.
    """
    controller = policy
    if isinstance(policy, BeliefPolicy):
        controller = Extraction(policy, policy.dynamics()).controller(0.0)
    assert isinstance(controller, Controller)
    dynamics = dynamics_of(fit, task, data.first_observations, controller.reward_edges)
    dynamics = dynamics._replace(
        discount=dynamics.discount if task.continuing else min(task.discount, 1 - 1e-6)
    )
    table = action_values(controller, dynamics)
    seeing_all = dynamics_of(fit, task, data.first_observations, data.coding.edges)
    tracker = BeliefPolicy(
        moves=seeing_all.moves,
        rewards=seeing_all.rewards,
        reward_edges=data.coding.edges,
        vectors=np.zeros((fit.states, 1)),
        vector_actions=np.zeros(1, np.int32),
        **task.policy_fields,
    )
    chunk, parts = 1 + 2_000_000 // max(controller.nodes, table[0].size), []
    for (own, nodes), (_, beliefs) in zip(
        controller.following(steps, chunk), tracker.following(steps, chunk), strict=True
    ):
        shares = np.einsum("ts,tsa->ta", beliefs, np.tensordot(nodes, table, 1))
        parts.append(
            np.where(own > 1e-9, shares / (own + 1e-300), shares.sum(axis=1, keepdims=True))
        )
    worth = np.concatenate(parts)
    values = (chances * worth).sum(axis=1)
    errors = steps["reward"] - worth[np.arange(len(steps)), steps["action"]]
    limit = None if task.continuing else time_limit(steps, task.discount)
    ended = steps["terminated"] | (steps["time"] + 1 == limit)
    errors += dynamics.discount * np.roll(values, -1) * ~ended
    # Nothing follows any other truncated step to check the model against.
    return values, np.where(steps["truncated"] & ~ended, 0, errors)
