"""Gymnasium spaces as alphabets, or as the columns of a row."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from pomdp_learn.core import limits
from pomdp_learn.core.errors import LimitError, PomdpError, unknown
from pomdp_learn.core.limits import check_limit
from pomdp_learn.data.alphabet import Alphabet, unused_name
from pomdp_learn.data.columns import Column, Observed
from pomdp_learn.data.rows import KeyPath, cell_names

_MOST_LISTED = 1000  # a column with more labels than this gathers them as they occur
_UNLISTED = Alphabet.of([""], open_ended=True)  # an empty cell is missing, so this never occurs
_IRREGULAR = spaces.Graph, spaces.Sequence, spaces.OneOf


def actions_of(space: Any) -> Alphabet:
    """Every action of a discrete space, or of a plain list."""
    if isinstance(space, spaces.Space) and _count(space) is None:
        raise PomdpError(
            f"the actions are a {type(space).__name__} space, and only a finite list of actions "
            "can be learned: Discrete, MultiDiscrete, MultiBinary or a Tuple of them. Choose a "
            "few actions, and map a Discrete space to them with a gymnasium.ActionWrapper"
        )
    return _alphabet(space, "actions", limits.ACTIONS)


def listed_count(space: Any) -> int | None:
    """How many observations a space has, if they are few enough for each to have a label."""
    count = _count(space)
    return count if count and count <= limits.OBSERVATIONS else None


def observed_in(space: Any, prefer_labels: bool = False) -> Observed:
    """Labels for a list or a Discrete space, and columns for any other space or for a dict.

    With `prefer_labels`, a small product of discrete spaces has a label for each combination.
    """
    if isinstance(space, spaces.Space):
        if not (listed_count(space) and (prefer_labels or isinstance(space, spaces.Discrete))):
            return _columns(space)
    elif isinstance(space, Mapping):
        if len(space) > limits.ROW_CELLS:
            raise LimitError(
                f"too many columns: {len(space):,}, and the limit is {limits.ROW_CELLS:,}. Name "
                "fewer, or first reduce them to a few features"
            )
        if not space or not all(isinstance(name, str) for name in space):
            raise PomdpError("a dict of observations needs at least one column, named by text")
        return tuple(Column(name, _declared(name, kind)) for name, kind in space.items())
    return _alphabet(space, "observations", limits.OBSERVATIONS)


def renamed(own: Any, names: Sequence[str], kind: str) -> Any:
    """An alphabet or columns, with a user's `names` in order. `kind` is for messages."""
    if isinstance(names, str) or not hasattr(names, "__len__"):
        raise PomdpError(f"{kind}_names must be a list of names, not {names!r}")
    if not all(isinstance(name, str) and name for name in names):
        raise PomdpError(f"each of {kind}_names must be text, and not empty")
    listed, what = tuple(map(str, names)), f"{kind}s" if isinstance(own, Alphabet) else "columns"
    if len(listed) != len(own):
        raise PomdpError(f"{kind}_names has {len(listed)} names, and there are {len(own)} {what}")
    if isinstance(own, Alphabet):
        return replace(own, names=listed)
    Alphabet.of(listed)  # refuses a repeat
    return tuple(replace(column, name=name) for column, name in zip(own, listed, strict=True))


def _declared(name: str, kind: Any) -> Alphabet | None:
    if not isinstance(kind, str):
        return _alphabet(kind, f"labels of the column {name!r}", limits.OBSERVATIONS)
    if kind not in ("number", "label"):
        raise unknown(
            f"kind of the column {name!r},", kind, ["number", "label", "a list of labels"]
        )
    return _UNLISTED if kind == "label" else None


