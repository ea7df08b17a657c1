"""Deterministic policy graphs: their values, where they spend their time, and improving them.

The improvement step is that of Pajarinen and Kyrki, "Robotic manipulation of multiple objects
as a POMDP": back up each node at the mean belief with which it is reached.
"""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import kernel
from pomdp_learn.planning.backup import link, look_ahead, plan_values
from pomdp_learn.planning.beliefs import Beliefs, CompactDynamics
from pomdp_learn.planning.lower_bound import LowerBound

_PRECISION = 1e-5
_DOUBT = 1e-4


class Graph(NamedTuple):
    """`successors` is [node, slot], `starts` has a node for each first observation, and `values`
    and `occupancy` (discounted) are [node, state]."""

    actions: Array
    successors: Array
    starts: Array
    values: Array
    occupancy: Array
    value: float


def graph_at(
    bound: LowerBound, values: Array, beliefs: Array, actions: Array | None = None
) -> Graph:
    """The graph whose nodes act best at `beliefs`, given that the nodes are worth `values`.

    If `actions` are given they are kept. This overwrites the bound's vectors.
    """
    bound.replace(values, np.zeros(len(values), np.int32))
    # A little doubt gives a sensible successor to observations that the belief rules out.
    totals = beliefs.sum(axis=1, keepdims=True)
    doubted = Beliefs.of(beliefs / (totals + 1e-300) + _DOUBT / beliefs.shape[1])
    chosen, successors = [], []
    for node in range(len(values)):
        count = look_ahead(bound.dynamics, bound.vectors, doubted, node, bound.look)
        chosen.append(int(bound.look.worth.argmax() if actions is None else actions[node]))
        link(bound.look, count, chosen[-1])
        successors.append(bound.look.successor.copy())
    return evaluated(bound, np.array(chosen), np.array(successors), values)


def evaluated(bound: LowerBound, actions: Array, successors: Array, guess: Array) -> Graph:
    """Find a graph's values, starting from `guess`, and drop the nodes that it never reaches."""
    dynamics, values = bound.dynamics, guess.copy()
    sweeps = int(12 / (1 - dynamics.discount))
    _settle_values(dynamics, actions, successors, values, np.zeros(values.shape[1]), sweeps)
    beliefs = bound.starts.dense(len(bound.start_probabilities), values.shape[1])
    starts = (beliefs @ values.T).argmax(axis=1)
    arriving, occupancy = np.zeros_like(values), np.zeros_like(values)
    np.add.at(arriving, starts, beliefs * bound.start_probabilities[:, None])
    _spread(dynamics, actions, successors, arriving, occupancy, sweeps)
    value = (occupancy * dynamics.rewards[:, actions].T).sum() + (arriving * values).sum()
    kept = (occupancy + arriving).any(axis=1)
    number = np.maximum(np.cumsum(kept) - 1, 0)
    parts = actions[kept], number[successors[kept]], number[starts], values[kept], occupancy[kept]
    return Graph(*parts, float(value))


def improved(bound: LowerBound, graph: Graph, rounds: int) -> Graph:
    for _ in range(rounds):
        better = graph_at(bound, graph.values, graph.occupancy)
        if better.value <= graph.value + bound.least_gain:
            break
        graph = better
    return graph


def slot_flows(dynamics: CompactDynamics, graph: Graph) -> Array:
    """[node, slot]: how much each edge is used."""
    states, actions = dynamics.rewards.shape
    row = np.repeat(np.arange(states * actions), np.diff(dynamics.offsets[:-1]))
    probabilities = np.zeros((states * actions, len(dynamics.symbols)))
    np.add.at(probabilities, (row, dynamics.slot), dynamics.weight[: len(row)])
    return np.array(
        [
            held @ probabilities[a::actions]
            for held, a in zip(graph.occupancy, graph.actions, strict=True)
        ]
    )


@kernel
def _settle_values(
    dynamics: CompactDynamics,
    actions: Array,
    successors: Array,
    values: Array,
    new: Array,
    sweeps: int,
) -> None:
    for _ in range(sweeps):
        change = size = 0.0
        for node in range(len(actions) - 1, -1, -1):
            plan_values(dynamics, values, successors[node], actions[node], new)
            for state in range(len(new)):
                change = max(change, abs(new[state] - values[node, state]))
                size = max(size, abs(new[state]))
                values[node, state] = new[state]
        if change <= _PRECISION * size:
            return


@kernel
def _spread(
    dynamics: CompactDynamics,
    actions: Array,
    successors: Array,
    arriving: Array,
    occupancy: Array,
    sweeps: int,
) -> None:
    """Move the mass in `arriving` into `occupancy` and onward, until little is left."""
    states, choices = dynamics.rewards.shape
    for _ in range(sweeps):
        moved = 0.0
        for node in range(len(actions)):
            for state in range(states):
                mass, row = arriving[node, state], state * choices + actions[node]
                if mass < 1e-12:
                    continue
                arriving[node, state] = 0.0
                occupancy[node, state] += mass
                moved += mass
                for move in range(dynamics.offsets[row], dynamics.offsets[row + 1]):
                    onward = dynamics.discount * mass * dynamics.weight[move]
                    arriving[successors[node, dynamics.slot[move]], dynamics.target[move]] += onward
        if moved < 100 * _PRECISION:
            return
