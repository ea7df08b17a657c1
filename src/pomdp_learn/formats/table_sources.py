"""Reads the columns of a log from files or from memory."""

import gzip
import io
import json
import os
import re
import zlib
from array import array
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from pomdp_learn.core import limits
from pomdp_learn.core.archive import open_input
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.formats.delimited import from_rows, read_delimited
from pomdp_learn.formats.roles import TITLE_LINES, Header, Wanted, find_header
from pomdp_learn.formats.table import Block, Table, file_names, stacked, table_of

_KEYS = 2 * limits.ROW_CELLS
_OTHER_ARCHIVES = ".zip", ".bz2", ".xz", ".zst", ".7z", ".tar", ".tgz"
_OTHER_TABLES = ".feather", ".arrow", ".orc", ".pkl", ".pickle", ".npy", ".npz", ".h5", ".hdf5"


def read_blocks(source: Any, wanted: Wanted) -> dict[str, Iterator[Block]]:
    """The rows of each of a log's files, by its name."""
    paths = file_names(source)
    if paths is None:
        return {"the log": iter([_from_memory("the log", source, wanted)])}
    paths = [paths] if isinstance(paths, str) else paths
    if not paths:
        raise PomdpError("the log is empty")
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise PomdpError("one of the log's files is given twice")
    return {path: _from_path(path, wanted) for path in paths}


def read_table(source: Any, wanted: Wanted) -> Table:
    files = read_blocks(source, wanted)
    paths, tables = list(files), [stacked(path, map(table_of, files[path])) for path in files]
    if len(tables) == 1:
        return tables[0]
    forms = [(set(t.columns), t.observed[0][0].separator == ";") for t in tables]
    for path, form in zip(paths, forms, strict=True):
        if form != forms[0]:
            differing = ", ".join(sorted(form[0] ^ forms[0][0])) or "semicolons"
            raise PomdpError(f"{paths[0]} and {path} must be alike, but only one has {differing}")
    whole = stacked("the log", tables)
    whole.files = [table.files[0] for table in tables]
    return whole


def _from_path(name: str, wanted: Wanted) -> Iterator[Block]:
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if Path(name).is_dir():
        yield from _from_parquet(name, wanted)
        return
    with open_input(name, limits.LOG_FILE_BYTES) as stored:
        try:
            if suffix in (".parquet", ".pq"):
                yield from _from_parquet(name, wanted)
            elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
                yield _from_workbook(name, stored, wanted)
            elif suffix in _OTHER_ARCHIVES:
                raise PomdpError(f"{name}: unpack the log, or compress it with gzip")
            elif suffix in _OTHER_TABLES:
                raise PomdpError(f"{name}: {suffix} logs are not read; save it as Parquet or CSV")
            else:
                file: Any = stored
                if name.lower().endswith(".gz"):
                    file, most = gzip.GzipFile(fileobj=stored), limits.LOG_FILE_BYTES
                    limits.check_limit(f"unpacked bytes in {name}", file.seek(most + 1), most)
                    file.rewind()
                read = _from_json if suffix in (".jsonl", ".ndjson", ".json") else read_delimited
                yield from read(name, io.TextIOWrapper(file, "utf-8-sig", newline=""), wanted)
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 20, 0) : error.end]
            raise PomdpError(f"{name}: not UTF-8 text (at {near!r}); save it as UTF-8") from None
        except (OSError, EOFError, zlib.error) as error:
            raise PomdpError(f"{name}: cannot be read ({error})") from None


def _from_parquet(name: str, wanted: Wanted) -> Iterator[Block]:
    from pyarrow import ArrowException, dataset

    try:
        stored = dataset.dataset(Path(name).resolve(), partitioning="hive")
        limits.check_limit(f"rows in {name}", stored.count_rows(), limits.LOG_ROWS)
        header = Header(name, stored.schema.names, wanted)
        if len(stored.files) > 1 and "step" not in header.roles:
            header.notes.append("with no step column, rows are in the order of their files' names")
        used = {at: header.cells[at] for at in header.used}
        for file in sorted(stored.get_fragments(), key=lambda file: _numbers_in_order(file.path)):
            cells = file.to_table(stored.schema, list(used.values()))
            cells.validate(full=True)
            own = Header(file.path, header.cells, wanted) if len(stored.files) > 1 else header
            own.notes = header.notes
            yield Block(own, {at: cells[key] for at, key in used.items()})
    except (ArrowException, OSError) as error:
        raise PomdpError(f"{name}: not a Parquet file, or a folder of them ({error})") from None


