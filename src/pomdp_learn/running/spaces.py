"""Gymnasium spaces as alphabets."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from gymnasium import spaces

from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.limits import check_limit
from pomdp_learn.data.alphabet import Alphabet


def alphabet_of(space: Any, kind: str, limit: int) -> Alphabet:
    """All the values of a discrete space, or of a plain list. `kind` is for messages."""
    if isinstance(space, Alphabet):
        return space
    if isinstance(space, spaces.Space):
        values, form = _enumerate(space, kind, limit)
        return Alphabet.of(values, form)
    if isinstance(space, str | set) or not hasattr(space, "__len__"):
        raise PomdpError(f"{kind} must be a list of values or a Gymnasium space, not {space!r}")
    check_limit(kind, len(space), limit)
    return Alphabet.of(space)


def _enumerate(space: Any, kind: str, limit: int) -> tuple[Sequence[Any], Any]:
    if isinstance(space, spaces.Discrete):
        check_limit(kind, int(space.n), limit)
        return range(int(space.start), int(space.start) + int(space.n)), None
    if isinstance(space, spaces.MultiDiscrete):
        rows = zip(space.nvec, space.start, strict=True)
        parts: list[Any] = [
            spaces.MultiDiscrete(n, start=low)
            if n.ndim
            else spaces.Discrete(int(n), start=int(low))
            for n, low in rows
        ]
    elif isinstance(space, spaces.Tuple):
        parts = list(space.spaces)
    else:
        raise PomdpError(
            f"the {kind} are a {type(space).__name__} space; only Discrete, MultiDiscrete and "
            "Tuples of them can be learned. Wrap the environment to put values into bins."
        )
    values, forms = zip(*(_enumerate(part, kind, limit) for part in parts), strict=True)
    check_limit(kind, math.prod(map(len, values)), limit)
    form = forms if isinstance(space, spaces.Tuple) else str(space.dtype)
    return list(itertools.product(*values)), form
