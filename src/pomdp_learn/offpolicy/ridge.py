"""Ridge regression of many targets at once, with an effect for each of many labels."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array

_PENALTIES = 10.0 ** np.arange(-4, 3)  # for each row, on standardised features
_PARTS = 3
_BEYOND = 0.25  # of a feature's range
_BACKFITS = 4


class Ridge(NamedTuple):
    """features @ slopes + intercept + the sum over columns of `effects`[column][level].

    A feature is first kept within its `bounds` [2, feature], a little beyond what was seen.
    """

    slopes: Array
    intercept: Array
    effects: list[Array]
    bounds: Array

    def predict(self, features: Array, levels: Array) -> Array:
        """[row, target]."""
        found = features.clip(*self.bounds) @ self.slopes + self.intercept
        for effects, own in zip(self.effects, levels.T, strict=True):
            found += effects.take(own, axis=0, mode="clip")
        return found

    def projected(self, axes: Array) -> "Ridge":
        """For the targets times `axes` [target, axis]."""
        axes = axes.astype(np.float32)
        effects = [effects @ axes for effects in self.effects]
        return Ridge(self.slopes @ axes, self.intercept @ axes, effects, self.bounds)


def fit_ridge(features: Array, levels: Array, targets: Array) -> tuple[Ridge, Array]:
    """The model, and a prediction [row, target] for each row from the other parts of the rows.

    Those predictions choose each target's penalty. Parts are contiguous, to keep episodes whole.
    """
    centre, scale, mean = features.mean(axis=0), features.std(axis=0), targets.mean(axis=0)
    scale = np.where(scale > 1e-4, scale, np.inf)
    x, y = (features - centre) / scale, (targets - mean).astype(np.float32)
    edges = np.linspace(0, len(x), _PARTS + 1).astype(int)
    parts, each = list(map(slice, edges[:-1], edges[1:])), np.arange(y.shape[1])
    grams = np.array([x[part].T @ x[part] for part in parts], float)
    moments = np.array([x[part].T @ y[part] for part in parts], float)
    penalties = len(x) * _PENALTIES[:, None, None]

    without = [
        _solved(np.linalg.eigh(grams.sum(axis=0) - gram), moments.sum(axis=0) - moment, penalties)
        for gram, moment in zip(grams, moments, strict=True)
    ]
    losses = [
        [((x[part] @ slopes - y[part]) ** 2).sum(axis=0) for slopes in options]
        for part, options in zip(parts, without, strict=True)
    ]
    best = np.sum(losses, axis=0).argmin(axis=0)
    held_out = np.concatenate(
        [x[part] @ options[best, :, each].T for part, options in zip(parts, without, strict=True)]
    )
    for column in levels.T:
        left = y - held_out
        for part in parts:
            others = np.r_[: part.start, part.stop : len(x)]
            held_out[part] += _level_means(column[others], left[others], column.max())[column[part]]

    slopes, effects = _backfitted(x, levels, y, grams.sum(axis=0), len(x) * _PENALTIES[best])
    slopes /= scale[:, None]
    bounds = np.stack([features.min(axis=0), features.max(axis=0)])
    bounds += np.outer([-_BEYOND, _BEYOND], np.ptp(bounds, axis=0))
    model = Ridge(slopes, (mean - centre @ slopes).astype(np.float32), effects, bounds)
    return model, held_out + mean


def _solved(gram: tuple[Array, Array], moments: Array, penalties: Array) -> Array:
    """[..., feature, target], from the eigenvalues and eigenvectors of the features' `gram`."""
    values, vectors = gram
    shrunk = vectors.T @ moments / (values.clip(0)[:, None] + penalties)
    return (vectors @ shrunk).astype(np.float32)


def _backfitted(
    x: Array, levels: Array, y: Array, gram: Array, penalties: Array
) -> tuple[Array, list[Array]]:
    """Slopes and effects in turn, each fitted to what the others leave."""
    decomposed, effects = np.linalg.eigh(gram), list[Array]()
    by_levels = np.zeros((levels.shape[1], *y.shape), np.float32)
    for _ in range(_BACKFITS if levels.size else 1):
        slopes = _solved(decomposed, x.T @ (left := y - by_levels.sum(axis=0)), penalties)
        left, effects = left - x @ slopes, []
        for column, own in zip(levels.T, by_levels, strict=True):
            left += own
            effects.append(_level_means(column, left, column.max()))
            own[:] = effects[-1][column]
            left -= own
    return slopes, effects


def _level_means(levels: Array, amounts: Array, last: int) -> Array:
    """[level, target], shrunk toward 0 as far as they differ only by noise (empirical Bayes).

    One more level, after the `last`, stands for any other.
    """
    cells = np.ones(len(levels), np.float32), (levels, np.arange(len(levels)))
    members = sparse.csr_array(cells, (last + 2, len(levels)))
    totals, counts = members @ amounts, members.sum(axis=1)[:, None]
    squares = (amounts**2).sum(axis=0)
    # Two rows of one level have the levels' variance as their covariance.
    shared = ((totals**2).sum(axis=0) - squares).clip(0) / (1 + (counts * (counts - 1)).sum())
    noise = (squares / len(levels) - shared).clip(0)
    return totals * shared / (counts * shared + noise + 1e-20)
