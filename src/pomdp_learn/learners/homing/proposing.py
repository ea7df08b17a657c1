"""The plans that each algorithm tries in long runs, and how it shares out its steps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.learners.homing.folding import LENGTHS, FoldedTree
from pomdp_learn.learners.homing.plans import Plan, arcs_in

_NOISES = 0.0, 0.02, 0.1
_TREE_FIELDS = len(LENGTHS) * len(_NOISES) + 1, 8, 4, 2
_SEARCH_FIELDS = 64, 16, 4
_LEAST_RUNS = 4
_RACES = 20
_MOST_NODES = 12
_FRESH_SHARE = 1 / 4


@storable("homing-round")
class Round(NamedTuple):
    """So many `steps`, shared among a `field` of so many plans. If it `opens` a race they are new,
    and otherwise the best of the last round. A field of 0 is for gathering counts."""

    steps: int
    field: int
    opens: bool = False


class Evidence(NamedTuple):
    """What plans are made from: `steps`, of so many `actions`, whose rewards are cut at `edges`."""

    steps: Array
    actions: int
    edges: Array
    horizon: int
    rng: np.random.Generator


def _race(steps: int, fields: tuple[int, ...]) -> list[Round]:
    return [Round(steps // len(fields), field, field == fields[0]) for field in fields]


class ByFolding:
    """Algorithm 2: plans by backward induction on the folded tree, cut at several depths.

    A context is not quite a state, and a plan may sit in a loop that the counts cannot show. So
    each also comes slightly random.
    """

    counts_steps = True

    def rounds(self, steps: int, homing_steps: float, is_first: bool) -> list[Round]:
        return [Round(steps // 2, 0), *_race(steps // 2, _TREE_FIELDS)]

    def plans(self, known: list[Plan], evidence: Evidence) -> Iterator[Plan]:
        tree = FoldedTree.of(evidence.steps, evidence.actions, evidence.edges)
        for length in LENGTHS:
            plan = tree.cut(length).plan(evidence.horizon)
            yield from (plan._replace(noise=noise) for noise in _NOISES)
            if length >= tree.contexts.length[-1]:
                return


class ByMutation:
    """Algorithm 1: no counts and no model, only trials. There are too many plans to list, so it
    tries trees of one and two steps, random controllers, and small changes to the best so far."""

    counts_steps = False

    def rounds(self, steps: int, homing_steps: float, is_first: bool) -> list[Round]:
        """It begins by acting at random, as a user's way of homing may never show some arcs."""
        looking = [Round(steps // 4, 0)] if is_first else []
        steps -= sum(some.steps for some in looking)
        least = len(_SEARCH_FIELDS) * _SEARCH_FIELDS[0] * _LEAST_RUNS * 2 * homing_steps
        races = int(np.clip(steps // least, 1, _RACES))
        return looking + _race(steps // races, _SEARCH_FIELDS) * races

    def plans(self, known: list[Plan], evidence: Evidence) -> Iterator[Plan]:
        rng, actions = evidence.rng, evidence.actions
        arcs = known[0].arcs if known else arcs_in(evidence.steps, evidence.edges)[0]
        yield from known[1:]
        for action in () if known else range(min(actions, _SEARCH_FIELDS[1])):
            yield Plan(arcs, np.array([action]), np.zeros((1, arcs.shape[1]), np.int64))
        for _ in range(_LEAST_RUNS * _SEARCH_FIELDS[0]):
            if known and rng.random() > _FRESH_SHARE:
                yield _mutated(known[min(rng.geometric(1 / 2), len(known)) - 1], actions, rng)
            else:
                yield _random_plan(arcs, actions, rng)


def _random_plan(arcs: Array, actions: int, rng: np.random.Generator) -> Plan:
    """A node for each of a few actions. It is a tree of two steps, a rule for each symbol, or a
    controller with any edges."""
    taken = np.r_[rng.integers(actions), rng.permutation(actions)[: _MOST_NODES - 1]]
    symbol = np.unique(arcs[1], return_inverse=True)[1]
    successors = rng.integers(1, len(taken), size=(len(taken), symbol.max() + 1))[:, symbol]
    if (kind := rng.integers(3)) < 2:
        successors[1:] = successors[0] * kind
    return Plan(arcs, taken, successors, float(rng.choice(_NOISES))).trimmed()


def _mutated(plan: Plan, actions: int, rng: np.random.Generator) -> Plan:
    """With other noise, or with a few edges that lead elsewhere, perhaps to a new node."""
    if rng.random() < 1 / len(_SEARCH_FIELDS) ** 2:
        return plan._replace(noise=float(rng.choice(_NOISES)))
    taken, successors = plan.actions, plan.successors.copy()
    for _ in range(rng.geometric(1 / 2)):
        node = rng.integers(len(taken))
        own = plan.arcs[1, plan.arcs[0] == taken[node]]
        changed = plan.arcs[1] == rng.choice(own if len(own) else plan.arcs[1])
        target = int(rng.integers(len(taken)))
        if len(taken) < _MOST_NODES and rng.random() < 1 / 3:
            successors = np.vstack([successors, successors[target]])
            taken, target = np.r_[taken, rng.integers(actions)], len(taken)
        successors[slice(None) if rng.random() < 1 / 3 else node, changed] = target
    return plan._replace(actions=taken, successors=successors).trimmed()
