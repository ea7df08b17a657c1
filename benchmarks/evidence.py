"""What each part of the evaluator earns: the suite and the trials, with it switched off.

Each run learns once. Only the choice among its policies, and the claims, are made again.
"""

import contextlib
import functools
import itertools
import os
import warnings
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import header, main, row
from joblib import Parallel, delayed
from suite import PROBLEMS, case_of
from switches import nothing, returning, rewriting, setting, together
from threadpoolctl import threadpool_limits
from trial_episodes import learned, play, table, true_value
from trials import TRIALS, UNITS

import pomdp_learn as pl
from pomdp_learn.learners import from_log
from pomdp_learn.learners.base import Conclusion
from pomdp_learn.learners.latent import from_trials, learner
from pomdp_learn.offpolicy import (
    assessment,
    effect,
    evaluator,
    forest_simulator,
    history_model,
    improvement,
    judges,
    simulation,
)
from pomdp_learn.offpolicy.assessment import Assessment
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.task import Task

SEEDS = range(int(os.environ.get("SEEDS", 2)))
LOGS = (2000, 0), (600, 0.2), (2000, 1)  # steps, and the share of random actions

CLAIMS = {
    "nothing": nothing,
    "judges": rewriting(Assessment, "forecasts", "self.evaluator.judges if", "[] if"),
    "the hidden model as a judge": rewriting(Assessment, "forecasts", "judges if", "judges[:1] if"),
    "the linear judge": setting(judges.ForestJudge, "forecasts", judges.Judge.forecasts),
    "checking judges by the effect": setting(judges, "_MISSED_ERRORS", np.inf),
    "the gap between the folds' values": rewriting(judges, "_pooled", "* gap", "* 0"),
    "the gap between the folds' policies": rewriting(
        Assessment, "_crossed", "unstable.spread", "0"
    ),
    "doubling the candidates": rewriting(Assessment, "is_shown", "2 if", "1 if"),
    "doubting judges where the effect is faint": rewriting(
        Assessment, "value", "if is_faint", "if 0"
    ),
    "overshoot": setting(assessment, "_LEAST_KEPT", -np.inf),
    "unseen outcomes": together(
        *(returning(own, "unseen_error", 0) for own in (effect, simulation))
    ),
    "dwelling on few steps": setting(simulation, "_FEW", 1),
    "persisting": returning(assessment, "persistence", 0.0),
    "the constant action": returning(improvement, "_displaces", False),
    "caution in choosing": rewriting(improvement, "_standing", "known.cautious", "known.value"),
}
MODELS = {
    "the recency of actions": rewriting(
        forest_simulator.ForestSimulator, "__init__", "self._count < LEAST_POOL", "True"
    ),
    "predictive directions": rewriting(
        history_model, "_reduced", "[predicted @", "[0 * predicted @"
    ),
}
ONLINE = {
    "nothing": nothing,
    "untested plans": returning(from_trials, "_agree", False),
    "the effect": returning(from_trials, "_is_behind", False),
    "the steps since the trial": rewriting(
        from_trials, "_checked", "held_out.value", "offer.value.value"
    ),
    "what was lately earned": rewriting(from_trials, "from_trials", "elif not trials", "elif 0"),
    "doubt after losing to random": rewriting(from_trials, "from_trials", "if has_lost", "if 0"),
}


def scale_of(case):
    """The way from random to the good policy, unless there is next to none."""
    return max(case.best.value - case.chance.value, case.best.value / 100)


