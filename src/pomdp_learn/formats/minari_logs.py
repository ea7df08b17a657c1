"""Minari data sets, which know more than a table: their spaces, and each last observation."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from pomdp_learn.core import limits
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.extras import optional_module
from pomdp_learn.data.alphabet import Alphabet, plain
from pomdp_learn.data.experience import Log


def is_minari(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return hasattr(source, "iterate_episodes")
    return str(source).startswith("minari:") or (_folder(source) / "metadata.json").is_file()


def read_minari(source: Any, read: Callable[[Any], Log]) -> Log:
    """`read` makes a log from a dict of columns."""
    dataset = source if hasattr(source, "iterate_episodes") else _opened(str(source))
    limits.check_limit("rows in the Minari data set", dataset.total_steps, limits.LOG_ROWS)
    roles = "episode", "observation", "action", "reward", "terminated", "truncated"
    columns: dict[str, list[Any]] = {role: [] for role in roles}
    after: list[Any] = []  # [step] the observation that followed
    unread: dict[str, None] = {}
    for number, episode in enumerate(dataset.iterate_episodes()):
        seen, taken = _cells(episode.observations), _cells(episode.actions)
        outcomes = episode.rewards, episode.terminations, episode.truncations
        parts = [number] * len(taken), seen[:-1], taken, *(part.tolist() for part in outcomes)
        for column, part in zip(columns.values(), parts, strict=True):
            column.extend(part)
        after.extend(seen[1:])
        unread |= {key: None for key in episode.infos or () if key == "action_mask"}
    log = read(columns | unread)
    shown = [*log.observations.values, *after]
    observations = _alphabet(dataset.observation_space, shown, limits.OBSERVATIONS)
    actions = _alphabet(dataset.action_space, log.actions.values, limits.ACTIONS)
    log = log.relabelled(actions, observations)
    log.steps["next_observation"] = list(map(observations.find, after))
    return log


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


def _cells(buffer: Any) -> list[Any]:
    if isinstance(buffer, tuple):
        return list(zip(*map(_cells, buffer), strict=True))
    if isinstance(buffer, dict) or np.asarray(buffer).dtype.kind == "f":
        raise PomdpError("the Minari data set's actions and observations must be discrete")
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
