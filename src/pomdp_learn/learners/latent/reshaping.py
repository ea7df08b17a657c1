"""Ways to change a model's states, each a starting point from which EM can reach new optima."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.symbols import reward_classes
from pomdp_learn.learners.latent.fit import SHARINGS, Fit
from pomdp_learn.learners.latent.sequences import OPENING, Coding, Data

Generator = np.random.Generator
_LONGEST_WINDOW = 8


def cloned_observations(
    coding: Coding, states: int, sharing: float, rng: Generator, blur: float | None = None
) -> Fit:
    """A fresh model in which each state mostly shows one observation; common ones get more."""
    seen = len(coding.observations)
    wanted = np.sqrt(coding.frequency)[:, None] / np.arange(1e-3, states)
    shown = np.argsort(-wanted.ravel(), kind="stable")[:states] // states
    blur = rng.choice([0.02, 0.5]) if blur is None else blur
    views = (np.arange(seen)[:, None] == shown) + blur * coding.frequency[:, None]
    moves = rng.gamma(1.0, size=(len(coding.action), states, states)) * coding.share[:, None, None]
    views = np.tile(views * 100, (coding.actions + 1, 1, 1))
    return Fit(coding, moves * 100 / states, views, np.zeros(moves.shape[:2]), sharing)


def recent_observations(data: Data, most_states: int) -> Fit | None:
    """A model whose state is the last three or more observations, if that predicts rewards best.

    EM has no way to find a dependence on one exact lag, as the lags before it predict nothing.
    """
    coding, (event, shown, *_) = data.coding, data.sequences
    seen, action = len(coding.observations), coding.action[event]
    latest = np.where(shown < 0, 0, shown % seen)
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
    moves = np.zeros((len(coding.action), after.max() + 1, after.max() + 1))
    views = np.zeros((coding.actions + 1, seen, after.max() + 1))
    np.add.at(moves, (event, before, after), 1)
    np.add.at(views, (action, latest, after), shown >= 0)
    return Fit(coding, moves, views, np.zeros(moves.shape[:2]), SHARINGS[-1])


def split(fit: Fit, chosen: Array, rng: Generator) -> Fit:
    """Give each chosen state a twin, and share the ways into it between the two at random."""
    origin = np.r_[np.arange(fit.states), chosen]
    part = rng.beta(0.7, 0.7, (*fit.moves.shape[:2], len(chosen))) * 0.9 + 0.05
    shares = np.ones((*fit.moves.shape[:2], len(origin)))
    shares[..., chosen], shares[..., fit.states :] = part, 1 - part
    return _copied(fit, origin, shares[:, origin], rng)


def with_memory_bit(fit: Fit, rng: Generator) -> Fit:
    """Double every state, into two copies of the model that seldom cross.

    An event can then come to predict another far ahead. From a random start EM cannot find
    that, since the link fades at each step between them.
    """
    return _sticky_copies(fit, 2, rng.choice([0.002, 0.05]), rng)


def with_regimes(fit: Fit, regimes: int, rng: Generator) -> Fit:
    """The model with rewards that drift among regimes, in place of any regimes that it has."""
    plain = merged(fit, np.arange(fit.states) % (fit.states // fit.regimes))
    return replace(_sticky_copies(plain, regimes, 0.01, rng), regimes=regimes)


def merged(fit: Fit, groups: Array) -> Fit:
    """Join the states that have the same group number."""
    _, groups = np.unique(groups, return_inverse=True)
    join = np.eye(groups.max() + 1)[groups]
    moves = _tidied(join.T @ fit.moves @ join)
    return Fit(fit.coding, moves, fit.views @ join, fit.residuals @ join, fit.sharing)


def recoded(fit: Fit, coding: Coding) -> Fit:
    """The same model for data that may hold new events and observations."""
    old = fit.coding
    classes = reward_classes(old.edges, coding.reward)[:, None] == reward_classes(
        old.edges, old.reward
    )
    alike = classes & (coding.action[:, None] == old.action) & (coding.ends[:, None] == old.ends)
    shares = alike * coding.share[:, None]
    moves = np.tensordot(shares / (shares.sum(axis=0) + 1e-300), fit.moves, 1)
    views = (coding.observations[:, None] == old.observations) @ fit.views
    return Fit(coding, moves, views, np.zeros(moves.shape[:2]), fit.sharing, fit.regimes)


def _sticky_copies(fit: Fit, copies: int, crossing: float, rng: Generator) -> Fit:
    copy, origin = np.divmod(np.arange(copies * fit.states), fit.states)
    shares = np.where(copy[:, None] == copy, 1 - crossing, crossing / (copies - 1))
    shares = np.tile(shares, (len(fit.moves), 1, 1))
    shares[OPENING] = 1 / copies
    return _copied(fit, origin, shares, rng)


def _copied(fit: Fit, origin: Array, shares: Array, rng: Generator) -> Fit:
    """States copied from `origin`, with noise. `shares` divides each move among the copies."""
    copies = np.bincount(origin)[origin]
    moves = fit.moves[:, origin][:, :, origin] * shares / copies[:, None]
    views = fit.views[:, :, origin] / copies
    moves *= np.exp(0.3 * rng.standard_normal(moves.shape) * (copies > 1)[:, None])
    moves *= np.exp(0.3 * rng.standard_normal((*moves.shape[:2], 1)) * (copies > 1)[:, None])
    views *= np.exp(0.3 * rng.standard_normal(views.shape[1:]) * (copies > 1))
    return Fit(fit.coding, _tidied(moves), views, np.zeros(moves.shape[:2]), fit.sharing)


def _tidied(moves: Array) -> Array:
    """Put the openings' counts back in the row of state 0."""
    opened = moves[OPENING].sum(axis=0)
    moves[OPENING] = 0
    moves[OPENING, 0] = opened
    return moves
