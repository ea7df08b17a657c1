"""Dual-RPR's auxiliary policy, which decides in each region whether to explore (eqs. 6 to 8)."""

import numpy as np

from pomdp_learn.core.jit import Array
from pomdp_learn.core.rewards import choose_edges
from pomdp_learn.learners.rpr.episodes import Episodes
from pomdp_learn.learners.rpr.regions import Regions, expected_uses

_LEAST_EXPLORING_COUNT = 0.001


def exploring_chances(counts: Array) -> Array:
    """Each region's mean of lambda, from its Beta counts [exploit, explore]."""
    return counts[1] / counts.sum(axis=0)


def updated_counts(
    prior: Array, regions: Regions, episodes: Episodes, credits: Array, cost: float, cap: float | None
) -> Array:
    """Credit exploiting on the way to each goal (eq. 7), and charge for each query (eq. 8).

    Both are divided by the value of the true rewards, so that the units of reward do not matter.
    """
    weighing = episodes.weigh(regions, cap)
    magnitude = episodes.magnitude(weighing)
    if magnitude <= 1e-290:
        return prior
    credited = weighing.ratios * episodes.weighted(credits) / magnitude
    exploit = prior[0] + expected_uses(regions, episodes.links, weighing.messages, credited).choices.sum(1)
    explore = prior[1]
    if cost and episodes.steps["asked"].any():
        returns = episodes.discounted(np.abs(episodes.steps["reward"])).sum() / episodes.count
        charged = episodes.discounted(episodes.steps["asked"] * cost) / returns
        uses = expected_uses(regions, episodes.links, episodes.messages(regions), charged)
        explore = np.maximum(_LEAST_EXPLORING_COUNT, explore - uses.choices.sum(axis=1))
    return np.array([exploit, explore])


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
