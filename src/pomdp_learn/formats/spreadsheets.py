"""CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from types import SimpleNamespace
from typing import Any

from pomdp_learn.core.archive import PathLike, replacing
from pomdp_learn.formats.tokens import is_number

_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"
_AMOUNT = re.compile(r"-+|-[$€£¥]?[0-9][0-9., ]*[$€£¥%]?")  # no formula, however it is read


def write_csv(
    path: PathLike, header: Sequence[str], rows: Iterable[Iterable[Any]], separator: str = ","
) -> None:
    with replacing(path) as file:
        # The writer quotes a carriage return only if its own lines end with one.
        lines = SimpleNamespace(write=lambda line: file.write(f"{line[:-2]}\n".encode()))
        writer = csv.writer(lines, delimiter=separator, lineterminator="\r\n")
        writer.writerows(map(_as_text, row) for row in chain([header], rows))


def unguarded(cell: Any) -> Any:
    """A cell without the quote that kept a spreadsheet from running it as a formula."""
    has_quote = isinstance(cell, str) and cell.startswith("'")
    return cell[1:] if has_quote and cell.lstrip("' ").startswith(_FORMULA_STARTS) else cell


def _as_text(cell: Any) -> Any:
    """A leading quote stops a spreadsheet from running text as a formula."""
    risky = (
        isinstance(cell, str)
        and cell.lstrip("' ").startswith(_FORMULA_STARTS)
        and not is_number(cell)
        and not _AMOUNT.fullmatch(cell)
    )
    return f"'{cell}" if risky else cell
