"""A hidden-state model as expected counts, and what it costs to describe."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from pomdp_learn.core.archive import storable
from pomdp_learn.core.jit import Array
from pomdp_learn.learners.latent.inference import MOVE_PRIOR, VIEW_PRIOR
from pomdp_learn.learners.latent.sequences import OPENING, Coding

SHARINGS = 2.0, 30.0, 1000.0
"""The strengths with which each action's views may be shrunk toward those of all actions."""


@storable
@dataclass(frozen=True, eq=False)
class Fit:
    """`moves` is [event, state, next state], `views` is [action, observation, state] and
    `residuals` is [event, state]. `score` ranks fits to the same data.
    """

    coding: Coding
    moves: Array
    views: Array
    residuals: Array
    sharing: float
    score: float = -np.inf

    @property
    def states(self) -> int:
        return self.moves.shape[1]

    @property
    def tries(self) -> Array:
        """[state, action]: how often each action was taken in each state."""
        actions = np.eye(self.coding.actions + 1)[self.coding.action, :-1]
        return self.moves.sum(axis=2).T @ actions

    @property
    def occupancy(self) -> Array:
        return self.moves[OPENING + 1 :].sum(axis=(0, 2))

    def log_marginals(self) -> dict[float, float]:
        """The log chance of these counts with the parameters integrated out, for each sharing."""
        coding, arrivals = self.coding, self.views.sum(axis=(0, 1)) + 1
        spread = np.where(coding.ends[:, None], 1, arrivals / arrivals.sum())
        prior = MOVE_PRIOR * (coding.share[:, None] * spread)[:, None]
        totals = np.r_[self.tries.ravel(), self.moves[OPENING].sum()]
        moves = _log_rising(prior, self.moves) - _log_rising(np.array(MOVE_PRIOR), totals)

        pooled, base = self.views.sum(axis=0), VIEW_PRIOR * coding.frequency[:, None]
        mean = (pooled + base) / (pooled + base).sum(axis=0)
        shared = _log_rising(base, pooled) - _log_rising(base.sum(), pooled.sum(axis=0))
        shared -= (pooled * np.log(mean)).sum()
        by_action = self.views.sum(axis=1)
        return {
            k: moves
            + shared
            + _log_rising(k * mean, self.views)
            - _log_rising(np.array(k), by_action)
            for k in SHARINGS
        }


def _log_rising(prior: Array, counts: Array) -> float:
    """The sum of ln Gamma(prior + counts) / Gamma(prior)."""
    used = counts > 1e-9
    prior = np.broadcast_to(prior, counts.shape)[used]
    return float((gammaln(prior + counts[used]) - gammaln(prior)).sum())
