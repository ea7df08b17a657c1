"""A model as a policy meets it, which is all that planning and exact values need."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pomdp_learn.core import limits
from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.validation import check_array, require
from pomdp_learn.data.symbols import unpack
from pomdp_learn.models.moves import Moves, build_moves

_SAMPLED_MASKS = 64


@storable("availability")
class Availability(NamedTuple):
    """In a state, each of the masks `drawn[state, i]` is as likely. `masks` is [mask, action]."""

    drawn: Array
    masks: Array

    @classmethod
    def of(cls, beliefs: Array | sparse.csr_array, mask: Array, masks: Array) -> "Availability":
        """From the `mask[step]` that was met with each of `beliefs[step, state]`."""
        steps = np.ones(len(mask), np.float32), (mask, np.arange(len(mask)))
        met = sparse.csr_array((sparse.csr_array(steps, (len(masks), len(mask))) @ beliefs).T)
        totals, draws = np.r_[0, np.cumsum(met.data, dtype=float)], _SAMPLED_MASKS
        low, high = totals[met.indptr[:-1], None], totals[met.indptr[1:], None]
        at = np.searchsorted(totals, low + (high - low) * (np.arange(draws) + 1 / 2) / draws) - 1
        drawn = np.where(high > low, met.indices[at], 0)
        drawn = drawn[:, :1] if (drawn == drawn[:, :1]).all() else drawn
        return cls(drawn.astype(np.int32), masks)

    def check(self, states: int, actions: int) -> None:
        check_array("masks", self.masks, np.bool_, (None, actions))
        check_array("drawn", self.drawn, np.int32, (states, None), 0, len(self.masks) - 1)
        require(self.drawn.size and self.masks.any(axis=1).all(), "each state needs an action")

    @property
    def shares(self) -> Array:
        """[state, action]: how often it is allowed."""
        return sum(self.masks[column] for column in self.drawn.T) / self.drawn.shape[1]

    def of_states(self, states: Array) -> "Availability":
        """For other states, each of which stands for one of these `states`."""
        return Availability(self.drawn[states], self.masks)


ALWAYS = Availability(np.zeros((0, 0), np.int32), np.zeros((1, 0), bool))
"""In a kernel, where no action is ever masked."""


class Dynamics(NamedTuple):
    """`moves` holds P(symbol, next state | state, action) for steps that do not end the episode,
    and P(first observation, state) in its start row. `rewards` is E[reward | state, action].
    """

    moves: Moves
    rewards: Array
    discount: float
    availability: Availability | None = None

    def start_beliefs(self) -> tuple[Array, Array, Array]:
        """The possible first observations, their probabilities, and the belief after each."""
        start = slice(self.moves.offsets[-2], None)
        observations, which = np.unique(self.moves.symbol[start], return_inverse=True)
        shape = len(observations), len(self.rewards)
        limits.check_limit("first observations x states", math.prod(shape), limits.BELIEF_ENTRIES)
        joint = np.zeros(shape)
        joint[which, self.moves.target[start]] = self.moves.weight[start]
        probabilities = joint.sum(axis=1)
        return observations, probabilities, joint / probabilities[:, None]

    def start_states(self) -> Array:
        """[state]: the chance of starting there."""
        start = slice(self.moves.offsets[-2], None)
        return np.bincount(self.moves.target[start], self.moves.weight[start], len(self.rewards))

    def state_transitions(self) -> sparse.csr_array:
        """[state * actions + action, next state], whatever is seen."""
        moves, shape = self.moves, (self.rewards.size + 1, len(self.rewards))
        return sparse.csr_array((moves.weight, (moves.row, moves.target)), shape)[:-1]

    def with_clock(self, horizon: int) -> "Dynamics":
        """The same dynamics, ended after `horizon` steps. State s at step t is `t * states + s`."""
        moves, states = self.moves, len(self.rewards)
        entries = horizon * (len(moves.symbol) + moves.start_row)
        limits.check_limit("transitions over this horizon", entries, limits.TABLE_ENTRIES)
        limits.check_limit("states over this horizon", horizon * states, limits.STATES)
        start, lengths = moves.offsets[-2], np.diff(moves.offsets)  # the start's moves come last

        def repeated(column: Array) -> Array:
            return np.concatenate([column[:start]] * (horizon - 1) + [column[start:]])

        target = repeated(moves.target)
        by_step = target[: (horizon - 1) * start].reshape(horizon - 1, start)
        by_step += states * np.arange(1, horizon, dtype=target.dtype)[:, None]
        lengths = np.r_[0, np.tile(lengths[:-1], horizon - 1), 0 * lengths[:-1], lengths[-1]]
        timed = Moves(np.cumsum(lengths), repeated(moves.symbol), target, repeated(moves.weight))
        untimed, masks = np.tile(np.arange(states), horizon), self.availability
        return Dynamics(
            timed, self.rewards[untimed], self.discount, masks and masks.of_states(untimed)
        )

    def centred(self) -> "Dynamics":
        """The same dynamics with rewards about 0, for a stream, where their offset is nothing."""
        return self._replace(rewards=self.rewards - np.median(self.rewards))

    def started_from(self, belief: Array) -> "Dynamics":
        """The same dynamics from another belief, with nothing seen at the start."""
        return self._replace(moves=self.moves.with_start(belief))

    def without_reward_classes(self, classes: int) -> "Dynamics":
        """The same dynamics for a policy that sees observations alone."""
        moves, row = self.moves, self.moves.row
        symbol = np.where(row == moves.start_row, moves.symbol, unpack(moves.symbol, classes)[0])
        return self._replace(
            moves=build_moves(moves.start_row, (row, symbol, moves.target, moves.weight))
        )
