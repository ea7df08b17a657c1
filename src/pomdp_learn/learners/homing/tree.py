"""What has followed each history since homing, and backward induction on those counts."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.learners.histories import PARENT, Histories
from pomdp_learn.learners.homing.cycle import TreePolicy

_RAREST = 5


class Induction(NamedTuple):
    """[history, action]: the reward to come up to the horizon, and its standard error."""

    worth: Array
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
        tree.histories.place(np.ones(1), np.zeros(1), np.zeros(1))
        return tree

    @property
    def counts(self) -> Array:
        return self.totals[0]

    def add(self, symbols: Array, actions: Array, rewards: Array) -> None:
        """Count runs, each given as a row of what was seen before, done and paid at each step."""
        starts = np.zeros(actions.shape, bool)
        starts[:, 0] = True
        places = self.histories.place(starts.ravel(), (symbols * ~starts).ravel(), actions.ravel())
        width = self.totals.shape[2]
        cells, size = places * width + actions.ravel(), len(self.histories) * width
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
        counts, sums, _ = self.totals.sum(axis=1)
        return np.where(counts > 0, sums, sums.sum()) / np.maximum(
            np.where(counts > 0, counts, counts.sum()), 1
        )

    def chances(self, horizon: int) -> Array:
        """For each history, how often it followed its parent's action, in runs that went on."""
        tree, visits = self.histories, self.counts.sum(axis=1) * (self.histories.depth < horizon)
        onward = np.zeros_like(self.counts)
        np.add.at(onward, (tree.parent[1:], tree.action[1:]), visits[1:])
        return np.r_[1, visits[1:] / np.maximum(onward[tree.parent[1:], tree.action[1:]], 1)]

    def induce(self, horizon: int, caution: float = 0.0) -> Induction:
        """Backward induction. At each history the action best by worth - caution * error is taken.

        Histories seen only a few times are taken to be worth what any action earns anywhere.
        """
        tree, counts, chances = self.histories, self.counts, self.chances(horizon)
        seen, sums, squares = self.totals.sum(axis=1)
        spread = (squares / np.maximum(seen, 1) - (sums / np.maximum(seen, 1)) ** 2).clip(0)
        worth, usual = self.mean_rewards(), self.action_means().max()
        own = (self.totals[2] - counts * worth**2).clip(0)
        # Adding the overall spread once keeps a few equal rewards from seeming certain.
        variance = (own + spread + spread.mean() * (counts < 2)) / np.maximum(counts, 1) ** 2
        ahead, ahead_squared, covered = (np.zeros_like(worth) for _ in range(3))
        for depth in range(horizon - 1, -1, -1):
            level = np.flatnonzero(tree.depth == depth)
            mean = ahead[level] + (1 - covered[level]) * usual * (horizon - 1 - depth)
            worth[level] += mean
            variance[level] += (ahead_squared[level] - ahead[level] ** 2).clip(0) / np.maximum(
                counts[level], 1
            )
            if depth:
                best = (worth[level] - caution * np.sqrt(variance[level])).argmax(axis=1)
                known = counts[level].sum(axis=1) >= _RAREST
                value = np.where(known, worth[level, best], usual * (horizon - depth))
                cell, chance = (tree.parent[level], tree.action[level]), chances[level]
                np.add.at(ahead, cell, chance * value)
                np.add.at(ahead_squared, cell, chance * value**2)
                np.add.at(covered, cell, chance)
                np.add.at(variance, cell, chance**2 * variance[level, best])
        return Induction(worth, np.sqrt(variance))

    def policy_of(self, horizon: int, actions: Array) -> TreePolicy:
        """Take `actions[history]`, and the action that is best overall at rare histories."""
        one_hot = np.eye(self.counts.shape[1])
        known = self.counts.sum(axis=1) >= _RAREST
        known[0] = True
        return TreePolicy(
            horizon, one_hot[actions] * known[:, None], one_hot[self.action_means().argmax()]
        )
