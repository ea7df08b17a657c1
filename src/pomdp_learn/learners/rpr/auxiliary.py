"""Dual-RPR's auxiliary policy, which decides in each region whether to explore (eqs. 6 to 8)."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import running_totals
from pomdp_learn.data.symbols import choose_edges
from pomdp_learn.learners.rpr.episodes import Episodes, Ratios
from pomdp_learn.learners.rpr.messages import expected_counts
from pomdp_learn.learners.rpr.parameters import Parameters

_LEAST_EXPLORING_COUNT = 0.001


def exploration_probabilities(counts: Array) -> Array:
    """[region]: u1 / (u0 + u1), the mean of the Beta `counts[exploit or explore, region]`."""
    return counts[1] / counts.sum(axis=0)


def updated_switch_counts(
    prior: Array, theta: Parameters, episodes: Episodes, credits: Array, cost: float
) -> Array:
    """[exploit or explore, region]: credit exploiting on the way to a goal, and charge for queries.

        u0(z) = prior0(z) + sum_t sigma_t sum_{s <= t} phi_ts(z)                        (eq. 7)
        u1(z) = max(0.001, prior1(z) - sum_t y_t gamma^t cost sum_{s <= t} phi_ts(z))   (eq. 8)

    phi_ts(z) is the posterior of region z at step s given steps 0 to t, y_t is 1 for a query, and
    sigma_t is eq. 5 with `credits[step]` in place of the reward, divided by the absolute rewards'
    V-hat.
    """

    def occupancy(ratios: Ratios, amounts: Array) -> Array:
        if not amounts.any():
            return np.zeros(len(theta.choices))
        weights = ratios.values * amounts
        counts = expected_counts(theta, episodes.histories.links, ratios.messages, weights)
        return counts.choices.sum(axis=1)

    ratios = episodes.importance_ratios(theta)
    value = (ratios.values * episodes.absolute_rewards).sum() / episodes.count
    credited = occupancy(ratios, episodes.weighted(credits) / (value if value > 1e-290 else np.inf))
    charges = episodes.discounted(episodes.steps["asked"] * cost)
    charged = occupancy(episodes.unit_ratios(theta), charges)
    return np.array([prior[0] + credited, np.maximum(_LEAST_EXPLORING_COUNT, prior[1] - charged)])


def lemma_terms(theta: Parameters, switch: Array, episodes: Episodes) -> dict[str, float | None]:
    """The terms of Lemma 4.1, estimated from the episodes, for exploring by `switch[region]`.

    The optimistic value (eq. 10) pays the largest reward at every step from the first
    exploration on. The lemma says that `explore_probability` is at least

        lemma_bound = (1 - gamma) |optimistic value - empirical value| / R_max

    Its proof needs rewards that are never negative. For any rewards, `lemma_bound_with_losses`
    holds, which divides by their range. Read the other way (Proposition 4.2), the policy is within
    `proposition_gap` = `explore_probability` R_max / (1 - gamma) of the best RPR, if u1 is large
    enough. R_max is the largest reward seen. What needs it is None unless it is above 0.
    """
    steps, messages = episodes.steps, episodes.unit_ratios(theta).messages
    exploring = (messages.beliefs[:, : len(switch)] @ switch)[episodes.history].clip(0, 1 - 1e-12)
    probabilities = messages.action_probabilities[episodes.history, steps["action"]]
    log_ratio, log_stays = (
        np.log((probabilities + 1e-300) / steps["probability"]),
        np.log1p(-exploring),
    )
    followed = np.minimum(running_totals(log_ratio, steps), 600)
    stayed = running_totals(log_stays, steps)
    first_explores = np.exp(followed - log_ratio + stayed - log_stays) * exploring / episodes.count
    discounts = episodes.discount ** steps["time"].astype(np.float64)
    terms = np.exp(followed) * discounts * steps["reward"] / episodes.count
    best, worst = max(steps["reward"].max(), 0), min(steps["reward"].min(), 0)
    horizon = 1 / (1 - episodes.discount)
    optimistic = terms @ np.exp(stayed) + first_explores @ discounts * best * horizon
    lead, chance = abs(optimistic - terms.sum()) / horizon, min(first_explores.sum(), 1)
    return {
        "empirical_value": float(terms.sum()),
        "optimistic_value": float(optimistic),
        "explore_probability": float(chance),
        "lemma_bound": float(lead / best) if best else None,
        "lemma_bound_with_losses": float(lead / (best - worst or 1)),
        "proposition_gap": float(chance * best * horizon) if best else None,
    }


def meta_rewards(steps: Array, goal: float | None, meta_reward: float | None) -> Array:
    """The credit at each step, [step]: `meta_reward` where the goal was reached."""
    rewards = steps["reward"]
    if goal is not None:
        reached = rewards >= goal
    elif rewards.max() > 0:
        reached = rewards > choose_edges(rewards).max(initial=0)
    else:
        reached = steps["terminated"]
    if meta_reward is None and reached.any():
        meta_reward = 0.1 * float(np.abs(rewards[reached]).mean() or np.abs(rewards).max())
    return reached * (meta_reward or 0.0)
