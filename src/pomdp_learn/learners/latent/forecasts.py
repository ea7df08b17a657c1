"""A check on the model that resampling cannot give: did its last forecast come true?

A planner exploits its model's errors, and a model may miss structure. Both show when a behaviour
earns other than what the model that made it foresaw.
"""

import math
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.data.experience import episode_returns, episode_starts, time_limit
from pomdp_learn.learners.base import Task
from pomdp_learn.learners.latent.assessment import valuing_discount
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.planning.rollouts import value_in
from pomdp_learn.running.runner import Behaviour

_LEAST_SAMPLES = 20
_CLEAR_MARGINS = 1.3


@storable("forecast")
class Forecast(NamedTuple):
    """A behaviour, its model's rewards without any bonus, and the steps that it was to run for."""

    behaviour: Behaviour
    rewards: Array
    first_step: int
    length: int


def earnings(batch: Array, task: Task, samples: int) -> Estimate | None:
    """A batch's average reward or mean return, if it holds that many stretches or episodes."""
    if task.continuing and len(batch) >= samples:
        parts = np.array_split(batch["reward"], samples)
        return Estimate.of_mean(np.array([part.mean() for part in parts]), "")
    if not task.continuing and len(starts := episode_starts(batch)) > samples:
        return Estimate.of_mean(episode_returns(batch[starts[0] : starts[-1]], task.discount), "")
    return None


def forecast_error(forecasts: list[Forecast], steps: Array, task: Task) -> Estimate | None:
    """What the longest-run recent behaviour earned, less its forecast, if that is clearly not 0."""
    if not forecasts:
        return None
    behaviour, rewards, first, length = max(
        forecasts, key=lambda made: min(made.length, len(steps) - made.first_step)
    )
    batch = steps[first : first + length]
    earned = earnings(batch, task, _LEAST_SAMPLES)
    if earned is None or len(batch) < 10 * _LEAST_SAMPLES or batch["asked"].any():
        return None
    horizon = time_limit(steps, task.discount)
    dynamics = Dynamics(behaviour.policy.moves, rewards, valuing_discount(task, horizon))
    foreseen = value_in(
        behaviour.policy, dynamics, task.continuing, min(2 * len(batch), 40_000), 0, horizon
    )
    gap = earned.value - foreseen.value
    margin = math.hypot(earned.margin, foreseen.margin)
    return (
        Estimate(gap, (gap - margin, gap + margin), "")
        if abs(gap) > _CLEAR_MARGINS * margin
        else None
    )


def widened(estimate: Estimate | None, error: Estimate | None) -> Estimate | None:
    """The interval takes in the error. The value stays, as the model has since learned from it."""
    if estimate is None or error is None:
        return estimate
    low, high = estimate.interval
    interval = low + min(error.interval[0], 0), high + max(error.interval[1], 0)
    return Estimate(estimate.value, interval, f"{estimate.method}, widened")
