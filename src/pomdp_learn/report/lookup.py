"""Recognising a policy whose action depends on the latest observation alone."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from pomdp_learn.core.arrays import Array, run_starts
from pomdp_learn.data.symbols import unpack
from pomdp_learn.models.moves import OTHER
from pomdp_learn.policies.policy import BeliefPolicy, Controller, Policy

UNLISTED = -1


class Lookup(NamedTuple):
    """After an observation the policy acts by `choices[entries[observation]]`, which is [action].

    An entry is UNLISTED if the policy has no rule for that observation. `by_default[observation]`
    marks those that only fall to its default, where it names the others that get the same choice.
    """

    choices: Array
    entries: Array
    by_default: Array


def lookup_of(policy: Policy) -> Lookup | None:
    """The policy as a table, if it is one."""
    if isinstance(policy, Controller):
        return _of_controller(policy)
    assert isinstance(policy, BeliefPolicy)
    moves = policy.moves
    if len(run_starts(moves.row, moves.symbol)) < len(moves.symbol):  # a belief can be uncertain
        return None
    actions, kind = np.unique(actions_when_sure(policy), return_inverse=True)
    entries = _entries(policy, np.arange(len(moves.symbol)), kind)
    choices = 1.0 * (actions[:, None] == np.arange(len(policy.actions)))
    return None if entries is None else Lookup(choices, entries, np.zeros(len(entries), bool))


def actions_when_sure(policy: BeliefPolicy) -> Array:
    """[state]: what the policy does when it is certain of that state."""
    return policy.vector_actions[policy.vectors.argmax(axis=1)]


def _of_controller(controller: Controller) -> Lookup | None:
    moves, nodes, row = controller.moves, controller.nodes, controller.moves.row
    choices, kind = np.unique(controller.choices.round(9), axis=0, return_inverse=True)
    kind, is_used = kind.ravel(), np.r_[controller.choices.ravel() > 0, True]
    source = row // len(controller.actions)  # the start counts as one more node
    links = sparse.csr_array((1.0 * is_used[row], (source, moves.target)), (nodes + 1, nodes + 1))
    links.eliminate_zeros()
    reached = csgraph.breadth_first_order(links, nodes, return_predecessors=False)
    is_used[:-1] &= np.repeat(np.isin(np.arange(nodes), reached), len(controller.actions))
    listed = np.flatnonzero(is_used[row] & (moves.symbol != OTHER))
    if (entries := _entries(controller, listed, kind)) is None:
        return None

    # For a symbol that it does not list, a row takes its OTHER move, or else stays in its node.
    fallback = np.r_[np.repeat(kind, len(controller.actions)), UNLISTED]
    others = np.flatnonzero(is_used[row] & (moves.symbol == OTHER))
    fallback[row[others]] = kind[moves.target[others]]
    if (fallback[row[others]] != kind[moves.target[others]]).any():
        return None
    listed = listed[run_starts(row[listed], moves.symbol[listed])]
    unlike = listed[kind[moves.target[listed]] != fallback[row[listed]]]
    sizes = np.bincount(entries[entries != UNLISTED], minlength=len(choices))
    needed = (sizes.sum() - sizes[fallback]) * np.r_[
        [controller.reward_classes] * moves.start_row, 1
    ]
    falls_short = np.bincount(row[unlike], minlength=len(needed)) < needed
    if (falls_short & is_used & (fallback != UNLISTED)).any():
        return None
    usual = np.unique(fallback[is_used & (fallback != UNLISTED)])
    by_default = np.zeros(len(entries), bool)
    if len(usual) == 1:
        by_default = (entries == UNLISTED) & (sizes[usual[0]] > 0)
        entries[entries == UNLISTED] = usual[0]
    elif len(np.unique(fallback[row[others]])) > 1 and (entries == UNLISTED).any():
        return None
    return Lookup(choices, entries, by_default)


def _entries(policy: Policy, listed: Array, kind: Array) -> Array | None:
    """[observation]: the `kind[node]` that the `listed` moves lead to, if they all agree."""
    moves = policy.moves
    classes = np.where(listed >= moves.offsets[-2], 1, policy.reward_classes)
    observations, kinds = unpack(moves.symbol[listed], classes)[0], kind[moves.target[listed]]
    entries = np.full(len(policy.observations), UNLISTED)
    entries[observations] = kinds
    return entries if (entries[observations] == kinds).all() else None
