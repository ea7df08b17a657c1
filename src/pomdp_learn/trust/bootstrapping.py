"""Improving on a logger by counts alone, with no hidden states to get wrong.

This is the baseline bootstrapping of Simão, Suilen and Jansen, "Safe policy improvement for POMDPs
via finite-state controllers": contexts serve as states, and every action without support keeps
the logger's probability.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.discounts import planning_discount
from pomdp_learn.data.contexts import START, Contexts
from pomdp_learn.planning.chains import policy_values
from pomdp_learn.policies.context_controllers import controller_of
from pomdp_learn.trust.improvement import Proposal, optimism_of
from pomdp_learn.trust.logger import SUPPORT, Logger, least_count

LENGTHS = 1, 4
"""The contexts worth trying, in tokens: the observation alone, and the last two steps."""

_MOST_ROUNDS = 50


class _Tables(NamedTuple):
    """`transitions` and `rewards` have a row for each context and action."""

    transitions: sparse.csr_array
    rewards: Array
    tried: Array
    start: Array


class CountedModel:
    """A log's steps, placed in the contexts of `length` tokens and in the logger's own."""

    def __init__(self, steps: Array, logger: Logger, length: int) -> None:
        self._steps, self._logger, own = steps, logger, logger.contexts
        least = least_count(steps, logger.arcs, SUPPORT)
        self._contexts = contexts = Contexts.of(steps, least, length, own.edges).joined(own)
        self._discount = planning_discount(logger.task.discount, logger.task.continuing)
        self._at = contexts.locate(steps)
        self._usual = logger.choices[contexts.within(own)]
        # A history that matches no whole context is rare, which is itself a lack of support.
        begun = (contexts.length % 2 == 0) & (contexts.token == START)
        whole = (contexts.length >= length) | begun
        counts = contexts.action_counts(steps, len(logger.task.actions))
        self._supported = (counts >= SUPPORT) & whole[:, None]

    def proposal(self, resamples: Sequence[Array]) -> Proposal:
        """The best policy that departs only where it has support. Resamples weigh each step."""
        whole = self._tables(np.ones(len(self._steps)))
        choices, logger = self._improved(whole), self._logger

        def optimism() -> float:
            others = [self._tables(weights) for weights in resamples]
            return optimism_of(choices, whole, others, self._improved, self._value)

        return Proposal(controller_of(self._contexts, choices, logger.arcs, logger.task), optimism)

    def _tables(self, weights: Array) -> _Tables:
        steps, (size, actions) = self._steps, self._supported.shape
        cell = self._at * actions + steps["action"]
        visits = np.bincount(cell, weights, size * actions)
        paid = steps["reward"] - self._logger.task.continuing * steps["reward"].mean()
        rewards = np.bincount(cell, weights * paid, size * actions) / (visits + 1e-300)
        # What follows a truncation is unknown, so it is left out.
        known = np.bincount(cell, weights * ~steps["truncated"], size * actions) + 1e-300
        goes_on = ~(steps["truncated"] | steps["terminated"])
        transitions = sparse.csr_array(
            (weights * goes_on / known[cell], (cell, np.roll(self._at, -1))), (size * actions, size)
        )
        start = np.bincount(
            self._at, weights * ((steps["time"] == 0) | self._logger.task.continuing), size
        )
        return _Tables(
            transitions, rewards, (visits > 0).reshape(size, actions), start / start.sum()
        )

    def _improved(self, tables: _Tables) -> Array:
        """[context, action], by policy iteration."""
        supported, choices = self._supported, self._usual
        fixed = np.where(supported, 0, choices)
        free = (choices - fixed).sum(axis=1, keepdims=True)
        for _ in range(min(len(choices), _MOST_ROUNDS)):
            worth = tables.rewards + self._discount * tables.transitions @ self._values(
                choices, tables
            )
            best = np.where(supported, worth.reshape(fixed.shape), -np.inf).argmax(
                axis=1, keepdims=True
            )
            before, choices = choices, fixed + free * (np.arange(fixed.shape[1]) == best)
            if np.array_equal(before, choices):
                break
        return choices

    def _values(self, choices: Array, tables: _Tables) -> Array:
        weights = choices * tables.tried
        return policy_values(tables.transitions, tables.rewards, weights, self._discount)

    def _value(self, choices: Array, tables: _Tables) -> float:
        scale = 1 - self._discount if self._logger.task.continuing else 1
        return float(scale * tables.start @ self._values(choices, tables))
