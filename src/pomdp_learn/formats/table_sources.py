"""Reads the columns of a log from a file or from memory."""

import csv
import importlib
import io
import json
import os
from array import array
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

from pomdp_learn.core import limits
from pomdp_learn.core.archive import open_input
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.formats.table import ROLES, Column, Table, assign_roles, header_key, ignored_note

Wanted = dict[str, list[str]]

_SEPARATORS = ",;\t|"
_TITLE_LINES = 100
_ROWS_AT_ONCE = 500


def read_table(source: Any, wanted: Wanted) -> Table:
    if hasattr(source, "iterate_episodes"):
        return _from_minari(source, wanted)
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        names = list(
            source
            if isinstance(source, Mapping)
            else getattr(source, "column_names", source.columns)
        )
        return _from_columns("the log", names, source.__getitem__, wanted)
    if not isinstance(source, str | os.PathLike):
        raise PomdpError(
            f"a log is a path, a data frame or a dict of columns, not {type(source).__name__}"
        )
    name, suffix = str(source), Path(source).suffix.lower()
    if name.startswith("minari:") or Path(source).is_dir():
        return _from_minari(_open_minari(name), wanted)
    if suffix in (".xlsx", ".xls", ".ods", ".gz", ".zip"):
        raise PomdpError(f"{name}: save the log as CSV (UTF-8), JSON Lines or Parquet")
    with open_input(source, limits.LOG_FILE_BYTES) as file:
        if suffix in (".parquet", ".pq"):
            return _from_parquet(name, file, wanted)
        text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
        read = _from_json_lines if suffix in (".jsonl", ".ndjson", ".json") else _from_delimited
        try:
            return read(name, text, wanted)
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 20, 0) : error.end]
            raise PomdpError(
                f"{name}: not UTF-8 text (at {near!r}); save it as CSV UTF-8"
            ) from None


