"""The kernels of EM for the hidden-state model. Rows over states are padded for `kernels.simd`."""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.sequences import OPENING, CodedSteps, Coding
from pomdp_learn.kernels.jit import kernel, subkernel
from pomdp_learn.kernels.simd import (
    LANES,
    add_scaled,
    aligned_zeros,
    dot_and_add,
    mix_rows,
    multiply,
)

WINDOW = 1024
PRIOR = 0.3
"""The pseudo-count of each distribution, spread as the data's own frequencies are."""

_SLIGHT = 0.02


class Tables(NamedTuple):
    """Probabilities or expected counts.

    `transitions[event * states + state, next state]` is P(reward class, end, next state | state,
    action). Endings lead to state 0, and openings leave it. `emissions[emission, state]` is
    P(observation | action, state), with a last row for no observation. `residuals` totals the
    rewards' residuals for each row of `transitions`.
    """

    transitions: Array
    emissions: Array
    residuals: Array


class Workspace(NamedTuple):
    """Scratch for a window of steps. The belief before step t has `weights` on `states`, from
    `offsets[t]` to `offsets[t + 1]`. `predicted[t, state]` is the belief after its event, and
    `rescale[t]` is 1 / P(step t | earlier steps). The rest are [state]."""

    offsets: Array
    states: Array
    weights: Array
    predicted: Array
    rescale: Array
    future: Array
    ahead: Array
    products: Array

    @classmethod
    def allocate(cls, width: int) -> "Workspace":
        entries = (WINDOW + 1) * width + 1
        shapes = entries, (WINDOW, width), WINDOW, width, width, width
        floats = (aligned_zeros(int(np.prod(shape))).reshape(shape) for shape in shapes)
        return cls(np.zeros(WINDOW + 2, np.int64), np.empty(entries, np.int32), *floats)


@kernel
def expect(
    model: Tables,
    counts: Tables,
    data: CodedSteps,
    pieces: Array,
    states: int,
    negligible: float,
    work: Workspace,
    merge_losses: Array,
    occupancy: Array,
) -> float:
    """Add the pieces' expected counts to `counts`, and return their log likelihood.

    States believed in less than `negligible` are skipped. If `merge_losses` is not empty, it
    gathers what merging each pair of states would cost.
    """
    likelihood = 0.0
    for piece in range(len(pieces)):
        begin, last = pieces[piece, 0], pieces[piece, 1]
        for state in range(states):
            work.states[state], work.weights[state] = state, 1 / states
        work.offsets[1] = states
        while begin < last:
            end = begin + 1
            while end < min(last, begin + WINDOW) and data.event[end] != OPENING:
                end += 1
            if data.event[begin] == OPENING:
                work.states[0], work.weights[0], work.offsets[1] = 0, 1.0, 1
            likelihood += _forward(model, data, begin, end, states, negligible, work)
            _backward(model, counts, data, begin, end, states, work, merge_losses, occupancy)
            low, high = work.offsets[end - begin], work.offsets[end - begin + 1]
            for entry in range(high - low):
                work.states[entry] = work.states[low + entry]
                work.weights[entry] = work.weights[low + entry]
            work.offsets[1], begin = high - low, end
    return likelihood


@subkernel
def _forward(
    model: Tables,
    data: CodedSteps,
    begin: int,
    end: int,
    states: int,
    negligible: float,
    work: Workspace,
) -> float:
    """predicted[t] = belief[t] @ transitions[event]; belief[t + 1] ~ predicted[t] * emission."""
    width, transitions = len(work.future), model.transitions
    likelihood, product = 0.0, 1.0
    for at in range(end - begin):
        emission = model.emissions[data.emission[begin + at]]
        low, high = work.offsets[at], work.offsets[at + 1]
        first, predicted, total = data.event[begin + at] * states * width, work.predicted[at], 1e-30
        for lane in range(0, width, LANES):
            mix_rows(
                predicted, lane, transitions, first + lane, work.states, work.weights, low, high
            )
            total += multiply(work.products, lane, predicted, lane, emission, lane)
        rescale = work.rescale[at] = np.float32(1 / total)
        entry, floor = np.uint64(high), np.float32(negligible * total)
        for state in range(np.uint64(states)):
            work.states[entry], work.weights[entry] = state, work.products[state] * rescale
            entry += np.uint64(work.products[state] >= floor)
        work.offsets[at + 2] = entry
        product *= total
        if product < 1e-200:
            likelihood, product = likelihood + np.log(product), 1.0
    return likelihood + np.log(product)


