"""Turning a belief policy into a readable controller, and measuring what that loses."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.errors import LimitError, PomdpError, check_count
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.pacing import tick
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.planning.beliefs import CompactDynamics
from pomdp_learn.planning.extraction import READABLE_NODES, Extraction
from pomdp_learn.planning.rollouts import roll_out
from pomdp_learn.planning.simple_bounds import blind_vectors
from pomdp_learn.planning.values import exact_value
from pomdp_learn.policies.policy import BeliefPolicy, Controller, Policy

_TOLERANCE = 0.002
_SIMULATED_STEPS = 60_000
_FAITHFUL = 0.01
_EXACT_ENTRIES = 2  # as quick as one simulated step


class Distilled(NamedTuple):
    """`loss` is the belief policy's value less the controller's, in the policy's own model."""

    controller: Controller
    loss: Estimate
    faithful: bool


def distil(
    policy: BeliefPolicy, max_nodes: int | None = None, only_if_faithful: bool = False
) -> Distilled:
    """The smallest controller found that keeps the value, or the best within `max_nodes`.

    `only_if_faithful` skips the shrinking when even the largest controller falls short.
    """
    if not isinstance(policy, BeliefPolicy):
        raise PomdpError(
            "only a belief policy can be distilled; for a smaller controller, learn with max_nodes"
        )
    if max_nodes is not None:
        check_count("max_nodes", max_nodes, 1, 1000)
    dynamics = policy.dynamics()
    # Where a guard ends a stream at a forbidden action, an offset would change what is best.
    if policy.continuing and np.allclose(dynamics.state_transitions().sum(axis=1), 1, atol=1e-3):
        dynamics = dynamics.centred()
    reference = roll_out(policy, dynamics, policy.continuing, _SIMULATED_STEPS, 0).value()
    _, probabilities, beliefs = dynamics.start_beliefs()
    planned = float(probabilities @ (beliefs @ policy.vectors).max(axis=1))
    if not policy.continuing and reference.interval[0] <= planned <= reference.interval[1]:
        reference = Estimate(planned, (planned, planned), "planned")  # the same, without the noise
    stake = _stake(reference.value, dynamics, policy.continuing)
    tolerance = _TOLERANCE * stake / (1 - dynamics.discount if policy.continuing else 1)
    extraction = Extraction(policy, dynamics, max(READABLE_NODES, max_nodes or 0))

    def result() -> Distilled:
        controller = extraction.controller(tolerance)
        value = model_value(controller, policy, dynamics)
        low, high = (bound - value for bound in reference.interval)
        loss = Estimate(reference.value - value, (low, high), reference.method)
        return Distilled(controller, loss, low - loss.margin / 2 <= _FAITHFUL * stake)

    if only_if_faithful and not (largest := result()).faithful:
        return largest
    extraction.shrink(tolerance, max_nodes)
    return result()


def _stake(value: float, dynamics: Dynamics, continuing: bool) -> float:
    """What a loss is weighed against: the gain over the best constant action or, where episodes
    end and that is less, the value itself."""
    lifetime = 1 / (1 - dynamics.discount)
    blind = (
        blind_vectors(CompactDynamics.of(dynamics), lifetime, 2e7) @ dynamics.start_states()
    ).max()
    if continuing:
        return max(value - blind / lifetime, _TOLERANCE * float(np.ptp(dynamics.rewards)))
    return min(abs(value), max(value - blind, _FAITHFUL * abs(value)))


def model_value(controller: Controller, owner: BeliefPolicy, dynamics: Dynamics) -> float:
    """A controller's value in the model of `owner`, whose reward classes it may ignore."""
    if controller.reward_classes < owner.reward_classes:
        dynamics = dynamics.without_reward_classes(owner.reward_classes)
    return best_value(controller, dynamics, owner.continuing, _SIMULATED_STEPS)


def best_value(
    policy: Policy,
    dynamics: Dynamics,
    continuing: bool,
    steps: int,
    seed: int = 0,
    horizon: int | None = None,
) -> float:
    """The value in dynamics that share the policy's symbols: exact if that is quick."""
    tick()
    if (
        isinstance(policy, Controller)
        and not dynamics.availability
        and _joint_size(policy, dynamics) < _EXACT_ENTRIES * steps
    ):
        with suppress(LimitError):
            return exact_value(policy, dynamics, continuing, horizon)
    return roll_out(policy, dynamics, continuing, steps, seed, horizon).value().value


def _joint_size(controller: Controller, dynamics: Dynamics) -> float:
    return (
        np.count_nonzero(controller.choices) * len(dynamics.moves.symbol) / len(controller.actions)
    )
