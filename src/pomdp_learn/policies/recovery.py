"""Where a policy goes after a step that its memory rules out."""

import numpy as np

from pomdp_learn.core.arrays import Array, run_starts
from pomdp_learn.data.symbols import unpack
from pomdp_learn.models.moves import OTHER, Moves


def recovery_moves(moves: Moves, actions: int, reward_classes: int) -> Moves:
    """`moves` with the node that they start from summed out, and weights that sum to 1 a symbol.

    Row a holds, for each symbol, the nodes that action a reaches with it from anywhere. The last
    row holds, for each observation, the nodes reached with it by any action, with any reward, or
    at a start.
    """
    inner = moves.offsets[moves.start_row]
    action = np.repeat(np.arange(moves.start_row) % actions, np.diff(moves.offsets[:-1]))
    by_action = _summed(action, *(part[:inner] for part in moves[1:]))
    _, symbol, target, weight = by_action
    observation = np.r_[unpack(symbol, reward_classes)[0], moves.symbol[inner:]]
    by_observation = _summed(
        np.full(len(observation), actions),
        observation,
        np.r_[target, moves.target[inner:]],
        np.r_[weight, moves.weight[inner:]],
    )
    row, symbol, target, weight = map(np.concatenate, zip(by_action, by_observation, strict=True))
    first = run_starts(row, symbol)
    totals = np.repeat(np.add.reduceat(weight, first), np.diff(np.r_[first, len(row)]))
    offsets = np.searchsorted(row, np.arange(actions + 2)).astype(np.int64)
    return Moves(offsets, symbol.astype(np.int32), target.astype(np.int32), weight / totals)


def no_recovery(actions: int) -> Moves:
    """For a policy that will meet no such step."""
    nothing = np.zeros(0, np.int32)
    return Moves(np.zeros(actions + 2, np.int64), nothing, nothing, np.zeros(0))


def _summed(row: Array, symbol: Array, target: Array, weight: Array) -> tuple[Array, ...]:
    """The distinct (row, symbol, target), in order, with their total weights.

    One key for the three sorts several times faster than `build_moves` does, and where the keys
    are few they need no sorting at all.
    """
    symbols, targets = int(symbol.max(initial=0)) + 1 - OTHER, int(target.max(initial=0)) + 1
    keys = (row * symbols + symbol - OTHER) * targets + target
    if keys.max(initial=0) < 4 * len(keys):
        totals = np.bincount(keys, weight)
        keys = np.flatnonzero(totals)
        totals = totals[keys]
    else:
        keys, place = np.unique(keys, return_inverse=True)
        totals = np.bincount(place, weight)
    pair, target = np.divmod(keys, targets)
    row, symbol = np.divmod(pair, symbols)
    return row, symbol + OTHER, target, totals
