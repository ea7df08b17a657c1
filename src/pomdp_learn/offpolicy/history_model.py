"""A model of one fold of a log, from all its columns and the history: ridge, then a forest.

It predicts returns, estimates the behaviour policy, says what has support, and simulates.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.data.summaries import Summaries, commonest_first
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.effect import Nuisances
from pomdp_learn.offpolicy.forest import Forest, Trees
from pomdp_learn.offpolicy.ridge import Ridge, fit_ridge

_LEAST_PROBABILITY = 1e-12  # so that the square of a ratio is finite
MOST_ACTIONS = 16  # the commonest, which get targets of their own
_DIRECTIONS = 8
_FEATURES = 32
_STRENGTHS = 1, 10, 100, 1000, 1e9
_TELLING_ABSENCE = 5  # expected decisions
_RARE = 0.02  # the quantile that is an action's least usual probability
LEAST_POOL = 2
_FITTING_ROUNDS = 20
_UNBOUNDED = np.array([-np.inf, np.inf], np.float32)


class Histories(NamedTuple):
    """The `summaries` [step, feature] and the `levels` [step, column] of the steps `at`."""

    at: Array
    summaries: Array
    levels: Array


class Inputs(NamedTuple):
    """What the forest sees: the `directions` in which a linear model can predict what happens
    next, and the `chosen` summaries."""

    directions: Ridge
    chosen: Array

    def of(self, summaries: Array, levels: Array) -> Array:
        return np.hstack([self.directions.predict(summaries, levels), summaries[:, self.chosen]])


@dataclass(frozen=True, eq=False)
class HistoryModel:
    """`own` indexes the steps of `data` that it was fitted to, and that the `forest` holds.

    A return is its mean `by_time`, plus the linear `level` and `by_action`, plus the forest's mean
    of what those have `left` [step]. The steps that are `held` out, whose leaves are `held_leaves`,
    say how far to shrink its means.
    """

    data: Dataset
    summaries: Summaries
    own: Array
    inputs: Inputs
    forest: Forest
    level: Ridge
    by_action: Array
    by_time: Array
    left: Array
    held: Array
    held_leaves: Array

    @classmethod
    def fit(
        cls,
        data: Dataset,
        summaries: Summaries,
        own: Histories,
        held: Histories,
        rng: np.random.Generator,
    ) -> "HistoryModel":
        actions, taken = len(data.task.actions), data.steps["action"]
        common = commonest_first(taken[own.at], actions)[:MOST_ACTIONS]
        indicators = (taken[own.at, None] == common).astype(np.float32)
        inputs, features, targets = _reduced(own, _targets(data, summaries, own.at, indicators))
        trees = Trees.grown(features, targets, actions, rng)
        forest = Forest(trees, trees.leaves(features), taken[own.at], actions)

        both = np.hstack([own.summaries, indicators])
        # A return shrinks toward a time limit by the rewards' level, which says nothing.
        time = data.steps["time"] * (not data.task.continuing)
        totals, counts = (np.bincount(time[own.at], part) for part in (data.returns[own.at], None))
        by_time = totals / np.maximum(counts, 1) if data.horizon else np.zeros(1)
        left = data.returns - by_time.take(time, mode="clip")
        linear = fit_ridge(both, own.levels, left[own.at, None])[0]
        level, by_action = (
            linear._replace(
                slopes=linear.slopes[: -len(common)], bounds=linear.bounds[:, : -len(common)]
            ),
            np.zeros(actions),
        )
        by_action[common] = linear.slopes[-len(common) :, 0]
        left -= by_action[taken]
        for part in own, held:
            left[part.at] -= level.predict(part.summaries, part.levels)[:, 0]
        leaves = trees.leaves(inputs.of(held.summaries, held.levels))
        return cls(
            data,
            summaries,
            own.at,
            inputs,
            forest,
            level,
            by_action,
            by_time,
            left,
            held.at,
            leaves,
        )

    def leaves(self, summaries: Array, rows: Array, trees: Array | None = None) -> Array:
        """[history, tree], for histories whose last `rows` are these."""
        features = self.inputs.of(summaries, self.summaries.levels[rows])
        return self.forest.trees.leaves(features, trees)

    def nuisances(self, summaries: Array, steps: Array, allowed: Array) -> Nuisances:
        """For `steps` with these `summaries`. A probability that was logged is kept."""
        rows, behaviour = steps["observation"], steps["probability"]
        leaves = self.leaves(summaries, rows)
        if np.isnan(behaviour).any():
            guessed = self.behaviour(leaves, allowed)[np.arange(len(steps)), steps["action"]]
            # A forest cannot tell a probability that is far smaller from none.
            least = 1 / (len(self.own) ** 0.5 + self.forest.actions)
            behaviour = np.where(np.isnan(behaviour), np.maximum(guessed, least), behaviour)
        level = self.level.predict(summaries, self.summaries.levels[rows])
        level += self.by_time.take(steps["time"], mode="clip")[:, None]
        returns = level + self.by_action + averaged(self._left, leaves)
        supported = averaged(self.lacks, leaves) <= 1 / 2
        certain = np.flatnonzero(steps["probability"] >= 1)  # so nothing else could have been taken
        supported[certain] = steps["action"][certain, None] == np.arange(self.forest.actions)
        return Nuisances(returns, np.maximum(behaviour, _LEAST_PROBABILITY), supported)

    def levels(self, steps: Array) -> Array:
        """[step]: the linear part of the predicted return, which in episodes may extrapolate."""
        level = self.level if self.data.task.continuing else self.level._replace(bounds=_UNBOUNDED)
        labels, stretches = self.summaries.levels[steps["observation"]], self.summaries.along(steps)
        return np.concatenate([level.predict(own, labels[at])[:, 0] for at, own in stretches])

    @cached_property
    def logged_levels(self) -> Array:
        return self.levels(self.data.steps)

    def behaviour(self, leaves: Array, allowed: Array) -> Array:
        """[history, action]: the behaviour policy's probabilities."""
        found = averaged(self._behaviour, leaves)
        if allowed.size:
            found = (found + 1e-9) * self._preference * allowed
        return found / found.sum(axis=1, keepdims=True)

    def held_out_errors(self, amounts: Array) -> Array:
        """For each step that is `held` out, its `amounts` [step] less the forest's mean."""
        cells = self.held_leaves, self.data.steps["action"][self.held, None]
        return amounts[self.held] - self._means(amounts)[cells].mean(axis=1)

    def _means(self, amounts: Array) -> Array:
        """[node, action]: the mean of `amounts` [step]."""
        totals = self.forest.totals(amounts[self.own])
        return self._shrunk(
            totals, self.forest.counts, lambda guess: ((guess - amounts[self.held]) ** 2).sum()
        )

    @cached_property
    def lacks(self) -> Array:
        """[node, action]: whether it is in a neighbourhood that never took the action, though that
        is so large that even the action's least usual probability would have brought it about."""
        forest, steps = self.forest, self.data.steps[self.held]
        guessed = self._behaviour[self.held_leaves, steps["action"][:, None]].mean(axis=1)
        probabilities = np.where(np.isnan(steps["probability"]), guessed, steps["probability"])
        times = np.bincount(steps["action"], minlength=forest.actions)
        rare = np.minimum(np.cumsum(times) - times + (_RARE * times).astype(int), len(steps) - 1)
        counts = forest.counts[0]
        rate = np.minimum(
            probabilities[np.lexsort((probabilities, steps["action"]))][rare], counts / counts.sum()
        )
        decisions = len(grouped(self.data.group[self.held], steps["time"])[1]) / len(steps)
        expected = forest.counts.sum(axis=1, keepdims=True) * rate * decisions
        telling = (forest.counts == 0) & (expected >= _TELLING_ABSENCE) | (counts < LEAST_POOL)
        return forest.inherited(telling, telling)

    @cached_property
    def _left(self) -> Array:
        return self._means(self.left)

    @cached_property
    def _behaviour(self) -> Array:
        counts = self.forest.counts
        sizes = np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape)
        return self._shrunk(counts, sizes, lambda guess: -np.log(guess + 1 / len(self.own)).sum())

    @cached_property
    def _preference(self) -> Array:
        """[action]: what makes up for an action being seldom allowed (iterative proportional
        fitting)."""
        forest, found = self.forest, np.ones(self.forest.actions)
        shares = (averaged(self._behaviour, forest.leaves) + 1e-9) * self.data.allowed[self.own]
        for _ in range(_FITTING_ROUNDS):
            expected = found * (1 / (shares @ found) @ shares)
            found *= (np.bincount(forest.taken, minlength=len(found)) + 1e-3) / (expected + 1e-3)
        return found

    def _shrunk(self, totals: Array, counts: Array, loss: Callable[[Array], float]) -> Array:
        cells = self.held_leaves, self.data.steps["action"][self.held, None]
        tables = (self.forest.shrunk(totals, counts, strength) for strength in _STRENGTHS)
        return min(tables, key=lambda table: loss(table[cells].mean(axis=1)))


