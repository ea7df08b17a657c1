"""The steps that an encoder is learned from, and what happened after each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.core.pacing import tick
from pomdp_learn.data.columns import ObservationTable

MOST_STEPS = 120_000
MOST_CELLS = 6_000_000
FEW_VALUES = 32
_ONLINE_STEPS = 20_000
_STRETCHES = 64
_ACTION_GROUPS = 12
_DECAYS = (0.7, 0.95)
_RETURN_DECAY = 0.8
_LONGEST_LAG = 64
_KNOTS = (0.005, 0.03, 0.12, 0.5, 0.88, 0.97, 0.995)  # the quantiles at which curves bend


@dataclass(frozen=True, eq=False)
class Sample:
    """Stretches of `steps`, and the `table` whose row t was seen before step t.

    `onward` [step] says that the next step here is the next of the same episode, and `logged`
    [step] that another policy chose the action. `total` counts the steps that were sampled from.
    """

    steps: Array
    table: ObservationTable
    onward: Array
    logged: Array
    total: int

    @classmethod
    def of(cls, steps: Array, table: ObservationTable, logged: int, online: bool) -> "Sample":
        """All the `steps`, or evenly spaced stretches if there are too many.

        An `online` run learns again and again, so it takes fewer each time.
        """
        most = min(MOST_STEPS, MOST_CELLS // len(table.columns))
        most = min(most, max(_ONLINE_STEPS, len(steps) // 3)) if online else most
        chosen = np.arange(len(steps))
        if len(steps) > most:
            length = most // _STRETCHES
            starts = np.linspace(0, len(steps) - length, _STRETCHES).astype(np.int64)
            chosen = spans(starts, np.full(_STRETCHES, length))
        kept = steps[chosen]
        onward = np.r_[(np.diff(chosen) == 1) & (np.diff(kept["time"]) == 1), False]
        cells = np.asfortranarray(table.cells[kept["observation"]])
        rows = ObservationTable(table.columns, cells)
        return cls(kept, rows, onward, chosen < logged, len(steps))

    def __len__(self) -> int:
        return len(self.steps)

    def cells(self, column: int) -> Array:
        return self.table.cells[:, column]

    def has_labels(self, column: int) -> bool:
        return self.table.columns[column].labels is not None

    @cached_property
    def ordered(self) -> list[Array]:
        """Each column's cells, sorted, without the missing ones."""
        columns = (np.sort(cells) for cells in self.table.cells.T)
        return [cells[: np.searchsorted(cells, np.nan)] for cells in columns]

    @cached_property
    def values(self) -> Array:
        """How many values each column takes [column], missing being one of them."""
        counts = [
            np.count_nonzero(cells[1:] != cells[:-1]) + (len(cells) > 0) + (len(cells) < len(self))
            for cells in self.ordered
        ]
        return np.array(counts)

    @cached_property
    def varying(self) -> list[int]:
        return np.flatnonzero(self.values > 1).tolist()

    def is_discrete(self, column: int) -> bool:
        """Whether it holds labels, a few numbers, or whole numbers that each recur."""
        if self.has_labels(column) or self.values[column] <= min(FEW_VALUES, len(self) / 3):
            return True
        return self.values[column] <= len(self) / 10 and not (self.ordered[column] % 1).any()

    @cached_property
    def actions(self) -> Array:
        """The actions [step], numbered afresh from 0."""
        return numbered(self.steps["action"])

    @cached_property
    def taken(self) -> Array:
        """[step, action]: 1 for the action taken. Very many actions share a few entries."""
        groups = self.actions % _ACTION_GROUPS
        return np.eye(groups.max() + 1)[groups]

    @cached_property
    def outcomes(self) -> Array:
        """[step, outcome]: the reward and the episode's end, less their means for the action.

        The reward's rank is another, where heavy tails make it say something else.
        """
        rewards = self.steps["reward"]
        _, level, counts = np.unique(rewards, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(counts) - counts / 2)[level]
        found = standardised(np.c_[rewards, self.steps["terminated"]])
        found = standardised(within(found, self.actions))
        ranks = standardised(within(standardised(ranks[:, None]), self.actions))
        if len(counts) > FEW_VALUES and (ranks.T @ found).max(initial=0) < 0.8 * len(self):
            return np.c_[found, ranks]
        return found

    @cached_property
    def returns(self) -> Array:
        """[step, outcome]: the outcomes from each step on, less their means for its action."""
        return within(self.coming(self.outcomes, _RETURN_DECAY), self.actions)

    @cached_property
    def targets(self) -> Array:
        """What happens next [step, target], standardised. For each action and outcome:

        - the outcome, if the action is taken now;
        - the outcomes from now on, if it is taken now;
        - the outcomes of taking it, now or later, at two rates of decay.
        """
        parts = [now := self.by_action(self.outcomes)]
        if self.onward.any():
            parts += [self.by_action(self.returns), self.returns]
            parts += [self.coming(now, decay) for decay in _DECAYS]
        return standardised(np.hstack([*parts, self.outcomes]))

    @cached_property
    def choices(self) -> Array:
        """[step, action]: the behaviour policy's actions less their means, and 0 at other steps."""
        return within(self.taken, self.logged.astype(int)) * self.logged[:, None]

    def by_action(self, amounts: Array) -> Array:
        """`amounts` [step, k] as [step, action * k], with 0 under the actions not taken."""
        return (self.taken[:, :, None] * amounts[:, None]).reshape(len(self), -1)

    def coming(self, amounts: Array, decay: float) -> Array:
        """y[t] = amounts[t] + decay y[t + 1], within an episode, by doubling the reach."""
        totals, carried, reach = amounts.copy(), decay * self.onward, 1
        while reach < _LONGEST_LAG and carried.any():
            totals[:-reach] += carried[:-reach, None] * totals[reach:]
            carried[:-reach] *= carried[reach:].copy()
            reach *= 2
        return totals

    def following(self, amounts: Array) -> Array:
        """`amounts` [step, k] at the next step, less their means for the action, or else 0."""
        cells = np.where(self.onward, self.actions + 1, 0)
        return within(np.roll(amounts, -1, axis=0), cells) * self.onward[:, None]


