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


def cloned_observations(
    coding: Coding, states: int, sharing: float, rng: Generator, blur: float | None = None
) -> Counts:
    """A fresh model in which each state mostly shows one observation; common ones get more."""
    seen = len(coding.observations)
    wanted = np.sqrt(coding.frequency)[:, None] / np.arange(1e-3, states)
    shown = np.argsort(-wanted.ravel(), kind="stable")[:states] // states
    blur = rng.choice([0.02, 0.5]) if blur is None else blur
    emissions = (np.arange(seen)[:, None] == shown) + blur * coding.frequency[:, None]
    transitions = (
        rng.gamma(1.0, size=(len(coding.action), states, states)) * coding.share[:, None, None]
    )
    emissions = np.tile(emissions * 100, (coding.actions + 1, 1, 1))
    return Counts(
        coding, transitions * 100 / states, emissions, np.zeros(transitions.shape[:2]), sharing
    )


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
        if len(windows) > min(most_states, data.size / 20):
            break
        before = np.where(event == OPENING, 0, np.roll(window, 1))
        cells, counts = np.unique(before * len(coding.action) + event, return_counts=True)
        prior = coding.share[cells % len(coding.action)]
        fits = (gammaln(counts + prior) - gammaln(prior)).sum()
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


def split(fit: Counts, chosen: Array, rng: Generator) -> Counts:
    """Give each chosen state a twin, and share the ways into it between the two at random."""
    origin = np.r_[np.arange(fit.states), chosen]
    part = rng.beta(0.7, 0.7, (*fit.transitions.shape[:2], len(chosen))) * 0.9 + 0.05
    shares = np.ones((*fit.transitions.shape[:2], len(origin)))
    shares[..., chosen], shares[..., fit.states :] = part, 1 - part
    return _copied(fit, origin, shares[:, origin], rng)


def with_memory_bit(fit: Counts, rng: Generator) -> Counts:
    """Double every state, into two copies of the model that seldom cross.

    An event can then come to predict another far ahead. From a random start EM cannot find
    that, since the link fades at each step between them.
    """
    return _sticky_copies(fit, 2, rng.choice([0.002, 0.05]), rng)


def with_regimes(fit: Counts, regimes: int, rng: Generator) -> Counts:
    """The model with rewards that drift among regimes, in place of any regimes that it has."""
    plain = merged(fit, np.arange(fit.states) % (fit.states // fit.regimes))
    return replace(_sticky_copies(plain, regimes, 0.01, rng), regimes=regimes)


def merged(fit: Counts, groups: Array) -> Counts:
    """Join the states that have the same group number."""
    _, groups = np.unique(groups, return_inverse=True)
    join = np.eye(groups.max() + 1)[groups]
    transitions = _tidied(join.T @ fit.transitions @ join)
    return Counts(fit.coding, transitions, fit.emissions @ join, fit.residuals @ join, fit.sharing)


def recoded(fit: Counts, coding: Coding) -> Counts:
    """The same model for data that may hold new events and observations."""
    old = fit.coding
    classes = reward_classes(old.edges, coding.reward)[:, None] == reward_classes(
        old.edges, old.reward
    )
    alike = classes & (coding.action[:, None] == old.action) & (coding.ends[:, None] == old.ends)
    shares = alike * coding.share[:, None]
    transitions = np.tensordot(shares / (shares.sum(axis=0) + 1e-300), fit.transitions, 1)
    emissions = (coding.observations[:, None] == old.observations) @ fit.emissions
    return Counts(
        coding, transitions, emissions, np.zeros(transitions.shape[:2]), fit.sharing, fit.regimes
    )


def _sticky_copies(fit: Counts, copies: int, crossing: float, rng: Generator) -> Counts:
    copy, origin = np.divmod(np.arange(copies * fit.states), fit.states)
    shares = np.where(copy[:, None] == copy, 1 - crossing, crossing / (copies - 1))
    shares = np.tile(shares, (len(fit.transitions), 1, 1))
    shares[OPENING] = 1 / copies
    return _copied(fit, origin, shares, rng)


def _copied(fit: Counts, origin: Array, shares: Array, rng: Generator) -> Counts:
    """States copied from `origin`, with noise. `shares` divides each move among the copies."""
    copies = np.bincount(origin)[origin]
    transitions = fit.transitions[:, origin][:, :, origin] * shares / copies[:, None]
    emissions = fit.emissions[:, :, origin] / copies
    transitions *= np.exp(0.3 * rng.standard_normal(transitions.shape) * (copies > 1)[:, None])
    transitions *= np.exp(
        0.3 * rng.standard_normal((*transitions.shape[:2], 1)) * (copies > 1)[:, None]
    )
    emissions *= np.exp(0.3 * rng.standard_normal(emissions.shape[1:]) * (copies > 1))
    return Counts(
        fit.coding, _tidied(transitions), emissions, np.zeros(transitions.shape[:2]), fit.sharing
    )


def _tidied(transitions: Array) -> Array:
    """Put the openings' counts back in the row of state 0."""
    opened = transitions[OPENING].sum(axis=0)
    transitions[OPENING] = 0
    transitions[OPENING, 0] = opened
    return transitions
