"""The sawtooth upper bound, and the search that narrows the gap beneath it.

See Smith and Simmons, "Heuristic search value iteration for POMDPs".
"""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import Index, kernel
from pomdp_learn.kernels.randomness import uniform
from pomdp_learn.planning.backup import WORK, Lookahead, Vectors, backup, largest, look_ahead
from pomdp_learn.planning.beliefs import (
    Beliefs,
    CompactDynamics,
    copy_belief,
    expectation,
    has_room,
)
from pomdp_learn.planning.lower_bound import LowerBound

_POINTS, _ENTRIES = 100_000, 4_000_000


class Sawtooth(NamedTuple):
    """Beliefs whose value is known to be `drop` or more below the plane through `corners`."""

    informed: Array
    corners: Array
    points: Beliefs
    drop: Array
    size: Array
    dense: Array
    worth: Array
    child_values: Array


class UpperBound:
    def __init__(self, lower: LowerBound) -> None:
        states, actions = lower.guide.shape
        self._lower, self._overspent = lower, 0.0
        self._saw = Sawtooth(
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
        return float(self._lower.start_chances @ self._start_values())

    def search(self, work: float, gap: float) -> None:
        """Search where the bounds differ most, until the start's gap is `gap` or work runs out.

        One path can take far more than `work`, and later calls then make up for it.
        """
        lower = self._lower
        until, order = lower.work + work - self._overspent, np.random.default_rng(lower.rng)
        starts = lower.starts.dense(len(lower.start_chances), len(self._saw.dense))
        while lower.work < until:
            lower.make_room(lower.depth)
            beneath = (starts * lower.values[lower.best_at(lower.starts)]).sum(axis=1)
            gaps = self._start_values() - beneath
            if lower.start_chances @ gaps <= gap:
                return
            start = int(np.argmax(lower.start_chances * (gaps - gap)))
            # Varying the aim keeps the search from repeating a path that gained nothing.
            aim = max(0.9 * gap, order.uniform(0.3, 0.9) * gaps[start])
            place = lower.dynamics, lower.vectors, self._saw, lower.path, lower.look
            _search(*place, lower.starts, start, aim, lower.least_gain, lower.rng)
        self._overspent = lower.work - until

    def _start_values(self) -> Array:
        lower = self._lower
        count = len(lower.start_chances)
        return np.array(
            [_bound(self._saw, lower.starts, i, lower.vectors)[0] for i in range(count)]
        )


@kernel
def _bound(saw: Sawtooth, beliefs: Beliefs, index: int, vectors: Vectors) -> tuple[float, int]:
    """The bound at a belief of any mass, and the point that equals the belief (or -1)."""
    informed = -np.inf
    for action in range(len(saw.worth)):
        informed = max(informed, expectation(beliefs, index, saw.informed[:, action]))
    plane = expectation(beliefs, index, saw.corners)
    for entry in range(beliefs.offsets[index], beliefs.offsets[index + 1]):
        saw.dense[beliefs.states[entry]] = beliefs.weights[entry]
    points, deepest, twin, work = saw.points, max(plane - informed, 0.0), -1, 0
    for point in range(saw.size[0] - 1, -1, -1):
        share = 1.0
        for entry in range(points.offsets[point], points.offsets[point + 1]):
            share = min(share, saw.dense[points.states[entry]] / points.weights[entry])
            work += 5
            if share * saw.drop[point] <= deepest:
                break
        if share * saw.drop[point] > deepest:
            deepest = share * saw.drop[point]
            twin = point if share > 1 - 1e-9 else -1
    for entry in range(beliefs.offsets[index], beliefs.offsets[index + 1]):
        saw.dense[beliefs.states[entry]] = 0.0
    vectors.tally[WORK] += work
    return plane - deepest, twin


@kernel
def _tighten(
    dynamics: CompactDynamics,
    vectors: Vectors,
    saw: Sawtooth,
    path: Beliefs,
    index: Index,
    look: Lookahead,
) -> Index:
    """Back up the upper bound at a belief, and return its number of children."""
    count, children = look_ahead(dynamics, vectors, path, index, look), look.children
    for action in range(len(saw.worth)):
        saw.worth[action] = expectation(path, index, dynamics.rewards[:, action])
    for child in range(count):
        saw.child_values[child] = _bound(saw, children.beliefs, child, vectors)[0]
        saw.worth[children.action[child]] += dynamics.discount * saw.child_values[child]
    value = saw.worth[largest(saw.worth)]
    known, point = _bound(saw, path, index, vectors)
    if value < known - 1e-9 * abs(known):
        if point < 0 and has_room(saw.points, saw.size[0], len(saw.dense)):
            point = saw.size[0]
            copy_belief(path, index, saw.points, point)
            saw.size[0] += 1
        if point >= 0:
            saw.drop[point] = expectation(path, index, saw.corners) - value
    return count


@kernel
def _search(
    dynamics: CompactDynamics,
    vectors: Vectors,
    saw: Sawtooth,
    path: Beliefs,
    look: Lookahead,
    starts: Beliefs,
    start: int,
    aim: float,
    least: float,
    rng: Array,
) -> None:
    children, last = look.children, np.int64(0)
    copy_belief(starts, start, path, last)
    while has_room(path, last + 1, len(saw.dense)):
        count = _tighten(dynamics, vectors, saw, path, last, look)
        action, aim = largest(saw.worth), aim / dynamics.discount
        chosen, widest = -1, 0.0
        for child in range(count):
            beneath = expectation(children.beliefs, child, vectors.values[look.best[child]])
            excess = saw.child_values[child] - beneath - aim * children.mass[child]
            excess *= 0.5 + uniform(rng)  # or a path cut off by its length would repeat for ever
            if children.action[child] == action and excess > widest:
                chosen, widest = child, excess
        if chosen < 0:
            break
        last += 1
        copy_belief(children.beliefs, chosen, path, last)
    for index in range(last, -1, -1):
        backup(dynamics, vectors, path, index, look, least)
        _tighten(dynamics, vectors, saw, path, index, look)
