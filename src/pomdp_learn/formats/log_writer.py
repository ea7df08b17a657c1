"""Writes logs in the form that `read_log` reads."""

import json
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.arrays import Array
from pomdp_learn.data.columns import Column
from pomdp_learn.data.experience import Log, episode_numbers
from pomdp_learn.formats.cells import rough_number
from pomdp_learn.formats.numerals import is_gap
from pomdp_learn.formats.roles import LABEL, NUMBER
from pomdp_learn.formats.table_writer import check_table_path, write_table

_MOST_JOINED = 8  # columns, beyond which a joint label is of no use to a reader


def write_log(log: Log, path: PathLike) -> None:
    """Save a log as a table, with one row a step.

    Args:
        log: The steps. Each of an observation's columns is written as `observation:NAME`, or as
            `label:NAME` or `number:NAME` where its values would leave that in doubt.
        path: A .csv, .tsv, .jsonl, .json or .parquet file, whose suffix gives the format.
    """
    import pyarrow as pa

    check_table_path(path)
    steps = log.steps
    columns = {
        "episode": episode_numbers(steps),
        "step": steps["time"],
        **_observations(log),
        "action": _named(log.actions.names, steps["action"]),
        **({"cost": 0 - steps["reward"]} if log.costs else {"reward": steps["reward"]}),
        "probability": steps["probability"],
        "terminated": steps["terminated"].astype(np.int8),
        "truncated": steps["truncated"].astype(np.int8),
    }
    if np.isnan(steps["probability"]).any():
        del columns["probability"]
    if log.groups is not None:
        columns["decision_group"] = log.in_step_order(log.groups)
    if log.masks is not None:
        allowed = [json.dumps(list(compress(log.actions.names, row))) for row in log.masks]
        columns["allowed"] = _named(allowed, steps["mask"])
    write_table(pa.table(columns), path)


def _observations(log: Log) -> dict[str, Any]:
    import pyarrow as pa

    rows = log.steps["observation"]
    if log.columns is None:
        return {"observation": _named(log.observations.names, rows)}
    table, written = log.table, {}
    are_labels = all(column.labels for column in log.columns) and not np.isnan(table.cells).any()
    if are_labels and 1 < len(log.columns) <= _MOST_JOINED:
        joint = zip(*map(table.written, range(len(log.columns))), strict=True)
        written["observation"] = _named(list(map("|".join, joint)), rows)
    for at, column in enumerate(log.columns):
        cells = pa.array(table.cells[rows, at], from_pandas=True)
        if column.labels:
            cells = pa.array(column.labels.names).take(cells.cast("int32"))
        written[f"{_tag(column, len(log.columns) == 1)}:{column.name}"] = cells
    return written


def _tag(column: Column, alone: bool) -> str:
    if column.labels is None:
        return NUMBER if alone else "observation"
    names = column.labels.names
    in_doubt = any(
        is_gap(name) or name[0] in "[({" or rough_number(name) >= -np.inf for name in names
    )
    return LABEL if in_doubt else "observation"


def _named(names: Sequence[str], indices: Array) -> Any:
    import pyarrow as pa

    return pa.array(names, pa.string()).take(np.ascontiguousarray(indices))
