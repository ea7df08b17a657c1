"""The models that forecast a policy's value, and predict its effect so that they can be checked."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.estimate import ERRORS_IN_MARGIN, Estimate
from pomdp_learn.data.experience import joined
from pomdp_learn.offpolicy.dataset import FOLDS, Dataset
from pomdp_learn.offpolicy.effect import Excursion, Nuisances, Score
from pomdp_learn.offpolicy.forest_simulator import BehaviourPlayer
from pomdp_learn.offpolicy.history_model import HistoryModel, nuisances_of
from pomdp_learn.offpolicy.simulation import Rollout, Simulator, simulate
from pomdp_learn.policies.playing import Player

_MISSED_ERRORS, _MISSED_SHARE = 2.5, 0.1  # a model may miss an effect by either


class Forecast(NamedTuple):
    """One model's `rollouts` [fold] of the held-out policies, and its value of the policy `itself`.

    It `votes` if it reproduces the measured effect. `misfit` is its simulators'.
    """

    name: str
    misfit: float
    rollouts: Sequence[Rollout]
    itself: Estimate
    unsupported: float
    votes: bool

    @property
    def value(self) -> Estimate:
        return _pooled([rollout.value for rollout in self.rollouts])

    def less(self, other: "Forecast") -> Estimate:
        """The difference from the same model's forecast for another policy."""
        return _pooled(list(map(Rollout.less, self.rollouts, other.rollouts)))


class Judge:
    """One kind of model: `simulators` [fold]. The `models` [fold] give the behaviour policy."""

    def __init__(self, simulators: Sequence[Simulator], models: Sequence[HistoryModel]) -> None:
        self._simulators, self._models = simulators, models
        self._rollouts: dict[tuple[int, Player], Rollout] = {}

    def rollout(self, fold: int, player: Player) -> Rollout:
        if (fold, player) not in self._rollouts:
            self._rollouts[fold, player] = simulate(self._simulators[fold], player)
        return self._rollouts[fold, player]

    def forecasts(
        self, player: Player, held_out: Sequence[Player], measured: Score
    ) -> list[Forecast]:
        """`held_out` [fold] are the players to judge in place of one that this log made."""
        itself = [self.rollout(fold, player) for fold in FOLDS]
        predicted, noise = self._effect(held_out)
        error, miss = np.hypot(noise, measured.error), abs(predicted - measured.value)
        found = Forecast(
            self._simulators[0].name,
            sum(simulator.misfit for simulator in self._simulators),
            list(map(self.rollout, FOLDS, held_out)),
            _pooled([rollout.value for rollout in itself]),
            float(np.mean([rollout.unsupported for rollout in itself])),
            bool(miss <= max(_MISSED_ERRORS * error, _MISSED_SHARE * abs(measured.value))),
        )
        return [found]

    def _effect(self, players: Sequence[Player]) -> tuple[float, float]:
        """The excursion effect of `players` [fold], and the simulation's standard error."""
        scores = [
            Excursion.of(log, player.along(log.steps, log.allowed), nuisances).effect(log)
            for player, (log, nuisances) in zip(players, self._logs, strict=True)
        ]
        noise = np.linalg.norm([score.spread for score in scores])
        return float(np.mean([score.value for score in scores])), float(noise) / len(FOLDS)

    @functools.cached_property
    def _logs(self) -> list[tuple[Dataset, Nuisances]]:
        """[fold]: a log that the behaviour policy would make if this model were true."""
        found = []
        for simulator, model in zip(self._simulators, self._models, strict=True):
            log = simulate(simulator, BehaviourPlayer(model)).data
            found.append((log, nuisances_of(log, [model], 0)))
        return found


class ForestJudge(Judge):
    """A forest cannot extrapolate, so it misses what builds up slowly, such as a count of doses.

    So its episodes are also valued by the linear model V of the return: each is worth V at its
    start, plus the temporal difference r + discount V' - V of each logged step that it draws.
    """

    def forecasts(
        self, player: Player, held_out: Sequence[Player], measured: Score
    ) -> list[Forecast]:
        (plain,) = super().forecasts(player, held_out, measured)
        rollouts = list(map(self._revalued, FOLDS, held_out))
        itself = _pooled([self._revalued(fold, player).value for fold in FOLDS])
        return [plain, plain._replace(name="linear model", rollouts=rollouts, itself=itself)]

    def _revalued(self, fold: int, player: Player) -> Rollout:
        rollout, model = self.rollout(fold, player), self._models[fold]
        data, source, steps = rollout.data, rollout.source, joined(rollout.data.steps)
        own, logged = model.levels(steps), model.logged_levels
        later = (np.roll(own, -1) - np.roll(logged, -1)[source]) * rollout.log.goes_on[source]
        discount = 1 if data.task.continuing else data.task.discount
        steps["reward"] += own - logged[source] - discount * later * data.goes_on
        return replace(rollout, data=replace(data, steps=steps))


def consensus(forecasts: Sequence[Forecast], method: str) -> Estimate:
    """The value by those that predict rewards best, in an interval that holds them all."""
    least = min(forecast.misfit for forecast in forecasts)
    best = [min(one.value.value, one.itself.value) for one in forecasts if one.misfit == least]
    value = float(np.median(best))
    parts = (part for forecast in forecasts for part in (forecast.value, forecast.itself))
    return Estimate(value, (value, value), method).covering(*parts)


def _pooled(values: Sequence[Estimate]) -> Estimate:
    """The mean of two folds' values, with an error of at least half their difference."""
    one, other = values
    gap = abs(one.value - other.value)
    margin = max(float(np.hypot(one.margin, other.margin)), ERRORS_IN_MARGIN * gap) / 2
    return Estimate.within((one.value + other.value) / 2, margin, one.method)
