"""Means over seeds with bootstrap bands, in memory that does not grow with the seeds."""

from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.report.curves import Band, plotted_figures
from pomdp_learn.studies.design import Arm

_RESAMPLES = 400
_GRID = 100
FINALS = "value", "lifetime_reward", "steps", "queries", "seconds"


class BootstrapMean:
    """The Bayesian bootstrap, which can take its samples one at a time. NaN is no sample."""

    def __init__(self, size: int) -> None:
        self._totals, self._weights = np.zeros((2, 1 + _RESAMPLES, size))

    def add(self, values: Array, seed: int) -> None:
        weights = np.r_[1, np.random.default_rng(seed).exponential(size=_RESAMPLES)][:, None]
        self._totals += weights * np.nan_to_num(values)
        self._weights += weights * ~np.isnan(values)

    def result(self) -> tuple[Array, Array, Array]:
        """The mean, and its 90% band."""
        means = self._totals / np.where(self._weights > 0, self._weights, np.nan)
        low, high = np.quantile(means[1:], [0.05, 0.95], axis=0)
        return means[0], low, high


class Tally:
    """One arm's results."""

    def __init__(self, arm: Arm) -> None:
        self.arm, self.runs, self.worst = arm, 0, np.nan
        budget = {key: arm.options[key] for key in ("episodes", "steps") if key in arm.options}
        self.unit, end = next(iter((budget or arm.method.usual_budget).items()))
        self._x = np.linspace(0, end, _GRID + 1)[1:]
        self._curves = {name: BootstrapMean(_GRID) for name in plotted_figures(self.continuing)}
        self._finals = BootstrapMean(len(FINALS))

    @property
    def continuing(self) -> bool:
        return bool(self.arm.options.get("continuing"))

    def add(self, result: dict[str, Any], seed: int) -> None:
        finals = np.array([result[name] for name in FINALS], np.float64)
        self._finals.add(finals, seed)
        self.runs, self.worst = self.runs + 1, np.fmin(self.worst, finals[0])
        ends = np.array([point[self.unit] for point in result["curve"]], np.float64)
        for name, mean in self._curves.items():
            y = np.array([point[name] for point in result["curve"]], np.float64)
            # A rate over a stretch belongs at the stretch's middle.
            x = (ends + np.r_[0, ends[:-1]]) / 2 if name in ("reward", "exploration") else ends
            if (known := ~np.isnan(y)).any():
                mean.add(np.interp(self._x, x[known], y[known], left=np.nan), seed)

    def bands(self) -> dict[str, Band]:
        return {name: Band(self._x, *mean.result()) for name, mean in self._curves.items()}

    def summary(self) -> dict[str, Any]:
        mean, low, high = self._finals.result()
        figures = {"value": mean[0], "low": low[0], "high": high[0], "worst": self.worst}
        if self.runs < 2:
            figures |= {"low": np.nan, "high": np.nan}
        figures |= dict(zip(FINALS[1:], mean[1:], strict=True))
        return {
            "problem": self.arm.problem_label,
            "learner": self.arm.learner_label,
            "runs": self.runs,
            **{
                name: None if np.isnan(figure) else float(figure)
                for name, figure in figures.items()
            },
        }