def numbered(*keys: Array) -> Array:
    """The combinations of `keys` [step] that occur, numbered from 0. NaN is a value too."""
    cells = _ranks(keys[0])
    for key in keys[1:]:
        levels = _ranks(key)
        cells = _ranks(cells * (levels.max() + 1) + levels)
    return cells


def _ranks(key: Array) -> Array:
    if key.dtype.kind == "i" and key.min() >= 0 and key.max() < 4 * len(key):  # needs no sorting
        return (np.cumsum(np.bincount(key) > 0) - 1)[key]
    return np.unique(key, return_inverse=True)[1]


def totals_by(cells: Array, amounts: Array, count: int = 0) -> Array:
    """The sums of `amounts` [step, k] in each of at least `count` `cells`, as [cell, k]."""
    totals = np.empty((max(count, cells.max() + 1), amounts.shape[1]))
    for index, column in enumerate(amounts.T):
        totals[:, index] = np.bincount(cells, column, len(totals))
    return totals


def within(amounts: Array, cells: Array) -> Array:
    """`amounts` [step, k] less their mean in each step's cell."""
    return amounts - (totals_by(cells, amounts) / np.maximum(np.bincount(cells), 1)[:, None])[cells]


def standardised(amounts: Array) -> Array:
    """The columns of `amounts` that vary by more than rounding, with mean 0 and variance 1."""
    centred = amounts - amounts.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))
    varies = spread > 1e-9 * np.maximum(np.abs(amounts[0]), 1e-3)
    return np.asfortranarray(centred[:, varies] / spread[varies])


def curves(scores: Array) -> Array:
    """A basis [step, j] for the piecewise linear functions of each of `scores` [step, k]."""
    knots = np.quantile(scores, _KNOTS, axis=0) if scores.size else np.zeros((0, 0))
    return np.hstack([np.ones((len(scores), 1)), scores, *(np.maximum(scores, k) for k in knots)])


def residuals(amounts: Array, given: Array) -> Array:
    """What a least-squares fit on `given` [step, j] leaves of `amounts` [step, k]."""
    tick()
    gram = given.T @ given + 1e-9 * len(given) * np.eye(given.shape[1])
    return amounts - given @ np.linalg.solve(gram, given.T @ amounts)
