"""History summaries: a fixed list of numbers for any history, updated in constant time a step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.columns import ObservationTable
from pomdp_learn.kernels.jit import kernel

_MOST_INDICATORS = 16  # for the commonest labels of a column, and the commonest actions
_MOST_TRACKED = 32
_MOST_PAIRS = 64
_FAST, _SLOW = 1 / 3, 1 / 100  # the rates of moving means
_CHUNK_CELLS = 5_000_000
_OF_READING, _OF_REWARD, _OF_ACTION = 3, 4, 4


class Layout(NamedTuple):
    """A summary holds, in this order:

    - each of the `readings` [row, reading];
    - for the first `tracked` of them, the last change, a fast mean and the mean so far;
    - the step, the last reward, a fast mean of the rewards and their mean so far;
    - for each of the `actions` that has a `slot` [action], its count, the steps since it, its mean
      reward, whether it was the last, and the mean of the first `followed` readings after it.

    Counts are multiplied by `kept` at each step, so that those of a stream level off.
    """

    readings: Array
    tracked: int
    slot: Array
    actions: int
    followed: int
    kept: float
    reward_mean: float
    reward_scale: float


@dataclass(frozen=True, eq=False)
class Summaries:
    """For histories of one table's rows. Readings and rewards are standardised, and a label is an
    indicator. `levels` [row, column] numbers the labels of the columns that have too many for that.
    """

    layout: Layout
    levels: Array
    width: int

    @classmethod
    def of(
        cls, table: ObservationTable, steps: Array, actions: int, continuing: bool
    ) -> "Summaries":
        rows, has_history = steps["observation"], bool(steps["time"].any())
        readings, levels = _readings(table, rows)
        if readings.shape[1] > _MOST_TRACKED and has_history:
            readings = readings[:, _by_persistence(readings, rows)]
        tracked = min(readings.shape[1], _MOST_TRACKED) * has_history
        common = commonest_first(steps["action"], actions)[: _MOST_INDICATORS * has_history]
        slot = np.full(actions, -1)
        slot[common] = np.arange(len(common))
        followed = tracked if tracked * len(common) <= _MOST_PAIRS else 0
        layout = Layout(
            np.ascontiguousarray(readings),
            tracked,
            slot,
            len(common),
            followed,
            1 - _SLOW * continuing,
            float(steps["reward"].mean()),
            float(steps["reward"].std()) or 1.0,
        )
        width = readings.shape[1] + _OF_READING * tracked + _OF_REWARD
        return cls(layout, levels, width + len(common) * (_OF_ACTION + followed))

    def initial(self, rows: Array) -> Array:
        """[episode, feature], for episodes that begin with these rows."""
        none = np.full(len(rows), -1)
        return self._advanced(None, none, none, np.zeros(len(rows)), rows)

    def update(self, before: Array, actions: Array, rewards: Array, rows: Array) -> Array:
        """The summaries `before` [episode, feature], one step on."""
        return self._advanced(before, np.arange(len(rows)), actions, rewards, rows)

    def along(self, steps: Array) -> Iterator[tuple[slice, Array]]:
        """Stretches of the steps, each with its summaries [step, feature] before the action."""
        size, last = max(_CHUNK_CELLS // self.width, 1), np.zeros(self.width, np.float32)
        for begin in range(0, len(steps), size):
            own = steps[begin : begin + size]
            earlier = steps[np.arange(begin - 1, begin - 1 + len(own))]
            found = np.empty((1 + len(own), self.width), np.float32)
            found[0], source = last, np.where(own["time"] > 0, np.arange(len(own)), -1)
            step = earlier["action"], earlier["reward"], own["observation"]
            last = self._advanced(found, source, *step, found[1:])[-1].copy()
            yield slice(begin, begin + len(own)), found[1:]

    def at(self, steps: Array, wanted: Array) -> Array:
        """[step, feature], for the steps that are `wanted` [step]."""
        return np.concatenate([found[wanted[part]] for part, found in self.along(steps)])

    def _advanced(
        self,
        before: Array | None,
        source: Array,
        actions: Array,
        rewards: Array,
        rows: Array,
        after: Array | None = None,
    ) -> Array:
        after = np.empty((len(rows), self.width), np.float32) if after is None else after
        step = actions.astype(np.int64), rewards.astype(float), rows.astype(np.int64)
        _advance(self.layout, after if before is None else before, source, *step, after)
        return after


@kernel
def _advance(
    layout: Layout,
    before: Array,
    source: Array,
    actions: Array,
    rewards: Array,
    rows: Array,
    after: Array,
) -> None:
    """`after[i]` follows `before[source[i]]`, or begins an episode if that index is negative."""
    shown, tracked = layout.readings.shape[1], layout.tracked
    clock = shown + _OF_READING * tracked
    for i in range(len(rows)):
        now, reading, begins = after[i], layout.readings[rows[i]], source[i] < 0
        for j in range(len(now)):
            now[j] = 0 if begins else before[source[i], j]
        now[clock] = 0 if begins else layout.kept * now[clock] + 1
        for j in range(tracked):
            change, fast, mean = shown + j, shown + tracked + j, shown + 2 * tracked + j
            now[change] = 0 if begins else reading[j] - now[j]
            now[fast] += (1 if begins else _FAST) * (reading[j] - now[fast])
            now[mean] += (reading[j] - now[mean]) / (1 + now[clock])
        for j in range(shown):
            now[j] = reading[j]
        if begins:
            continue
        reward = (rewards[i] - layout.reward_mean) / layout.reward_scale
        now[clock + 1] = reward
        now[clock + 2] += _FAST * (reward - now[clock + 2])
        now[clock + 3] += (reward - now[clock + 3]) / now[clock]
        for slot in range(layout.actions):
            at = clock + _OF_REWARD + slot * (_OF_ACTION + layout.followed)
            taken = layout.slot[actions[i]] == slot
            now[at] = layout.kept * now[at] + taken
            now[at + 1] = 0 if taken else now[at + 1] + 1
            now[at + 3] = taken
            if taken:
                now[at + 2] += (reward - now[at + 2]) / now[at]
                for j in range(layout.followed):
                    now[at + _OF_ACTION + j] += (reading[j] - now[at + _OF_ACTION + j]) / now[at]


def commonest_first(codes: Array, size: int) -> Array:
    """The codes that occur, from the commonest down."""
    counts = np.bincount(codes, minlength=size)
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]


def _readings(table: ObservationTable, rows: Array) -> tuple[Array, Array]:
    """The table as readings and as levels. Only the `rows` [step] that occurred shape them."""
    readings, levels = [np.zeros(len(table), np.float32)], [np.zeros(len(table), np.int32)]
    for column, cells in zip(table.columns, table.cells.T, strict=True):
        missing = np.isnan(cells)
        if column.labels:
            codes = np.where(missing, len(column.labels), cells).astype(np.int32)
            met = commonest_first(codes[rows], len(column.labels) + 1)
            readings += [codes == code for code in met[: _MOST_INDICATORS * (len(met) > 1)]]
            levels += [codes] * (len(met) > _MOST_INDICATORS)
        elif len(known := cells[rows][~missing[rows]]):
            # One wild reading must not flatten all the others.
            known = known.clip(*np.quantile(known, [0.001, 0.999], method="nearest"))
            scaled = (cells - known.mean()) / (known.std() or 1)
            readings += [np.nan_to_num(scaled).clip(-10, 10).astype(np.float32)]
            readings += [missing] * bool(missing.any())
    return (
        np.stack(readings[len(readings) > 1 :], axis=1, dtype=np.float32),
        np.stack(levels, axis=1)[:, 1:],
    )


def _by_persistence(readings: Array, rows: Array) -> Array:
    """The readings in order of how well each foretells its next value."""
    sample = readings[rows[: _CHUNK_CELLS // readings.shape[1]]]
    sample -= sample.mean(axis=0)
    lagged = (sample[1:] * sample[:-1]).mean(axis=0) / (sample.var(axis=0) + 1e-9)
    return np.argsort(-np.abs(lagged), kind="stable")
