"""The learning curve: one point for each stretch of experience."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import check_count, check_number
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.validation import LARGEST, check_range, require
from pomdp_learn.data.experience import discounted_rewards

COLUMNS = ("steps", "episodes", "queries", "reward", "lifetime_reward", "exploration", "value")
_GROWTH = 0.04


@storable("curve")
@dataclass(eq=False)
class Curve:
    """Running totals, and points that each cover the stretch since the last.

    A point's `reward` is the mean discounted return of the episodes that ended in its stretch,
    or the reward a step if continuing. `lifetime_reward` is the reward a step since the start,
    and `value` is that of the policy held at the stretch's end.
    """

    discount: float
    continuing: bool
    steps: int = 0
    episodes: int = 0
    queries: int = 0
    explored: int = 0
    total_reward: float = 0.0
    total_return: float = 0.0
    open_return: float = 0.0
    marked: tuple[Any, ...] = (0, 0, 0, 0.0, 0.0)
    points: list[dict[str, Any]] = field(default_factory=list)

    def validate(self) -> None:
        counts = [self.steps, self.episodes, self.queries, self.explored]
        check_range("each count", counts, 0, UNLIMITED)
        check_number("discount", self.discount, 0, 1)
        require(len(self.marked) == 5, "its last mark must have five figures")
        figures = [self.total_reward, self.total_return, self.open_return, *self.marked]
        for point in self.points:
            require(tuple(point) == COLUMNS, "a point has other columns")
            for name in ("steps", "episodes"):
                check_count(name, point[name], 0, UNLIMITED)
            figures += [figure for figure in point.values() if figure is not None]
        for figure in figures:
            check_number("each figure", figure, -LARGEST, LARGEST)
        check_range("the steps at its last mark", self.marked[0], 0, self.steps)

    def add(self, steps: Array) -> None:
        self.steps += len(steps)
        self.queries += int(np.count_nonzero(steps["asked"]))
        self.explored += int(np.count_nonzero(steps["explored"]))
        self.total_reward += float(steps["reward"].sum())
        if not self.continuing:
            ends = np.flatnonzero(steps["terminated"] | steps["truncated"])
            rewards, closed = discounted_rewards(steps, self.discount), ends.max(initial=-1) + 1
            if len(ends):
                self.total_return += self.open_return + float(rewards[:closed].sum())
                self.episodes, self.open_return = self.episodes + len(ends), 0.0
            self.open_return += float(rewards[closed:].sum())

    def point_is_due(self) -> bool:
        return self.steps > self.marked[0] * (1 + _GROWTH)

    def mark(self, value: float | None) -> None:
        now = self.steps, self.episodes, self.explored, self.total_reward, self.total_return
        steps, episodes, explored, reward, returns = np.subtract(now, self.marked).tolist()
        self.marked = now
        if steps:
            mean = reward / steps if self.continuing else returns / episodes if episodes else None
            lifetime = self.total_reward / self.steps
            figures = (
                self.steps,
                self.episodes,
                self.queries,
                mean,
                lifetime,
                explored / steps,
                value,
            )
            self.points.append(dict(zip(COLUMNS, figures, strict=True)))
        elif self.points:
            self.points[-1]["value"] = value