def _numbers_in_order(path: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _from_workbook(name: str, file: IO[bytes], wanted: Wanted) -> Block:
    """The first sheet that has the needed columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    errors = []
    try:
        book = CalamineWorkbook.from_filelike(file)
        for sheet in book.sheet_names:
            cells = book.get_sheet_by_name(sheet, load_merged_cells=False)
            found = cells.to_python(skip_empty_area=False)
            rows = [(line, list(map(_as_shown, row))) for line, row in enumerate(found, 1)]
            top = ((line, "", row) for line, row in rows[:TITLE_LINES])
            try:
                header = find_header(f"{name}, sheet {sheet!r}", top, wanted)
            except PomdpError as error:
                errors.append(str(error))
                continue
            if others := [other for other in book.sheet_names if other != sheet]:
                header.notes.append(f"sheets not used: {', '.join(others)}")
            return from_rows(header, rows[header.line :])
    except CalamineError as error:
        errors = [f"{name}: not a readable workbook ({error})"]
    raise PomdpError(". ".join(errors[:3]))


def _as_shown(cell: Any) -> Any:
    """A workbook stores 3 as 3.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell


def _from_json(name: str, text: IO[str], wanted: Wanted) -> Iterator[Block]:
    """Arrow's own reader would turn labels into times, and refuse a column of mixed types."""

    def parsed(line: int, content: str) -> Any:
        try:
            return json.loads(content)
        except (ValueError, RecursionError) as error:
            where = f"{name}, line {line + getattr(error, 'lineno', 1) - 1}"
            raise PomdpError(f"{where}: not JSON ({getattr(error, 'msg', error)})") from None

    filled = ((line, row.rstrip()) for line, row in enumerate(text, 1) if row.strip())
    head = list(islice(filled, 2)) or [(1, "[]")]
    if len(head) == 1 or re.match(r"\s*(\[|{$)", head[0][1]):  # one document: rows, or columns
        whole = parsed(head[0][0], "\n".join(row for _, row in head) + "\n" + text.read())
        parts = whole.values() if isinstance(whole, dict) else [whole]
        is_table = all(isinstance(part, list | dict) for part in parts)
        yield _from_memory(name, whole if is_table else [whole], wanted)
        return
    lines = array("q")

    def records() -> Iterator[Any]:
        for line, row in chain(head, filled):
            lines.append(line)
            yield parsed(line, row)

    yield _from_memory(name, _transposed(name, records()), wanted, lines)


def _transposed(name: str, records: Iterable[Any]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            cause = f"expected an object, with a key for each role, not {type(record).__name__}"
            raise PomdpError(f"{name}, row {row + 1}: {cause}")
        if not record.keys() <= columns.keys():
            limits.check_limit(f"distinct keys in {name}", len(columns | dict(record)), _KEYS)
            columns |= {key: [None] * row for key in record if key not in columns}
        for key, cells in columns.items():
            cells.append(record.get(key))
    if not columns:
        raise PomdpError(f"{name}: the log is empty")
    return columns


def _from_memory(name: str, source: Any, wanted: Wanted, lines: Any = ()) -> Block:
    if isinstance(source, list | tuple):
        source = _transposed(name, source)
    elif hasattr(source, "collect_schema"):  # Polars, whose frames may be lazy
        source = source.lazy().collect()
    elif hasattr(source, "reset_index"):  # pandas, whose index may hold columns
        levels = [key for key in source.index.names if key is not None and key not in source]
        source = source.reset_index(levels) if levels else source
    if not (isinstance(source, Mapping) or hasattr(source, "columns")):
        kind = type(source).__name__
        raise PomdpError(f"a log is one or more paths, a data frame or a dict, not {kind}")
    keys = (
        source if isinstance(source, Mapping) else getattr(source, "column_names", source.columns)
    )
    header, row_labels = Header(name, keys, wanted), None
    columns = {at: source[header.cells[at]] for at in header.used}
    for at, cells in list(columns.items()):
        if at in header.unread and (
            isinstance(cells, str | set | Mapping)
            or not hasattr(cells, "__len__")
            or getattr(cells, "ndim", 1) != 1
        ):
            del columns[at]
        elif isinstance(cells, Mapping):  # by row label, as a data frame's to_dict gives
            row_labels = row_labels or list(cells)
            columns[at] = list(
                map(cells.get, row_labels if len(cells) == len(row_labels) else cells)
            )
        elif isinstance(cells, str | set) or not hasattr(cells, "__len__"):
            raise PomdpError(f"{name}: the column {header.names[at]!r} must be a list of cells")
    return Block(header, columns, lines)
