"""Weighted per-decision importance sampling.

See Precup, Sutton and Singh, "Eligibility traces for off-policy policy evaluation". Applied to a
model's temporal-difference errors, it is the correction in the weighted doubly robust estimator
of Thomas and Brunskill, "Data-efficient off-policy policy evaluation for reinforcement learning".
"""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.data.experience import episode_numbers, episode_starts, last_few, running_totals
from pomdp_learn.inference.sequences import BLOCKS
from pomdp_learn.policies.task import Task

_NEVER = -1e4  # the log of a ratio of zero, in a form that can be summed and subtracted
_MOST = 300  # the largest log of a weight whose square is finite
_WINDOWS = 32, 16, 8, 4, 2
AMPLE = 30
"""The effective sample size from which importance weights say something."""


def _effective(weights: Array) -> float:
    return float(weights.sum() ** 2 / ((weights**2).sum() + 1e-300))


def _log_ratios(steps: Array, chances: Array) -> Array:
    """[step]: ln(policy's chance / logged chance)."""
    ratios = chances[np.arange(len(steps)), steps["action"]] / steps["probability"]
    return np.where(ratios > 0, np.log(ratios + 1e-300), _NEVER)


class EpisodeWeights:
    """Weights that sum to 1 at each time. An episode that has terminated keeps its last one."""

    def __init__(self, steps: Array, chances: Array, discount: float) -> None:
        self._time, self._episode = steps["time"], episode_numbers(steps)
        self._weights = np.exp(
            np.minimum(running_totals(_log_ratios(steps, chances), steps), _MOST)
        )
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

    def estimate(
        self, amounts: Array, method: str, starts: Array | None = None, span: float = 0
    ) -> Estimate:
        """The expected discounted total of `amounts`, plus the mean of the episodes' `starts`.

        Amounts that were not seen may differ from the rest by their range, or by `span`.
        """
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
        span = max(span, np.ptp(amounts if starts is None else amounts * (self._weights > 0)))
        error = np.hypot(np.linalg.norm(influence), span * np.linalg.norm(self._unseen))
        return Estimate.around(value, error, max(round(self.effective_size), 2), method)

    def _by_time(self, power: int) -> Array:
        running = np.bincount(self._time, self._weights**power)
        ended = np.bincount(self._time[self._last] + 1, self._kept**power, len(running) + 1)
        return running + np.cumsum(ended)[:-1]


class Windows:
    """Weighs each step by its last few actions alone, for a policy that acts by `chances`.

    Earlier actions go uncorrected, and a few huge weights are cut down, so a mean by these weights
    leans toward the logging policy's. `window` is the longest that ample steps have followed, or
    else the shortest. `last_alone` holds the weights for a window of 1.
    """

    def __init__(self, steps: Array, chances: Array) -> None:
        self.chances, self._time = chances, steps["time"]
        self._running = running_totals(_log_ratios(steps, chances), steps)
        self.window = next((n for n in _WINDOWS if self.count(n) >= AMPLE), _WINDOWS[-1])
        weights, self.last_alone = self._over(self.window), self._over(1)
        typical = (
            np.minimum(weights, 1)
            @ np.log(weights + 1e-300)
            / (np.minimum(weights, 1).sum() + 1e-300)
        )
        self.weights = np.minimum(weights, AMPLE * np.exp(typical))
        self.effective_size = _effective(self.weights[self._is_whole(self.window)])

    def count(self, window: int, among: Array | bool = True) -> float:
        """The steps `among` these that end `window` of the policy's actions, or an episode."""
        return float(np.minimum(self._over(window)[self._is_whole(window) & among], 1).sum())

    def _is_whole(self, window: int) -> Array:
        """An episode's first steps are too easy to match to count."""
        return (self._time + 1 >= window) | (np.roll(self._time, -1) == 0)

    def _over(self, window: int) -> Array:
        return np.exp(np.minimum(last_few(self._running, self._time, window), _MOST))

    def estimate(self, amounts: Array, method: str, span: float = 0) -> Estimate:
        """The expected amount a step, where unseen amounts may differ by their range or `span`."""
        shares = self.weights / (self.weights.sum() + 1e-300)
        value = shares @ amounts
        influence = np.bincount(
            np.arange(len(shares)) * BLOCKS // len(shares), shares * (amounts - value)
        )
        error = np.hypot(
            np.linalg.norm(influence), max(span, np.ptp(amounts)) / (1 + self.effective_size)
        )
        samples = max(min(round(self.effective_size), BLOCKS), 2)
        return Estimate.around(value, error, samples, method)


def measured(steps: Array, task: Task, method: str, span: float = 0) -> Estimate:
    """What some steps earned: the mean return of their episodes, or their average reward."""
    own = np.broadcast_to(steps["probability"][:, None], (len(steps), len(task.actions)))
    weights = Windows(steps, own) if task.continuing else EpisodeWeights(steps, own, task.discount)
    return weights.estimate(steps["reward"], method, span=span)