def optional_module(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise PomdpError(f"this needs the {extra} extra: pip install '.[{extra}]'") from None


def _from_delimited(name: str, text: IO[str], wanted: Wanted) -> Table:
    top = list(islice(text, _TITLE_LINES))
    skipped, separator, headers, roles = _find_header(name, top, wanted)
    reader = csv.reader(
        chain(top[skipped:], text), delimiter=separator, skipinitialspace=True, strict=True
    )
    columns, lines = {at: Column(headers[at].strip()) for at in chain(*roles.values())}, array("q")

    def rows() -> Iterator[list[str]]:
        line = skipped + 1
        try:
            for row in reader:
                if "".join(row).strip() and row != headers:
                    if len(row) > len(headers) and "".join(row[len(headers) :]).strip():
                        cause = (
                            f"{len(row)} cells under {len(headers)} headers; "
                            f"is a {separator!r} unquoted?"
                        )
                        raise PomdpError(f"{name}, line {line}: {cause}")
                    lines.append(line)
                    yield (
                        row if len(row) >= len(headers) else row + [""] * (len(headers) - len(row))
                    )
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            raise PomdpError(
                f"{name}, line {line}: a quote is misplaced or not closed ({error})"
            ) from None

    remaining = rows()
    while chunk := list(islice(remaining, _ROWS_AT_ONCE)):
        for at, column in columns.items():
            column.extend(map(itemgetter(at), chunk))
    by_role = {role: [columns[at] for at in positions] for role, positions in roles.items()}
    return Table(
        name,
        by_role,
        lambda row: f"line {lines[row]}",
        separator,
        ignored_note(headers, roles),
    )


def _find_header(
    name: str, lines: list[str], wanted: Wanted
) -> tuple[int, str, list[str], dict[str, list[int]]]:
    """The first line that holds the needed columns under some separator; titles may precede it."""
    expected = {*ROLES, *map(header_key, chain(*wanted.values()))}
    nearest, complaint = (-1, 0), f"{name}: the file is empty"
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise PomdpError(f"{name}: not UTF-8 text; save it as CSV UTF-8")
        for separator in _SEPARATORS if line.strip() else "":
            headers = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
            try:
                return number, separator, headers, assign_roles(headers, wanted)
            except PomdpError as error:
                likeness = len(expected & set(map(header_key, headers))), sum(map(bool, headers))
                if likeness > nearest:
                    nearest, complaint = likeness, f"{name}, line {number}: {error}"
    raise PomdpError(complaint)


def _from_json_lines(name: str, text: IO[str], wanted: Wanted) -> Table:
    columns: dict[str, Column] = {}
    lines = array("q")
    for number, line in enumerate(text, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise PomdpError(
                f"{name}, line {number}: not one JSON object ({getattr(error, 'msg', error)})"
            ) from None
        if not isinstance(record, dict):
            raise PomdpError(f"{name}, line {number}: expected one JSON object on each line")
        for key in record:
            if key not in columns:
                columns[key] = Column(key)
                columns[key].extend([None] * len(lines))
        for key, column in columns.items():
            column.extend([_hashable(record.get(key))])
        limits.check_limit(f"distinct keys in {name}", len(columns), 1000)
        lines.append(number)
    if not lines:
        raise PomdpError(f"{name}: the file is empty")
    roles, listed = _roles_in(name, list(columns), wanted), list(columns.values())
    by_role = {role: [listed[at] for at in positions] for role, positions in roles.items()}
    return Table(
        name, by_role, lambda row: f"line {lines[row]}", notes=ignored_note(list(columns), roles)
    )


def _from_parquet(name: str, file: IO[bytes], wanted: Wanted) -> Table:
    arrow, parquet = (
        optional_module("pyarrow", "parquet"),
        optional_module("pyarrow.parquet", "parquet"),
    )
    try:
        stored = parquet.ParquetFile(file)
        limits.check_limit(f"rows in {name}", stored.metadata.num_rows, limits.LOG_ROWS)
        return _from_columns(
            name, stored.schema_arrow.names, lambda key: stored.read([key])[key], wanted
        )
    except (arrow.ArrowException, OSError) as error:
        raise PomdpError(f"{name}: not a readable Parquet file ({error})") from None


def _from_columns(name: str, headers: Sequence[Any], cells_of: Any, wanted: Wanted) -> Table:
    roles = _roles_in(name, headers, wanted)
    columns, lengths = {at: Column(str(headers[at])) for at in chain(*roles.values())}, set()
    row_labels: list[Any] = []
    for at, column in columns.items():
        cells = cells_of(headers[at])
        if isinstance(cells, Mapping):  # by row label, as a data frame's to_dict gives
            row_labels = row_labels or list(cells)
            cells = (
                [cells.get(label) for label in row_labels]
                if len(cells) == len(row_labels)
                else list(cells.values())
            )
        if isinstance(cells, str | set) or not hasattr(cells, "__len__"):
            raise PomdpError(f"{name}: the column {column.name!r} must be a list of cells")
        listing = next((how for how in ("to_pylist", "tolist") if hasattr(cells, how)), None)
        column.extend(map(_hashable, getattr(cells, listing)() if listing else cells))
        lengths.add(len(cells))
    if len(lengths) > 1:
        raise PomdpError(
            f"{name}: the columns differ in length, from {min(lengths)} to {max(lengths)}"
        )
    by_role = {role: [columns[at] for at in positions] for role, positions in roles.items()}
    return Table(name, by_role, lambda row: f"row {row + 1}", notes=ignored_note(headers, roles))


def _open_minari(name: str) -> Any:
    minari = optional_module("minari", "minari")
    try:
        if name.startswith("minari:"):
            return minari.load_dataset(name.removeprefix("minari:"))
        return minari.MinariDataset(Path(name, "data") if Path(name, "data").is_dir() else name)
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise PomdpError(f"{name}: not a Minari data set on this machine ({error})") from None


def _from_minari(dataset: Any, wanted: Wanted) -> Table:
    def cells(buffer: Any) -> list[Any]:
        if isinstance(buffer, tuple):
            return list(zip(*map(cells, buffer), strict=True))
        if isinstance(buffer, dict) or buffer.dtype.kind == "f":
            raise PomdpError("the Minari data set's actions and observations must be discrete")
        return buffer.tolist()

    roles = "episode", "observation", "action", "reward", "terminated", "truncated"
    columns: dict[str, list[Any]] = {role: [] for role in roles}
    for episode in dataset.iterate_episodes():
        chosen = cells(episode.observations)[:-1], cells(episode.actions)
        outcomes = (
            part.tolist() for part in (episode.rewards, episode.terminations, episode.truncations)
        )
        for column, part in zip(
            columns.values(), ([episode.id] * len(episode), *chosen, *outcomes), strict=True
        ):
            column.extend(part)
    return _from_columns("the Minari data set", roles, columns.__getitem__, wanted)


def _roles_in(name: str, headers: Sequence[Any], wanted: Wanted) -> dict[str, list[int]]:
    try:
        return assign_roles(headers, wanted)
    except PomdpError as error:
        raise PomdpError(f"{name}: {error}") from None


def _hashable(cell: Any) -> Any:
    if type(cell) in (str, int, float):
        return cell
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, dict | set):
        return frozenset(map(str, cell))
    return tuple(map(_hashable, cell)) if isinstance(cell, list | tuple) else cell
