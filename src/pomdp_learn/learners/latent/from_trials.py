"""The policy to hand over after learning by acting."""

from dataclasses import replace

import numpy as np

from pomdp_learn.core.estimate import Estimate
from pomdp_learn.data.contexts import Contexts
from pomdp_learn.inference.clones.model import ClonedModel
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.learners.base import Conclusion
from pomdp_learn.learners.latent.refit import Refit
from pomdp_learn.learners.latent.trials import Trial, at_random, earned
from pomdp_learn.policies.policy import Policy
from pomdp_learn.trust.corrections import Discrepancy
from pomdp_learn.trust.improvement import REPLANS, optimism_of, prospect
from pomdp_learn.trust.judge import LEAST_SAMPLES, LONG_WINDOW, Appraisal, Judge

_AGREEMENT = 0.95


def from_trials(refit: Refit, plan: Policy, trials: list[Trial]) -> Conclusion:
    """The last `plan` if experience covers its route, and else the last that had a trial.

    A policy that is known to earn more takes its place: that of any trial, or the random one.
    """
    planner, task, steps = refit.planner, refit.planner.model.task, refit.steps
    observations = Contexts.of(steps, 1, 1)
    judge = Judge(planner.model, refit.data, steps, planner.horizon, observations, planner.rng)
    trials = [trial for trial in trials if trial.earned(steps, task)]
    found = judge.appraise(refit.readable(plan))
    if isinstance(planner.model, ClonedModel):
        found = found.flattered_by(min(_optimism(refit, judge, plan), judge.most_optimism(found)))
    objection = judge.objection(found, LONG_WINDOW if trials else 2)
    if not (objection or planner.is_sound):
        objection = "the model lacks something hidden that stays put"
    if objection and trials:
        policy, estimate = _as_tested(refit, judge, trials[-1])
    else:
        policy, estimate = found.policy, _checked(refit, judge, found, trials)

    is_known = not objection or (bool(trials) and np.ptp(steps["reward"]) > 0)
    to_beat = prospect(estimate) if is_known else estimate.interval[0]
    if not trials and found.followed.count(2) < LEAST_SAMPLES:
        to_beat = -np.inf  # nothing but its model speaks for the plan
    best = max(trials, key=lambda trial: trial.assured(steps, task), default=None)
    if best and (assured := best.assured(steps, task)) > to_beat:
        policy, estimate = _as_tested(refit, judge, best)
        estimate = judge.bounded(estimate.reaching_down(max(estimate.value - assured, 0)))
        to_beat = assured

    warnings = [] if is_known else [f"too little data to estimate a value: {objection}"]
    measured = earned(at_random(steps, task), task, steps)
    chance = _at_random(judge, measured and judge.bounded(measured), estimate)
    is_beaten = chance.value >= to_beat if objection else chance.interval[0] >= estimate.value
    if is_beaten and (measured or not trials):  # a model's word does not outweigh a trial
        policy, estimate = task.random_policy(), chance
        warnings.append("no policy that was found is known to beat acting at random")
    if not is_known:
        return refit.conclusion(judge, policy, None, warnings)
    return replace(refit.conclusion(judge, policy, estimate, warnings), random=chance)


def _at_random(judge: Judge, measured: Estimate | None, rival: Estimate) -> Estimate:
    """The random policy's value: as `measured`, unless that leaves open how it compares with a
    `rival`, and the model knows better."""
    if measured and measured.interval[1] < rival.interval[0]:
        return measured
    found = judge.appraise(judge.task.random_policy())
    if not measured:
        return judge.estimate(found)
    if judge.objection(found):
        return measured
    return min(measured, judge.estimate(found), key=lambda known: np.ptp(known.interval))


def _optimism(refit: Refit, judge: Judge, plan: Policy) -> float:
    """A cloned model has many chances, each from few steps, and a plan picks out the lucky ones."""

    def replan(model: HiddenModel) -> Policy:
        planner = replace(refit.planner, model=model, thorough=False)
        return planner.best(-planner.distrust(refit.steps))

    others = [member.model for member in judge.members[:REPLANS]]
    return optimism_of(plan, judge.model, others, replan, judge.value_in)


def _checked(refit: Refit, judge: Judge, found: Appraisal, trials: list[Trial]) -> Estimate:
    """The model's estimate, corrected by how far the model is from what the trials earned.

    Any lead over the last trial's policy is untested, so the interval reaches below that. An
    ensemble with no richer members cannot show what its structure misses, so the interval then
    holds what the last trial earned.
    """
    if not trials:
        return judge.estimate(found)
    trials = trials[-2:]  # any before those was kept for its luck
    modelled = [judge.value_in(refit.in_symbols(trial.policy), judge.model) for trial in trials]
    earnings = list(filter(None, (trial.earned(judge.steps, judge.task) for trial in trials)))
    gap = Discrepancy.pooled(list(map(Discrepancy.between, earnings, modelled)))
    lead = max(found.value - modelled[-1], 0)
    estimate = judge.estimate(found, [gap]).reaching_down(lead)
    if not any(member.richer for member in judge.members):
        ends = *estimate.interval, earnings[-1].value
        estimate = Estimate(estimate.value, (min(ends), max(ends)), estimate.method)
    return judge.bounded(estimate)


def _as_tested(refit: Refit, judge: Judge, trial: Trial) -> tuple[Policy, Estimate]:
    """A trial's policy, as a controller if that acts alike, and the value that was measured."""
    policy, ran = refit.readable(trial.policy), trial.own(refit.raw, judge.task)
    chances = policy.chances_along(policy.coded(ran, refit.seen), judge.task.masks)
    if (
        policy is not trial.policy
        and chances[np.arange(len(ran)), ran["action"]].mean() < _AGREEMENT
    ):
        # It may only break ties otherwise, on a route that is covered too.
        found = judge.appraise(refit.in_symbols(policy))
        is_exact = found.policy is policy
        if refit.settings.max_nodes or (is_exact and not judge.objection(found, LONG_WINDOW)):
            return policy, _checked(refit, judge, found, [trial])
        policy = trial.policy
    measured = trial.earned(judge.steps, judge.task)
    assert measured
    return policy, judge.bounded(measured)
