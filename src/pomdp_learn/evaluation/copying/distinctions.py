"""What a function tells apart in each column and in the reward, found by asking it.

Every cell of a history is replaced by the example of its bin. If that changes an answer, bisection
finds one cell that does it, and then the value at which it happens, and the bin is split there.
This is the alphabet abstraction refinement of Howar, Steffen and Merten (VMCAI 2011).
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.evaluation.copying.episodes import Episode, Examiner
from pomdp_learn.inference.encoding.rounding import cut_between
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import Feature, Groups, Thresholds

_MOST_CUTS = 16  # the log must have enough steps between any two


class Bins:
    """The distinct `values` of one column, and the bin of each, named by one member: `example`.

    Missing cells are a bin of their own once it is `used`.
    """

    def __init__(self, cells: Array, ordered: bool) -> None:
        self.values, self.ordered, self.used = np.unique(cells[~np.isnan(cells)]), ordered, False
        self.example = np.full(len(self.values), len(self.values) // 2)

    def examples_of(self, cells: Array) -> Array:
        if not len(self.values):
            return cells
        at = np.minimum(np.searchsorted(self.values, cells), len(self.values) - 1)
        return np.where(np.isnan(cells) & self.used, np.nan, self.values[self.example[at]])

    @property
    def cuts(self) -> Array:
        below = np.flatnonzero(np.diff(self.example) * self.ordered)
        return np.array([cut_between(*self.values[at : at + 2]) for at in below], float)

    def split(self, cell: float, answer: Callable[[float], int]) -> None:
        """Part a `cell` from its example, since they get different answers."""
        self.used = True
        if np.isnan(cell):
            return
        at = int(np.searchsorted(self.values, cell))
        members = np.flatnonzero(self.example == self.example[at])
        if self.ordered:
            low, high = sorted((at, self.example[at]))
            sides = members >= _change(lambda i: answer(self.values[i]), low, high)
        else:
            sides = np.array([answer(value) for value in self.values[members]])
        for side in np.unique(sides):
            own = members[sides == side]
            self.example[own] = own[len(own) // 2]


class Distinctions:
    """Bins for each of a log's `columns`, and for the `reward`."""

    def __init__(self, examiner: Examiner) -> None:
        self._examiner, table = examiner, examiner.table
        self.columns = [
            Bins(cells, column.labels is None)
            for column, cells in zip(table.columns, table.cells.T, strict=True)
        ]
        self.reward = Bins(examiner.rewards, ordered=True)
        self._all = [*self.columns, self.reward]

    def examples_of(self, cells: Array) -> Array:
        """[moment, column + 1], with each cell replaced by the example of its bin."""
        return np.stack(list(map(Bins.examples_of, self._all, cells.T)), axis=1)

    def refine(self, episodes: list[Episode], most_asked: int) -> float:
        """Split bins until they settle every answer, or too many have been asked or cut.

        Returns the share of the answers that they then fail to settle.
        """
        ends = np.cumsum([len(episode.actions) for episode in episodes])[:-1]
        cells = np.concatenate([episode.cells for episode in episodes])
        actions = [action for episode in episodes for action in episode.actions]
        while True:
            examples, wrong, has_split = self.examples_of(cells), 0, False
            moments = self._examiner.moments(actions, examples)
            for episode, start in zip(episodes, [0, *ends.tolist()], strict=True):
                own = moments[start : start + len(episode.actions)]
                if (answers := self._examiner.answers(own)) != episode.answers:
                    wrong += np.not_equal(answers, episode.answers).sum()
                    while self._may_split(most_asked) and self._split_on(episode):
                        has_split = True
                    if has_split:
                        break
            if not has_split:
                return float(wrong / len(cells))

    def encoder(self) -> Encoder:
        table, features = self._examiner.table, list[Feature]()
        for column, bins in zip(table.columns, self.columns, strict=True):
            if bins.used and bins.ordered:
                features.append(Thresholds(column.name, bins.cuts))
            elif bins.used:
                groups = np.unique(bins.example, return_inverse=True)[1].astype(np.int32)
                features.append(replace(Groups.of_distinct(table, column.name), groups=groups))
        return Encoder.of(features, table)

    def _may_split(self, most_asked: int) -> bool:
        cuts = sum(len(bins.cuts) for bins in self._all if bins.used)
        return cuts < _MOST_CUTS and self._examiner.asked < most_asked

    def _split_on(self, episode: Episode) -> bool:
        """Split one bin for the first answer in the episode that is not settled, if any is not."""
        examiner, examples = self._examiner, self.examples_of(episode.cells)
        moments = examiner.moments(episode.actions, examples)
        asked = (examiner.answer(moments, n) != a for n, a in enumerate(episode.answers, 1))
        if not (length := next((n for n, differs in enumerate(asked, 1) if differs), 0)):
            return False
        actions, real = episode.actions[:length], episode.cells[:length]

        def mixed(count: int) -> Array:
            """With the first `count` cells replaced."""
            is_early = np.arange(real.size).reshape(real.shape) < count
            return np.where(is_early, examples[:length], real)

        count = _change(
            lambda n: examiner.answer(examiner.moments(actions, mixed(n))), 0, real.size
        )
        cells, (moment, column) = mixed(count), divmod(count - 1, real.shape[1])
        history = examiner.moments(actions, cells)

        def answer(cell: float) -> int:
            cells[moment, column] = cell
            history[moment] = examiner.moments([actions[moment]], cells[[moment]])[0]
            return examiner.answer(history)

        self._all[column].split(real[moment, column], answer)
        return True


def _change(answer: Callable[[int], int], low: int, high: int) -> int:
    """An i in (low, high] whose answer differs from that of i - 1. Those of the ends differ."""
    first = answer(low)
    return bisect_left(range(high + 1), True, low + 1, high, key=lambda i: answer(i) != first)
