"""An environment that shows rows and masks, and a small learner that takes them."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

import pomdp_learn as pl
from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import joined, no_steps
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.learners.base import Batch, Conclusion, Learner, Method, Task
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import Thresholds
from pomdp_learn.running.runner import Behaviour


class Pump(gymnasium.Env):
    """Pays 1 for action 1 when it is hot, and for 0 when not. Action 2 pays 5, if it is allowed."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(
        {
            "heat": spaces.Box(-1, 1, (1,)),
            "id": spaces.Discrete(10**9),
            "motor": spaces.Tuple([spaces.MultiBinary(2), spaces.Text(5)]),
        }
    )

    def __init__(self, masked=False, length=5):
        self.masked, self.length = masked, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show()

    def step(self, action):
        assert self.mask[action], "a masked action was taken"
        reward, self.time = [self.heat <= 0, self.heat > 0, 5][action], self.time + 1
        seen, info = self.show()
        if self.time == self.length and self.masked:
            info["action_mask"] = np.zeros(3, np.int8)
        return seen, float(reward), self.time == self.length, False, info

    def show(self):
        rng = self.np_random
        self.heat = np.float32(rng.uniform(-1, 1))
        self.mask = np.array([1, 1, not self.masked or rng.random() < 0.2], np.int8)
        motor = rng.integers(2, size=2, dtype=np.int8), ["on", "off"][rng.integers(2)]
        seen = {"motor": motor, "id": rng.integers(10**9), "heat": np.array([self.heat])}
        return seen, {"action_mask": self.mask} if self.masked else {}


def lookup(actions, encoder, chosen):
    """The controller that takes the action `chosen[symbol]`. Node i takes action i."""
    count, symbols = len(actions), np.arange(len(chosen))
    rows = np.r_[np.arange(count) * (count + 1), count**2][:, None]
    return pl.Controller(
        actions=actions,
        observations=encoder.symbols,
        encoder=encoder,
        moves=build_moves(count**2, (rows, symbols, chosen, 1.0), (rows, OTHER, 0, 1.0)),
        reward_edges=NO_EDGES,
        choices=np.eye(count),
    )


def by_sign(table, column="heat"):
    return Encoder.of([Thresholds(column, np.zeros(1))], table)


@storable("test-sign")
@dataclass(frozen=True)
class Sign(Method):
    """Every 20 steps, finds the better of actions 0 and 1 for each sign of the first column."""

    name: ClassVar[str] = "sign"

    def learner(self, task):
        return SignLearner(task, task.random_policy())


@storable("test-sign-learner")
@dataclass(eq=False)
class SignLearner(Learner):
    task: Task
    best: pl.Policy
    steps: Array = field(default_factory=no_steps)

    def first_batch(self):
        return Batch(Behaviour(self.best), 20)

    def update(self, steps, seen):
        self.steps = joined(self.steps, steps)
        encoder = by_sign(seen.table, seen.table.names[0])
        symbols = encoder.encode(seen.table)[self.steps["observation"]]
        totals = np.zeros((len(encoder.symbols), len(self.task.actions)))
        np.add.at(totals, (symbols, self.steps["action"]), self.steps["reward"] - 0.5)
        policy = lookup(self.task.actions, encoder, totals[:, :2].argmax(axis=1))
        self.best = replace(policy, discount=self.task.discount)
        return Batch(Behaviour(self.best, np.full(policy.nodes, 0.3)), 20)

    def policy(self):
        return self.best

    def conclude(self, steps, seen):
        self.update(steps, seen)
        return Conclusion(self.best, details={"rows": len(seen.table), "masks": len(seen.masks)})
