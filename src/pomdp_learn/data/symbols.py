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
    """One class for each value if there are few, else a few by one-dimensional k-means."""
    values = np.unique(rewards)
    if len(values):  # values that differ only by rounding are one value
        values = values[np.r_[True, np.diff(values) > 1e-9 * np.abs(values).max()]]
    if len(values) <= _EXACT_CLASSES:
        return _midpoints(values)
    ordered = np.sort(rewards)
    totals = np.r_[0, np.cumsum(ordered)]

    def settle(centres: Array) -> tuple[float, Array]:
        for _ in range(30):
            cuts = np.searchsorted(ordered, _midpoints(centres), side="right")
            cuts = np.unique(np.r_[0, cuts, len(ordered)])
            centres = np.diff(totals[cuts]) / np.diff(cuts)
        return float(np.diff(cuts) @ (centres - ordered.mean()) ** 2), centres

    # Quantiles suit one noisy lump; even spacing finds rare, distant rewards.
    levels = (np.arange(_NOISY_CLASSES) + 0.5) / _NOISY_CLASSES
    starts = np.quantile(ordered, levels), np.linspace(ordered[0], ordered[-1], _NOISY_CLASSES)
    return _midpoints(max(map(settle, starts), key=lambda fit: fit[0])[1])


def _midpoints(values: Array) -> Array:
    return (values[1:] + values[:-1]) / 2
