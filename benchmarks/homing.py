"""Both homing learners, at long horizons and with the plain tree."""

import numpy as np
from common import header, main, over_seeds, row, timed

import pomdp_learn as pl
from pomdp_learn.evaluation.homing import run_value

STEPS, SEEDS = 2_000_000, 10
TARGETS = {"tiger": 0.5, "shuttle": 1.75, "cheese": 0.16, "grid4x3": 0.06, "load-unload": 0.235}
UNTUNED = "random-10-1", "random-16-2", "maintenance", "t-maze-5", "heaven-hell"


def long_run(seed, name, method):
    pl.learn("tiger", method, continuing=True, steps=2000)  # loads the kernels
    run, seconds = timed(pl.learn, name, method, continuing=True, steps=STEPS, seed=seed)
    low, high = run.estimate.interval
    return run.value, low <= run.value <= high, run.policy.nodes, run.lifetime_reward, seconds


def long_runs():
    """The returned controller's average reward, homing included. "Best" is the planner's."""
    header(
        "task",
        "random",
        "best",
        "learner",
        "target",
        "mean",
        "worst",
        "covered",
        "nodes",
        "lifetime",
        "CPU s",
    )
    for name in (*TARGETS, *UNTUNED):
        env = pl.make(name, continuing=True)
        best = pl.solve(env, discount=0.995, observe_rewards=True, time=None, rounds=20, threads=1)
        ends = [pl.evaluate(policy, env, steps=500_000).value for policy in ("random", best.policy)]
        for method in pl.HomingTree(), pl.HomingSearch():
            value, covered, *rest = over_seeds(long_run, SEEDS, name, method).T
            target = TARGETS.get(name) if isinstance(method, pl.HomingTree) else None
            found = value.mean(), value.min(), f"{covered.sum():.0f}/{SEEDS}"
            row(name, *ends, method.name, target, *found, *np.median(rest, axis=1))


def long_life(seed, marks):
    options = {"continuing": True, "steps": marks[-1], "seed": seed, "track": False}
    pl.learn("tiger", pl.HomingTree(), continuing=True, steps=2000)
    run, seconds = timed(pl.learn, "shuttle", pl.HomingTree(), **options)
    steps, earned = ([point[name] for point in run.curve] for name in ("steps", "lifetime_reward"))
    return *np.interp(marks, steps, earned), marks[-1] / seconds / 1e6


def lifetime():
    """The reward a step on shuttle since the start, exploring and homing included."""
    marks = [2_000_000, 5_000_000, 10_000_000, 20_000_000]
    header(*(f"{steps:,} steps" for steps in marks), "million steps a CPU s")
    row(*over_seeds(long_life, SEEDS, marks).mean(axis=0))


def one_run(seed, name, method, known):
    env = pl.make(name, continuing=True)
    run, seconds = timed(pl.learn, env, method, steps=STEPS, seed=seed)
    horizon = run.details["horizon"]
    value = run_value(run.policy, env.model, known.belief, horizon)
    return horizon, known.best_rewards[horizon - 1] - value, run.estimate.value, run.value, seconds


def plain():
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
            one_run, SEEDS, name, method, known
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
    main(long_runs, lifetime, plain)
