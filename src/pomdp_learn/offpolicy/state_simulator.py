"""A hidden model as a simulator of logged steps."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.offpolicy.dataset import Dataset


class StateSimulator:
    """From a hidden state, draws a step that was taken there with the same action.

    `before` and `after` [sample, step] are samples of the states around each step of `data`. A
    draw is an index into either, when flat.
    """

    name = "hidden model"

    def __init__(self, data: Dataset, before: Array, after: Array, misfit: float = 0.0) -> None:
        self.data, self.misfit, self._before = data, misfit, before.ravel()
        self._samples = samples = len(before)
        self._after = np.where(data.goes_on, after, before).ravel()
        self.starts = np.flatnonzero(np.tile(data.opens, samples))
        self._actions = len(data.task.actions)
        is_last = data.steps["time"] + 1 == data.horizon
        keys = self._before * 2 * self._actions + np.tile(
            2 * data.steps["action"] + is_last, samples
        )
        cells = (int(max(before.max(), after.max())) + 1) * 2 * self._actions
        self._order = np.argsort(keys, kind="stable")
        self._first = np.r_[0, np.cumsum(np.bincount(keys, minlength=cells))]

    def initial(self, draws: Array) -> Array:
        return self._before[draws]

    def draw(
        self, states: Array, actions: Array, is_last: bool, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The states do not count time, so an episode's last step is kept apart where it can be.
        Where a state never took the action, any of its steps stands in."""
        width, first = 2 * self._actions, self._first
        every, pair = states * width, states * width + 2 * actions
        low, high = first[pair + is_last], first[pair + is_last + 1]
        for begin, end in (pair, pair + 2), (every, every + width):
            low, high = np.where(low == high, (first[begin], first[end]), (low, high))
        at = low + rng.random(len(states)) * (high - low)
        # A lone step can only be replayed.
        untried = first[pair + 2] - first[pair] <= self._samples
        return self._order.take(at.astype(int), mode="clip"), untried

    def update(self, states: Array, draws: Array, actions: Array, rows: Array) -> Array:
        return self._after[draws]