def nuisances_of(data: Dataset, models: Sequence[HistoryModel], chosen: Array | int) -> Nuisances:
    """For each step, those of the model that is `chosen` [step]."""
    shape = len(data.steps), len(data.task.actions)
    found = Nuisances(np.empty(shape, np.float32), np.empty(shape[0]), np.empty(shape, bool))
    for part, summaries in models[0].summaries.along(data.steps):
        for number, model in enumerate(models):
            own = np.flatnonzero(np.broadcast_to(chosen, shape[0])[part] == number)
            at = own + part.start
            predicted = model.nuisances(summaries[own], data.steps[at], data.allowed[at])
            for whole, piece in zip(found, predicted, strict=True):
                whole[at] = piece
    return found


def averaged(table: Array, leaves: Array) -> Array:
    """[history, action]: the mean of `table` [node, action] over the trees."""
    total = np.zeros((len(leaves), table.shape[1]))
    for own in leaves.T:
        total += table.take(own, axis=0)
    return total / leaves.shape[1]


def _targets(data: Dataset, summaries: Summaries, index: Array, indicators: Array) -> Array:
    """[step, target]: the reward, the return and the end; then the next readings, the action, and
    the reward for each action. All but the action are less their mean for the action taken."""
    steps, layout = data.steps[index], summaries.layout
    following = data.steps["observation"][index + data.goes_on[index]]
    outcomes = np.c_[
        steps["reward"] - layout.reward_mean,
        data.returns[index],
        data.ends[index],
        layout.readings[following, : layout.tracked],
    ]
    outcomes = _standardised(outcomes)
    outcomes -= indicators @ (indicators.T @ outcomes / indicators.sum(axis=0)[:, None])
    outcomes[~data.goes_on[index], 3:] = 0
    return np.c_[outcomes, _standardised(np.c_[indicators, indicators * outcomes[:, :1]])]


def _reduced(own: Histories, targets: Array) -> tuple[Inputs, Array, Array]:
    """Fewer inputs and targets for the trees, and the `own` steps' values of both."""
    linear, predicted = fit_ridge(own.summaries, own.levels, targets)
    axes = np.linalg.eigh(predicted.T @ predicted)[1][:, -_DIRECTIONS:]
    axes = np.c_[np.eye(len(axes), 1), axes]
    targets = np.c_[targets[:, :3], targets @ axes[:, 1:]]
    strength = np.abs(_standardised(own.summaries).T @ targets.astype(np.float32)).max(axis=1)
    chosen = np.argsort(-strength, kind="stable")[: min(_FEATURES, np.count_nonzero(strength))]
    features = np.c_[predicted @ axes, own.summaries[:, chosen]].astype(np.float32)
    return Inputs(linear.projected(axes), chosen), features, np.ascontiguousarray(targets, float)


def _standardised(columns: Array) -> Array:
    centred = columns - columns.mean(axis=0)
    scale = centred.std(axis=0)
    return centred / np.where(scale > 1e-6 * np.abs(columns).max(axis=0), scale, np.inf)
