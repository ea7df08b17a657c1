"""Sparse beliefs, and the beliefs that can follow them."""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import Index, kernel, subkernel
from pomdp_learn.models.dynamics import Dynamics

_NEGLIGIBLE = 1e-7


class CompactDynamics(NamedTuple):
    """Dynamics for kernels. A slot is a symbol's index among the symbols that occur.

    offsets: [state * actions + action], where that pair's moves begin, as in `Moves`.
    slot, target, weight: [move], the z, s' and P(z, s' | s, a) of each, sorted by slot in a row.
    rewards: [state, action], r(s, a).
    symbols: [slot].
    """

    offsets: Array
    slot: Array
    target: Array
    weight: Array
    rewards: Array
    discount: float
    symbols: Array

    @classmethod
    def of(cls, dynamics: Dynamics) -> "CompactDynamics":
        moves = dynamics.moves
        symbol = moves.symbol[: moves.offsets[-2]]
        occurs = np.zeros(symbol.max(initial=0) + 1, bool)
        occurs[symbol] = True
        symbols = np.flatnonzero(occurs).astype(symbol.dtype)
        pairs = len(symbols) * len(dynamics.rewards)
        limits.check_limit("state-symbol pairs to plan over", pairs, 4 * limits.TABLE_ENTRIES)
        return cls(
            moves.offsets,
            (np.cumsum(occurs, dtype=np.int32) - 1)[symbol],
            moves.target,
            moves.weight,
            np.ascontiguousarray(dynamics.rewards),
            float(dynamics.discount),
            symbols,
        )


class Beliefs(NamedTuple):
    """Belief i has `weights` on `states`, from `offsets[i]` to `offsets[i + 1]`."""

    offsets: Array
    states: Array
    weights: Array

    @classmethod
    def allocate(cls, beliefs: int, entries: int, dtype: type = np.float64) -> "Beliefs":
        """Capacity for this many beliefs, with `entries` possible states between them."""
        offsets = np.zeros(beliefs + 1, np.int64)
        return cls(offsets, np.empty(entries, np.int32), np.empty(entries, dtype))

    @classmethod
    def of(cls, dense: Array) -> "Beliefs":
        """The rows of `dense` [belief, state]."""
        row, state = np.nonzero(dense)
        offsets = np.searchsorted(row, np.arange(len(dense) + 1)).astype(np.int64)
        return cls(offsets, state.astype(np.int32), dense[row, state].astype(np.float64))

    def dense(self, count: int, states: int) -> Array:
        """[belief, state]: the first `count` beliefs."""
        table, end = np.zeros((count, states)), self.offsets[count]
        row = np.arange(count).repeat(self.offsets[1 : count + 1] - self.offsets[:count])
        table[row, self.states[:end]] = self.weights[:end]
        return table


class Children(NamedTuple):
    """The unnormalised beliefs that can follow a belief b, with the buffers that build them.

        b_az(s') = sum over s of b(s) P(z, s' | s, a)

    action, slot, mass: [child], its a, its z, and its sum, which is P(z | b, a).
    gathered: [slot, state], the sums for one action, and otherwise zeros.
    touched: [slot, i], the first `touched_count[slot]` are the states with a sum in `gathered`.
    """

    beliefs: Beliefs
    action: Array
    slot: Array
    mass: Array
    gathered: Array
    touched: Array
    touched_count: Array

    @classmethod
    def allocate(cls, dynamics: CompactDynamics) -> "Children":
        (states, actions), slots = dynamics.rewards.shape, len(dynamics.symbols)
        most = min(actions * slots, len(dynamics.slot)) + 1
        return cls(
            Beliefs.allocate(most, len(dynamics.slot) + states),
            np.zeros(most, np.int32),
            np.zeros(most, np.int32),
            np.zeros(most),
            np.zeros((slots, states)),
            np.zeros((slots, states), np.int32),
            np.zeros(slots, np.int32),
        )


@kernel
def expand(
    dynamics: CompactDynamics,
    beliefs: Beliefs,
    index: Index,
    first: Index,
    last: Index,
    children: Children,
) -> Index:
    """Find a belief's children under actions `first` to `last - 1`, and return their number."""
    actions = dynamics.rewards.shape[1]
    count = end = 0
    for action in range(first, last):
        for entry in range(beliefs.offsets[index], beliefs.offsets[index + 1]):
            row, weight = beliefs.states[entry] * actions + action, beliefs.weights[entry]
            # Unsigned indices spare Numba's check for negative ones, in the hottest loop.
            for move in range(
                np.uint64(dynamics.offsets[row]), np.uint64(dynamics.offsets[row + 1])
            ):
                slot, target = np.uint32(dynamics.slot[move]), np.uint32(dynamics.target[move])
                share = weight * dynamics.weight[move]
                if children.gathered[slot, target] == 0 and share > 0:
                    children.touched[slot, children.touched_count[slot]] = target
                    children.touched_count[slot] += 1
                children.gathered[slot, target] += share
        for seen in range(len(children.touched_count)):
            mass = 0.0
            for i in range(children.touched_count[seen]):
                state = children.touched[seen, i]
                children.beliefs.states[end] = state
                children.beliefs.weights[end] = children.gathered[seen, state]
                mass += children.gathered[seen, state]
                children.gathered[seen, state] = 0
                end += 1
            if mass > 0:
                children.touched_count[seen] = 0
                children.action[count], children.slot[count] = action, seen
                children.mass[count] = mass
                count += 1
                children.beliefs.offsets[count] = end
    return count


@subkernel
def copy_belief(source: Beliefs, index: Index, target: Beliefs, position: Index) -> None:
    """Normalise a belief into `target[position]`, dropping its negligible states."""
    total = kept = 0.0
    for entry in range(source.offsets[index], source.offsets[index + 1]):
        total += source.weights[entry]
    end = target.offsets[position]
    for entry in range(source.offsets[index], source.offsets[index + 1]):
        if source.weights[entry] >= _NEGLIGIBLE * total:
            target.states[end], target.weights[end] = source.states[entry], source.weights[entry]
            kept += source.weights[entry]
            end += 1
    for entry in range(target.offsets[position], end):
        target.weights[entry] /= kept
    target.offsets[position + 1] = end


@subkernel
def expectation(beliefs: Beliefs, index: int, values: Array) -> float:
    """b . values, for b = beliefs[index] and `values` [state]."""
    total = 0.0
    for entry in range(beliefs.offsets[index], beliefs.offsets[index + 1]):
        total += beliefs.weights[entry] * values[beliefs.states[entry]]
    return total


@subkernel
def has_capacity(beliefs: Beliefs, position: Index, states: Index) -> bool:
    """Whether a belief in every state would fit at `position`."""
    if position + 1 >= len(beliefs.offsets):
        return False
    return beliefs.offsets[position] + states <= len(beliefs.states)
