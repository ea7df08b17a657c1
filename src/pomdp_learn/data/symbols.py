"""Symbols: all that a policy sees after a step, as one number.

A symbol packs the observation with the class of the reward. Classes are cut at rising `edges`.
"""

from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.limits import LARGEST_REWARD

NO_EDGES = np.zeros(0)
"""The edges of a policy that ignores rewards."""

_EXACT_CLASSES = 12
_NOISY_CLASSES = 4
_TAIL = 0.01


def finite_reward(reward: Any) -> float:
    try:
        if not isinstance(reward, str) and abs(number := float(reward)) <= LARGEST_REWARD:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise PomdpError(f"a reward must be a finite number, not {reward!r} (the limit is 1e20)")


def reward_classes(edges: Array, rewards: Array) -> Array:
    """The number of edges below each reward."""
    return np.searchsorted(edges, rewards)


def pack(observation: Any, reward_class: Any, classes: Any) -> Any:
    """The symbol of an observation and a reward class, as numbers or arrays."""
    return observation * classes + reward_class


def unpack(symbol: Any, classes: Any) -> tuple[Any, Any]:
    """A symbol's observation and reward class."""
    return divmod(symbol, classes)


def symbols_of(observations: Array, rewards: Array, edges: Array) -> Array:
    """The symbol of each observation and the reward that came with it."""
    return pack(observations.astype(np.int64), reward_classes(edges, rewards), len(edges) + 1)


def class_examples(edges: Array) -> Array:
    """One reward from each class."""
    return np.r_[edges, np.inf]


def choose_edges(rewards: Array) -> Array:
    """One class for each value if there are few, else a few by one-dimensional k-means.

    Outliers get a class of their own on each side, so that they do not use up the others. The
    edges move with the rewards' offset and scale.
    """
    ordered = np.sort(rewards)
    values = np.unique(ordered)
    if len(values):  # values that differ only by rounding are one value
        sizes = np.maximum(np.abs(values[1:]), np.median(np.abs(values)))
        values = values[np.r_[True, np.diff(values) > 1e-12 * sizes]]
    if len(values) <= _EXACT_CLASSES:
        return _midpoints(values)
    low, high = np.quantile(ordered, [_TAIL, 1 - _TAIL])
    usual = ordered[(2 * low - high <= ordered) & (ordered <= 2 * high - low)]
    below, above = values[values < usual[0]][-1:], values[values > usual[-1]][:1]
    if not len(below) + len(above):
        return _clustered(ordered)
    if np.ptp(usual) == 0:  # the outliers are all that there is to tell apart
        inner = _clustered(ordered)
    else:
        inner = (
            choose_edges(usual) if len(np.unique(usual)) <= _EXACT_CLASSES else _clustered(usual)
        )
    edges = np.r_[(below + usual[0]) / 2, inner, (above + usual[-1]) / 2]
    return edges[np.unique(np.searchsorted(values, edges), return_index=True)[1]]


def _clustered(ordered: Array) -> Array:
    centred = ordered - ordered.mean()
    totals = np.r_[0, np.cumsum(centred)]

    def settle(centres: Array) -> tuple[float, Array]:
        for _ in range(30):
            cuts = np.searchsorted(centred, _midpoints(centres), side="right")
            cuts = np.unique(np.r_[0, cuts, len(centred)])
            centres = np.diff(totals[cuts]) / np.diff(cuts)
        return float(np.diff(cuts) @ centres**2), centres

    # Quantiles suit one noisy lump; even spacing finds small, distant ones.
    levels = (np.arange(_NOISY_CLASSES) + 1 / 2) / _NOISY_CLASSES
    starts = np.quantile(centred, levels), np.linspace(centred[0], centred[-1], _NOISY_CLASSES)
    return _midpoints(max(map(settle, starts), key=lambda fit: fit[0])[1]) + ordered.mean()


def _midpoints(values: Array) -> Array:
    return (values[1:] + values[:-1]) / 2
