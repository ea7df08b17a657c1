"""A readable map from a row of columns to one of a few symbols, such as `vibration > 3.2`."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.validation import check_array, check_range, require
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.columns import Column, ObservationTable, position_of
from pomdp_learn.policies.conditions import bin_names, clause_text, covering
from pomdp_learn.policies.features import (
    FINITE,
    MISSING,
    UNMET,
    Feature,
    Groups,
    LabelScores,
    Reader,
    Reading,
    Thresholds,
    WeightedSum,
    indices_in,
    numbers_in,
)

ANYTHING = "anything"
FAR = 0.25
"""A reading is far outside those seen if it passes them by this share of their range."""
NAMED_FEATURES = 8
"""With more features than this, symbols are numbered, as their conditions would be too long."""


@storable("encoder")
@dataclass(frozen=True, eq=False)
class Encoder:
    """Each of `features` sorts a row into a bin, and each combination of bins is a symbol.

    `columns` are those of the rows that it was learned on, with labels only for those that it
    reads. `combinations` [symbol, feature] has the bins that occurred together. `ranges`
    [column, 2] has the least and the greatest number seen in each column that is compared with
    thresholds.

    Any other combination gives the nearest symbol among those with the same bins of every Groups
    feature, or UNKNOWN if there is none. The distance is the sum, over the other features, of the
    difference between the bins, where MISSING stands at (size - 1) / 2. A tie goes to the first.
    """

    columns: tuple[Column, ...]
    features: tuple[Feature, ...]
    combinations: Array
    ranges: Array

    def __post_init__(self) -> None:
        # A policy is shipped, and a column that it ignores may hold addresses or notes.
        used = set(self.used)
        columns = tuple(c if c.name in used else c.unlisted() for c in self.columns)
        object.__setattr__(self, "columns", columns)

    @classmethod
    def blind(cls, columns: tuple[Column, ...]) -> "Encoder":
        """One symbol for every row of these `columns`."""
        return cls(columns, (), np.zeros((1, 0), np.int32), np.zeros((len(columns), 2)))

    @classmethod
    def of(cls, features: Iterable[Feature], table: ObservationTable) -> "Encoder":
        """A symbol for each combination of the `features`' bins in `table`, in their order."""
        blind = cls.blind(table.columns)
        if not (listed := tuple(features)) or not len(table):
            return blind
        bins = replace(blind, features=listed).bins(table)
        combinations = _distinct(bins)[0]
        combinations = combinations[(combinations != UNMET).all(axis=1)]
        limits.check_limit("distinct observations", len(combinations), limits.OBSERVATIONS)
        return cls(table.columns, listed, combinations, _ranges(listed, table))

    @classmethod
    def of_distinct(cls, table: ObservationTable, names: Iterable[str]) -> "Encoder":
        """A symbol for each combination of values that the columns `names` have in `table`."""
        return cls.of((Groups.of_distinct(table, name) for name in names), table)

    @cached_property
    def used(self) -> tuple[str, ...]:
        """The names of the columns that it reads."""
        read = {name for feature in self.features for name in feature.reads}
        return tuple(column.name for column in self.columns if column.name in read)

    @cached_property
    def ignored(self) -> tuple[str, ...]:
        """The names of the other columns."""
        used = set(self.used)
        return tuple(column.name for column in self.columns if column.name not in used)

    @property
    def definitions(self) -> tuple[str, ...]:
        """A line such as `score = vibration - 0.2 load` for each sum that conditions may name."""
        sums = (feature for feature in self.features if isinstance(feature, WeightedSum))
        return tuple(f"{feature.name} = {feature.formula}" for feature in sums)

    @cached_property
    def symbols(self) -> Alphabet:
        """The symbols, with the values 0, 1, 2 and so on, each named by its condition."""
        count, names = len(self.combinations), list[str]()
        if len(self.features) <= NAMED_FEATURES:
            texts = [bin_names(feature) for feature in self.features]
            rows = self.combinations.tolist()
            names = [" and ".join(map(list.__getitem__, texts, row)) or ANYTHING for row in rows]
        if len(set(names)) < count:
            names = [f"situation {index}" for index in range(count)]
        return Alphabet(tuple(names), tuple(range(count)), open_ended=True)

    def bins(self, table: ObservationTable) -> Array:
        """The bins of the rows of `table` [row, feature]."""
        bins = np.empty((len(table), len(self.features)), np.int32)
        for index, feature in enumerate(self.features):
            bins[:, index] = feature.bins(table)
        return bins

    def encode(self, table: ObservationTable) -> Array:
        """The symbol of each row of `table` [row], whose columns are found by their names."""
        distinct, rows = _distinct(self.bins(table))
        return np.array([self._symbol(bins.tobytes()) for bins in distinct], np.int32)[rows]

    def encode_row(self, cells: Sequence[float] | Array) -> int:
        """The symbol of one row, whose `cells` are coded as in a table of this one's `columns`."""
        row = cells.tolist() if isinstance(cells, np.ndarray) else cells
        return self._symbol(array("i", [read(row) for read in self._readers]).tobytes())

    def outside(self, table: ObservationTable) -> Array:
        """Whether each row of `table` is unlike all that were seen, in a column that is used [row].

        It is so if a reading is far outside their range, a label is new, or a feature is missing
        that never was.
        """
        bins = self.bins(table)
        never_missing = (self.combinations != MISSING).all(axis=0)
        strange = ((bins == UNMET) | ((bins == MISSING) & never_missing)).any(axis=1)
        for part in _parts(self.features):
            if isinstance(part, LabelScores):
                strange |= indices_in(table, part.column, part.values) == len(part.values)
            elif not isinstance(part, Groups):
                low, high = self.ranges[position_of(self.columns, part.column)]
                numbers, margin = numbers_in(table, part.column), FAR * high - FAR * low
                strange |= (numbers < low - margin) | (numbers > high + margin)
        return strange

    def condition(self, symbols: Iterable[int], most: int = 6) -> str:
        """What the rows of these `symbols` have in common, as `most` alternatives at the most."""
        wanted = np.zeros(len(self.combinations), bool)
        wanted[list(symbols)] = True
        if wanted.all() or not wanted.any():
            return ANYTHING if wanted.any() else "nothing"
        clauses, left = covering(self.features, self.combinations, wanted, most)
        texts = [clause_text(self.features, clause) for clause in clauses]
        return ", or ".join(texts + [f"{left:,} more"] * bool(left))

    def extended(self, table: ObservationTable) -> "Encoder":
        """The same symbols, and then one for each combination or value that is new in `table`."""
        if [column.name for column in table.columns] != [column.name for column in self.columns]:
            raise PomdpError("an encoder can be extended only by rows of its own columns")
        if not len(table):
            return self
        features = tuple(f.extended(table) if isinstance(f, Groups) else f for f in self.features)
        met = Encoder.of(features, table)
        new = [bins.tobytes() not in self._known for bins in met.combinations]
        combinations = np.r_[self.combinations, met.combinations[new]]
        limits.check_limit("distinct observations", len(combinations), limits.OBSERVATIONS)
        is_blank = np.isnan(table.cells).all(axis=0).reshape(-1, 1)
        low, high = np.stack([self.ranges, np.where(is_blank, self.ranges, met.ranges)]).T
        return Encoder(table.columns, features, combinations, np.c_[low.min(1), high.max(1)])

    def validate(self) -> None:
        check_array("ranges", self.ranges, np.float64, (len(self.columns), 2), -FINITE, FINITE)
        shape = (None, len(self.features))
        check_array("combinations", self.combinations, np.int32, shape, MISSING)
        require(
            0 < len(self._known) == len(self.combinations),
            "an encoder needs at least one symbol, and no two alike",
        )
        for feature, bins in zip(self.features, self.combinations.T, strict=True):
            check_range(f"the bins of {feature.name}", bins, MISSING, feature.size - 1)
        for part in _parts(self.features):
            position_of(self.columns, part.column)

    @cached_property
    def _readers(self) -> list[Reader]:
        return [feature.reader(self.columns) for feature in self.features]

    @cached_property
    def _known(self) -> dict[bytes, int]:
        return {bins.tobytes(): symbol for symbol, bins in enumerate(self.combinations)}

    def _symbol(self, key: bytes) -> int:
        symbol = self._known.get(key)
        return self._nearest(np.frombuffer(key, np.int32)) if symbol is None else symbol

    def _nearest(self, bins: Array) -> int:
        ordered, middles, by_groups = self._neighbours
        if (found := by_groups.get(bins[~ordered].tobytes())) is None:
            return UNKNOWN
        symbols, places = found
        place = np.where(bins[ordered] == MISSING, middles, bins[ordered])
        return int(symbols[np.abs(places - place).sum(axis=1).argmin()])

    @cached_property
    def _neighbours(self) -> tuple[Array, Array, dict[bytes, tuple[list[int], Array]]]:
        """Which features are ordered, their middles, and symbols and places by their groups."""
        ordered = np.array([not isinstance(feature, Groups) for feature in self.features])
        middles = np.array([(feature.size - 1) / 2 for feature in self.features])[ordered]
        bins, members = self.combinations[:, ordered], dict[bytes, list[int]]()
        places = np.where(bins == MISSING, middles, bins)
        for symbol, groups in enumerate(self.combinations[:, ~ordered] if ordered.any() else ()):
            members.setdefault(groups.tobytes(), []).append(symbol)
        return ordered, middles, {key: (kept, places[kept]) for key, kept in members.items()}


def _distinct(bins: Array) -> tuple[Array, Array]:
    """The distinct rows of `bins` in rising order, and where each row is among them [row]."""
    rows, examples = grouped(np.zeros(len(bins), int), *bins.T)  # there may be no features
    return bins[examples], rows


def _parts(features: Iterable[Feature]) -> list[Thresholds | Groups | Reading | LabelScores]:
    """The features and terms, each of which reads one column."""
    return [part for f in features for part in (f.terms if isinstance(f, WeightedSum) else [f])]


def _ranges(features: Iterable[Feature], table: ObservationTable) -> Array:
    ranges = np.zeros((len(table.columns), 2))
    for part in _parts(features):
        if isinstance(part, Thresholds | Reading):
            numbers = numbers_in(table, part.column)
            ends = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
            ranges[position_of(table.columns, part.column)] = np.nan_to_num(ends)
    return ranges
