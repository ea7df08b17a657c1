"""The settings of the two homing learners."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pomdp_learn.core.archive import storable
from pomdp_learn.core.errors import check_choice, check_count
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.learners.base import Method, Task
from pomdp_learn.learners.homing.choosing import ByEnumeration, ByInduction
from pomdp_learn.learners.homing.learner import HomingLearner
from pomdp_learn.learners.homing.long_runs import LongRunLearner
from pomdp_learn.learners.homing.proposing import ByFolding, ByMutation
from pomdp_learn.policies.homing import check_homing
from pomdp_learn.policies.policy import Controller

_LONGEST_PLAIN = 10


@dataclass(frozen=True, kw_only=True)
class HomingMethod(Method):
    """What the two algorithms share. `HomingTree` documents the settings."""

    episodic: ClassVar[bool] = False
    takes_logs: ClassVar[bool] = False
    takes_oracle: ClassVar[bool] = False
    takes_rows: ClassVar[bool] = False
    needs_connected: ClassVar[bool] = True
    usual_budget: ClassVar[dict[str, int]] = {"steps": 2_000_000}
    most_timed_steps: ClassVar[int] = UNLIMITED
    algorithm: ClassVar[ByInduction | ByEnumeration]
    proposer: ClassVar[ByFolding | ByMutation]

    max_horizon: int | None = None
    schedule: str = "practical"
    homing: Controller | Sequence[Any] | None = None
    homing_time: int | None = None
    repeats: int | None = None

    def __post_init__(self) -> None:
        for name, most in (("max_horizon", UNLIMITED), ("homing_time", 10_000), ("repeats", 30)):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1, most)
        check_choice("schedule", self.schedule, ("practical", "theory"))
        check_homing(self.homing)

    def learner(self, task: Task) -> HomingLearner | LongRunLearner:
        is_plain = self.schedule == "theory" or (self.max_horizon or UNLIMITED) <= _LONGEST_PLAIN
        return (HomingLearner if is_plain else LongRunLearner).of(self, task)


@storable("homing-search")
@dataclass(frozen=True, kw_only=True)
class HomingSearch(HomingMethod):
    """Algorithm 1 of Even-Dar, Kakade and Mansour: try policies in homed runs, and keep the best.

    It tries small controllers or, where `HomingTree` would use its plain tree, every t-step policy.

    max_horizon, schedule, homing, homing_time, repeats: as for `HomingTree`.
    """

    name: ClassVar[str] = "homing-search"
    algorithm = ByEnumeration()
    proposer = ByMutation()


@storable("homing-tree")
@dataclass(frozen=True, kw_only=True)
class HomingTree(HomingMethod):
    """Algorithm 2 of Even-Dar, Kakade and Mansour: backward induction on a tree of histories.

    It learns from one unbroken stream, by runs of t steps with a homing strategy between them.

    max_horizon: the greatest t, a run's mean length. By default t doubles in each phase, and the
        tree is folded by contexts. Up to 10, or on the theory schedule, the tree is plain.
    schedule: "practical", or the paper's "theory".
    homing: a list of actions or a controller; by default the random walk with stay actions.
    homing_time: K_H, the choices that halve the distance between beliefs. By default it is a
        list's length, and is otherwise estimated from the stream.
    repeats: how many times K_H to home for, on the practical schedule. By default 3, or 1 for
        a list of actions.
    """

    name: ClassVar[str] = "homing-tree"
    algorithm = ByInduction()
    proposer = ByFolding()
