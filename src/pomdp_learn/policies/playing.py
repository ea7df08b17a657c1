"""A policy at work on many episodes at once, with a memory that follows the actions taken."""

from typing import Any, Protocol

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import renumbered
from pomdp_learn.kernels.jit import kernel, subkernel
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.policies.memory import (
    Machine,
    Memory,
    begin,
    blank_memory,
    follow,
    remember,
    weigh_actions,
)

_MOST_NODES = 128  # in one episode's memory; beyond that, the least likely are forgotten


class Player(Protocol):
    """Any way of acting on the rows of one table. A memory is an array with an entry an episode.

    `allowed` is [episode or step, action], and has no columns where every action is allowed.
    """

    def initial(self, rows: Array) -> Any:
        """The memory of episodes that begin with these rows."""

    def update(self, memory: Any, actions: Array, rewards: Array, rows: Array) -> Any:
        """The memory one step on. The one given may be changed."""

    def probabilities(self, memory: Any, allowed: Array) -> Array:
        """[episode, action]. A row of zeros means that the policy has no answer."""

    def along(self, steps: Array, allowed: Array) -> Array:
        """[step, action]: its probabilities at each of some recorded steps."""


class MachinePlayer:
    """A controller or a belief policy, whose symbol for each row is in `symbols`.

    An episode's memory is a list of (node, weight), which ends at the first weight of 0.
    """

    def __init__(self, machine: Machine, symbols: Array) -> None:
        self._machine, self._symbols = machine, symbols.astype(np.int64)
        self._scratch, self._rng = blank_memory(machine), stream(0)

    def initial(self, rows: Array) -> Array:
        memory = np.zeros((len(rows), min(len(self._machine.table), _MOST_NODES), 2), np.float32)
        return self.update(memory, np.full(len(rows), -1), np.zeros(len(rows)), rows)

    def update(self, memory: Array, actions: Array, rewards: Array, rows: Array) -> Array:
        step = actions.astype(np.int64), rewards.astype(float), self._symbols[rows]
        _update(self._machine, self._scratch, memory, *step, self._rng)
        return memory

    def probabilities(self, memory: Array, allowed: Array) -> Array:
        found = np.empty((len(memory), self._machine.actions))
        _choose(self._machine, self._scratch, memory, allowed, found)
        return found

    def along(self, steps: Array, allowed: Array) -> Array:
        found, steps = (
            np.zeros((len(steps), self._machine.actions)),
            renumbered(steps, self._symbols),
        )
        follow(self._machine, self._scratch, steps, allowed, found, found[:0], self._rng)
        return found


def allowed_at(masks: Array | None, indices: Array) -> Array:
    """The rows of `masks` [mask, action], as a player takes them."""
    is_masked = masks is not None and len(masks) > 1
    return np.asarray(masks)[indices] if is_masked else np.zeros((len(indices), 0), bool)


@subkernel
def _recall(stored: Array, memory: Memory) -> None:
    size = 0
    while size < len(stored) and stored[size, 1] > 0:
        memory.nodes[size], memory.weights[size] = int(stored[size, 0]), stored[size, 1]
        size += 1
    memory.size[0] = size


@subkernel
def _store(memory: Memory, stored: Array) -> None:
    least, size = 1e-12, len(stored) + 1
    while size > len(stored):
        size = 0
        for entry in range(memory.size[0]):
            if memory.weights[entry] >= least:
                if size < len(stored):
                    stored[size, 0], stored[size, 1] = memory.nodes[entry], memory.weights[entry]
                size += 1
        least *= 4
    if 0 < size < len(stored):
        stored[size, 1] = 0


@kernel
def _update(
    machine: Machine,
    memory: Memory,
    stored: Array,
    actions: Array,
    rewards: Array,
    symbols: Array,
    rng: Array,
) -> None:
    """A negative action begins an episode."""
    for i in range(len(stored)):
        if actions[i] < 0:
            begin(machine, memory, symbols[i], rng)
        else:
            _recall(stored[i], memory)
            remember(machine, memory, actions[i], symbols[i], rewards[i], rng)
        _store(memory, stored[i])


@kernel
def _choose(machine: Machine, memory: Memory, stored: Array, allowed: Array, found: Array) -> None:
    for i in range(len(stored)):
        _recall(stored[i], memory)
        weigh_actions(machine, memory, 0.0, allowed[i])
        for action in range(machine.actions):
            found[i, action] = memory.chances[action]
