"""Keeping ids, addresses and free text out of what is learned, when a pattern has offered them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.data.columns import ObservationTable
from pomdp_learn.data.experience import Log, episode_numbers
from pomdp_learn.formats.roles import LABEL, header_key

_FEW = 16  # so few labels are categories, however short the log


def without_identifiers(log: Log, given: Mapping[str, Sequence[str]]) -> Log:
    """The log with one stand-in for all the labels of each column that identifies its rows or its
    episodes. They say nothing of a new one, and a policy that read them would have to list them.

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
    columns = tuple(c.unlisted() if at in found else c for at, c in enumerate(table.columns))
    table.cells[:, found] = 0
    names = ", ".join(table.names[at] for at in found[:20])
    note = f"columns of near-unique labels, such as ids, which were not learned from: {names}"
    blanked = log.with_table(ObservationTable(columns, table.cells))
    return replace(blanked, notes=(*log.notes, note))


def _identifies(cells: Array, episodes: Array) -> bool:
    """Whether most of the labels that an episode shows are shown by no other, and hardly change or
    hardly recur within it."""
    filled = ~np.isnan(cells)
    labels, episodes = cells[filled].astype(np.int64), episodes[filled]
    distinct, pairs = len(np.unique(labels)), len(grouped(labels, episodes)[1])
    is_fixed = pairs < 2 * len(np.unique(episodes))
    return 2 * distinct > (pairs if is_fixed else len(labels))
