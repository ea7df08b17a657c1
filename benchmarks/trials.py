"""Logs with a known truth: what `fit` says with default settings, against what its policy earns.

NAMES="fleet tutor" chooses among the trials, and SEEDS=5 says how many logs of each.
"""

import os
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import trial_worlds as worlds
from common import header, load_kernels, main, row, timed
from joblib import Parallel, delayed
from trial_episodes import learned, play, table, true_value
from trial_published import EpiCare, Sepsis

import pomdp_learn as pl

FIRST_SEED = int(os.environ.get("FIRST_SEED", 100))
"""Here defaults are tuned on seeds below 100."""
SEEDS = int(os.environ.get("SEEDS", 5))
UNITS = 3000  # that find a true value
CLEAR = 5  # errors


class Trial(NamedTuple):
    world: object
    behaviour: Callable
    episodes: int
    probabilities: bool = True


def operated(kind, episodes):
    return lambda: Trial(world := kind(), world.operator, episodes)


def epicare(number, behaviour="trial"):
    return lambda: Trial(world := EpiCare.published(number), getattr(world, behaviour), 2000)


def sepsis(slips, is_hidden, *rest):
    return lambda: Trial(world := Sepsis(not is_hidden), world.doctor(slips, is_hidden), *rest)


TRIALS = {
    **{f"epicare{number}": epicare(number) for number in range(1, 9)},
    "epicare-clinic": epicare(1, "clinic"),
    "sepsis": sepsis(0.3, False, 2000),
    "sepsis-confounded": sepsis(0.05, True, 1000, False),
    "sepsis-hidden-logged": sepsis(0.2, True, 2000),
    "fleet": operated(worlds.Fleet, 300),
    "outreach": operated(worlds.Outreach, 1000),
    "tutor": operated(worlds.Tutor, 2000),
    "stock": operated(worlds.Stock, 400),
    "alarms": operated(worlds.Alarms, 300),
    "promotion": operated(worlds.Promotion, 300),
    "course": operated(worlds.Course, 1000),
    "favourites": operated(worlds.Favourites, 2000),
    "placebo": operated(worlds.Placebo, 1000),
}


def attempt(name, make, seed):
    """A true value is itself simulated, so it is allowed one standard error."""
    load_kernels()
    warnings.simplefilter("ignore", pl.PomdpWarning)
    world, behaviour, episodes, probabilities = make()
    log = table(world, play(world, behaviour, episodes, seed), probabilities)
    options = {"columns": {"observation": list(world.columns)}, "discount": 1, "seed": seed}
    run, seconds = timed(pl.fit, log, **options)
    truth, error = true_value(world, learned(world, run.policy), UNITS)
    before, error_before = true_value(world, behaviour, UNITS)
    (low, high), gain = run.interval or (np.nan, np.nan), truth - before
    is_clear = gain > CLEAR * np.hypot(error, error_before)
    return {
        "trial": name,
        "behaviour": before,
        "true": truth,
        "said": np.nan if run.value is None else run.value,
        "covered": np.nan if run.value is None else float(low - error <= truth <= high + error),
        "verdict": run.verdict,
        "false": run.verdict == "better" and gain <= np.hypot(error, error_before),
        "clear": is_clear and probabilities,
        "width": (high - low) / gain if is_clear else np.nan,
        "seconds": seconds,
    }


def summary(title, runs, values=True):
    better = runs.verdict == "better"
    row(
        title,
        *(f"{runs[name].mean():.3g}" if values else "" for name in ("behaviour", "true", "said")),
        f"{runs.said.count()}/{len(runs)}",
        f"{runs.covered.sum():.0f}/{runs.covered.count()}",
        f"{runs.width.median():.2f}" if runs.width.count() else "",
        f"{runs.false.sum()}/{better.sum()}",
        (runs.verdict == "promising").sum(),
        f"{(better & runs.clear).sum()}/{runs.clear.sum()}",
        f"{runs.seconds.median():.0f}, {runs.seconds.max():.0f}",
    )


def report(trials):
    names = os.environ.get("NAMES", "").split() or trials
    seeds = range(FIRST_SEED, FIRST_SEED + SEEDS)
    jobs = (delayed(attempt)(name, trials[name], seed) for name in names for seed in seeds)
    runs = pd.DataFrame(Parallel(-1)(jobs))
    header(
        *("trial", "behaviour", "true", "said", "valued", "covered", "width"),
        *('false "better"', '"promising"', "clear gains shown", "CPU s"),
    )
    titles = runs.trial.str.replace(r"epicare\d", "epicare1 to 8", regex=True)
    for title, own in runs.groupby(titles, sort=False):
        summary(title, own)
    summary("all", runs, values=False)


def known():
    report(TRIALS)


if __name__ == "__main__":
    main(known)
