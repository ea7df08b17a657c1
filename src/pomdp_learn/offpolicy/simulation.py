"""A policy's value as a model forecasts it, by piecing episodes together from logged steps.

Any model will do that can say which logged steps are like a given moment. The policy then meets
real rows and real rewards, so it need not share the model's symbols or states.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.linalg import norm

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.pacing import tick
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.experience import STEP, episode_numbers, episode_starts
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.importance import effective_size, unseen_error
from pomdp_learn.policies.playing import Player, allowed_at

MOST_UNSUPPORTED = 0.1
"""The share of a policy's steps that may be unlike any in the log."""

_STEPS = 20_000, 100_000  # at least and at most, in one simulation
_LEAST_EPISODES = 50
_STREAM_STEPS = 200, 1000
_WARMING = 0.2  # of a stream
SPENT = 0.002  # the weight at which a discounted episode is cut
_REDRAWS = 4
_FEW = 50  # logged steps, which cannot stand for the whole of a policy's life


class Simulator(Protocol):
    """A model of `data`. A state is an array with an entry an episode. A *draw* is a number whose
    remainder by the number of steps is a logged step; `starts` has those that may come first.
    `misfit` is the mean squared error with which it predicts rewards that it was not fitted to."""

    name: str
    data: Dataset
    starts: Array
    misfit: float

    def initial(self, draws: Array) -> Any:
        """The states in which these steps were taken."""

    def draw(
        self, states: Any, actions: Array, is_last: bool, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """For each, a step with that action in a like state; and whether there was none.

        `is_last` says that the time limit has come.
        """

    def update(self, states: Any, draws: Array, actions: Array, rows: Array) -> Any:
        """The states after these steps, which led to `rows`."""


@dataclass(frozen=True, eq=False)
class Rollout:
    """Simulated `data`, each of whose steps was drawn from the `source` [step] of a `log`. Those
    that are `unmatched` [step] had nothing like them there."""

    data: Dataset
    log: Dataset
    source: Array
    unmatched: Array

    @cached_property
    def value(self) -> Estimate:
        """The error allows for the simulation, and for how few logged steps carry it.

        If an episode draws logged step i with total weight w_i, and each step adds its own noise to
        the return, the log is worth sum_t discount^2t / sum_i w_i^2 episodes of the policy.
        """
        weights, episodes = self._weights, self._episodes
        offset = self.log.steps["reward"].mean() * self.log.task.continuing
        returns = np.bincount(self._episode, weights * (self.data.steps["reward"] - offset))
        uses = self._uses
        # An episode's draws, paired with themselves, are the simulation's own noise.
        worth = (weights**2).sum() / episodes / (uses**2).sum()
        worth = worth if self.log.task.continuing else min(worth, self.log.groups)
        unseen = unseen_error(self.log.span * uses.sum(), uses)
        error = np.hypot(returns.std() / worth**0.5, unseen)
        samples = max(round(effective_size(uses)), 2)
        return Estimate.around(offset + returns.mean(), error, samples, "forecast")

    def less(self, other: "Rollout") -> Estimate:
        """The difference in value. Two errors cancel as far as the same logged steps carry both,
        and a step counts for more the further its reward is from the usual."""
        rewards = self.log.steps["reward"]
        own, others = (one._uses * (rewards - rewards.mean()) for one in (self, other))
        shared = own @ others / (norm(own) * norm(others) + 1e-300)
        ours, theirs = self.value.margin, other.value.margin
        margin = float(np.sqrt(max(ours**2 + theirs**2 - 2 * shared * ours * theirs, 0)))
        return Estimate.within(self.value.value - other.value.value, margin, "forecast, paired")

    @cached_property
    def unsupported(self) -> float:
        """The share of steps that the log lacks: it has none like them, or so few that the policy
        dwells on them, or the episode runs on far beyond any that was logged."""
        steps, weights = self.data.steps, self._weights
        uses = self._uses / self._uses.sum()
        most = max(1 / _FEW, 10 / len(self.log.steps))
        lacking = self.unmatched | (uses[self.source] > most)
        if not (self.log.task.continuing or self.log.horizon):
            endless = steps["truncated"] & (weights > 10 * SPENT)
            lacking |= (np.bincount(self._episode, endless) > 0)[self._episode]
        return self.share(lacking)

    def share(self, marked: Array) -> float:
        """The part of the value that falls on the steps `marked` [step]."""
        return float(self._weights @ marked / self._weights.sum())

    @cached_property
    def _uses(self) -> Array:
        """[logged step]: its part in the value."""
        return np.bincount(self.source, self._weights, len(self.log.steps)) / self._episodes

    @cached_property
    def _weights(self) -> Array:
        """[step]: its part in its episode's value."""
        time = self.data.steps["time"]
        if self.log.task.continuing:
            counted = time >= int(_WARMING * time.max())
            return counted * self._episodes / counted.sum()
        return self.log.task.discount ** time.astype(float)

    @cached_property
    def _episode(self) -> Array:
        return episode_numbers(self.data.steps)

    @property
    def _episodes(self) -> int:
        return int(self._episode[-1]) + 1


def simulate(simulator: Simulator, player: Player) -> Rollout:
    """Many episodes at once. Every policy meets the same starts and the same random numbers."""
    log, rng = simulator.data, np.random.default_rng([simulator.data.task.seed, 4])
    logged, masks, (episodes, length) = log.steps, log.seen.masks, _extent(log)
    observation, mask, reward = logged["observation"], logged["mask"], logged["reward"]
    draws = np.resize(rng.permutation(simulator.starts), episodes)
    at, alive = draws % len(logged), np.arange(episodes)
    states, memory, record = simulator.initial(draws), player.initial(observation[at]), []
    for time in range(length):
        tick()
        allowed = allowed_at(masks, mask[at])
        actions, probabilities, is_lost = _chosen(
            player.probabilities(memory, allowed), allowed, rng
        )
        draws, unmatched = simulator.draw(states, actions, time + 1 == log.horizon, rng)
        for _ in range(_REDRAWS * (time + 1 < length)):  # until one says what came next
            drawn = draws % len(logged)
            if not len(blank := np.flatnonzero(~(log.goes_on[drawn] | log.ends[drawn]))):
                break
            draws[blank] = simulator.draw(states[blank], actions[blank], False, rng)[0]
        drawn = draws % len(logged)
        record.append((alive, at, actions, probabilities, drawn, unmatched | is_lost))
        at, lives = np.where(log.goes_on[drawn], drawn + 1, at), ~log.ends[drawn]
        if not lives.any() or time + 1 == length:
            break
        if not lives.all():
            kept = alive, at, actions, draws, drawn, states, memory
            alive, at, actions, draws, drawn, states, memory = (part[lives] for part in kept)
        states = simulator.update(states, draws, actions, observation[at])
        memory = player.update(memory, actions, reward[drawn], observation[at])
    return _rollout(log, record)


def _extent(log: Dataset) -> tuple[int, int]:
    """How many episodes to simulate, and their greatest length."""
    size, discount = len(log.steps), log.task.discount
    steps, longest = int(np.clip(3 * size, *_STEPS)), int(log.steps["time"].max()) + 1
    if log.task.continuing:
        length = int(np.clip(size // 10, *_STREAM_STEPS))
        return max(steps // length, _LEAST_EPISODES), length
    spent = np.log(SPENT) / np.log(np.clip(discount, 1e-9, 1 - 1e-9))
    length = 1 if log.is_one_step else int(min(log.horizon or 10 * longest, spent + 1))
    usual = min(size / len(episode_starts(log.steps)), length)
    return max(int(steps / max(usual, length / 10)), _LEAST_EPISODES), length


def _chosen(
    probabilities: Array, allowed: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Each episode's action and its probability, and whether the policy had none to give."""
    if (is_lost := probabilities.sum(axis=1) == 0).any():
        probabilities[is_lost] = allowed[is_lost] if allowed.size else 1
    totals = probabilities.cumsum(axis=1)
    actions = (totals <= rng.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1)
    return actions, probabilities[np.arange(len(actions)), actions] / totals[:, -1], is_lost


def _rollout(log: Dataset, record: Sequence[tuple[Array, ...]]) -> Rollout:
    """From each time's (episode, step shown, action, probability, step drawn, unmatched)."""
    columns = [np.concatenate(column) for column in zip(*record, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    episode, shown, actions, probabilities, source, unmatched = (
        column[order] for column in columns
    )
    steps, last = np.zeros(len(order), STEP), np.r_[np.diff(episode) > 0, True]
    steps["time"] = np.repeat(np.arange(len(record)), [len(now[0]) for now in record])[order]
    steps["observation"], steps["mask"] = (
        log.steps[name][shown] for name in ("observation", "mask")
    )
    steps["action"], steps["probability"] = actions, probabilities
    steps["reward"], steps["terminated"] = log.steps["reward"][source], log.ends[source]
    steps["next_observation"] = np.where(last, UNKNOWN, np.roll(steps["observation"], -1))
    steps["truncated"] = last & ~steps["terminated"]
    return Rollout(replace(log, steps=steps, group=episode), log, source, unmatched)
