"""Final rewards that change with the episode's length, as where being late costs something.

A model that has no clock averages them. A way to finish that happened to be found late then looks
poor, and is shunned, so nothing ever corrects it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.inference.hidden_model import HiddenModel

_BY_CHANCE = 1e-6


class Lateness(NamedTuple):
    """An analysis of covariance: the ends that paid, at `paid` in the `steps`, bring `slope` more
    for each step that they came later."""

    steps: Array
    paid: Array
    slope: float

    @classmethod
    def of(cls, steps: Array) -> "Lateness | None":
        """None unless time clearly explains most of how the rewards of like ends differ."""
        paid = np.flatnonzero(steps["terminated"] & (steps["reward"] != 0))
        time, reward = steps["time"][paid], steps["reward"][paid]
        kind, first = grouped(steps["observation"][paid], steps["action"][paid])
        x, y = (
            part - (np.bincount(kind, part) / np.bincount(kind))[kind]
            for part in (time - time[first][kind], reward - reward[first][kind])
        )
        freedom = len(paid) - len(first) - 1
        if freedom < 1 or not (x.any() and y.any()):
            return None
        explained = (x @ y) ** 2 / (x @ x) / (y @ y)
        if explained <= max(1 / 2, betaincinv(1 / 2, freedom / 2, 1 - _BY_CHANCE)):
            return None
        return cls(steps, paid, float(x @ y / (x @ x)))

    def credit(self, model: HiddenModel) -> Array:
        """[state, action]: what to add to its rewards, so that all ends are as at the usual time.

        An end at time t is credited slope * (mean t - t).
        """
        ends = self.steps[self.paid]
        credits = np.zeros((len(ends), len(model.task.actions)))
        credits[np.arange(len(ends)), ends["action"]] = ends["time"].mean() - ends["time"]
        totals = model.beliefs(self.steps)[self.paid].T @ credits
        return self.slope * totals / np.maximum(model.visits, 1)
