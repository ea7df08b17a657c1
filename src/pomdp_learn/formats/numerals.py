"""Numbers and missing cells as people write them, and Arrow's quick reading of whole columns."""

import functools
from contextlib import suppress
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array

SPELLINGS = {
    mark: rf"[-+]?(?:(?:[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+|[0-9]+)"
    rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    for mark, group in (".,", ",.")
}
"""For each decimal mark, a regular expression for a number."""

PADDED = r"0[0-9]+"
"""A code such as 007, whose zeros a number would lose."""

# From people, R, pandas, databases, SAS and Stata, and Excel's errors in several languages.
_GAPS = frozenset(
    (
        *("", "-", "--", "---", "\u2013", "\u2014", "?", ".", "..", "n.a.", "n/a", "missing"),
        *("na", "nan", "-nan", "<na>", "nat", "none", "null", "(null)", "nil", "\\n"),
        *("#n/a", "#na", "#nv", "#n/d", "#div/0!", "#value!", "#num!", "#null!", "#ref!"),
    )
)


def is_gap(cell: Any) -> bool:
    """Whether a cell would stand for a missing number."""
    return cell is None or (isinstance(cell, str) and cell.strip(" \t\xa0'").lower() in _GAPS)


def all_match(cells: Any, pattern: str) -> bool:
    """Whether all of an Arrow array's text fits a regular expression, but for outer spaces."""
    import pyarrow.compute as pc

    found = pc.match_substring_regex(cells, f"^ *(?:{pattern}) *$")
    return bool(pc.all(found, min_count=0).as_py())


def quick_numbers(cells: Any, separator: str) -> tuple[Array, str] | None:
    """An Arrow array as numbers, with NaN for gaps, and the decimal mark that they show, if any.

    None if any cell needs a closer look. `separator` is that of the file that they came from.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return _floats(cells), ""
    if str(cells.type) not in ("string", "large_string"):
        return None
    text, numbers = pc.ascii_trim_whitespace(cells), None
    with suppress(pa.ArrowInvalid):
        numbers = _floats(text)
    if numbers is None:
        # A word settles it, and spares making an Arrow array, which loads pandas if that is there.
        if any(_is_word(cell) for cell in text.slice(0, 8).to_pylist() if cell):
            return None
        text = pc.if_else(pc.is_in(pc.ascii_lower(text), _gap_array()), None, text)
        with suppress(pa.ArrowInvalid):
            numbers = _floats(text)
    if numbers is not None and not (np.floor(numbers) < numbers).any():
        if pc.any(pc.match_substring_regex(text, f"^{PADDED}$")).as_py():
            return None
        if separator != ";" or all_match(text, "[^.]*"):
            return numbers, ""
    if numbers is not None:  # in a semicolon file, the point of 1.200 may mark thousands
        return None if separator == ";" and all_match(text, SPELLINGS[","]) else (numbers, ".")
    marks = [mark for mark, spelling in SPELLINGS.items() if all_match(text, spelling)]
    if marks == [","] or ("," in marks and separator == ";" and not all_match(text, "[^,]*")):
        plain = pc.replace_substring_regex(text, "[. ']", "")
        return _floats(pc.replace_substring(plain, ",", ".")), ","
    return (_floats(pc.replace_substring_regex(text, "[, ']", "")), ".") if marks == ["."] else None


def _is_word(text: str) -> bool:
    plain = text.lower().lstrip("+-")
    is_special = text.lower() in _GAPS or plain.startswith(("inf", "nan"))
    return not (is_special or any(map(str.isdigit, plain)))


def _floats(cells: Any) -> Array:
    numbers = cells.cast("float64", safe=False)
    numbers = numbers.fill_null(np.nan) if numbers.null_count else numbers
    parts = [np.from_dlpack(chunk) for chunk in getattr(numbers, "chunks", [numbers])]
    return parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0), *parts])


@functools.cache
def _gap_array() -> Any:
    import pyarrow as pa

    return pa.array(sorted(_GAPS))
