"""How many bins each axis gets, and where they lie."""

import math
from dataclasses import replace

import numpy as np

from pomdp_learn.data.alphabet import unused_name
from pomdp_learn.inference.encoding.axes import Axis, amounts_of_all
from pomdp_learn.inference.encoding.cutting import Cuts
from pomdp_learn.inference.encoding.grouping import MOST_GROUPS, merged
from pomdp_learn.inference.encoding.motion import is_smooth, needs_memory
from pomdp_learn.inference.encoding.sample import Sample, numbered
from pomdp_learn.policies.features import Feature, Groups, WeightedSum
from pomdp_learn.policies.task import Task

_NOISY_BINS, _SMOOTH_BINS = 14, 48  # the most for one axis
_ONLINE_CELLS, _OFFLINE_CELLS = 2.0, 0.5  # times the root of the number of steps
_TRIES = 25  # of each action with each symbol, below which labels are grouped


def laid_out(sample: Sample, axes: list[Axis], task: Task) -> list[Feature]:
    """A feature for each of `axes`, with as many bins as the data can bear."""
    free = [axis for axis in axes if axis.ordered and axis.weight]
    amounts = amounts_of_all(sample, free)
    is_state = is_smooth(sample, amounts) & ~needs_memory(sample, amounts)
    smooth = [axis for axis, flag in zip(free, is_state, strict=True) if flag]
    bins = _bins(sample.total, [axis for axis in free if axis not in smooth], smooth, task.offline)

    features: dict[Axis, Feature] = {}
    for axis in axes:
        if not isinstance(axis.feature, Groups):
            cuts = Cuts(axis, bins.get(axis, 1))
            # A grid for control stays even, as one axis alone does not say what to do.
            if axis in free and (task.offline or len(free) == 1 or axis not in smooth):
                cuts.sharpen(sample, task, math.prod(bins.values()) // bins[axis])
            features[axis] = replace(axis.feature, cuts=cuts.completed())

    keys = [feature.bins(sample.table) + 1 for feature in features.values()]
    room = sample.total / _TRIES / (numbered(sample.actions, *keys).max() + 1)
    sizes = _shared([axis for axis in axes if not axis.ordered], max(room, 4), MOST_GROUPS)
    for axis in axes:
        if isinstance(axis.feature, Groups):
            others = [other.levels(2) for other in axes if other is not axis]
            context = numbered(0 * sample.actions, *others[:3])
            features[axis] = merged(sample, axis.feature, sizes[axis], context)
    return _named(sample, [features[axis] for axis in axes])


def _bins(steps: int, noisy: list[Axis], smooth: list[Axis], offline: bool) -> dict[Axis, int]:
    """A noisy reading is evidence for the hidden model to add up, and a few levels hold most of it.

    A smooth one is the state itself, and all that is lost within a cell is lost for good.
    """
    finest = int(np.clip(math.sqrt(steps) / 9, 4, _NOISY_BINS))
    bins = _shared(noisy, 1.3 * finest * 2 ** (len(noisy) - 1), finest)
    cells = math.sqrt(steps / math.prod(bins.values()))
    cells *= _OFFLINE_CELLS if offline else _ONLINE_CELLS
    return bins | _shared(smooth, cells, int(np.clip(np.cbrt(steps), 4, _SMOOTH_BINS)))


def _shared(axes: list[Axis], cells: float, finest: int) -> dict[Axis, int]:
    """Bins for each of `axes`, whose product is at most `cells`, unless two each is more.

    The error of b bins falls as weight / b^2, and the next bin goes where that is greatest.
    """
    bins = dict.fromkeys(axes, 2)
    room = {axis: min(finest, len(np.unique(axis.values))) for axis in axes}
    while True:
        product = math.prod(bins.values())
        fitting = [a for a, b in bins.items() if b < room[a] and product * (b + 1) / b <= cells]
        if not fitting:
            return bins
        bins[max(fitting, key=lambda axis: axis.weight / bins[axis] ** 2)] += 1


def _named(sample: Sample, features: list[Feature]) -> list[Feature]:
    """The features, with sums called `score`, or `score1`, `score2` and so on."""
    count = sum(isinstance(feature, WeightedSum) for feature in features)
    wanted = ["score"] if count == 1 else [f"score{number + 1}" for number in range(count)]
    names = (unused_name(name, sample.table.names) for name in wanted)
    return [replace(f, name=next(names)) if isinstance(f, WeightedSum) else f for f in features]
