"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from pomdp_learn.core.archive import PathLike, replacing
from pomdp_learn.formats.cells import FORMULA_STARTS
from pomdp_learn.formats.tokens import is_number


def write_csv(
    path: PathLike, header: Sequence[str], rows: Iterable[Iterable[Any]], separator: str = ","
) -> None:
    with replacing(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        writer = csv.writer(text, delimiter=separator, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(map(_as_text, row) for row in rows)
        text.detach()


def _as_text(cell: Any) -> Any:
    """A leading quote stops a spreadsheet from running text as a formula."""
    risky = (
        isinstance(cell, str)
        and cell.lstrip("' ").startswith(FORMULA_STARTS)
        and not is_number(cell)
    )
    return f"'{cell}" if risky else cell
