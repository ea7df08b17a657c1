"""Random problems, for checking that a method was not tuned to the famous ones."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.models.model import Model


def random_model(states: int, seed: int, continuing: bool = False) -> Model:
    """Sparse moves, noisy observations that several states share, and a few rewards.

    Unless `continuing`, one state in eight ends the episode after any action.
    """
    rng = np.random.default_rng([states, seed])
    actions, observations = int(rng.integers(2, 5)), int(rng.integers(2, max(3, states // 2 + 2)))

    def sparse_rows(favourites: Array, columns: int, others: int) -> Array:
        rows = np.zeros((len(favourites), columns))
        for row, favourite in zip(rows, favourites, strict=True):
            row[favourite] = rng.uniform(0.65, 1)
            rest = rng.choice(columns, others, replace=False)
            row[rest] += (1 - row[favourite]) * rng.dirichlet(np.ones(others))
        return rows

    # The first action mostly goes round a ring, which keeps every state reachable.
    targets = rng.integers(states, size=(actions, states))
    targets[0] = (np.arange(states) + 1) % states
    views = sparse_rows(rng.permutation(states) % observations, observations, 2)
    rewards = rng.choice([-1.0, 0.0, 1.0], (actions, states), p=[0.2, 0.6, 0.2])
    rewards[rng.integers(actions), rng.integers(states)] = 2
    final = rng.permutation(states) < (0 if continuing else states // 8)
    return Model.build(
        states=[f"s{index}" for index in range(states)],
        actions=[f"a{index}" for index in range(actions)],
        observations=[f"o{index}" for index in range(observations)],
        transitions=sparse_rows(targets.ravel(), states, 2),
        emissions=np.tile(views, (actions, 1)),
        rewards=rewards,
        ends=np.tile(final, (actions, 1)),
    )
