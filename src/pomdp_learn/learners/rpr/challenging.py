"""Challengers: RPRs that are proposed by a critic, and then run, so that they can be judged.

A better policy may need two departures in a row, which late exploration hardly ever makes. Its
empirical value is then unknown, and no ascent on that value leads to it. A critic pools all the
steps that end alike, so it can point the way. It decides nothing.
"""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.pacing import tick
from pomdp_learn.data.contexts import Contexts
from pomdp_learn.learners.histories import NONE
from pomdp_learn.learners.rpr.episodes import Episodes, Ratios
from pomdp_learn.learners.rpr.messages import expected_counts
from pomdp_learn.learners.rpr.parameters import Parameters
from pomdp_learn.learners.rpr.variational import normalised

_LEAST_VISITS, _LONGEST = 20, 8  # of a context, in steps and in tokens
_PRIOR = 3  # steps, for the weight of a context's suffix
_SWEEPS = 40
_RATE, _LONGEST_STRIDE, _FLOOR = 0.5, 0.7, 1e-6


def action_values(steps: Array, actions: int, discount: float) -> Array:
    """[step, action]: Q, by Q-learning on the steps' contexts.

    Each sweep sets Q(c, a) to the mean of r + gamma max Q(c') over the steps that match c and took
    a, shrunk toward that of c's suffix. No probabilities of what follows are ever estimated. Luck
    makes it too hopeful about rare actions, which is as it should be for a policy that will be
    tried.
    """
    contexts, at = Contexts.found_in(steps, _LEAST_VISITS, _LONGEST)
    goes_on, cell = np.roll(steps["time"], -1) > 0, at * actions + steps["action"]
    is_known, levels = goes_on | steps["terminated"], list(contexts.levels())

    def totals(amounts: Array) -> Array:
        own = np.bincount(cell, amounts * is_known, len(contexts) * actions)
        return contexts.totals(own.reshape(-1, actions))

    visits = totals(np.ones(len(steps)))
    values = np.zeros(visits.shape)
    for _ in range(_SWEEPS):
        tick()
        sums = totals(steps["reward"] + discount * goes_on * values.max(axis=1)[np.roll(at, -1)])
        values = sums / np.maximum(visits, 1)
        for level in levels:
            shared = _PRIOR * values[contexts.suffix[level]]
            values[level] = (sums[level] + shared) / (visits[level] + _PRIOR)
    return values[at]


class Critic(NamedTuple):
    """`values[history, action]` for some `episodes`, in units of their spread."""

    episodes: Episodes
    values: Array
    arrivals: Array

    @classmethod
    def of(cls, episodes: Episodes) -> "Critic":
        steps, values = episodes.steps, np.zeros(episodes.visits.shape)
        values[episodes.history] = action_values(steps, len(values.T), episodes.discount)
        values -= values.max(axis=1, keepdims=True)
        arrivals = episodes.discounted(np.ones(len(steps))).sum(axis=1)
        return cls(episodes, values / (values[episodes.history].std() + 1e-300), arrivals)

    def regret(self, theta: Parameters) -> float:
        """What a policy's mean step gives up, by this critic."""
        ratios = self.episodes.importance_ratios(theta)
        uses = self._uses(ratios)
        return float(-(uses * self.values).sum() / (uses.sum() + 1e-300))

    def ascended(self, theta: Parameters, rounds: int) -> Parameters:
        """After exponentiated-gradient steps toward the actions that the critic prefers."""
        links = self.episodes.histories.links
        for _ in range(rounds):
            tick()
            ratios = self.episodes.importance_ratios(theta)
            usual = (ratios.messages.action_probabilities * self.values).sum(axis=1, keepdims=True)
            terms = self._uses(ratios) * (self.values - usual)
            gained, lost = (
                expected_counts(theta, links, ratios.messages, s * terms) for s in (1, -1)
            )
            theta = Parameters(*map(_stepped, theta, gained, lost))
        return theta

    def _uses(self, ratios: Ratios) -> Array:
        """[history, action]: how often the policy would have taken each, discounted."""
        histories = self.episodes.histories
        before = ratios.values[histories.parent, histories.action]
        weights = self.arrivals * np.where(histories.parent == NONE, 1, before)
        return weights[:, None] * ratios.messages.action_probabilities


def _stepped(probabilities: Array, gained: Array, lost: Array) -> Array:
    gradient = (gained - lost) / probabilities
    gradient -= (probabilities * gradient).sum(axis=-1, keepdims=True)
    size = (probabilities * np.abs(gradient)).sum(axis=-1, keepdims=True) + _RATE
    strides = np.clip(_RATE * gradient / size, -_LONGEST_STRIDE, _LONGEST_STRIDE)
    return normalised(probabilities * np.exp(strides) + _FLOOR)
