"""Episodes merged by their shared beginnings, and a policy's empirical value on them."""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import episode_starts, running_totals
from pomdp_learn.learners.histories import Histories
from pomdp_learn.learners.rpr.regions import Messages, Regions, forward


class Weighing(NamedTuple):
    """A policy's importance ratios [history, action], with the messages that gave them."""

    messages: Messages
    ratios: Array


class Episodes:
    """Steps gathered into cells by (history, action).

    Ratios are held to at most `cap`, and a history whose ratio has fallen below `negligible`
    is not followed further. `mixed` replaces the recorded probabilities of the last steps (see
    `Mixture.surprise`). With none of these, `value` is exactly eq. 2.
    """

    def __init__(
        self,
        steps: Array,
        actions: int,
        discount: float,
        cap: float | None = None,
        negligible: float = 0.0,
        mixed: Array | None = None,
    ) -> None:
        self.tree = Histories()
        self.places = self.tree.place(steps["time"] == 0, steps["observation"], steps["action"])
        self.steps, self.discount, self.count = steps, discount, len(episode_starts(steps))
        self._cells, self._shape = (
            self.places * actions + steps["action"],
            (len(self.tree), actions),
        )
        self._discounts, self._cap = discount ** steps["time"].astype(np.float64), cap or np.inf
        self._last = np.r_[episode_starts(steps)[1:], len(steps)] - 1
        self.visits = self.total(np.ones(len(steps)))
        self._log_weights = np.full(self._shape, -np.inf)
        # Episodes that share a history share its mean weight, whichever behaviour made them.
        surprise = running_totals(-np.log(steps["probability"]), steps)
        if mixed is not None:
            surprise[len(steps) - len(mixed) :] = mixed
        np.maximum.at(self._log_weights.reshape(-1), self._cells, surprise)
        relative = self.total(np.exp(surprise - self._log_weights.ravel()[self._cells]))
        visited = self.visits > 0
        self._log_weights[visited] += np.log(relative[visited] / self.visits[visited])
        self._shares = np.exp(surprise - self._log_weights.ravel()[self._cells])
        self.rewards = self.weighted(steps["reward"])
        self.absolute_rewards = self.weighted(np.abs(steps["reward"]))
        reach = np.log(self.visits.sum(axis=1)) + self._log_weights.max(axis=1)
        reach += self.tree.depth * np.log(max(discount, 1e-9))
        self._floors = (np.log(negligible) if negligible else -np.inf) - reach

    def total(self, amounts: Array) -> Array:
        return np.bincount(self._cells, amounts, self._shape[0] * self._shape[1]).reshape(
            self._shape
        )

    def discounted(self, amounts: Array) -> Array:
        return self.total(amounts * self._discounts)

    def weighted(self, amounts: Array) -> Array:
        """Discounted totals that, times `Weighing.ratios`, are the terms of eq. 2."""
        return self.discounted(amounts * self._shares)

    def unweighed(self, regions: Regions) -> Weighing:
        """Every ratio set to 1, as if the policy had made these episodes itself."""
        messages = forward(regions, self.tree.links, np.full(len(self.tree), -np.inf))
        return Weighing(messages, np.ones(self._shape))

    def weigh(self, regions: Regions) -> Weighing:
        messages = forward(regions, self.tree.links, self._floors)
        live, ratios = np.flatnonzero(messages.normalisers), np.zeros(self._shape)
        logs = np.minimum(messages.log_chances[live, None] + self._log_weights[live], 600)
        ratios[live] = np.minimum(np.exp(logs) * messages.next_actions[live], self._cap)
        return Weighing(messages, ratios)

    def value(self, regions: Regions) -> float:
        """The empirical value, V-hat in eq. 2."""
        return float((self.weigh(regions).ratios * self.rewards).sum() / self.count)

    def imitation(self, regions: Regions) -> float:
        """The log chance of the actions that led to each gain, weighted by that gain."""
        messages = self.unweighed(regions).messages
        chances = messages.log_chances[:, None] + np.log(messages.next_actions)
        gains = self.discounted(np.maximum(self.steps["reward"], 0))
        return float(((gains if gains.any() else self.visits) * chances).sum())

    def effective_episodes(self, regions: Regions) -> float:
        """How many on-policy episodes would carry as much information as these."""
        ratios = (self.weigh(regions).ratios.ravel()[self._cells] * self._shares)[self._last]
        return float(ratios.sum() ** 2 / ((ratios**2).sum() + 1e-300))

    def advantages(self, regions: Regions) -> Array:
        """`rewards`, shaped by an estimate of each region's value.

        Shaping leaves every policy's expected value alone, up to a constant. But what remains
        is small and centred, so it is less noisy and each update moves much further.
        """
        steps, messages = self.steps, self.unweighed(regions).messages
        beliefs = messages.beliefs[:, : len(regions.choices)]
        ratios = messages.next_actions.ravel()[self._cells] / steps["probability"]
        weights = np.minimum(ratios, 3) * self._discounts
        goes_on = np.r_[steps["time"][1:] > 0, False]
        # Least-squares temporal differences, with the belief over regions as the features.
        here = np.bincount(self.places, weights, len(beliefs))
        onward = np.bincount(self.places[1:], (weights * goes_on)[:-1], len(beliefs))
        system = (beliefs.T * here - self.discount * beliefs[self.tree.parent].T * onward) @ beliefs
        paid = np.bincount(self.places, weights * steps["reward"], len(beliefs)) @ beliefs
        values = (beliefs @ np.linalg.solve(system + 0.01 * np.eye(len(paid)), paid))[self.places]
        onward = self.discount * np.roll(values, -1) * goes_on
        return self.weighted(steps["reward"] + onward - values)
