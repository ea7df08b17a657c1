"""A set of an encoder's symbols in few words, such as `vibration > 3.2 and site = north`.

The set is covered greedily by clauses, each of which allows some bins of a few features. A clause
takes in no symbol from outside the set. It may take in combinations of bins that never occurred.
"""

import math
from collections.abc import Callable

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.policies.features import MISSING, Feature, Groups, written

Clause = dict[int, Array]
"""For some of the features, whether each bin is allowed [bin]. The last entry is for MISSING."""


def covering(
    features: tuple[Feature, ...], combinations: Array, wanted: Array, most: int
) -> tuple[list[Clause], int]:
    """At most `most` clauses for the symbols `wanted` [symbol], and how many they leave out."""
    clauses, left, others = list[Clause](), combinations[wanted], combinations[~wanted]
    while len(left) and len(clauses) < most:
        clause = _separating(features, left[0], left, others)
        for index in clause:
            _widen(clause, index, features[index], left, others)
        clauses.append(dict(sorted(clause.items())))
        left = left[~_meets(clause, left)]
    return clauses, len(left)


def clause_text(features: tuple[Feature, ...], clause: Clause) -> str:
    return " and ".join(bins_text(features[index], allowed) for index, allowed in clause.items())


def bins_text(feature: Feature, allowed: Array) -> str:
    """Some of a feature's bins in words. Ordered bins must be next to each other."""
    name, present = feature.name, np.flatnonzero(allowed[:MISSING])
    if not len(present):
        return f"{name} is missing"
    if len(present) == feature.size and not isinstance(feature, Groups):
        return f"{name} is present"
    if isinstance(feature, Groups):
        text = _values_text(feature, allowed[feature.groups])
    else:
        low = feature.cuts[present[0] - 1] if present[0] else -math.inf
        high = feature.cuts[present[-1]] if present[-1] < feature.size - 1 else math.inf
        text = range_text(name, low, high)
    return f"({text} or missing)" if allowed[MISSING] else text


def range_text(name: str, low: float, high: float, spell: Callable[[float], str] = written) -> str:
    """`low` < name <= `high`, either of which may be infinite.

    A hand-written `x >= 80` is kept as a threshold just below 80, and reads as it was written.
    """
    (low, has_low), (high, lacks_high) = _as_meant(low), _as_meant(high)
    upper = f"{name} {'<' if lacks_high else '<='} {spell(high)}"
    if low == -math.inf:
        return upper
    if high == math.inf:
        return f"{name} {'>=' if has_low else '>'} {spell(low)}"
    if low == high:
        return f"{name} = {spell(low)}"
    return f"{spell(low)} {'<=' if has_low else '<'} {upper}"


def _as_meant(threshold: float) -> tuple[float, bool]:
    """The next float up if that is a far shorter number, or else the threshold; and which it is."""
    above = math.nextafter(threshold, math.inf)
    is_just_below = len(written(above)) + 5 < len(written(threshold))
    return (above, True) if is_just_below else (threshold, False)


def bin_names(feature: Feature) -> list[str]:
    """Each bin in words, with MISSING last."""
    if not isinstance(feature, Groups):
        bins = np.arange(feature.size + 1)
        return [bins_text(feature, bins == index) for index in bins]
    members: list[list[str]] = [[] for _ in range(feature.size)]
    for name, group in zip(feature.values.names, feature.groups.tolist(), strict=True):
        members[group].append(name)
    return [_among(feature.name, names) for names in members] + [f"{feature.name} is missing"]


def _values_text(feature: Groups, inside: Array) -> str:
    names, values = np.array(feature.values.names, object), feature.values.values
    if inside.sum() > 2 and feature.values.names == tuple(map(repr, values)):  # plain numbers
        numbers = np.array(values, float)
        low, high = numbers[inside].min(), numbers[inside].max()
        if ((low <= numbers) & (numbers <= high) == inside).all():
            if low == numbers.min():
                return f"{feature.name} <= {written(high)}"
            if high == numbers.max():
                return f"{feature.name} >= {written(low)}"
            return f"{written(low)} <= {feature.name} <= {written(high)}"
    if 0 < (~inside).sum() < inside.sum() - 1:
        return _among(feature.name, names[~inside].tolist(), "!=", "not in")
    return _among(feature.name, names[inside].tolist())


def _among(name: str, values: list[str], one: str = "=", many: str = "in") -> str:
    if len(values) == 1:
        return f"{name} {one} {values[0]}"
    return f"{name} {many} {{{', '.join(values)}}}"


def _meets(clause: Clause, rows: Array, but: int = -1) -> Array:
    met = np.ones(len(rows), bool)
    for index, allowed in clause.items():
        if index != but:
            met &= allowed[rows[:, index]]
    return met


def _separating(features: tuple[Feature, ...], seed: Array, left: Array, others: Array) -> Clause:
    """Few features whose bins in `seed` rule out all the `others`, sparing what is `left`."""
    clause, rivals = Clause(), others
    while len(rivals):
        ruled_out = (rivals != seed).sum(axis=0)
        index = int((ruled_out * np.sqrt((left == seed).sum(axis=0))).argmax())
        clause[index] = np.zeros(features[index].size + 1, bool)
        clause[index][seed[index]] = True
        rivals = rivals[rivals[:, index] == seed[index]]
    for index in list(clause):
        if not _meets(clause, others, but=index).any():
            del clause[index]
    return clause


def _widen(clause: Clause, index: int, feature: Feature, left: Array, others: Array) -> None:
    """Allow more bins of one feature, as far as that takes in none of the `others`."""
    allowed = clause[index]
    free, useful = np.ones_like(allowed), np.zeros_like(allowed)
    free[others[_meets(clause, others, but=index), index]] = False
    useful[left[_meets(clause, left, but=index), index]] = True
    useful &= free
    if isinstance(feature, Groups):
        allowed |= useful
        return
    allowed[MISSING] |= useful[MISSING]
    anchors = np.r_[np.flatnonzero(allowed[:MISSING]), np.flatnonzero(useful[:MISSING])]
    if len(anchors):
        stretch = np.cumsum(~free[:MISSING])
        allowed[:MISSING] = free[:MISSING] & (stretch == stretch[anchors[0]])
