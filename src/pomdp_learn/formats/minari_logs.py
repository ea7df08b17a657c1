"""Minari data sets, which know more than a table: their spaces, and each last observation."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from pomdp_learn.core import limits
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.extras import optional_module
from pomdp_learn.data.alphabet import Alphabet, plain
from pomdp_learn.data.experience import Log
from pomdp_learn.data.rows import KeyPath, cell_names
from pomdp_learn.formats.roles import LABEL, NUMBER, check_width


def is_minari(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return hasattr(source, "iterate_episodes")
    return str(source).startswith("minari:") or (_folder(source) / "metadata.json").is_file()


def read_minari(source: Any, read: Callable[[Any], Log]) -> Log:
    """`read` makes a log from a dict of columns, where a last row may be only an observation."""
    dataset = source if hasattr(source, "iterate_episodes") else _opened(str(source))
    limits.check_limit("rows in the Minari data set", dataset.total_steps, limits.LOG_ROWS)
    space = dataset.observation_space
    check_width(sum(math.prod(part.shape or ()) for _, part, _ in _parts(space, None)))
    columns: dict[str, list[Any]] = {}
    for number, episode in enumerate(dataset.iterate_episodes()):
        taken = [*_actions(episode.actions), None]
        found = {
            "episode": np.full(len(taken), number),
            "action": taken,
            "reward": np.r_[episode.rewards, np.nan],
            "terminated": np.r_[np.zeros(len(taken) - 1, bool), episode.terminations[-1:].any()],
            **dict(_observations(space, episode.observations)),
        }
        if (masks := (episode.infos or {}).get("action_mask")) is not None:
            found["allowed"] = list(map(plain, [*masks, masks[-1]][: len(taken)]))
        for header, cells in found.items():
            columns.setdefault(header, []).append(cells)
    log = read({header: _end_to_end(parts) for header, parts in columns.items()})
    log = replace(log, source_rows=None, skipped_rows=0, reading={})
    log = log.with_actions(_alphabet(dataset.action_space, log.actions.values, limits.ACTIONS))
    if isinstance(space, spaces.Discrete) and log.columns is None:
        labels = _alphabet(space, log.observations.values, limits.OBSERVATIONS)
        return log.relabelled(log.actions, labels)
    return log


def _parts(space: Any, buffer: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any, Any]]:
    """The path, the space and the buffer of each array or value in an observation."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield path, space, buffer
        return
    for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        yield from _parts(part, None if buffer is None else buffer[key], (*path, key))


def _observations(space: Any, buffer: Any) -> Iterator[tuple[str, Any]]:
    """Each column's cells, under a header that says what they are."""
    for path, part, cells in _parts(space, buffer):
        kind = NUMBER if isinstance(part, spaces.Box) else LABEL
        flat = np.asarray(cells).reshape(len(cells), -1).T
        for (name, _), column in zip(cell_names(path, part.shape or ()), flat, strict=True):
            yield f"{kind}:{name}", column


def _end_to_end(parts: list[Any]) -> Any:
    return list(chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)


def _folder(source: Any) -> Path:
    return Path(source, "data") if Path(source, "data").is_dir() else Path(source)


def _opened(name: str) -> Any:
    minari = optional_module("minari", "minari")
    try:
        if name.startswith("minari:"):
            return minari.load_dataset(name.removeprefix("minari:"))
        return minari.MinariDataset(_folder(name))
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise PomdpError(f"{name}: not a Minari data set on this machine ({error})") from None


def _actions(buffer: Any) -> list[Any]:
    if isinstance(buffer, tuple):
        return list(zip(*map(_actions, buffer), strict=True))
    if isinstance(buffer, dict) or np.asarray(buffer).dtype.kind == "f":
        raise PomdpError(
            "the Minari data set's actions are continuous, and only a finite list of actions can "
            "be learned: put them into a few bins, and give the result as a table"
        )
    return list(plain(buffer))


def _alphabet(space: Any, found: Iterable[Any], limit: int) -> Alphabet:
    """All of a Discrete space. Of a product of spaces, only the values that occur."""
    if isinstance(space, spaces.Discrete) and space.n <= limit:
        return Alphabet.of(range(int(space.start), int(space.start) + int(space.n)))
    return Alphabet.of(dict.fromkeys(found), _form(space), open_ended=True)


def _form(space: Any) -> Any:
    if isinstance(space, spaces.Tuple):
        return tuple(map(_form, space.spaces))
    return str(space.dtype) if space.shape else None
