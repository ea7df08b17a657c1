"""Ways to change a model's states, each a starting point from which EM can reach new optima."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.symbols import reward_classes
from pomdp_learn.inference.counts import SHARINGS, Counts
from pomdp_learn.inference.sequences import OPENING, Coding, Sequences

Generator = np.random.Generator
_LONGEST_WINDOW = 8
_WEIGHT = 100  # of a fresh model, in steps
_BLURS = 0.02, 0.5
_CROSSINGS = 0.002, 0.05
_NOISE = 0.3


def cloned_observations(
    coding: Coding, states: int, sharing: float, rng: Generator, sharp: bool = False
) -> Counts:
    """A fresh model in which each state mostly shows one observation; common ones get more."""
    seen = len(coding.observations)
    wanted = np.sqrt(coding.frequency)[:, None] / (np.arange(states) + 1e-9)
    shown = np.argsort(-wanted.ravel(), kind="stable")[:states] // states
    blur = _BLURS[0] if sharp else rng.choice(_BLURS)
    emissions = (np.arange(seen)[:, None] == shown) + blur * coding.frequency[:, None]
    transitions = rng.exponential(size=(len(coding.action), states, states))
    transitions *= _WEIGHT / states * coding.share[:, None, None]
    emissions = np.tile(_WEIGHT * emissions, (coding.actions + 1, 1, 1))
    return Counts(coding, transitions, emissions, np.zeros(transitions.shape[:2]), sharing)


def recent_observations(data: Sequences, most_states: int) -> Counts | None:
    """A model whose state is the last three or more observations, if that predicts rewards best.

    EM has no way to find a dependence on one exact lag, as the lags before it predict nothing.
    """
    coding, (event, shown, *_) = data.coding, data.coded
    seen, action = len(coding.observations), coding.action[event]
    implied = np.searchsorted(coding.observations, coding.implied)[event]
    latest = np.where(shown < 0, implied, shown % seen)
    window, best, chosen = np.zeros(data.size, np.int64), -np.inf, None
    for length in range(1, _LONGEST_WINDOW + 1):
        earlier = np.where(event == OPENING, 0, np.roll(window, 1) + (length > 1))
        windows, window = np.unique(earlier * seen + latest, return_inverse=True)
        if len(windows) > most_states:
            break
        before = np.where(event == OPENING, 0, np.roll(window, 1))
        cells, sizes = np.unique(before * len(coding.action) + event, return_counts=True)
        prior = coding.share[cells % len(coding.action)]
        fits = (gammaln(sizes + prior) - gammaln(prior)).sum()
        fits -= gammaln(np.bincount(before * (coding.actions + 1) + action) + 1).sum()
        if fits > best:
            best, chosen = fits, (before, window) if length > 2 else None
    if chosen is None:
        return None
    before, after = chosen
    transitions = np.zeros((len(coding.action), after.max() + 1, after.max() + 1))
    emissions = np.zeros((coding.actions + 1, seen, after.max() + 1))
    np.add.at(transitions, (event, before, after), 1)
    np.add.at(emissions, (action, latest, after), shown >= 0)
    return Counts(coding, transitions, emissions, np.zeros(transitions.shape[:2]), SHARINGS[-1])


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
    return _sticky_copies(counts, 2, rng.choice(_CROSSINGS), rng)


def with_regimes(counts: Counts, regimes: int, rng: Generator) -> Counts:
    """The model with rewards that drift among regimes, in place of any regimes that it has."""
    plain = merged(counts, np.arange(counts.states) % (counts.states // counts.regimes))
    return replace(
        _sticky_copies(plain, regimes, np.sqrt(np.prod(_CROSSINGS)), rng), regimes=regimes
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
    transitions *= np.exp(_NOISE * rng.standard_normal(transitions.shape) * (copies > 1)[:, None])
    transitions *= np.exp(
        _NOISE * rng.standard_normal((*transitions.shape[:2], 1)) * (copies > 1)[:, None]
    )
    emissions *= np.exp(_NOISE * rng.standard_normal(emissions.shape[1:]) * (copies > 1))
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
