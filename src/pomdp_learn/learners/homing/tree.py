"""What has followed each history since homing, and backward induction on those counts."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.validation import check_array, check_range, require
from pomdp_learn.learners.histories import NONE, PARENT, Histories
from pomdp_learn.learners.homing.cycle import TreePolicy


class Rule(NamedTuple):
    """How a policy is chosen from counts.

    A history with fewer than `least_visits` is ignored. Each step from there earns the
    `ignored_reward`, or if that is None the best action's overall mean. An action's value loses
    `pessimism` standard errors.
    """

    least_visits: float
    ignored_reward: float | None
    pessimism: float

    @classmethod
    def of_theory(cls, tree: "CountedTree", horizon: int, symbols: int, least: float) -> "Rule":
        """Algorithm 2 ignores histories rarer than epsilon / L^t, for epsilon = 1 / t^2 and
        L = actions * symbols. They earn 0 on a scale from 0 to 1, which is the `least` reward."""
        log_share = -2 * math.log(horizon) - horizon * math.log(tree.counts.shape[1] * symbols)
        return cls(math.exp(log_share) * tree.counts[0].sum(), least, 0.0)


PRACTICAL = Rule(least_visits=5, ignored_reward=None, pessimism=1.0)
PLAIN = PRACTICAL._replace(pessimism=0.0)


class ActionValues(NamedTuple):
    """[history, action]: Q, the reward to come up to the horizon, and its standard error."""

    q: Array
    error: Array


@storable("homing-counts")
@dataclass(eq=False)
class CountedTree:
    """`totals` is [count, sum of rewards or sum of their squares; history; action]."""

    totals: Array
    histories: Histories = field(default_factory=Histories)

    @classmethod
    def empty(cls, actions: int) -> "CountedTree":
        tree = cls(np.zeros((3, 1, actions)))
        tree.histories.insert(np.ones(1), np.zeros(1), np.zeros(1))
        return tree

    def check(self, actions: int, symbols: int) -> None:
        """Refuse a stored tree that does not fit these numbers of actions and symbols."""
        histories = self.histories
        check_array("totals", self.totals, np.float64, (3, len(histories), actions))
        check_range("each count", self.counts, 0, UNLIMITED)
        require(
            histories.links[:1].tolist() == [[NONE, NONE, 0, 0]] and histories.depth[1:].all(),
            "the tree must have one root",
        )
        check_range("each history's action", histories.action[1:], 0, actions - 1)
        check_range("each history's symbol", histories.symbol, 0, symbols - 1)

    @property
    def counts(self) -> Array:
        """[history, action]: the visit counts."""
        return self.totals[0]

    def add(self, symbols: Array, actions: Array, rewards: Array) -> None:
        """Count runs. Each array is [run, step]: what was seen before, done and paid."""
        starts = np.zeros(actions.shape, bool)
        starts[:, 0] = True
        history = self.histories.insert(
            starts.ravel(), (symbols * ~starts).ravel(), actions.ravel()
        )
        width = self.totals.shape[2]
        cells, size = history * width + actions.ravel(), len(self.histories) * width
        added = np.array([np.bincount(cells, rewards.ravel() ** power, size) for power in range(3)])
        added = added.reshape(3, -1, width).astype(np.float64)
        added[:, : self.totals.shape[1]] += self.totals
        self.totals = added

    def cut(self, horizon: int) -> "CountedTree":
        """The tree without the histories that a run of this length cannot reach."""
        kept = self.histories.depth < horizon
        links = self.histories.links[kept]
        links[1:, PARENT] = (np.cumsum(kept) - 1)[links[1:, PARENT]]
        return CountedTree(self.totals[:, kept], Histories(links))

    def mean_rewards(self) -> Array:
        """[history, action], taking the action's overall mean where it was never tried."""
        return np.where(
            self.counts > 0, self.totals[1] / np.maximum(self.counts, 1), self.action_means()
        )

    def action_means(self) -> Array:
        """[action]: the mean reward over all histories, or of all actions if never tried."""
        counts, sums, _ = self.totals.sum(axis=1)
        return np.where(counts > 0, sums, sums.sum()) / np.maximum(
            np.where(counts > 0, counts, counts.sum()), 1
        )

    def branch_probabilities(self, horizon: int) -> Array:
        """[history]: P(h | its parent and action), among the runs that went on."""
        visits = self.counts.sum(axis=1) * (self.histories.depth < horizon)
        pair = self.histories.parent[1:], self.histories.action[1:]
        onward = np.zeros_like(self.counts)
        np.add.at(onward, pair, visits[1:])
        return np.r_[1, visits[1:] / np.maximum(onward[pair], 1)]

    def backward_induction(self, horizon: int, rule: Rule = PLAIN) -> ActionValues:
        """Action values from the deepest histories up, with P from `branch_probabilities`:

            Q(h, a) = mean reward(h, a) + sum_h' P(h' | h, a) V(h')
            V(h) = Q(h, a*), where a* maximises Q - pessimism * error

        The `rule` gives the pessimism, and says what a rare or unseen history earns.
        The error counts the noise in the mean reward, in P, and in each V(h').
        """
        histories, counts, probabilities = (
            self.histories,
            self.counts,
            self.branch_probabilities(horizon),
        )
        seen, sums, squares = self.totals.sum(axis=1)
        seen = np.maximum(seen, 1)
        action_variance = (squares / seen - (sums / seen) ** 2).clip(0)
        q, default_reward = self.mean_rewards(), self.action_means().max()
        if rule.ignored_reward is not None:
            q[counts == 0] = default_reward = rule.ignored_reward
        squared_deviations = (self.totals[2] - counts * q**2).clip(0)
        # Adding the action's overall variance once keeps a few equal rewards from seeming certain.
        variance = squared_deviations + action_variance + action_variance.mean() * (counts < 2)
        variance /= np.maximum(counts, 1) ** 2
        # Over each pair's children: the sums of P V, of P V^2 and of P.
        ahead, ahead_squared, covered = (np.zeros_like(q) for _ in range(3))
        for depth in range(horizon - 1, -1, -1):
            level = np.flatnonzero(histories.depth == depth)
            mean = ahead[level] + (1 - covered[level]) * default_reward * (horizon - 1 - depth)
            q[level] += mean
            variance[level] += (ahead_squared[level] - ahead[level] ** 2).clip(0) / np.maximum(
                counts[level], 1
            )
            if depth:
                best = (q[level] - rule.pessimism * np.sqrt(variance[level])).argmax(axis=1)
                known = counts[level].sum(axis=1) >= rule.least_visits
                value = np.where(known, q[level, best], default_reward * (horizon - depth))
                cell, chance = (
                    (histories.parent[level], histories.action[level]),
                    probabilities[level],
                )
                np.add.at(ahead, cell, chance * value)
                np.add.at(ahead_squared, cell, chance * value**2)
                np.add.at(covered, cell, chance)
                np.add.at(variance, cell, chance**2 * variance[level, best])
        return ActionValues(q, np.sqrt(variance))

    def policy_of(self, horizon: int, actions: Array, rule: Rule) -> TreePolicy:
        """Take `actions[history]`, and the action that is best overall at rare histories."""
        one_hot = np.eye(self.counts.shape[1])
        known = self.counts.sum(axis=1) >= rule.least_visits
        known[0] = True
        return TreePolicy(
            horizon, one_hot[actions] * known[:, None], one_hot[self.action_means().argmax()]
        )
