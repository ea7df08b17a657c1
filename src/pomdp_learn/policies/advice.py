"""A policy's advice after recorded steps, and how much of its own log stands behind that."""

import zlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.experience import Log
from pomdp_learn.data.provenance import Provenance, Support
from pomdp_learn.data.symbols import reward_classes
from pomdp_learn.kernels.jit import kernel
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.models.moves import matching
from pomdp_learn.policies.memory import (
    BELIEF,
    Machine,
    Memory,
    advance,
    begin,
    blank_memory,
    packed,
    weigh_actions,
)
from pomdp_learn.policies.policy import Policy

ADVICE = np.dtype(
    [
        ("node_chance", np.float64),
        ("action_chance", np.float64),
        ("node", np.int32),  # the likeliest node, or state of a belief policy
        ("action", np.int32),  # the likeliest action, or UNKNOWN where none was asked for
        ("surprised", np.bool_),  # the policy's model ruled out what led to this step
    ],
    align=True,
)


class _Course(NamedTuple):
    """`steps`, each one's reward class, whether it is `asked` about, and the `masks` it indexes."""

    steps: Array
    reward_class: Array
    asked: Array
    masks: Array


def advice_along(policy: Policy, steps: Array, asked: Array, masks: Array) -> Array:
    """An ADVICE record for each of `steps`, from what was known before its action.

    The steps are in the policy's numbering, in which an action may be UNKNOWN. An action is
    chosen only at the steps that are `asked` [step] about. `masks` is as in `Seen`.
    """
    machine, found = policy.machine(filtered=True), np.zeros(len(steps), ADVICE)
    course = _Course(steps, reward_classes(policy.reward_edges, steps["reward"]), asked, masks)
    _advise(machine, blank_memory(machine), course, found, stream(0))
    return found


@kernel
def _advise(machine: Machine, memory: Memory, course: _Course, found: Array, rng: Array) -> None:
    moves, classes = machine.moves, len(machine.reward_edges) + 1
    for i in range(len(course.steps)):
        step, advice = course.steps[i], found[i]
        if step["time"] == 0:
            first = int(step["observation"])
            begin(machine, memory, first, rng)
            low, high = matching(moves, len(moves.offsets) - 2, int(first))
            advice["surprised"] = machine.kind == BELIEF and low == high
        for entry in range(memory.size[0]):
            if memory.weights[entry] > advice["node_chance"]:
                advice["node"], advice["node_chance"] = memory.nodes[entry], memory.weights[entry]
        advice["action"] = UNKNOWN
        if course.asked[i]:
            weigh_actions(machine, memory, 0.0, course.masks[step["mask"]])
            for action in range(machine.actions):
                if memory.chances[action] > advice["action_chance"]:
                    advice["action"], advice["action_chance"] = action, memory.chances[action]
        if i + 1 == len(course.steps) or course.steps[i + 1]["time"] == 0:
            continue
        taken, seen = np.int64(step["action"]), np.int64(step["next_observation"])
        if taken == UNKNOWN:
            continue
        foreseen = machine.kind != BELIEF
        for entry in range(memory.size[0]):
            if not foreseen and seen != UNKNOWN:
                row = memory.nodes[entry] * machine.actions + taken
                low, high = matching(moves, row, packed(seen, course.reward_class[i], classes))
                foreseen = high > low
        found[i + 1]["surprised"] = not foreseen
        advance(machine, memory, step["action"], step["next_observation"], step["reward"], rng)


def with_provenance(policy: Policy, log: Log, optimism: float) -> Policy:
    """The policy, remembering the `log` that it was fitted to, whose actions are its own."""
    steps = policy.coded(log.steps, log.seen)
    nodes = advice_along(policy, steps, np.zeros(len(steps), bool), log.seen.masks)["node"]

    def counts(situations: Array, size: int) -> Array:
        """[situation, action], up to the most that a byte holds."""
        known, actions = situations != UNKNOWN, len(policy.actions)
        pairs = situations[known].astype(np.int64) * actions + steps["action"][known]
        table = np.zeros(size * actions, np.uint8)
        pairs, times = np.unique(pairs, return_counts=True)
        table[pairs] = np.minimum(times, np.iinfo(np.uint8).max)
        return table.reshape(size, actions)

    support = Support(
        _numbering(policy),
        counts(nodes, _size(policy)),
        counts(steps["observation"], len(policy.observations)),
    )
    origin = Provenance(len(steps), optimism, log.reading, support, float(steps["reward"].mean()))
    return replace(policy, provenance=origin)


def times_taken(policy: Policy, advice: Array, observations: Array) -> Array | None:
    """How often the policy's own log took each action that is advised, in such a situation.

    That is the lesser of its counts at the node and at the observation, and at most 255. It is None
    if the policy has no such record, or has been changed since.
    """
    support = policy.provenance and policy.provenance.support
    sizes = (_size(policy), len(policy.observations), len(policy.actions))
    if not support or support.numbering != _numbering(policy) or support.sizes != sizes:
        return None
    at_node = support.at_node[advice["node"], advice["action"]]
    here = support.at_observation[observations, advice["action"]]
    return np.where(observations == UNKNOWN, 0, np.minimum(at_node, here))


def _size(policy: Policy) -> int:
    return policy.moves.start_row // len(policy.actions)


def _numbering(policy: Policy) -> int:
    """A checksum of what gives nodes, observations and actions their indices."""
    checksum = zlib.crc32(ascii((policy.actions.names, policy.observations.names)).encode())
    for part in (policy.moves.offsets, policy.moves.symbol, policy.moves.target):
        checksum = zlib.crc32(part.astype(np.int64).tobytes(), checksum)
    return checksum
