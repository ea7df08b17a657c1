"""Readings that change smoothly, as a physical state does."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.encoding.sample import Sample, curves, residuals, standardised, within
from pomdp_learn.inference.encoding.screening import Screen
from pomdp_learn.inference.encoding.significance import critical_score, z_scores

_SMOOTH = 0.9  # the share of its next value that is foretold
_SLOW, _TIED = 0.7, 0.1  # a slope on its last value, and a share of another's change explained
_REMEMBERED = 0.3  # the share of a change that only the step before explains
_MOST_STEERED = 6
_LEAST_STEPS = 30


def is_smooth(sample: Sample, amounts: Array) -> Array:
    """[k]: whether `amounts` [step, k] and the action nearly fix the next value of each."""
    now = np.flatnonzero(sample.onward)
    if len(now) < _LEAST_STEPS:
        return np.zeros(amounts.shape[1], bool)
    given = sample.by_action(np.c_[np.ones(len(sample)), amounts])[now]
    after = amounts[now + 1]
    return residuals(after, given).var(axis=0) < (1 - _SMOOTH) * after.var(axis=0)


def is_lawful(sample: Sample, amounts: Array) -> Array:
    """[k]: whether `amounts` [step, k] and the action fix most of the usual change in each.

    That is not so of a noisy gauge, however much an occasional repair moves it.
    """
    now = np.flatnonzero(sample.onward)
    change = amounts[now + 1] - amounts[now]
    left = residuals(change, sample.by_action(curves(amounts))[now])
    return np.median(np.abs(left), axis=0) < np.median(np.abs(change), axis=0) / 2


def needs_memory(sample: Sample, amounts: Array) -> Array:
    """[k]: whether much of the change in each of `amounts` [step, k] shows only in the last change.

    That is so of a position whose velocity is hidden.
    """
    now = np.flatnonzero(sample.onward & np.roll(sample.onward, 1))
    if len(now) < _LEAST_STEPS:
        return np.zeros(amounts.shape[1], bool)
    first, second = np.triu_indices(amounts.shape[1], 1)
    given = np.c_[sample.taken, curves(amounts), amounts[:, first] * amounts[:, second]][now]
    change = amounts[now + 1] - amounts[now]
    left = residuals(change, given).var(axis=0)
    remembered = residuals(change, np.c_[given, amounts[now - 1]]).var(axis=0)
    return left - remembered > _REMEMBERED * change.var(axis=0)


def steered(sample: Sample, screen: Screen) -> list[int]:
    """The slow columns of numbers that the actions move, and those that move or follow these."""
    now = np.flatnonzero(sample.onward)
    terms = [index for index, term in enumerate(screen.terms) if term.kind == "value"]
    if len(now) < _LEAST_STEPS or not terms:
        return []
    design = screen.design[:, terms]
    before, after = design[now], design[now + 1]
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    energy = np.einsum("ij,ij->j", before, before) + 1e-9
    slopes = np.einsum("ij,ij->j", before, after) / energy
    slow = np.flatnonzero(slopes > _SLOW)
    before, changes = (
        before[:, slow].astype(float),
        (after - slopes * before)[:, slow].astype(float),
    )
    earlier = np.roll(sample.taken * sample.onward[:, None], 1, axis=0)
    pushes = standardised(np.c_[sample.taken[now, 1:], earlier[now, 1:]])
    if not len(slow) or not pushes.size:
        return []
    changes = within(changes, np.zeros(len(now), np.int64)) / (changes.std(axis=0) + 1e-9)
    bar = critical_score(len(slow) * (pushes.shape[1] + _MOST_STEERED))
    scores = z_scores(pushes, changes).max(axis=0)
    kept = [int(index) for index in np.argsort(-scores)[:_MOST_STEERED] if scores[index] > bar]
    before, changes = before / (before.std(axis=0) + 1e-9), residuals(changes, pushes)
    changes /= changes.std(axis=0) + 1e-9
    ties = (before.T @ changes / len(now)) ** 2
    for index in kept:  # which grows
        for other in np.flatnonzero(np.maximum(ties[index], ties[:, index]) > _TIED).tolist():
            if other not in kept and len(kept) < _MOST_STEERED:
                cause, effect = (index, other)[:: 1 if ties[index, other] > _TIED else -1]
                if z_scores(before[:, [cause]], changes[:, [effect]]).max() > bar / 2:
                    kept.append(other)
    return screen.columns([terms[index] for index in slow[kept]])
