"""Our learners beside RecurrentPPO and AALpy, one core each.

This runs in an environment of its own: see docs/benchmarks.md. LEARNERS=Latent runs ours alone.
"""

import importlib
import os
from functools import partial

import numpy as np
from common import header, main, row, task, timed
from joblib import Parallel, delayed

import pomdp_learn as pl

POPGYM = {
    "RepeatFirst": "repeat_first",
    "RepeatPrevious": "repeat_previous",
    "HigherLower": "higher_lower",
}


def make_task(name):
    if name in POPGYM:
        return getattr(importlib.import_module(f"popgym.envs.{POPGYM[name]}"), f"{name}Easy")()
    return task(name)


def latent(make, discount, seed, budgets, rounds):
    """A fresh run for each budget, its controller and its interval included in the time."""
    pl.learn("shuttle", steps=300)
    for steps in budgets:
        run, seconds = timed(
            pl.learn, make(), pl.Latent(threads=1), steps=steps, discount=discount, seed=seed
        )
        yield steps, seconds, pl.evaluate(run.policy, make(), discount=discount).value


PEERS = {"RecurrentPPO": "recurrent_ppo", "AALpy": "alergia"}
EVERY = ["Latent", *PEERS]
LEARNERS = [name for name in EVERY if name in os.environ.get("LEARNERS", name)]


def one_curve(name, learner, seed, budgets):
    discount, rounds = 1 if name in POPGYM else 0.95, 12 if name == "tiger" else 2
    curve = importlib.import_module(PEERS[learner]).curve if learner in PEERS else latent
    return list(curve(partial(make_task, name), discount, seed, budgets, rounds))


def race(cases):
    """Each case is a task, a value to reach, its seeds, and each learner's budgets."""
    header("task", "goal", "learner", "reached", "steps", "CPU s", "value")
    for name, goal, seeds, ladders in cases:
        jobs = [
            (name, learner, seed, budgets)
            for learner, budgets in zip(EVERY, ladders, strict=True)
            if learner in LEARNERS
            for seed in range(seeds)
        ]
        curves = Parallel(-1)(delayed(one_curve)(*job) for job in jobs)
        for at, learner in enumerate(LEARNERS):
            mean = np.mean(curves[at * seeds : (at + 1) * seeds], axis=0)
            reached = [point for point in mean if goal and point[2] >= goal]
            steps, seconds, value = reached[0] if reached else mean[-1]
            row(
                name,
                goal,
                learner,
                goal and ("yes" if reached else "no"),
                int(steps),
                f"{seconds:.3g}",
                value,
            )


def doubling(first, count):
    return [first * 2**times for times in range(count)]


def small():
    ladders = doubling(250, 5), [8192, 16_384, 24_576, 32_768, 49_152], doubling(2000, 5)
    race([("shuttle", 7.95, 4, ladders), ("tiger", 3.5, 4, ladders)])


def hallways():
    ladders = doubling(25_000, 3), doubling(98_304, 3), [25_000]
    race([("hallway", 0.47, 2, ladders), ("hallway2", None, 1, ([200_000], [200_000], [25_000]))])


def popgym():
    ladders = [10_000, 100_000], doubling(32_768, 3), [10_000]
    race(
        [
            ("RepeatFirst", 0.9, 1, ladders),
            ("RepeatPrevious", 0.9, 1, ladders),
            ("HigherLower", 0.48, 1, ladders),
        ]
    )


if __name__ == "__main__":
    main(small, hallways, popgym)
