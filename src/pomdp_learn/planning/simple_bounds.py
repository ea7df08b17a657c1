"""The bounds that planning starts from. Each holds after any number of iterations."""

import numpy as np

from pomdp_learn.core.jit import Array, kernel
from pomdp_learn.planning.backup import plan_values
from pomdp_learn.planning.beliefs import Problem


def blind_vectors(problem: Problem, lifetime: float, work: float) -> Array:
    """[action, state] lower bounds on repeating one action for ever.

    `lifetime` bounds the discounted number of steps.
    """
    states, actions = problem.rewards.shape
    floors = np.minimum(problem.rewards.min(axis=0), 0) * lifetime
    values = np.repeat(floors[:, None], states, axis=1)
    successor = np.zeros(len(problem.symbols), np.int64)
    _repeat_actions(problem, values, successor, _iterations(problem, lifetime, work))
    return values


def informed_bound(problem: Problem, lifetime: float, work: float) -> Array:
    """[state, action] upper bounds on the optimal value.

    This is the fast informed bound of Hauskrecht, "Value-function approximations for partially
    observable Markov decision processes".
    """
    actions = problem.rewards.shape[1]
    values = np.full(problem.rewards.shape, max(problem.rewards.max(), 0) * lifetime)
    _inform(problem, values, np.zeros(actions), _iterations(problem, lifetime, work / actions))
    return values


def _iterations(problem: Problem, lifetime: float, work: float) -> int:
    return int(min(14 * lifetime, 10 + work / (len(problem.slot) + problem.rewards.size)))


@kernel
def _repeat_actions(problem: Problem, values: Array, successor: Array, iterations: int) -> None:
    for action in range(len(values)):
        for slot in range(len(successor)):
            successor[slot] = action
        for _ in range(iterations):
            plan_values(problem, values, successor, action, values[action])


@kernel
def _inform(problem: Problem, values: Array, ahead: Array, iterations: int) -> None:
    states, actions = values.shape
    for _ in range(iterations):
        change = 0.0
        for row in range(states * actions - 1, -1, -1):
            total, end = 0.0, problem.offsets[row + 1]
            for move in range(problem.offsets[row], end):
                for action in range(actions):
                    ahead[action] += problem.weight[move] * values[problem.target[move], action]
                if move + 1 == end or problem.slot[move + 1] != problem.slot[move]:
                    best = ahead[0]
                    for action in range(actions):
                        best = max(best, ahead[action])
                        ahead[action] = 0.0
                    total += best
            state, taken = divmod(row, actions)
            value = problem.rewards[state, taken] + problem.discount * total
            change = max(change, values[state, taken] - value)
            values[state, taken] = value
        if change < 1e-9:
            return
