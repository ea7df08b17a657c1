"""The sawtooth upper bound, and the search that narrows the gap beneath it.

The optimal value is convex, so it lies under the plane through its values at the corners of the
simplex, and a point b_i that is known to lie drop_i under that plane pulls its neighbours down:

    U(b) = corners . b - max over i of  drop_i * min over s of b(s) / b_i(s)

See Smith and Simmons, "Heuristic search value iteration for POMDPs".
"""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import Index, kernel
from pomdp_learn.kernels.randomness import uniform
from pomdp_learn.planning.backup import STOP, WORK, Lookahead, Vectors, argmax, backup, look_ahead
from pomdp_learn.planning.beliefs import (
    Beliefs,
    CompactDynamics,
    copy_belief,
    expectation,
    has_capacity,
)
from pomdp_learn.planning.lower_bound import LowerBound

_POINTS, _ENTRIES = 100_000, 4_000_000


class Sawtooth(NamedTuple):
    """The upper bound, and the buffers for backing it up.

    informed: [state, action], the fast informed bound, which caps the sawtooth.
    corners: [state], the bound where that state is certain.
    points, drop: the first `size[0]` are the b_i and drop_i.
    dense: [state], the belief being valued, and otherwise zeros.
    q_values, child_values: [action] and [child], the bounds of the last backup.
    """

    informed: Array
    corners: Array
    points: Beliefs
    drop: Array
    size: Array
    dense: Array
    q_values: Array
    child_values: Array


class UpperBound:
    """An upper bound that starts as `lower.guide`, and improves `lower` as it searches."""

    def __init__(self, lower: LowerBound) -> None:
        states, actions = lower.guide.shape
        self._lower, self._overspent = lower, 0.0
        self._sawtooth = Sawtooth(
            lower.guide,
            lower.guide.max(axis=1),
            Beliefs.allocate(_POINTS, _ENTRIES + states),
            np.zeros(_POINTS),
            np.zeros(1, np.int64),
            np.zeros(states),
            np.zeros(actions),
            np.zeros(len(lower.look.best)),
        )

    def start_value(self) -> float:
        """The bound before the first observation."""
        return float(self._lower.start_probabilities @ self._start_values())

    def search(self, work: float, gap: float) -> None:
        """Search where the bounds differ most, until the start's gap is `gap` or work runs out.

        One path can take far more than `work`, and later calls then make up for it.
        """
        lower = self._lower
        until, random = lower.work + work - self._overspent, np.random.default_rng(lower.rng)
        while lower.work < until and not lower.stopped:
            lower.reserve(lower.depth)
            gaps = self._start_values() - lower.start_values()
            if lower.start_probabilities @ gaps <= gap:
                return
            start = int(np.argmax(lower.start_probabilities * (gaps - gap)))
            # Varying the target keeps the search from repeating a path that gained nothing.
            target_gap = max(0.9 * gap, random.uniform(0.3, 0.9) * gaps[start])
            place = lower.dynamics, lower.vectors, self._sawtooth, lower.path, lower.look
            _search(*place, lower.starts, start, target_gap, lower.least_gain, lower.rng)
        self._overspent = lower.work - until

    def _start_values(self) -> Array:
        lower = self._lower
        count = len(lower.start_probabilities)
        return np.array(
            [_bound(self._sawtooth, lower.starts, i, lower.vectors)[0] for i in range(count)]
        )