def of_suite(name, seed, steps, explore):
    """A log, the options for it, a policy's (value, error), the behaviour's, and a scale."""
    case, seed = case_of(name), 10_000 + 100 * seed + steps + int(10 * explore)
    log = pl.simulate(case.env, case.good, steps=steps, explore=explore, seed=seed)
    if (seed // 100 + len(name)) % 2:
        log.steps["probability"] = np.nan

    def truth(policy):
        return (found := case.value(policy)).value, found.margin + 1e-9

    options = {"complete": True, "seed": seed, **case.aim}
    return log, options, truth, case.logger_value(explore).value, scale_of(case)


def of_trial(name, seed):
    world, behaviour, episodes, probabilities = TRIALS[name]()
    log = table(world, play(world, behaviour, episodes, seed), probabilities)
    options = {"columns": {"observation": list(world.columns)}, "discount": 1, "seed": seed}

    def truth(policy):
        return true_value(world, learned(world, policy), UNITS // 3)

    scale = log.groupby("episode").reward.sum().std()
    return log, options, truth, true_value(world, behaviour, UNITS)[0], scale


def of_nothing(seed):
    """One decision a row, among actions that are all alike."""
    rng, actions = np.random.default_rng(seed), (2, 3, 8)[seed % 3]
    log = {"observation": rng.integers((1, 4)[seed % 2], size=600), "reward": rng.normal(size=600)}
    log |= {"action": rng.integers(actions, size=600), "probability": np.full(600, 1 / actions)}
    return log, {"one_step": True, "seed": seed}, lambda _: (0, 0), 0, 1


def proposals(log, options):
    """The arguments that `fit` gives to `choose`."""
    with (
        patch.object(from_log, "choose", side_effect=InterruptedError) as choose,
        contextlib.suppress(InterruptedError),
    ):
        pl.fit(log, pl.Latent(threads=1), **options)
    return choose.call_args.args


def compared(said, value, error, before, scale):
    """What was `said` of a policy beside its true `value`, which is known to within an `error`."""
    low, high = said.interval if said else (np.nan, np.nan)
    return {
        "gain": np.clip((value - before) / scale, -1, 1),
        "covered": float(low - error <= value <= high + error) if said else np.nan,
        "width": (high - low) / scale,
        "error": abs(said.value - value) / scale if said else np.nan,
    }


def attempts(make, *arguments):
    warnings.simplefilter("ignore", pl.PomdpWarning)
    log, options, truth, before, scale = make(*arguments)
    (shared, *candidates), truth, rows = proposals(log, options), functools.cache(truth), []

    def evaluator_for(name):
        """The first one again where that will do, with its simulations but not their values."""
        if name in MODELS:
            return evaluator.Evaluator(shared.data, shared._others)
        for judge in vars(shared).get("judges", ()):
            judge._rollouts = {key: replace(found) for key, found in judge._rollouts.items()}
        return shared

    player, constant = functools.cache(Policy.player), {}
    make_constant = Task.constant_policy
    for name, switch in (CLAIMS | MODELS).items():
        with (
            threadpool_limits(1),
            patch.object(Policy, "player", player),
            patch.object(
                Task, "constant_policy", lambda *at: constant.setdefault(at[1], make_constant(*at))
            ),
            patch.object(improvement, "evaluation_of", lambda found, _: found),
            switch(),
        ):
            (_, policy, _), found = improvement.choose(evaluator_for(name), *candidates)
            said, verdict = found.value if isinstance(found, Assessment) else None, found.verdict
        value, error = truth(policy)
        is_better = verdict == "better"
        rows.append(
            compared(said, value, error, before, scale)
            | {"without": name, "is_null": make is of_nothing, "better": is_better}
            | {"false": is_better and value <= before + 1e-9}
        )
    return rows


def gathered(function, jobs):
    found = Parallel(-1)(delayed(function)(*job) for job in jobs)
    return pd.DataFrame([run for some in found for run in some]).groupby("without", sort=False)


def claims(runs):
    return runs.covered.count(), f"{runs.covered.mean():.1%}", f"{runs.width.median():.2f}"


def logs():
    names = [name for name in TRIALS if not name[-1].isdigit() or name == "epicare1"]
    jobs = [(of_trial, name, seed) for name in names for seed in SEEDS]
    jobs += [(of_suite, name, seed, *log) for name in PROBLEMS for seed in SEEDS for log in LOGS]
    jobs += [(of_nothing, seed) for seed in range(60 * len(SEEDS))]
    header(
        *("without", "gain", "worst tenth", "valued", "covered", "width", "error"),
        *('false "better"', "on null logs"),
    )
    for name, every in gathered(attempts, jobs):
        runs = every[~every.is_null]
        row(
            name,
            f"{runs.gain.mean():.3f}",
            f"{runs.gain.nsmallest(len(runs) // 10).mean():.3f}",
            *claims(runs),
            f"{runs.error.clip(upper=1).mean():.3f}",
            f"{runs.false.sum()}/{runs.better.sum()}",
            every.false[every.is_null].sum(),
        )


def conclusions(name, steps, seed):
    case, rows = case_of(name), []
    scale, truth = scale_of(case), functools.cache(case.value)

    def conclude(refit, *rest):
        refit.readable = functools.cache(refit.readable)
        refit.conclusion = lambda _, policy, estimate, __: Conclusion(policy, estimate)
        for without, switch in ONLINE.items():
            with switch():
                found = from_trials.from_trials(refit, *rest)
            true = truth(found.policy)
            rows.append(
                compared(found.estimate, true.value, true.margin + 1e-9, case.chance.value, scale)
                | {"without": without, "worse": case.clearly_below(true, case.chance)}
            )
        return found

    with patch.object(learner, "from_trials", conclude):
        pl.learn(case.env, pl.Latent(threads=1), steps=steps, seed=seed, **case.aim)
    return rows


def online():
    cases = itertools.product(PROBLEMS, (300, 2000, 12_000), range(2 * len(SEEDS)))
    jobs = [(name, steps, seed) for seed, (name, steps, _) in enumerate(cases, 10_000)]
    header("without", "gain", "valued", "covered", "width", "below random")
    for name, runs in gathered(conclusions, jobs):
        row(name, f"{runs.gain.mean():.3f}", *claims(runs), runs.worse.sum())


if __name__ == "__main__":
    import evidence  # workers have to import the switches, which cannot be pickled

    main(evidence.logs, evidence.online)
