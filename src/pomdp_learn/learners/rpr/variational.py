"""Variational Bayes for an RPR: Theorem 2.4 of Cai, Liao and Carin, "Learning to explore and
exploit in POMDPs". Posteriors and priors are Dirichlet counts.
"""

import numpy as np
from scipy.special import digamma, gammaln

from pomdp_learn.core.arrays import Array
from pomdp_learn.learners.rpr.episodes import Episodes
from pomdp_learn.learners.rpr.regions import Regions, expected_uses


def normalised(counts: Array) -> Array:
    """Rows scaled to sum to 1. An empty row becomes uniform."""
    counts = counts + 1e-200
    return counts / counts.sum(axis=-1, keepdims=True)


def under_normalised(posterior: Regions) -> Regions:
    """Theta-tilde: exp E[ln theta]."""
    return Regions(
        *(np.exp(digamma(c) - digamma(c.sum(axis=-1, keepdims=True))) for c in posterior)
    )


def mode(posterior: Regions, prior: Regions) -> Regions:
    """The policy to act with: the posterior's mode under a flat prior."""
    pairs = zip(posterior, prior, strict=True)
    return Regions(*(normalised(np.maximum(c - base, 0) + 1e-9 * c) for c, base in pairs))


def improve(
    posterior: Regions, prior: Regions, episodes: Episodes, rewards: Array, imitate: bool = False
) -> Regions:
    """One round of the theorem's updates, for `rewards` totalled by (history, action).

    To `imitate` is to drop the importance ratios, which mislead where the behaviour was a
    deterministic oracle, and so weigh episodes by their rewards alone.

    The theorem needs rewards of one sign. Losses enter by an extended Baum-Welch step, which
    keeps the true objective and is the theorem's own step when there are none.
    """
    regions = under_normalised(posterior)
    messages, ratios = episodes.unweighed(regions) if imitate else episodes.weigh(regions)
    terms = ratios * rewards
    magnitude = np.abs(terms).sum() / episodes.count
    if magnitude <= 1e-290:
        return posterior
    gained, lost = (
        expected_uses(regions, episodes.tree.links, messages, terms * (sign / magnitude))
        for sign in (1, -1)
    )
    updated = []
    for before, base, up, down in zip(posterior, prior, gained, lost, strict=True):
        anchor = 2 * down.sum(axis=-1, keepdims=True) * normalised(before)
        mass = (up + down).sum(axis=-1, keepdims=True)
        updated.append(base + mass * normalised(np.maximum(up - down + anchor, 0)))
    return Regions(*updated)


def lower_bound(posterior: Regions, prior: Regions, episodes: Episodes) -> float:
    """K ln V-hat - KL(posterior, prior). With no losses and no cap, `improve` never lowers it."""
    value = episodes.value(under_normalised(posterior))
    if value <= 0:
        return -np.inf
    return float(episodes.count * np.log(value) - sum(map(_divergence, posterior, prior)))


def _divergence(counts: Array, prior: Array) -> float:
    totals = counts.sum(axis=-1, keepdims=True)
    rows = gammaln(totals).sum() - gammaln(prior.sum(axis=-1)).sum()
    cells = (
        gammaln(prior) - gammaln(counts) + (counts - prior) * (digamma(counts) - digamma(totals))
    )
    return float(rows + cells.sum())
