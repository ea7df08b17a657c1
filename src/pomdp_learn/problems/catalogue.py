"""Built-in problems by name."""

import functools
import re
from collections.abc import Callable

from pomdp_learn.core.errors import check_count, unknown
from pomdp_learn.models.model import Model
from pomdp_learn.problems import classics, mazes
from pomdp_learn.problems.generated import random_model
from pomdp_learn.problems.pump import Pump

BUILT_INS: dict[str, Callable[[bool], Model]] = {
    "shuttle": classics.shuttle,
    "tiger": classics.tiger,
    "cheese": mazes.cheese,
    "grid4x3": mazes.grid4x3,
    "load-unload": classics.load_unload,
    "heaven-hell": mazes.heaven_hell,
    "t-maze": mazes.t_maze,
    "maintenance": classics.maintenance,
}
SENSOR_PROBLEMS = {"pump": Pump}
"""These show rows of readings, so they are simulators with no Model."""
FAMILIES = {
    "t-maze-LENGTH": "A T-maze of any length; t-maze is t-maze-10.",
    "random-STATES-SEED": "A generated problem, such as random-12-0.",
}
_FAMILY = re.compile(r"t-maze-([0-9]{1,12})|random-([0-9]{1,12})-([0-9]{1,12})")


def is_built_in(name: str) -> bool:
    return name in BUILT_INS or name in SENSOR_PROBLEMS or _FAMILY.fullmatch(name) is not None


@functools.lru_cache(maxsize=32)
def built_in(name: str, continuing: bool = False) -> Model:
    """The episodic form, or with `continuing` the form that never ends."""
    if name in BUILT_INS:
        return BUILT_INS[name](continuing)
    match = _FAMILY.fullmatch(name)
    if not match:
        raise unknown("problem", name, BUILT_INS)
    if match[1]:
        check_count("a T-maze's length", int(match[1]), 1, 100_000)
        return mazes.t_maze(continuing, int(match[1]))
    check_count("a random problem's number of states", int(match[2]), 2, 1000)
    return random_model(int(match[2]), int(match[3]), continuing)
