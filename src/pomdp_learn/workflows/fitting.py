"""Learning from a log, and judging the result on a part of it that was kept back."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.discounts import DEFAULT_DISCOUNT
from pomdp_learn.core.errors import PomdpError, check_number
from pomdp_learn.data.experience import cut_into_episodes, episode_numbers, episode_starts, no_steps
from pomdp_learn.evaluation.by_log import evaluate_on_log
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.formats.table import Columns, file_names
from pomdp_learn.learners.base import Method, Task
from pomdp_learn.learners.logging_policy import has_probabilities
from pomdp_learn.learners.registry import as_method, settings_of
from pomdp_learn.workflows.folder import RunFolder
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.session import one_blas_thread

HOLDOUT = 0.4
_LEAST_STREAMS = 5


def fit(
    log: Any,
    learner: Method | str | None = None,
    *,
    columns: Columns | None = None,
    continuing: bool = False,
    discount: float = DEFAULT_DISCOUNT,
    label_case: str | None = None,
    one_step: bool = False,
    holdout: float = HOLDOUT,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Run:
    """Learn a policy from a log (see `read_log`), with no further experience.

    The share `holdout` of the episodes is kept back, and gives the policy's value. At 0 all are
    learned from, and the value is the learner's own, which may flatter it.
    """
    method = as_method(learner)
    method.check(continuing, log=True)
    check_number("holdout", holdout, 0, 0.9)
    whole = read_log(
        log, columns=columns, continuing=continuing, label_case=label_case, one_step=one_step
    )
    task = Task(whole.actions, whole.observations, discount, continuing, offline=True, seed=seed)
    episodes = len(episode_starts(whole.steps))
    if episodes == 1 and not continuing:
        raise PomdpError(
            "the log is one unbroken stream: give --continuing (in Python, continuing=True), "
            "name the column that holds the episode with --column episode=NAME, or give "
            "--one-step (one_step=True) if each row is a decision of its own"
        )
    kept_back = _kept_back(whole.steps, holdout, continuing, seed)
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        folder = None if out is None else stack.enter_context(RunFolder.for_new_run(out, overwrite))
        fitted = method.learner(task)
        fitted.take_log(cut_into_episodes(whole.steps[~kept_back]))
        run = Run(**vars(fitted.conclude(no_steps())), steps=len(whole.steps), episodes=episodes)
        notes = [*whole.notes, *run.warnings]
        if kept_back.any():
            rest = replace(whole, steps=cut_into_episodes(whole.steps[kept_back]))
            baseline = run.memoryless_policy
            run.held_out = evaluate_on_log(run.policy, rest, discount, continuing, seed, baseline)
            run.estimate, run.memoryless = run.held_out.estimate, run.held_out.baseline
            notes += run.held_out.warnings
        else:
            notes.append("no data was held out, so the value may flatter the policy")
            if not has_probabilities(whole.steps):
                notes.append(
                    "the log has no probabilities; where they were needed they were estimated"
                )
        run.warnings = tuple(notes)
        if folder:
            source = file_names(log)
            asked = {"log": source, "columns": columns, "holdout": holdout, "seed": seed}
            folder.begin(
                asked | {"discount": discount, "continuing": continuing} | settings_of(method)
            )
            folder.finish(run)
    return run


def _kept_back(steps: Array, holdout: float, continuing: bool, seed: int) -> Array:
    """Whole episodes at random or, if there are only a few streams, the end of each."""
    episode = episode_numbers(steps)
    count = int(episode[-1]) + 1
    if continuing and count < _LEAST_STREAMS:
        return steps["time"] >= (1 - holdout) * np.bincount(episode)[episode]
    chosen = np.random.default_rng(seed).permutation(count) < min(round(holdout * count), count - 1)
    return chosen[episode]
