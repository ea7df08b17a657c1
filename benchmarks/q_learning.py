"""Tabular Q-learning, as the peer that any learner should match where nothing is hidden."""

from collections import defaultdict

import gymnasium as gym
import numpy as np

_DISCOUNT = 0.99
_SURVEY = 1000
_CELLS, _MOST_BINS = 1300, 12
_LEAST_EXPLORATION = 0.05


class NumberedActions(gym.ActionWrapper):
    """One number for each combination of a MultiDiscrete action's parts."""

    def __init__(self, env):
        super().__init__(env)
        self._sizes = getattr(env.action_space, "nvec", None)
        if self._sizes is not None:
            self.action_space = gym.spaces.Discrete(self._sizes.prod())

    def action(self, action):
        return action if self._sizes is None else np.array(np.unravel_index(action, self._sizes))


def allowed_in(env, info):
    return np.flatnonzero(info.get("action_mask", np.ones(env.action_space.n)))


def transitions(env, choose, seed):
    """Yields (observation, action, reward, the next, the actions then allowed, terminated, over)
    for ever. `choose` is given an observation and the allowed actions."""
    seen, info = env.reset(seed=seed)
    while True:
        seen, action = _copied(seen), int(choose(seen, allowed_in(env, info)))
        after, reward, terminated, truncated, info = env.step(action)
        over = terminated or truncated
        yield seen, action, reward, _copied(after), allowed_in(env, info), terminated, over
        seen, info = env.reset() if over else (after, info)


def _copied(seen):
    """Some environments go on writing to the array that they showed."""
    return seen.copy() if isinstance(seen, np.ndarray) else seen


class QLearning:
    """Readings are cut at their quantiles in a first random survey, and all else is kept exactly.

    Exploration falls over the first half of the steps, and step sizes with each pair's visits.
    Each episode is learned from backwards, so a late reward reaches its start at once.
    """

    def __init__(self, env, steps, seed):
        self._rng, self._cuts, self._exploration = np.random.default_rng(seed), None, 1.0
        actions = env.action_space.n
        self._values = defaultdict(lambda: np.zeros(actions))
        self._visits = defaultdict(lambda: np.zeros(actions))
        pending = []
        for step, transition in zip(range(steps), transitions(env, self.act, seed), strict=False):
            pending.append(transition)
            if step == _SURVEY:
                self._cuts = _quantiles([seen for seen, *_ in pending])
            if step >= _SURVEY and transition[-1]:
                self._exploration = max(1 - 2 * step / steps, _LEAST_EXPLORATION)
                while pending:
                    self._learn(*pending.pop()[:-1])
        self._exploration = 0.0

    def act(self, seen, allowed):
        if self._rng.random() >= self._exploration:
            values = self._values[self._cell(seen)][allowed]
            allowed = allowed[values == values.max()]
        return allowed[self._rng.integers(len(allowed))]

    def _learn(self, seen, action, reward, after, allowed, terminated):
        cell = self._cell(seen)
        ahead = 0 if terminated else self._values[self._cell(after)][allowed].max()
        self._visits[cell][action] += 1
        error = reward + _DISCOUNT * ahead - self._values[cell][action]
        self._values[cell][action] += error / self._visits[cell][action] ** 0.6

    def _cell(self, seen):
        if self._cuts is not None:
            return (seen > self._cuts).sum(axis=0).tobytes()
        parts = seen.values() if isinstance(seen, dict) else [seen]
        return tuple(np.asarray(part).tobytes() for part in parts)


def _quantiles(observations):
    """[cut, column], or None unless the observations are readings."""
    rows = np.array(observations)
    if rows.dtype.kind != "f":
        return None
    bins = int(np.clip(_CELLS ** (1 / rows.shape[1]), 2, _MOST_BINS))
    return np.quantile(rows, np.arange(1, bins) / bins, axis=0)
