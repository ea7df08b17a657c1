"""Dual-RPR with its default settings."""

import numpy as np
from common import header, main, over_seeds, row, timed

import pomdp_learn as pl


def one_run(seed, name, u1, episodes, cost):
    options = {"oracle": "planner", "query_cost": cost} if cost else {}
    run, seconds = timed(pl.learn, name, pl.DualRPR(u1=u1), episodes=episodes, seed=seed, **options)
    tried = run.details.get("challenger_episodes", 0) / episodes
    return run.value, run.curve[-1]["exploration"], tried, run.queries, seconds


def values():
    """Exploring is the last batch's rate, and challengers are their share of the episodes."""
    header(
        "task",
        "u1",
        "episodes",
        "query cost",
        "seeds",
        "mean",
        "worst",
        "exploring",
        "challengers",
        "queries",
        "CPU s",
    )
    for *case, seeds in [
        ("shuttle", 2, 1500, None, 100),
        ("shuttle", 20, 100, 1, 20),
        ("shuttle", 20, 100, 3, 20),
        ("tiger", 2, 1500, None, 20),
        ("cheese", 2, 1500, None, 20),
        ("grid4x3", 2, 1500, None, 20),
    ]:
        value, exploring, tried, queries, seconds = over_seeds(one_run, seeds, *case).T
        shares = f"{exploring.mean():.1%}", f"{tried.mean():.0%}"
        costs = queries.mean(), f"{np.median(seconds):.2g}"
        row(*case, seeds, value.mean(), value.min(), *shares, *costs)


if __name__ == "__main__":
    main(values)
