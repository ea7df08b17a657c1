"""A model as a policy meets it, which is all that planning and exact values need."""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.symbols import unpack
from pomdp_learn.models.moves import Moves, build_moves


class Dynamics(NamedTuple):
    """`moves` holds P(symbol, next state | state, action) for steps that do not end the episode,
    and P(first observation, state) in its start row. `rewards` is E[reward | state, action].
    """

    moves: Moves
    rewards: Array
    discount: float

    def start_beliefs(self) -> tuple[Array, Array, Array]:
        """The possible first observations, their chances, and the belief that follows each."""
        start = slice(self.moves.offsets[-2], None)
        observations, which = np.unique(self.moves.symbol[start], return_inverse=True)
        joint = np.zeros((len(observations), len(self.rewards)))
        joint[which, self.moves.target[start]] = self.moves.weight[start]
        chances = joint.sum(axis=1)
        return observations, chances, joint / chances[:, None]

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
