"""What each heuristic of the default learner earns: the wide suite, with it switched off."""

import functools

import numpy as np
import pandas as pd
from common import FIRST_SEED, header, main, over_seeds, row, task, timed
from joblib import Parallel, delayed, parallel_config
from large_worlds import DeepSea, Raft, Room
from logs import two_step
from suite import LONG_MEMORY, PROBLEMS
from switches import nothing, returning, setting, together
from trust import one_run

import pomdp_learn as pl
from pomdp_learn.inference import counts, em, reshaping, search, selection, sequences
from pomdp_learn.inference.clones import counts as clone_counts
from pomdp_learn.inference.clones.model import ClonedModel
from pomdp_learn.learners.cloning import clone
from pomdp_learn.learners.latent import exploring, learner
from pomdp_learn.offpolicy import improvement


def challenge_skipped(name):
    return setting(search.Search, name, lambda _, model, __: model)


def plain_passes(model, data, passes):
    for _ in range(passes):
        model = em.full_passes(model, data, 1)
    return model


NO_GAIN = np.zeros(1), np.ones(1)
ONLINE = {
    "nothing": nothing,
    "splitting states": challenge_skipped("_split"),
    "memory bits": setting(reshaping, "CROSSINGS", (0.5, 0.5)),
    "contexts": returning(selection, "windowed", None),
    "grown clones": setting(selection.Selection, "_with_grown", lambda _, r, *__: r),
    "count-based exploration": returning(
        learner.Frontier, "of", learner.Frontier(0, np.inf, None, None)
    ),
    "caution where outcomes stick": returning(ClonedModel, "stickiness", 0.0),
    "regimes": returning(search.Search, "_may_drift", False),
    "momentum": setting(search, "full_passes", plain_passes),
    "rewards as numbers": together(
        *(returning(own, "reward_evidence", NO_GAIN) for own in (counts, clone_counts))
    ),
    "implied observations": setting(sequences, "_LEAST_VARIETY", np.inf),
    "optimism about the untried": returning(exploring, "optimism", 0),
    "second-best actions": setting(exploring, "_TEMPERATURE", 0),
    "impatience": returning(exploring, "impatience", 1.0),
    "extra turns": setting(search, "_LARGE_GAIN", np.inf),
    "random batches": returning(learner, "is_stuck", False),
    "trials": setting(learner, "_TRIAL_SHARE", 1),
}
FROM_LOGS = {
    "nothing": nothing,
    "the guard": setting(clone.BehaviourClone, "guard", None),
    "the usual actions": setting(
        clone.BehaviourClone, "policies", property(lambda own: {improvement.CLONE: own.controller})
    ),
    "the clone's memory": returning(clone, "by_hidden_states", None),
}
HOMES = [
    ("impatience", "t-maze-10, swapped", 15_000, 6),
    ("rewards as numbers", "tiers", 3000, 4),
    ("implied observations", "bandit", 10_000, 4),
    ("grown clones", "Room(10, 6)", 10_000, 4),
    ("count-based exploration", "DeepSea(20)", 20_000, 4),
    ("caution where outcomes stick", "DoorKey", 6000, 6),
    *(("rehearsals", problem, 50_000, 2) for problem in ("MountainCar", "Acrobot", "Raft")),
    ("lateness", "DoorKey", 50_000, 4),
    *((name, "hallway", 40_000, 6) for name in ("an eased charge", "extra turns")),
]
ELSEWHERE = {
    "Room(10, 6)": (Room, 0.95),
    "DeepSea(20)": (lambda: DeepSea(20), 1),
    "DoorKey": (lambda: pl.make("minigrid:MiniGrid-DoorKey-5x5-v0"), 1),
    "MountainCar": (lambda: pl.make("MountainCar-v0"), 1),
    "Acrobot": (lambda: pl.make("Acrobot-v1"), 1),
    "Raft": (Raft, 1),
    "bandit": (lambda: pl.make("popgym:popgym-MultiarmedBanditEasy-v0"), 1),
    "hallway": (lambda: task("hallway"), 0.95),
}
ONLY_AT_HOME = {
    "rehearsals": returning(learner, "goal_is_far", False),
    "lateness": returning(learner.Lateness, "of", None),
    "an eased charge": setting(em, "_EASED_FROM", np.inf),
}
SWITCHES = {"online": ONLINE, "logs": FROM_LOGS}


def switched_off(part, name, problem, settings):
    first = FIRST_SEED * 100 + sum(problem.encode())
    with SWITCHES[part][name]():
        return [one_run(problem, *setting, seed) for seed, setting in enumerate(settings, first)]


def table(part, cases):
    """A share is of the way from the random policy to the good one, and is kept within 0 and 1."""
    header("without", "mean share", "hurt most", "by", "covered", "clearly worse", "CPU s")
    whole = None
    with Parallel(-1) as parallel:
        for name in SWITCHES[part]:
            found = parallel(delayed(switched_off)(part, name, *case) for case in cases)
            runs = pd.DataFrame([run for some in found for run in some])
            shares = runs.share.clip(0, 1).groupby(runs.problem).mean()
            whole = shares if whole is None else whole
            losses = whole - shares
            hurt = (losses.idxmax(), f"{losses.max():.2f}") if losses.max() > 0.005 else ("", "")
            covered = f"{runs.covered.sum():.0f}/{runs.covered.count()}"
            row(
                name,
                f"{shares.mean():.3f}",
                *hurt,
                covered,
                runs.worse.sum(),
                round(runs.seconds.sum()),
            )


def online():
    table("online", [(problem, [(3000, None)]) for problem in reversed(PROBLEMS)])


def one_at_home(seed, name, problem, steps):
    make, discount = ELSEWHERE.get(problem, ((PROBLEMS | LONG_MEMORY).get(problem), None))
    with (ONLINE | ONLY_AT_HOME)[name]():
        run, seconds = timed(pl.learn, make(), pl.Latent(threads=1), steps=steps, seed=seed)
    return pl.evaluate(run.policy, make(), discount=discount, steps=10_000).value, seconds


def homes():
    """Heuristics that are for one kind of problem, on a longer run of that kind."""
    header("without", "on", "steps", "seeds", "value", "with it", "CPU s", "with it")
    whole = functools.cache(lambda *case: over_seeds(one_at_home, case[2], "nothing", *case[:2]))
    for name, problem, steps, seeds in HOMES:
        found = over_seeds(one_at_home, seeds, name, problem, steps), whole(problem, steps, seeds)
        row(name, problem, steps, seeds, *np.mean(found, axis=1).T.ravel())


def regimes():
    """The two-step data of logs.py, without regimes."""
    with ONLINE["regimes"](), parallel_config("sequential"):
        two_step()


def logs():
    table(
        "logs", [(problem, [(2000, 0), (600, 0.2), (4000, 0.05)]) for problem in reversed(PROBLEMS)]
    )


if __name__ == "__main__":
    main(online, homes, regimes, logs)
