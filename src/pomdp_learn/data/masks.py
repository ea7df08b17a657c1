"""Reading which actions are allowed, as an environment or a caller gives it."""

from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import Alphabet


def allowed_actions(mask: Any, actions: Alphabet) -> Array:
    """[action]: whether each is allowed. At least one is.

    `mask` is a boolean or a 0 or 1 for each action, a list of names, or a set of names or values.
    For MultiDiscrete actions it may have a flag for each value of each part instead, in one array
    as sb3-contrib has them or in one array a part as Gymnasium does. Two parts of two values have
    four flags either way, and those are read by part.
    """
    if isinstance(mask, set | frozenset) or _is_names(mask):
        allowed = np.zeros(len(actions), bool)
        allowed[[actions.index(action, "allowed action") for action in mask]] = True
    else:
        allowed = _from_flags(_flags(mask), actions)
    return not_empty(allowed)


def not_empty(allowed: Array) -> Array:
    if not allowed.any():
        raise PomdpError("the mask allows no action, at a step that needs one")
    return allowed


def _is_names(mask: Any) -> bool:
    if isinstance(mask, np.ndarray):
        return mask.ndim == 1 and mask.dtype.kind in "UO" and _is_names(mask.tolist())
    return isinstance(mask, list | tuple) and all(isinstance(item, str) for item in mask)


def _flags(mask: Any) -> Array:
    try:
        numbers = np.hstack(mask) if isinstance(mask, tuple) else np.asarray(mask)
    except ValueError:
        numbers = np.array(None)
    if numbers.ndim == 1 and numbers.dtype.kind in "biuf":
        flags = numbers != 0
        if (flags == numbers).all():
            return flags
    raise PomdpError(
        "a mask must have true or false (or 1 or 0) for each action, or be a list of the allowed "
        f"actions' names, not {mask!r}"
    )


def _from_flags(flags: Array, actions: Alphabet) -> Array:
    if actions.form is not None and len(flags) == actions.part_values.max() + 1:
        return np.logical_and.reduce(flags[actions.part_values], axis=1)
    if len(flags) != len(actions):
        raise PomdpError(
            f"the mask has {len(flags)} entries, and there are {len(actions)} actions: give a flag "
            "for each action, or else the allowed ones as a set"
        )
    return flags
