"""Plans for long runs: small graphs that can go on for any number of steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.validation import check_array, check_range, require
from pomdp_learn.data.symbols import symbols_of
from pomdp_learn.learners.base import Task
from pomdp_learn.learners.homing.cycle import Homing
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.policy import Controller

HOMING_NODE = -1


def arcs_in(steps: Array, edges: Array) -> tuple[Array, Array]:
    """The arcs that occur, as [action or symbol, arc], and each step's [step]."""
    both = steps["action"], symbols_of(steps["next_observation"], steps["reward"], edges)
    arc, first = grouped(*both)
    return np.stack([part[first] for part in both]), arc


@storable("homing-plan")
class Plan(NamedTuple):
    """Takes `actions[node]`, or with chance `noise` any action, and starts at node 0.

    An *arc* is an action with the symbol that followed it. `arcs` is [action or symbol, arc], and
    `successors` [node, arc].
    """

    arcs: Array
    actions: Array
    successors: Array
    noise: float = 0.0

    def check(self, actions: int, symbols: int) -> None:
        """Refuse a stored plan that does not fit these numbers of actions and symbols."""
        check_array("a plan's arcs", self.arcs, np.int64, (2, None), 0, max(actions, symbols))
        check_array("a plan's actions", self.actions, np.int64, (None,), 0, actions - 1)
        shape = len(self.actions), self.arcs.shape[1]
        check_array("a plan's successors", self.successors, np.int64, shape, 0, shape[0] - 1)
        check_range("a plan's noise", self.noise, 0, 1)
        require(
            self.successors.size
            and ([actions, symbols] > self.arcs.T).all()
            and len(grouped(*self.arcs)[1]) == shape[1],
            "a plan must have nodes, and distinct arcs of this problem",
        )

    @property
    def key(self) -> tuple[bytes, bytes, float]:
        """The same for plans that act alike node for node."""
        own = self.actions[:, None] == self.arcs[0]
        return self.actions.tobytes(), self.successors[own].tobytes(), self.noise

    def trimmed(self, start: int = 0) -> "Plan":
        """With only the nodes that `start` leads to by any arc, in the order that they are met."""
        order = [start]
        for node in order:
            onward = self.successors[node]
            targets = onward[self.arcs[0] == self.actions[node]].tolist() + onward.tolist()
            order += [target for target in dict.fromkeys(targets) if target not in order]
        number = np.zeros(len(self.actions), np.int64)
        number[order] = np.arange(len(order))
        return self._replace(actions=self.actions[order], successors=number[self.successors[order]])

    def choices(self, actions: int) -> Array:
        """[node, action]: the chance of each."""
        return (1 - self.noise) * np.eye(actions)[self.actions] + self.noise / actions

    def edges(self, actions: int) -> tuple[Array, Array, Array]:
        """The rows, symbols and targets of its moves. Each row's commonest target is OTHER's.

        An action that it never takes, which a mask may impose, leads back to node 0.
        """
        nodes = len(self.actions)
        node, arc = np.nonzero(self.choices(actions)[:, self.arcs[0]])
        row, target = node * actions + self.arcs[0, arc], self.successors[node, arc]
        pair, first = grouped(row, target)
        rising = first[np.argsort(np.bincount(pair), kind="stable")]
        usual = np.zeros(nodes * actions, np.int64)
        usual[row[rising]] = target[rising]
        listed = target != usual[row]
        return (
            np.r_[np.arange(len(usual)), row[listed]],
            np.r_[np.full(len(usual), OTHER), self.arcs[1, arc[listed]]],
            np.r_[usual, target[listed]],
        )


AT_RANDOM = Plan(np.zeros((2, 1), np.int64), np.zeros(1, np.int64), np.zeros((1, 1), np.int64), 1.0)


def build_runs(
    task: Task, plans: Sequence[Plan], horizon: int, edges: Array, homing: Homing
) -> tuple[Controller, Array]:
    """A controller that homes, runs one of the `plans` at random, and begins again. With it comes
    each node's plan, or HOMING_NODE.

    A run ends after each step with chance 1 / `horizon`. So it lasts that long on average, and no
    nodes are spent on counting its steps. Symbols class rewards at `edges`.
    """
    actions, sizes = len(task.actions), [len(plan.actions) for plan in plans]
    roots, first = np.cumsum(sizes) - sizes, sum(sizes)
    homing_moves, homing_choices, (entries, probabilities) = homing.moves(edges, first, roots)
    entry = entries[entries >= first]  # so that a run is never mistaken for the last one going on
    entering = probabilities[entries >= first] / probabilities[entries >= first].sum()
    parts = [
        (row + root * actions, symbol, target + root)
        for root, (row, symbol, target) in zip(
            roots, (p.edges(actions) for p in plans), strict=True
        )
    ]
    row, symbol, target = map(np.concatenate, zip(*parts, strict=True))
    start_row = (first + len(homing_choices)) * actions
    moves = build_moves(
        start_row,
        (row, symbol, target, 1 - 1 / horizon),
        (row[:, None], symbol[:, None], entry, entering / horizon),
        (start_row, OTHER, entry, entering),
        *homing_moves,
    )
    choices = np.vstack([*(plan.choices(actions) for plan in plans), homing_choices])
    controller = Controller(moves=moves, choices=choices, reward_edges=edges, **task.policy_fields)
    owners = np.repeat([*range(len(plans)), HOMING_NODE], [*sizes, len(homing_choices)])
    return controller, owners
