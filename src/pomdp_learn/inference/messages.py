"""The kernels of EM for the hidden-state model. Rows over states are padded for `core.simd`."""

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
TRANSITION_PRIOR = 0.3
EMISSION_PRIOR = 0.1


class Tables(NamedTuple):
    """Probabilities or expected counts.

    `transitions[event * states + state, next state]` is P(reward class, end, next state | state,
    action). Endings lead to state 0, and openings leave it. `emissions[view, state]` is
    P(observation | action, state), with a last row for no observation. `residuals` totals the
    rewards' residuals for each row of `transitions`.
    """

    transitions: Array
    emissions: Array
    residuals: Array


class Workspace(NamedTuple):
    """For each step of a window: the states believed in before it, and the prediction after it."""

    offsets: Array
    states: Array
    weights: Array
    predicted: Array
    rescale: Array
    future: Array
    evidence: Array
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
    width, transitions = len(work.future), model.transitions
    likelihood, product = 0.0, 1.0
    for at in range(end - begin):
        view = model.emissions[data.emission[begin + at]]
        low, high = work.offsets[at], work.offsets[at + 1]
        first, predicted, total = data.event[begin + at] * states * width, work.predicted[at], 1e-30
        for lane in range(0, width, LANES):
            mix_rows(
                predicted, lane, transitions, first + lane, work.states, work.weights, low, high
            )
            total += multiply(work.products, lane, predicted, lane, view, lane)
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
    width, future, evidence, products = len(work.future), work.future, work.evidence, work.products
    for state in range(width):
        future[state] = 1.0
    for at in range(end - begin - 1, -1, -1):
        step = begin + at
        view, viewed = model.emissions[data.emission[step]], counts.emissions[data.emission[step]]
        rescale, weight = work.rescale[at], data.weight[step]
        if len(merge_losses):
            _add_merge_losses(work.predicted[at], view, future, rescale, occupancy, merge_losses)
        for lane in range(0, width, LANES):
            multiply(evidence, lane, view, lane, future, lane)
            multiply(products, lane, evidence, lane, work.predicted[at], lane)
            add_scaled(viewed, lane, products, lane, weight * rescale)
            add_scaled(future, lane, future, lane, np.float32(-1))
        first, residual = data.event[step] * states, data.residual[step]
        for entry in range(np.uint64(work.offsets[at]), np.uint64(work.offsets[at + 1])):
            held = np.uint32(work.states[entry])
            row, share = first + held, work.weights[entry] * rescale * weight
            onward = dot_and_add(
                counts.transitions, model.transitions, row * width, evidence, share
            )
            future[held] = min(onward * rescale, np.float32(1e15))
            if residual != 0:
                counts.residuals[row] += share * onward * residual


@subkernel
def _add_merge_losses(
    predicted: Array, view: Array, future: Array, rescale: float, occupancy: Array, losses: Array
) -> None:
    """The likelihood lost if two states were one at this step alone.

    The merged state mixes their emissions and, apart, their futures: what it shows no longer says
    what comes next. See Petrov, Barrett, Thibaux and Klein, "Learning accurate, compact, and
    interpretable tree annotation".
    """
    unit, tie = np.float32(1), np.float32(1e-6)
    for one in range(len(losses)):
        chance, shown, ahead = predicted[one], view[one], future[one] * rescale
        posterior, size, row = chance * shown * ahead, occupancy[one], losses[one]
        if chance + posterior < 0.02:
            continue
        for other in range(len(losses)):
            share, other_ahead = (
                occupancy[other] / (size + occupancy[other]),
                future[other] * rescale,
            )
            other_posterior = predicted[other] * view[other] * other_ahead
            mixed = (shown + share * (view[other] - shown)) * (
                ahead + share * (other_ahead - ahead)
            )
            change = (chance + predicted[other]) * mixed - posterior - other_posterior
            # x / sqrt(1 + x) is ln(1 + x) to second order, and can be vectorised.
            change = min(change, np.float32(20))
            loss = -change / np.sqrt(max(unit + change, np.float32(0.01)))
            # Each pair is counted once, from the side of the likelier state.
            counted = predicted[other] + other_posterior < chance + posterior + tie * (other > one)
            row[other] += loss if counted else np.float32(0)


@kernel
def maximise(counts: Tables, model: Tables, coding: Coding, sharing: float, room: Array) -> None:
    """Set `model` from `counts`. `room` is [actions + 3, states] of scratch.

    Each action's emissions are shrunk toward those of all actions, with `sharing` pseudo-counts.
    """
    states, seen = room.shape[1], len(coding.observations)
    moved, viewed, transitions, emissions = (
        counts.transitions,
        counts.emissions,
        model.transitions,
        model.emissions,
    )
    arrivals, pooled = room[-2], room[-1]
    for row in range(len(room)):
        for state in range(states):
            room[row, state] = 0.0
    for view in range(len(viewed) - 1):
        for state in range(states):
            room[view // seen, state] += viewed[view, state]
            arrivals[state] += viewed[view, state]
    for observation in range(seen):
        for state in range(states):
            pooled[state] = EMISSION_PRIOR * coding.frequency[observation]
        for action in range(coding.actions + 1):
            for state in range(states):
                pooled[state] += viewed[action * seen + observation, state]
        for state in range(states):
            pooled[state] *= sharing / (arrivals[state] + EMISSION_PRIOR)
        for action in range(coding.actions + 1):
            view = action * seen + observation
            for state in range(states):
                emissions[view, state] = (viewed[view, state] + pooled[state]) / (
                    room[action, state] + sharing
                )
    everywhere = 0.0
    for state in range(states):
        emissions[-1, state] = 1.0
        everywhere += arrivals[state] + 1
        for action in range(coding.actions + 1):
            room[action, state] = TRANSITION_PRIOR
    for state in range(states):
        arrivals[state] = (arrivals[state] + 1) / everywhere

    for row in range(len(moved)):
        total = 0.0
        for lane in range(0, transitions.shape[1], LANES):
            total += multiply(transitions[row], lane, moved[row], lane, emissions[-1], lane)
        room[coding.action[row // states], row % states] += total
        if coding.ends[row // states]:
            for state in range(states):
                transitions[row, state] = total if state == 0 else 0.0
    for row in range(len(moved)):
        event, probabilities = row // states, transitions[row]
        prior, scale = (
            TRANSITION_PRIOR * coding.share[event],
            1 / room[coding.action[event], row % states],
        )
        if coding.ends[event]:
            probabilities[0] = (probabilities[0] + prior) * scale
            continue
        for state in range(states):
            probabilities[state] = (probabilities[state] + prior * arrivals[state]) * scale
