"""The tree of the histories that have occurred."""

from dataclasses import dataclass, field

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.validation import check_array, require
from pomdp_learn.kernels.jit import Index, kernel, subkernel

NONE = -1
PARENT, ACTION, SYMBOL, DEPTH = range(4)


@storable("histories")
@dataclass(eq=False)
class Histories:
    """History h extends `parent[h]` by `action[h]` and `symbol[h]`. Parents come first.

    A root has no parent or action, and is told apart by its symbol. `links` holds all of these,
    as [history, PARENT or ACTION or SYMBOL or DEPTH].
    """

    links: Array = field(default_factory=lambda: np.zeros((0, 4), np.int32))

    def validate(self) -> None:
        check_array("links", self.links, np.int32, (None, 4), low=NONE)
        require((self.parent < np.arange(len(self))).all(), "parents must come first")
        depth = np.where(self.parent == NONE, 0, self.depth[self.parent] + 1)
        require((self.depth == depth).all(), "a history must be one step deeper than its parent")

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

    def insert(self, starts: Array, symbols: Array, actions: Array) -> Array:
        """Add some runs to the tree, and return the history before each of their steps.

        All four are [step]. `starts` marks each run's first step, and `symbols` is what was seen
        before each action.
        """
        links = np.concatenate([self.links, np.empty((len(starts), 4), np.int32)])
        table = np.full(2 ** (2 * len(links)).bit_length(), NONE, np.int32)
        found = np.zeros(len(starts), np.int64)
        columns = (np.ascontiguousarray(part, np.int32) for part in (starts, symbols, actions))
        self.links = links[: _insert(links, len(self), table, found, *columns)].copy()
        return found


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
def _insert(
    links: Array,
    size: int,
    table: Array,
    found: Array,
    starts: Array,
    symbols: Array,
    actions: Array,
) -> int:
    for known in range(size):
        link = links[known]
        table[_slot(links, table, link[PARENT], link[ACTION], link[SYMBOL])] = known
    for i in range(len(starts)):
        parent, action = (
            (np.int64(NONE), np.int32(NONE)) if starts[i] else (found[i - 1], actions[i - 1])
        )
        slot = _slot(links, table, parent, action, symbols[i])
        if table[slot] == NONE:
            link = links[size]
            link[PARENT], link[ACTION], link[SYMBOL] = parent, action, symbols[i]
            link[DEPTH] = 0 if starts[i] else links[parent, DEPTH] + 1
            table[slot] = size
            size += 1
        found[i] = table[slot]
    return size
