"""Learning from a log, with no further experience."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.discounts import DEFAULT_DISCOUNT
from pomdp_learn.core.errors import PomdpError, check_number
from pomdp_learn.data.experience import (
    Log,
    cut_into_episodes,
    episode_numbers,
    episode_starts,
    no_steps,
)
from pomdp_learn.evaluation.by_log import evaluate_on_log
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.formats.observation_columns import with_single_labels
from pomdp_learn.formats.table import Columns, file_names
from pomdp_learn.learners.base import Method, Task
from pomdp_learn.learners.registry import as_method, settings_of
from pomdp_learn.policies.advice import with_provenance
from pomdp_learn.workflows.folder import RunFolder
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.session import one_blas_thread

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
    holdout: float = 0.0,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Run:
    """Learn a policy from a log (see `read_log`), with no further experience.

    The run's `verdict` and `gain` compare the policy with the one that made the log.

    log: a file, a data frame or anything else that `read_log` takes.
    learner: a learner's settings or its name; by default `Latent()`.
    columns, label_case, one_step: how to read the log, as for `read_log`.
    continuing: whether the aim is average reward, in streams that never end.
    discount: that of an episode's return.
    holdout: a share of the log to keep back, and judge the policy on. By default all is learned
        from, and resampling measures how much that flatters the policy.
    seed: the same seed gives the same result.
    out: a folder for the results.
    overwrite: whether to replace a run that is already there.
    """
    method = as_method(learner)
    method.check(continuing, log=True)
    check_number("holdout", holdout, 0, 0.9)
    whole = read_log(
        log, columns=columns, continuing=continuing, label_case=label_case, one_step=one_step
    )
    whole = whole if method.takes_rows else with_single_labels(whole, method.name)
    task = Task.of(
        whole.actions,
        whole.columns or whole.observations,
        discount,
        continuing,
        offline=True,
        seed=seed,
    )
    episodes = len(episode_starts(whole.steps))
    if episodes == 1 and not (continuing or one_step):
        raise PomdpError(
            "the log is one unbroken stream: give --continuing (in Python, continuing=True), "
            "name the column that holds the episode with --column episode=NAME, or give "
            "--one-step (one_step=True) if each row is a decision of its own"
            + "".join(f". Note: {note}" for note in whole.notes)
        )
    kept_back = _kept_back(whole.steps, holdout, continuing, seed)
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        folder = None if out is None else stack.enter_context(RunFolder.for_new_run(out, overwrite))
        reading = {"columns": columns, "label_case": label_case, "one_step": one_step}
        run = _fitted(method, task, whole, kept_back, reading)
        if folder:
            source = file_names(log)
            asked = {"log": source, "columns": columns, "holdout": holdout, "seed": seed}
            folder.begin(
                asked | {"discount": discount, "continuing": continuing} | settings_of(method)
            )
            folder.finish(run)
    return run


def _fitted(method: Method, task: Task, log: Log, kept_back: Array, reading: dict[str, Any]) -> Run:
    learner = method.learner(task)
    learner.take_log(cut_into_episodes(log.steps[~kept_back]), log.seen)
    episodes = len(episode_starts(log.steps))
    run = Run(
        **vars(learner.conclude(no_steps(), log.seen)), steps=len(log.steps), episodes=episodes
    )
    optimism = run.held_out.optimism if run.held_out else 0.0
    if kept_back.any():
        rest = replace(
            log,
            notes=(),
            costs=False,
            source_rows=None,
            steps=cut_into_episodes(log.steps[kept_back]),
        )
        own, run.held_out = (
            run.held_out,
            evaluate_on_log(run.policy, rest, task.discount, task.continuing, task.seed),
        )
        run.estimate = run.held_out.estimate
        run.warnings = (
            *(note for note in run.warnings if not own or note not in own.warnings),
            *run.held_out.warnings,
        )
        if own and own.estimate and run.estimate:
            optimism += max(own.estimate.value - run.estimate.value, 0)
        log = replace(log, steps=cut_into_episodes(log.steps[~kept_back]))
    run.policy = with_provenance(run.policy, log, optimism)
    run.hidden_model = run.hidden_model and replace(run.hidden_model, reading=reading)
    run.warnings = *log.remarks, *run.warnings
    return run


def _kept_back(steps: Array, holdout: float, continuing: bool, seed: int) -> Array:
    """Whole episodes at random or, if there are only a few streams, the end of each."""
    episode = episode_numbers(steps)
    count = int(episode[-1]) + 1
    if continuing and count < _LEAST_STREAMS:
        return steps["time"] >= (1 - holdout) * np.bincount(episode)[episode]
    chosen = np.random.default_rng(seed).permutation(count) < min(round(holdout * count), count - 1)
    return chosen[episode]
