"""Pineau, Gordon and Thrun, "Point-based value iteration: an anytime algorithm for POMDPs"."""

import numpy as np
from scipy.spatial.distance import cdist

from pomdp_learn.core.arrays import Array
from pomdp_learn.planning.beliefs import Beliefs, expand
from pomdp_learn.planning.lower_bound import LowerBound

_BELIEFS = 2000
_SWEEPS_PER_EXPANSION = 10
_BARREN_EXPANSIONS = 10


class PointBasedIteration:
    """Alternates sweeps over a set of beliefs with growing that set.

    The set is `_points` [belief, state], which begins as the beliefs at the start.
    """

    def __init__(self, lower: LowerBound) -> None:
        self._lower = lower
        self._points = lower.starts.dense(len(lower.start_probabilities), lower.values.shape[1])
        self._random = np.random.default_rng(lower.rng)
        self._sweeps = self._barren = 0

    def improve(self, tolerance: float) -> bool:
        """Sweep once, and say whether the beliefs and their values have both settled."""
        self._sweeps += 1
        complete = len(self._points) >= _BELIEFS or self._barren >= _BARREN_EXPANSIONS
        if not complete and self._sweeps % _SWEEPS_PER_EXPANSION == 0:
            before = len(self._points)
            self._grow()
            self._barren = self._barren + 1 if len(self._points) == before else 0
        return self._lower.sweep(Beliefs.of(self._points)) <= tolerance and complete

    def _grow(self) -> None:
        """From each belief, try every action once and keep the result furthest from the set."""
        beliefs = Beliefs.of(self._points)
        for index in range(min(len(self._points), _BELIEFS - len(self._points))):
            if self._lower.stopped:
                return
            tried = self._sample_children(beliefs, index)
            distances = cdist(tried, self._points, "cityblock").min(axis=1)
            if distances.max(initial=0) > 1e-6:
                self._points = np.vstack([self._points, tried[distances.argmax()]])

    def _sample_children(self, beliefs: Beliefs, index: int) -> Array:
        """[child, state]: one sampled child for each action that does not always end."""
        dynamics, children = self._lower.dynamics, self._lower.look.children
        states, actions = dynamics.rewards.shape
        count = expand(dynamics, beliefs, index, 0, actions, children)
        mass, action = children.mass[:count], children.action[:count]
        # The smallest exponential variate over mass picks a child with chance equal to its mass.
        order = np.lexsort((self._random.exponential(size=count) / mass, action))
        chosen = order[np.unique(action[order], return_index=True)[1]]
        return children.beliefs.dense(count, states)[chosen] / mass[chosen, None]
