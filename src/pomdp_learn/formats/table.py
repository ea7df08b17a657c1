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
from itertools import accumulate, chain
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import plain
from pomdp_learn.formats.nested_cells import part_name, spread
from pomdp_learn.formats.numerals import all_match, quick_numbers
from pomdp_learn.formats.roles import LABEL, Header, check_width

Columns = Mapping[str, str | Sequence[str]]
"""A role's column, for those whose headers are not the role's name."""

FEW = 32
RECURRING = 5  # rows for each distinct value, on average
"""A column with no more values than this may hold labels, even if they look like numbers."""

_FEW_TEXTS = 10_000


class Block(NamedTuple):
    """Some rows as they were found: the `cells` under each used position, and any `lines`."""

    header: Header
    cells: Mapping[int, Any]
    lines: Sequence[int] = ()


@dataclass
class CodedColumn:
    """Cells as `codes` [row] into `values`, so that a repeated value is not parsed each time.

    `values` is an Arrow array, or a list where they are of mixed types. `place` names a row, given
    its index, and `separator` is that of a delimited file. `kind` is as in `Header.kinds`.
    """

    name: str
    values: Any
    codes: Array
    place: Callable[[int], str]
    separator: str = ""
    kind: str | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def coded(self) -> "CodedColumn":
        return self

    def as_numbers(self) -> "NumberColumn | None":
        """The same cells, if Arrow can read them all as numbers or gaps."""
        if self.type == "mixed" or not (read := quick_numbers(self.values, self.separator)):
            return None
        numbers, mark = read[0][self.codes], read[1]
        return NumberColumn(self.name, numbers, mark, self.place, self.separator, self.kind)

    def at(self, rows: Array) -> "CodedColumn":
        """Only these rows, and only the values that they have."""
        if len(rows) == len(self):
            return self
        kept, codes = np.unique(self.codes[rows], return_inverse=True)
        is_list = self.type == "mixed"
        values = [self.values[at] for at in kept.tolist()] if is_list else self.values.take(kept)
        return replace(self, values=values, codes=codes, place=lambda row: self.place(rows[row]))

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
        column = self
        # Few texts are quick to merge below, and an Arrow array of them would load pandas.
        is_few = isinstance(self.values, list) and len(self.values) < _FEW_TEXTS
        if not (is_few and all(type(value) is str for value in self.values)):
            values, codes = _encoded(self.values)
            column = replace(self, values=as_list(values), codes=codes[self.codes])
        code_of: dict[Any, int] = {}
        merged = [code_of.setdefault(value, len(code_of)) for value in column.convert(_built_in)]
        return replace(self, values=list(code_of), codes=np.array(merged, np.int32)[column.codes])

    def numbered(self) -> Array:
        """[row]: a number that equal cells share, whatever they hold."""
        codes = _encoded(self.values)[1]
        return codes[self.codes]

    def first(self) -> Any:
        return replace(self, values=self.values[:1], codes=np.zeros(1, int)).listed().values[0]

    def is_empty(self) -> bool:
        return self.first() in ("", None) and set(self.listed().values) <= {"", None}

    def matches(self, pattern: str) -> bool:
        """Whether every cell is text that fits a regular expression, but for outer spaces."""
        is_text = self.type in ("string", "large_string") and not self.values.null_count
        return is_text and all_match(self.values, pattern)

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
class NumberColumn:
    """Cells that are `numbers` [row] or NaN, kept without their text, which is far larger.

    `mark` is the decimal mark that they were written with, if any. The rest is as in CodedColumn.
    """

    name: str
    numbers: Array
    mark: str
    place: Callable[[int], str]
    separator: str = ""
    kind: str | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def coded(self) -> CodedColumn:
        return CodedColumn(self.name, *_encoded(self.numbers), self.place, self.separator)

    def as_numbers(self) -> "NumberColumn":
        return self


Piece = CodedColumn | NumberColumn


