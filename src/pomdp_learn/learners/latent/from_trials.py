"""The policy to hand over after learning by acting."""

from dataclasses import replace
from math import hypot
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.learners.base import Conclusion
from pomdp_learn.learners.latent.refit import Refit
from pomdp_learn.learners.latent.trials import Trial, at_random, earned, own_steps
from pomdp_learn.offpolicy.assessment import Assessment
from pomdp_learn.offpolicy.bounds import within_reach
from pomdp_learn.offpolicy.contrast import Contrast
from pomdp_learn.offpolicy.dataset import LEAST_GROUPS, Dataset
from pomdp_learn.offpolicy.evaluator import Evaluator
from pomdp_learn.offpolicy.simulation import MOST_UNSUPPORTED, Rollout, simulate
from pomdp_learn.policies.policy import Policy

_DOUBTFUL = 2  # standard errors
_AGREEMENT = 0.95


class _Offer(NamedTuple):
    """A policy and its value, or else the `objection` to giving one."""

    policy: Policy
    value: Estimate
    objection: str | None = None


def from_trials(refit: Refit, plan: Policy, trials: list[Trial]) -> Conclusion:
    """The last `plan`, unless experience speaks against it, and else the last that had a trial.

    A policy that is known to earn more takes its place: that of any trial, or the random one.
    """
    data = Dataset.of(refit.raw, refit.seen, refit.task)
    steps, task = data.steps, refit.planner.model.task
    trials = [trial for trial in trials if trial.earned(steps, task)]
    forecast = refit.forecast(data, readable := refit.readable(plan))
    offer = _Offer(readable, forecast.value, _objection(refit, data, forecast))
    offer = _checked(refit, data, plan, offer, trials[-1]) if trials else offer
    to_beat = offer.value.interval[0] if offer.objection else offer.value.cautious
    best = max(trials, key=lambda trial: trial.assured(steps, task), default=None)
    if best and (assured := best.assured(steps, task)) > to_beat:
        offer, to_beat = _as_tested(refit, data, best), assured
        offer = offer._replace(value=offer.value.covering(Estimate.exact(assured)))

    policy, value, objection = offer
    warnings = [f"too little data to estimate a value: {objection}"] if objection else []
    measured = earned(at_random(steps, task), task, steps)
    chance = within_reach(_at_random(refit, data, measured, value), data)
    last = trials[-1].earned(steps, task) if trials else None
    has_lost = last and last.interval[1] < chance.interval[0]  # so a forecast alone will not do
    claimed = value.interval[0] if has_lost else value.value
    is_beaten = chance.value >= to_beat if objection else chance.interval[0] >= claimed
    if is_beaten and (measured or not trials):  # a model's word does not outweigh a trial
        policy, value = task.random_policy(), measured or chance
        warnings.append("no policy that was found is known to beat acting at random")
    elif not trials:  # nothing has tested its lead over what was lately earned
        lately = earned(own_steps(steps[len(steps) // 2 :], task), task, steps) or chance
        value = value.covering(Estimate.exact(lately.interval[0]))
    if objection:
        return refit.conclusion(data, policy, None, warnings)
    conclusion = refit.conclusion(data, policy, within_reach(value, data), warnings)
    return replace(conclusion, random=chance)


def _objection(refit: Refit, data: Dataset, forecast: Rollout) -> str | None:
    if data.too_thin:
        return data.too_thin
    if forecast.unsupported > MOST_UNSUPPORTED:
        return "the policy would take steps that have hardly been tried"
    return None if refit.planner.is_sound else "the model lacks something hidden that stays put"


def _checked(refit: Refit, data: Dataset, plan: Policy, offer: _Offer, trial: Trial) -> _Offer:
    """The `offer` of a `plan` stands if its model reproduces what the trial earned, and if the
    excursion effect does not put it behind the trial's policy. The steps since the trial began
    had no part in choosing that policy, so its forecast from them shows how far off this may be."""
    tested, measured = trial.policy, trial.earned(data.steps, data.task)
    assert measured
    if (
        offer.objection
        or not _agree(refit.forecast(data, tested).value, measured)
        or _is_behind(data, plan, tested)
    ):
        return _as_tested(refit, data, trial)
    fresh = simulate(refit.simulator(data, _since(data, trial.first)), tested.player(data.observed))
    held_out = measured if fresh.unsupported > MOST_UNSUPPORTED else fresh.value
    value, bias = offer.value.value, offer.value.value - held_out.value
    return offer._replace(value=Estimate.within(value, hypot(offer.value.margin, bias), "forecast"))


def _is_behind(data: Dataset, one: Policy, other: Policy) -> bool:
    """By the evaluator, on the later half of the steps, as the behaviour has been improving."""
    if not (wanted := _since(data, len(data.steps) // 2)).any():
        return False
    later = data.only(wanted)
    if later.too_thin or later.groups < LEAST_GROUPS:
        return False
    evaluator = Evaluator(later)
    ours, theirs = (Assessment(evaluator, policy.player(data.observed)) for policy in (one, other))
    if np.array_equal(ours.probabilities, theirs.probabilities):
        return False
    return Contrast(ours, theirs).effect.z < -_DOUBTFUL


def _since(data: Dataset, first: int) -> Array:
    """[step]: those from the `first` on, less the rest of an episode that had already begun."""
    since = np.arange(len(data.steps)) >= first
    return since & (data.task.continuing | (np.cumsum(since & (data.steps["time"] == 0)) > 0))


def _agree(one: Estimate, other: Estimate) -> bool:
    return bool(abs(one.value - other.value) <= _DOUBTFUL * hypot(one.error, other.error))


def _as_tested(refit: Refit, data: Dataset, trial: Trial) -> _Offer:
    """A trial's policy, as a controller if that acts alike, and the value that was measured."""
    policy, ran = refit.readable(trial.policy), trial.own(data.steps, data.task)
    measured = trial.earned(data.steps, data.task)
    assert measured
    probabilities = policy.probabilities_along(policy.coded(ran, refit.seen), refit.seen.masks)
    if probabilities[np.arange(len(ran)), ran["action"]].mean() < _AGREEMENT:
        if refit.settings.max_nodes:  # the trial speaks only for the policy that ran
            forecast = refit.forecast(data, policy)
            objection = _objection(refit, data, forecast)
            return _Offer(policy, forecast.value.covering(measured), objection)
        policy = trial.policy
    return _Offer(policy, measured, data.too_thin)


def _at_random(refit: Refit, data: Dataset, measured: Estimate | None, rival: Estimate) -> Estimate:
    """The random policy's value: as `measured`, unless that leaves open how it compares with a
    `rival`, and the model knows better."""
    if measured and measured.interval[1] < rival.interval[0]:
        return measured
    forecast = refit.forecast(data, refit.task.random_policy())
    if not measured:
        return forecast.value
    is_sound = forecast.unsupported <= MOST_UNSUPPORTED and _agree(forecast.value, measured)
    return forecast.value if is_sound and forecast.value.margin < measured.margin else measured
