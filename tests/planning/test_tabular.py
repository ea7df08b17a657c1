import itertools

import numpy as np
import pytest

from pomdp_learn.models.dynamics import Availability, Dynamics
from pomdp_learn.models.moves import build_moves
from pomdp_learn.planning.tabular import action_values

STATES, ACTIONS, DISCOUNT = 3, 3, 0.9
MASKS = np.array(list(itertools.product([True, False], repeat=ACTIONS))[:-1])


def random_dynamics(rng, scale=1.0):
    """They end an episode with whatever chance a row of `moved` [state, action, state] lacks."""
    moved = rng.dirichlet(np.ones(STATES + 1), (STATES, ACTIONS))[..., :-1]
    row, target = np.indices((STATES * ACTIONS, STATES), sparse=True)
    entries = (row, 0, target, moved.reshape(-1, STATES)), (STATES * ACTIONS, 0, 0, np.ones(1))
    rewards = scale * rng.normal(size=(STATES, ACTIONS))
    return moved, Dynamics(build_moves(STATES * ACTIONS, *entries), rewards, DISCOUNT)


@pytest.mark.parametrize(("draws", "scale"), [(0, 1), (1, 1e-6), (2, 1e6), (2, 1)])
def test_values_are_those_of_the_best_of_all_policies(draws, scale):
    """A policy gives an action for each state and mask, and a linear solve gives its values."""
    rng = np.random.default_rng(draws)
    moved, dynamics = random_dynamics(rng, scale)
    drawn = np.zeros((STATES, 1), np.int32)
    if draws:
        drawn = rng.integers(len(MASKS), size=(STATES, draws), dtype=np.int32)
        dynamics = dynamics._replace(availability=Availability(drawn, MASKS))
    best, state = np.full(STATES, -np.inf), np.arange(STATES)[:, None]
    for choices in itertools.product(*map(np.flatnonzero, MASKS[drawn.ravel()])):
        taken = np.reshape(choices, drawn.shape)
        chain, paid = moved[state, taken].mean(axis=1), dynamics.rewards[state, taken].mean(axis=1)
        best = np.maximum(best, np.linalg.solve(np.eye(STATES) - DISCOUNT * chain, paid))
    expected = dynamics.rewards + DISCOUNT * moved @ best
    assert action_values(dynamics) == pytest.approx(expected, abs=1e-7 * scale)


def test_caution_moves_its_share_of_going_on_to_the_worst_next_state():
    moved, dynamics = random_dynamics(np.random.default_rng(0))
    worth = action_values(dynamics, caution=0.3)
    values = worth.max(axis=1)
    ahead = 0.7 * moved @ values + 0.3 * moved.sum(axis=2) * values.min()
    assert worth == pytest.approx(dynamics.rewards + DISCOUNT * ahead, abs=1e-7)
