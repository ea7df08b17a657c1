"""The excursion effect of one policy over another, in a learner's own experience."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.effect import Excursion, Nuisances, Score
from pomdp_learn.policies.playing import Player


def lead(data: Dataset, situations: Array, one: Player, other: Player) -> Score:
    """Over the exploring steps of the later half, as the behaviour has been improving.

    A return is predicted by the other fold's from the same one of the `situations` [step]. The
    behaviour may all but never follow one of the two, so the predictions are centred where they
    disagree: an action that was not tried then shows no effect either way.
    """
    first, second = (player.along(data.steps, data.allowed) for player in (one, other))
    chances = data.steps["probability"]
    counted = (np.arange(len(chances)) >= len(chances) // 2) & (chances < 1)
    cells, size = 2 * situations + data.fold, 2 * situations.max() + 2
    totals, counts = (np.bincount(cells, part * counted, size) for part in (data.returns, 1))
    usual = ((totals + data.returns.mean()) / (counts + 1))[cells ^ 1]
    weights = np.abs(first - second).sum(axis=1) * data.weights * counted
    usual += weights @ (data.returns - usual) / (weights.sum() + 1e-300)
    nuisances = Nuisances(
        np.broadcast_to(usual[:, None], first.shape),
        np.where(counted, chances, 1),
        np.broadcast_to(counted[:, None], first.shape),
    )
    effects = (Excursion.of(data, own, nuisances).effect(data) for own in (first, second))
    return next(effects) - next(effects)
