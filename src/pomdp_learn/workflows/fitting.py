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
)
from pomdp_learn.evaluation.by_log import evaluate_on_log
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.formats.observation_columns import with_single_labels
from pomdp_learn.formats.table import Columns, file_names
from pomdp_learn.learners.base import Method
from pomdp_learn.learners.family import Family
from pomdp_learn.learners.from_log import from_log
from pomdp_learn.learners.latent.judging import simulators_of
from pomdp_learn.learners.registry import as_family, settings_of
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation
from pomdp_learn.policies.advice import with_provenance
from pomdp_learn.workflows.datasets import dataset_of
from pomdp_learn.workflows.folder import RunFolder
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.session import one_blas_thread


def fit(
    log: Any,
    learner: Method | Family | str | None = None,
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
    family = as_family(learner, continuing)
    check_number("holdout", holdout, 0, 0.9)
    reading: dict[str, Any] = {"columns": columns, "label_case": label_case, "one_step": one_step}
    whole = read_log(log, continuing=continuing, **reading)
    whole = whole if family.takes_rows else with_single_labels(whole, family.name)
    if not (continuing or one_step):
        _check_has_episodes(whole)
    aim = {"discount": discount, "continuing": continuing}
    data, notes = dataset_of(whole, complete, seed=seed, **aim)
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        folder = None if out is None else stack.enter_context(RunFolder.for_new_run(out, overwrite))
        run = _fitted(family, data, whole, holdout)
        run.hidden_model = run.hidden_model and replace(run.hidden_model, reading=reading)
        run.warnings = *notes, *run.warnings
        if folder:
            asked = {"log": file_names(log), "columns": columns, "holdout": holdout, "seed": seed}
            folder.begin(asked | {"complete": complete} | aim | settings_of(family))
            folder.finish(run)
    return run


def _check_has_episodes(log: Log) -> None:
    if len(episode_starts(log.steps)) == 1:
        raise PomdpError(
            "the log is one unbroken stream: give --continuing (in Python, continuing=True), "
            "name the column that holds the episode with --column episode=NAME, or give "
            "--one-step (one_step=True) if each row is a decision of its own"
            + "".join(f". Note: {note}" for note in log.notes)
        )


def _fitted(family: Family, data: Dataset, log: Log, holdout: float) -> Run:
    own, kept_back = data, _kept_back(data, holdout) if holdout else np.zeros(0, bool)
    if kept_back.any():
        part = data.only(~kept_back)
        own = Dataset.of(part.steps, part.seen, part.task, part.group)
    conclusion, episodes = from_log(own, [family]), len(episode_starts(log.steps))
    run = Run(**vars(conclusion), steps=len(log.steps), episodes=episodes)
    assert run.held_out
    run.policy = with_provenance(run.policy, replace(log, steps=own.steps), run.held_out.optimism)
    if kept_back.any():
        found = evaluate_on_log([conclusion.policy], data.only(kept_back), simulators_of)
        assert isinstance(found, LogEvaluation)
        others = (note for note in run.warnings if note not in run.held_out.warnings)
        run.held_out, run.estimate, run.warnings = found, found.estimate, (*others, *found.warnings)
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
