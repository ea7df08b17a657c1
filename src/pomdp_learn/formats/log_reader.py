"""Turns a table with one row a step into experience. docs/formats.md gives the rules."""

from typing import Any

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, check_choice
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet, name_of
from pomdp_learn.data.experience import STEP, Log
from pomdp_learn.formats import cells
from pomdp_learn.formats.table import Column, Columns, Table, wanted_columns
from pomdp_learn.formats.table_sources import read_table


def read_log(
    source: Any,
    *,
    columns: Columns | None = None,
    continuing: bool = False,
    label_case: str | None = None,
    one_step: bool = False,
) -> Log:
    """The log in a CSV, TSV, JSON Lines or Parquet file, a Minari data set, a data frame or a dict.

    `columns` maps roles to headers. Labels that differ only in letter case are refused, unless
    `label_case` says to "keep" them apart or "merge" them.
    """
    if isinstance(source, Log):
        return source
    if label_case is not None:
        check_choice("label_case", label_case, ("keep", "merge"))
    table = read_table(source, wanted_columns(columns))
    rows = len(table.columns["action"][0].codes)
    if not rows:
        raise PomdpError(f"{table.source}: the log has no rows")
    limits.check_limit(f"rows in {table.source}", rows, limits.LOG_ROWS)
    steps = np.zeros(rows, STEP)
    actions, steps["action"] = _labels(table, "action", label_case, limits.ACTIONS)
    observations, steps["observation"] = _labels(
        table, "observation", label_case, limits.OBSERVATIONS
    )
    costs = "cost" in table.columns
    (rewards,) = table.columns["cost" if costs else "reward"]
    amounts = cells.numbers(table, rewards)[rewards.codes]
    steps["reward"] = 0 - amounts if costs else amounts
    steps["probability"] = _probabilities(table)
    for role in ("terminated", "truncated"):
        for column in table.columns.get(role, []):
            steps[role] = np.array(table.convert(column, cells.flag))[column.codes]
    if continuing and steps["terminated"].any():
        cause = "an episode ends here, but a continuing log has no ends"
        raise table.error(int(steps["terminated"].argmax()), table.columns["terminated"][0], cause)

    order, episode = _arranged(table, steps["terminated"] | steps["truncated"], label_case)
    if one_step:
        order = episode = np.arange(rows)
        steps["terminated"], steps["truncated"] = True, False
    steps = steps.take(order)
    last = np.r_[episode[1:] != episode[:-1], True]
    if not continuing and "terminated" not in table.columns:
        steps["terminated"] = last & ~steps["truncated"]
    last |= steps["terminated"] | steps["truncated"]
    steps["truncated"] = last & ~steps["terminated"]
    first = np.roll(last, 1)
    steps["time"] = np.arange(rows) - np.flatnonzero(first)[np.cumsum(first) - 1]
    steps["next_observation"] = np.where(last, UNKNOWN, np.roll(steps["observation"], -1))
    moved = order if (np.diff(order) != 1).any() else None
    return Log(steps, actions, observations, tuple(table.notes), costs, moved)


def _labels(table: Table, role: str, label_case: str | None, limit: int) -> tuple[Alphabet, Array]:
    """The role's labels and each row's index. Several columns make one label, a tuple."""
    parts = [_ranked(table, column, label_case) for column in table.columns[role]]
    values, codes = parts[0]
    if len(parts) > 1:
        distinct, codes = np.unique(
            np.stack([part[1] for part in parts], axis=1), axis=0, return_inverse=True
        )
        values = [
            tuple(part[0][at] for part, at in zip(parts, row, strict=True))
            for row in distinct.tolist()
        ]
    limits.check_limit(f"distinct {role}s in {table.source}", len(values), limit)
    return Alphabet.of(values, open_ended=True), codes.ravel()


def _ranked(table: Table, column: Column, label_case: str | None) -> tuple[list[Any], Array]:
    """A column's labels in an order that does not depend on the rows', and each row's index."""
    labels = table.convert(column, cells.label)
    if table.separator:
        labels = list(map(cells.unguarded, labels))
    keys = list(map(name_of if label_case == "keep" else cells.gist, labels))
    spelling: dict[str, Any] = {}
    for code in np.argsort(-np.bincount(column.codes), kind="stable").tolist():
        usual = spelling.setdefault(keys[code], labels[code])
        if label_case is None and usual != labels[code] and name_of(usual) != name_of(labels[code]):
            cause = (
                f"{labels[code]!r} differs from {usual!r} only in letter case or the like; "
                "correct it, or give --label-case merge or keep (in Python, label_case=)"
            )
            raise table.value_error(column, code, cause)
    rank = {key: at for at, key in enumerate(cells.natural_order(spelling))}
    return [spelling[key] for key in rank], np.array([rank[key] for key in keys])[column.codes]


def _probabilities(table: Table) -> Array | float:
    if "probability" not in table.columns:
        return np.nan
    (column,) = table.columns["probability"]
    if column.values in ([""], [None]):
        return np.nan
    chances = cells.numbers(table, column)
    for code in np.flatnonzero((chances <= 0) | (chances > 1 + 1e-9))[:1]:
        cause = (
            "the probability of an action that was taken is above 0 and at most 1, "
            f"not {column.values[code]!r}"
        )
        raise table.value_error(column, int(code), cause)
    return chances[column.codes]


def _arranged(table: Table, ends: Array, label_case: str | None) -> tuple[Array, Array]:
    """The rows in order, and the number of the group that each of them is then in."""
    episode = np.zeros(len(ends), np.int64)
    if "episode" in table.columns:
        episode = _ranked(table, table.columns["episode"][0], label_case)[1]
    if "step" not in table.columns:
        order = np.argsort(episode, kind="stable")
        return order, episode[order]
    (column,) = table.columns["step"]
    keys, are_times = cells.order_keys(table, column)
    step = keys[column.codes]
    if "episode" not in table.columns and not are_times and len(np.unique(keys)) < len(step):
        episode = np.cumsum(ends) - ends  # the count starts again after each end
    order = np.lexsort((step, episode))
    episode, strides = episode[order], np.diff(step[order])
    within = episode[1:] == episode[:-1]
    if not are_times:
        for at in np.flatnonzero(within & (strides == 0))[:1]:
            cause = (
                f"this step is also on {table.place(order[at])}, in the same episode; "
                "is a row repeated, or the episode column missing?"
            )
            raise table.error(order[at + 1], column, cause)
        gaps = np.flatnonzero(within & (strides != 1))
        if 0 < len(gaps) < 0.2 * within.sum():
            where = table.place(order[gaps[0] + 1])
            table.notes.append(
                f"the steps skip in {len(gaps)} places, first at {where}; "
                "rows are taken as consecutive"
            )
    return order, episode