@subkernel
def _backward(
    model: Tables,
    counts: Tables,
    data: CodedSteps,
    begin: int,
    end: int,
    states: int,
    work: Workspace,
    merge_losses: Array,
    occupancy: Array,
) -> None:
    """With ahead = emission * future[t + 1], the chance that step t went from i to j is

        belief[t, i] * transitions[event, i, j] * ahead[j] * rescale[t]

    Its sums over i and over j give the emissions' counts, and future[t, i] * belief[t, i].
    """
    width, future, ahead, products = len(work.future), work.future, work.ahead, work.products
    for state in range(width):
        future[state] = 1.0
    for at in range(end - begin - 1, -1, -1):
        step = begin + at
        emission, emitted = (
            model.emissions[data.emission[step]],
            counts.emissions[data.emission[step]],
        )
        rescale, weight = work.rescale[at], data.weight[step]
        if len(merge_losses):
            _add_merge_losses(
                work.predicted[at], emission, future, rescale, occupancy, merge_losses
            )
        for lane in range(0, width, LANES):
            multiply(ahead, lane, emission, lane, future, lane)
            multiply(products, lane, ahead, lane, work.predicted[at], lane)
            add_scaled(emitted, lane, products, lane, weight * rescale)
            add_scaled(future, lane, future, lane, np.float32(-1))
        first, residual = data.event[step] * states, data.residual[step]
        for entry in range(np.uint64(work.offsets[at]), np.uint64(work.offsets[at + 1])):
            held = np.uint32(work.states[entry])
            row, share = first + held, work.weights[entry] * rescale * weight
            onward = dot_and_add(counts.transitions, model.transitions, row * width, ahead, share)
            future[held] = min(onward * rescale, np.float32(1e15))
            if residual != 0:
                counts.residuals[row] += share * onward * residual


@subkernel
def _add_merge_losses(
    predicted: Array,
    emission: Array,
    future: Array,
    rescale: float,
    occupancy: Array,
    losses: Array,
) -> None:
    """The likelihood lost if two states were one at this step alone.

    The merged state mixes their emissions and, apart, their futures: what it shows no longer says
    what comes next. See Petrov, Barrett, Thibaux and Klein, "Learning accurate, compact, and
    interpretable tree annotation".
    """
    unit, tie = np.float32(1), np.float32(1e-6)
    for one in range(len(losses)):
        chance, shown, ahead = predicted[one], emission[one], future[one] * rescale
        posterior, size, row = chance * shown * ahead, occupancy[one], losses[one]
        if chance + posterior < _SLIGHT:
            continue
        for other in range(len(losses)):
            share, other_ahead = (
                occupancy[other] / (size + occupancy[other]),
                future[other] * rescale,
            )
            other_posterior = predicted[other] * emission[other] * other_ahead
            mixed = (shown + share * (emission[other] - shown)) * (
                ahead + share * (other_ahead - ahead)
            )
            change = (chance + predicted[other]) * mixed - posterior - other_posterior
            # x / sqrt(1 + x) is ln(1 + x) to second order, and can be vectorised.
            change = min(change, np.float32(1 / _SLIGHT))
            loss = -change / np.sqrt(max(unit + change, np.float32(_SLIGHT)))
            # Each pair is counted once, from the side of the likelier state.
            counted = predicted[other] + other_posterior < chance + posterior + tie * (other > one)
            row[other] += loss if counted else np.float32(0)


@kernel
def maximise(counts: Tables, model: Tables, coding: Coding, sharing: float, scratch: Array) -> None:
    """Set `model` from `counts`. `scratch` is [actions + 3, states] of scratch.

        transitions[e, s, s'] = (n(e, s, s') + PRIOR share(e) arrivals(s')) / (n(a, s) + PRIOR)
        pooled[o, s] = (n(o, s) + PRIOR frequency(o)) / (n(s) + PRIOR)
        emissions[a, o, s] = (n(a, o, s) + sharing pooled[o, s]) / (n(a, s) + sharing)

    So each action's emissions are shrunk toward those of all actions.
    """
    states, seen = scratch.shape[1], len(coding.observations)
    moved, emitted, transitions, emissions = (
        counts.transitions,
        counts.emissions,
        model.transitions,
        model.emissions,
    )
    arrivals, pooled = scratch[-2], scratch[-1]
    for row in range(len(scratch)):
        for state in range(states):
            scratch[row, state] = 0.0
    for emission in range(len(emitted) - 1):
        for state in range(states):
            scratch[emission // seen, state] += emitted[emission, state]
            arrivals[state] += emitted[emission, state]
    for observation in range(seen):
        for state in range(states):
            pooled[state] = PRIOR * coding.frequency[observation]
        for action in range(coding.actions + 1):
            for state in range(states):
                pooled[state] += emitted[action * seen + observation, state]
        for state in range(states):
            pooled[state] *= sharing / (arrivals[state] + PRIOR)
        for action in range(coding.actions + 1):
            emission = action * seen + observation
            for state in range(states):
                emissions[emission, state] = (emitted[emission, state] + pooled[state]) / (
                    scratch[action, state] + sharing
                )
    everywhere = 0.0
    for state in range(states):
        emissions[-1, state] = 1.0
        everywhere += arrivals[state] + 1
        for action in range(coding.actions + 1):
            scratch[action, state] = PRIOR
    for state in range(states):
        arrivals[state] = (arrivals[state] + 1) / everywhere

    for row in range(len(moved)):
        total = 0.0
        for lane in range(0, transitions.shape[1], LANES):
            total += multiply(transitions[row], lane, moved[row], lane, emissions[-1], lane)
        scratch[coding.action[row // states], row % states] += total
        if coding.ends[row // states]:
            for state in range(states):
                transitions[row, state] = total if state == 0 else 0.0
    for row in range(len(moved)):
        event, probabilities = row // states, transitions[row]
        prior, scale = (
            PRIOR * coding.share[event],
            1 / scratch[coding.action[event], row % states],
        )
        if coding.ends[event]:
            probabilities[0] = (probabilities[0] + prior) * scale
            continue
        for state in range(states):
            probabilities[state] = (probabilities[state] + prior * arrivals[state]) * scale
