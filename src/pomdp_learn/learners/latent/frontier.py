"""Deep exploration: plans to reach the observations at which some action is untried.

It counts what was observed, so no merging of states can hide anything from it, and it looks at no
reward.
"""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.planning.tabular import action_values
from pomdp_learn.policies.count_based import CountBasedPolicy
from pomdp_learn.policies.memory import NOVELTY_DISCOUNT
from pomdp_learn.policies.task import Task
from pomdp_learn.running.runner import Behaviour


class Frontier(NamedTuple):
    """`tried` counts the tries that were wanted of each action at each observation, and have been
    made. The nearest that has not is about `distance` steps away, or infinitely far."""

    tried: int
    distance: float
    novelty: Array
    task: Task

    @classmethod
    def of(cls, steps: Array, task: Task, wanted: int = 1) -> "Frontier":
        """An episode's end leads to a start, so it is worth ending one to get there."""
        size, actions = len(task.observations), len(task.actions)
        here = steps["observation"].astype(np.int64)
        pair = here * actions + steps["action"]
        after = np.where(steps["terminated"], size, steps["next_observation"])
        needed = _needed(pair, after, steps["reward"], (size, actions), wanted)
        visits = np.bincount(pair, minlength=size * actions).reshape(-1, actions).clip(max=needed)
        untried = visits < needed
        if task.masks is not None:
            met = grouped(here, steps["mask"])[1]
            offered = np.bincount(here, minlength=size)[:, None].repeat(actions, axis=1) == 0
            np.logical_or.at(offered, here[met], task.masks[steps["mask"][met]])
            untried &= offered
        after[untried.ravel()[pair]] = UNKNOWN  # the search ends there
        arc, first = grouped(pair[after >= 0], after[after >= 0])
        row, target = pair[after >= 0][first], after[after >= 0][first]
        counts, starts = np.bincount(arc), np.bincount(here[steps["time"] == 0], minlength=size)
        moves = build_moves(
            (size + 1) * actions,
            (row, OTHER, target, counts / np.bincount(row, counts)[row]),
            (size * actions, OTHER, np.arange(size), starts / starts.sum()),
        )
        rewards = np.vstack([untried, np.zeros(actions)])
        novelty = action_values(Dynamics(moves, rewards, NOVELTY_DISCOUNT))
        now = steps["next_observation"][-1] if task.continuing else size
        nearness = novelty[now].max()
        distance = (1 / nearness - 1) / (1 - NOVELTY_DISCOUNT) if nearness else np.inf
        novelty[size] = 1
        return cls(int(visits.sum()), float(distance), novelty, task)

    def explorer(self) -> Behaviour:
        moves = build_moves(self.novelty.size, (self.novelty.size, OTHER, 0, np.ones(1)))
        policy = CountBasedPolicy(
            moves=moves, reward_edges=NO_EDGES, novelty=self.novelty, **self.task.policy_fields
        )
        return Behaviour(policy, exploratory=True)


def _needed(pair: Array, after: Array, paid: Array, shape: tuple[int, int], wanted: int) -> Array:
    """[observation, action]: all the `wanted` tries where an outcome has varied, their square root
    where that action's has elsewhere, and else one. The arrays are [step]."""
    if wanted == 1:
        return np.ones(shape, np.int64)
    varies = np.zeros(shape[0] * shape[1], bool)
    for outcome in after, paid:
        example = np.zeros(len(varies), outcome.dtype)
        example[pair] = outcome
        varies[pair[example[pair] != outcome]] = True
    _, which, times = np.unique(paid, return_inverse=True, return_counts=True)
    varies[pair[times[which] < wanted]] = True  # so rare a reward may never come again
    varies = varies.reshape(shape)
    return np.where(varies, wanted, np.where(varies.any(axis=0), int(np.sqrt(wanted)), 1))
