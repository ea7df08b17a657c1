"""What a policy is worth by experience alone, and how sure that is."""

from dataclasses import replace

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.learners.base import Task
from pomdp_learn.learners.latent.acting import untried
from pomdp_learn.learners.latent.conversion import dynamics_of
from pomdp_learn.learners.latent.fit import Fit
from pomdp_learn.learners.latent.fitting import affordable_passes, full_passes, run_em
from pomdp_learn.learners.latent.reshaping import split
from pomdp_learn.learners.latent.sequences import Data
from pomdp_learn.planning.distilling import best_value
from pomdp_learn.policies.policy import Policy

UNTRIED = (
    "too little data to estimate a value: the policy relies on actions that were hardly tried, "
    "or at discount 1 was not seen to end its episodes"
)


_LEAST_STEPS = 100
_STEPS_A_SYMBOL = 5
_MOST_EXPOSURE = 0.15
_ENDLESS = 3000
_RICHER_FITS = 8
_MOST_TO_SPLIT = 32


def too_thin(steps: Array, data: Data) -> str | None:
    """Why no model of this experience should be trusted, if there is a reason."""
    seen, actions = len(data.coding.observations), data.coding.actions
    if len(steps) < _LEAST_STEPS:
        return f"too little data to estimate a value: {len(steps)} steps"
    if len(steps) < _STEPS_A_SYMBOL * seen * actions:
        return (
            f"too little data to estimate a value: {len(steps):,} steps for {seen} observations "
            f"and {actions} actions; gather at least {_STEPS_A_SYMBOL * seen * actions:,}, or "
            "merge observations"
        )
    if np.ptp(steps["reward"]) == 0 and not (steps["terminated"].any() and steps["reward"][0]):
        return "too little data to estimate a value: every reward so far has been the same"
    return None


def valuing_discount(task: Task, horizon: int | None) -> float:
    """Just under 1 keeps an undiscounted value finite where no time limit does."""
    return task.discount if horizon else min(task.discount, 1 - 1e-5)


class Assessment:
    """Values under a fit, and under refits to Bayesian-bootstrap resamples of its data."""

    def __init__(
        self, fit: Fit, data: Data, task: Task, horizon: int | None, rng: np.random.Generator
    ) -> None:
        """`horizon` is the episodes' time limit, if they have one."""
        self._horizon = None if task.continuing else horizon
        self._fit, self._data, self._task = fit, data, task
        self._resampled = []
        passes = affordable_passes(fit, data, 4)
        for _ in range(10 if passes == 4 else 16):
            weights = rng.exponential(size=data.block[-1] + 1)[data.block]
            self._resampled.append(full_passes(fit, data.weighted(weights), passes))
        # A log's model was never put to the test, and may lack states that the policy would meet.
        self._richer = []
        for _ in range(_RICHER_FITS if task.offline and fit.states <= _MOST_TO_SPLIT else 0):
            weighted = data.weighted(rng.exponential(size=data.block[-1] + 1)[data.block])
            doubled = run_em(split(fit, np.arange(fit.states), rng), weighted, 60, rng)
            self._richer.append(full_passes(doubled, weighted, passes))

    def estimate(self, policy: Policy) -> Estimate | None:
        """None if the policy leans on hardly tried actions, or its return has no end."""
        fit = self._fit
        exposure = self._value(policy, fit, rewards=untried(fit.tries))
        lifetime = self._value(policy, fit, rewards=np.ones_like(fit.tries))
        endless = self._task.discount == 1 and self._horizon is None and lifetime > _ENDLESS
        if exposure > _MOST_EXPOSURE * lifetime or endless:
            return None
        value = self._value(policy, fit, steps=100_000)
        samples = [self._value(policy, other, seed=i) for i, other in enumerate(self._resampled)]
        low, high = Estimate.around(
            value, float(np.std(samples, ddof=1)), len(samples), ""
        ).interval
        if self._richer:
            richer = np.array([self._value(policy, other) for other in self._richer])
            spread = Estimate.around(richer.mean(), richer.std(ddof=1), len(richer), "").interval
            low, high = min(low, spread[0]), max(high, spread[1])
        # Smoothing moves the value too, and resampling cannot show by how much.
        unsmoothed = replace(
            fit, moves=fit.moves * 100, views=fit.views * 100, residuals=fit.residuals * 100
        )
        shift = self._value(policy, unsmoothed, steps=100_000) - value
        doubt = exposure * float(np.ptp(fit.coding.reward[1:]))
        method = f"learned model, over {self._horizon} steps" if self._horizon else "learned model"
        return Estimate(value, (low + min(shift, 0) - doubt, high + max(shift, 0) + doubt), method)

    def _value(
        self,
        policy: Policy,
        fit: Fit,
        rewards: Array | None = None,
        steps: int = 20_000,
        seed: int = 0,
    ) -> float:
        task = self._task
        dynamics = dynamics_of(fit, task, self._data.first_observations, policy.reward_edges)
        if rewards is not None:
            dynamics = dynamics._replace(rewards=rewards)
        dynamics = dynamics._replace(discount=valuing_discount(task, self._horizon))
        return best_value(policy, dynamics, task.continuing, steps, seed, self._horizon)
