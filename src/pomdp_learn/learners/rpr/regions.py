"""A regionalized policy representation's tables, and the messages passed through them."""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import kernel
from pomdp_learn.kernels.simd import LANES, add_scaled, dot_and_add, padded
from pomdp_learn.learners.histories import ACTION, NONE, PARENT, SYMBOL


@storable("rpr-regions")
class Regions(NamedTuple):
    """Probabilities or counts, in rows along the last axis.

    `start` is mu[first observation, region], `choices` is pi[region, action], and `transitions`
    is W[action, observation, region, next region].
    """

    start: Array
    choices: Array
    transitions: Array


class Messages(NamedTuple):
    """For each history: the belief over regions (padded), its normaliser, ln p(its actions),
    and the chance of each next action."""

    beliefs: Array
    normalisers: Array
    log_chances: Array
    next_actions: Array


def forward(regions: Regions, links: Array, floors: Array) -> Messages:
    """What follows a history whose log chance is below its floor is left at zero."""
    size, (count, actions) = len(links), regions.choices.shape
    beliefs, next_actions = np.zeros((size, padded(count))), np.zeros((size, actions))
    messages = Messages(beliefs, np.zeros(size), np.full(size, -np.inf), next_actions)
    _forward(_widened(regions), links, floors, messages)
    return messages


def expected_uses(regions: Regions, links: Array, messages: Messages, weights: Array) -> Regions:
    """Sum over (history, action) of its weight times each entry's expected uses up to there.

    Only positive weights count. Theorem 2.4 writes this as a sum over pairs of steps;
    one backward pass gives it.
    """
    regions = _widened(regions)
    uses = Regions(*(np.zeros(table.shape) for table in regions))
    _backward(regions, links, messages, weights, np.zeros(messages.beliefs.shape), uses)
    return uses._replace(transitions=uses.transitions[..., : len(regions.choices)])


def _widened(regions: Regions) -> Regions:
    count = len(regions.choices)
    transitions = np.zeros((*regions.transitions.shape[:3], padded(count)))
    transitions[..., :count] = regions.transitions
    return regions._replace(transitions=transitions)


@kernel
def _forward(regions: Regions, links: Array, floors: Array, messages: Messages) -> None:
    beliefs, (count, actions) = messages.beliefs, regions.choices.shape
    width = beliefs.shape[1]
    for history in range(len(links)):
        parent, taken, seen = links[history, PARENT], links[history, ACTION], links[history, SYMBOL]
        belief, before = beliefs[history], 0.0
        if parent == NONE:
            for region in range(count):
                belief[region] = regions.start[seen, region]
        else:
            before, rows = messages.log_chances[parent], regions.transitions[taken, seen]
            if before <= floors[parent]:
                continue
            for region in range(count):
                weight = beliefs[parent, region] * regions.choices[region, taken]
                for lane in range(0, width, LANES):
                    add_scaled(belief, lane, rows, region * width + lane, weight)
        total = 0.0
        for region in range(count):
            total += belief[region]
        if total > 1e-300:
            messages.normalisers[history] = total
            messages.log_chances[history] = before + np.log(total)
            for region in range(count):
                belief[region] *= 1 / total
            for action in range(actions):
                chance = 0.0
                for region in range(count):
                    chance += belief[region] * regions.choices[region, action]
                messages.next_actions[history, action] = chance


@kernel
def _backward(
    regions: Regions,
    links: Array,
    messages: Messages,
    weights: Array,
    future: Array,
    uses: Regions,
) -> None:
    beliefs, (count, actions) = messages.beliefs, regions.choices.shape
    width = beliefs.shape[1]
    for history in range(len(links) - 1, -1, -1):
        if messages.normalisers[history] == 0:
            continue
        belief, ahead = beliefs[history], future[history]
        for action in range(actions):
            if weights[history, action] > 0:
                weight = weights[history, action] / (
                    messages.next_actions[history, action] + 1e-300
                )
                for region in range(count):
                    share = weight * regions.choices[region, action]
                    ahead[region] += share
                    uses.choices[region, action] += belief[region] * share
        parent, taken, seen = links[history, PARENT], links[history, ACTION], links[history, SYMBOL]
        if parent == NONE:
            for region in range(count):
                uses.start[seen, region] += belief[region] * ahead[region]
            continue
        rows, used = regions.transitions[taken, seen], uses.transitions[taken, seen]
        rescale = 1 / messages.normalisers[history]
        for region in range(count):
            scale = regions.choices[region, taken] * rescale
            weight = beliefs[parent, region] * scale
            onward = dot_and_add(used, rows, region * width, ahead, weight)
            future[parent, region] += scale * onward
            uses.choices[region, taken] += weight * onward
