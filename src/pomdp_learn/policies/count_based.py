"""The behaviour that heads for whatever has not been tried."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.policies.memory import COUNT_BASED, Machine
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.recovery import no_recovery


@storable("scout")
@dataclass(frozen=True, eq=False, kw_only=True)
class CountBasedPolicy(Policy):
    """Takes an action of the greatest `novelty[observation, action]`, which is 1 if it is untried
    and falls with the distance to one that is. The last row is for an unknown observation.

    It corrects a copy of that table at every step, as in Korf, "Real-time heuristic search", so it
    does not return for what it has already tried. Its `moves` are not used.
    """

    novelty: Array

    def __post_init__(self) -> None:
        self._check(self.novelty)
        if self.novelty.shape != (len(self.observations) + 1, len(self.actions)):
            raise PomdpError("an explorer needs a row of actions for each observation")

    def machine(self, filtered: bool = False, recovers: bool = True) -> Machine:
        actions, no_vectors = len(self.actions), np.zeros(0, np.int32)
        details = self.moves, self.novelty, no_vectors, self.reward_edges, no_recovery(actions)
        return Machine(COUNT_BASED, actions, *details)

    def _action_fields(self, positions: Array, actions: int) -> dict[str, Any]:
        raise PomdpError("an explorer serves only the run that made it")
