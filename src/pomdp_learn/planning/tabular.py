"""Planning for a state that is known, which costs no more than the transitions do."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import kernel
from pomdp_learn.models.dynamics import ALWAYS, Availability, Dynamics
from pomdp_learn.models.moves import Moves

_SETTLED = 1e-9  # of the rewards' range
_MOST_WORK = 3e8


def action_values(dynamics: Dynamics, caution: float = 0.0) -> Array:
    """[state, action], by value iteration, where the best is taken of the allowed actions:

    Q(s, a) = r(s, a) + discount * sum over s' of P(s' | s, a) E_mask[max_a' Q(s', a')]

    With `caution`, that share of the chance of going on is moved to the worst next state.
    """
    moves, rewards = dynamics.moves, np.ascontiguousarray(dynamics.rewards)
    worth, values = np.zeros(rewards.shape), np.zeros(len(rewards))
    masks = dynamics.availability or ALWAYS
    size = len(moves.target) + rewards.size * (1 + masks.drawn.shape[1])
    sweeps = int(min(-np.log(_SETTLED) / (1 - dynamics.discount), _MOST_WORK / size)) + 2
    tolerance = _SETTLED * float(np.ptp(np.r_[rewards.ravel(), 0]))
    _iterate(
        moves, rewards, float(dynamics.discount), caution, masks, worth, values, sweeps, tolerance
    )
    return worth


@kernel
def _iterate(
    moves: Moves,
    rewards: Array,
    discount: float,
    caution: float,
    availability: Availability,
    worth: Array,
    values: Array,
    sweeps: int,
    tolerance: float,
) -> None:
    (states, actions), draws = rewards.shape, availability.drawn.shape[1]
    for sweep in range(sweeps):
        change = 0.0
        for at in range(states):
            state, value = at if sweep % 2 else states - 1 - at, -np.inf
            for action in range(actions):
                row, ahead, onward, worst = state * actions + action, 0.0, 0.0, 1e300
                for move in range(np.uint64(moves.offsets[row]), np.uint64(moves.offsets[row + 1])):
                    after = values[np.uint32(moves.target[move])]
                    ahead += moves.weight[move] * after
                    onward, worst = onward + moves.weight[move], min(worst, after)
                ahead += caution * (onward * worst - ahead)
                worth[state, action] = rewards[state, action] + discount * ahead
                value = max(value, worth[state, action])
            for draw in range(draws):
                allowed, best = availability.masks[availability.drawn[state, draw]], -np.inf
                for action in range(actions):
                    if allowed[action]:
                        best = max(best, worth[state, action])
                value = value + best / draws if draw else best / draws
            change, values[state] = max(change, abs(value - values[state])), value
        if change <= tolerance:
            return
