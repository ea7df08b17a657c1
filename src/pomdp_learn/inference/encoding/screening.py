"""Which columns help to predict some targets, alone, in a sum, or in pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.encoding.rounding import roundest
from pomdp_learn.inference.encoding.sample import Sample, residuals, standardised
from pomdp_learn.inference.encoding.significance import critical_score, spectrum, z_scores

MOST_TERMS = 24
_CLIP = 5.0  # robust standard deviations
_COMMON_LABELS, _LEAST_COUNT = 24, 5
_CANDIDATES, _PROMISING = 12, 3.0  # the most to test at once, and their least z score
_PAIR_WORK = 1e10  # multiplications, past which pairs are sought in fewer steps


class Term(NamedTuple):
    """A number read from a column: its clipped `value`, its distance from the median (`spread`),
    whether it is missing (`gap`), or whether it has one `label`.
    """

    column: int
    kind: Literal["value", "spread", "gap", "label"]
    label: int = -1


@dataclass(frozen=True, eq=False)
class Screen:
    """Every one of `terms`, as a standardised column of `design` [step, term], 0 where missing."""

    terms: list[Term]
    design: Array

    @classmethod
    def of(cls, sample: Sample) -> "Screen":
        terms = [term for column in sample.varying for term in _terms_of(sample, column)]
        design = np.empty((len(sample), len(terms)), np.float32, order="F")
        for index, term in enumerate(terms):
            design[:, index] = unit_scaled(amounts_of(sample, term))[0]
        return cls(terms, design)

    def columns(self, chosen: list[int]) -> list[int]:
        return sorted({self.terms[index].column for index in chosen})

    def part(self, chosen: list[int]) -> Array:
        return self.design[:, chosen].astype(float)

    def select(self, targets: Array, start: list[int] | None = None) -> list[int]:
        """Terms that are each significant for one of `targets` [step, target], given the rest.

        Candidates are those that add most to the terms chosen so far, and those that matter most
        in the model with every term, which finds a small difference between two large columns.
        """
        if not targets.size or not self.terms:
            return []
        bar = critical_score(len(self.terms) * targets.shape[1])
        products = (self.design.T @ targets.astype(np.float32)).astype(float)
        chosen, tried = list(start or ()), set[int]()
        candidates = self._jointly_useful(products, targets)
        for _ in range(4):
            candidates += self._useful(products, targets, chosen)
            if tried and tried.issuperset(candidates):
                break
            tried.update(candidates)
            chosen = self._pruned(list(dict.fromkeys(chosen + candidates)), targets, bar)
            candidates = []
        return chosen

    def pairs(self, errors: Array) -> list[tuple[int, int, float]]:
        """Pairs of columns whose product predicts `errors` [step, target], and how much of one."""
        plain = [i for i, term in enumerate(self.terms) if term.kind in ("value", "label")]
        if not errors.size or len(plain) < 2:
            return []
        most = max(int(_PAIR_WORK / (len(plain) ** 2 * errors.shape[1])), 1)
        design, strength = self.design[:most, plain], np.zeros((len(plain), len(plain)))
        for error in errors[:most].T.astype(np.float32):
            rows = np.abs(error) > 0.05 * error.std()  # each action's errors are mostly 0
            part = design[rows]
            sums = (part * error[rows, None]).T @ part
            strength = np.maximum(strength, np.abs(sums) / (error.std() + 1e-9))
        column = np.array([self.terms[index].column for index in plain])
        strength *= column[:, None] < column
        best = np.argsort(strength, axis=None)[: -_CANDIDATES - 1 : -1]
        bar, found = critical_score(len(plain) ** 2 // 2 * errors.shape[1]), []
        for i, j in zip(*np.unravel_index(best, strength.shape), strict=True):
            if strength[i, j] > bar * np.sqrt(len(design)) / 2:
                both = np.c_[np.ones(len(errors)), self.part([plain[i], plain[j]])]
                product = standardised(residuals(both[:, 1:2] * both[:, 2:], both))
                if product.size and z_scores(product, errors).max() > bar:
                    gain = float(((product.T @ errors / len(errors)) ** 2).max())
                    found.append((int(column[i]), int(column[j]), gain))
        return found

    @cached_property
    def _gram(self) -> Array:
        gram = (self.design.T @ self.design).astype(float)
        return gram + 2e-5 * len(self.design) * np.eye(len(gram))

    @cached_property
    def _spectrum(self) -> Array:
        return spectrum(self.design)

    @cached_property
    def _precision(self) -> Array:
        return np.linalg.inv(self._gram)

    def _useful(self, products: Array, targets: Array, chosen: list[int]) -> list[int]:
        gram, steps = self._gram, len(targets)
        slopes = np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen])
        left = (gram.diagonal() - (gram[chosen] * slopes).sum(axis=0)) / steps
        variance = self._spectrum.T @ spectrum(residuals(targets, self.part(chosen)))
        sums = products - slopes.T @ products[chosen]
        scores = (sums**2 / (variance * np.maximum(left, 1e-4)[:, None] + 1e-9)).max(axis=1)
        scores[chosen] = 0
        return _best(scores)

    def _jointly_useful(self, products: Array, targets: Array) -> list[int]:
        if len(targets) < 2 * len(self.terms):
            return []
        squares = (self._precision @ products) ** 2 / self._precision.diagonal()[:, None]
        inflation = self._spectrum.T @ spectrum(targets) / len(targets)
        return _best((squares / (inflation + 1e-9)).max(axis=1)) + _best(squares.max(axis=1))[:4]

    def _pruned(self, chosen: list[int], targets: Array, bar: float) -> list[int]:
        while chosen:
            scores = z_scores(self.part(chosen), targets).max(axis=1)
            if scores.min() > bar and len(chosen) <= MOST_TERMS:
                break
            # Weak terms go together unless they are alike, when one may be hiding the other.
            dropped, alike = [int(scores.argmin())], np.abs(self._gram[np.ix_(chosen, chosen)])
            for index in np.argsort(scores)[1:]:
                if scores[index] < 0.8 * bar and alike[index, dropped].max() < 0.25 * len(targets):
                    dropped.append(index)
            chosen = [term for index, term in enumerate(chosen) if index not in dropped]
        return chosen


def bounds(ordered: Array) -> tuple[float, float, float]:
    """Round numbers at which to clip the sorted readings `ordered`, with their median between."""
    low, centre, high = ordered[(np.array([0.1, 0.5, 0.9]) * len(ordered)).astype(int)]
    scale = (high - low) / 2.56 or ordered[-1] - ordered[0]
    low, high = max(ordered[0], centre - _CLIP * scale), min(ordered[-1], centre + _CLIP * scale)
    return (
        roundest(low - scale / 2, low),
        roundest(centre - scale / 20, centre + scale / 20),
        roundest(high, high + scale / 2),
    )


def amounts_of(sample: Sample, term: Term) -> Array:
    """A term at each step, in its column's units, or NaN."""
    cells = sample.cells(term.column)
    if term.kind == "gap":
        return np.isnan(cells).astype(float)
    if term.kind == "label":
        return np.where(np.isnan(cells), np.nan, cells == term.label)
    low, centre, high = bounds(sample.ordered[term.column])
    clipped = np.clip(cells, low, high)
    return clipped if term.kind == "value" else np.abs(clipped - centre)


