"""Forward and backward messages of an RPR, over a tree of histories."""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import kernel
from pomdp_learn.kernels.simd import LANES, add_scaled, dot_and_add, padded
from pomdp_learn.learners.histories import ACTION, NONE, PARENT, SYMBOL
from pomdp_learn.learners.rpr.parameters import Parameters


class Messages(NamedTuple):
    """What the forward pass finds at each history h.

    beliefs: alpha[history, region] = p(region | h), with rows padded for vector instructions.
    normalisers: c[history], the sum of alpha before it was normalised.
    log_likelihoods: [history], ln p(the actions in h | its observations).
    action_probabilities: [history, action], p(a | h) = sum_z alpha(z) pi(z, a).
    """

    beliefs: Array
    normalisers: Array
    log_likelihoods: Array
    action_probabilities: Array


def forward(theta: Parameters, links: Array, floors: Array) -> Messages:
    """Filter the region along every history in `links` (see `Histories`).

        first:         alpha(z)  ~ mu(o, z)
        after (a, o):  alpha(z') ~ sum_z alpha(z) pi(z, a) W(a, o, z, z')

    What follows a history whose log likelihood is below `floors[history]` is left at zero.
    """
    size, (regions, actions) = len(links), theta.choices.shape
    beliefs, action_probabilities = np.zeros((size, padded(regions))), np.zeros((size, actions))
    messages = Messages(beliefs, np.zeros(size), np.full(size, -np.inf), action_probabilities)
    _forward(_padded(theta), links, floors, messages)
    return messages


def expected_counts(
    theta: Parameters, links: Array, messages: Messages, weights: Array
) -> Parameters:
    """The sum of `weights[history, action]` times each entry's expected uses up to that action.

    Only positive weights count. Theorem 2.4 writes this as a sum over pairs of steps, and one
    backward pass gives it. With h' the child of h by (a, o):

        beta(h, z) = sum_a weights(h, a) pi(z, a) / p(a | h)
                   + sum_h' pi(z, a) sum_z' W(a, o, z, z') beta(h', z') / c(h')

    The weighted occupancy of region z at h is then alpha(h, z) beta(h, z).
    """
    theta = _padded(theta)
    counts = Parameters(*(np.zeros(table.shape) for table in theta))
    _backward(theta, links, messages, weights, np.zeros(messages.beliefs.shape), counts)
    return counts._replace(transitions=counts.transitions[..., : len(theta.choices)])


def _padded(theta: Parameters) -> Parameters:
    regions = len(theta.choices)
    transitions = np.zeros((*theta.transitions.shape[:3], padded(regions)))
    transitions[..., :regions] = theta.transitions
    return theta._replace(transitions=transitions)


@kernel
def _forward(theta: Parameters, links: Array, floors: Array, messages: Messages) -> None:
    beliefs, (regions, actions) = messages.beliefs, theta.choices.shape
    width = beliefs.shape[1]
    for history in range(len(links)):
        parent, taken, seen = links[history, PARENT], links[history, ACTION], links[history, SYMBOL]
        belief, before = beliefs[history], 0.0
        if parent == NONE:
            for region in range(regions):
                belief[region] = theta.start[seen, region]
        else:
            before, rows = messages.log_likelihoods[parent], theta.transitions[taken, seen]
            if before <= floors[parent]:
                continue
            for region in range(regions):
                weight = beliefs[parent, region] * theta.choices[region, taken]
                for lane in range(0, width, LANES):
                    add_scaled(belief, lane, rows, region * width + lane, weight)
        total = 0.0
        for region in range(regions):
            total += belief[region]
        if total > 1e-300:
            messages.normalisers[history] = total
            messages.log_likelihoods[history] = before + np.log(total)
            for region in range(regions):
                belief[region] *= 1 / total
            for action in range(actions):
                chance = 0.0
                for region in range(regions):
                    chance += belief[region] * theta.choices[region, action]
                messages.action_probabilities[history, action] = chance


@kernel
def _backward(
    theta: Parameters,
    links: Array,
    messages: Messages,
    weights: Array,
    betas: Array,
    counts: Parameters,
) -> None:
    beliefs, (regions, actions) = messages.beliefs, theta.choices.shape
    width = beliefs.shape[1]
    for history in range(len(links) - 1, -1, -1):
        if messages.normalisers[history] == 0:
            continue
        belief, beta = beliefs[history], betas[history]
        for action in range(actions):
            if weights[history, action] > 0:
                weight = weights[history, action] / (
                    messages.action_probabilities[history, action] + 1e-300
                )
                for region in range(regions):
                    share = weight * theta.choices[region, action]
                    beta[region] += share
                    counts.choices[region, action] += belief[region] * share
        parent, taken, seen = links[history, PARENT], links[history, ACTION], links[history, SYMBOL]
        if parent == NONE:
            for region in range(regions):
                counts.start[seen, region] += belief[region] * beta[region]
            continue
        rows, counted = theta.transitions[taken, seen], counts.transitions[taken, seen]
        rescale = 1 / messages.normalisers[history]
        for region in range(regions):
            scale = theta.choices[region, taken] * rescale
            weight = beliefs[parent, region] * scale
            onward = dot_and_add(counted, rows, region * width, beta, weight)
            betas[parent, region] += scale * onward
            counts.choices[region, taken] += weight * onward
