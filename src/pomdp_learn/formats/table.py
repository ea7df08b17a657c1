"""A log's columns, whatever they were read from.

PyArrow is imported where it is used, so that only reading or writing a table pays for it.
"""

import os
from bisect import bisect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import plain
from pomdp_learn.formats.roles import Header

Columns = Mapping[str, str | Sequence[str]]
"""A role's column, for those whose headers are not the role's name."""


@dataclass
class CodedColumn:
    """Cells as `codes` [row] into `values`, so that a repeated value is not parsed each time.

    `values` is an Arrow array, or a list where they are of mixed types. `place` names a row, given
    its index, and `separator` is that of a delimited file.
    """

    name: str
    values: Any
    codes: Array
    place: Callable[[int], str]
    separator: str = ""

    @property
    def type(self) -> str:
        return str(getattr(self.values, "type", "mixed"))

    def error(self, row: int, cause: str) -> PomdpError:
        return PomdpError(f"{self.place(row)}, column {self.name!r}: {cause}")

    def value_error(self, code: Any, cause: str) -> PomdpError:
        return self.error(int(np.argmax(self.codes == code)), cause)

    def convert(self, parse: Callable[[Any], Any]) -> list[Any]:
        """Each of a listed column's values, parsed. `parse` raises ValueError with the cause."""
        parsed: list[Any] = []
        try:
            parsed.extend(map(parse, self.values))
        except ValueError as error:
            raise self.value_error(len(parsed), str(error)) from None
        return parsed

    def listed(self) -> "CodedColumn":
        """The column with a list of distinct, built-in values, in which None is a missing cell."""
        values, codes = _encoded(self.values)
        column = replace(self, values=_as_list(values), codes=codes[self.codes])
        code_of: dict[Any, int] = {}
        merged = [code_of.setdefault(value, len(code_of)) for value in column.convert(_built_in)]
        return replace(self, values=list(code_of), codes=np.array(merged, np.int32)[column.codes])

    def first(self) -> Any:
        return replace(self, values=self.values[:1], codes=np.zeros(1, int)).listed().values[0]

    def is_empty(self) -> bool:
        return self.first() in ("", None) and set(self.listed().values) <= {"", None}

    def matches(self, pattern: str) -> bool:
        """Whether every cell is text that fits a regular expression, but for outer spaces."""
        import pyarrow.compute as pc

        if self.type not in ("string", "large_string") or self.values.null_count:
            return False
        return bool(pc.all(pc.match_substring_regex(self.values, f"^ *(?:{pattern}) *$")).as_py())

    def cast(self, *types: Any) -> Array | None:
        """Each row's value as Arrow reads it, through `types` in turn; None if any does not fit."""
        import pyarrow.compute as pc

        def converted(chunk: Any) -> Array:
            chunk = pc.ascii_trim_whitespace(chunk) if "string" in self.type else chunk
            return np.from_dlpack(reduce(pc.cast, types, chunk))

        if not (self.type.startswith(("mixed", "decimal")) or self.values.null_count):
            with suppress(ValueError, NotImplementedError):
                return np.concatenate(list(map(converted, self.values.chunks)))[self.codes]
        return None


@dataclass
class Table:
    """Each role's `columns`. `files` has the number of rows that came from each file."""

    source: str
    columns: dict[str, list[CodedColumn]]
    notes: list[str]
    files: list[int]

    def release(self) -> None:
        """Give back the columns' memory, which Arrow would keep for itself."""
        import pyarrow as pa

        self.columns.clear()
        pa.default_memory_pool().release_unused()


