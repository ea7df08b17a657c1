"""Telling a time limit from the ends that actions bring about."""

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.experience import joined

_NEGLIGIBLE = 1e-4


def with_clock(steps: Array, discount: float, continuing: bool) -> tuple[Array, int | None]:
    """The steps with a clock's ends marked as truncations, and its limit if that affects values.

    The longest episodes show a clock if several were truncated at one length. They also show one
    if they were terminated there, in situations (an observation and an action) that seldom end
    an episode at any earlier step, and too many of them for chance.
    """
    if continuing or not len(steps):
        return steps, None
    length = int(steps["time"].max()) + 1
    last, ended = steps["time"] == length - 1, steps["terminated"]
    situation, _ = grouped(steps["observation"], steps["action"])
    visits, ends = np.bincount(situation, ~last), np.bincount(situation, ~last & ended)
    hazard = ((ends + 1) / (visits + 2))[situation]
    surprising = last & ended & (hazard < 1 / 2)
    # However rare an end is, one of them has to be the latest.
    if np.sort(hazard[surprising])[1:].prod() < _NEGLIGIBLE:
        steps = joined(steps)
        steps["terminated"][surprising], steps["truncated"][surprising] = False, True
        steps["next_observation"][surprising] = UNKNOWN
    is_limit = np.count_nonzero(last & steps["truncated"]) > 1
    return steps, length if is_limit and discount**length > _NEGLIGIBLE else None
