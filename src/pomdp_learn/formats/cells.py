"""What a log's cells mean: labels, numbers, flags and times, as people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.limits import LARGEST_REWARD
from pomdp_learn.data.alphabet import name_of
from pomdp_learn.formats.table import Column, Table

FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"

_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\0\u200b\ufeff")
_FLAGS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "t", "yes", "y", "x", "wahr", "vrai"], True),
    **dict.fromkeys(
        ["0", "0.0", "0,0", "false", "f", "no", "n", "", "none", "falsch", "faux"], False
    ),
}
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d+)"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_DAYS = (
    "%Y/%m/%d",
    "%Y-%m-%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%B %d, %Y",
)
_DAYS_OR_NONE = *_DAYS, ""
_CLOCKS = "", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"


def unguarded(cell: str) -> str:
    """Text without the quote that kept a spreadsheet from running it as a formula."""
    return cell[1:] if cell[:1] == "'" and cell.lstrip("' ").startswith(FORMULA_STARTS) else cell


def label(cell: Any) -> Any:
    """Text stays text, less its outer spaces."""
    if _is_plain_word(cell):
        return cell
    if isinstance(cell, str):
        cell = unicodedata.normalize("NFC", cell.translate(_INVISIBLE).strip())
    elif isinstance(cell, tuple):
        return tuple(map(label, cell))
    elif isinstance(cell, float) and cell.is_integer():
        return int(cell)
    elif isinstance(cell, date):
        return cell.isoformat()
    if not isinstance(cell, str | int | float) or cell == "" or cell != cell:
        raise ValueError("a label is needed, and the cell is empty or holds none")
    return cell


def gist(value: Any) -> str:
    """What is left of a label without its letter case, letter width and any full stop."""
    if _is_plain_word(value):
        return value.lower()
    text = " ".join(unicodedata.normalize("NFKC", name_of(value)).casefold().split())
    return re.sub(r"(?<=[^\W\d])\.$", "", text)


def natural_order(names: Iterable[str]) -> list[str]:
    """Sorted so that 2 comes before 10."""
    return sorted(sorted(names), key=len)


def _is_plain_word(cell: Any) -> bool:
    """Whether there is nothing to tidy, as with most of a large log's episode numbers."""
    return type(cell) is str and cell.isascii() and cell.isalnum()


def flag(cell: Any) -> bool:
    text = str(cell).strip().casefold()
    if text not in _FLAGS:
        raise ValueError(f"expected true or false, found {cell!r}")
    return _FLAGS[text]


def numbers(table: Table, column: Column) -> Array:
    """A column's distinct values as numbers. Its decimal mark is the one that suits them all."""
    values = column.values
    with suppress(ValueError, TypeError, OverflowError):
        plain = np.array([float(value) for value in values])
        odd = "_" in "".join(value for value in values if isinstance(value, str))
        if table.separator == ";":  # where a point may separate thousands
            odd |= all(_SPELLINGS[","].fullmatch(value.strip()) for value in values)
        if (np.abs(plain) <= LARGEST_REWARD).all() and not odd:
            return plain
    readings = np.array(table.convert(column, _readings))
    with_point, with_comma = (~np.isnan(readings)).all(axis=0)
    if not with_point and not with_comma:
        minority = np.isnan(readings[column.codes]).sum(axis=0).argmin()
        code = int(np.isnan(readings[:, minority]).argmax())
        raise table.value_error(
            column, code, f"{values[code]!r} has another decimal mark than the rest of its column"
        )
    differing = np.flatnonzero(readings[:, 0] != readings[:, 1])
    is_settled = table.separator == ";" and any("," in value for value in values)
    if with_point and with_comma and len(differing) and not is_settled:
        cause = (
            f"{values[differing[0]]!r} could have a decimal mark or a thousands separator; "
            "write it with neither"
        )
        raise table.value_error(column, int(differing[0]), cause)
    return readings[:, int(with_comma)]


def order_keys(table: Table, column: Column) -> tuple[Array, bool]:
    """A step column's distinct values as numbers, and whether they are times."""
    values = [value.strip() if isinstance(value, str) else value for value in column.values]
    if all(
        type(value) is int or (isinstance(value, str) and value.isdecimal() and len(value) < 19)
        for value in values
    ):
        with suppress(OverflowError):  # nanosecond clocks outrun a float's digits
            return np.array([int(value) for value in values], np.int64), False
    with suppress(ValueError):
        _readings(values[0])
        values = []
    if not values:
        return numbers(table, column), False
    with suppress(ValueError, TypeError):
        times = [v if isinstance(v, datetime) else datetime.fromisoformat(str(v)) for v in values]
        if len({time.tzinfo is None for time in times}) == 1:
            return _seconds(times), True
    found, furthest = [], 0
    for day in _DAYS_OR_NONE:
        times = []
        with suppress(ValueError):
            times.extend(_written_time(str(value), day) for value in values)
            found.append(_seconds(times))
        furthest = max(furthest, len(times))
    if not found:
        code = max(furthest, _iso_prefix(values))
        cause = (
            f"{values[code]!r} is not a number or a time written like the rest, "
            "such as 2024-01-31T09:00"
        )
        raise table.value_error(column, code, cause)
    differing = np.flatnonzero(found[0].argsort(kind="stable") != found[-1].argsort(kind="stable"))
    if len(differing):
        cause = (
            f"in {values[differing[0]]!r} either the day or the month could be first; "
            "write dates as 2024-01-31"
        )
        raise table.value_error(column, int(differing[0]), cause)
    return found[0], True


def _readings(cell: Any) -> tuple[float, float]:
    """A cell's value with a decimal point and with a decimal comma; NaN where it cannot be."""
    text = unicodedata.normalize("NFKC", str(cell)).replace("\u2212", "-").replace("\u2019", "'")
    text = re.sub(r"\s*[$€£¥]\s*", "", text).strip()
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").strip()
    if text[:1] + text[-1:] == "()":
        text = "-" + text[1:-1]
    point, comma = (
        float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", ".")) / scale
        if spelling.fullmatch(text)
        else math.nan
        for mark, spelling in _SPELLINGS.items()
    )
    if not (abs(point) <= LARGEST_REWARD or abs(comma) <= LARGEST_REWARD):
        raise ValueError(
            f"expected a finite number, found {repr(cell) if text else 'an empty cell'}"
        )
    return point, comma


def _written_time(text: str, day: str) -> datetime:
    for clock in _CLOCKS:
        with suppress(ValueError):
            return datetime.strptime(text, (day + clock).strip())
    raise ValueError(text)


def _iso_prefix(values: list[Any]) -> int:
    """How many values at the start are ISO times that agree on having a time zone."""
    zoned: list[bool] = []
    with suppress(ValueError):
        zoned.extend(datetime.fromisoformat(str(value)).tzinfo is not None for value in values)
    return next(
        (at for at, has in enumerate(zoned) if has != zoned[0]), min(len(zoned), len(values) - 1)
    )


def _seconds(times: list[datetime]) -> Array:
    return np.array(
        [(time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() for time in times]
    )