def table_of(header: Header, cells: Mapping[int, Any], lines: Sequence[int] = ()) -> Table:
    """A table from the `cells` under each used position, and their `lines` if they have any."""
    if len(lengths := set(map(len, cells.values()))) > 1:
        cause = f"the columns differ in length, from {min(lengths)} to {max(lengths)}"
        raise PomdpError(f"{header.source}: {cause}")

    def place(row: int) -> str:
        return f"{header.source}, " + (f"line {lines[row]}" if len(lines) else f"row {row + 1}")

    def column(at: int) -> CodedColumn:
        return CodedColumn(header.names[at], *_encoded(cells[at]), place, header.separator)

    columns = {role: list(map(column, used)) for role, used in header.roles.items()}
    return Table(header.source, columns, header.notes, list(lengths))


def stacked(source: str, tables: Iterable[Table]) -> Table:
    """Tables with the same roles, one under another."""
    import pyarrow as pa

    parts, rows = [], 0
    for part in filter(lambda table: sum(table.files), tables):
        limits.check_limit(f"rows in {source}", rows := rows + sum(part.files), limits.LOG_ROWS)
        parts.append(part)
    if not parts:
        raise PomdpError(f"{source}: the log has no rows")
    starts = [0, *accumulate(sum(part.files) for part in parts)]
    places = [part.columns["action"][0].place for part in parts]

    def place(row: int) -> str:
        at = bisect(starts, row) - 1
        return places[at](row - starts[at])

    def stack(*pieces: CodedColumn) -> CodedColumn:
        if len({piece.type for piece in pieces}) == 1 and pieces[0].type != "mixed":
            values = pa.chunked_array([chunk for piece in pieces for chunk in piece.values.chunks])
        else:
            values = [value for piece in pieces for value in _as_list(piece.values)]
        offsets = accumulate((len(piece.values) for piece in pieces), initial=0)
        narrow = np.min_scalar_type(len(values))
        codes = [piece.codes.astype(narrow) + next(offsets) for piece in pieces]
        return replace(pieces[0], values=values, codes=np.concatenate(codes), place=place)

    columns = {
        role: list(map(stack, *(part.columns[role] for part in parts))) for role in parts[0].columns
    }
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return Table(source, columns, list(notes), [rows])


def file_names(source: Any) -> str | list[str] | None:
    """The path or paths that a log was given as, or None for one in memory."""
    if isinstance(source, list | tuple) and all(isinstance(s, str | os.PathLike) for s in source):
        return list(map(str, source))
    return str(source) if isinstance(source, str | os.PathLike) else None


def _encoded(cells: Any) -> tuple[Any, Array]:
    """The values in a list, or in an Arrow, NumPy, pandas or Polars array, and each cell's code."""
    import pyarrow as pa

    if hasattr(cells, "to_arrow"):  # Polars would give Python objects as their addresses
        cells = list(cells) if "Object" in str(cells.dtype) else cells.to_arrow()
    with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):  # else cell by cell
        if not isinstance(cells, pa.Array | pa.ChunkedArray):
            if getattr(getattr(cells, "dtype", None), "kind", "O") in "OSU":
                cells = _as_list(cells)
                types = set(map(type, cells))
                if not (types <= {int, float} or types in ({str}, {bool}, {timedelta})):
                    return cells, np.arange(len(cells))  # Arrow would force them into one type
            cells = pa.array(cells)
        if pa.types.is_dictionary(cells.type):  # whose categories need not all occur
            cells = cells.cast(cells.type.value_type)
        whole = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        coded = whole.dictionary_encode("encode")
        codes = np.from_dlpack(coded.indices).astype(np.min_scalar_type(len(coded.dictionary)))
        return pa.chunked_array([coded.dictionary]), codes
    return _as_list(cells), np.arange(len(cells))


def _as_list(cells: Any) -> list[Any]:
    how = next((how for how in ("to_pylist", "tolist") if hasattr(cells, how)), None)
    return getattr(cells, how)() if how else list(cells)


def _built_in(cell: Any) -> Any:
    try:
        return plain(cell)
    except PomdpError:
        if str(cell) in ("nan", "NaN", "NaT", "<NA>"):
            return None
        raise ValueError(f"expected text or a finite number, found {cell!r:.80}") from None
