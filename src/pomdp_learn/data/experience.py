"""Experience: one record a step, the same from a simulator, a live system or a log."""

from dataclasses import dataclass, replace

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.columns import ObservationTable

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
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Log:
    """Recorded steps, episode after episode, with the labels that their indices stand for.

    `notes` are what the reader found worth saying. `costs` is true if the table had costs, and so
    each reward is minus a cost. `source_rows` [step] is each step's row in the user's table,
    counted from 0, or None if step i is row i. `named_columns` spells out each of `observations`
    as a row of columns, or is None if an observation is just its label.
    """

    steps: Array
    actions: Alphabet
    observations: Alphabet
    notes: tuple[str, ...] = ()
    costs: bool = False
    source_rows: Array | None = None
    named_columns: ObservationTable | None = None

    def __post_init__(self) -> None:
        if (table := self.named_columns) is None:
            return
        if len(table) != len(self.observations):
            raise PomdpError("a log's columns need one row for each of its observations")
        if table.allowed is not None and table.allowed.shape[1] != len(self.actions):
            raise PomdpError("a log's allowed actions need one entry for each of its actions")

    @property
    def table(self) -> ObservationTable:
        """The observations as columns. `table.cells[steps["observation"]]` is [step, column]."""
        return self.named_columns or ObservationTable.of_labels(self.observations)

    def beyond_labels(self) -> str | None:
        """What the steps' observations hold besides labels, in words, if anything."""
        shown = np.zeros(len(self.observations) + 1, bool)  # the last is for UNKNOWN
        shown[self.steps["observation"]] = shown[self.steps["next_observation"]] = True
        return self.table.beyond_labels(np.flatnonzero(shown[:-1]))

    def check_labels_only(self) -> None:
        """Refuse what a method that sees only each observation's index would overlook."""
        if found := self.beyond_labels():
            raise PomdpError(f"the log has {found}, which learning and evaluation cannot use")

    @property
    def remarks(self) -> tuple[str, ...]:
        """The notes, and what else a user must know to read results from this log."""
        costs = "the log has costs, so each value is minus a cost: the higher, the cheaper"
        return (*self.notes, costs) if self.costs else self.notes

    def in_source_order(self, values: Array) -> Array:
        """`values` [step, ...] as [row, ...], in the order of the user's table."""
        return values if self.source_rows is None else values[np.argsort(self.source_rows)]

    def as_single_steps(self) -> "Log":
        """The same steps, each a whole episode."""
        steps = joined(self.steps)
        steps["time"], steps["terminated"], steps["truncated"] = 0, True, False
        return replace(self, steps=steps)

    def relabelled(self, actions: Alphabet, observations: Alphabet) -> "Log":
        """The same steps, numbered by `actions` and `observations`, which hold all their labels."""
        new_action = _positions("action", self.actions, actions)
        new_row = _positions("observation", self.observations, observations)
        steps, table = joined(self.steps), self.named_columns
        steps["action"] = new_action[steps["action"]]
        for field in ("observation", "next_observation"):
            steps[field] = np.r_[new_row, UNKNOWN][steps[field]]
        if table is not None:
            table = table.renumbered(new_row, len(observations), new_action, len(actions))
        return replace(
            self, steps=steps, actions=actions, observations=observations, named_columns=table
        )


def _positions(kind: str, own: Alphabet, other: Alphabet) -> Array:
    positions = own.positions_in(other)
    for index in np.flatnonzero(positions == UNKNOWN)[:1]:
        raise unknown(f"{kind} in the log,", own.names[index], other.names)
    return positions


def no_steps() -> Array:
    return np.zeros(0, STEP)


def joined(*parts: Array) -> Array:
    """Steps end to end, copied as bytes: several times faster than field by field."""
    return np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in parts]).view(STEP)


def episode_starts(steps: Array) -> Array:
    return np.flatnonzero(steps["time"] == 0)


def episode_numbers(steps: Array) -> Array:
    return np.cumsum(steps["time"] == 0) - 1


def episodes_ended(steps: Array) -> int:
    return int((steps["terminated"] | steps["truncated"]).sum())


def discounted_rewards(steps: Array, discount: float) -> Array:
    return steps["reward"] * discount ** steps["time"].astype(np.float64)


def episode_returns(steps: Array, discount: float) -> Array:
    return np.add.reduceat(discounted_rewards(steps, discount), episode_starts(steps))


def running_totals(amounts: Array, steps: Array) -> Array:
    """Each step's amount plus those of the earlier steps in its episode."""
    totals = np.cumsum(amounts)
    return totals - (totals - amounts)[episode_starts(steps)][episode_numbers(steps)]


def window_totals(amounts: Array, steps: Array, window: int) -> Array:
    """Each step's amount plus those of the `window - 1` steps before it in its episode."""
    totals = running_totals(amounts, steps)
    return totals - np.where(steps["time"] >= window, np.roll(totals, window), 0)


def cut_into_episodes(steps: Array) -> Array:
    """A copy of some stretches of experience, in which each stretch counts its time from 0."""
    steps = joined(steps)
    begins = np.r_[True, np.diff(steps["time"]) != 1][: len(steps)]
    steps["time"] -= steps["time"][begins][np.cumsum(begins) - 1]
    return steps
