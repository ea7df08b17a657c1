"""Experience: one record a step, the same from a simulator, a live system or a log."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.columns import Column, ObservationTable, positions
from pomdp_learn.data.seen import Seen, distinct_masks

STEP = np.dtype(
    [
        ("reward", np.float64),
        ("probability", np.float64),  # of the action when it was chosen; NaN if not recorded
        ("time", np.int64),  # steps since the episode began
        ("observation", np.int32),  # seen before acting
        ("action", np.int32),
        ("next_observation", np.int32),  # UNKNOWN after the last row of a logged episode
        ("node", np.int32),  # of the controller that acted, where it had just one
        ("explored", np.bool_),
        ("asked", np.bool_),
        ("terminated", np.bool_),
        ("truncated", np.bool_),
        ("mask", np.int32),  # which of `Seen.masks` held when acting; 0 allows every action
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Log:
    """Recorded steps, episode after episode, with what their indices stand for.

    `observed` is an Alphabet in a label log, whose observations are single labels from the column
    called `heading`. In a row log it is a table. `masks` [mask, action] is as in `Seen`, or None
    if every action was always allowed.

    `notes` are what the reader found worth saying. `costs` is true if the table had costs, and so
    each reward is minus a cost. `source_rows` [step] is each step's row in the user's table,
    counted from 0, or None if step i is row i. `skipped_rows` of the table's rows have no action,
    and so no step. `reading` has the `columns`, `label_case` and `one_step` that it was read with.

    `groups` [row] numbers the values of the group column. `unread` does the same for each column
    that plays no role and whose values recur, in case it marks groups that nobody named.
    """

    steps: Array
    actions: Alphabet
    observed: Alphabet | ObservationTable
    notes: tuple[str, ...] = ()
    costs: bool = False
    source_rows: Array | None = None
    masks: Array | None = None
    heading: str = "observation"
    reading: dict[str, Any] = field(default_factory=dict)
    skipped_rows: int = 0
    groups: Array | None = None
    unread: dict[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.masks is not None and self.masks.shape[1:] != (len(self.actions),):
            raise PomdpError("a log's masks need one entry for each of its actions")

    @property
    def columns(self) -> tuple[Column, ...] | None:
        """The columns of a row log, or None for a label log."""
        return None if isinstance(self.observed, Alphabet) else self.observed.columns

    @property
    def table(self) -> ObservationTable:
        """The observations as columns. `table.cells[steps["observation"]]` is [step, column]."""
        if isinstance(self.observed, Alphabet):
            return ObservationTable.of_labels(self.observed, self.heading)
        return self.observed

    @property
    def seen(self) -> Seen:
        table = None if isinstance(self.observed, Alphabet) else self.observed
        if self.masks is None:
            return Seen.unmasked(len(self.actions), table)
        return Seen(table, self.masks)

    @cached_property
    def observations(self) -> Alphabet:
        """The label of each observation. Rows have tuples, if they are distinct and few enough."""
        if isinstance(self.observed, Alphabet):
            return self.observed
        labels, indices = self.observed.as_labels()
        if len(labels) < len(indices):
            raise PomdpError("this log's observations are rows of readings: see its `table`")
        return Alphabet.of((labels.values[at] for at in indices), open_ended=True)

    @property
    def remarks(self) -> tuple[str, ...]:
        """The notes, and what else a user must know to read results from this log."""
        costs = "the log has costs, so each value is minus a cost: the higher, the cheaper"
        return (*self.notes, costs) if self.costs else self.notes

    def in_source_order(self, values: Array) -> Array:
        """`values` [step, ...] as [row, ...], in the order of the user's table.

        A skipped row has NaN, or UNKNOWN among whole numbers.
        """
        if self.source_rows is None:
            return values
        if not self.skipped_rows:
            return values[np.argsort(self.source_rows)]
        shape = (len(values) + self.skipped_rows, *values.shape[1:])
        by_row = np.full(shape, np.nan if values.dtype.kind == "f" else UNKNOWN, values.dtype)
        by_row[self.source_rows] = values
        return by_row

    def in_step_order(self, values: Array) -> Array:
        """The reverse of `in_source_order`."""
        return values if self.source_rows is None else values[self.source_rows]

    def as_single_steps(self) -> "Log":
        """The same steps, each a whole episode."""
        steps = joined(self.steps)
        steps["time"], steps["terminated"], steps["truncated"] = 0, True, False
        return replace(self, steps=steps)

    def as_labels(self) -> "Log":
        """A label log of the same steps, in which each distinct row is one tuple."""
        if isinstance(self.observed, Alphabet):
            return self
        return self._observing(*self.observed.as_labels())

    def in_columns(self, columns: Sequence[Column]) -> "Log":
        """A row log of the same steps. See `ObservationTable.in_columns`."""
        table = self.observed
        if isinstance(table, Alphabet):
            table = ObservationTable.of_tuples(table, [column.name for column in columns])
        return self.with_table(table.in_columns(columns))

    def with_table(self, table: ObservationTable) -> "Log":
        """A row log, in which `table` has a row for each of this one's observations."""
        if table is self.observed:
            return self
        if all(column.labels for column in table.columns) and (distinct := table.distinct()):
            return self._observing(*distinct)
        return replace(self, observed=table)

    def with_actions(self, actions: Alphabet) -> "Log":
        """The same steps, numbered by `actions`, which holds all the log's.

        Where a log has masks, they do not allow an action that it never names.
        """
        if actions == self.actions:
            return self
        new = positions("action in the log,", self.actions, actions)
        steps, masks = joined(self.steps), None
        steps["action"] = new[steps["action"]]
        if self.masks is not None:
            allowed = np.zeros((len(self.masks), len(actions)), bool)
            allowed[:, new] = self.masks
            masks, indices = distinct_masks(allowed)
            steps["mask"] = indices[steps["mask"]]
        return replace(self, steps=steps, actions=actions, masks=masks)

    def relabelled(self, actions: Alphabet, observations: Alphabet) -> "Log":
        """A label log numbered by `actions` and `observations`, which hold all the log's labels."""
        log = self.as_labels().with_actions(actions)
        new = positions("observation in the log,", log.observations, observations)
        return log._observing(observations, new)

    def _observing(self, observed: Alphabet | ObservationTable, new: Array) -> "Log":
        """`new` [observation] is where each of the log's own observations is in `observed`."""
        return replace(self, steps=renumbered(self.steps, new), observed=observed)


