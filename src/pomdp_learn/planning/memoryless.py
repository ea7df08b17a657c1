"""The best policy that acts on the last observation alone, found by local search."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.policy import Controller

_STEPS = 30
_LARGE = 400


def best_memoryless(dynamics: Dynamics, **policy_fields: Any) -> Controller:
    """Natural-gradient ascent over stochastic policies, as the best one may need to be random.

    `dynamics` must have no reward classes.
    """
    moves, (states, actions) = dynamics.moves, dynamics.rewards.shape
    seen, node = np.unique(moves.symbol, return_inverse=True)
    pairs, pair = np.unique(node * states + moves.target, return_inverse=True)
    pair_node, pair_state = np.divmod(pairs, states)
    arrivals = sparse.csr_array(
        (moves.weight, (moves.row, pair)), shape=(moves.start_row + 1, len(pairs))
    )
    backward = sparse.csr_array(arrivals.T)
    columns = (pair_state[:, None] * actions + np.arange(actions)).ravel()
    offsets, rewards = np.arange(len(pairs) + 1) * actions, dynamics.rewards.ravel()

    def assess(logits: Array) -> tuple[float, Array]:
        """The policy's value, and the advantage of each action after each observation."""
        choices = softmax(logits, axis=1)
        chosen = sparse.csr_array(
            (choices[pair_node].ravel(), columns, offsets), (len(pairs), len(rewards))
        )
        chain = (arrivals @ chosen).toarray()
        factors = linalg.lu_factor(np.eye(len(rewards)) - dynamics.discount * chain[:-1])
        worth, taken = (
            linalg.lu_solve(factors, rewards),
            linalg.lu_solve(factors, chain[-1], trans=1),
        )
        met = backward @ np.r_[dynamics.discount * taken, 1] + 1e-12
        totals = np.zeros_like(logits)
        np.add.at(totals, pair_node, met[:, None] * worth.reshape(states, actions)[pair_state])
        totals /= np.bincount(pair_node, met)[:, None]
        return float(taken @ rewards), totals - (choices * totals).sum(axis=1, keepdims=True)

    def ascend(logits: Array) -> tuple[float, Array]:
        (value, advantages), stride = assess(logits), 1.0
        for _ in range(_STEPS):
            tried = logits + stride * advantages / (np.abs(advantages).max() + 1e-300)
            result = assess(tried)
            if result[0] > value:
                (value, advantages), logits, stride = result, tried, stride * 1.6
            else:
                stride /= 3
        return value, logits

    rng = np.random.default_rng(0)
    spreads = (0,) if len(rewards) > _LARGE else (0, 1, 2)
    starts = (spread * rng.standard_normal((len(seen), actions)) for spread in spreads)
    logits = max(map(ascend, starts), key=lambda found: found[0])[1]
    rows = np.arange(len(seen) * actions + 1)[:, None]
    return Controller(
        moves=build_moves(
            len(rows) - 1, (rows, seen, np.arange(len(seen)), 1.0), (rows[-1], OTHER, 0, 1.0)
        ),
        choices=softmax(
            np.where(softmax(logits, axis=1) > 1e-4 / actions, logits, -np.inf), axis=1
        ),
        reward_edges=NO_EDGES,
        **policy_fields,
    )
