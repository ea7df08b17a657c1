"""A log's own rows, each with its likeliest hidden state."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, PomdpWarning
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.experience import Log, episode_numbers, joined
from pomdp_learn.formats.log_reader import Options, read_rows
from pomdp_learn.formats.own_rows import OwnRows, check_is_table, own_rows
from pomdp_learn.formats.table import Columns
from pomdp_learn.formats.table_writer import check_table_path
from pomdp_learn.inference.hidden_model import HiddenModel, likeliest
from pomdp_learn.policies.policy import Policy
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.saved_run import SavedRun, load, load_run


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
    if out is not None:
        check_table_path(out, source)
    check_is_table(source)
    policy, model = policy_and_model(run, needs_model=True)
    assert model is not None
    like = replace(model.task.random_policy(), provenance=policy.provenance if policy else None)
    if like.provenance is None:
        columns = columns or model.reading.get("columns")
        label_case = label_case or model.reading.get("label_case")
        one_step = one_step or model.reading.get("one_step", False)
    options = Options.of(like, columns, model.task.continuing, label_case, one_step)
    rows = read_rows(source, options)
    check_same_problem(like, rows.log, ~rows.waiting)

    states, chances = np.zeros(len(rows.waiting), int), np.zeros(len(rows.waiting))
    closed = replace(rows.closed(), source_rows=None, skipped_rows=0)
    states[~rows.waiting], chances[~rows.waiting] = model.decode(closed)
    if rows.waiting.any():
        is_open = in_open_episodes(rows.log.steps, rows.waiting)
        log = replace(rows.log, steps=rows.log.steps[is_open])
        states[rows.waiting], chances[rows.waiting] = states_at(model, log, rows.waiting[is_open])

    own, back = own_rows(source, options.wanted), np.argsort(rows.source_rows)
    own, notes = own.with_columns(state_columns(model.states, states[back], chances[back]))
    warn_of(*notes, *(note for note in rows.log.notes if not note.startswith("columns not used")))
    if out is not None:
        own.write(out)
    return own


def policy_and_model(run: Any, needs_model: bool) -> tuple[Policy | None, HiddenModel | None]:
    """What a run, its folder, or a saved policy or hidden model has of each."""
    if isinstance(run, str | os.PathLike):
        run = load_run(run) if Path(run).is_dir() else load(run)
    if isinstance(run, HiddenModel):
        return None, run
    if isinstance(run, SavedRun):
        return run.policy, run.required_hidden_model() if needs_model else run.hidden_model
    if not isinstance(run, Run | Policy):
        raise PomdpError(f"expected a run, its folder or a policy, not {run!r:.80}")
    if needs_model and isinstance(run, Policy):
        raise PomdpError("a policy alone has no hidden states: give its run, or the run's folder")
    if needs_model and isinstance(run, Run) and run.hidden_model is None:
        raise PomdpError("this run has no hidden model: only the latent learner finds one")
    return (run.policy, run.hidden_model) if isinstance(run, Run) else (run, None)


def in_open_episodes(steps: Array, waiting: Array) -> Array:
    """[step]: whether its episode has a step that is `waiting` [step]."""
    episode = episode_numbers(steps)
    return np.isin(episode, episode[waiting])


def check_same_problem(policy: Policy, log: Log, acted: Array) -> None:
    """Refuse a log that shares no action or no label with the policy, or that has one which the
    policy's problem cannot have. `acted` [step] says which steps have real actions."""
    pairs = [("action", log.actions, policy.actions, log.steps["action"][acted])]
    if policy.encoder is None:
        seen = log.steps["observation"]
        pairs.append(("observation", log.observations, policy.observations, seen))
    for kind, logged, own, indices in pairs:
        strange = logged.positions_in(own)[indices] == UNKNOWN
        if strange.any() and (strange.all() or not own.open_ended):
            raise PomdpError(
                f"this policy is for another problem: the log has the {kind} "
                f"{logged.names[indices[strange][0]]!r}, and it knows {', '.join(own.names[:12])}"
            )


def in_numbering_of(policy: Policy, log: Log) -> Array:
    """The log's steps with the policy's actions and symbols, and UNKNOWN for any that it lacks."""
    steps = joined(policy.coded(log.steps, log.seen) if policy.encoder else log.steps)
    steps["action"] = log.actions.positions_in(policy.actions)[steps["action"]]
    if policy.encoder is None:
        symbols = np.r_[log.observations.positions_in(policy.observations), UNKNOWN]
        for field in ("observation", "next_observation"):
            steps[field] = symbols[steps[field]]
    return steps


def states_at(model: HiddenModel, log: Log, asked: Array) -> tuple[Array, Array]:
    """The likeliest state before the action of each step that is `asked` [step], and its chance.

    Each such step ends its episode. The state is UNKNOWN after an action that the model never met.
    """
    steps = in_numbering_of(model.task.random_policy(), log)
    episode, strange = episode_numbers(steps), (steps["action"] == UNKNOWN) & ~asked
    steps["action"] = np.maximum(steps["action"], 0)
    never_met = len(model.task.observations)
    steps["observation"][steps["observation"] == UNKNOWN] = never_met
    steps["next_observation"][(steps["next_observation"] == UNKNOWN) & ~asked] = never_met
    beliefs = model.beliefs(steps)[np.flatnonzero(asked)]
    states = likeliest(beliefs)
    chances = beliefs[np.arange(len(states)), states]
    return np.where(np.isin(episode[asked], episode[strange]), UNKNOWN, states), chances


def state_columns(names: tuple[str, ...], states: Array, chances: Array) -> dict[str, Any]:
    import pyarrow as pa

    unknown = states == UNKNOWN
    return {
        "state": pa.array(names).take(pa.array(states, mask=unknown)),
        "state_probability": pa.array(chances.astype(float).round(4), mask=unknown),
    }


def warn_of(*notes: str) -> None:
    for note in notes:
        warnings.warn(note, PomdpWarning, stacklevel=4)
