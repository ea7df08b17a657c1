"""Thresholds at which something changes: the logged action, the risk, or the best action."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.pacing import tick
from pomdp_learn.inference.encoding.axes import Axis, even_cuts
from pomdp_learn.inference.encoding.rounding import cut_between, roundest
from pomdp_learn.inference.encoding.sample import Sample, numbered, totals_by, within
from pomdp_learn.inference.encoding.significance import Cells
from pomdp_learn.policies.features import binned

_TRIED, _ZOOMS = 48, 4  # cuts tried at once, and rounds of closing in on the best
_LEAST_GAIN, _NEW_AXIS_GAIN = 0.03, 0.2  # of the error removed so far, or that left if less
_RULE = 0.25  # the share of the error that a cut must remove, to be placed exactly
_LEAST_TRIES, _SWEEPS = 2, 100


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


def decisions(sample: Sample, axis: Axis, discount: float) -> tuple[list[float], Array]:
    """Where on `axis` the best action changes, most stake first; and each step's best action.

    The best actions are those of a counted model whose states are fine bins of this axis alone.
    """
    known = ~np.isnan(axis.values)
    bins = int(np.clip(np.sqrt(known.sum()) / 2, 2, _TRIED))
    cells = numbered(binned(axis.values, even_cuts(np.sort(axis.values[known]), bins)))
    gap = int(not known.all())  # the first cell is for missing values
    worth = _action_values(sample, cells, gap, discount)
    wanted, worth, sizes = worth.argmax(axis=1)[cells], worth[gap:], np.bincount(cells)[gap:]
    centres = np.bincount(cells, np.nan_to_num(axis.values))[gap:] / sizes
    best, found = worth.argmax(axis=1), []
    for i in np.flatnonzero(np.diff(best)):
        if np.isfinite(worth[i : i + 2, best[i : i + 2]]).all():
            both = np.isfinite(worth[:, best[i : i + 2]]).all(axis=1)
            lead = np.subtract(*np.where(both, worth[:, best[i : i + 2]].T, 0))
            stake = min(lead[: i + 1] @ sizes[: i + 1], -lead[i + 1 :] @ sizes[i + 1 :])
            width = centres[i + 1] - centres[i]
            crossing = centres[i] + width * lead[i] / (lead[i] - lead[i + 1])
            found.append((stake, roundest(crossing - width / 4, crossing + width / 4)))
    return [cut for stake, cut in sorted(found, reverse=True) if stake > 0], wanted


def _action_values(sample: Sample, cells: Array, first: int, discount: float) -> Array:
    """[cell, action], or -inf if untried. From `first` on, cells borrow from their neighbours."""
    count, actions = cells.max() + 1, sample.taken.shape[1]
    slots = cells * actions + sample.taken.argmax(axis=1)
    ended = sample.steps["terminated"]
    usable = sample.onward | ended
    near = np.eye(count)
    near[first:, first:] += (np.eye(count - first, k=1) + np.eye(count - first, k=-1)) / 2

    def pooled(keys: Array, amounts: Array, width: int = 1) -> Array:
        totals = np.bincount(keys, amounts, count * actions * width)
        return (near @ totals.reshape(count, -1)).reshape(count, actions, width)

    tries = pooled(slots, usable)
    rewards = pooled(slots, usable * sample.steps["reward"]) / np.maximum(tries, 1)
    moves = pooled(slots * count + np.roll(cells, -1), sample.onward, count) / np.maximum(tries, 1)
    rewards = np.where(tries >= _LEAST_TRIES, rewards, -np.inf)[..., 0]
    values = np.zeros(count)
    for _ in range(_SWEEPS):
        tick()
        worth = rewards + discount * moves @ values
        values = worth.max(axis=1)
        values[np.isinf(values)] = values[np.isfinite(values)].min(initial=0)
    return worth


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
