"""What each heuristic of the default learner earns: the wide suite, with it switched off."""

import contextlib
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import FIRST_SEED, header, main, row
from joblib import Parallel, delayed
from suite import LONG_MEMORY, PROBLEMS
from trust import one_run

from pomdp_learn.inference import counts, em, ensemble, reshaping, search, sequences
from pomdp_learn.learners.latent import exploring, from_log, learner
from pomdp_learn.trust import judge, logger, review


def returning(owner, name, value):
    return patch.object(owner, name, lambda *_: value)


def challenge_skipped(name):
    return patch.object(search.Search, name, lambda _, model, __: model)


def plain_passes(model, data, passes):
    for _ in range(passes):
        model = em.full_passes(model, data, 1)
    return model


def wandering_only(keeps_random):
    wanderer = learner.LatentLearner._wanderer

    def some(self, *arguments):
        found = wanderer(self, *arguments)
        return found if found and (found.policy.nodes == 1) == keeps_random else None

    return patch.object(learner.LatentLearner, "_wanderer", some)


ONLINE = {
    "nothing": contextlib.nullcontext,
    "splitting states": lambda: challenge_skipped("_split"),
    "fresh starts": lambda: challenge_skipped("_fresh"),
    "memory bits": lambda: patch.object(reshaping, "_CROSSINGS", (0.5, 0.5)),
    "recent observations": lambda: returning(reshaping, "recent_observations", None),
    "regimes": lambda: returning(search.Search, "_may_drift", False),
    "momentum": lambda: patch.object(search, "full_passes", plain_passes),
    "rewards as numbers": lambda: returning(
        counts.Counts, "reward_evidence", (np.zeros(1), np.ones(1))
    ),
    "implied observations": lambda: patch.object(sequences, "_LEAST_VARIETY", np.inf),
    "optimism about the untried": lambda: returning(exploring, "optimism", 0),
    "second-best actions": lambda: patch.object(exploring, "_TEMPERATURE", 0),
    "impatience": lambda: returning(exploring, "impatience", 1.0),
    "extra turns": lambda: patch.object(search, "_LARGE_GAIN", np.inf),
    "roaming": lambda: wandering_only(keeps_random=True),
    "random batches": lambda: wandering_only(keeps_random=False),
    "trials": lambda: patch.object(learner, "_TRIAL_SHARE", 1),
}
FROM_LOGS = {
    "nothing": contextlib.nullcontext,
    "the guard": lambda: patch.object(logger.Logger, "guard", None),
    "counted plans": lambda: patch.object(from_log, "LENGTHS", ()),
    "the logger's usual actions": lambda: returning(logger.Logger, "without_noise", []),
    "the logger's memory": lambda: returning(logger.Imitation, "of", None),
    "richer members": lambda: patch.object(ensemble, "_LEAST_TO_ADD", 0),
    "corrections": lambda: patch.object(judge, "corrected", lambda estimate, _: estimate),
    "doubts about the route": lambda: returning(review.Review, "ventures", False),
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
    cases = [(problem, [(40_000, None)]) for problem in LONG_MEMORY]
    table(
        "online", cases + [(problem, [(800, None), (5000, None)]) for problem in reversed(PROBLEMS)]
    )


def logs():
    table("logs", [(problem, [(3000, 1), (3000, 0.2)]) for problem in reversed(PROBLEMS)])


if __name__ == "__main__":
    main(online, logs)
