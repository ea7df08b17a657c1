"""Decides whether each observation column holds numbers or labels, and reads it so."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.validation import LARGEST
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.data.experience import Log
from pomdp_learn.formats import cells
from pomdp_learn.formats.expected import Expected
from pomdp_learn.formats.nested_cells import part_name
from pomdp_learn.formats.numerals import PADDED, is_gap
from pomdp_learn.formats.roles import LABEL, NUMBER, check_width, is_observation_header
from pomdp_learn.formats.table import FEW, RECURRING, CodedColumn, NumberColumn, Piece, Table, stack

_SMALL = 1000
_STRAY = 2  # so few cells of text among whole numbers are slips, and not one more label
_GAP, _NUMBER, _TEXT = range(3)
_ENTRY = r"(?:[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?|-?inf|nan|NaN|NA|None|null)"
_LIST = rf"\[\s*{_ENTRY}\s*\]|(?:c?\(|\[|\{{)\s*{_ENTRY}(?:[,;\s]+{_ENTRY})+,?\s*[\])}}]"


def read_observations(
    table: Table,
    expected: Expected,
    label_case: str | None,
    is_named: bool,
    advising: bool,
) -> tuple[Alphabet | ObservationTable, Array]:
    """The observations, as labels or as rows, and each of the table's rows' index among them.

    The table's own cells are given up as they are read. `is_named`: the user chose the columns.
    While `advising`, an empty cell where a label is needed is a label that no policy knows.
    """
    columns, rows = table.observed, sum(table.files)
    if not expected.single_labels:
        columns[:] = [part for pieces in columns for part in _lists_spread(pieces, expected)]
        check_width(len(columns))
    in_order = is_named or len(table.headers["observation"]) == 1
    names = expected.names_for([pieces[0].name for pieces in columns], in_order, table.notes)
    known = {column.name: column for column in expected.columns or ()}
    alone, found = len(columns) == 1, []
    read = np.empty((rows, len(columns)))
    for at, name in enumerate(names):
        pieces, columns[at] = columns[at], []
        if expected.single_labels:
            column = stack(pieces).listed()
            if advising:
                column.values = ["(missing)" if cells.is_blank(x) else x for x in column.values]
            values, read[:, at] = cells.labels(column, label_case, limits.OBSERVATIONS)
            labels: Alphabet | None = Alphabet.of(values, open_ended=True)
        else:
            labels, read[:, at] = _read(pieces, known.get(name), alone, label_case, table.notes)
        found.append(Column(name, labels))
    if alone and found[0].labels and not expected.columns and not np.isnan(read).any():
        return found[0].labels, read[:, 0].astype(np.int32)
    whole = ObservationTable(tuple(found), read)
    limit = limits.UNLIMITED if all(column.labels for column in found) else limits.OBSERVATIONS
    return whole.distinct(limit) or (whole, np.arange(rows, dtype=np.int32))


def with_single_labels(log: Log, learner: str) -> Log:
    """The log for a `learner` that takes no readings: each distinct row is one label."""
    advice = f"{learner} needs a short list of all the observations; for readings, use latent"
    for at, column in enumerate(log.columns or ()):
        values = np.unique(log.table.cells[:, at])
        if np.isnan(values).any():
            raise PomdpError(f"the column {column.name!r} has missing cells, and {advice}")
        are_codes = not (values % 1).any() and len(log.steps) >= RECURRING * len(values)
        if not (column.labels or len(values) <= FEW or are_codes):
            raise PomdpError(f"the column {column.name!r} has {len(values):,} values, and {advice}")
    return log.as_labels()


def _read(
    pieces: list[Piece], known: Column | None, alone: bool, label_case: str | None, notes: list[str]
) -> tuple[Alphabet | None, Array]:
    """A column's labels, or None if it holds numbers; and its cells, as a table codes them."""
    kind = pieces[0].kind or (known and (LABEL if known.labels else NUMBER))
    spelled_gaps = False
    if kind != LABEL:
        parsed = _Parsed(pieces)
        if kind == NUMBER or parsed.holds_numbers(alone, notes):
            return None, parsed.checked(may_be_labels=known is None)
        spelled_gaps = not (alone or (parsed.sorts == _TEXT).any())
    column, own = stack(pieces).listed(), known and known.labels

    def is_missing(value: Any) -> bool:
        if cells.is_blank(value):
            return True
        return is_gap(value) and (own.find(value.strip()) == UNKNOWN if own else spelled_gaps)

    filled = np.flatnonzero(~np.array(list(map(is_missing, column.values)))[column.codes])
    read = np.full(len(column.codes), np.nan)
    if not len(filled):
        return own or None, read
    _check_lengths(column)
    values, read[filled] = cells.labels(column.at(filled), label_case, limits.OBSERVATIONS)
    return Alphabet.of(values, open_ended=True), read


