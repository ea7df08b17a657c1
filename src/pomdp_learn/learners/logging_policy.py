"""Estimates the action probabilities that a log did not record."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import joined

_LONGEST_CONTEXT = 4
_STRENGTHS = (1.0, 10.0, 100.0)


def has_probabilities(steps: Array) -> bool:
    return not np.isnan(steps["probability"]).any()


def with_probabilities(steps: Array, actions: int) -> Array:
    """The steps, with each missing probability taken from how often its action was chosen.

    The context starts as the observation, and takes in earlier steps for as long as that
    predicts left-out actions better. Each context is shrunk toward the shorter one.
    """
    if has_probabilities(steps):
        return steps
    action, seen = steps["action"].astype(np.int64), steps["observation"].astype(np.int64)
    fitted = left_out = np.full(len(steps), 1 / actions)
    context = seen
    for back in range(1, _LONGEST_CONTEXT + 1):
        visits, chosen = _frequencies(context), _frequencies(context * actions + action)
        guesses = [(chosen - 1 + k * left_out) / (visits - 1 + k) for k in _STRENGTHS]
        best = int(np.argmax([np.log(guess).sum() for guess in guesses]))
        if back > 1 and np.log(guesses[best] / left_out).sum() < 3:
            break
        fitted = (chosen + _STRENGTHS[best] * fitted) / (visits + _STRENGTHS[best])
        left_out = guesses[best]
        earlier = np.where(steps["time"] >= back, np.roll(seen * actions + action, back) + 1, 0)
        context = np.unique(context * (earlier.max() + 1) + earlier, return_inverse=True)[1]
    steps = joined(steps)
    steps["probability"] = np.where(np.isnan(steps["probability"]), fitted, steps["probability"])
    return steps


def _frequencies(keys: Array) -> Array:
    _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[which]
