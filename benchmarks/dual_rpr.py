"""Dual-RPR with its default settings."""

import numpy as np
from common import header, main, over_seeds, row, timed

import pomdp_learn as pl


def one_run(seed, name, u1, episodes, cost):
    options = {"oracle": "planner", "query_cost": cost} if cost else {}
    run, seconds = timed(pl.learn, name, pl.DualRPR(u1=u1), episodes=episodes, seed=seed, **options)
    return run.value, run.curve[-1]["exploration"], run.queries, seconds


def values():
    header("task", "u1", "episodes", "query cost", "mean", "worst", "exploring", "queries", "CPU s")
    for case in [
        ("shuttle", 2, 1500, None),
        ("shuttle", 2, 3000, None),
        ("shuttle", 20, 100, 1),
        ("shuttle", 20, 100, 3),
        ("tiger", 2, 1500, None),
        ("cheese", 2, 1500, None),
        ("grid4x3", 2, 1500, None),
    ]:
        value, exploring, queries, seconds = over_seeds(one_run, 20, *case).T
        row(
            *case,
            value.mean(),
            value.min(),
            f"{exploring.mean():.1%}",
            queries.mean(),
            f"{np.median(seconds):.2g}",
        )


if __name__ == "__main__":
    main(values)