def _alphabet(space: Any, kind: str, limit: int) -> Alphabet:
    if isinstance(space, Alphabet):
        return space
    if isinstance(space, spaces.Space) and (count := _count(space)) is not None:
        check_limit(kind, count, limit)
        return Alphabet.of(*_enumerate(space))
    if isinstance(space, str | set | spaces.Space) or not hasattr(space, "__len__"):
        raise PomdpError(f"{kind} must be a list of values or a Gymnasium space, not {space!r}")
    check_limit(kind, len(space), limit)
    return Alphabet.of(space)


def _count(space: Any) -> int | None:
    """How many values a discrete space has, up to UNLIMITED, or None for any other space."""
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiBinary):
        return 2 ** min(math.prod(space.shape), 62)
    if isinstance(space, spaces.MultiDiscrete):
        return min(math.prod(space.nvec[space.nvec > 1][:62].tolist()), limits.UNLIMITED)
    if isinstance(space, spaces.Tuple):
        counts = [_count(part) or 0 for part in space.spaces]
        return min(math.prod(counts), limits.UNLIMITED) or None
    return None


def _enumerate(space: Any) -> tuple[Sequence[Any], Any]:
    if isinstance(space, spaces.Discrete):
        return range(int(space.start), int(space.start) + int(space.n)), None
    if isinstance(space, spaces.MultiBinary):
        return _enumerate(spaces.MultiDiscrete(np.full(space.shape, 2), np.int8))
    if isinstance(space, spaces.MultiDiscrete):
        rows = zip(space.nvec, space.start, strict=True)
        parts: list[Any] = [
            spaces.MultiDiscrete(n, start=low)
            if n.ndim
            else spaces.Discrete(int(n), start=int(low))
            for n, low in rows
        ]
    else:
        parts = list(space.spaces)
    values, forms = zip(*map(_enumerate, parts), strict=True)
    form = forms if isinstance(space, spaces.Tuple) else str(space.dtype)
    return list(itertools.product(*values)), form


def _columns(space: Any) -> tuple[Column, ...]:
    parts = list(_parts(space, ()))
    cells = sum(math.prod(part.shape or ()) for _, part in parts)
    if cells > limits.ROW_CELLS:
        raise LimitError(
            f"an observation has {cells:,} cells, and the limit is {limits.ROW_CELLS:,}. Images "
            "and rows as wide cannot be learned from: wrap the environment, as with gymnasium."
            "wrappers.TransformObservation, so that it gives a few measurements instead"
        )
    if not cells:
        raise PomdpError("the observation space is empty")
    columns: dict[str, Column] = {}
    for path, part in parts:
        names = cell_names(path, part.shape or ())
        for (name, place), labels in zip(names, _labels(part), strict=False):
            name = unused_name(name, columns) if name in columns else name
            columns[name] = Column(name, labels, place)
    return tuple(columns.values())


def _parts(space: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from _parts(part, (*path, str(key)))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from _parts(part, (*path, index))
    elif isinstance(space, _IRREGULAR):
        raise PomdpError(
            f"the observations include a {type(space).__name__} space, which has no fixed columns: "
            "wrap the environment so that it gives a Box, a Dict or a Tuple"
        )
    else:
        yield path, space


def _labels(space: Any) -> Iterator[Alphabet | None]:
    """Those of each cell. A space of any other kind, such as Text, holds labels of its own."""
    if isinstance(space, spaces.Box):
        return itertools.repeat(None)
    if isinstance(space, spaces.MultiBinary):
        return itertools.repeat(_numbered(0, 2))
    if isinstance(space, spaces.MultiDiscrete):
        return map(_numbered, space.start.ravel().tolist(), space.nvec.ravel().tolist())
    if isinstance(space, spaces.Discrete):
        return itertools.repeat(_numbered(int(space.start), int(space.n)))
    return itertools.repeat(_UNLISTED)


@functools.lru_cache(maxsize=256)
def _numbered(start: int, count: int) -> Alphabet:
    if count > _MOST_LISTED:
        return Alphabet.of([start], open_ended=True)
    return Alphabet.of(range(start, start + count))
