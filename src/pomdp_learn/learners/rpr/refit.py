"""Refitting an RPR to all the episodes so far."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.pacing import at_most, tick
from pomdp_learn.data.experience import episode_returns
from pomdp_learn.learners.rpr.challenging import Critic
from pomdp_learn.learners.rpr.episodes import Episodes
from pomdp_learn.learners.rpr.parameters import Parameters
from pomdp_learn.learners.rpr.variational import normalised, posterior_mode, variational_update

_ROUNDS_PER_CRITIC = 10
_NEGLIGIBLE = 0.004  # of a row's largest chance
_LEAST_TRIAL = 4  # episodes
_LEAST_LEAD = 0.002  # of the spread of the critic's values


def refit(
    posterior: Parameters,
    prior: Parameters,
    episodes: Episodes,
    rounds: int,
    fresh: bool,
    rng: np.random.Generator,
) -> Parameters:
    """The best of a warm start, no change and, if `fresh`, a fresh start of `rounds` updates."""
    fits = [_fit(jittered(posterior, rng), prior, episodes, max(rounds // 5, 1)), posterior]
    if fresh:
        with at_most(1 / 2):
            fits.append(_fit(_fresh_start(prior, episodes, rng), prior, episodes, rounds))
    if episodes.steps["asked"].any():
        return max(
            fits,
            key=lambda fit: episodes.reward_weighted_likelihood(Parameters(*map(normalised, fit))),
        )
    spread = episode_returns(episodes.steps, episodes.discount).std()

    def assured(fit: Parameters) -> float:
        """A policy that few episodes followed may just have been lucky in them."""
        theta = posterior_mode(fit, prior)
        return episodes.value(theta) - spread / np.sqrt(1 + episodes.effective_episodes(theta))

    return max(fits, key=assured)


def challenger(
    acting: Parameters, prior: Parameters, episodes: Episodes, rounds: int, rng: np.random.Generator
) -> Parameters | None:
    """A fresh start, led by a critic, if that critic clearly prefers it to the `acting` policy."""
    critic, start = Critic.of(episodes), _fresh_start(prior, episodes, rng)
    found = critic.ascended(Parameters(*map(normalised, start)), rounds)
    kept = (table * (table > _NEGLIGIBLE * table.max(axis=-1, keepdims=True)) for table in found)
    found = Parameters(*map(normalised, kept))
    return found if critic.regret(found) < critic.regret(acting) - _LEAST_LEAD else None


def after_trial(
    posterior: Parameters, tried: Parameters, trial: Array, prior: Parameters, episodes: Episodes
) -> Parameters:
    """The `posterior`, unless the policy that was `tried` has more empirical value, by the standard
    error of its `trial`. Those steps are among the `episodes`.

    The rewards are shaped alike for both, so that chance in the weights hardly counts.
    """
    returns = episode_returns(trial, episodes.discount)
    if len(returns) < _LEAST_TRIAL:
        return posterior
    rewards = episodes.advantages(Parameters(*map(normalised, posterior)))
    pairs = zip(prior, tried, strict=True)
    rival = Parameters(*(base + episodes.count * table for base, table in pairs))

    def value(fit: Parameters) -> float:
        ratios = episodes.importance_ratios(posterior_mode(fit, prior))
        return float((ratios.values * rewards).sum() / episodes.count)

    error = returns.std(ddof=1) / np.sqrt(len(returns))
    return rival if value(rival) > value(posterior) + error else posterior


def jittered(counts: Parameters, rng: np.random.Generator) -> Parameters:
    """Counts with a little noise, as equal counts are a fixed point where regions never differ."""
    totals = (table.sum(axis=-1, keepdims=True) for table in counts)
    pairs = zip(counts, totals, strict=True)
    return Parameters(*(0.95 * c + (0.05 * n + 0.3) * _random_rows(c.shape, rng) for c, n in pairs))


def _fit(posterior: Parameters, prior: Parameters, episodes: Episodes, rounds: int) -> Parameters:
    imitate = bool(episodes.steps["asked"].any())
    rewards = episodes.discounted(episodes.steps["reward"])
    for done in range(rounds):
        tick()
        if not imitate and done % _ROUNDS_PER_CRITIC == 0:
            rewards = episodes.advantages(Parameters(*map(normalised, posterior)))
        posterior = variational_update(posterior, prior, episodes, rewards, imitate)
    return posterior


def _fresh_start(prior: Parameters, episodes: Episodes, rng: np.random.Generator) -> Parameters:
    """Random counts under which each region mostly follows one observation."""
    observations, regions = prior.start.shape
    seen = rng.permutation(np.unique(episodes.histories.symbol))
    pairs = np.arange(max(regions, len(seen)))
    affinity = np.full((observations, regions), 0.03)
    affinity[seen[pairs % len(seen)], pairs % regions] = 1
    start, choices, transitions = (
        (1 - noise) / table.shape[-1] + noise * _random_rows(table.shape, rng)
        for table, noise in zip(prior, (0.9, 0.2, 0.9), strict=True)
    )
    tables = start * affinity, choices, transitions * affinity[:, None]
    return Parameters(*(1000 * normalised(table) for table in tables))


def _random_rows(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return normalised(rng.gamma(0.5, size=shape))
