"""Dual-RPR's auxiliary policy, which decides in each region whether to explore (eqs. 6 to 8)."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import running_totals
from pomdp_learn.data.symbols import choose_edges
from pomdp_learn.learners.rpr.episodes import Episodes, Weighing
from pomdp_learn.learners.rpr.regions import Regions, expected_uses

_LEAST_EXPLORING_COUNT = 0.001


def exploring_chances(counts: Array) -> Array:
    """Each region's mean of lambda, from its Beta counts [exploit, explore]."""
    return counts[1] / counts.sum(axis=0)


def updated_counts(
    prior: Array, regions: Regions, episodes: Episodes, credits: Array, cost: float
) -> Array:
    """Credit exploiting on the way to each goal (eq. 7), and charge for each query (eq. 8).

    Both are divided by the value of the true rewards, so that the units of reward do not matter.
    """

    def occupancy(weighing: Weighing, amounts: Array, rewards: Array) -> Array:
        magnitude = (weighing.ratios * rewards).sum() / episodes.count
        if magnitude <= 1e-290 or not amounts.any():
            return np.zeros(len(regions.choices))
        weights = weighing.ratios * amounts / magnitude
        return expected_uses(regions, episodes.tree.links, weighing.messages, weights).choices.sum(
            1
        )

    steps = episodes.steps
    credited = occupancy(
        episodes.weigh(regions), episodes.weighted(credits), episodes.absolute_rewards
    )
    charged = occupancy(
        episodes.unweighed(regions),
        episodes.discounted(steps["asked"] * cost),
        episodes.discounted(np.abs(steps["reward"])),
    )
    return np.array([prior[0] + credited, np.maximum(_LEAST_EXPLORING_COUNT, prior[1] - charged)])


def optimism(regions: Regions, switch: Array, episodes: Episodes) -> dict[str, float]:
    """The terms of Lemma 4.1, estimated from the episodes.

    The optimistic value (eq. 10) pays the largest reward at every step from the first
    exploration on. The lemma says that `explore_probability` is at least `lemma_bound`.
    """
    steps, messages = episodes.steps, episodes.unweighed(regions).messages
    exploring = (messages.beliefs[:, : len(switch)] @ switch)[episodes.places].clip(0, 1 - 1e-12)
    chances = messages.next_actions[episodes.places, steps["action"]]
    log_ratio, log_stays = np.log((chances + 1e-300) / steps["probability"]), np.log1p(-exploring)
    followed = np.minimum(running_totals(log_ratio, steps), 600)
    stayed = running_totals(log_stays, steps)
    first_explores = np.exp(followed - log_ratio + stayed - log_stays) * exploring / episodes.count
    discounts = episodes.discount ** steps["time"].astype(np.float64)
    terms = np.exp(followed) * discounts * steps["reward"] / episodes.count
    best, worst = max(steps["reward"].max(), 0), min(steps["reward"].min(), 0)
    lifetime = 1 / (1 - episodes.discount)
    optimistic = terms @ np.exp(stayed) + first_explores @ discounts * best * lifetime
    return {
        "empirical_value": float(terms.sum()),
        "optimistic_value": float(optimistic),
        "explore_probability": float(min(first_explores.sum(), 1)),
        "lemma_bound": float(abs(optimistic - terms.sum()) / lifetime / (best - worst or 1)),
    }


def meta_rewards(steps: Array, goal: float | None, meta_reward: float | None) -> Array:
    """The credit at each step: `meta_reward` where the goal was reached."""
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
