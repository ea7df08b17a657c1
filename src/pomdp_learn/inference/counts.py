"""A hidden-state model as expected counts, and what it costs to describe."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.validation import check_array, require
from pomdp_learn.inference.messages import PRIOR
from pomdp_learn.inference.sequences import OPENING, Coding

STEPS_A_STATE = 10
"""The least that a state must be met, to count as one."""

SHARINGS = 2.0, 30.0, 1000.0
"""The strengths with which each action's emissions may be shrunk toward those of all actions."""


@storable("expected-counts")
@dataclass(frozen=True, eq=False)
class Counts:
    """A model as the expected counts of the E step, from which its probabilities follow.

    `transitions` is [event, state, next state] and `emissions` is [action, observation, state].
    `residuals[event, state]` totals the rewards less their event's mean. `sharing` is one of
    SHARINGS, and `evidence` ranks models of the same data. It has been `excused` part of its
    Occam factor.

    With several `regimes`, the states are that many copies of one model. The copies differ only
    in their rewards and endings, and take turns whatever is done, so they cost few parameters.
    """

    coding: Coding
    transitions: Array
    emissions: Array
    residuals: Array
    sharing: float
    regimes: int = 1
    evidence: float = -np.inf
    excused: float = 0.0

    def validate(self) -> None:
        coding, most = self.coding, float(UNLIMITED)
        check_array("residuals", self.residuals, np.float64, (len(coding.action), None))
        states = self.residuals.shape[1]
        check_array(
            "transitions", self.transitions, np.float64, (*self.residuals.shape, states), 0, most
        )
        shape = coding.actions + 1, len(coding.observations), states
        check_array("emissions", self.emissions, np.float64, shape, 0, most)
        require(states and self.sharing in SHARINGS, "its model has no states, or an unknown prior")
        require(self.regimes > 0 and states % self.regimes == 0, "its regimes do not fit")

    @property
    def states(self) -> int:
        return self.transitions.shape[1]

    @property
    def visits(self) -> Array:
        """[state, action]: how often each action was taken in each state."""
        actions = np.eye(self.coding.actions + 1)[self.coding.action, :-1]
        return self.transitions.sum(axis=2).T @ actions

    @property
    def occupancy(self) -> Array:
        return self.transitions[OPENING + 1 :].sum(axis=(0, 2))

    def reward_evidence(self) -> tuple[Array, Array]:
        """See `reward_evidence`."""
        event = np.repeat(np.arange(len(self.residuals)), self.states)
        sizes = self.transitions.sum(axis=2).ravel()
        return reward_evidence(self.coding, event, sizes, self.residuals.ravel())

    def event_entropy(self) -> float:
        """The mean entropy of the event, given the state and the action."""
        events = self.transitions[OPENING + 1 :].sum(axis=2) + 1e-12
        visits = self.visits.T[self.coding.action[OPENING + 1 :]] + 1e-9
        return float(-(events * np.log(events / visits)).sum() / events.sum())

    def tied(self) -> tuple[Array, Array]:
        """`transitions` and `emissions`, respread so that the regimes agree on all they share."""
        within, switches, emissions = self._shared_counts()
        events = self.transitions.sum(axis=2).reshape(len(self.transitions), self.regimes, -1)
        within, switches = (
            part / (part.sum(-1, keepdims=True) + 1e-30) for part in (within, switches)
        )
        transitions = np.einsum("ems,est,mn->emsnt", events, within, switches).reshape(
            self.transitions.shape
        )
        transitions[OPENING] = self.transitions[OPENING]
        return transitions, np.tile(emissions, self.regimes) / self.regimes

    def log_marginals(self) -> dict[float, float]:
        """The log chance of these counts with the parameters integrated out, for each sharing.

        A distribution with Dirichlet prior a and counts n gives
        sum_i ln Gamma(a_i + n_i) / Gamma(a_i) - ln Gamma(sum a + sum n) / Gamma(sum a).
        The priors are those of `messages.maximise`.
        """
        coding, (within, switches, emissions) = self.coding, self._shared_counts()
        arrivals = emissions.sum(axis=(0, 1)) + 1
        spread = np.where(coding.ends[:, None], 1, arrivals / arrivals.sum())[:, None]
        of_event = PRIOR * coding.share[:, None, None]
        totals = np.r_[self.visits.ravel(), self.transitions[OPENING].sum()]
        # The event, then the next state within the regime, then the next regime.
        transitions = _log_rising(of_event[..., 0], self.transitions.sum(axis=2)) - _log_rising(
            PRIOR, totals
        )
        transitions += _log_rising(of_event * spread, within) - _log_rising(
            of_event[..., 0], within.sum(axis=2)
        )
        transitions += _log_rising(1 / self.regimes, switches) - _log_rising(
            1.0, switches.sum(axis=1)
        )
        transitions -= self.transitions[OPENING].sum() * np.log(self.regimes)

        pooled, base = emissions.sum(axis=0), PRIOR * coding.frequency[:, None]
        mean = (pooled + base) / (pooled + base).sum(axis=0)
        shared = _log_rising(base, pooled) - _log_rising(base.sum(), pooled.sum(axis=0))
        shared -= (pooled * np.log(mean)).sum()
        return {
            k: transitions
            + shared
            + _log_rising(k * mean, emissions)
            - _log_rising(k, emissions.sum(axis=1))
            for k in SHARINGS
        }

    def _shared_counts(self) -> tuple[Array, Array, Array]:
        """The transitions within a regime, the switches between them, and the emissions in any."""
        size = self.regimes, self.states // self.regimes
        transitions = self.transitions.reshape(-1, *size, *size)
        goes_on = np.r_[False, ~self.coding.ends[OPENING + 1 :]]
        emissions = self.emissions.reshape(*self.emissions.shape[:2], *size).sum(axis=2)
        return transitions.sum(axis=(1, 3)), transitions[goes_on].sum(axis=(0, 2, 4)), emissions


def reward_evidence(
    coding: Coding, event: Array, sizes: Array, totals: Array
) -> tuple[Array, Array]:
    """[event]: the log likelihood that states gain by having their own mean reward within the
    class, and the variance that is left. The arguments have an entry for each state's `event`:
    its number of steps, and the total of their residuals.

    For normal residuals, of which the states explain the share R^2, the gain is
    -n/2 ln(1 - R^2). Each mean costs ln(n)/2, and an event that cannot pay for them gains 0.
    """
    steps, explained, cost = (
        np.bincount(event, part, len(coding.action))
        for part in (sizes, totals**2 / (sizes + 1), np.log1p(sizes))
    )
    left = np.maximum(1 - explained / (steps + 1) / (coding.variance + 1e-300), 1 / (steps + 1))
    return np.maximum(-((steps + 1) * np.log(left) + cost) / 2, 0), left * coding.variance


def _log_rising(prior: Array | float, counts: Array) -> float:
    """The sum of ln Gamma(prior + counts) / Gamma(prior)."""
    used = counts > 1e-9
    prior = np.broadcast_to(prior, counts.shape)[used]
    return float((gammaln(prior + counts[used]) - gammaln(prior)).sum())
