"""Weighted per-decision importance sampling.

See Precup, Sutton and Singh, "Eligibility traces for off-policy policy evaluation". Applied to a
model's temporal-difference errors, it is the correction in the weighted doubly robust estimator
of Thomas and Brunskill, "Data-efficient off-policy policy evaluation for reinforcement learning".
"""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.data.experience import episode_numbers, episode_starts, running_totals

_NEVER = -1e4  # the log of a ratio of zero, in a form that can be summed and subtracted
_WINDOWS = 32, 16, 8, 4, 2, 1
_ENOUGH_STEPS = 200
_BLOCKS = 40


def _effective(weights: Array) -> float:
    return float(weights.sum() ** 2 / ((weights**2).sum() + 1e-300))


def _log_ratios(steps: Array, chances: Array) -> Array:
    """The running total, in each episode, of ln(policy's chance / logged chance)."""
    ratios = chances[np.arange(len(steps)), steps["action"]] / steps["probability"]
    return running_totals(np.where(ratios > 0, np.log(ratios + 1e-300), _NEVER), steps)


class EpisodeWeights:
    """Weights that sum to 1 at each time. An episode that has terminated keeps its last one."""

    def __init__(self, steps: Array, chances: Array, discount: float) -> None:
        self._time, self._episode = steps["time"], episode_numbers(steps)
        self._weights = np.exp(np.minimum(_log_ratios(steps, chances), 300))
        self._last = np.r_[episode_starts(steps)[1:], len(steps)] - 1
        self._kept = self._weights[self._last] * steps["terminated"][self._last]
        self._discounts = discount ** np.arange(self._time.max() + 1.0)
        self._totals, squares = self._by_time(1), self._by_time(2)
        sizes = self._totals**2 / (squares + 1e-300)
        running = np.bincount(self._time, self._weights)
        # Where few episodes follow the policy, a reward may simply not have been seen.
        self._unseen = (
            np.where(self._totals > 0, running / (self._totals + 1e-300), 1)
            * self._discounts
            / (1 + sizes)
        )
        self.effective_size = float(sizes[self._discounts >= 0.2].min())

    def estimate(self, amounts: Array, method: str, starts: Array | None = None) -> Estimate:
        """The expected discounted total of `amounts`, plus the mean of the episodes' `starts`."""
        scale = self._discounts / (self._totals + 1e-300)
        means = np.bincount(self._time, self._weights * amounts) / (self._totals + 1e-300)
        value = float(self._discounts @ means)
        # The delta method: each episode's influence on the ratio at each time.
        shares = self._weights * scale[self._time]
        influence = np.bincount(self._episode, shares * (amounts - means[self._time]))
        later = np.r_[np.cumsum((scale * means)[::-1])[::-1], 0]
        influence -= self._kept * later[self._time[self._last] + 1]
        if starts is not None:
            value, influence = (
                value + starts.mean(),
                influence + (starts - starts.mean()) / len(starts),
            )
        span = np.ptp(amounts if starts is None else amounts * (self._weights > 0))
        error = np.hypot(np.linalg.norm(influence), span * np.linalg.norm(self._unseen))
        return Estimate.around(value, error, max(round(self.effective_size), 2), method)

    def _by_time(self, power: int) -> Array:
        running = np.bincount(self._time, self._weights**power)
        ended = np.bincount(self._time[self._last] + 1, self._kept**power, len(running) + 1)
        return running + np.cumsum(ended)[:-1]


class StreamWeights:
    """Each step is weighed by its last `window` actions alone: the most that leaves enough data.

    Earlier actions go uncorrected, so the estimate leans toward the logging policy's value.
    """

    def __init__(self, steps: Array, chances: Array) -> None:
        running = _log_ratios(steps, chances)
        for window in _WINDOWS:
            self.window = window
            earlier = np.where(steps["time"] >= self.window, np.roll(running, self.window), 0)
            self._weights = np.exp(np.minimum(running - earlier, 300))
            self.effective_size = _effective(self._weights)
            if self.effective_size >= _ENOUGH_STEPS:
                break

    def estimate(self, amounts: Array, method: str, starts: Array | None = None) -> Estimate:
        """The expected amount a step, plus the mean of `starts`."""
        shares = self._weights / (self._weights.sum() + 1e-300)
        value = shares @ amounts
        influence = np.bincount(
            np.arange(len(shares)) * _BLOCKS // len(shares), shares * (amounts - value)
        )
        error = np.hypot(np.linalg.norm(influence), np.ptp(amounts) / (1 + self.effective_size))
        samples = max(min(round(self.effective_size), _BLOCKS), 2)
        return Estimate.around(
            value + (0 if starts is None else starts.mean()), error, samples, method
        )