def no_steps() -> Array:
    return np.zeros(0, STEP)


def joined(*parts: Array) -> Array:
    """Steps end to end, copied as bytes: several times faster than field by field."""
    return np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in parts]).view(STEP)


def renumbered(steps: Array, new: Array) -> Array:
    """A copy of the steps, with `new[observation]` for each observation that is known."""
    steps = joined(steps)
    for name in ("observation", "next_observation"):
        steps[name] = np.r_[new, UNKNOWN][steps[name]]
    return steps


def episode_starts(steps: Array) -> Array:
    return np.flatnonzero(steps["time"] == 0)


def episode_numbers(steps: Array) -> Array:
    return np.cumsum(steps["time"] == 0) - 1


def goes_on(steps: Array) -> Array:
    """[step]: whether the next step is of the same episode."""
    return np.r_[steps["time"][1:] > 0, False]


def episodes_ended(steps: Array) -> int:
    return int((steps["terminated"] | steps["truncated"]).sum())


def reward_span(steps: Array) -> float:
    """The range of the rewards, and of the 0 that follows an episode's end."""
    return float(np.ptp(np.r_[steps["reward"], [0] * bool(steps["terminated"].any())])) or 1.0


def discounted_rewards(steps: Array, discount: float) -> Array:
    return steps["reward"] * discount ** steps["time"].astype(np.float64)


def episode_returns(steps: Array, discount: float) -> Array:
    return np.add.reduceat(discounted_rewards(steps, discount), episode_starts(steps))


def running_totals(amounts: Array, steps: Array) -> Array:
    """Each step's amount plus those of the earlier steps in its episode."""
    totals = np.cumsum(amounts)
    return totals - (totals - amounts)[episode_starts(steps)][episode_numbers(steps)]


def last_few(totals: Array, time: Array, window: int) -> Array:
    """From `running_totals`, each step's amount plus those of the `window - 1` steps before it."""
    return totals - np.where(time >= window, np.roll(totals, window), 0)


def cut_into_episodes(steps: Array) -> Array:
    """A copy of some stretches of experience, in which each stretch counts its time from 0."""
    steps = joined(steps)
    begins = np.r_[True, np.diff(steps["time"]) != 1][: len(steps)]
    steps["time"] -= steps["time"][begins][np.cumsum(begins) - 1]
    return steps
