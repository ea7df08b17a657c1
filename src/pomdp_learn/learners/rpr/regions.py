"""A regionalized policy representation's tables, and the messages passed through them."""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.jit import Array, kernel
from pomdp_learn.learners.histories import ACTION, NONE, PARENT, SYMBOL


@storable
class Regions(NamedTuple):
    """Probabilities or counts, in rows along the last axis.

    `start` is mu[first observation, region], `choices` is pi[region, action], and `transitions`
    is W[action, observation, region, next region].
    """

    start: Array
    choices: Array
    transitions: Array


class Messages(NamedTuple):
    """For each history: the belief over regions, its normaliser, and ln p(its actions)."""

    beliefs: Array
    normalisers: Array
    log_chances: Array


def forward(regions: Regions, links: Array, floors: Array) -> Messages:
    """Histories whose log chance falls below their floor are cut off, with all that follows."""
    size = len(links)
    messages = Messages(np.zeros((size, len(regions.choices))), np.zeros(size), np.full(size, -np.inf))
    _forward(regions, links, floors, messages)
    return messages


def expected_uses(regions: Regions, links: Array, messages: Messages, weights: Array) -> Regions:
    """Sum over (history, action) of its weight times each entry's expected uses up to there.

    Theorem 2.4 writes this as a sum over pairs of steps; one backward pass gives it.
    """
    uses = Regions(*map(np.zeros_like, regions))
    _backward(regions, links, messages, weights, np.zeros_like(messages.beliefs), uses)
    return uses


@kernel
def _forward(regions: Regions, links: Array, floors: Array, messages: Messages) -> None:
    beliefs, count = messages.beliefs, len(regions.choices)
    for history in range(len(links)):
        parent, action, seen = links[history, PARENT], links[history, ACTION], links[history, SYMBOL]
        belief, before = beliefs[history], 0.0
        if parent == NONE:
            for region in range(count):
                belief[region] = regions.start[seen, region]
        else:
            before = messages.log_chances[parent]
            if before <= floors[parent]:
                continue
            for region in range(count):
                weight = beliefs[parent, region] * regions.choices[region, action]
                row = regions.transitions[action, seen, region]
                for after in range(count):
                    belief[after] += weight * row[after]
        total = 0.0
        for region in range(count):
            total += belief[region]
        if total > 0:
            for region in range(count):
                belief[region] /= total
            messages.normalisers[history] = total
            messages.log_chances[history] = before + np.log(total)


@kernel
def _backward(
    regions: Regions, links: Array, messages: Messages, weights: Array, future: Array, uses: Regions
) -> None:
    beliefs, (count, actions) = messages.beliefs, regions.choices.shape
    for history in range(len(links) - 1, -1, -1):
        if messages.normalisers[history] == 0:
            continue
        belief, ahead = beliefs[history], future[history]
        for action in range(actions):
            if weights[history, action] == 0:
                continue
            chance = 1e-300
            for region in range(count):
                chance += belief[region] * regions.choices[region, action]
            for region in range(count):
                share = weights[history, action] * regions.choices[region, action] / chance
                ahead[region] += share
                uses.choices[region, action] += belief[region] * share
        parent, taken, seen = links[history, PARENT], links[history, ACTION], links[history, SYMBOL]
        total = 0.0
        for region in range(count):
            total += ahead[region]
        if total == 0:
            continue
        for region in range(count):
            if parent == NONE:
                uses.start[seen, region] += belief[region] * ahead[region]
                continue
            scale = regions.choices[region, taken] / messages.normalisers[history]
            row, used = regions.transitions[taken, seen, region], uses.transitions[taken, seen, region]
            weight, onward = beliefs[parent, region] * scale, 0.0
            for after in range(count):
                onward += row[after] * ahead[after]
                used[after] += weight * row[after] * ahead[after]
            future[parent, region] += scale * onward
            uses.choices[region, taken] += weight * onward
