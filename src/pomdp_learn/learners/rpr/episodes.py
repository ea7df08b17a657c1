"""Episodes merged by their shared beginnings, and a policy's empirical value on them."""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import episode_starts, goes_on, running_totals
from pomdp_learn.learners.histories import Histories
from pomdp_learn.learners.rpr.messages import Messages, forward
from pomdp_learn.learners.rpr.parameters import Parameters


class Ratios(NamedTuple):
    """A policy's importance ratios, with the messages that gave them.

    values[h, a] = p(the actions up to and including a | theta) / b(the same actions).
    """

    messages: Messages
    values: Array


class Episodes:
    """Steps gathered into cells by (history, action), for the empirical value of eq. 2:

        V-hat(theta) = 1/K sum_k sum_t gamma^t r_t prod_{s <= t} p(a_s | h_s, theta) / b_s

    over K = `count` episodes, where b_s is the behaviour's probability of a_s. `history` is
    [step], and `visits`, `rewards` and `absolute_rewards` are [history, action].

    Three options depart from eq. 2. Ratios are held to at most `cap`. A history whose ratio has
    fallen below `negligible` is not followed further. `mixture_log_weights` replaces
    -sum_s ln b_s for the last steps (see `Mixture.log_weights`).
    """

    def __init__(
        self,
        steps: Array,
        actions: int,
        discount: float,
        cap: float | None = None,
        negligible: float = 0.0,
        mixture_log_weights: Array | None = None,
    ) -> None:
        self.histories = Histories()
        self.history = self.histories.insert(
            steps["time"] == 0, steps["observation"], steps["action"]
        )
        self.steps, self.discount, self.count = steps, discount, len(episode_starts(steps))
        self._cells, self._shape = (
            self.history * actions + steps["action"],
            (len(self.histories), actions),
        )
        self._discounts, self._cap = discount ** steps["time"].astype(np.float64), cap or np.inf
        self._last = np.r_[episode_starts(steps)[1:], len(steps)] - 1
        self.visits = self.total(np.ones(len(steps)))
        self._cell_log_weights = np.full(self._shape, -np.inf)
        # Episodes that share a history share its mean weight, whichever behaviour made them.
        log_weights = running_totals(-np.log(steps["probability"]), steps)
        if mixture_log_weights is not None:
            log_weights[len(steps) - len(mixture_log_weights) :] = mixture_log_weights
        np.maximum.at(self._cell_log_weights.reshape(-1), self._cells, log_weights)
        relative = self.total(np.exp(log_weights - self._cell_log_weights.ravel()[self._cells]))
        visited = self.visits > 0
        self._cell_log_weights[visited] += np.log(relative[visited] / self.visits[visited])
        self._relative_weights = np.exp(log_weights - self._cell_log_weights.ravel()[self._cells])
        self.rewards = self.weighted(steps["reward"])
        self.absolute_rewards = self.weighted(np.abs(steps["reward"]))
        # The log of the most by which a history's likelihood is multiplied in V-hat.
        log_factor = np.log(self.visits.sum(axis=1)) + self._cell_log_weights.max(axis=1)
        log_factor += self.histories.depth * np.log(max(discount, 1e-9))
        self._floors = (np.log(negligible) if negligible else -np.inf) - log_factor

    def total(self, amounts: Array) -> Array:
        """[history, action]: the sum of `amounts[step]`."""
        return np.bincount(self._cells, amounts, self._shape[0] * self._shape[1]).reshape(
            self._shape
        )

    def discounted(self, amounts: Array) -> Array:
        return self.total(amounts * self._discounts)

    def weighted(self, amounts: Array) -> Array:
        """Discounted totals that, times `Ratios.values`, are the terms of eq. 2."""
        return self.discounted(amounts * self._relative_weights)

    def unit_ratios(self, theta: Parameters) -> Ratios:
        """Every ratio set to 1, as if the policy had made these episodes itself."""
        messages = forward(theta, self.histories.links, np.full(len(self.histories), -np.inf))
        return Ratios(messages, np.ones(self._shape))

    def importance_ratios(self, theta: Parameters) -> Ratios:
        messages = forward(theta, self.histories.links, self._floors)
        live, ratios = np.flatnonzero(messages.normalisers), np.zeros(self._shape)
        logs = np.minimum(messages.log_likelihoods[live, None] + self._cell_log_weights[live], 600)
        ratios[live] = np.minimum(np.exp(logs) * messages.action_probabilities[live], self._cap)
        return Ratios(messages, ratios)

    def value(self, theta: Parameters) -> float:
        """The empirical value, V-hat in eq. 2."""
        return float((self.importance_ratios(theta).values * self.rewards).sum() / self.count)

    def reward_weighted_likelihood(self, theta: Parameters) -> float:
        """The log likelihood of the actions that led to each gain, weighted by that gain."""
        messages = self.unit_ratios(theta).messages
        probabilities = messages.log_likelihoods[:, None] + np.log(messages.action_probabilities)
        gains = self.discounted(np.maximum(self.steps["reward"], 0))
        return float(((gains if gains.any() else self.visits) * probabilities).sum())

    def effective_episodes(self, theta: Parameters) -> float:
        """The effective sample size, (sum w)^2 / sum w^2, of whole episodes' ratios w."""
        by_step = self.importance_ratios(theta).values.ravel()[self._cells] * self._relative_weights
        ratios = by_step[self._last]
        return float(ratios.sum() ** 2 / ((ratios**2).sum() + 1e-300))

    def advantages(self, theta: Parameters) -> Array:
        """`rewards`, shaped by an estimate of each region's value: r + gamma V(h') - V(h).

        Shaping leaves every policy's expected value alone, up to a constant. But what remains
        is small and centred, so it is less noisy and each update moves much further.
        """
        steps, messages = self.steps, self.unit_ratios(theta).messages
        beliefs = messages.beliefs[:, : len(theta.choices)]
        ratios = messages.action_probabilities.ravel()[self._cells] / steps["probability"]
        weights = np.minimum(ratios, 3) * self._discounts
        # Least-squares temporal differences, with the belief over regions as the features:
        #   [sum w alpha (alpha - gamma alpha')^T] v = sum w alpha r,  and  V(h) = alpha(h) . v
        here = np.bincount(self.history, weights, len(beliefs))
        onward = np.bincount(self.history[1:], (weights * goes_on(steps))[:-1], len(beliefs))
        parents = beliefs[self.histories.parent]
        system = (beliefs.T * here - self.discount * parents.T * onward) @ beliefs
        paid = np.bincount(self.history, weights * steps["reward"], len(beliefs)) @ beliefs
        values = (beliefs @ np.linalg.solve(system + 0.01 * np.eye(len(paid)), paid))[self.history]
        onward = self.discount * np.roll(values, -1) * goes_on(steps)
        return self.weighted(steps["reward"] + onward - values)
