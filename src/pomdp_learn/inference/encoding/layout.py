"""How many bins each axis gets, and where they lie."""

from dataclasses import replace

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import unused_name
from pomdp_learn.inference.encoding.axes import Axis, even_cuts
from pomdp_learn.inference.encoding.motion import SMOOTH, needs_memory, predictability
from pomdp_learn.inference.encoding.rounding import roundest
from pomdp_learn.inference.encoding.sample import Sample, numbered, standardised, totals_by, within
from pomdp_learn.inference.encoding.splitting import decisions, split
from pomdp_learn.policies.features import Feature, Groups, WeightedSum
from pomdp_learn.policies.task import Task

_NOISY_BINS = 14
_SMOOTH_CELLS = 2.0  # times the root of the number of steps
_TRIES = 25  # of each action with each symbol, below which labels are grouped
_SUPPORT = 22
_SHIFTS = 0.15, 0.3, 0.5
_COMMON_LABELS = 64


def laid_out(sample: Sample, axes: list[Axis], task: Task) -> list[Feature]:
    """A feature for each of `axes`, with as many bins as the data can bear."""
    online = not task.offline
    ordered = [axis for axis in axes if axis.ordered]
    free = [axis for axis in ordered if axis.weight]
    amounts = [axis.amounts() for axis in free]
    smooth = np.zeros(0, bool)
    if free:
        smooth = predictability(sample, np.hstack(amounts)) > SMOOTH
        smooth &= ~needs_memory(sample, np.hstack(amounts))
    root, bins = np.sqrt(sample.total), dict.fromkeys(ordered, 1)
    noisy = [axis for axis, flag in zip(free, smooth, strict=True) if not flag]
    # A noisy reading is evidence for the hidden model to add up, and a few levels hold most of it.
    finest = int(np.clip(root / 9, 4, _NOISY_BINS))
    bins |= _shared(noisy, 1.3 * finest * 2 ** (len(noisy) - 1), finest)
    # A smooth one is the state itself, and all that is lost within a cell is lost for good.
    cells = _SMOOTH_CELLS * root / (1 if online else 4) / np.sqrt(np.prod(list(bins.values())))
    bins |= _shared(
        [a for a in free if a not in noisy], cells, int(np.clip(np.cbrt(sample.total), 4, 48))
    )
    sharp = [axis for axis in free if len(free) == 1 or axis in noisy or not online]
    features = {axis: _cut(sample, axis, bins, axis in sharp, task) for axis in ordered}
    labelled = [axis for axis in axes if not axis.ordered]
    if labelled:
        keys = [feature.bins(sample.table) + 1 for feature in features.values()]
        room = sample.total / _TRIES / (numbered(sample.actions, *keys).max() + 1)
        sizes = _shared(labelled, max(room, 4), _COMMON_LABELS)
        for axis in labelled:
            others = [other.levels(2) for other in axes if other is not axis][:3]
            features[axis] = _grouped(
                sample, axis, sizes[axis], numbered(sample.actions * 0, *others)
            )
    return _named(sample, [features[axis] for axis in axes])


def _shared(axes: list[Axis], cells: float, finest: int) -> dict[Axis, int]:
    """Bins for each of `axes`, whose product is at most `cells`, unless two each is more.

    The error of b bins falls as weight / b^2, and the next bin goes where that is greatest.
    """
    bins = dict.fromkeys(axes, 2)
    room = {axis: min(finest, len(np.unique(axis.values))) for axis in axes}
    while True:
        product = np.prod(list(bins.values()), dtype=float)
        fitting = [a for a, b in bins.items() if b < room[a] and product * (b + 1) / b <= cells]
        if not fitting:
            return bins
        bins[max(fitting, key=lambda axis: axis.weight / bins[axis] ** 2)] += 1


