"""An axis is a column or a sum that the encoder will read, before it is cut into bins."""

from dataclasses import dataclass, field

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.encoding.rounding import cut_between
from pomdp_learn.inference.encoding.sample import Sample, numbered, standardised
from pomdp_learn.inference.encoding.screening import bounds, unit_scaled
from pomdp_learn.policies.features import Feature, Groups, Thresholds, WeightedSum, binned


@dataclass(eq=False)
class Axis:
    """A `feature` with no cuts, and its `values` [step]: numbers, or the indices of labels.

    It must have the `cuts`. The higher its `weight`, the more it gets besides; at 0, it gets none.
    """

    feature: Feature
    values: Array
    cuts: list[float] = field(default_factory=list)
    weight: float = 1.0

    @classmethod
    def of_column(cls, sample: Sample, column: int, weight: float = 1.0) -> "Axis":
        name, cells = sample.table.columns[column].name, sample.cells(column)
        if sample.has_labels(column) or sample.values[column] == 2 and not np.isnan(cells).any():
            return cls(Groups.of_distinct(sample.table, name), cells, [], weight)
        return cls(Thresholds(name, np.zeros(0)), cells, [], weight)

    @property
    def key(self) -> str:
        """The same for axes that read the same."""
        feature = self.feature
        return feature.formula if isinstance(feature, WeightedSum) else feature.column

    @property
    def ordered(self) -> bool:
        return not isinstance(self.feature, Groups)

    def is_among(self, axes: list["Axis"]) -> bool:
        return any(self.key == axis.key for axis in axes)

    def levels(self, bins: int) -> Array:
        """Each step's label, or its place among about so many `bins`, numbered from 0."""
        if not self.ordered:
            return numbered(self.values)
        known = np.sort(self.values[~np.isnan(self.values)])
        return binned(self.values, np.union1d(even_cuts(known, bins), self.cuts)) + 1

    def amounts(self) -> Array:
        """[step, k]: standardised numbers that stand for the values. Labels get arbitrary ones."""
        if not self.ordered:
            return codes(self.levels(0))
        low, _, high = bounds(np.sort(self.values[~np.isnan(self.values)]))
        return unit_scaled(np.clip(self.values, low, high))[0][:, None]


def amounts_of_all(sample: Sample, axes: list[Axis]) -> Array:
    """[step, k]: the amounts of `axes`, side by side. An ordered axis has one column."""
    return np.hstack([np.zeros((len(sample), 0)), *(axis.amounts() for axis in axes)])


def codes(levels: Array) -> Array:
    """[step, k]: a few random numbers for each of `levels` [step], which tell them apart."""
    count = int(levels.max()) + 1
    return standardised(np.random.default_rng(0).normal(size=(count, min(count - 1, 3)))[levels])


def even_cuts(ordered: Array, bins: int) -> Array:
    """Round cuts of the sorted numbers `ordered` into at most so many `bins`.

    They are halfway between bins of equal counts, which blur the tails, and bins of equal widths.
    """
    if bins < 2 or not len(ordered) or ordered[0] == ordered[-1]:
        return np.zeros(0)
    low, _, high = bounds(ordered)
    ordered = np.r_[ordered[:: 1 + len(ordered) // 4000], ordered[-1]]
    values, counts = np.unique(ordered, return_counts=True)
    if len(values) <= bins:
        return np.array(list(map(cut_between, values[:-1], values[1:])))
    clipped = np.clip(values, low, high)
    widths = (clipped - clipped[0]) / (clipped[-1] - clipped[0] or 1)
    places = (widths + (np.cumsum(counts) - counts / 2) / len(ordered)) / 2
    ends = np.searchsorted(places, (np.arange(1, bins) + np.array([[-0.12], [0.12]])) / bins)
    below, above = np.clip(ends - [[1], [0]], [[0], [1]], [[len(values) - 2], [len(values) - 1]])
    cuts = np.array(list(map(cut_between, values[below], values[above])))
    return cuts[np.unique(np.searchsorted(values, cuts, "right"), return_index=True)[1]]
