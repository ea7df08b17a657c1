"""Checks on stored experience and labels."""

from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.limits import LARGEST_REWARD, UNLIMITED
from pomdp_learn.core.validation import check_array, check_range, require
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet, plain
from pomdp_learn.data.experience import STEP
from pomdp_learn.data.seen import Seen


def check_steps(
    name: str, steps: Array, actions: int, observations: int, from_start: bool = True
) -> None:
    """Require STEP records whose indices fit these numbers of actions and observations.

    With `from_start` they are whole stretches: time begins at 0, and then rises by 1 or restarts.
    """
    check_array(name, steps, STEP, (None,))
    recorded = steps["probability"][~np.isnan(steps["probability"])]
    for field, numbers, low, high in (
        ("action", steps["action"], 0, actions - 1),
        ("observation", steps["observation"], 0, observations - 1),
        ("next observation", steps["next_observation"], UNKNOWN, observations - 1),
        ("reward", steps["reward"], -LARGEST_REWARD, LARGEST_REWARD),
        ("probability", recorded, 5e-324, 1 + 1e-4),
        ("time", steps["time"], 0, UNLIMITED),
        ("mask", steps["mask"], 0, UNLIMITED),
    ):
        check_range(f"each {field} in {name}", numbers, low, high)
    for flag in ("explored", "asked", "terminated", "truncated"):
        check_range(f"each flag in {name}", steps[flag].view(np.uint8), 0, 1)
    if from_start:
        time = steps["time"]
        require(
            ((time == 0) | (time == np.r_[0, time[:-1] + 1])).all(),
            f"the times in {name} must count up from 0",
        )


def check_seen(name: str, steps: Array, seen: Seen) -> None:
    """Require steps' masks, and their rows if they have rows, to be among those `seen`."""
    check_range(f"each mask in {name}", steps["mask"], 0, len(seen.masks) - 1)
    if seen.table is not None:
        for field in ("observation", "next_observation"):
            check_range(f"each row in {name}", steps[field], UNKNOWN, len(seen.table) - 1)


def check_same_labels(policy: Any, task: Any) -> None:
    """Require a stored policy to have its task's actions and observations, in the same order.

    In a row task its symbols are its own, and its encoder must have the task's columns.
    """
    if task.columns is None or task.encoder is not None:
        alike = policy.observations == task.observations
        alike &= (policy.encoder is None) == (task.encoder is None)
    else:
        own = policy.encoder.columns if policy.encoder else ()
        alike = [column.name for column in own] == [column.name for column in task.columns]
    require(
        policy.actions == task.actions and alike,
        "its policy is for other actions or observations",
    )


def check_alphabet(name: str, alphabet: Alphabet) -> None:
    """Require values that can be handed back to a user in the alphabet's `form`."""
    try:
        sound = _holds_numbers(alphabet.form) and all(
            plain(alphabet.value(index)) == value for index, value in enumerate(alphabet.values)
        )
    except (TypeError, ValueError, OverflowError, SyntaxError):
        sound = False
    require(sound, f"the {name} are damaged: their values do not fit their form")


def _holds_numbers(form: Any) -> bool:
    if isinstance(form, tuple):
        return all(map(_holds_numbers, form))
    return form is None or (isinstance(form, str) and np.dtype(form).kind in "biuf")


def check_groups(groups: Array | None, logged: int) -> None:
    """Refuse stored groups that are not one for each of the `logged` steps."""
    if groups is not None:
        check_array("groups", groups, np.int64, (logged,), 0, logged)
