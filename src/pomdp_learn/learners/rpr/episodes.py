"""Episodes merged by their shared beginnings, and a policy's empirical value on them."""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.experience import episode_numbers, episode_starts
from pomdp_learn.core.jit import Array
from pomdp_learn.learners.histories import Histories
from pomdp_learn.learners.rpr.regions import Messages, Regions, forward

_NEGLIGIBLE = 1e-4


class Weighing(NamedTuple):
    """A policy's importance ratios [history, action], with the messages that gave them."""

    messages: Messages
    ratios: Array


class Episodes:
    """Steps gathered by (history, action).

    `importance` says where the behaviour's probabilities come from. "logged" takes the recorded
    ones, as in eq. 2. "counted" takes how often each action followed each history, which needs
    no record, suits a deterministic oracle, and keeps the value within the returns seen.
    """

    def __init__(self, steps: Array, actions: int, discount: float, importance: str) -> None:
        tree = Histories()
        places = tree.place(steps["time"] == 0, steps["observation"], steps["action"])
        self.steps, self.links, self.count = steps, tree.links, len(episode_starts(steps))
        self._cells, self._shape = places * actions + steps["action"], (len(tree), actions)
        self._discounts = discount ** steps["time"].astype(np.float64)
        visits = self.total(np.ones(len(steps)))
        if importance == "counted":
            chances = (visits / visits.sum(axis=1, keepdims=True)).ravel()[self._cells]
        elif np.isnan(chances := steps["probability"]).any():
            raise PomdpError("importance='logged' needs each action's probability in the log")
        surprise = -np.log(chances)
        running = np.cumsum(surprise)
        running -= (running - surprise)[episode_starts(steps)][episode_numbers(steps)]
        # Each cell keeps its largest weight as a logarithm, and its steps' weights relative to it.
        self._log_weights = np.full(self._shape, -np.inf)
        np.maximum.at(self._log_weights.reshape(-1), self._cells, running)
        self._relative = np.exp(running - self._log_weights.ravel()[self._cells])
        self.gains = self.weighted(np.maximum(steps["reward"], 0))
        self.losses = self.weighted(np.maximum(-steps["reward"], 0))
        # A counted history's ratio, summed over its visits, never grows further down the tree.
        reach = np.log(visits.sum(axis=1)) + self._log_weights.max(axis=1)
        self._floors = np.log(_NEGLIGIBLE) - reach if importance == "counted" else None

    def total(self, amounts: Array) -> Array:
        return np.bincount(self._cells, amounts, np.prod(self._shape)).reshape(self._shape)

    def discounted(self, amounts: Array) -> Array:
        return self.total(amounts * self._discounts)

    def weighted(self, amounts: Array) -> Array:
        """Discounted totals that, times `Weighing.ratios`, are the terms of eq. 2."""
        return self.discounted(amounts * self._relative)

    def messages(self, regions: Regions) -> Messages:
        return forward(regions, self.links, np.full(len(self.links), -np.inf))

    def weigh(self, regions: Regions, cap: float | None = None) -> Weighing:
        if self._floors is None:
            messages = self.messages(regions)
        else:
            messages = forward(regions, self.links, self._floors)
        live = np.flatnonzero(messages.normalisers)
        ratios = np.zeros(self._shape)
        logs = np.minimum(messages.log_chances[live, None] + self._log_weights[live], 600)
        ratios[live] = np.minimum(np.exp(logs) * (messages.beliefs[live] @ regions.choices), cap or np.inf)
        return Weighing(messages, ratios)

    def value(self, weighing: Weighing) -> float:
        """The empirical value, V-hat in eq. 2."""
        return float((weighing.ratios * (self.gains - self.losses)).sum() / self.count)

    def magnitude(self, weighing: Weighing) -> float:
        """V-hat for the rewards' absolute values: what the weights sigma are divided by."""
        return float((weighing.ratios * (self.gains + self.losses)).sum() / self.count)
