"""A log's own rows, each with its likeliest hidden state."""

from dataclasses import replace
from typing import Any

import numpy as np

from pomdp_learn.core.archive import PathLike
from pomdp_learn.formats.log_reader import Options, read_rows
from pomdp_learn.formats.own_rows import OwnRows, own_rows
from pomdp_learn.formats.table import Columns
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.workflows.following import (
    check_same_problem,
    in_open_episodes,
    ready_to_follow,
    state_columns,
    states_at,
    warn_of,
)
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.saved_run import SavedRun


def decode(
    run: Run | SavedRun | HiddenModel | PathLike,
    log: Any,
    *,
    out: PathLike | None = None,
    columns: Columns | None = None,
    label_case: str | None = None,
    one_step: bool = False,
) -> Any:
    """The log's own rows, with each one's likeliest `state` and its `state_probability`.

    The result is a PyArrow table. A state is judged from the row's whole episode, and is the one
    in which the row's action was taken.

    run: what `fit` or `learn` returned, its folder, or its hidden model.
    log: a table, as for `read_log`.
    out: a .csv, .tsv, .json, .jsonl or .parquet file to write the result to.
    columns, label_case, one_step: how to read the log; by default as the run's own log was read.
    """
    return decoded(run, log, out, columns, label_case, one_step).typed()


def decoded(
    run: Any,
    source: Any,
    out: PathLike | None,
    columns: Columns | None,
    label_case: str | None,
    one_step: bool,
) -> OwnRows:
    """`decode`, with a text file's cells still as they were written."""
    policy, model = ready_to_follow(run, source, out, needs_model=True)
    assert model is not None
    like = replace(model.task.random_policy(), provenance=policy.provenance if policy else None)
    if like.provenance is None:
        columns = columns or model.reading.get("columns")
        label_case = label_case or model.reading.get("label_case")
        one_step = one_step or model.reading.get("one_step", False)
    options = Options.of(like, columns, model.task.continuing, label_case, one_step)
    rows = read_rows(source, options)
    check_same_problem(like, rows.log, ~rows.waiting)

    states, probabilities = np.zeros(len(rows.waiting), int), np.zeros(len(rows.waiting))
    closed = replace(rows.closed(), source_rows=None, skipped_rows=0)
    states[~rows.waiting], probabilities[~rows.waiting] = model.decode(closed)
    if rows.waiting.any():
        is_open = in_open_episodes(rows.log.steps, rows.waiting)
        log = replace(rows.log, steps=rows.log.steps[is_open])
        states[rows.waiting], probabilities[rows.waiting] = states_at(
            model, log, rows.waiting[is_open]
        )

    own, back = own_rows(source, options.wanted), np.argsort(rows.source_rows)
    own, notes = own.with_columns(state_columns(model.states, states[back], probabilities[back]))
    warn_of(rows.log, *notes)
    if out is not None:
        own.write(out)
    return own
