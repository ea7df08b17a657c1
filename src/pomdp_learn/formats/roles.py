"""Finds a log's header, and the role that each of its columns plays."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from pomdp_learn.core.errors import PomdpError, unknown

TITLE_LINES = 100

Wanted = dict[str, list[str]]
"""The headers that the user gave for each role."""

_REQUIRED = "observation", "action", "reward"
_ROLES = "episode", "step", *_REQUIRED, "cost", "probability", "terminated", "truncated"
_ALIASES = {
    "episodeid": "episode",
    "obs": "observation",
    "prob": "probability",
    "truncations": "truncated",
    **dict.fromkeys(["done", "dones", "terminals", "terminations"], "terminated"),
    **{f"{role}s": role for role in (*_REQUIRED, "cost")},
}


class Header:
    """The `names` of a table's columns, and the positions of those that play each of the `roles`.

    Raises if a needed column is missing or in doubt. `line` is where a file's header ends.
    """

    def __init__(
        self, source: str, cells: Iterable[Any], wanted: Wanted, line: int = 0, separator: str = ""
    ):
        self.source, self.cells, self.line, self.separator = source, list(cells), line, separator
        self.names = [str(cell).strip() or f"column {at}" for at, cell in enumerate(self.cells, 1)]
        keys = list(map(_key, self.names))
        try:
            self.roles = _assigned(self.names, keys, wanted)
        except PomdpError as error:
            hint = "" if all(self.cells[:1]) or not line else ". The first column has no header"
            raise PomdpError(f"{source}{f', line {line}' if line else ''}: {error}{hint}") from None
        self.used = sorted(set(chain(*self.roles.values())))
        unused = [
            at for at, cell in enumerate(self.cells) if at not in self.used and str(cell).strip()
        ]
        listed = ", ".join(self.names[at] for at in unused[:20])
        self.notes = [f"columns not used: {listed}"] if unused else []
        if {"allowed", "actionmask", "actionmasks"} & {keys[at] for at in unused}:
            self.notes.append("allowed actions are not read, so a policy may take a forbidden one")
        if "reward" in self.roles and _role(keys[self.roles["reward"][0]], keys) == "cost":
            self.notes.append("the cost was given as the reward, so it is maximised: use cost=NAME")
        if not (0 in self.used or 0 in unused or "episode" in self.roles):
            self.notes.append(
                "the first column has no header, and was not used; "
                "if it holds the episode, give --column 'episode=column 1'"
            )


def find_header(source: str, rows: Iterable[tuple[int, str, list[Any]]], wanted: Wanted) -> Header:
    """The first of some `rows` (line, separator, cells) that names the needed columns."""
    expected = {*_ROLES, *_ALIASES, *map(_key, chain(*wanted.values()))}
    nearest, complaint = (0, 0), PomdpError(f"{source}: the file is empty, or has no header")
    for line, separator, cells in rows:
        try:
            return Header(source, cells, wanted, line, separator)
        except PomdpError as error:
            likeness = len(expected & set(map(_key, cells))), sum(cell != "" for cell in cells)
            if likeness > nearest:
                nearest, complaint = likeness, error
    raise complaint


def wanted_columns(columns: Mapping[str, str | Sequence[str]] | None) -> Wanted:
    wanted = {}
    for role, names in (columns or {}).items():
        if _key(role) not in _ROLES:
            raise unknown("column role", role, _ROLES)
        listed = wanted[_key(role)] = [names] if isinstance(names, str) else list(names)
        if len(listed) != 1 and (_key(role) != "observation" or not listed):
            raise PomdpError(f"the {role} must be one column")
    if "reward" in wanted and "cost" in wanted:
        raise PomdpError("name a reward or a cost, not both; to use both, subtract the cost first")
    return wanted


def _assigned(names: list[str], keys: list[str], wanted: Wanted) -> dict[str, list[int]]:
    def only(name: str, found: list[int]) -> int:
        if len(found) > 1:
            twins = " and ".join(repr(names[at]) for at in found)
            raise PomdpError(f"the columns {twins} could both be {name!r}; rename one")
        if not found:
            raise unknown("column", name, names)
        return found[0]

    def named(name: str) -> list[int]:
        exact = [at for at, header in enumerate(names) if header == name]
        return exact or [at for at, key in enumerate(keys) if key == _key(name)]

    roles = {role: [only(name, named(name)) for name in given] for role, given in wanted.items()}
    free = [at for at in range(len(keys)) if not any(at in taken for taken in roles.values())]
    for role in _ROLES:
        found = [at for at in free if keys[at] == role]
        found = found or [at for at in free if _role(keys[at], keys) == role]
        has_payoff = role in ("reward", "cost") and ("reward" in roles or "cost" in roles)
        if found and role not in roles and not has_payoff:
            roles[role] = [only(role, found)]
    for role in _REQUIRED:
        if role not in roles and not (role == "reward" and "cost" in roles):
            raise PomdpError(
                f"there is no {role} column among {', '.join(map(repr, names[:20]))}; name it with "
                f"--column {role}=NAME{' or cost=NAME' * (role == 'reward')} (in Python, columns=)"
            )
    return roles


def _role(key: str, keys: list[str]) -> str:
    """`timeouts` is a flag only beside d3rlpy's `terminals`: elsewhere it may be a count."""
    return "truncated" if key == "timeouts" and "terminals" in keys else _ALIASES.get(key, key)


def _key(name: Any) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())
