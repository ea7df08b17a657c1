"""A small controller that acts nearly as well as a belief policy, in the policy's own model."""

import itertools

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.pacing import tick
from pomdp_learn.data.symbols import NO_EDGES, unpack
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.planning.beliefs import Beliefs
from pomdp_learn.planning.graphs import Graph, evaluated, graph_at, improved, slot_flows
from pomdp_learn.planning.lower_bound import LowerBound
from pomdp_learn.policies.policy import BeliefPolicy, Controller

READABLE_NODES = 60
_SAMPLED_BELIEFS = 1500
_RARE_EDGE = 0.01


class Extraction:
    """Starts from one node for each of the policy's busiest vectors, up to `nodes` of them."""

    def __init__(
        self, policy: BeliefPolicy, dynamics: Dynamics, nodes: int = READABLE_NODES
    ) -> None:
        self._policy = policy
        guide = np.repeat(policy.vectors.max(axis=1, keepdims=True), len(policy.actions), axis=1)
        bound = self._bound = LowerBound(dynamics, guide, 1 / (1 - dynamics.discount), stream(0))
        bound.replace(policy.vectors.T, policy.vector_actions)
        beliefs = bound.sample_beliefs(_SAMPLED_BELIEFS)
        best = bound.best_at(Beliefs.of(beliefs))
        values, actions, planned = bound.values.copy(), bound.actions.copy(), bound.start_value()
        self.graph = _graph_for(bound, best, beliefs, values[best], actions[best], nodes)
        # One vector may be best at unlike beliefs, whose successors differ. Where that loses
        # value, those with different likeliest states get nodes of their own.
        likeliest, preference = beliefs.argmax(axis=1), _RARE_EDGE * np.ptp(values)
        finer = np.unique(best * beliefs.shape[1] + likeliest, return_inverse=True)[1]
        if self.graph.value < planned - preference and finer.max() < nodes:
            own = values[best] + preference * (likeliest[:, None] == np.arange(beliefs.shape[1]))
            other = _graph_for(bound, finer, beliefs, own, actions[best], nodes)
            self.graph = max(self.graph, other, key=lambda graph: graph.value)

    def shrink(self, tolerance: float, most_nodes: int | None = None) -> None:
        """Merge nodes while that loses at most `tolerance` in all, and on down to `most_nodes`."""
        best, stride = self.graph.value, 0.25
        folded = _folded(self._bound, self.graph)
        if folded.value >= best - tolerance:
            self.graph = folded
        while len(self.graph.actions) > 1:
            nodes = len(self.graph.actions)
            count = max(1, int(stride * nodes))
            forced = most_nodes is not None and nodes > most_nodes
            if most_nodes is not None and forced:
                count = min(max(1, nodes // 10), nodes - most_nodes)
            smaller = _merged(self._bound, self.graph, count)
            if forced or smaller.value < best - tolerance:
                smaller = improved(self._bound, smaller, 4)
            if forced or smaller.value >= best - tolerance:
                self.graph, best = smaller, max(best, smaller.value)
            elif count == 1:
                return
            else:
                stride /= 3

    def controller(self, tolerance: float) -> Controller:
        """The graph as a controller. Rare edges are left out if that costs at most `tolerance`."""
        graph, dynamics, policy = self.graph, self._bound.dynamics, self._policy
        flows = slot_flows(dynamics, graph)
        nodes, actions = np.arange(len(flows)), len(policy.actions)
        by_target = np.zeros((len(flows), len(flows)))
        np.add.at(by_target, (nodes[:, None], graph.successors), flows)
        usual = by_target.argmax(axis=1)
        for rare in (_RARE_EDGE, _RARE_EDGE / 10, 0):
            listed = flows > rare * flows.sum(axis=1, keepdims=True)
            successors = np.where(listed, graph.successors, usual[:, None])
            if (
                evaluated(self._bound, graph.actions, successors, graph.values).value
                >= graph.value - tolerance
            ):
                break
        node, slot = np.nonzero(listed)
        edges = np.stack([node, dynamics.symbols[slot], successors[node, slot]], axis=1)
        blind = np.unique(
            np.c_[node, unpack(edges[:, 1], policy.reward_classes)[0], edges[:, 2]], axis=0
        )
        ignores_rewards = len(blind) == len(np.unique(blind[:, :2], axis=0))
        node, symbol, target = (blind if ignores_rewards else edges).T

        number = _reading_order(graph.starts, successors, flows)
        rows, start_row = number * actions + graph.actions, len(nodes) * actions
        likeliest = graph.starts[self._bound.start_probabilities.argmax()]
        moves = build_moves(
            start_row,
            (rows[node], symbol, number[target], 1.0),
            (rows, OTHER, number[usual], 1.0),
            (start_row, self._bound.first_observations, number[graph.starts], 1.0),
            (start_row, OTHER, number[likeliest], 1.0),
        )
        return Controller(
            **policy.task_fields,
            moves=moves,
            reward_edges=NO_EDGES if ignores_rewards else policy.reward_edges,
            choices=np.eye(actions)[graph.actions[np.argsort(number)]],
        )


def _graph_for(
    bound: LowerBound, group: Array, beliefs: Array, values: Array, actions: Array, nodes: int
) -> Graph:
    """A node for each of the busiest groups. The other arrays have a row for each belief."""
    tick()
    _, example, group, sizes = np.unique(
        group, return_index=True, return_inverse=True, return_counts=True
    )
    means = np.zeros((len(sizes), beliefs.shape[1]))
    np.add.at(means, group, beliefs)
    busiest = np.argsort(-sizes, kind="stable")[:nodes]
    first = graph_at(bound, values[example[busiest]], means[busiest], actions[example[busiest]])
    return improved(bound, first, 8)


def _merged(bound: LowerBound, graph: Graph, count: int) -> Graph:
    """Send the `count` nodes that would lose least by it to other nodes."""
    tick()
    worth = graph.occupancy @ graph.values.T
    losses = np.diag(worth)[:, None] - worth
    np.fill_diagonal(losses, np.inf)
    replacement = np.arange(len(losses))
    for _ in range(count):
        if not np.isfinite(losses.min()):
            break
        node, other = np.unravel_index(losses.argmin(), losses.shape)
        replacement[node] = other
        losses[[node, other]] = losses[:, node] = np.inf
    kept = replacement == np.arange(len(losses))
    number = (np.cumsum(kept) - 1)[replacement]
    return evaluated(bound, graph.actions[kept], number[graph.successors[kept]], graph.values[kept])


def _folded(bound: LowerBound, graph: Graph) -> Graph:
    """Join nodes that act alike after every sequence of observations that both can meet."""
    flows = slot_flows(bound.dynamics, graph)
    used = flows > _RARE_EDGE * flows.sum(axis=1, keepdims=True)
    edges = [
        {slot: int(graph.successors[node, slot]) for slot in np.flatnonzero(row).tolist()}
        for node, row in enumerate(used)
    ]
    leader = list(range(len(edges)))
    for node, other in itertools.combinations(np.argsort(-flows.sum(axis=1)).tolist(), 2):
        if leader[node] == node and leader[other] == other:
            leader, edges = _fold(node, other, graph.actions, leader, edges) or (leader, edges)
    successors = graph.successors.copy()
    for node, listed in enumerate(edges):
        successors[node, list(listed)] = list(listed.values())
    kept, number = np.unique(leader, return_inverse=True)
    return evaluated(bound, graph.actions[kept], number[successors[kept]], graph.values[kept])


def _fold(
    node: int, other: int, actions: Array, leader: list[int], edges: list[dict[int, int]]
) -> tuple[list[int], list[dict[int, int]]] | None:
    """Join two nodes, and so their successors, unless that joins different actions."""
    edges, pairs = list(edges), [(node, other)]
    for pair in pairs:
        kept, gone = (leader[member] for member in pair)
        if actions[kept] != actions[gone]:
            return None
        if kept != gone:
            leader = [kept if group == gone else group for group in leader]
            pairs += [
                (edges[kept][slot], edges[gone][slot])
                for slot in edges[kept].keys() & edges[gone].keys()
            ]
            edges[kept] = edges[gone] | edges[kept]
    return leader, edges


def _reading_order(starts: Array, successors: Array, flows: Array) -> Array:
    """A number for each node, breadth first from the start."""
    order = list(dict.fromkeys(starts.tolist()))
    for node in order:
        for target in successors[node, np.argsort(-flows[node], kind="stable")].tolist():
            if target not in order:
                order.append(target)
    return np.argsort(order + [node for node in range(len(successors)) if node not in order])
