"""A log's columns, whatever they were read from, and which role each plays."""

import itertools
import os
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, unknown

REQUIRED = "observation", "action", "reward"
ROLES = "episode", "step", *REQUIRED, "cost", "probability", "terminated", "truncated"
_ALIASES = {
    "episodeid": "episode",
    "costs": "cost",
    "obs": "observation",
    "prob": "probability",
    "done": "terminated",
    "terminations": "terminated",
    "truncations": "truncated",
    **{f"{role}s": role for role in REQUIRED},
}

Columns = Mapping[str, str | Sequence[str]]
"""A role's column, for those whose headers are not the role's name."""


class Column:
    """Cells as codes into their distinct values, so that each value is interpreted only once."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._code_of: dict[Any, int] = defaultdict(itertools.count().__next__)
        self._codes = array("i")

    def extend(self, cells: Iterable[Any]) -> None:
        self._codes.extend(map(self._code_of.__getitem__, cells))

    @property
    def values(self) -> list[Any]:
        return list(self._code_of)

    @property
    def codes(self) -> Array:
        return np.array(self._codes, np.int32)


@dataclass
class Table:
    """`place` names a row, given its index. `separator` is that of a delimited file."""

    source: str
    columns: dict[str, list[Column]]
    place: Callable[[int], str]
    separator: str | None = None
    notes: list[str] = field(default_factory=list)

    def error(self, row: int, column: Column, cause: str) -> PomdpError:
        return PomdpError(f"{self.source}, {self.place(row)}, column {column.name!r}: {cause}")

    def value_error(self, column: Column, code: int, cause: str) -> PomdpError:
        return self.error(int(np.argmax(column.codes == code)), column, cause)

    def convert(self, column: Column, parse: Callable[[Any], Any]) -> list[Any]:
        """Each distinct value, parsed. `parse` raises ValueError with the cause."""
        parsed = []
        for code, value in enumerate(column.values):
            try:
                parsed.append(parse(value))
            except ValueError as error:
                raise self.value_error(column, code, str(error)) from None
        return parsed


def file_names(source: Any) -> str | list[str] | None:
    """The path or paths that a log was given as, or None for one in memory."""
    if isinstance(source, str | os.PathLike):
        return str(source)
    several = isinstance(source, list | tuple) and len(source) > 0
    if several and all(isinstance(part, str | os.PathLike) for part in source):
        return [str(part) for part in source]
    return None


def header_key(name: Any) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())


def wanted_columns(columns: Columns | None) -> dict[str, list[str]]:
    wanted = {}
    for role, names in (columns or {}).items():
        if header_key(role) not in ROLES:
            raise unknown("column role", role, ROLES)
        listed = wanted[header_key(role)] = [names] if isinstance(names, str) else list(names)
        if len(listed) != 1 and (header_key(role) != "observation" or not listed):
            raise PomdpError(f"the {role} must be one column")
    return wanted


def assign_roles(headers: Sequence[Any], wanted: dict[str, list[str]]) -> dict[str, list[int]]:
    """The positions of each role's columns. Raises if a needed one is missing or in doubt."""
    keys, shown = [header_key(name) for name in headers], [str(name).strip() for name in headers]

    def only(name: str, found: list[int]) -> int:
        if len(found) > 1:
            twins = " and ".join(repr(shown[at]) for at in found)
            raise PomdpError(f"the columns {twins} could both be {name!r}; rename one")
        if not found:
            raise unknown("column", name, shown)
        return found[0]

    def named(name: str) -> list[int]:
        exact = [at for at, header in enumerate(shown) if header == name]
        return exact or [at for at, key in enumerate(keys) if key == header_key(name)]

    roles = {role: [only(name, named(name)) for name in names] for role, names in wanted.items()}
    free = [at for at in range(len(keys)) if not any(at in taken for taken in roles.values())]
    for role in sorted(ROLES, key=lambda role: role == "reward"):
        if role in ("reward", "cost") and {"reward", "cost"} & set(wanted):
            continue
        found = [at for at in free if keys[at] == role] or [
            at for at in free if _ALIASES.get(keys[at]) == role
        ]
        if role not in roles and found:
            roles[role] = [only(role, found)]
        elif role not in roles and role in REQUIRED and (role != "reward" or "cost" not in roles):
            raise PomdpError(
                f"there is no {role} column among {', '.join(map(repr, shown[:20]))}; "
                f"name it with --column {role}=NAME (in Python, columns=)"
            )
    if "reward" in roles:
        roles.pop("cost", None)
    return roles


def ignored_note(headers: Sequence[Any], roles: dict[str, list[int]]) -> list[str]:
    used = {at for positions in roles.values() for at in positions}
    ignored = [str(name) for at, name in enumerate(headers) if at not in used and str(name).strip()]
    return [f"columns not used: {', '.join(ignored[:20])}"] if ignored else []
