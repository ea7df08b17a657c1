"""Both homing learners, from two million steps."""

import numpy as np
from common import header, main, over_seeds, row, timed

import pomdp_learn as pl
from pomdp_learn.evaluation.homing import run_value

STEPS = 2_000_000


def one_run(seed, name, method, known):
    env = pl.make(name, continuing=True)
    run, seconds = timed(pl.learn, env, method, steps=STEPS, seed=seed)
    horizon = run.details["horizon"]
    value = run_value(run.policy, env.model, known.belief, horizon)
    return horizon, known.best_rewards[horizon - 1] - value, run.estimate.value, run.value, seconds


def values():
    header(
        "task",
        "learner",
        "t",
        "R*_t",
        "mean shortfall",
        "worst",
        "exploiting",
        "exact",
        "M steps/s",
    )
    cases = [
        ("tiger", pl.HomingTree(max_horizon=3)),
        *(("shuttle", pl.HomingTree(max_horizon=t)) for t in (1, 2, 3, 4, 5)),
    ]
    cases += [(name, pl.HomingTree(max_horizon=5)) for name in ("cheese", "grid4x3", "load-unload")]
    cases += [
        (name, pl.HomingSearch(max_horizon=5))
        for name in ("tiger", "shuttle", "cheese", "grid4x3", "load-unload")
    ]
    for name, method in cases:
        known = pl.diagnose(pl.make(name, continuing=True).model)
        horizon, shortfall, exploiting, exact, seconds = over_seeds(
            one_run, 20, name, method, known
        ).T
        t, gaps = (
            int(horizon.min()),
            (f"{abs(gap):.4f}" for gap in (shortfall.mean(), shortfall.max())),
        )
        speed = f"{STEPS / np.median(seconds) / 1e6:.1f}"
        row(
            name,
            method.name,
            t,
            known.best_rewards[t - 1],
            *gaps,
            exploiting.mean(),
            exact.mean(),
            speed,
        )


if __name__ == "__main__":
    main(values)
