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
    episode_numbers,
    episode_starts,
    no_steps,
)
from pomdp_learn.evaluation.by_log import evaluate_on_log
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.formats.observation_columns import with_single_labels
from pomdp_learn.formats.table import Columns, file_names
from pomdp_learn.learners.base import Method
from pomdp_learn.learners.latent.judging import simulators_of
from pomdp_learn.learners.registry import as_method, settings_of
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation
from pomdp_learn.policies.advice import with_provenance
from pomdp_learn.workflows.datasets import dataset_of
from pomdp_learn.workflows.folder import RunFolder
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.session import one_blas_thread


def fit(
    log: Any,
    learner: Method | str | None = None,
    *,
    columns: Columns | None = None,
    continuing: bool = False,
    discount: float = DEFAULT_DISCOUNT,
    label_case: str | None = None,
    one_step: bool = False,
    complete: bool = False,
    holdout: float = 0.0,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Run:
    """Learn a policy from a log (see `read_log`), with no further experience.

    The run's `verdict`, `effect` and `gain` compare the policy with the one that made the log.

    log: a file, a data frame or anything else that `read_log` takes.
    learner: a learner's settings or its name; by default `Latent()`.
    columns, label_case, one_step: how to read the log, as for `read_log`.
    continuing: whether the aim is average reward, in streams that never end.
    discount: that of an episode's return.
    complete: your word that a log without probabilities holds everything that its decisions were
        based on, or that they were random. Without it such a log cannot show a policy "better".
    holdout: a share of the log to keep back, and judge the policy on. By default all is learned
        from, and the evidence is cross-fitted.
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
    episodes = len(episode_starts(whole.steps))
    if episodes == 1 and not (continuing or one_step):
        raise PomdpError(
            "the log is one unbroken stream: give --continuing (in Python, continuing=True), "
            "name the column that holds the episode with --column episode=NAME, or give "
            "--one-step (one_step=True) if each row is a decision of its own"
            + "".join(f". Note: {note}" for note in whole.notes)
        )
    data, notes = dataset_of(whole, complete, discount=discount, continuing=continuing, seed=seed)
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        folder = None if out is None else stack.enter_context(RunFolder.for_new_run(out, overwrite))
        reading = {"columns": columns, "label_case": label_case, "one_step": one_step}
        run = _fitted(method, data, whole, holdout)
        run.hidden_model = run.hidden_model and replace(run.hidden_model, reading=reading)
        run.warnings = *notes, *run.warnings
        if folder:
            source = file_names(log)
            asked = {"log": source, "columns": columns, "holdout": holdout, "seed": seed}
            asked["complete"] = complete
            folder.begin(
                asked | {"discount": discount, "continuing": continuing} | settings_of(method)
            )
            folder.finish(run)
    return run


def _fitted(method: Method, data: Dataset, log: Log, holdout: float) -> Run:
    kept_back = _kept_back(data, holdout) if holdout else np.zeros(0, bool)
    learner, own = method.learner(data.task), data.only(~kept_back) if kept_back.any() else data
    learner.take_log(own.steps, own.seen, own.group)
    episodes = len(episode_starts(log.steps))
    run = Run(
        **vars(learner.conclude(no_steps(), own.seen)), steps=len(log.steps), episodes=episodes
    )
    assert run.held_out
    optimism = run.held_out.optimism
    if kept_back.any():
        found = evaluate_on_log([run.policy], data.only(kept_back), simulators_of)
        assert isinstance(found, LogEvaluation)
        others = (note for note in run.warnings if note not in run.held_out.warnings)
        run.held_out, run.estimate, run.warnings = found, found.estimate, (*others, *found.warnings)
    run.policy = with_provenance(run.policy, replace(log, steps=own.steps), optimism)
    return run


def _kept_back(data: Dataset, holdout: float) -> Array:
    """[step]: in streams, the end of each. Otherwise whole groups at random, or whole episodes if
    groups would cut them up."""
    episode = episode_numbers(data.steps)
    if data.task.continuing and data.splits_episodes:
        return data.steps["time"] >= (1 - holdout) * np.bincount(episode)[episode]
    units = episode if data.splits_episodes else data.group
    order = np.random.default_rng([data.task.seed, 6]).permutation(units.max() + 1)
    return (order < min(round(holdout * len(order)), len(order) - 1))[units]
