"""Where the thresholds of one axis lie."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.encoding.axes import Axis, even_cuts
from pomdp_learn.inference.encoding.rounding import roundest
from pomdp_learn.inference.encoding.sample import Sample
from pomdp_learn.inference.encoding.splitting import decisions, split
from pomdp_learn.policies.task import Task

_SUPPORT = 22  # a little over the tries that a log needs, to speak for an action
_SHIFTS = 0.15, 0.3, 0.5  # in even bins: where else to try a cut that is refused


class Cuts:
    """The thresholds so far of an `axis`, which is to have about so many `bins`.

    Distances along it are counted in even bins.
    """

    def __init__(self, axis: Axis, bins: int) -> None:
        self._axis, self._bins = axis, bins
        self._order = np.argsort(axis.values)[: np.count_nonzero(~np.isnan(axis.values))]
        self._values = axis.values[self._order]
        self._even = even_cuts(self._values, bins)
        self._marks = np.unique(np.r_[self._values[0], self._even, self._values[-1]])
        self._cuts = list(set(axis.cuts))
        self._best = self._taken = np.zeros(0, np.int64)
        self._support = 0.0

    def sharpen(self, sample: Sample, task: Task, other_cells: int) -> None:
        """Cut where the best action changes, and where the risk does.

        In a log, no later cut may leave too few tries of a bin's best action to support it, once
        they are shared among the other axes' `other_cells`.
        """
        changes, best = decisions(sample, self._axis, 1.0 if task.continuing else task.discount)
        self._best, self._taken = best[self._order], sample.taken.argmax(axis=1)[self._order]
        if task.offline:
            self._support = _SUPPORT * (2 * other_cells - 1) * len(sample) / sample.total
        for change in changes[: 1 + (self._bins > 5)]:
            shifted = [self._near(change, side * shift) for shift in _SHIFTS for side in (-1, 1)]
            any(self._add(cut, 0.2) for cut in (change, *shifted))
        if changes and self._bins > 7:  # with memory, the decision may change to either side
            for side in (-1, 1):
                self._add(self._near(changes[0], 0.4 * side), 0.25)
        risks = Axis(self._axis.feature, self._axis.values)
        split([risks], [], sample.outcomes, sample.actions, min(self._bins // 3, 3), 1)
        for cut in risks.cuts:
            self._add(cut, 0.1)

    def completed(self) -> Array:
        """All the thresholds, with even ones wherever there is room, from the middle outward."""
        for index in np.argsort(np.abs(np.arange(len(self._even)) - (len(self._even) - 1) / 2)):
            self._add(self._even[index], 0.5)
        return np.sort(np.array(self._cuts, float))

    def _add(self, cut: float, room: float) -> bool:
        places = self._places([cut, *self._cuts])
        at, *ends = np.searchsorted(self._values, [cut, -np.inf, *self._cuts, np.inf], "right")
        if at in ends or (np.abs(places[1:] - places[0]) <= room).any():
            return False
        start, stop = max(end for end in ends if end < at), min(end for end in ends if end > at)
        whole, parts = slice(start, stop), (slice(start, at), slice(at, stop))
        if self._support and any(self._loses_support(part, whole) for part in parts):
            return False
        self._cuts.append(cut)
        return True

    def _loses_support(self, part: slice, whole: slice) -> bool:
        tried = self._taken == np.bincount(self._best[part]).argmax()
        needed = min(self._support, max(tried.sum() / 4, _SUPPORT))
        return bool(tried[part].sum() < needed <= tried[whole].sum())

    def _places(self, cuts: list[float]) -> Array:
        return np.interp(cuts, self._marks, np.arange(len(self._marks)))

    def _near(self, cut: float, shift: float) -> float:
        ends = self._places([cut]) + shift + np.array([-0.07, 0.07])
        return roundest(*np.interp(ends, np.arange(len(self._marks)), self._marks))
