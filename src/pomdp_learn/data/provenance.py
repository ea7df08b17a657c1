"""What a policy remembers of the log that it was fitted to."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.validation import check_array, check_range, conformed, require

_READING = {"columns": dict[str, list[str]], "label_case": str | None, "one_step": bool}


@storable("support")
@dataclass(frozen=True, eq=False)
class Support:
    """How often a log took each action, up to 255: `at_node` [node, action] and `at_observation`
    [observation, action]. `numbering` is a checksum of the policy whose indices these are."""

    numbering: int
    at_node: Array
    at_observation: Array

    @property
    def sizes(self) -> tuple[int, ...]:
        return len(self.at_node), *self.at_observation.shape

    def validate(self) -> None:
        check_array("counts at nodes", self.at_node, np.uint8, (None, None))
        shape = (None, self.at_node.shape[1])
        check_array("counts at observations", self.at_observation, np.uint8, shape)


@storable("provenance")
@dataclass(frozen=True, eq=False)
class Provenance:
    """On its own log of `steps` steps, whose `mean_reward` tells it from others, the policy looks
    better than it is by about `optimism`, its selection bias. `reading` is as in `Log`.
    """

    steps: int
    optimism: float
    reading: dict[str, Any] = field(default_factory=dict)
    support: Support | None = None
    mean_reward: float | None = None

    def validate(self) -> None:
        check_range("steps and optimism", [self.steps, self.optimism], 0)
        require(self.reading.keys() <= _READING.keys(), "it has an unknown way of reading a log")
        for name, value in self.reading.items():
            conformed(name, value, _READING[name])
        require(all(self.reading.get("columns", {}).values()), "each role needs a column")

    def bias_on(self, steps: int) -> float:
        """The most that a log of so many steps can overrate it, which is if it holds its own."""
        return self.optimism * min(self.steps / steps, 1)

    def is_of(self, rewards: Array) -> bool:
        """Format 2 has no mean reward, so there the number of steps has to do."""
        mean = rewards.mean() if self.mean_reward is None else self.mean_reward
        return len(rewards) == self.steps and bool(np.isclose(rewards.mean(), mean, 1e-6, 1e-12))
