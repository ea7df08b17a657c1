"""Keeping ids, addresses and free text out of what is learned, when a pattern has offered them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.data.columns import ObservationTable
from pomdp_learn.data.experience import Log, episode_numbers
from pomdp_learn.formats.roles import LABEL, header_key

_FEW = 16  # so few labels are categories, however short the log
_LEAST_USES = 4


def without_identifiers(log: Log, given: Mapping[str, Sequence[str]]) -> Log:
    """The log without each column that identifies its rows or its episodes. Such labels say nothing
    of a new one, and a policy that read them would have to list them.

    `given` has the user's columns for each role. One that is named outright is kept.
    """
    offered = [part for name in given.get("observation", ()) for part in name.split(",")]
    patterns = [name for name in offered if "*" in name or "?" in name]
    if not patterns:
        return log
    named = {header_key(name) for name in {*offered, *given.get(LABEL, ())} - {*patterns}}
    table, rows, episodes = log.table, log.steps["observation"], episode_numbers(log.steps)
    found = [
        at
        for at, column in enumerate(table.columns)
        if len(column.labels or ()) > _FEW
        and header_key(column.name) not in named
        and _identifies(table.cells[rows, at], episodes)
    ]
    if not found:
        return log
    names = [table.names[at] for at in found]
    note = "columns of near-unique labels, such as ids, which were not learned from: "
    log = replace(log, notes=(*log.notes, note + ", ".join(names[:20])))
    if len(found) == len(table.columns):
        columns = tuple(column.unlisted() for column in table.columns)
        return log.with_table(ObservationTable(columns, np.zeros_like(table.cells)))
    kept = np.setdiff1d(np.arange(len(table.columns)), found)
    roles = dict(log.reading["columns"])
    roles["observation"] = [name for name in roles["observation"] if name not in names]
    narrowed = ObservationTable(tuple(table.columns[at] for at in kept), table.cells[:, kept])
    return replace(log.with_table(narrowed), reading={**log.reading, "columns": roles})


def _identifies(cells: Array, episodes: Array) -> bool:
    """Whether a label is, on average, that of only a few episodes, or if it changes within them,
    of only a few rows."""
    filled = ~np.isnan(cells)
    labels, episodes = cells[filled].astype(np.int64), episodes[filled]
    distinct, pairs = len(np.unique(labels)), len(grouped(labels, episodes)[1])
    is_fixed = pairs < 2 * len(np.unique(episodes))
    return _LEAST_USES * distinct > (pairs if is_fixed else len(labels))
