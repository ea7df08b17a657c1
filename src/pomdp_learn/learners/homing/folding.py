"""The history tree, folded so that histories which end in the same context share a node.

A plain tree multiplies with each step, so it stops near ten. A folded one loops, and
backward induction on it reaches any horizon.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.limits import TABLE_ENTRIES
from pomdp_learn.core.pacing import tick
from pomdp_learn.data.contexts import ROOT, Contexts
from pomdp_learn.data.experience import cut_into_episodes
from pomdp_learn.learners.homing.minimising import merged_nodes
from pomdp_learn.learners.homing.plans import Plan, arcs_in

LENGTHS = 2, 4, 6, 8, 12, 20
"""The contexts that plans are made for, in tokens. Two tokens are one step."""

_LEAST_VISITS = 100
_PRIOR = 5  # steps, for the weight of a context's suffix
_MOST_STEPS_AHEAD = 300
_SETTLED = 1e-3  # of the rewards' range
_RUN = 100  # the steps over which the use of each edge is counted
_LEAST_USE = 3e-4
_MOST_NODES = 300


@dataclass(frozen=True)
class FoldedTree:
    """For each of the `contexts`, `probabilities[context, arc]` of what follows each arc's action,
    and `rewards[context, action]` less their standard error. See `Plan` for `arcs`."""

    contexts: Contexts
    arcs: Array
    probabilities: Array
    rewards: Array

    @classmethod
    def of(cls, steps: Array, actions: int, edges: Array) -> "FoldedTree":
        """A context needs max(100, sqrt(steps)) visits, and is shrunk toward its suffix:

        P(symbol | c, a) = (n(c, a, symbol) + 5 P(symbol | suffix, a)) / (n(c, a) + 5)
        """
        steps = cut_into_episodes(steps)
        (arcs, arc), paid = arcs_in(steps, edges), steps["reward"] - steps["reward"].mean()
        width = arcs.shape[1]
        least = max(
            _LEAST_VISITS, np.sqrt(len(steps)), LENGTHS[-1] * len(steps) * width / TABLE_ENTRIES
        )
        contexts, at = Contexts.found_in(steps, int(least), LENGTHS[-1], edges)

        def totals(column: Array, columns: int, amounts: Array | None = None) -> Array:
            own = np.bincount(at * columns + column, amounts, len(contexts) * columns)
            return contexts.totals(own.reshape(-1, columns).astype(float))

        visits, *moments = (totals(steps["action"], actions, paid**power) for power in range(3))
        sums = np.hstack([totals(arc, width), *moments])
        sizes = visits[:, np.r_[arcs[0], np.tile(np.arange(actions), 2)]]
        means = sums / np.maximum(sizes, 1)
        for level in contexts.levels():
            means[level] = (sums[level] + _PRIOR * means[contexts.suffix[level]]) / (
                sizes[level] + _PRIOR
            )
        probabilities, rewards, squares = np.split(means, [width, width + actions], axis=1)
        errors = np.sqrt(np.maximum(squares - rewards**2, 0) / (visits + _PRIOR))
        return cls(
            contexts, arcs, probabilities, np.where(visits[ROOT] > 0, rewards - errors, paid.min())
        )

    def cut(self, length: int) -> "FoldedTree":
        """The tree with no context of more tokens than this."""
        contexts, old = self.contexts.only(self.contexts.length <= length)
        return FoldedTree(contexts, self.arcs, self.probabilities[old], self.rewards[old])

    @cached_property
    def successors(self) -> Array:
        """[context, arc]: the context that follows."""
        return self.contexts.successors(*self.arcs)

    def first_values(self, horizon: int) -> Array:
        """[context, action]: Q at the first of `horizon` steps, by backward induction:

            Q(c, a) = reward(c, a) + sum_x P(x | c, a) V(c after a and x),   V(c) = max_a Q(c, a)

        It stops early once another step would add the same to every context's value.
        """
        size, actions = self.rewards.shape
        rows = np.arange(size)[:, None] * actions + self.arcs[0]
        cells = rows.ravel(), self.successors.ravel()
        moved = sparse.csr_array((self.probabilities.ravel(), cells), (size * actions, size))
        values = np.zeros(size)
        for _ in range(horizon):
            tick()
            worth = self.rewards + (moved @ values).reshape(size, actions)
            before, values = values, worth.max(axis=1)
            if np.ptp(values - before) < _SETTLED * np.ptp(self.rewards):
                break
        return worth

    def plan(self, horizon: int) -> Plan:
        """The best first action of a run in each context, as a graph with few nodes.

        Only the edges that it would really use have to be kept, which lets most nodes merge.
        """
        actions = self.first_values(min(horizon, _MOST_STEPS_AHEAD)).argmax(axis=1)
        uses = self._uses(actions)
        busiest = np.argsort(-uses.sum(axis=1), kind="stable")
        # The start has a node, and so has every action, for a rare context to fall back on.
        needed = np.r_[ROOT, busiest[np.unique(actions[busiest], return_index=True)[1]]]
        is_kept = uses.sum(axis=1) >= _LEAST_USE
        is_kept[busiest[_MOST_NODES:]], is_kept[needed] = False, True
        kept = busiest[is_kept[busiest]]
        targets = self._stand_ins(kept, actions)[self.successors[kept]]
        is_used = (uses[kept] >= _LEAST_USE) & is_kept[self.successors[kept]]
        group, successors = merged_nodes(actions[kept], targets, is_used)
        return Plan(self.arcs, actions[kept], successors).trimmed(int(group[kept == ROOT][0]))

    def _uses(self, actions: Array) -> Array:
        """[context, arc]: its share of the first steps of a run that takes `actions[context]`."""
        probabilities = self.probabilities * (actions[:, None] == self.arcs[0])
        context, arc = np.nonzero(probabilities)
        target, chance = self.successors[context, arc], probabilities[context, arc]
        here, total = np.eye(1, len(actions), ROOT)[0], np.zeros(len(actions))
        for _ in range(_RUN):
            total += here
            here = np.bincount(target, here[context] * chance, len(actions))
        return total[:, None] * probabilities / _RUN

    def _stand_ins(self, kept: Array, actions: Array) -> Array:
        """[context]: the place in `kept` of itself, of its longest suffix that acts alike, or else
        of the first that does."""
        used, first = np.unique(actions[kept], return_index=True)
        table = np.zeros((len(actions), self.rewards.shape[1]), np.int64)
        table[ROOT, used] = first
        own = np.full(len(actions), -1)
        own[kept] = np.arange(len(kept))
        for level in self.contexts.levels():
            table[level] = table[self.contexts.suffix[level]]
            level = level[own[level] >= 0]
            table[level, actions[level]] = own[level]
        return np.where(own >= 0, own, table[np.arange(len(actions)), actions])
