"""Tests of whether a log is what it seems, and of whether it can speak for a policy."""

from collections.abc import Sequence

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.data.summaries import commonest_first
from pomdp_learn.offpolicy.dataset import LEAST_GROUPS, Dataset
from pomdp_learn.offpolicy.effect import Nuisances, Score
from pomdp_learn.offpolicy.history_model import MOST_ACTIONS, HistoryModel
from pomdp_learn.offpolicy.simulation import Rollout

CLEAR = 3
"""The standard errors at which a check has failed."""

_UNEXPLAINED, _UNEXPLAINED_AT_FIRST = 0.5, 0.2
_NEIGHBOURS = 4  # groups
_LEAST_STREAKS = 10
_SOON = 0.8  # the decay by which a record's end is laid to the actions before it


def knew_more(data: Dataset, models: Sequence[HistoryModel], nuisances: Nuisances) -> bool:
    """Whether the logged probabilities vary in a way that the history does not explain, and that
    foretells the return.

    Summaries cannot hold all that an operator remembers, so much must be unexplained. At an
    episode's first step there is nothing to remember, and less will do.
    """
    taken, logs = data.steps["action"], np.log(data.steps["probability"])
    varying = logs - (np.bincount(taken, logs) / np.maximum(np.bincount(taken), 1))[taken]
    if data.estimated or np.allclose(varying, 0):
        return False
    left, held = np.zeros(len(logs)), np.concatenate([model.held for model in models])
    for model in models:
        left[model.held] = model.held_out_errors(logs)
    squares, first = left[held] ** 2 / varying.var(), data.steps["time"][held] == 0
    at_first = squares[first].mean() if first.sum() >= LEAST_GROUPS else 0
    if squares.mean() < _UNEXPLAINED and at_first < _UNEXPLAINED_AT_FIRST:
        return False
    errors = data.returns - nuisances.returns[np.arange(len(taken)), taken]
    # A change of policy also moves both, so steps are compared only with their neighbours.
    near = grouped(data.group // _NEIGHBOURS, taken)[0]
    products = left * (errors - (np.bincount(near, errors) / np.bincount(near))[near])
    common = commonest_first(taken, len(data.task.actions))[:MOST_ACTIONS]
    return any(abs(Score.of(data, products * (taken == action)).z) > CLEAR for action in common)


def cuts_short(data: Dataset, ratios: Array) -> bool:
    """Whether a policy with these `ratios` [step] changes how often a record stops early. What
    then went unrecorded need not be like the rest."""
    if data.censored.sum() < LEAST_GROUPS:
        return False
    soon = data.summed_onward(data.censored, _SOON)
    return abs(Score.of(data, (ratios - ratios.mean()) * (soon - soon.mean())).z) > CLEAR


def persistence(rollout: Rollout, behaviour: Array) -> float:
    """The share of a simulated policy's steps at which it has kept to one action, where the
    behaviour policy turns from it, more often than the log shows. An operator who heeds an
    alarm leaves no record of what comes of ignoring it again and again.

    `behaviour` [step] has the probabilities of the log's own actions.
    """
    log, taken = rollout.log, rollout.log.steps["action"]
    choices = log.allowed.sum(axis=1) if log.allowed.size else len(log.task.actions)
    is_rare = 2 * behaviour < np.minimum(1 / choices, (np.bincount(taken) / len(taken))[taken])
    most = np.sort(_in_streak(is_rare, log.steps)[is_rare])[: 1 - _LEAST_STREAKS].max(initial=1)
    return rollout.share(_in_streak(is_rare[rollout.source], rollout.data.steps) > most)


def _in_streak(marks: Array, steps: Array) -> Array:
    """[step]: the marks so far, since its episode began or the action last changed."""
    begins, totals = (
        (steps["time"] == 0) | (np.diff(steps["action"], prepend=-1) != 0),
        marks.cumsum(),
    )
    return totals - np.maximum.accumulate((totals - marks) * begins)
