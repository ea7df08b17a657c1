"""The same moves, on finer or renumbered observations."""

import numpy as np

from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.data.symbols import pack, unpack
from pomdp_learn.models.moves import OTHER, Moves, build_moves


def observing(moves: Moves, own: Array, reward_classes: int) -> Moves:
    """The moves on other observations, each of which counts as its entry of `own` [observation]."""
    order = np.argsort(own, kind="stable")
    row, is_other = moves.row, moves.symbol == OTHER
    classes = np.where(row == moves.start_row, 1, reward_classes)
    observation, reward_class = unpack(moves.symbol, classes)
    low, high = (np.searchsorted(own[order], observation, side) for side in ("left", "right"))
    lengths = np.where(is_other, 0, high - low)
    move = np.repeat(np.arange(len(row)), lengths)
    symbol = pack(order[spans(low, lengths)], reward_class[move], classes[move])
    groups = [
        (row[move], symbol, moves.target[move], moves.weight[move]),
        (row[is_other], OTHER, moves.target[is_other], moves.weight[is_other]),
    ]
    if not (lengths + is_other)[row == moves.start_row].any():  # no start of its own is left
        starts = slice(moves.offsets[-2], None)
        probabilities = moves.weight[starts] / moves.weight[starts].sum()
        groups.append((moves.start_row, 0, moves.target[starts], probabilities))
    return build_moves(moves.start_row, *groups)
