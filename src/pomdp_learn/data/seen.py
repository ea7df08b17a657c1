"""What the indices in step records refer to."""

from dataclasses import dataclass

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.validation import check_array, check_range, require
from pomdp_learn.data.columns import ObservationTable


@storable("seen")
@dataclass(frozen=True, eq=False)
class Seen:
    """The rows that steps' observations index, and the masks that their `mask` indexes.

    `table` is None where observations are single labels. `masks` [mask, action] holds the distinct
    sets of allowed actions, and its first row allows everything.
    """

    table: ObservationTable | None
    masks: Array

    @classmethod
    def unmasked(cls, actions: int, table: ObservationTable | None = None) -> "Seen":
        """For steps at which each of `actions` actions was always allowed."""
        return cls(table, np.ones((1, actions), bool))

    def validate(self) -> None:
        check_array("masks", self.masks, bool, (None, None))
        check_range("each entry of a mask", self.masks.view(np.uint8), 0, 1)
        require(self.masks.size and self.masks[0].all(), "the first mask must allow every action")
        require(self.masks.any(axis=1).all(), "each mask must allow at least one action")


def distinct_masks(allowed: Array) -> tuple[Array, Array]:
    """Masks as `Seen` keeps them, and the index there of each row of `allowed` [row, action]."""
    actions = allowed.shape[1]
    forbidden = np.packbits(np.vstack([np.zeros((1, actions), bool), ~allowed]), axis=1)
    keys = np.ascontiguousarray(forbidden).view(f"V{forbidden.shape[1]}").ravel()
    _, first, indices = np.unique(keys, return_index=True, return_inverse=True)
    return np.unpackbits(forbidden[first], axis=1, count=actions) == 0, indices[1:].astype(np.int32)
