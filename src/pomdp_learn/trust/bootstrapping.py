"""Improving on a logger by counts alone, with no hidden states to get wrong.

This is the baseline bootstrapping of Simão, Suilen and Jansen, "Safe policy improvement for POMDPs
via finite-state controllers": contexts serve as states, and every action without support keeps
the logger's probability.
"""

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.discounts import planning_discount
from pomdp_learn.data.contexts import START, Contexts
from pomdp_learn.planning.chains import discounted_values
from pomdp_learn.policies.context_controllers import controller_of
from pomdp_learn.policies.policy import Controller
from pomdp_learn.trust.logger import SUPPORT, Logger, least_count

_LENGTH = 4  # tokens, which is two steps


class CountedModel:
    """A log's steps, placed in the contexts of the last two steps and in the logger's own."""

    def __init__(self, steps: Array, logger: Logger) -> None:
        self._steps, self._logger, own = steps, logger, logger.contexts
        least = least_count(steps, logger.arcs, SUPPORT)
        self._contexts = contexts = Contexts.of(steps, least, _LENGTH, own.edges).joined(own)
        self._at = contexts.locate(steps)
        self._usual = logger.choices[contexts.within(own)]
        # A history that matches no whole context is rare, which is itself a lack of support.
        begun = (contexts.length % 2 == 0) & (contexts.token == START)
        whole = (contexts.length >= _LENGTH) | begun
        counts = contexts.action_counts(steps, len(logger.task.actions))
        self._supported = (counts >= SUPPORT) & whole[:, None]

    def improved(self, weights: Array) -> Controller:
        """The best policy that departs only where it has support. Step i counts `weights[i]`."""
        steps, task, supported = self._steps, self._logger.task, self._supported
        size, actions = supported.shape
        cell = self._at * actions + steps["action"]
        visits = np.bincount(cell, weights, supported.size)
        paid = steps["reward"] - task.continuing * steps["reward"].mean()
        rewards = np.bincount(cell, weights * paid, supported.size) / (visits + 1e-300)
        # What follows a truncation is unknown, so it is left out.
        known = np.bincount(cell, weights * ~steps["truncated"], supported.size) + 1e-300
        goes_on = ~(steps["truncated"] | steps["terminated"])
        transitions = sparse.csr_array(
            (weights * goes_on / known[cell], (cell, np.roll(self._at, -1))), (supported.size, size)
        )
        discount = planning_discount(task.discount, task.continuing)
        fixed = np.where(supported, 0, self._usual)
        free, choices = (self._usual - fixed).sum(axis=1, keepdims=True), self._usual
        for _ in range(SUPPORT):  # policy iteration, which settles far sooner
            seen = choices * (visits > 0).reshape(size, actions)
            seen /= seen.sum(axis=1, keepdims=True) + 1e-300
            layout = np.arange(seen.size), np.arange(size + 1) * actions
            chosen = sparse.csr_array((seen.ravel(), *layout))
            values = discounted_values(chosen @ transitions, chosen @ rewards, discount)
            worth = (rewards + discount * transitions @ values).reshape(size, actions)
            best = np.where(supported, worth, -np.inf).argmax(axis=1, keepdims=True)
            before, choices = choices, fixed + free * (np.arange(actions) == best)
            if np.array_equal(before, choices):
                break
        return controller_of(self._contexts, choices, self._logger.arcs, task)