def unit_scaled(amounts: Array) -> tuple[Array, float]:
    """`amounts` with mean 0 and variance 1, and 0 where missing; and the scale divided by."""
    gaps = np.isnan(amounts)
    known = amounts[~gaps] if gaps.any() else amounts
    if not len(known) or not (size := float(np.ptp(known))):
        return np.zeros(len(amounts)), 1.0
    scaled = (amounts - known.mean()) / size  # so that no unit is too large to square
    scaled[gaps] = 0
    spread = float(np.sqrt(scaled @ scaled / len(scaled)))
    return scaled / spread, size * spread


def _terms_of(sample: Sample, column: int) -> list[Term]:
    known = sample.ordered[column]
    gaps = len(sample) - len(known)
    terms = [Term(column, "gap")] if min(gaps, len(known)) >= _LEAST_COUNT else []
    values = sample.values[column] - bool(gaps)
    if not sample.has_labels(column):
        return terms + [Term(column, "value"), Term(column, "spread")][: values - 1]
    counts = np.bincount(known.astype(np.int64))
    common = np.argsort(-counts, kind="stable")[:_COMMON_LABELS]
    common = common[counts[common] >= _LEAST_COUNT]
    # The commonest label is the baseline, so that no term is a sum of the others.
    return terms + [
        Term(column, "label", int(label)) for label in common[int(len(common) == values) :]
    ]


def _best(squares: Array) -> list[int]:
    best = np.argsort(-squares)[:_CANDIDATES]
    return best[squares[best] > _PROMISING**2].tolist()
