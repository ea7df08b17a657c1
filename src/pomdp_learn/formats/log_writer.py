"""Writes logs in the form that `read_log` reads."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pomdp_learn.core.archive import PathLike, replacing
from pomdp_learn.core.errors import unknown
from pomdp_learn.data.experience import Log, episode_numbers
from pomdp_learn.formats.spreadsheets import write_csv
from pomdp_learn.formats.table_sources import optional_module

_SUFFIXES = ".csv", ".tsv", ".jsonl", ".parquet"
_ROWS_AT_ONCE = 100_000


def write_log(log: Log, path: PathLike) -> None:
    """The format follows the file's suffix."""
    suffix, steps = Path(path).suffix.lower(), log.steps
    if suffix not in _SUFFIXES:
        raise unknown("log format", suffix, _SUFFIXES)
    columns = {
        "episode": episode_numbers(steps),
        "step": steps["time"],
        "observation": np.array(log.observations.names, object)[steps["observation"]],
        "action": np.array(log.actions.names, object)[steps["action"]],
        "reward": steps["reward"],
        "probability": steps["probability"],
        "terminated": steps["terminated"].astype(np.int8),
        "truncated": steps["truncated"].astype(np.int8),
    }
    if np.isnan(steps["probability"]).any():
        del columns["probability"]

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
            table = optional_module("pyarrow", "parquet").table(columns)
            optional_module("pyarrow.parquet", "parquet").write_table(table, file)
