"""Cloned models whose state is the recent history, which counting alone can fit.

EM has no way to find a dependence on one exact lag, as the lags before it predict nothing.
"""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.pacing import tick
from pomdp_learn.data.contexts import ROOT, Contexts
from pomdp_learn.data.experience import cut_into_episodes, joined
from pomdp_learn.inference.clones.counts import Clones
from pomdp_learn.inference.counts import STEPS_A_STATE
from pomdp_learn.inference.sequences import Sequences

VIEWS = ("action",), ("observation",), ()
"""The fields of the history that are left out, in each way of looking at it."""

_LONGEST = 15  # tokens, which is eight observations
_MOST_STEPS = 50_000
_PENALTY = 2.0  # for naming a context, in units of log likelihood


def visible(data: Sequences) -> Clones:
    """The model in which the observation is the state."""
    return _scored(Clones.counted(data), 0)


def windowed(data: Sequences, steps: Array, view: tuple[str, ...]) -> Clones | None:
    """A state for each observation in each context that helps to predict, if any does."""
    seen = _with_last_observations(steps, data)
    for field in view:
        seen[field] = 0
    recent = slice(-_MOST_STEPS, None)
    history = cut_into_episodes(seen[recent])
    contexts = _telling(history, data.shown[recent], data.coded.event[recent], data)
    if contexts is None:
        return None
    return _scored(Clones.counted(data, contexts.locate(seen)), len(contexts))


def _scored(clones: Clones, contexts: int) -> Clones:
    evidence = clones.log_marginal() + clones.reward_gain() - _PENALTY * contexts
    return replace(clones, evidence=evidence)


def _with_last_observations(steps: Array, data: Sequences) -> Array:
    """[coded step]: the steps, and one more for what was seen at the end of each episode."""
    is_last = np.roll(steps["time"], -1) == 0
    longer = joined(np.repeat(steps, 1 + is_last))
    longer["time"][np.r_[data.openings[1:], data.size] - 1] += 1
    longer["observation"] = np.maximum(data.shown, 0)
    return longer


def _telling(seen: Array, shown: Array, event: Array, data: Sequences) -> Contexts | None:
    """The tree of contexts with the most evidence, as in Willems, Shtarkov and Tjalkens, "The
    context-tree weighting method". It may tell of the events, the observations, or both."""
    every = Contexts.of(seen, STEPS_A_STATE // 2, _LONGEST)
    steps = np.flatnonzero(event[1:] > 0)
    now, event, after = shown[steps], event[steps + 1], shown[steps + 1]
    leaf = every.locate(seen)[steps]
    whole, rest = (
        np.stack(part)
        for part in zip(
            _gains(every, leaf, grouped(now, data.coding.action[event])[0], event),
            _gains(every, leaf[after >= 0], grouped(now, event)[0][after >= 0], after[after >= 0]),
            strict=True,
        )
    )
    trees = (_pruned(every, mix @ whole, mix @ rest) for mix in np.array([[1, 0], [0, 1], [1, 1]]))
    gain, wanted = max(trees, key=lambda tree: tree[0])
    return every.only(wanted)[0] if gain > STEPS_A_STATE else None


def _gains(every: Contexts, leaf: Array, condition: Array, outcome: Array) -> tuple[Array, Array]:
    """[context]: what probabilities of its own add to the log chance of each step's `outcome`,
    given its `condition`: on all the steps that match it, and on those that match nothing
    longer."""
    whole, rest = np.zeros((2, len(every)))
    if not len(leaf):
        return whole, rest
    cell, first = grouped(condition, outcome)
    sizes, condition = np.bincount(cell), condition[first]
    shares = sizes / np.bincount(condition, sizes)[condition]

    def gain(context: Array, cell: Array, count: Array) -> Array:
        group, first = grouped(context, condition[cell])
        mean = shares[cell]
        own = gammaln(count + mean) - gammaln(mean) - count * np.log(mean)
        totals = gammaln(np.bincount(group, count) + 1)
        return np.bincount(context, own, len(every)) - np.bincount(
            context[first], totals, len(every)
        )

    which, first = grouped(leaf, cell)
    leaves = np.stack([leaf[first], cell[first], np.bincount(which)])
    rest, carried = gain(*leaves), leaves[:, :0]
    for length in range(every.length[-1], 0, -1):
        tick()
        rows = np.c_[carried, leaves[:, every.length[leaves[0]] == length]]
        if rows.shape[1]:
            which, first = grouped(*rows[:2])
            carried = np.vstack([rows[:2, first], np.bincount(which, rows[2]).astype(np.int64)])
            whole += gain(*carried)
            carried[0] = every.suffix[carried[0]]
    return whole, rest


def _pruned(every: Contexts, whole: Array, rest: Array) -> tuple[float, Array]:
    """The best tree's gain, and which contexts it has. Short ones keep the shared estimate."""
    whole, deeper = np.where(every.length > 1, whole, np.maximum(whole, 0)), rest.copy()
    levels, is_split = list(every.levels()), np.zeros(len(every), bool)
    for level in reversed(levels):
        is_split[level] = deeper[level] > whole[level]
        best = np.maximum(deeper[level], whole[level]) - _PENALTY
        deeper += np.bincount(every.suffix[level], best, len(every))
    wanted = np.arange(len(every)) == ROOT
    is_split[ROOT] = True
    for level in levels:
        wanted[level] = (wanted & is_split)[every.suffix[level]]
    return float(deeper[ROOT] + _PENALTY * len(levels[0])), wanted
