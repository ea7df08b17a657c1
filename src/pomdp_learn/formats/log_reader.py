"""Turns a table with one row a step into experience. docs/logs.md gives the rules."""

from typing import Any

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, check_choice
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.data.experience import STEP, Log
from pomdp_learn.formats import cells
from pomdp_learn.formats.minari_logs import is_minari, read_minari
from pomdp_learn.formats.roles import wanted_columns
from pomdp_learn.formats.table import Columns, Table
from pomdp_learn.formats.table_sources import read_table


def read_log(
    source: Any,
    *,
    columns: Columns | None = None,
    continuing: bool = False,
    label_case: str | None = None,
    one_step: bool = False,
) -> Log:
    """The steps in a table, episode after episode.

    Args:
        source: A CSV, JSON, Parquet or Excel file, or a list of them; a folder of Parquet files;
            a Minari data set; a data frame, a dict of columns or a list of rows; or a `Log`.
        columns: For a role, such as "action" or "cost", the header of its column. The
            "observation" may have a list of them.
        continuing: The log is of streams that never end.
        label_case: Whether to "keep" apart or "merge" labels that differ only in letter case or
            the like. By default they are refused.
        one_step: Each row is an episode of its own.
    """
    if label_case is not None:
        check_choice("label_case", label_case, ("keep", "merge"))
    if one_step and continuing:
        raise PomdpError("a log of one-step episodes cannot also be continuing")

    def read(source: Any) -> Log:
        table = read_table(source, wanted_columns(columns))
        return _log_of(table, continuing, label_case, one_step)

    if isinstance(source, Log):
        return source.as_single_steps() if one_step else source
    return read_minari(source, read) if is_minari(source) else read(source)


def _log_of(table: Table, continuing: bool, label_case: str | None, one_step: bool) -> Log:
    costs, rows = "cost" in table.columns, sum(table.files)
    amounts = cells.numbers(table.columns.pop("cost" if costs else "reward")[0])
    if one_step:
        order, ends, terminated = None, np.ones(rows, bool), np.ones(rows, bool)
    else:
        order, ends, terminated = _episodes(table, continuing, label_case)
    actions, taken = cells.labels(table.columns["action"][0], label_case, limits.ACTIONS)
    heading = table.columns["observation"][0].name
    observed, seen = _observations(table, label_case)
    chances = _probabilities(table)
    table.release()  # before the steps, which are larger, are made

    steps, moved = np.zeros(rows, STEP), slice(None) if order is None else order
    steps["reward"] = 0 - amounts[moved] if costs else amounts[moved]  # with no negative zeros
    steps["probability"] = np.nan if chances is None else chances[moved]
    steps["observation"], steps["action"] = seen[moved], taken[moved]
    steps["next_observation"] = np.where(ends, UNKNOWN, np.roll(seen[moved], -1))
    steps["terminated"], steps["truncated"] = terminated, ends & ~terminated
    index = np.arange(rows, dtype=np.int32)
    steps["time"] = index - np.maximum.accumulate(index * np.roll(ends, 1))
    known = Alphabet.of(actions, open_ended=True)
    return Log(steps, known, observed, tuple(table.notes), costs, order, heading=heading)


def _episodes(table: Table, continuing: bool, label_case: str | None) -> tuple[Any, Array, Array]:
    """The order of the rows; and, in that order, where an episode ends, and where it terminates."""
    terminated, truncated = (
        cells.flags(table.columns[role][0])
        if role in table.columns
        else np.zeros(sum(table.files), bool)
        for role in ("terminated", "truncated")
    )
    if continuing and terminated.any():
        cause = "an episode ends here, but a continuing log has no ends"
        raise table.columns["terminated"][0].error(int(terminated.argmax()), cause)
    order, last = _arranged(table, terminated | truncated, label_case)
    if order is not None:
        terminated, truncated = terminated[order], truncated[order]
    if not continuing and "terminated" not in table.columns:
        terminated = last & ~truncated
    return order, last | terminated | truncated, terminated


def _observations(table: Table, label_case: str | None) -> tuple[Any, Array]:
    """The distinct observations, as labels and as columns, and each row's index among them."""
    given = table.columns["observation"]
    found = [cells.labels(column, label_case, limits.OBSERVATIONS) for column in given]
    own = [Alphabet.of(values, open_ended=True) for values, _ in found]
    if len(given) == 1:
        return own[0], found[0][1]
    columns = tuple(map(Column, (column.name for column in given), own))
    rows = np.stack([indices for _, indices in found], axis=1, dtype=float)
    return ObservationTable(columns, rows).distinct() or (None, rows)


def _probabilities(table: Table) -> Array | None:
    if "probability" not in table.columns or table.columns["probability"][0].is_empty():
        return None
    (column,) = table.columns["probability"]
    chances = cells.numbers(column)
    for row in np.flatnonzero((chances <= 0) | (chances > 1 + 1e-9))[:1]:
        cause = "the probability of an action that was taken is above 0 and at most 1"
        raise column.error(row, f"{cause}, not {chances[row]:g}")
    return chances


def _arranged(table: Table, ends: Array, label_case: str | None) -> tuple[Array | None, Array]:
    """The rows in order, or None if they are so already, and which then is its group's last."""
    file = np.repeat(np.arange(len(table.files), dtype=np.int32), table.files)
    episode, step, counted = file, np.arange(len(ends), dtype=np.int32), False
    if "episode" in table.columns:
        episode = cells.episode_keys(table.columns["episode"][0], label_case)
    if "step" in table.columns:
        step, are_times = cells.order_keys(table.columns["step"][0])
        counted = not are_times
    order, within, strides = _sorted(episode, step)
    repeats = counted & within & (strides == 0)
    crossings = within & (np.diff(file if order is None else file[order]) != 0)
    if "episode" not in table.columns and repeats.any():  # the count starts again after each end
        order, within, strides = _sorted(np.cumsum(ends) - ends + file, step)
    elif (repeats & crossings).any():
        table.notes.append("the files repeat each other's steps, so each has its own episode ids")
        ranks = np.unique(episode, return_inverse=True)[1]
        order, within, strides = _sorted(ranks + np.int64(len(ends)) * file, step)
    elif crossings.any():
        table.notes.append("an episode id that is in several files was taken as one episode")
    if counted:
        (column,) = table.columns["step"]
        rows = range(len(ends)) if order is None else order
        for at in np.flatnonzero(within & (strides == 0))[:1]:
            other = column.place(rows[at]).removeprefix(f"{table.source}, ")
            raise column.error(
                rows[at + 1],
                f"this step is also on {other}, in the same episode; is a row repeated, or the "
                "episode column missing? If each row is a decision of its own, give --one-step",
            )
        gaps = np.flatnonzero(within & (strides != 1))
        if 0 < len(gaps) < 0.2 * within.sum():
            where = f"{len(gaps)} places, first at {column.place(rows[gaps[0] + 1])}"
            table.notes.append(f"the steps skip in {where}; rows are taken as consecutive")
    return order, np.r_[~within, True]


def _sorted(episode: Array, step: Array) -> tuple[Array | None, Array, Array]:
    """The order and, for each two neighbours in it, if they share an episode, and their stride."""
    order, within = None, episode[1:] == episode[:-1]
    if (episode[1:] < episode[:-1]).any() or (within & (step[1:] < step[:-1])).any():
        order = np.lexsort((step, episode))
        within, step = np.diff(episode[order]) == 0, step[order]
    return order, within, np.diff(step)