class _Parsed:
    """A column as far as it reads as `numbers` [row], which has NaN for gaps and for text.

    The `rest` is its `slow` [row] rows, which Arrow could not read, and `sorts` [value] says which
    of the rest's values are gaps, numbers and text.
    """

    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces, self.name = pieces, pieces[0].name
        quick = [piece.as_numbers() for piece in pieces]
        sizes = list(map(len, pieces))
        self.slow = np.repeat([piece is None for piece in quick], sizes)
        parts = zip(quick, sizes, strict=True)
        self.numbers = np.concatenate([p.numbers if p else np.full(n, np.nan) for p, n in parts])
        self.marks: dict[str, NumberColumn] = {}  # the first piece with each decimal mark
        for piece in quick:
            if piece and piece.mark:
                self.marks.setdefault(piece.mark, piece)
        self.sorts, self.rest = np.zeros(0, int), None
        if self.slow.any():
            rest = [piece for piece, read in zip(pieces, quick, strict=True) if read is None]
            self.rest = stack(rest).listed()
            rough = np.array(list(map(cells.rough_number, self.rest.values)))
            gaps = list(map(is_gap, self.rest.values))
            self.sorts = np.where(gaps, _GAP, np.where(np.isnan(rough), _TEXT, _NUMBER))
            self.numbers[self.slow] = rough[self.rest.codes]

    def holds_numbers(self, alone: bool, notes: list[str]) -> bool:
        """docs/logs.md gives these rules. Text among what are clearly numbers does not sway it."""
        numbers, rest = self.numbers[~np.isnan(self.numbers)], self.rest
        words = int((self.sorts[rest.codes] == _TEXT).sum()) if rest else 0
        if not len(numbers):
            if alone and stack(self.pieces).is_empty():
                raise stack(self.pieces).error(0, "the observation is missing in every row")
            return not (words or alone)
        is_plain = rest is None and ("," not in self.marks or self.pieces[0].separator == ";")
        if is_plain and not alone:
            return True
        values = np.unique(numbers)
        whole, size = (values == np.trunc(values)).all(), np.abs(values).max()
        if whole and rest and any(re.fullmatch(PADDED, str(cell).strip()) for cell in rest.values):
            return False
        few, recurring = len(values) <= FEW, len(numbers) >= RECURRING * len(values)
        if words >= len(numbers) and len(values) <= max(FEW, (self.sorts == _TEXT).sum()):
            return False
        if not alone:
            are_labels = few and recurring and size <= LARGEST
            if words and (are_labels := are_labels and whole and words > _STRAY):
                notes.append(f"{self.name!r} mixes numbers and text, and was read as labels")
            return not are_labels
        if few:
            return not (recurring and (whole or not is_plain) or whole and size < _SMALL)
        # A Discrete space's codes, as `simulate` writes them.
        are_codes = size < _SMALL or (recurring and size < limits.OBSERVATIONS)
        if whole and are_codes and values[0] >= 0:
            is_role = is_observation_header(self.name)
            read, other = (LABEL, NUMBER) if is_role else (NUMBER, LABEL)
            notes.append(
                f"the {len(values):,} whole numbers in {self.name!r} were read as {read}s; if they "
                f"are {'amounts' if is_role else 'codes'}, give --column '{other}={self.name}'"
            )
            return not is_role
        return True

    def checked(self, may_be_labels: bool) -> Array:
        """The numbers, each read by the column's one decimal mark. Anything else is an error."""
        if len(self.marks) > 1:
            later = list(self.marks.values())[1]
            row = int(np.argmax(later.numbers % 1 > 0))
            raise later.coded().error(row, f"this number {cells.OTHER_MARK}")
        if rest := self.rest:
            for row in np.flatnonzero(self.sorts[rest.codes] == _TEXT)[:1]:
                advice = f"; if the column holds labels, give --column 'label={self.name}'"
                raise rest.error(
                    row,
                    f"expected a number or a missing cell, found {rest.values[rest.codes[row]]!r}"
                    + ("; if this row holds units, delete it" if self.slow[0] and not row else "")
                    + advice * may_be_labels,
                )
            if len(rows := np.flatnonzero(self.sorts[rest.codes] == _NUMBER)):
                exact = cells.numbers(rest.at(rows), "".join(self.marks), LARGEST)
                self.numbers[np.flatnonzero(self.slow)[rows]] = exact
        for row in np.flatnonzero(np.abs(self.numbers) > LARGEST)[:1]:
            cause = f"a reading must be finite, and at most {LARGEST:g} in size"
            raise stack(self.pieces).error(row, f"{cause}, not {self.numbers[row]:g}")
        return self.numbers + 0  # with no negative zeros


