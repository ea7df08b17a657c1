"""Whether results can be trusted: intervals, verdicts, and policies worse than what there was."""

import itertools

import numpy as np
import pandas as pd
from common import FIRST_SEED, header, interval_of, main, over_seeds, row, timed
from joblib import Parallel, delayed
from suite import PROBLEMS, case_of

import pomdp_learn as pl

BUDGETS = 300, 2000, 12_000
RANDOM_SHARES = 1, 0.2, 0


def one_run(name, steps, explore, seed):
    """A run on the problem itself or, with `explore`, on a log of its good policy."""
    case, learner = case_of(name), pl.Latent(threads=1)
    if explore is None:
        run, seconds = timed(pl.learn, case.env, learner, steps=steps, seed=seed, **case.aim)
    else:
        log = pl.simulate(case.env, case.good, steps=steps, explore=explore, seed=seed)
        if seed % 2:  # half of the logs have no probabilities, but are complete
            log.steps["probability"] = np.nan
        run, seconds = timed(pl.fit, log, learner, complete=True, seed=seed, **case.aim)
    truth, rival = case.value(run.policy), case.logger_value(1 if explore is None else explore)
    low, high = interval_of(run)
    # Where no policy beats another, the value itself gives the scale.
    scale = case.best.value - case.chance.value
    scale = scale if scale > 1e-6 else case.best.value
    slack = 1e-9 + truth.margin
    return {
        "problem": name,
        "steps": steps,
        "explore": explore,
        "seed": seed,
        "true": truth.value,
        "said": run.estimate.value if run.estimate else np.nan,
        "low": low,
        "high": high,
        "rival": rival.value,
        "share": (truth.value - case.chance.value) / scale,
        "covered": float(low - slack <= truth.value <= high + slack) if run.estimate else np.nan,
        "width": (high - low) / scale,
        "better": run.verdict == "better",
        "promising": run.verdict == "promising",
        "false": run.verdict == "better" and truth.value <= rival.value + 1e-9,
        "worse": case.clearly_below(truth, rival),
        "seconds": seconds,
        "method": run.estimate.method if run.estimate else run.warnings[0],
    }


def runs_of(name, kinds):
    """Every run has a seed of its own."""
    first = FIRST_SEED * 100 + list(PROBLEMS).index(name) * len(BUDGETS) * 6
    settings = enumerate(itertools.product(kinds, BUDGETS), first)
    rows = []
    for seed, (explore, steps) in settings:
        if name == "maintenance" and explore is not None:
            steps = max(steps, 600)  # or the log would be a single episode
        rows.append(one_run(name, steps, explore, seed))
    return rows


def summary(title, runs):
    logs, online = runs[runs.explore.notna()], runs[runs.explore.isna()]
    row(
        title,
        len(runs),
        int(runs.covered.isna().sum()),
        f"{runs.covered.sum():.0f}/{runs.covered.count()}",
        f"{runs.width.median():.2f}",
        f"{logs.false.sum()}/{logs.better.sum()}",
        logs.promising.sum(),
        f"{logs.worse.sum()}/{len(logs)}",
        f"{online.worse.sum()}/{len(online)}",
    )


def wide():
    kinds = *RANDOM_SHARES, None, None, None
    found = Parallel(-1)(delayed(runs_of)(name, kinds) for name in reversed(PROBLEMS))
    runs = pd.DataFrame(itertools.chain(*reversed(found)))
    header(
        "runs on",
        "runs",
        "withheld",
        "covered",
        "width",
        'false "better"',
        '"promising"',
        "below behaviour",
        "below random",
    )
    for name, own in runs.groupby("problem", sort=False):
        summary(name, own)
    for steps in BUDGETS:
        summary(f"all, at {steps:,} steps", runs[runs.steps.clip(lower=600) == max(steps, 600)])
    summary("all logs", runs[runs.explore.notna()])
    summary("all online", runs[runs.explore.isna()])
    summary("all", runs)


def one_operator(seed, name, explore):
    case = case_of(name)
    run = pl.fit(
        pl.simulate(name, case.good, steps=8000, explore=explore, seed=seed),
        pl.Latent(threads=1),
        seed=seed,
    )
    truth, (low, high) = case.value(run.policy).value, run.interval or (np.nan, np.nan)
    return truth, run.value or np.nan, low <= truth <= high, run.verdict == "better"


def operators():
    header(
        "problem",
        "random share",
        "behaviour",
        "target",
        "mean",
        "worst",
        "it said",
        "covered",
        '"better"',
    )
    for name, explore, target in [
        ("maintenance", 0, 17.0),
        ("maintenance", 0.1, 16.5),
        ("maintenance", 0.3, 16.0),
        ("maintenance", 1, 13.0),
        ("shuttle", 0, 8.05),
        ("shuttle", 0.3, 8.05),
        ("shuttle", 1, 8.05),
        ("tiger", 0, 3.5),
        ("tiger", 1, 3.4),
    ]:
        truth, said, covered, better = over_seeds(one_operator, 10, name, explore).T
        counts = (f"{part.sum():.0f}/{len(truth)}" for part in (covered, better))
        row(
            name,
            explore,
            case_of(name).logger_value(explore).value,
            target,
            truth.mean(),
            truth.min(),
            np.nanmean(said),
            *counts,
        )


if __name__ == "__main__":
    main(wide, operators)
