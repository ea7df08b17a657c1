"""Reads CSV and its relatives, a block of lines at a time."""

import csv
import io
import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, product
from typing import IO, Any

from pomdp_learn.core import limits
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.formats.roles import TITLE_LINES, Header, Wanted, find_header
from pomdp_learn.formats.table import Block

_BLOCK = 1 << 20


def read_delimited(name: str, text: IO[str], wanted: Wanted) -> Iterator[Block]:
    usual = csv.field_size_limit(limits.CELL_CHARACTERS)
    try:
        top = list(islice(text, TITLE_LINES))
        if any("\0" in line for line in top[:1]):
            raise PomdpError(f"{name}: not UTF-8 text; save it as CSV UTF-8")
        header = find_header(name, _possible_headers(top), wanted)
        done, block = header.line, "".join(top[header.line :])
        size = _BLOCK * (1 + len(header.used) // 32)  # each column of each block has a fixed cost
        while block := block + text.read(size) + text.readline():
            rows, lines = _by_arrow(header, block, done) or _by_row(header, block, text, done)
            done, block = done + lines, ""
            yield rows
    finally:
        csv.field_size_limit(usual)


def from_rows(header: Header, rows: Iterable[tuple[int, list[Any]]]) -> Block:
    """A block from rows, each with its line. Empty rows and repeated headers are passed over."""
    kept, lines, width = [], array("q"), len(header.cells)
    for line, row in rows:
        if len(row) > width and "".join(row[width:]).strip():
            raise PomdpError(
                f"{header.source}, line {line}: {len(row)} cells under {width} headers; "
                f"is a {header.separator!r} unquoted, or has the first column no header?"
            )
        if "".join(map(str, row)).strip() and row[1:] != header.cells[1:]:
            kept.append(row + [""] * (width - len(row)))
            lines.append(line)
    return Block(header, {at: [row[at] for row in kept] for at in header.used}, lines)


def _possible_headers(top: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    for start, separator in product(range(len(top)), ",;\t|"):
        reader = _reader(top[start:], separator)
        with suppress(csv.Error):
            cells = next(reader)
            yield start + reader.line_num, separator, cells


def _by_arrow(header: Header, block: str, done: int) -> tuple[Block, int] | None:
    """A block and its number of lines, if each line is one full row of data.

    Arrow cannot pad a short row or count lines, and it takes a stray quote in silence.
    """
    import pyarrow as pa
    from pyarrow import csv as arrow

    inner = rf"[^{header.separator}\r\n]"
    whole_cells = rf'(?:[^"]*+(?<!{inner})(?:"[^"\r\n]*+")++(?!{inner}))*+[^"]*+'
    if '"' in block and not re.fullmatch(whole_cells, block):
        return None
    names, data = list(map(str, range(len(header.cells)))), block.encode()
    used = {names[at]: pa.string() for at in header.used}
    try:
        cells = arrow.read_csv(
            pa.BufferReader(data),
            arrow.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow.ParseOptions(delimiter=header.separator, ignore_empty_lines=False),
            arrow.ConvertOptions(check_utf8=False, column_types=used, include_columns=list(used)),
        )
    except pa.ArrowInvalid:
        return None
    columns = {at: cells[names[at]] for at in header.used}
    lines = range(done + 1, done + 1 + len(cells))
    return None if _has_other_rows(header, columns) else (Block(header, columns, lines), len(lines))


def _has_other_rows(header: Header, cells: dict[int, Any]) -> bool:
    """Whether any row may be empty or repeat the header. One column can usually rule that out."""
    import pyarrow.compute as pc

    suspect = None
    for at, column in cells.items():
        if at > 0 or len(cells) == 1:  # a repeated header's first cell may have a byte-order mark
            name = re.escape(header.cells[at].strip())
            fits = pc.match_substring_regex(column, rf"^[\s\pZ]*(?:{name})?[\s\pZ]*$")
            suspect = fits if suspect is None else pc.and_(suspect, fits)
            if not pc.any(suspect).as_py():
                return False
    return True


def _by_row(header: Header, block: str, rest: IO[str], done: int) -> tuple[Block, int]:
    """Any other block. A quoted cell that is open at its end goes on into the `rest`."""
    lines = io.StringIO(block, newline="").readlines()
    reader, rows = _reader(chain(lines, rest), header.separator), []
    while (line := done + reader.line_num + 1) <= done + len(lines):
        try:
            rows.append((line, next(reader)))
        except csv.Error as error:
            cause = f"a quote is misplaced or not closed ({error})"
            raise PomdpError(f"{header.source}, line {line}: {cause}") from None
    return from_rows(header, rows), reader.line_num


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
