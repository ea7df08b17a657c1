"""Writes logs in the form that `read_log` reads."""

import json
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from pomdp_learn.core.archive import PathLike, replacing
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import unknown
from pomdp_learn.data.alphabet import unused_name
from pomdp_learn.data.experience import Log, episode_numbers
from pomdp_learn.formats.spreadsheets import write_csv

_SUFFIXES = ".csv", ".tsv", ".jsonl", ".parquet"
_ROWS_AT_ONCE = 100_000


def write_log(log: Log, path: PathLike) -> None:
    """Save a log as a table, with one row a step.

    Args:
        log: The steps. If an observation has several columns, each is written under its own name,
            besides their joint label.
        path: A .csv, .tsv, .jsonl or .parquet file, whose suffix gives the format.
    """
    suffix, steps = Path(path).suffix.lower(), log.steps
    if suffix not in _SUFFIXES:
        raise unknown("log format", suffix, _SUFFIXES)
    columns = _columns(log)

    def rows() -> Iterator[tuple[Any, ...]]:
        for at in range(0, len(steps), _ROWS_AT_ONCE):
            yield from zip(
                *(column[at : at + _ROWS_AT_ONCE].tolist() for column in columns.values()),
                strict=True,
            )

    if suffix in (".csv", ".tsv"):
        write_csv(path, list(columns), rows(), "," if suffix == ".csv" else "\t")
        return
    with replacing(path) as file:
        if suffix == ".jsonl":
            file.writelines(
                f"{json.dumps(dict(zip(columns, row, strict=True)))}\n".encode() for row in rows()
            )
        else:
            from pyarrow import parquet, table

            parquet.write_table(table(columns), file)


def _columns(log: Log) -> dict[str, Array]:
    steps, table, own = log.steps, log.table, {}

    def by_step(rows: Sequence[Any]) -> Array:
        return np.array(rows, object)[steps["observation"]]

    roles = {
        "episode": episode_numbers(steps),
        "step": steps["time"],
        "observation": by_step(log.observations.names),
        "action": np.array(log.actions.names, object)[steps["action"]],
        **({"cost": 0 - steps["reward"]} if log.costs else {"reward": steps["reward"]}),
        "probability": steps["probability"],
        "terminated": steps["terminated"].astype(np.int8),
        "truncated": steps["truncated"].astype(np.int8),
    }
    if np.isnan(steps["probability"]).any():
        del roles["probability"]
    if log.masks is not None:
        allowed = [json.dumps(list(compress(log.actions.names, row))) for row in log.masks]
        roles["allowed"] = np.array(allowed, object)[steps["mask"]]
    if log.columns:
        own = {column.name: by_step(table.written(at)) for at, column in enumerate(table.columns)}
    # A role gives way to a column of the same name: the reader takes `step_` for `step`.
    return {unused_name(role, own): cells for role, cells in roles.items()} | own
