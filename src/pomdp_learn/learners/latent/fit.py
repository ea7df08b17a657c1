"""A hidden-state model as expected counts, and what it costs to describe."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.learners.latent.inference import MOVE_PRIOR, VIEW_PRIOR
from pomdp_learn.learners.latent.sequences import OPENING, Coding

SHARINGS = 2.0, 30.0, 1000.0
"""The strengths with which each action's views may be shrunk toward those of all actions."""


@storable("expected-counts")
@dataclass(frozen=True, eq=False)
class Fit:
    """`moves` is [event, state, next state], `views` is [action, observation, state] and
    `residuals` is [event, state]. `score` ranks fits to the same data.

    With several `regimes`, the states are that many copies of one model. The copies differ only
    in their rewards and endings, and take turns whatever is done, so they cost few parameters.
    """

    coding: Coding
    moves: Array
    views: Array
    residuals: Array
    sharing: float
    regimes: int = 1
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

    def reward_uncertainty(self) -> float:
        """The mean entropy of the event, given the state and the action."""
        events = self.moves[OPENING + 1 :].sum(axis=2) + 1e-12
        tries = self.tries.T[self.coding.action[OPENING + 1 :]] + 1e-9
        return float(-(events * np.log(events / tries)).sum() / events.sum())

    def tied_counts(self) -> tuple[Array, Array]:
        """`moves` and `views`, respread so that the regimes agree on all that they share."""
        within, switches, views = self._shared_counts()
        events = self.moves.sum(axis=2).reshape(len(self.moves), self.regimes, -1)
        within, switches = (
            part / (part.sum(-1, keepdims=True) + 1e-30) for part in (within, switches)
        )
        moves = np.einsum("ems,est,mn->emsnt", events, within, switches).reshape(self.moves.shape)
        moves[OPENING] = self.moves[OPENING]
        return moves, np.tile(views, self.regimes) / self.regimes

    def log_marginals(self) -> dict[float, float]:
        """The log chance of these counts with the parameters integrated out, for each sharing."""
        coding, (within, switches, views) = self.coding, self._shared_counts()
        arrivals = views.sum(axis=(0, 1)) + 1
        spread = np.where(coding.ends[:, None], 1, arrivals / arrivals.sum())[:, None]
        of_event = MOVE_PRIOR * coding.share[:, None, None]
        totals = np.r_[self.tries.ravel(), self.moves[OPENING].sum()]
        # The event, then the next state within the regime, then the next regime.
        moves = _log_rising(of_event[..., 0], self.moves.sum(axis=2)) - _log_rising(
            MOVE_PRIOR, totals
        )
        moves += _log_rising(of_event * spread, within) - _log_rising(
            of_event[..., 0], within.sum(axis=2)
        )
        moves += _log_rising(1 / self.regimes, switches) - _log_rising(1.0, switches.sum(axis=1))
        moves -= self.moves[OPENING].sum() * np.log(self.regimes)

        pooled, base = views.sum(axis=0), VIEW_PRIOR * coding.frequency[:, None]
        mean = (pooled + base) / (pooled + base).sum(axis=0)
        shared = _log_rising(base, pooled) - _log_rising(base.sum(), pooled.sum(axis=0))
        shared -= (pooled * np.log(mean)).sum()
        return {
            k: moves + shared + _log_rising(k * mean, views) - _log_rising(k, views.sum(axis=1))
            for k in SHARINGS
        }

    def _shared_counts(self) -> tuple[Array, Array, Array]:
        """The moves within a regime, the switches between regimes, and the views in any."""
        size = self.regimes, self.states // self.regimes
        moves = self.moves.reshape(-1, *size, *size)
        goes_on = np.r_[False, ~self.coding.ends[OPENING + 1 :]]
        views = self.views.reshape(*self.views.shape[:2], *size).sum(axis=2)
        return moves.sum(axis=(1, 3)), moves[goes_on].sum(axis=(0, 2, 4)), views


def _log_rising(prior: Array | float, counts: Array) -> float:
    """The sum of ln Gamma(prior + counts) / Gamma(prior)."""
    used = counts > 1e-9
    prior = np.broadcast_to(prior, counts.shape)[used]
    return float((gammaln(prior + counts[used]) - gammaln(prior)).sum())