@kernel
def _bound(sawtooth: Sawtooth, beliefs: Beliefs, index: int, vectors: Vectors) -> tuple[float, int]:
    """U(b) for a belief of any mass up to 1, and the point that equals the belief (or -1)."""
    points, drop, dense = sawtooth.points, sawtooth.drop, sawtooth.dense
    informed = -np.inf
    for action in range(len(sawtooth.q_values)):
        informed = max(informed, expectation(beliefs, index, sawtooth.informed[:, action]))
    plane = expectation(beliefs, index, sawtooth.corners)
    for entry in range(beliefs.offsets[index], beliefs.offsets[index + 1]):
        dense[beliefs.states[entry]] = beliefs.weights[entry]
    deepest, equal, work = max(plane - informed, 0.0), -1, 0
    for point in range(sawtooth.size[0] - 1, -1, -1):
        ratio = 1.0
        for entry in range(points.offsets[point], points.offsets[point + 1]):
            ratio = min(ratio, dense[points.states[entry]] / points.weights[entry])
            work += 5
            if ratio * drop[point] <= deepest:
                break
        if ratio * drop[point] > deepest:
            deepest = ratio * drop[point]
            equal = point if ratio > 1 - 1e-9 else -1
    for entry in range(beliefs.offsets[index], beliefs.offsets[index + 1]):
        dense[beliefs.states[entry]] = 0.0
    vectors.counters[WORK] += work
    return plane - deepest, equal


@kernel
def _tighten(
    dynamics: CompactDynamics,
    vectors: Vectors,
    sawtooth: Sawtooth,
    path: Beliefs,
    index: Index,
    lookahead: Lookahead,
    least_gain: float,
) -> Index:
    """Back up the upper bound at a belief, and return its number of children.

    U(b) = max over a of  r(., a) . b + discount * sum over z of U(b_az)
    """
    count, children = look_ahead(dynamics, vectors, path, index, lookahead), lookahead.children
    q_values, child_values = sawtooth.q_values, sawtooth.child_values
    for action in range(len(q_values)):
        q_values[action] = expectation(path, index, dynamics.rewards[:, action])
    for child in range(count):
        child_values[child] = _bound(sawtooth, children.beliefs, child, vectors)[0]
        q_values[children.action[child]] += dynamics.discount * child_values[child]
    value = q_values[argmax(q_values)]
    known, point = _bound(sawtooth, path, index, vectors)
    if known - value > least_gain:
        if point < 0 and has_capacity(sawtooth.points, sawtooth.size[0], len(sawtooth.dense)):
            point = sawtooth.size[0]
            copy_belief(path, index, sawtooth.points, point)
            sawtooth.size[0] += 1
        if point >= 0:
            sawtooth.drop[point] = expectation(path, index, sawtooth.corners) - value
    return count


@kernel
def _search(
    dynamics: CompactDynamics,
    vectors: Vectors,
    sawtooth: Sawtooth,
    path: Beliefs,
    lookahead: Lookahead,
    starts: Beliefs,
    start: int,
    target_gap: float,
    least_gain: float,
    rng: Array,
) -> None:
    """One trial: go down by the most hopeful action, then back up both bounds on the way back.

    At depth t it goes to the child with the most excess uncertainty, and stops if none has any:

        P(z | b, a) * (U(child) - V(child) - target_gap / discount^t)
    """
    children, last = lookahead.children, np.int64(0)
    copy_belief(starts, start, path, last)
    while has_capacity(path, last + 1, len(sawtooth.dense)) and not vectors.counters[STOP]:
        count = _tighten(dynamics, vectors, sawtooth, path, last, lookahead, least_gain)
        action, target_gap = argmax(sawtooth.q_values), target_gap / dynamics.discount
        chosen, widest = -1, 0.0
        for child in range(count):
            lower = expectation(children.beliefs, child, vectors.values[lookahead.best[child]])
            excess = sawtooth.child_values[child] - lower - target_gap * children.mass[child]
            excess *= 0.5 + uniform(rng)  # or a path cut off by its length would repeat for ever
            if children.action[child] == action and excess > widest:
                chosen, widest = child, excess
        if chosen < 0:
            break
        last += 1
        copy_belief(children.beliefs, chosen, path, last)
    for index in range(last, -1, -1):
        if vectors.counters[STOP]:
            break
        backup(dynamics, vectors, path, index, lookahead, least_gain)
        _tighten(dynamics, vectors, sawtooth, path, index, lookahead, least_gain)
