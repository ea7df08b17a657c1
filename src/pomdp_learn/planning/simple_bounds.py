"""The bounds that planning starts from. Each holds after any number of iterations."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import kernel
from pomdp_learn.planning.backup import plan_values
from pomdp_learn.planning.beliefs import CompactDynamics


def blind_vectors(dynamics: CompactDynamics, lifetime: float, work: float) -> Array:
    """[action, state] lower bounds on repeating one action for ever.

    `lifetime` bounds the discounted number of steps.
    """
    states, actions = dynamics.rewards.shape
    floors = np.minimum(dynamics.rewards.min(axis=0), 0) * lifetime
    values = np.repeat(floors[:, None], states, axis=1)
    successor = np.zeros(len(dynamics.symbols), np.int64)
    _repeat_actions(dynamics, values, successor, _iterations(dynamics, lifetime, work))
    return values


def informed_bound(dynamics: CompactDynamics, lifetime: float, work: float) -> Array:
    """[state, action] upper bounds on the optimal value.

    This is the fast informed bound of Hauskrecht, "Value-function approximations for partially
    observable Markov decision processes".
    """
    actions = dynamics.rewards.shape[1]
    values = np.full(dynamics.rewards.shape, max(dynamics.rewards.max(), 0) * lifetime)
    _inform(dynamics, values, np.zeros(actions), _iterations(dynamics, lifetime, work / actions))
    return values


def _iterations(dynamics: CompactDynamics, lifetime: float, work: float) -> int:
    return int(min(14 * lifetime, 10 + work / (len(dynamics.slot) + dynamics.rewards.size)))


@kernel
def _repeat_actions(
    dynamics: CompactDynamics, values: Array, successor: Array, iterations: int
) -> None:
    for action in range(len(values)):
        for slot in range(len(successor)):
            successor[slot] = action
        for _ in range(iterations):
            plan_values(dynamics, values, successor, action, values[action])


@kernel
def _inform(dynamics: CompactDynamics, values: Array, ahead: Array, iterations: int) -> None:
    states, actions = values.shape
    for _ in range(iterations):
        change = 0.0
        for row in range(states * actions - 1, -1, -1):
            total, end = 0.0, dynamics.offsets[row + 1]
            for move in range(dynamics.offsets[row], end):
                for action in range(actions):
                    ahead[action] += dynamics.weight[move] * values[dynamics.target[move], action]
                if move + 1 == end or dynamics.slot[move + 1] != dynamics.slot[move]:
                    best = ahead[0]
                    for action in range(actions):
                        best = max(best, ahead[action])
                        ahead[action] = 0.0
                    total += best
            state, taken = divmod(row, actions)
            value = dynamics.rewards[state, taken] + dynamics.discount * total
            change = max(change, values[state, taken] - value)
            values[state, taken] = value
        if change < 1e-9:
            return
