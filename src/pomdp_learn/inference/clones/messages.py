"""The forward and backward passes of a cloned model.

An *arc* is what can be seen of a step: an observation, an event, and the observation after it.
Only the clones at its two ends take part in that step.
"""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.clones.counts import NOWHERE
from pomdp_learn.kernels.jit import kernel, subkernel

_SLIGHT = 0.02


class Arcs(NamedTuple):
    """[arc] each: the first state and the number of clones at its `source` and `target`, and the
    row of its source's first clone."""

    source: Array
    sources: Array
    target: Array
    targets: Array
    row: Array


class Probabilities(NamedTuple):
    """Row r, for an arc and a clone i, has the entries from `offsets[r]` to `offsets[r + 1]`.

        P(arc, clone j | i, action) = chance[entry] + floor[r] spread[state j]

    where `clone[entry]` is j, and the first term is 0 if there is no such entry. `whole[entry]`
    is the sum of both.
    """

    offsets: Array
    clone: Array
    chance: Array
    whole: Array
    floor: Array
    spread: Array


class Gathered(NamedTuple):
    """What the backward pass adds to. Those of no length are not wanted.

    counts, residual: [entry].
    missing: [step, (source, target, chance)], its likeliest transition that has no entry.
    losses: for each state from `loss_row[state]`, what merging it with each fellow clone loses.
    """

    counts: Array
    residual: Array
    missing: Array
    losses: Array
    loss_row: Array


class Workspace(NamedTuple):
    """`beliefs` holds the model's `spread`, then those after each step of a piece. `rescale[t]` is
    1 / P(step t | earlier steps). The rest are [clone]."""

    beliefs: Array
    rescale: Array
    future: Array
    earlier: Array


@kernel
def expect(
    arcs: Arcs,
    model: Probabilities,
    arc: Array,
    weight: Array,
    residual: Array,
    pieces: Array,
    negligible: float,
    work: Workspace,
    out: Gathered,
) -> float:
    """The log likelihood of the pieces, whose steps have an `arc`, `weight` and `residual`.

    Clones believed in at most `negligible` are skipped. `work.beliefs` is left with the last
    piece's smoothed beliefs, or its filtered ones if no counts are wanted.
    """
    likelihood = 0.0
    for piece in range(len(pieces)):
        begin, end = pieces[piece, 0], pieces[piece, 1]
        found, size = _forward(arcs, model, arc, begin, end, negligible, work)
        likelihood += found
        if len(out.counts):
            _backward(arcs, model, arc, weight, residual, begin, end, size, negligible, work, out)
    return likelihood


@subkernel
def _before(arcs: Arcs, arc: int, is_first: bool, at: int) -> int:
    """Where to find the belief before a step whose own belief begins `at`."""
    source = arcs.source[arc]
    return source if is_first or source == NOWHERE else at - arcs.sources[arc]


@subkernel
def _forward(
    arcs: Arcs,
    model: Probabilities,
    arc: Array,
    begin: int,
    end: int,
    negligible: float,
    work: Workspace,
) -> tuple[float, int]:
    likelihood, product, at = 0.0, 1.0, len(model.spread)
    for step in range(begin, end):
        now = arc[step]
        before = work.beliefs[_before(arcs, now, step == begin, at) :][: arcs.sources[now]]
        size = arcs.targets[now]
        after, spread = work.beliefs[at : at + size], model.spread[arcs.target[now] :]
        for j in range(np.uint64(size)):
            after[j] = 0.0
        floor, total = 0.0, 1e-300
        for i in range(np.uint64(len(before))):
            if before[i] > negligible:
                row, believed = np.uint64(arcs.row[now]) + i, before[i]
                floor += believed * model.floor[row]
                for entry in range(model.offsets[row], model.offsets[row + np.uint64(1)]):
                    after[model.clone[entry]] += believed * model.chance[entry]
        for j in range(np.uint64(size)):
            after[j] += floor * spread[j]
            total += after[j]
        rescale = work.rescale[step - begin] = 1 / total
        for j in range(np.uint64(size)):
            after[j] *= rescale
        at += size
        product *= total
        if product < 1e-200:
            likelihood, product = likelihood + np.log(product), 1.0
    return likelihood + np.log(product), at


@subkernel
def _backward(
    arcs: Arcs,
    model: Probabilities,
    arc: Array,
    weight: Array,
    residual: Array,
    begin: int,
    end: int,
    at: int,
    negligible: float,
    work: Workspace,
    out: Gathered,
) -> None:
    """The chance that a step went from i to j is before[i] P(arc, j | i) future[j] rescale."""
    future, earlier = work.future, work.earlier
    for step in range(end - 1, begin - 1, -1):
        now = arc[step]
        size, target, rescale = arcs.targets[now], arcs.target[now], work.rescale[step - begin]
        at -= size
        after, spread = work.beliefs[at : at + size], model.spread[target:]
        if step == end - 1 or arcs.source[arc[step + 1]] == NOWHERE:
            for j in range(np.uint64(size)):
                future[j] = 1.0
        if len(out.losses):
            _add_merge_losses(after, future, spread, out.losses, out.loss_row[target:])
        anywhere, likeliest = 0.0, 0
        for j in range(size):
            after[j] *= future[j]
            anywhere += spread[j] * future[j]
        if len(out.missing):
            for j in range(size):
                if spread[j] * future[j] > spread[likeliest] * future[likeliest]:
                    likeliest = j
        before = work.beliefs[_before(arcs, now, step == begin, at) :][: arcs.sources[now]]
        for i in range(np.uint64(len(before))):
            earlier[i] = 0.0
            if before[i] <= negligible:
                continue
            row, share = np.uint64(arcs.row[now]) + i, before[i] * rescale * weight[step]
            low, high = model.offsets[row], model.offsets[row + np.uint64(1)]
            onward, listed = model.floor[row] * anywhere, 0.0
            for entry in range(low, high):
                ahead = future[model.clone[entry]]
                onward += model.chance[entry] * ahead
                listed += model.whole[entry] * ahead
                out.counts[entry] += share * model.whole[entry] * ahead
            if residual[step] != 0:
                for entry in range(low, high):
                    ahead = future[model.clone[entry]]
                    out.residual[entry] += share * model.whole[entry] * ahead * residual[step]
            earlier[i] = min(onward * rescale, 1e100)
            if len(out.missing) and share * (onward - listed) > out.missing[step, 2]:
                out.missing[step, 0] = arcs.source[now] + np.int64(i)
                out.missing[step, 1] = target + likeliest
                out.missing[step, 2] = share * (onward - listed)
        future, earlier = earlier, future


@subkernel
def _add_merge_losses(
    after: Array, future: Array, spread: Array, losses: Array, row: Array
) -> None:
    """The likelihood lost if two clones were one at this step alone, as for the dense model."""
    for one in range(len(after)):
        own = after[one] * (1 + future[one])
        for other in range(len(after) if own > _SLIGHT else 0):
            if after[other] * (1 + future[other]) < own + 1e-12 * (other > one):
                share = spread[other] / (spread[one] + spread[other])
                change = (future[other] - future[one]) * (
                    after[one] * share - after[other] * (1 - share)
                )
                losses[row[one] + other] -= np.log(max(1 + min(change, 1 / _SLIGHT), _SLIGHT**2))
