"""Experience: one record a step, the same from a simulator, a live system or a log."""

from dataclasses import dataclass, replace

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import unknown
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet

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
    counted from 0, or None if step i is row i.
    """

    steps: Array
    actions: Alphabet
    observations: Alphabet
    notes: tuple[str, ...] = ()
    costs: bool = False
    source_rows: Array | None = None

    def in_source_order(self, values: Array) -> Array:
        """`values` [step, ...] as [row, ...], in the order of the user's table."""
        return values if self.source_rows is None else values[np.argsort(self.source_rows)]

    def relabelled(self, actions: Alphabet, observations: Alphabet) -> "Log":
        """The same steps, in the numbering of alphabets that must hold all its labels."""
        steps = joined(self.steps)
        for kind, own, other, columns in (
            ("action", self.actions, actions, ["action"]),
            ("observation", self.observations, observations, ["observation", "next_observation"]),
        ):
            positions = own.positions_in(other)
            for index in np.flatnonzero(positions == UNKNOWN)[:1]:
                raise unknown(f"{kind} in the log,", own.names[index], other.names)
            for column in columns:
                steps[column] = np.r_[positions, UNKNOWN][steps[column]]
        return replace(self, steps=steps, actions=actions, observations=observations)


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


def time_limit(steps: Array, discount: float) -> int | None:
    """The length at which episodes are truncated, if there is one and it affects their value."""
    longest = int(steps["time"].max()) + 1
    cut = np.count_nonzero(steps["truncated"] & (steps["time"] == longest - 1))
    return longest if cut > 1 and discount**longest > 1e-4 else None


def discounted_rewards(steps: Array, discount: float) -> Array:
    return steps["reward"] * discount ** steps["time"].astype(np.float64)


def episode_returns(steps: Array, discount: float) -> Array:
    return np.add.reduceat(discounted_rewards(steps, discount), episode_starts(steps))


def running_totals(amounts: Array, steps: Array) -> Array:
    """Each step's amount plus those of the earlier steps in its episode."""
    totals = np.cumsum(amounts)
    return totals - (totals - amounts)[episode_starts(steps)][episode_numbers(steps)]


def cut_into_episodes(steps: Array) -> Array:
    """A copy of some stretches of experience, in which each stretch counts its time from 0."""
    steps = joined(steps)
    begins = np.r_[True, np.diff(steps["time"]) != 1][: len(steps)]
    steps["time"] -= steps["time"][begins][np.cumsum(begins) - 1]
    return steps
