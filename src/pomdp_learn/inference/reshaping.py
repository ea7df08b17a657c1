"""Ways to change a model's states, each a starting point from which EM can reach new optima."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.symbols import reward_classes
from pomdp_learn.inference.counts import Counts
from pomdp_learn.inference.sequences import OPENING, Coding

Generator = np.random.Generator
_WEIGHT = 100  # of a fresh model, in steps
_BLUR = 0.02
CROSSINGS = 0.002, 0.05
NOISE = 0.3


def cloned_observations(coding: Coding, states: int, sharing: float, rng: Generator) -> Counts:
    """A fresh model in which each state mostly shows one observation; common ones get more."""
    seen = len(coding.observations)
    wanted = np.sqrt(coding.frequency)[:, None] / (np.arange(states) + 1e-9)
    shown = np.argsort(-wanted.ravel(), kind="stable")[:states] // states
    emissions = (np.arange(seen)[:, None] == shown) + _BLUR * coding.frequency[:, None]
    transitions = rng.exponential(size=(len(coding.action), states, states))
    transitions *= _WEIGHT / states * coding.share[:, None, None]
    emissions = np.tile(_WEIGHT * emissions, (coding.actions + 1, 1, 1))
    return Counts(coding, transitions, emissions, np.zeros(transitions.shape[:2]), sharing)


def split(counts: Counts, chosen: Array, rng: Generator) -> Counts:
    """Give each chosen state a twin, and share the ways into it between the two at random."""
    origin = np.r_[np.arange(counts.states), chosen]
    part = rng.random((*counts.transitions.shape[:2], len(chosen)))
    shares = np.ones((*counts.transitions.shape[:2], len(origin)))
    shares[..., chosen], shares[..., counts.states :] = part, 1 - part
    return _copied(counts, origin, shares[:, origin], rng)


def with_memory_bit(counts: Counts, rng: Generator) -> Counts:
    """Double every state, into two copies of the model that seldom cross.

    An event can then come to predict another far ahead. From a random start EM cannot find
    that, since the link fades at each step between them.
    """
    return _sticky_copies(counts, 2, rng.choice(CROSSINGS), rng)


def with_regimes(counts: Counts, regimes: int, rng: Generator) -> Counts:
    """The model with rewards that drift among regimes, in place of any regimes that it has."""
    plain = merged(counts, np.arange(counts.states) % (counts.states // counts.regimes))
    return replace(
        _sticky_copies(plain, regimes, np.sqrt(np.prod(CROSSINGS)), rng), regimes=regimes
    )


def merged(counts: Counts, groups: Array) -> Counts:
    """Join the states that have the same group number."""
    _, groups = np.unique(groups, return_inverse=True)
    join = np.eye(groups.max() + 1)[groups]
    transitions = _tidied(join.T @ counts.transitions @ join)
    return Counts(
        counts.coding, transitions, counts.emissions @ join, counts.residuals @ join, counts.sharing
    )


def recoded(counts: Counts, coding: Coding) -> Counts:
    """The same model for data that may hold new events and observations."""
    old = counts.coding
    classes = reward_classes(old.edges, coding.reward)[:, None] == reward_classes(
        old.edges, old.reward
    )
    alike = classes & (coding.action[:, None] == old.action) & (coding.ends[:, None] == old.ends)
    shares = alike * coding.share[:, None]
    transitions = np.tensordot(shares / (shares.sum(axis=0) + 1e-300), counts.transitions, 1)
    emissions = (coding.observations[:, None] == old.observations) @ counts.emissions
    return Counts(
        coding,
        transitions,
        emissions,
        np.zeros(transitions.shape[:2]),
        counts.sharing,
        counts.regimes,
    )


def with_other_symbols(counts: Counts, overlap: sparse.csr_array) -> Counts:
    """The same states, showing new symbols that met the old as often as `overlap[new, old]`."""
    shares = overlap[:, counts.coding.observations].toarray()
    shares /= shares.sum(axis=0) + 1e-300
    coding = counts.coding._replace(
        observations=np.arange(len(shares)), frequency=shares @ counts.coding.frequency
    )
    return replace(counts, coding=coding, emissions=shares @ counts.emissions)


def _sticky_copies(counts: Counts, copies: int, crossing: float, rng: Generator) -> Counts:
    copy, origin = np.divmod(np.arange(copies * counts.states), counts.states)
    shares = np.where(copy[:, None] == copy, 1 - crossing, crossing / (copies - 1))
    shares = np.tile(shares, (len(counts.transitions), 1, 1))
    shares[OPENING] = 1 / copies
    return _copied(counts, origin, shares, rng)


def _copied(counts: Counts, origin: Array, shares: Array, rng: Generator) -> Counts:
    """States copied from `origin`, with noise. `shares` divides each transition among them."""
    copies = np.bincount(origin)[origin]
    transitions = counts.transitions[:, origin][:, :, origin] * shares / copies[:, None]
    emissions = counts.emissions[:, :, origin] / copies
    transitions *= np.exp(NOISE * rng.standard_normal(transitions.shape) * (copies > 1)[:, None])
    transitions *= np.exp(
        NOISE * rng.standard_normal((*transitions.shape[:2], 1)) * (copies > 1)[:, None]
    )
    emissions *= np.exp(NOISE * rng.standard_normal(emissions.shape[1:]) * (copies > 1))
    return Counts(
        counts.coding,
        _tidied(transitions),
        emissions,
        np.zeros(transitions.shape[:2]),
        counts.sharing,
    )


def _tidied(transitions: Array) -> Array:
    """Put the openings' counts back in the row of state 0."""
    opened = transitions[OPENING].sum(axis=0)
    transitions[OPENING] = 0
    transitions[OPENING, 0] = opened
    return transitions
