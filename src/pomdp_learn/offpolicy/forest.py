"""A random forest that sorts histories into neighbourhoods, and keeps their steps by action."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.pacing import tick
from pomdp_learn.kernels.jit import kernel

TREES = 10
_LEAST_LEAF = 5
_MOST_TO_SPLIT = 8000  # rows for each tree
_FEATURES_TRIED = 0.4


class Trees(NamedTuple):
    """The nodes of all the trees, each before its left subtree and then its `right` one.

    A row goes left if its `feature` is at most the `threshold`. A leaf's `right` is negative.
    """

    feature: Array
    threshold: Array
    right: Array
    roots: Array

    @classmethod
    def grown(
        cls, features: Array, targets: Array, actions: int, rng: np.random.Generator
    ) -> "Trees":
        """Each on a random half of the rows, so that the rest can show what its leaves hold."""
        import sklearn
        from sklearn.tree import DecisionTreeRegressor

        found, size = [], min(len(features) // 2 + 1, _MOST_TO_SPLIT)
        for _ in range(TREES):
            tick()
            rows = rng.choice(len(features), size, replace=False)
            tree = DecisionTreeRegressor(
                min_samples_leaf=max(_LEAST_LEAF, actions // 2),
                max_features=_FEATURES_TRIED,
                random_state=int(rng.integers(2**31)),
            )
            with sklearn.config_context(skip_parameter_validation=True):
                found.append(tree.fit(features[rows], targets[rows], check_input=False).tree_)
        roots = np.cumsum([0, *(tree.node_count for tree in found)])[:-1]
        right = (
            np.where(tree.children_right < 0, -1, tree.children_right + root)
            for tree, root in zip(found, roots, strict=True)
        )
        feature = np.concatenate([tree.feature for tree in found])
        threshold = np.concatenate([tree.threshold for tree in found])
        return cls(feature, threshold, np.concatenate(list(right)), roots)

    def leaves(self, features: Array, trees: Array | None = None) -> Array:
        """[row, tree]: the leaf of each row, in each of its `trees` [row, tree] or else in all."""
        nodes = np.tile(self.roots, (len(features), 1)) if trees is None else self.roots[trees]
        _descend(self, np.ascontiguousarray(features, np.float32), nodes)
        return nodes


@kernel
def _descend(trees: Trees, features: Array, nodes: Array) -> None:
    for tree in range(nodes.shape[1]):
        for row in range(len(nodes)):
            node = nodes[row, tree]
            while trees.right[node] >= 0:
                goes_left = features[row, trees.feature[node]] <= trees.threshold[node]
                node = node + 1 if goes_left else trees.right[node]
            nodes[row, tree] = node


@dataclass(frozen=True, eq=False)
class Forest:
    """`trees`, with the `leaves` [step, tree] of steps that each took one of the `actions`."""

    trees: Trees
    leaves: Array
    taken: Array
    actions: int

    @cached_property
    def counts(self) -> Array:
        """[node, action]: its steps."""
        return self.totals(np.ones(len(self.taken)))

    def totals(self, amounts: Array) -> Array:
        """[node, action]: the sum of `amounts` [step]."""
        running = self._running(amounts)
        return running[self._after] - running[:-1]

    def shrunk(self, totals: Array, counts: Array, strength: float) -> Array:
        """[node, action]: means, in which a split counts for less the fewer steps it divides.

        This is the hierarchical shrinkage of Agarwal, Tan, Ronen, Singh and Yu.
        """
        means = totals / np.maximum(counts, 1)
        found = means.copy()
        for nodes, parents in self._levels:
            change = (means[nodes] - means[parents]) * (counts[nodes] > 0)
            found[nodes] = found[parents] + change * counts[parents] / (counts[parents] + strength)
        return found

    def inherited(self, table: Array, keeps: Array) -> Array:
        """`table` [node, action], with its parent's entry wherever a node `keeps` none."""
        table = table.copy()
        for nodes, parents in self._levels:
            table[nodes] = np.where(keeps[nodes], table[nodes], table[parents])
        return table

    def pools(self, least: int) -> tuple[Array, Array, Array]:
        """Steps in order, and [node, action] the first and the count of those that stand for it:
        the action's steps in the deepest node on the way there that has `least` of them."""
        order = np.lexsort((self.leaves.ravel(), np.repeat(self.taken, TREES))) // TREES
        running = self._running(np.ones(len(self.taken))).astype(np.int64)
        first = running[:-1] + np.cumsum(running[-1]) - running[-1]
        keeps = self.counts >= least
        return order, self.inherited(first, keeps), self.inherited(self.counts, keeps)

    def _running(self, amounts: Array) -> Array:
        """[node + 1, action]: the totals in all the leaves before a node."""
        cells = (self.leaves + 1) * self.actions + self.taken[:, None]
        size = (len(self.trees.right) + 1) * self.actions
        totals = np.bincount(cells.ravel(), np.repeat(amounts, TREES), size)
        return totals.reshape(-1, self.actions).cumsum(axis=0)

    @cached_property
    def _levels(self) -> list[tuple[Array, Array]]:
        """From the top down: the nodes at each depth but the first, and their parents."""
        right, nodes, levels = self.trees.right, self.trees.roots, []
        while len(parents := nodes[right[nodes] >= 0]):
            nodes = np.concatenate([parents + 1, right[parents]])
            levels.append((nodes, np.tile(parents, 2)))
        return levels

    @cached_property
    def _after(self) -> Array:
        """[node]: the first node after its subtree."""
        after = np.arange(1, len(self.trees.right) + 1)
        for nodes, parents in reversed(self._levels):
            after[parents[len(nodes) // 2 :]] = after[nodes[len(nodes) // 2 :]]
        return after
