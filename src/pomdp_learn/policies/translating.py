"""A policy on finer symbols than its own, so that it can be judged in a model of those."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.models.relabelling import observing
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.task import Task

Kind = TypeVar("Kind", bound=Policy)


def translated(policy: Kind, own: Array, task: Task) -> Kind:
    """The policy for `task`, each of whose observations it takes for `own[observation]`.

    That may be UNKNOWN. A belief policy keeps its ways, but its moves are no longer a model.
    """
    moves = observing(policy.moves, own, policy.reward_classes)
    return replace(policy, observations=task.observations, encoder=task.encoder, moves=moves)


def commonest(groups: Array, values: Array, size: int) -> Array:
    """[group]: the value that it has most often, or -1. Both arrays are [item]."""
    groups, values = groups[groups >= 0], values[groups >= 0]
    pair, examples = grouped(groups, values)
    found, order = np.full(size, -1), examples[np.argsort(np.bincount(pair), kind="stable")]
    found[groups[order]] = values[order]  # the last to be written is the commonest
    return found
