"""Weighted per-decision importance sampling, and with weights of 1, what some steps earned.

See Precup, Sutton and Singh, "Eligibility traces for off-policy policy evaluation". Applied to a
model's temporal-difference errors, it is the correction in the weighted doubly robust estimator
of Thomas and Brunskill, "Data-efficient off-policy policy evaluation for reinforcement learning".
"""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import ERRORS_IN_MARGIN, Estimate
from pomdp_learn.data.experience import episode_numbers, episode_starts, last_few, running_totals
from pomdp_learn.policies.task import Task

AMPLE = 30
"""The effective sample size from which importance weights say something."""
BLOCKS = 40
"""The parts of a stream that count as independent."""
UNSEEN_EVENTS = 2.3  # -ln(0.1): so many can be expected, and none seen, one time in ten

_NEVER = -1e4  # the log of a ratio of zero, in a form that can be summed and subtracted
_MOST = 300  # the largest log of a weight whose square is finite
_WINDOWS = 32, 16, 8, 4, 2


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / ((weights**2).sum() + 1e-300))


def by_groups(deviations: Array, sizes: Array) -> tuple[float, int]:
    """The standard error of a total, from its groups' `deviations`, and their effective number."""
    samples = max(round(effective_size(sizes)), 2)
    return float(np.linalg.norm(deviations) * np.sqrt(samples / (samples - 1))), samples


def span_of(rewards: Array) -> float:
    """How far off an unseen reward may be: their range or, if all are alike, their size."""
    return float(np.ptp(rewards) or abs(rewards[0]) or 1)


def unseen_error(span: float, weights: Array) -> float:
    """A standard error for outcomes, up to `span` away, that a weighted sample happened to miss."""
    return UNSEEN_EVENTS / ERRORS_IN_MARGIN * span / (1 + effective_size(weights))


def _running_logs(steps: Array, ratios: Array) -> Array:
    return running_totals(np.where(ratios > 0, np.log(ratios + 1e-300), _NEVER), steps)


class EpisodeWeights:
    """Weights that sum to 1 at each time. An episode that has terminated keeps its last one.

    `ratios` [step] are the policy's probabilities of the logged actions, over the logged ones.
    Errors are by any `group` [step], and otherwise by episode.
    """

    def __init__(
        self, steps: Array, ratios: Array, discount: float, group: Array | None = None
    ) -> None:
        self._time, self._first = steps["time"], episode_starts(steps)
        self._group = episode_numbers(steps) if group is None else group
        self._sizes = np.ones(len(self._first)) if group is None else np.bincount(group)
        self._weights = np.exp(np.minimum(_running_logs(steps, ratios), _MOST))
        self._last = np.r_[self._first[1:], len(steps)] - 1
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
        self, amounts: Array, method: str, span: float, starts: Array | None = None
    ) -> Estimate:
        """The expected discounted total of `amounts`, plus the mean of the episodes' `starts`.

        Amounts that were not seen may differ from the rest by `span`.
        """
        scale = self._discounts / (self._totals + 1e-300)
        means = np.bincount(self._time, self._weights * amounts) / (self._totals + 1e-300)
        value = float(self._discounts @ means)
        # The delta method: each step's influence on the ratio at each time.
        influence = self._weights * scale[self._time] * (amounts - means[self._time])
        later = np.r_[np.cumsum((scale * means)[::-1])[::-1], 0]
        influence[self._last] -= self._kept * later[self._time[self._last] + 1]
        if starts is not None:
            value += starts.mean()
            influence[self._first] += (starts - starts.mean()) / len(starts)
        spread, samples = by_groups(np.bincount(self._group, influence), self._sizes)
        error = np.hypot(spread, span * np.linalg.norm(self._unseen))
        return Estimate.around(
            value, error, max(min(round(self.effective_size), samples), 2), method
        )

    def _by_time(self, power: int) -> Array:
        running = np.bincount(self._time, self._weights**power)
        ended = np.bincount(self._time[self._last] + 1, self._kept**power, len(running) + 1)
        return running + np.cumsum(ended)[:-1]


class Windows:
    """Weighs each step of a stream by its last few actions alone. See `EpisodeWeights`.

    Earlier actions go uncorrected, and a few huge weights are cut down, so a mean by these weights
    leans toward the behaviour policy's. `window` is the longest that ample steps have followed, or
    else the shortest.
    """

    def __init__(self, steps: Array, ratios: Array, group: Array | None = None) -> None:
        time, running = steps["time"], _running_logs(steps, ratios)
        self._group = np.arange(len(steps)) * BLOCKS // len(steps) if group is None else group
        for self.window in _WINDOWS:
            weights = np.exp(np.minimum(last_few(running, time, self.window), _MOST))
            # A stream's first steps are too easy to match to count.
            is_whole = (time + 1 >= self.window) | (np.roll(time, -1) == 0)
            if np.minimum(weights[is_whole], 1).sum() >= AMPLE:
                break
        capped = np.minimum(weights, 1)
        typical = capped @ np.log(weights + 1e-300) / (capped.sum() + 1e-300)
        self._weights = np.minimum(weights, AMPLE * np.exp(typical))
        self.effective_size = effective_size(self._weights[is_whole])

    def estimate(self, amounts: Array, method: str, span: float) -> Estimate:
        """The expected amount a step, where unseen amounts may differ by `span`."""
        shares = self._weights / (self._weights.sum() + 1e-300)
        value = shares @ amounts
        influence = np.bincount(self._group, shares * (amounts - value))
        spread, samples = by_groups(influence, np.bincount(self._group))
        error = np.hypot(spread, span / (1 + self.effective_size))
        return Estimate.around(
            value, error, max(min(round(self.effective_size), samples), 2), method
        )


def weights_for(
    steps: Array, ratios: Array, task: Task, group: Array | None = None
) -> EpisodeWeights | Windows:
    if task.continuing:
        return Windows(steps, ratios, group)
    return EpisodeWeights(steps, ratios, task.discount, group)


def measured(
    steps: Array, task: Task, method: str, span: float = 0, group: Array | None = None
) -> Estimate:
    """What some steps earned: the mean return of their episodes, or their average reward."""
    weights = weights_for(steps, np.ones(len(steps)), task, group)
    return weights.estimate(steps["reward"], method, max(span, np.ptp(steps["reward"])))
