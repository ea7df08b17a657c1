"""A history model as a simulator of logged steps, and as the behaviour policy."""

from dataclasses import dataclass, replace

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.data.experience import episode_numbers
from pomdp_learn.offpolicy.forest import TREES
from pomdp_learn.offpolicy.history_model import LEAST_POOL, HistoryModel

_NEW, _TRIED, _JUST_TAKEN = range(3)


@dataclass(frozen=True, eq=False)
class Memories:
    """The `summaries` [episode, feature] of some histories, and their last `rows` [episode]."""

    summaries: Array
    rows: Array

    def __getitem__(self, episodes: Array) -> "Memories":
        return Memories(self.summaries[episodes], self.rows[episodes])


class BehaviourPlayer:
    """The behaviour policy, as a `model` estimates it."""

    def __init__(self, model: HistoryModel) -> None:
        self._model = model

    def initial(self, rows: Array) -> Memories:
        return Memories(self._model.summaries.initial(rows), rows)

    def update(self, memory: Memories, actions: Array, rewards: Array, rows: Array) -> Memories:
        return Memories(
            self._model.summaries.update(memory.summaries, actions, rewards, rows), rows
        )

    def probabilities(self, memory: Memories, allowed: Array) -> Array:
        return self._model.behaviour(self._model.leaves(memory.summaries, memory.rows), allowed)

    def along(self, steps: Array, allowed: Array) -> Array:
        return np.concatenate(
            [
                self.probabilities(Memories(found, steps["observation"][part]), allowed[part])
                for part, found in self._model.summaries.along(steps)
            ]
        )


@dataclass(frozen=True, eq=False)
class _States:
    """`memories`, and the `recency` [episode, action] of each action."""

    memories: Memories
    recency: Array

    def __getitem__(self, episodes: Array) -> "_States":
        return _States(self.memories[episodes], self.recency[episodes])


class ForestSimulator:
    """Draws a logged step with the same action from a history's leaf in a random tree.

    What an action does may depend on whether it has been tried, which trees could learn only one
    action at a time. So the step also had that action new, tried before, or just taken.
    """

    name = "forest on history summaries"

    def __init__(self, model: HistoryModel, fold: Array) -> None:
        """`fold` [step] marks the steps that episodes may start from."""
        self._model, self._memory, self.data = model, BehaviourPlayer(model), model.data
        forest, recency = model.forest, _recency(model.data.steps)[model.own]
        finer = replace(forest, taken=forest.taken * 3 + recency, actions=3 * forest.actions)
        order, self._first, self._count = finer.pools(LEAST_POOL)
        plain_order, first, count = forest.pools(LEAST_POOL)
        is_rare = self._count < LEAST_POOL
        self._first = np.where(is_rare, first.repeat(3, axis=1) + len(order), self._first)
        self._count = np.where(is_rare, count.repeat(3, axis=1), self._count)
        self._order = model.own[np.r_[order, plain_order]]
        self.misfit = float(np.mean(model.held_out_errors(model.data.steps["reward"]) ** 2))
        self.starts = np.flatnonzero(fold & model.data.opens)

    def initial(self, draws: Array) -> _States:
        recency = np.full((len(draws), self._model.forest.actions), _NEW, np.int8)
        return _States(self._memory.initial(self.data.steps["observation"][draws]), recency)

    def draw(
        self, states: _States, actions: Array, is_last: bool, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        trees, each = rng.integers(TREES, size=(len(actions), 1)), np.arange(len(actions))
        leaves = self._model.leaves(states.memories.summaries, states.memories.rows, trees)[:, 0]
        cell = leaves, 3 * actions + states.recency[each, actions]
        at = self._first[cell] + rng.random(len(actions)) * self._count[cell]
        return self._order.take(at.astype(int), mode="clip"), self._model.lacks[leaves, actions]

    def update(self, states: _States, draws: Array, actions: Array, rows: Array) -> _States:
        recency, rewards = np.minimum(states.recency, _TRIED), self.data.steps["reward"][draws]
        recency[np.arange(len(actions)), actions] = _JUST_TAKEN
        return _States(self._memory.update(states.memories, actions, rewards, rows), recency)


def _recency(steps: Array) -> Array:
    """[step]: that of its action."""
    recency = np.full(len(steps), _TRIED)
    recency[1:][np.diff(steps["action"]) == 0] = _JUST_TAKEN
    pairs = grouped(episode_numbers(steps), steps["action"])[0]
    recency[np.unique(pairs, return_index=True)[1]] = _NEW
    return recency
