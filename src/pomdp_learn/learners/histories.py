"""The tree of the histories that have occurred."""

from dataclasses import dataclass, field

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import Index, kernel, subkernel

NONE = -1
PARENT, ACTION, SYMBOL, DEPTH = range(4)


@storable("histories")
@dataclass(eq=False)
class Histories:
    """History h extends `parent[h]` by `action[h]` and `symbol[h]`. Parents come first.

    A root has no parent or action, and is told apart by its symbol.
    """

    links: Array = field(default_factory=lambda: np.zeros((0, 4), np.int32))

    def __len__(self) -> int:
        return len(self.links)

    @property
    def parent(self) -> Array:
        return self.links[:, PARENT]

    @property
    def action(self) -> Array:
        return self.links[:, ACTION]

    @property
    def symbol(self) -> Array:
        return self.links[:, SYMBOL]

    @property
    def depth(self) -> Array:
        return self.links[:, DEPTH]

    def place(self, starts: Array, symbols: Array, actions: Array) -> Array:
        """The history before each step of some runs, which are added to the tree.

        `starts` marks each run's first step, and `symbols` is what was seen before each step.
        """
        links = np.concatenate([self.links, np.empty((len(starts), 4), np.int32)])
        table = np.full(2 ** (2 * len(links)).bit_length(), NONE, np.int32)
        places = np.zeros(len(starts), np.int64)
        columns = (np.ascontiguousarray(part, np.int32) for part in (starts, symbols, actions))
        self.links = links[: _place(links, len(self), table, places, *columns)].copy()
        return places


@subkernel
def _slot(links: Array, table: Array, parent: Index, action: Index, symbol: Index) -> Index:
    """Where a history is, or belongs, in an open-addressed hash table."""
    mask = len(table) - 1
    slot = (
        ((parent * 1_000_003 + action) * 998_244_353 + symbol) * 0x2545F4914F6CDD1D >> 24
    ) & mask
    while table[slot] != NONE:
        link = links[table[slot]]
        if link[PARENT] == parent and link[ACTION] == action and link[SYMBOL] == symbol:
            break
        slot = (slot + 1) & mask
    return slot


@kernel
def _place(
    links: Array,
    size: int,
    table: Array,
    places: Array,
    starts: Array,
    symbols: Array,
    actions: Array,
) -> int:
    for known in range(size):
        link = links[known]
        table[_slot(links, table, link[PARENT], link[ACTION], link[SYMBOL])] = known
    for i in range(len(starts)):
        parent, action = (
            (np.int64(NONE), np.int32(NONE)) if starts[i] else (places[i - 1], actions[i - 1])
        )
        slot = _slot(links, table, parent, action, symbols[i])
        if table[slot] == NONE:
            link = links[size]
            link[PARENT], link[ACTION], link[SYMBOL] = parent, action, symbols[i]
            link[DEPTH] = 0 if starts[i] else links[parent, DEPTH] + 1
            table[slot] = size
            size += 1
        places[i] = table[slot]
    return size
