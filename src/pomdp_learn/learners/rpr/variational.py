"""Variational Bayes for an RPR: Theorem 2.4 of Cai, Liao and Carin, "Learning to explore and
exploit in POMDPs". Posteriors and priors are Dirichlet counts.
"""

import numpy as np
from scipy.special import digamma, gammaln

from pomdp_learn.core.arrays import Array
from pomdp_learn.learners.rpr.episodes import Episodes
from pomdp_learn.learners.rpr.messages import expected_counts
from pomdp_learn.learners.rpr.parameters import Parameters


def normalised(counts: Array) -> Array:
    """Rows scaled to sum to 1. An empty row becomes uniform."""
    counts = counts + 1e-200
    return counts / counts.sum(axis=-1, keepdims=True)


def under_normalised(posterior: Parameters) -> Parameters:
    """Theta-tilde = exp E[ln theta] = exp(digamma(count) - digamma(row total))."""
    return Parameters(
        *(np.exp(digamma(c) - digamma(c.sum(axis=-1, keepdims=True))) for c in posterior)
    )


def posterior_mode(posterior: Parameters, prior: Parameters) -> Parameters:
    """The policy to act with: the posterior's mode under a flat prior."""
    pairs = zip(posterior, prior, strict=True)
    return Parameters(*(normalised(np.maximum(c - base, 0) + 1e-9 * c) for c, base in pairs))


def variational_update(
    posterior: Parameters,
    prior: Parameters,
    episodes: Episodes,
    rewards: Array,
    imitate: bool = False,
) -> Parameters:
    """One round of the theorem's updates, for `rewards[history, action]`.

        count = prior + sum_k sum_t sigma_t (expected uses of the entry in steps 0 to t)

    where sigma_t is step t's term of V-hat(theta-tilde), scaled so that all |sigma| sum to K.

    The theorem needs rewards of one sign. Losses enter by an extended Baum-Welch step, which
    keeps the true objective and is the theorem's own step when there are none. With G and L a
    row's counts from gains and from losses, and theta its present mean:

        count = prior + sum(G + L) normalised(max(G - L + 2 sum(L) theta, 0))

    To `imitate` is to drop the importance ratios, which mislead where the behaviour was a
    deterministic oracle, and so weigh episodes by their rewards alone.
    """
    theta = under_normalised(posterior)
    messages, ratios = episodes.unit_ratios(theta) if imitate else episodes.importance_ratios(theta)
    terms = ratios * rewards
    magnitude = np.abs(terms).sum() / episodes.count
    if magnitude <= 1e-290:
        return posterior
    gained, lost = (
        expected_counts(theta, episodes.histories.links, messages, terms * (sign / magnitude))
        for sign in (1, -1)
    )
    updated = []
    for before, base, up, down in zip(posterior, prior, gained, lost, strict=True):
        anchor = 2 * down.sum(axis=-1, keepdims=True) * normalised(before)
        mass = (up + down).sum(axis=-1, keepdims=True)
        updated.append(base + mass * normalised(np.maximum(up - down + anchor, 0)))
    return Parameters(*updated)


def lower_bound(posterior: Parameters, prior: Parameters, episodes: Episodes) -> float:
    """K ln V-hat - KL(posterior || prior). With no losses and no cap, no update lowers it."""
    value = episodes.value(under_normalised(posterior))
    if value <= 0:
        return -np.inf
    return float(episodes.count * np.log(value) - sum(map(_divergence, posterior, prior)))


def _divergence(counts: Array, prior: Array) -> float:
    """KL(Dirichlet(counts) || Dirichlet(prior)), summed over rows."""
    totals = counts.sum(axis=-1, keepdims=True)
    rows = gammaln(totals).sum() - gammaln(prior.sum(axis=-1)).sum()
    cells = (
        gammaln(prior) - gammaln(counts) + (counts - prior) * (digamma(counts) - digamma(totals))
    )
    return float(rows + cells.sum())
