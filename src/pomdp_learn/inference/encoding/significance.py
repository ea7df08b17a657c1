"""Tests of whether a column tells anything, which hold for steps that depend on each other.

Slow columns and slow targets agree by chance far more often than independent rows would, and rare
events make sums far from normal. So each test must pass under two estimates of its variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.pacing import tick
from pomdp_learn.inference.encoding.sample import totals_by, within

FALSE_ALARMS = 0.004
"""The chance that one family of tests keeps any column that is mere noise."""
_BLOCKS, _LONGEST_BLOCK = 200, 32
_MEMORIES = 4  # how many times as long as a series persists a block lasts
_CUT_RUNS = 0.35
_FLIPS = 48


def critical_score(tests: int) -> float:
    """The z score that none of so many `tests` should reach by chance."""
    return float(-ndtri(FALSE_ALARMS / (2 * max(tests, 1))))


def spectrum(series: Array) -> Array:
    """[scale, k]: each series' Haar wavelet energy, over the root of the number of wavelets.

    For independent x and y, Var(sum_t x[t] y[t]) is about spectrum(x) . spectrum(y).
    """
    scales: list[Array] = []
    series = np.ascontiguousarray(series, np.float32)
    while len(series) > 1:
        first, second = series[: len(series) - 1 : 2], series[1::2]
        details = first - second
        energy = np.einsum("ij,ij->j", details, details) / 2 ** (len(scales) + 1)
        scales.append(energy / np.sqrt(len(details)))
        series = first + second
    return np.array(scales, float)


def z_scores(terms: Array, targets: Array) -> Array:
    """[term, target]: the evidence for each of `terms` [step, term], given all the others.

    With x the part of the term that the others leave, and e what they leave of the target, the
    score is sum_t x[t] e[t]. Its variance is the greater of what their spectra give, and what the
    scatter of its sums over blocks gives. Blocks last a few times as long as x and e persist.
    """
    steps, count = terms.shape
    precision = np.linalg.inv(terms.T @ terms + 1e-7 * steps * np.eye(count))
    own = terms @ (precision / precision.diagonal())
    sums, errors = own.T @ targets, targets - terms @ (precision @ (terms.T @ targets))
    slopes, power = sums * precision.diagonal()[:, None], spectrum(own)
    spectral = power.T @ spectrum(errors) + slopes**2 * (power**2).sum(axis=0)[:, None]
    length = int(np.clip(steps // _BLOCKS, 1, _LONGEST_BLOCK))
    x, e = (a[: steps - steps % length].reshape(steps // length, length, -1) for a in (own, errors))
    blocks = x.transpose(0, 2, 1) @ e + (x * x).sum(axis=1)[:, :, None] * slopes
    variance = np.maximum(spectral, len(blocks) * blocks.var(axis=0))
    shared = np.minimum.outer(_memories(own), _memories(errors))
    while len(blocks) >= 8 and (longer := length < _MEMORIES * (shared - 1)).any():
        blocks, length = blocks[: len(blocks) - 1 : 2] + blocks[1::2], 2 * length
        variance = np.maximum(variance, longer * len(blocks) * blocks.var(axis=0, ddof=1))
    return np.abs(sums) / np.sqrt(variance + 1e-12)


class Cells(NamedTuple):
    """Steps sorted into `cells` [step], and the `errors` [step, target] that these leave.

    `energy` [cell, target] sums the squared errors.
    """

    cells: Array
    errors: Array
    energy: Array

    @classmethod
    def of(cls, cells: Array, targets: Array) -> "Cells":
        errors = np.asfortranarray(within(targets, cells))
        return cls(cells, errors, totals_by(cells, errors**2))

    def gain(self, levels: Array, tests: int, least: float = 0.0) -> float:
        """The most of any target's variance that splitting the cells by `levels` [step] explains.

        It is 0 if it is under `least`, or could be chance in one of so many `tests`. The statistic
        is the sum, over the split cells, of the squared sum of their errors. It is compared with a
        scaled chi-square whose moments come first from independent steps, and then from flipping
        the signs of whole blocks.
        """
        tick()
        keys = self.cells * (width := levels.max() + 1) + levels
        if len(self.energy) * width > 4 * len(keys):
            occurring, fine = np.unique(keys, return_inverse=True)
        else:
            occurs = np.bincount(keys) > 0
            occurring, fine = np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[keys]
        parent, sizes = occurring // width, np.bincount(fine)
        share = (sizes / np.bincount(parent, sizes)[parent])[:, None]
        squares = totals_by(fine, self.errors) ** 2
        expected = share * (1 - share) * self.energy[parent]
        gains = ((squares - expected) / sizes[:, None]).sum(axis=0) / len(keys)
        level, found = FALSE_ALARMS / (tests * max(len(gains), 1)), squares.sum(axis=0)
        probabilities = _tail(found, expected.sum(axis=0), 4 * (expected**2).sum(axis=0))
        hopeful = np.flatnonzero((probabilities < level) & (gains > max(least, 1e-9)))
        for target in hopeful[np.argsort(probabilities[hopeful])][:2]:
            flipped, lost = _flipped(self.errors[:, target], levels)
            sums = totals_by(fine, flipped) - share * totals_by(self.cells, flipped)[parent]
            draws = (sums**2).sum(axis=0) / (1 - lost)
            if _tail(found[target], draws.mean(), draws.var(ddof=1)) < level:
                return float(gains[hopeful].max())
        return 0.0


def _tail(found: Array, mean: Array, variance: Array) -> Array:
    """The chance that a scaled chi-square with this mean and variance exceeds what was found."""
    scale = (variance + 1e-30) / (2 * mean + 1e-15)
    return chdtrc(np.maximum(mean / scale, 1), found / scale)


def _flipped(errors: Array, levels: Array) -> tuple[Array, float]:
    """[step, flip]: `errors` with random signs, shared for as long as they and `levels` persist.

    Also about what share of their sums' variance is lost where the blocks' ends cut a run.
    """
    rng = np.random.default_rng(0)
    codes = np.c_[levels, rng.normal(size=(levels.max() + 1, 2))[levels]]
    length = min(_memories(codes).max(), _memories(errors[:, None])[0])
    blocks = np.arange(len(errors)) // int(1 + 2 * _MEMORIES * (length - 1))
    signs = 2.0 * rng.integers(2, size=(_FLIPS, blocks[-1] + 1), dtype=np.int8) - 1
    return (signs[:, blocks] * errors).T, (1 - 1 / length) * _CUT_RUNS


def _memories(series: Array) -> Array:
    """[k]: about how many steps of each of `series` [step, k] are worth one independent step."""
    sums = np.ascontiguousarray(series - series.mean(axis=0), np.float32)
    energy = longest = np.einsum("ij,ij->j", sums, sums) + 1e-30
    while len(sums) >= 16:
        sums = sums[: len(sums) - 1 : 2] + sums[1::2]
        longest = np.maximum(longest, np.einsum("ij,ij->j", sums, sums))
    return longest / energy
