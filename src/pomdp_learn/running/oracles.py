"""Experts that a learner can pay to ask."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column
from pomdp_learn.data.experience import joined
from pomdp_learn.models.model import Model
from pomdp_learn.planning.solver import solve
from pomdp_learn.policies.policy import Policy


class Moment(NamedTuple):
    """An action and what followed it. An episode's first moment has only its observation."""

    action: Any
    observation: Any
    reward: float | None


class ShownRows:
    """An environment's own observations, by the index of their row."""

    def __init__(self, columns: tuple[Column, ...]) -> None:
        self.columns, self._values = columns, dict[int, Any]()

    def keep(self, index: int, observation: Any) -> None:
        self._values[index] = copy.deepcopy(observation)  # an environment may reuse its arrays

    def value(self, index: int) -> Any:
        return self._values[index]


class History(Sequence[Moment]):
    """An episode so far, in the environment's own values. The last moment is the present.

    `allowed` lists the actions that may be taken now, and `mask` [action] marks them if it is set.
    """

    def __init__(
        self,
        steps: Array,
        now: int,
        actions: Alphabet,
        observations: Alphabet | ShownRows,
        mask: Array | None = None,
    ) -> None:
        self._steps, self._now, self.mask = joined(steps), now, mask
        self.actions, self.observations = actions, observations

    @property
    def allowed(self) -> list[Any]:
        indices = range(len(self.actions)) if self.mask is None else self.mask.nonzero()[0]
        return [self.actions.value(int(index)) for index in indices]

    def __len__(self) -> int:
        return len(self._steps) + 1

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[position] for position in at]
        seen = self._steps["observation"][at] if at < len(self._steps) else self._now
        if at == 0:
            return Moment(None, self.observations.value(seen), None)
        step = self._steps[at - 1]
        action = self.actions.value(step["action"])
        return Moment(action, self.observations.value(seen), float(step["reward"]))

    def __repr__(self) -> str:
        return repr(list(self))


Oracle = str | Policy | Callable[[History], Any]


PLANNERS = {"planner": ("search", 60), "pbvi": ("pbvi", 600)}
"""The oracles that plan in a known model, each with its method and its rounds of work."""


@functools.lru_cache(maxsize=4)
def planner_policy(model: Model, discount: float, name: str = "planner") -> Policy:
    """One of the PLANNERS. Its work is fixed, so a run with it can be repeated."""
    method, rounds = PLANNERS[name]
    return solve(
        model, time=None, rounds=rounds, method=method, threads=1, discount=discount
    ).policy
