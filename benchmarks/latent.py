"""Latent with its default settings: values, intervals, lifetime reward and generality."""

import numpy as np
from common import header, interval_of, main, over_seeds, row, task, timed

import pomdp_learn as pl


def covers(run):
    """An interval may end at what a trial earned, which is the exact value but for rounding."""
    low, high = interval_of(run)
    return low - 1e-9 <= run.value <= high + 1e-9


def one_run(seed, name, continuing, steps, options):
    env = task(name, continuing)
    run, seconds = timed(pl.learn, env, pl.Latent(threads=1), steps=steps, seed=seed, **options)
    nodes = getattr(run.policy, "nodes", np.nan)
    return (
        run.value,
        covers(run),
        np.ptp(interval_of(run)),
        nodes,
        seconds,
        run.lifetime_reward,
        run.queries,
    )


def values(continuing, cases):
    header("task", "steps", "target", "mean", "worst", "covered", "width", "nodes", "CPU s")
    for name, steps, target in cases:
        found = over_seeds(one_run, 5 if "hallway" in name else 10, name, continuing, steps, {})
        value, covered, width, nodes, seconds, *_ = found.T
        size = "belief policy" if np.isnan(nodes).mean() > 0.5 else np.nanmedian(nodes)
        coverage = f"{covered.sum():.0f}/{len(found)}"
        row(
            name,
            steps,
            target,
            value.mean(),
            value.min(),
            coverage,
            f"{np.nanmean(width):.2g}",
            size,
            f"{np.median(seconds):.2g}",
        )


def episodic():
    values(
        False,
        [
            ("shuttle", 1000, 7.95),
            ("shuttle", 4000, 8.08),
            ("tiger", 2000, 3.5),
            ("tiger", 16_000, 3.7),
            ("cheese", 2000, 0.82),
            ("grid4x3", 16_000, 0.395),
            ("heaven-hell", 100_000, 0.55),
            ("hallway", 100_000, 0.48),
            ("t-maze-5", 10_000, None),
            ("t-maze-10", 20_000, None),
            ("t-maze-20", 50_000, None),
        ],
    )


def continuing():
    values(
        True,
        [
            ("shuttle", 2000, 1.82),
            ("tiger", 8000, 1.05),
            ("cheese", 4000, 0.184),
            ("grid4x3", 16_000, 0.11),
            ("load-unload", 8000, 0.245),
        ],
    )


def lifetime():
    header("task", "target", "mean", "worst")
    for name, target in [
        ("shuttle", 1.75),
        ("tiger", 0.75),
        ("cheese", 0.175),
        ("grid4x3", 0.10),
        ("load-unload", 0.225),
    ]:
        reward = over_seeds(one_run, 10, name, True, 100_000, {})[:, 5]
        row(name, target, reward.mean(), reward.min())


def oracle():
    header("steps on shuttle", "query cost", "mean", "worst", "queries", "most queries")
    for steps, cost in [(300, None), (300, 1), (300, 10), (1000, 1)]:
        options = {"oracle": "planner", "query_cost": cost} if cost else {}
        value, *_, queries = over_seeds(one_run, 20, "shuttle", False, steps, options).T
        row(steps, cost or "no oracle", value.mean(), value.min(), queries.mean(), queries.max())


def one_generated(seed):
    """The share of the way from random to the planner, which also sees rewards."""
    continuing = seed % 3 == 2
    env = pl.make(f"random-{3 + seed // 2}-{seed}", continuing)
    run = pl.learn(env, pl.Latent(threads=1), steps=20_000, seed=seed)
    discount = 0.99 if continuing else None
    planned = pl.solve(
        env, observe_rewards=True, discount=discount, time=None, rounds=40, threads=1
    )
    chance = pl.Controller.uniform(env.model.actions, env.model.observations)
    low, high = (
        pl.evaluate(policy, env, steps=200_000).value for policy in (chance, planned.policy)
    )
    return (
        (run.value - low) / (high - low),
        run.details["hidden_states"] - len(env.model.states),
        covers(run),
    )


def generated():
    header("problems", "mean share", "median", "worst", "states exactly right", "covered")
    share, surplus, covered = over_seeds(one_generated, 36).T
    row(
        len(share), share.mean(), np.median(share), share.min(), (surplus == 0).sum(), covered.sum()
    )


if __name__ == "__main__":
    main(episodic, continuing, lifetime, oracle, generated)