def _lists_spread(pieces: list[Piece], expected: Expected) -> Iterator[list[Piece]]:
    """The columns in one whose text is lists of numbers, as pandas, NumPy and R print them.

    Recurring lists of whole numbers, such as places on a grid, are labels unless numbers are due.
    """
    import pyarrow.compute as pc

    coded = [piece for piece in pieces if isinstance(piece, CodedColumn)]
    if (
        len(coded) < len(pieces)
        or pieces[0].kind == LABEL
        or pieces[0].name in expected.label_names
        or not all(piece.matches(rf"{_LIST}|NA|nan|") for piece in coded)
        or all(piece.matches("NA|nan|") for piece in coded)
    ):
        yield pieces
        return
    column = stack(pieces)
    is_whole = not (pieces[0].kind or expected.columns) and column.matches("[^.]*")
    if is_whole and 2 * pc.count_distinct(column.values).as_py() <= max(len(column), 2 * FEW):
        yield pieces
        return
    parts = list(map(_entries, coded))
    lengths = np.concatenate([length for length, _ in parts])
    width = int(np.bincount(lengths[lengths > 0]).argmax())
    for row in np.flatnonzero((lengths > 0) & (lengths != width))[:1]:
        raise column.error(row, f"this list has {lengths[row]} numbers, and others have {width}")
    check_width(width)
    for at in range(width):
        name = part_name(column.name, (at,) if width > 1 else ())
        texts = (pc.list_element(lists, at) for _, lists in parts)
        own = [replace(p, name=name, values=text) for p, text in zip(coded, texts, strict=True)]
        yield [piece.as_numbers() or piece for piece in own]


def _entries(piece: CodedColumn) -> tuple[Array, Any]:
    """How many entries each row has; and each value as an Arrow list, or null for a gap."""
    import pyarrow.compute as pc

    inner = pc.replace_substring_regex(piece.values, r"[,;]|^ *c?[\[({]|[\])}] *$", " ")
    lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(inner))
    lists = pc.if_else(pc.match_substring_regex(piece.values, r"[\[({]"), lists, None)
    return np.array(pc.list_value_length(lists).fill_null(0))[piece.codes], lists


def _check_lengths(column: CodedColumn) -> None:
    """Lists of readings that were not spread differ in length, and would be taken for labels."""
    lists = {at: cell for at, cell in enumerate(column.values) if isinstance(cell, tuple)}
    if any(isinstance(x, float) and not x.is_integer() for cell in lists.values() for x in cell):
        width = len(next(iter(lists.values())))
        for at in [at for at, cell in lists.items() if len(cell) != width][:1]:
            cause = f"this list has {len(lists[at])} numbers, and the first has {width}"
            raise column.value_error(at, cause)
