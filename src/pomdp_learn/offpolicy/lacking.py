"""The actions that a log has too little of, where a policy would spend most time."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.policies.policy import Policy

SUPPORT = 20
"""So many steps of an action in a situation are enough to plan by."""

_LISTED = 5


def lacking(data: Dataset, probabilities: Array, policy: Policy | None) -> tuple[str, ...]:
    """For a policy that acts by `probabilities` [step, action]. A situation is one of the log's
    labels, or else one of the policy's symbols."""
    steps, actions = data.steps, data.task.actions
    situations = np.zeros(len(steps), np.int64)
    names: tuple[str, ...] = ("anything",)
    if isinstance(data.observed, Alphabet):
        situations, names = steps["observation"], data.observed.names
    elif policy and policy.encoder:
        situations = policy.symbols_in(data.observed)[steps["observation"]]
        names = (*policy.observations.names, "a new observation")
    met, situations = np.unique(situations, return_inverse=True)
    counts, uses = np.zeros((2, len(met), len(actions)))
    np.add.at(counts, (situations, steps["action"]), 1)
    offered = data.allowed if data.allowed.size else 1
    np.add.at(uses, situations, probabilities + 1e-6 * offered)
    interest, phrases = uses * (counts < SUPPORT), []
    for at in np.argsort(-interest.max(axis=1), kind="stable")[:_LISTED]:
        order = np.argsort(-interest[at], kind="stable")[:_LISTED]
        listed = [
            f"{actions.names[action]} ({counts[at, action]:.0f} steps)"
            for action in order[interest[at, order] > 0]
        ]
        if listed:
            phrases.append(f"{', '.join(listed)} after {names[met[at]]}")
    return tuple(phrases)
