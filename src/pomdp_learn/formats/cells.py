"""What a log's cells mean: labels, numbers, flags and times, as people write them.

Arrow converts a column that is written plainly. The rules here cover every other.
"""

import math
import re
import unicodedata
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import name_of
from pomdp_learn.formats.numerals import SPELLINGS, is_gap
from pomdp_learn.formats.spreadsheets import unguarded
from pomdp_learn.formats.table import CodedColumn

OTHER_MARK = "has another decimal mark than the rest of its column"

_INFINITE = re.compile(r"(?i)\s*[-+\u2212]?(?:inf(?:inity)?|∞|1\.#inf)\s*")
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\0\u200b\ufeff")
_TRUE = "1", "1.0", "1,0", "true", "t", "yes", "y", "x", "wahr", "vrai"
_FALSE = "0", "0.0", "0,0", "false", "f", "no", "n", "", "none", "falsch", "faux"
_NO_ID = re.compile(r"(?i)na[nt]?|<na>|#?n/a|null|none|\\n|[-?]")
_DAYS = (
    *("%Y/%m/%d", "%Y-%m-%d", "%Y-%m", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", ""),
)
_CLOCKS = "", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"


def labels(column: CodedColumn, label_case: str | None, limit: int) -> tuple[list[Any], Array]:
    """A column's labels, in an order that does not depend on the rows', and each row's index."""
    column = column.listed()
    limits.check_limit(f"distinct labels in the column {column.name!r}", len(column.values), limit)
    found = column.convert(_label)
    found = list(map(unguarded, found)) if column.separator else found
    keys = list(map(name_of if label_case == "keep" else gist, found))
    spelling: dict[str, Any] = {}
    for code in np.argsort(-np.bincount(column.codes), kind="stable").tolist():
        usual = spelling.setdefault(keys[code], found[code])
        if label_case is None and name_of(usual) != name_of(found[code]):
            raise column.value_error(
                code,
                f"{found[code]!r} differs from {usual!r} only in letter case or the like; "
                "correct it, or give --label-case merge or keep (in Python, label_case=)",
            )
    rank = {key: at for at, key in enumerate(sorted(sorted(spelling), key=len))}  # 2 before 10
    indices = np.array([rank[key] for key in keys], np.int32)
    return [spelling[key] for key in rank], indices[column.codes]


def episode_keys(column: CodedColumn, label_case: str | None) -> Array:
    """For each row, a number that its episode shares."""
    import pyarrow.compute as pc

    if (keys := _whole_numbers(column)) is not None:
        return keys
    if column.matches(r"[\w:-]{0,40}\d[\w:-]{0,20}"):  # such ids can be alike only in letter case
        ids = pc.ascii_trim_whitespace(column.values).combine_chunks().dictionary_encode()
        width = pc.max(pc.binary_length(ids.dictionary)).as_py()
        padded = pc.ascii_lower(pc.ascii_lpad(ids.dictionary, width))  # so that 2 is before 10
        ranks = np.from_dlpack(pc.rank(padded, tiebreaker="dense")).astype(np.int32)
        if ranks.max() == len(ranks):
            return ranks[np.from_dlpack(ids.indices).astype(int)][column.codes]
    ids, keys = labels(column, label_case, limits.LOG_ROWS)
    words = [at for at, found in enumerate(ids) if not re.search(r"\d", name_of(found))]
    if words and len(words) < len(ids) and all(_NO_ID.fullmatch(str(ids[at])) for at in words):
        raise column.error(int(np.argmax(keys == words[0])), f"{ids[words[0]]!r} is a missing id")
    return keys


def flags(column: CodedColumn) -> Array:
    column = column.listed()
    return np.array(column.convert(_flag))[column.codes]


def cleaned(cell: Any) -> Any:
    """Text without its outer spaces and invisible marks. Any other cell stays as it is."""
    is_text = isinstance(cell, str)
    return unicodedata.normalize("NFC", cell.translate(_INVISIBLE).strip()) if is_text else cell


def is_blank(cell: Any) -> bool:
    return cleaned(cell) in ("", None)


def gaps(column: CodedColumn) -> Array:
    """Whether each row's number is missing."""
    if (quick := column.as_numbers()) is not None:
        return np.isnan(quick.numbers)
    column = column.listed()
    return np.array(list(map(is_gap, column.values)))[column.codes]


def rough_number(cell: Any) -> float:
    """A cell's value by either decimal mark, which may be infinite; NaN if it is not a number."""
    if isinstance(cell, str) and _INFINITE.fullmatch(cell):
        return math.inf
    if isinstance(cell, bool) or not (isinstance(cell, int | float) or re.search(r"\d", str(cell))):
        return math.nan
    with suppress(ValueError, OverflowError):
        return float(np.fmin(*_readings(cell, math.inf)))
    return math.nan


def numbers(column: CodedColumn, mark: str = "", largest: float = limits.LARGEST_REWARD) -> Array:
    """Each row's number, of at most `largest` in size.

    The decimal mark is `mark` if that is known, and else the one that suits all the cells.
    """
    import pyarrow.compute as pc

    quick, semicolons = None, column.separator == ";"
    if not (semicolons and column.matches(SPELLINGS[","])):  # where a point may mark thousands
        quick = None if mark else column.cast("float64")
    elif not mark and column.matches("[^.]*"):
        with_points = pc.replace_substring(column.values, ",", ".")
        quick = replace(column, values=with_points).cast("float64")
    if quick is not None and (np.abs(quick) <= largest).all():
        return quick
    column = column.listed()
    values = column.values
    if len(values) > 1 and isinstance(values[0], str) and re.fullmatch(r"\D+", values[0]):
        cause = f"expected a number, found {values[0]!r}; if this row holds units, delete it"
        raise column.error(0, cause)
    readings = np.array(column.convert(lambda cell: _readings(cell, largest)))
    if mark:
        for code in np.flatnonzero(np.isnan(readings[:, int(mark == ",")]))[:1]:
            raise column.value_error(code, f"{values[code]!r} {OTHER_MARK}")
        return readings[column.codes, int(mark == ",")]
    with_point, with_comma = (~np.isnan(readings)).all(axis=0)
    if not with_point and not with_comma:
        minority = np.isnan(readings[column.codes]).sum(axis=0).argmin()
        code = np.isnan(readings[:, minority]).argmax()
        raise column.value_error(code, f"{values[code]!r} {OTHER_MARK}")
    if with_point and with_comma and not (semicolons and any("," in str(v) for v in values)):
        for code in np.flatnonzero(readings[:, 0] != readings[:, 1])[:1]:
            cause = "could have a decimal mark or a thousands separator; write it with neither"
            raise column.value_error(code, f"{values[code]!r} {cause}")
    return readings[column.codes, int(with_comma)]


def order_keys(column: CodedColumn) -> tuple[Array, bool]:
    """Each row's step as a number, and whether the steps are times."""
    import pyarrow as pa

    if (keys := _whole_numbers(column)) is not None:  # nanosecond clocks outrun a float's digits
        return keys, False
    if column.type.startswith(("timestamp", "duration")):
        keys = column.cast("int64")
    elif column.matches(r"\d{4}-\d\d-\d\d.*"):
        zone = "UTC" if column.matches(r".*:.*[-+Z].*") else None
        keys = column.cast(pa.timestamp("ns", zone), "int64")
    if keys is not None:
        return keys, True
    try:
        _readings(column.first())
    except ValueError:
        if not is_blank(column.first()):  # or the next row would be blamed for being no time
            return _times(column.listed()), True
    return numbers(column), False


def _whole_numbers(column: CodedColumn) -> Array | None:
    is_number = column.type.startswith(("int", "uint", "double"))
    return column.cast("int64") if is_number or column.matches(r"0|[1-9]\d*") else None


def _label(cell: Any) -> Any:
    """Text stays text, less its outer spaces."""
    if isinstance(cell := cleaned(cell), tuple):
        return tuple(map(_label, cell))
    if cell in ("", None):
        raise ValueError("a label is needed, and the cell is empty")
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def gist(value: Any) -> str:
    """What is left of a label without its letter case, letter width, and a final . or .0."""
    text = " ".join(unicodedata.normalize("NFKC", name_of(value)).casefold().split())
    return re.sub(r"(?<=[^\W\d])\.$|^(-?\d+)[.,]0{1,2}$", r"\1", text)


def _alone(cell: Any) -> Any:
    """The one value in a list, as an array of shape (N, 1) holds it."""
    return _alone(cell[0]) if isinstance(cell, tuple) and len(cell) == 1 else cell


def _flag(cell: Any) -> bool:
    text = str(_alone(cell)).strip().casefold()
    if text not in _TRUE + _FALSE:
        raise ValueError(f"expected true or false, found {cell!r}")
    return text in _TRUE


def _readings(cell: Any, largest: float = limits.LARGEST_REWARD) -> tuple[float, float]:
    """A cell's value with a decimal point and with a decimal comma; NaN where it cannot be."""
    cell = _alone(cell)
    if isinstance(cell, int | float) and abs(cell) <= largest:
        return float(cell), float(cell)
    text = unicodedata.normalize("NFKC", cell if isinstance(cell, str) else "")
    text = re.sub(r"\s*[$€£¥]\s*", "", text.replace("\u2212", "-").replace("\u2019", "'")).strip()
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").strip()
    text = re.sub(r"^\((.*)\)$|^(.*?) ?-$", r"-\1\2", text)  # (5) and 5- are accountants' -5
    point, comma = (
        float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", ".")) / scale
        if re.fullmatch(spelling, text)
        else math.nan
        for mark, spelling in SPELLINGS.items()
    )
    if not (abs(point) <= largest or abs(comma) <= largest):
        found = "an empty cell" if cell in ("", None) else repr(cell)
        raise ValueError(f"expected a finite number, found {found}")
    return point, comma


def _times(column: CodedColumn) -> Array:
    """Each row's time in seconds, in the forms that fit the whole column, which must agree."""
    values, found, furthest = [str(_alone(value)).strip() for value in column.values], [], 0
    for day in (None, *_DAYS):
        times: list[datetime] = []
        with suppress(ValueError):
            times.extend(_time(value, day) for value in values)
        alike = [bool(time.tzinfo) == bool(times[0].tzinfo) for time in times]
        furthest = max(furthest, fitting := [*alike, False].index(False))
        if fitting == len(values):
            found.append(np.array([t.replace(tzinfo=t.tzinfo or UTC).timestamp() for t in times]))
            if day is None:
                break
    if not found:
        cause = "is not a number or a time written like the rest, such as 2024-01-31T09:00"
        raise column.value_error(furthest, f"{column.values[furthest] or ''!r} {cause}")
    orders = [seconds.argsort(kind="stable") for seconds in found]
    for code in np.flatnonzero(orders[0] != orders[-1])[:1]:
        cause = "either the day or the month could be first; write dates as 2024-01-31"
        raise column.value_error(code, f"in {values[code]!r} {cause}")
    return found[0][column.codes]


def _time(text: str, day: str | None) -> datetime:
    if day is None:
        return datetime.fromisoformat(text)
    for clock in _CLOCKS:
        with suppress(ValueError):
            return datetime.strptime(text, (day + clock).strip())
    raise ValueError(text)