def _cut(sample: Sample, axis: Axis, sizes: dict[Axis, int], sharpen: bool, task: Task) -> Feature:
    """The axis's own cuts, then those where the decision or the risk changes, then even ones.

    In a log, no cut may leave a bin with too few tries of its best action to vouch for it.
    """
    order = np.argsort(axis.values)[: np.count_nonzero(~np.isnan(axis.values))]
    known, cuts = axis.values[order], sorted(set(axis.cuts))
    bins, others = sizes[axis], np.prod([size for a, size in sizes.items() if a is not axis])
    even = even_cuts(known, bins)
    marks = np.unique(np.r_[known[0], even, known[-1]])
    changes, wanted, taken = list[float](), np.zeros(0, np.int64), np.zeros(0, np.int64)
    if sharpen:
        changes, best = decisions(sample, axis, 1.0 if task.continuing else task.discount)
        wanted, taken = best[order], sample.taken.argmax(axis=1)[order]

    def is_supported(start: int, stop: int) -> bool:
        tries = np.count_nonzero(taken[start:stop] == np.bincount(wanted[start:stop]).argmax())
        return tries * sample.total / len(sample) >= _SUPPORT * (2 * others - 1)

    def add(cut: float, least: float) -> bool:
        places = np.interp([cut, *cuts], marks, np.arange(len(marks)))
        at, *ends = np.searchsorted(known, [cut, -np.inf, *cuts, np.inf], "right")
        if at in ends or (np.abs(places[1:] - places[0]) <= least).any():
            return False
        start, stop = max(end for end in ends if end < at), min(end for end in ends if end > at)
        if sharpen and task.offline and not (is_supported(start, at) and is_supported(at, stop)):
            return False
        cuts.append(cut)
        return True

    def near(cut: float, shift: float) -> float:
        """A round cut, about `shift` even bins away."""
        place = np.interp(cut, marks, np.arange(len(marks))) + shift
        return roundest(*np.interp([place - 0.07, place + 0.07], np.arange(len(marks)), marks))

    for change in changes[: 1 + (bins > 5)]:
        shifted = (near(change, side * shift) for shift in _SHIFTS for side in (-1, 1))
        any(add(cut, 0.2) for cut in (change, *shifted))
    if changes and bins > 7:  # with memory, the decision may change a little to either side
        add(near(changes[0], -0.4), 0.25)
        add(near(changes[0], 0.4), 0.25)
    if sharpen:
        risks = replace(axis, cuts=[])
        split([risks], [], sample.outcomes, sample.actions, min(bins // 3, 3), 1)
        for cut in risks.cuts:
            add(cut, 0.1)
    for cut in even.tolist():
        add(cut, 0.5)
    assert not isinstance(axis.feature, Groups)
    return replace(axis.feature, cuts=np.sort(cuts))


def _grouped(sample: Sample, axis: Axis, count: int, context: Array) -> Feature:
    """The labels in `count` groups, by Ward's merging of those that act alike in each `context`."""
    feature = axis.feature
    assert isinstance(feature, Groups)
    if feature.size <= count:
        return feature
    labels = feature.bins(sample.table)
    known = labels >= 0
    sizes = np.bincount(labels[known], minlength=feature.size)
    # Rare labels share a group: their means are mostly luck, which grouping would then reward.
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    groups = numbered(np.where((sizes >= _TRIES) & (rank < _COMMON_LABELS), rank, -1))
    targets = within(np.c_[sample.targets, 3 * standardised(sample.choices)], context)[known]
    shape = groups.max() + 1, context.max() + 1, -1
    slots = groups[labels[known]] * shape[1] + context[known]
    sums = totals_by(slots, np.c_[np.ones(len(slots)), targets], shape[0] * shape[1]).reshape(shape)
    while len(sums) > count:
        n, means = sums[:, :, 0], sums[:, :, 1:] / np.maximum(sums[:, :, :1], 1)
        gaps = np.array([((mean - means) ** 2).sum(axis=2) for mean in means])
        costs = (n[:, None] * n / np.maximum(n[:, None] + n, 1) * gaps).sum(axis=2)
        costs[np.tril_indices(len(costs))] = np.inf
        first, second = np.unravel_index(costs.argmin(), costs.shape)
        sums[first] += sums[second]
        sums, groups = (
            np.delete(sums, second, axis=0),
            numbered(np.where(groups == second, first, groups)),
        )
    return replace(feature, groups=groups.astype(np.int32))


def _named(sample: Sample, features: list[Feature]) -> list[Feature]:
    """The features, with sums called `score`, or `score1`, `score2` and so on."""
    count = sum(isinstance(feature, WeightedSum) for feature in features)
    wanted = ["score"] if count == 1 else [f"score{number + 1}" for number in range(count)]
    names = (unused_name(name, sample.table.names) for name in wanted)
    return [replace(f, name=next(names)) if isinstance(f, WeightedSum) else f for f in features]
