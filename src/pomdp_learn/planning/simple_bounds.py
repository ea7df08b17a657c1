"""The bounds that planning starts from. Each holds after any number of iterations."""

from collections.abc import Iterator

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.deadline import NEVER, Deadline
from pomdp_learn.kernels.jit import kernel
from pomdp_learn.planning.backup import plan_values
from pomdp_learn.planning.beliefs import CompactDynamics
from pomdp_learn.planning.reward_scale import reward_bounds

_SETTLED = 1e-9  # of the rewards' range
_ENTRIES_A_BATCH = 1_000_000


def blind_vectors(
    dynamics: CompactDynamics, lifetime: float, work: float, deadline: Deadline = NEVER
) -> Array:
    """[action, state] lower bounds on repeating one action for ever.

        alpha_a(s) = r(s, a) + discount * sum over s' of P(s' | s, a) alpha_a(s')

    lifetime: a bound on the discounted number of steps.
    work: about the most table entries to visit.
    deadline: when to stop iterating, whatever work is left.
    """
    floors = reward_bounds(dynamics)[0] * lifetime
    values = np.repeat(floors[:, None], len(dynamics.rewards), axis=1)
    successor = np.zeros(len(dynamics.symbols), np.int64)
    for iterations in _batches(dynamics, lifetime, work, deadline):
        before = values.copy()
        _repeat_actions(dynamics, values, successor, iterations)
        if np.array_equal(values, before):
            break
    return values


def informed_bound(
    dynamics: CompactDynamics, lifetime: float, work: float, deadline: Deadline = NEVER
) -> Array:
    """[state, action] upper bounds on the optimal value, with the arguments of `blind_vectors`.

        Q(s, a) = r(s, a) + discount * sum over z of max_a' sum over s' of P(z, s' | s, a) Q(s', a')

    This is the fast informed bound of Hauskrecht, "Value-function approximations for partially
    observable Markov decision processes".
    """
    actions, (least, most) = dynamics.rewards.shape[1], reward_bounds(dynamics)
    values = np.full(dynamics.rewards.shape, most.max() * lifetime)
    tolerance = _SETTLED * (most.max() - least.min())
    for iterations in _batches(dynamics, lifetime, work / actions, deadline):
        if _inform(dynamics, values, np.zeros(actions), iterations, tolerance):
            break
    return values


def _batches(
    dynamics: CompactDynamics, lifetime: float, work: float, deadline: Deadline
) -> Iterator[int]:
    """How many iterations to do between looks at the clock. There is always a first batch."""
    entries = len(dynamics.slot) + dynamics.rewards.size
    # 14 lifetimes shrink the first guess's error by exp(-14), or about a million.
    total, batch = int(min(14 * lifetime, 10 + work / entries)), _ENTRIES_A_BATCH // entries + 1
    for done in range(0, total, batch):
        yield min(batch, total - done)
        if deadline.passed:
            return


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
def _inform(
    dynamics: CompactDynamics, values: Array, ahead: Array, iterations: int, tolerance: float
) -> bool:
    """Iterate on `values` [state, action] in place, and say whether they have settled."""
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
        if change <= tolerance:
            return True
    return False