@dataclass
class Table:
    """Each role's `columns` and their `headers`, but for the observation's, which are `observed`.

    Each of those is in pieces, one under another. `files` has the number of rows from each file.
    `unread` has, by name, the columns with no role whose values recur.
    """

    source: str
    columns: dict[str, list[CodedColumn]]
    observed: list[list[Piece]]
    headers: dict[str, list[str]]
    notes: list[str]
    files: list[int]
    unread: dict[str, CodedColumn]

    def release(self) -> None:
        """Give back the columns' memory, which Arrow would keep for itself."""
        import pyarrow as pa

        self.columns.clear()
        self.unread.clear()
        pa.default_memory_pool().release_unused()


def table_of(block: Block) -> Table:
    header, cells, lines = block
    if len(lengths := {len(own) for at, own in cells.items() if at not in header.unread}) > 1:
        cause = f"the columns differ in length, from {min(lengths)} to {max(lengths)}"
        raise PomdpError(f"{header.source}: {cause}")

    def place(row: int) -> str:
        return f"{header.source}, " + (f"line {lines[row]}" if len(lines) else f"row {row + 1}")

    def column(at: int) -> CodedColumn:
        return CodedColumn(header.names[at], *_encoded(cells[at]), place, header.separator)

    roles = {role: used for role, used in header.roles.items() if role != "observation"}
    columns = {role: list(map(column, used)) for role, used in roles.items()}
    headers = {role: [header.names[at] for at in used] for role, used in header.roles.items()}
    observed = [[piece] for piece in _observed(block, place)]
    spare = (column(at) for at in header.unread if at in cells and len(cells[at]) in lengths)
    unread = {c.name: c for c in spare if len(c.values) <= max(0.75 * len(c), FEW)}
    return Table(header.source, columns, observed, headers, header.notes, list(lengths), unread)


def _observed(block: Block, place: Callable[[int], str]) -> list[Piece]:
    """The observation's columns. Beside others, one with many numbers is read at once."""
    header, labels = block.header, block.header.wanted.labels
    parts = []
    for at in header.roles["observation"]:
        cells, name, kind = block.cells[at], header.names[at], header.kinds.get(at)
        for path, part in [((), cells)] if labels is None else spread(cells):
            stored_as = str(getattr(part, "dtype", getattr(part, "type", ""))).lower()
            is_category = stored_as.startswith(("categor", "dictionary"))
            parts.append((part_name(name, path), part, kind or (LABEL if is_category else None)))
        check_width(len(parts))

    def piece(name: str, cells: Any, kind: str | None) -> Piece:
        if len(parts) > 1 and labels is not None and name not in labels and kind != LABEL:
            cells, separator = as_arrow(cells), header.separator
            if _are_varied(cells) and (read := quick_numbers(cells, separator)):
                return NumberColumn(name, *read, place, separator, kind)
        return CodedColumn(name, *_encoded(cells), place, header.separator, kind)

    return [piece(*part) for part in parts]


def _are_varied(cells: Any) -> bool:
    """Whether an Arrow array holds numbers, or text that seems to have more than a few values."""
    if isinstance(cells, list):
        return False
    return str(cells.type) not in ("string", "large_string") or len(cells[:256].unique()) > FEW


def stacked(source: str, tables: Iterable[Table]) -> Table:
    """Tables with the same roles and observation columns, one under another."""
    parts, rows = [], 0
    for part in filter(lambda table: sum(table.files), tables):
        limits.check_limit(f"rows in {source}", rows := rows + sum(part.files), limits.LOG_ROWS)
        parts.append(part)
    if not parts:
        raise PomdpError(f"{source}: the log has no rows")
    first = parts[0]

    def aligned(columns: list[Any], own: list[str], names: list[str], part: Table) -> list[Any]:
        """A part's `columns` for one role, in the first part's order."""
        if own == names or len(own) == len(names) == 1:
            return columns
        for name in sorted(set(own) ^ set(names))[:1]:
            raise PomdpError(
                f"{first.source} and {part.source} must be alike, but only one has {name}"
            )
        return [columns[own.index(name)] for name in names]

    columns = {}
    for role, names in first.headers.items():
        if role != "observation":
            each = (aligned(part.columns[role], part.headers[role], names, part) for part in parts)
            columns[role] = list(map(stack, zip(*each, strict=True)))
    names, *_ = each_names = [[pieces[0].name for pieces in part.observed] for part in parts]
    each = (aligned(p.observed, own, names, p) for p, own in zip(parts, each_names, strict=True))
    observed = [list(chain(*pieces)) for pieces in zip(*each, strict=True)]
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    shared = (name for name in first.unread if all(name in part.unread for part in parts))
    unread = {name: stack([part.unread[name] for part in parts]) for name in shared}
    return Table(source, columns, observed, first.headers, list(notes), [rows], unread)


