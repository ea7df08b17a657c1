"""How far ahead a plan has to look, judged quickly by taking the states to be visible."""

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.planning.chains import discounted_values

LONG_DISCOUNTS = 0.99, 0.999, 0.9999
"""Those that stand in for average reward, and for an undiscounted return."""

_SMALL_LOSS = 0.01


def sufficient_discount(dynamics: Dynamics, continuing: bool) -> float:
    """The first of the long discounts whose best policy loses next to nothing under the last."""
    transitions, longest = dynamics.state_transitions(), LONG_DISCOUNTS[-1]
    start, policies = dynamics.start_states(), []
    for discount in LONG_DISCOUNTS:
        policies.append(_best_rows(transitions, dynamics.rewards, discount))
    rewards = dynamics.rewards.ravel()

    def total(rows: Array, amounts: Array) -> float:
        return float(start @ discounted_values(transitions[rows], amounts[rows], longest))

    best = total(policies[-1], rewards)
    # The loss is weighed against how much the best policy's rewards vary.
    usual = best * (1 - longest) if continuing else 0
    stake = total(policies[-1], np.abs(rewards - usual))
    losses = np.array([best - total(rows, rewards) for rows in policies])
    return LONG_DISCOUNTS[np.argmax(losses <= _SMALL_LOSS * stake)]


def clock_matters(dynamics: Dynamics, discount: float, horizon: int) -> bool:
    """Whether a policy that counts its steps would gain over the best that does not."""
    transitions, rewards = dynamics.state_transitions(), dynamics.rewards
    rows = _best_rows(transitions, rewards, dynamics.discount)
    timed = untimed = stake = np.zeros(len(rewards))
    chain, paid = transitions[rows], rewards.ravel()[rows]
    for _ in range(horizon):
        timed = (rewards + discount * (transitions @ timed).reshape(rewards.shape)).max(axis=1)
        untimed = paid + discount * chain @ untimed
        stake = np.abs(paid - paid.mean()) + discount * chain @ stake
    return bool(
        dynamics.start_states() @ (timed - untimed - _SMALL_LOSS * stake) > 1e-9 * np.ptp(rewards)
    )


def _best_rows(transitions: sparse.csr_array, rewards: Array, discount: float) -> Array:
    """[state]: the row `state * actions + action` of the best action, by policy iteration."""
    first = np.arange(len(rewards)) * rewards.shape[1]
    rows = first + rewards.argmax(axis=1)
    for _ in range(len(rewards) + 1):
        values = discounted_values(transitions[rows], rewards.ravel()[rows], discount)
        worth = rewards.ravel() + discount * transitions @ values
        best = first + worth.reshape(rewards.shape).argmax(axis=1)
        if (worth[best] - worth[rows] <= 1e-9 * np.ptp(rewards)).all():
            break
        rows = best
    return rows
