"""A user's table as it was given, to be handed back with more columns."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import plain, unused_name
from pomdp_learn.data.experience import Log
from pomdp_learn.formats.minari_logs import is_minari
from pomdp_learn.formats.numerals import PADDED, all_match
from pomdp_learn.formats.roles import Wanted
from pomdp_learn.formats.spreadsheets import unguarded
from pomdp_learn.formats.table import Block, CodedColumn, as_arrow, as_list
from pomdp_learn.formats.table_sources import read_blocks
from pomdp_learn.formats.table_writer import write_table


@dataclass(frozen=True)
class OwnRows:
    """An Arrow `table`, whose columns `from_text` are as a file with that `separator` had them."""

    table: Any
    from_text: tuple[str, ...] = ()
    separator: str = ""

    def with_columns(self, more: dict[str, Any]) -> tuple["OwnRows", list[str]]:
        """With `more` columns at the end, and a note on any whose name was taken."""
        table, notes = self.table, []
        for wanted, cells in more.items():
            table = table.append_column(name := unused_name(wanted, table.column_names), cells)
            if name != wanted:
                notes.append(f"the table has its own {wanted!r}, so the new column is {name!r}")
        return replace(self, table=table), notes

    def typed(self) -> Any:
        """The table, with numbers in place of text that is plainly numbers."""
        import pyarrow as pa

        columns = zip(self.table.column_names, self.table.columns, strict=True)
        return pa.table({n: _typed(c) if n in self.from_text else c for n, c in columns})

    def write(self, path: PathLike) -> None:
        """A semicolon file stays one, as its numbers may depend on that."""
        import pyarrow as pa
        import pyarrow.compute as pc

        suffix, table = Path(path).suffix.lower(), self.table
        if suffix not in (".csv", ".tsv"):
            table = self.typed()
        elif self.separator == ";" and any(
            pc.any(pc.match_substring_regex(table[name], r"^-?[0-9.]+,[0-9]+$")).as_py()
            for name in self.from_text
        ):
            for at, field in enumerate(table.schema):
                if pa.types.is_floating(field.type):
                    cells = pc.replace_substring(table.column(at).cast("string"), ".", ",")
                    table = table.set_column(at, field.name, cells)
        write_table(table, path, ";" if self.separator == ";" else ",")


def check_is_table(source: Any) -> None:
    if isinstance(source, Log) or is_minari(source):
        raise PomdpError(
            "a table of rows is needed, such as a file or a data frame: save this log as one with "
            "write_log"
        )


def own_rows(source: Any, wanted: Wanted) -> OwnRows:
    """All the columns of a log's rows. Those of several files are matched by name.

    `wanted` finds the header as it did for the log.
    """
    import pyarrow as pa

    blocks = list(chain(*read_blocks(source, replace(wanted, everything=True)).values()))
    blocks = [block for block in blocks if len(block.cells[0])]
    parts, blanks = list(map(_by_name, blocks)), [pa.nulls(len(b.cells[0])) for b in blocks]
    columns = {}
    for name in dict.fromkeys(chain(*parts)):
        columns[name] = _one_array(list(map(dict.get, parts, repeat(name), blanks)))
    separators = [block.header.separator for block in blocks]
    if not all(separators):
        return OwnRows(pa.table(columns))
    return OwnRows(pa.table(columns), tuple(columns), separators[0])


def own_cells(column: CodedColumn, rows: Array) -> Any:
    """Some rows of a column, as an Arrow array."""
    codes = column.codes[rows]
    if column.type == "mixed":
        return _one_array([[column.values[code] for code in codes.tolist()]])
    cells = column.values.take(codes)
    return _without_guards(cells) if column.separator else cells


def _by_name(block: Block) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for at, header in enumerate(block.header.cells):
        name, cells = str(header), block.cells[at]
        if block.header.separator:
            name, cells = unguarded(name), _without_guards(as_arrow(cells))
        columns[unused_name(name, columns) if name in columns else name] = cells
    return columns


def _without_guards(text: Any) -> Any:
    """A delimited file's cells, without the quotes that kept them from running as formulas."""
    import pyarrow.compute as pc

    is_guarded = pc.any(pc.starts_with(text, "'")).as_py()
    return as_arrow(list(map(unguarded, as_list(text)))) if is_guarded else text


def _one_array(pieces: list[Any]) -> Any:
    """Columns of any kind, one under another, as Arrow's. Cells of mixed types become text."""
    import pyarrow as pa

    try:
        tables = [pa.table({"cells": _arrow(piece)}) for piece in pieces]
        return pa.concat_tables(tables, promote_options="permissive")["cells"]
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return pa.array([_text(cell) for piece in pieces for cell in as_list(piece)], pa.string())


def _arrow(cells: Any) -> Any:
    import pyarrow as pa

    found = as_arrow(cells)
    if not isinstance(found, list):
        return found
    if len({isinstance(cell, bool) for cell in found if cell is not None}) > 1:
        raise TypeError("Arrow would turn true into 1")
    blank = [None if isinstance(cell, str) and not cell else cell for cell in found]
    return pa.array(blank, from_pandas=True)


def _typed(text: Any) -> Any:
    """An Arrow array of a file's text as numbers, if they are plain and nothing would be lost."""
    import pyarrow as pa
    import pyarrow.compute as pc

    filled = pc.if_else(pc.equal(text, ""), None, text)
    if filled.null_count == len(text):
        return text
    for kind, digits in ("int64", "[0-9]+"), ("float64", r"[0-9]{1,15}(\.[0-9]+)?(e[-+][0-9]+)?"):
        if all_match(filled, f"-?{digits}"):
            with suppress(pa.ArrowInvalid):
                if not pc.any(pc.match_substring_regex(filled, f"^-?{PADDED}")).as_py():
                    return filled.cast(kind)
    return text


def _text(cell: Any) -> str | None:
    if isinstance(cell, dict | list | tuple):
        return json.dumps(cell, default=plain)
    return None if cell is None or str(cell) in ("nan", "<NA>", "NaT") else str(cell)