def stack(parts: Sequence[Piece]) -> CodedColumn:
    """One column from pieces of it."""
    import pyarrow as pa

    pieces = [part.coded() for part in parts]
    starts, places = [0, *accumulate(map(len, pieces))], [piece.place for piece in pieces]

    def place(row: int) -> str:
        at = bisect(starts, row) - 1
        return places[at](row - starts[at])

    if len({piece.type for piece in pieces}) == 1 and pieces[0].type != "mixed":
        values = pa.chunked_array([chunk for piece in pieces for chunk in piece.values.chunks])
    else:
        values = [value for piece in pieces for value in as_list(piece.values)]
    offsets = accumulate((len(piece.values) for piece in pieces), initial=0)
    narrow = np.min_scalar_type(len(values))
    codes = [piece.codes.astype(narrow) + next(offsets) for piece in pieces]
    return replace(pieces[0], values=values, codes=np.concatenate(codes), place=place)


def file_names(source: Any) -> str | list[str] | None:
    """The path or paths that a log was given as, or None for one in memory."""
    if isinstance(source, list | tuple) and all(isinstance(s, str | os.PathLike) for s in source):
        return list(map(str, source))
    return str(source) if isinstance(source, str | os.PathLike) else None


def as_arrow(cells: Any) -> Any:
    """A list, or an Arrow, NumPy, pandas or Polars array, as Arrow's; a list if types are mixed."""
    import pyarrow as pa

    if hasattr(cells, "to_arrow"):  # Polars would give Python objects as their addresses
        cells = list(cells) if "Object" in str(cells.dtype) else cells.to_arrow()
    with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):  # else cell by cell
        if not isinstance(cells, pa.Array | pa.ChunkedArray):
            if getattr(getattr(cells, "dtype", None), "kind", "O") in "OSU":
                cells = as_list(cells)
                types = set(map(type, cells)) - {NoneType}
                is_number = all(issubclass(kind, int | float | np.number) for kind in types)
                if not (types in ({str}, {bool}, {timedelta}) or (is_number and bool not in types)):
                    return cells  # Arrow would force them into one type
            cells = pa.array(cells)
        if pa.types.is_dictionary(cells.type):  # whose categories need not all occur
            cells = cells.cast(cells.type.value_type)
        return cells
    return as_list(cells)


def _encoded(cells: Any) -> tuple[Any, Array]:
    """The values among some cells, and each cell's code."""
    import pyarrow as pa

    if not isinstance(cells := as_arrow(cells), list):
        with suppress(pa.ArrowException):
            whole = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
            coded = whole.dictionary_encode("encode")
            codes = np.from_dlpack(coded.indices).astype(np.min_scalar_type(len(coded.dictionary)))
            return pa.chunked_array([coded.dictionary]), codes
    return as_list(cells), np.arange(len(cells))


def as_list(cells: Any) -> list[Any]:
    how = next((how for how in ("to_pylist", "tolist") if hasattr(cells, how)), None)
    return getattr(cells, how)() if how else list(cells)


def _built_in(cell: Any) -> Any:
    try:
        return plain(cell)
    except PomdpError:
        if str(cell) in ("nan", "NaN", "NaT", "<NA>"):
            return None
        raise ValueError(f"expected text or a finite number, found {cell!r:.80}") from None
