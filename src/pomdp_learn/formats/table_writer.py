"""Writes a table as CSV, JSON or Parquet."""

import errno
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pomdp_learn.core.archive import PathLike, check_not_input, replacing
from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.data.alphabet import plain
from pomdp_learn.formats.spreadsheets import write_csv
from pomdp_learn.formats.table import file_names

_SUFFIXES = ".csv", ".tsv", ".jsonl", ".json", ".parquet"
_CELLS_AT_ONCE = 500_000


def check_table_path(path: PathLike, log: Any = None) -> str:
    """The suffix of a path that a table can be written to, which is no part of the input `log`."""
    target, suffix = Path(path).resolve(), Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise unknown("table format", suffix, _SUFFIXES)
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    names = file_names(log) or ()
    for name in map(Path, [names] if isinstance(names, str) else names):
        check_not_input(path, name)
        if suffix == ".parquet" and name.resolve() in target.parents:
            raise PomdpError(f"{path} would join the input {name}: choose another folder")
    return suffix


def write_table(table: Any, path: PathLike, separator: str = ",") -> None:
    """Write an Arrow table in the format of the `path`'s suffix. `separator` is that of a .csv."""
    suffix = check_table_path(path)
    if suffix in (".csv", ".tsv"):
        rows = _rows(table, as_text=True)
        write_csv(path, table.column_names, rows, separator if suffix == ".csv" else "\t")
        return
    with replacing(path) as file:
        if suffix == ".parquet":
            from pyarrow import parquet

            parquet.write_table(_for_parquet(table), file)
            return
        is_array = suffix == ".json"
        file.write(b"[\n" * is_array)
        for at, record in enumerate(records(table), 1):
            file.write(f"{json.dumps(record)}{',' * (is_array and at < len(table))}\n".encode())
        file.write(b"]\n" * is_array)


def records(table: Any) -> Iterator[dict[str, Any]]:
    """An Arrow table's rows, in what JSON can hold."""
    names = table.column_names
    return (dict(zip(names, row, strict=True)) for row in _rows(table, as_text=False))


def _for_parquet(table: Any) -> Any:
    """Parquet has no empty object, so a column with one is written as JSON text."""
    for at, field in enumerate(table.schema):
        if "struct<>" in str(field.type):
            table = table.set_column(at, field.name, [_cells(table.column(at), as_text=True)])
    return table


def _rows(table: Any, as_text: bool) -> Iterator[tuple[Any, ...]]:
    """`as_text` spells out lists and dicts, for a format that has none."""
    for batch in table.to_batches(1 + _CELLS_AT_ONCE // table.num_columns):
        yield from zip(*(_cells(column, as_text) for column in batch.columns), strict=True)


def _cells(column: Any, as_text: bool) -> list[Any]:
    import pyarrow as pa

    cells, kind = column.to_pylist(), column.type
    if pa.types.is_integer(kind) or str(kind) in ("string", "large_string", "bool"):
        return cells
    if pa.types.is_floating(kind) and np.isfinite(column.to_numpy(zero_copy_only=False)).all():
        return cells
    cells = list(map(_for_json, cells))
    if as_text and pa.types.is_nested(kind):
        return [None if cell is None else json.dumps(cell) for cell in cells]
    return cells


def _for_json(cell: Any) -> Any:
    """JSON has no NaN, no infinity and no times."""
    if isinstance(cell, dict):
        return {key: _for_json(item) for key, item in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(_for_json, cell))
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    return plain(cell)
