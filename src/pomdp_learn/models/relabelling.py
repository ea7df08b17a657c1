"""The same moves, on finer or renumbered observations."""

import numpy as np

from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.data.symbols import pack, unpack
from pomdp_learn.models.moves import OTHER, Moves, build_moves


def observing(moves: Moves, own: Array, reward_classes: int) -> Moves:
    """The moves on other observations, each of which counts as its entry of `own` [observation]."""
    row, order = moves.row, np.argsort(own, kind="stable")
    classes = np.where(row == moves.start_row, 1, reward_classes)
    observation, reward_class = unpack(moves.symbol, classes)
    first = np.searchsorted(own[order], observation)
    counts = np.searchsorted(own[order], observation, "right") - first
    move, other = np.repeat(np.arange(len(row)), counts), moves.symbol == OTHER
    symbol = pack(order[spans(first, counts)], reward_class[move], classes[move])
    return build_moves(
        moves.start_row,
        (row[move], symbol, moves.target[move], moves.weight[move]),
        (row[other], OTHER, moves.target[other], moves.weight[other]),
    )
