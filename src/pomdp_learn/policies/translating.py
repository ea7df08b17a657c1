"""A policy on finer symbols than its own, so that it can be judged in a model of those."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.data.symbols import pack, unpack
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.task import Task

Kind = TypeVar("Kind", bound=Policy)


def translated(policy: Kind, own: Array, task: Task) -> Kind:
    """The policy for `task`, each of whose observations it takes for `own[observation]`.

    That may be UNKNOWN. A belief policy keeps its ways, but its moves are no longer a model.
    """
    moves, order = policy.moves, np.argsort(own, kind="stable")
    row, is_other = moves.row, moves.symbol == OTHER
    classes = np.where(row == moves.start_row, 1, policy.reward_classes)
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
        chances = moves.weight[starts] / moves.weight[starts].sum()
        groups.append((moves.start_row, 0, moves.target[starts], chances))
    return replace(
        policy,
        observations=task.observations,
        encoder=task.encoder,
        moves=build_moves(moves.start_row, *groups),
    )


def commonest(groups: Array, values: Array, size: int) -> Array:
    """[group]: the value that it has most often, or -1. Both arrays are [item]."""
    pairs, counts = np.unique(np.c_[groups, values][groups >= 0], axis=0, return_counts=True)
    found = np.full(size, -1)
    group, value = pairs[np.argsort(counts, kind="stable")].T
    found[group] = value  # the last to be written is the commonest
    return found
