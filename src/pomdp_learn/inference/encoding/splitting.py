"""Thresholds at which something changes: the logger's action, the risk, or the best action."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.encoding.axes import Axis, even_cuts
from pomdp_learn.inference.encoding.rounding import cut_between, roundest
from pomdp_learn.inference.encoding.sample import Sample, numbered, totals_by, within
from pomdp_learn.inference.encoding.significance import Cells
from pomdp_learn.policies.features import binned

_TRIED, _ZOOMS = 48, 4
_LEAST_GAIN, _NEW_AXIS_GAIN = 0.03, 0.2
_RULE = 0.25
_LEAST_TRIES = 10


def split(
    axes: list[Axis], spare: list[Axis], targets: Array, cells: Array, most: int, tests: int
) -> list[Axis]:
    """Add up to `most` cuts that predict `targets` [step, k] within `cells` [step], like a tree.

    Each cut divides every cell, and must be significant among so many `tests`. One of the `spare`
    axes multiplies the symbols, so it must gain more. Returns those of them that were cut.
    """
    taken, gained = list[Axis](), 0.0
    for _ in range(most if targets.size and axes + spare else 0):
        known = Cells.of(cells, targets)
        left, options = float(known.energy.sum()), []
        for axis in axes + spare:
            gain, cut = _best_cut(axis, cells, known.errors)
            new = axis in spare and axis not in taken
            if gain > (_NEW_AXIS_GAIN if new else _LEAST_GAIN) * min(gained, left) + 1e-6:
                options.append((gain, cut, axis))
        for option in sorted(options, key=lambda option: -option[0])[:3]:
            gain, cut, axis = option
            levels = axis.levels(0) if cut is None else binned(axis.values, np.array([cut])) + 1
            if known.gain(levels, tests * _TRIED):
                break
        else:
            break
        axis.cuts += [] if cut is None else [cut]
        taken += [axis] * (axis in spare and axis not in taken)
        cells, gained = numbered(cells, levels), gained + gain
    return taken


def decision_cuts(sample: Sample, axis: Axis, bins: int) -> list[float]:
    """Up to two values of `axis` at which the action with the best coming rewards changes."""
    known = ~np.isnan(axis.values)
    values, taken = axis.values[known], sample.taken[known]
    rewards = sample.steps["reward"][:, None]
    returns = sample.coming(rewards - rewards.mean(), 0.8)[known]
    cells = numbered(binned(values, even_cuts(np.sort(values), bins)))
    tries = totals_by(cells, taken)
    worth = totals_by(cells, taken * returns) / np.maximum(tries, 1)
    worth[tries < _LEAST_TRIES] = -np.inf
    centres, best, found = np.bincount(cells, values) / np.bincount(cells), worth.argmax(axis=1), []
    for i in np.flatnonzero(np.diff(best)):
        if np.isfinite(pair := worth[i : i + 2, best[i : i + 2]]).all():
            before, after = pair[:, 0] - pair[:, 1]
            width = centres[i + 1] - centres[i]
            crossing = centres[i] + width * before / (before - after)
            found.append((before - after, roundest(crossing - width / 16, crossing + width / 16)))
    return [cut for _, cut in sorted(found)[-2:]]


def _best_cut(axis: Axis, cells: Array, errors: Array) -> tuple[float, float | None]:
    """The fall in squared `errors` from the best cut, and a round one that does nearly as well.

    Labels are not cut, but all told apart.
    """
    total = float((errors**2).sum())
    if not axis.ordered:
        fine = numbered(cells, axis.levels(0))
        left = float((within(errors, fine) ** 2).sum())
        return total - left * (len(fine) - cells.max()) / max(len(fine) - fine.max(), 1), None
    known = ~np.isnan(axis.values)
    values, cells = axis.values[known], cells[known]
    distinct, rank = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return 0.0, None
    amounts = np.c_[np.ones(len(values)), within(errors[known], cells)]
    low, high, count = 0, len(distinct) - 2, cells.max() + 1
    for _ in range(_ZOOMS):
        tried = np.unique(np.linspace(low, high, _TRIED).astype(int))
        slots = np.searchsorted(tried, np.arange(len(distinct)))[rank] * count + cells
        sums = totals_by(slots, amounts, (len(tried) + 1) * count)
        sums = sums.reshape(len(tried) + 1, count, -1).cumsum(axis=0)
        below, sizes = sums[:-1, :, 0], sums[-1, :, 0]
        shares = sizes / np.maximum(below * (sizes - below), 1)
        gains = ((sums[:-1, :, 1:] ** 2).sum(axis=2) * shares).sum(axis=1)
        # A cut that explains much is a rule, and must be exact. Any other may as well be round.
        good = gains >= gains.max() * (1 - (1e-9 if gains.max() > _RULE * total else 0.01))
        first = last = int(gains.argmax())
        while first and good[first - 1]:
            first -= 1
        while last + 1 < len(good) and good[last + 1]:
            last += 1
        if len(tried) > high - low or last - first > 2:
            break
        low, high = tried[max(first - 1, 0)], tried[min(last + 1, len(tried) - 1)]
    return float(gains.max()), cut_between(distinct[tried[first]], distinct[tried[last] + 1])
