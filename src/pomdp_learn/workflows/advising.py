"""The next action for each open episode in a table."""

from dataclasses import replace
from typing import Any

import numpy as np

from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.experience import Log, episode_numbers
from pomdp_learn.formats.log_reader import Options, Rows, read_rows
from pomdp_learn.formats.own_rows import OwnRows, own_cells
from pomdp_learn.formats.table import Columns
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.offpolicy.lacking import SUPPORT
from pomdp_learn.policies.advice import advice_along, times_taken
from pomdp_learn.policies.policy import BeliefPolicy, Policy
from pomdp_learn.workflows.following import (
    check_same_problem,
    in_numbering_of,
    in_open_episodes,
    ready_to_follow,
    state_columns,
    states_at,
    warn_of,
)
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.saved_run import SavedRun

_NONE_OPEN = (
    "no episode is open. To ask about one, add a last row with its observation, and leave the "
    "action empty"
)


def advise(
    policy: Policy | Run | SavedRun | PathLike,
    log: Any,
    *,
    out: PathLike | None = None,
    columns: Columns | None = None,
    label_case: str | None = None,
    one_step: bool = False,
) -> Any:
    """The next action for each episode whose last row has an observation, but no action yet.

    The result is a PyArrow table, with a row for each such `episode`: its `action`, the node or
    state behind that, whether it is `supported`, and if not a `caution` that says why.

    policy: a policy or its file. A run or its folder also gives each episode's hidden state.
    log: a table, as for `read_log`, with each open episode's rows from its start.
    out: a .csv, .tsv, .json, .jsonl or .parquet file to write the result to.
    columns, label_case, one_step: how to read the log; by default as the policy's own was read.
    """
    return advised(policy, log, out, columns, label_case, one_step).typed()


def advised(
    run: Any,
    source: Any,
    out: PathLike | None,
    columns: Columns | None,
    label_case: str | None,
    one_step: bool,
) -> OwnRows:
    """`advise`, with a text file's ids still as they were written."""
    import pyarrow as pa

    policy, model = ready_to_follow(run, source, out, needs_model=False)
    if policy is None:
        raise PomdpError("a hidden model alone gives no advice: give its run, or the run's folder")
    rows = read_rows(source, Options.for_advice(policy, columns, label_case, one_step))
    check_same_problem(policy, rows.log, ~rows.waiting)
    is_open = in_open_episodes(rows.log.steps, rows.waiting)
    if len(policy.reward_edges):
        _check_rewards(rows, is_open, policy)
    log, asked = replace(rows.log, steps=rows.log.steps[is_open]), rows.waiting[is_open]

    last_rows = rows.source_rows[rows.waiting]
    if rows.episodes is not None:
        ids = own_cells(rows.episodes, last_rows)
    else:
        ids = pa.array(episode_numbers(rows.log.steps)[rows.waiting])
    table = pa.table({"episode": ids, **_advice(policy, model, log, asked)})
    separator = rows.episodes.separator if rows.episodes is not None else ""
    found = OwnRows(table.take(np.argsort(last_rows)), ("episode",) * bool(separator), separator)
    warn_of(rows.log, *([] if len(table) else [_NONE_OPEN]))
    if out is not None:
        found.write(out)
    return found


def _check_rewards(rows: Rows, is_open: Array, policy: Policy) -> None:
    for row in rows.source_rows[is_open & np.isnan(rows.log.steps["reward"])][:1]:
        if rows.payoffs is not None:
            raise rows.payoffs.error(row, "this policy acts on rewards too, and this is missing")
        had = policy.provenance.reading.get("columns", {}) if policy.provenance else {}
        (name,) = had.get("cost") or had.get("reward") or ["reward"]
        raise PomdpError(f"this policy acts on rewards too, and the table has no column {name!r}")


def _advice(policy: Policy, model: HiddenModel | None, log: Log, asked: Array) -> dict[str, Any]:
    """The columns for the steps that are `asked` [step] about."""
    import pyarrow as pa

    steps, masks = in_numbering_of(policy, log), _masks_for(policy.actions, log)
    is_stuck = masks.sum(axis=1) == 0
    advice = advice_along(policy, steps, asked & ~is_stuck[steps["mask"]], masks)[asked]
    action, now = advice["action"], steps[asked]
    columns = {
        "action": _spelled(policy.actions).take(pa.array(action, mask=action == UNKNOWN)),
        "action_probability": advice["action_chance"].round(4),
    }
    if policy.nodes:
        columns["node"] = advice["node"].copy()
    if model is not None and _can_follow(model, log):
        found = states_at(model, log, asked) if len(steps) else (np.zeros(0, int), np.zeros(0))
        columns |= state_columns(model.states, *found)
    elif isinstance(policy, BeliefPolicy):
        names = tuple(f"s{state}" for state in range(len(policy.vectors)))
        columns |= state_columns(names, advice["node"].copy(), advice["node_chance"])

    strange = now["observation"] == UNKNOWN
    if policy.encoder and len(now):
        strange |= policy.encoder.outside(log.table.take(log.steps["observation"][asked]))
    overridden = (now["time"] > 0) & (np.roll(steps["action"], 1)[asked] == UNKNOWN)
    times, plain = times_taken(policy, advice, now["observation"]), ~strange & (action != UNKNOWN)
    doubts = {
        "unfamiliar observation": strange,
        "unfamiliar last action": overridden,
        "the model rules out the last step": advice["surprised"] & ~strange,
        "action seldom seen here": plain & (times is not None and times < SUPPORT),
        "the policy knows none of the allowed actions": action == UNKNOWN,
        "the episode is flagged as ended": now["terminated"],
    }
    # Each set of doubts is worded once.
    which, examples = grouped(*doubts.values())
    sets = np.stack([applies[examples] for applies in doubts.values()], axis=1)
    words = ["; ".join(np.array(list(doubts))[row]) for row in sets]
    cautions = pa.array(words, pa.string()).take(which)
    return columns | {"supported": ~np.take(sets.any(axis=1), which), "caution": cautions}


def _can_follow(model: HiddenModel, log: Log) -> bool:
    """A model needs all the rewards, and its own columns, which its policy may not."""
    used = model.task.encoder.used if model.task.encoder else ()
    return set(used) <= set(log.table.names) and not np.isnan(log.steps["reward"]).any()


def _masks_for(actions: Alphabet, log: Log) -> Array:
    """The log's masks [mask, action] over a policy's `actions`. One may allow none of them."""
    if log.masks is None:
        return np.ones((1, len(actions)), bool)
    positions = log.actions.positions_in(actions)
    masks = np.zeros((len(log.masks), len(actions)), bool)
    masks[:, positions[positions != UNKNOWN]] = log.masks[:, positions != UNKNOWN]
    return masks


def _spelled(actions: Alphabet) -> Any:
    """Actions that are only numbers stay numbers, and any other is its name."""
    import pyarrow as pa

    pairs = zip(actions.names, actions.values, strict=True)
    are_numbers = all(type(value) is int and name == str(value) for name, value in pairs)
    return pa.array(actions.values if are_numbers else actions.names)
