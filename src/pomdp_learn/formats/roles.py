"""Finds a log's header, and the role that each of its columns plays."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

from pomdp_learn.core import limits
from pomdp_learn.core.errors import LimitError, PomdpError, unknown

TITLE_LINES = 100
NUMBER, LABEL = "number", "label"

_REQUIRED = "observation", "action", "reward"
_ROLES = (
    "episode",
    "step",
    *_REQUIRED,
    "cost",
    "probability",
    "terminated",
    "truncated",
    "allowed",
    "group",
)
_MOST_UNREAD = 32
_SEVERAL = "observation", NUMBER, LABEL, "allowed"
_ALIASES = {
    "episodeid": "episode",
    "obs": "observation",
    **dict.fromkeys(["prob", "propensity", "propensityscore", "pscore"], "probability"),
    **dict.fromkeys(["actionprob", "actionprobability"], "probability"),
    "truncations": "truncated",
    "decisiongroup": "group",
    "group": "",  # under that header it is more often an observation, such as an age group
    **dict.fromkeys(["done", "dones", "terminals", "terminations"], "terminated"),
    **dict.fromkeys(["actionmask", "actionmasks"], "allowed"),
    **{f"{word}actions": "allowed" for word in ("allowed", "available", "legal", "valid")},
    **{f"{role}s": role for role in (*_REQUIRED, "cost")},
}
_TAGGED = re.compile(rf"(observation|{NUMBER}|{LABEL}):(\S.*)", re.DOTALL)


@dataclass(frozen=True)
class Wanted:
    """What is asked of a table.

    given: for each role, the headers or patterns that the user gave.
    usual: for each other role, lists of headers. The first list that is all there is taken.
    labels: the names of observation columns that are known to hold labels; None if all do.
    optional: the roles that may be absent, of those that a log needs.
    everything: whether to keep the columns that play no role.
    unread: whether to keep some of those, to look for groups in.
    """

    given: dict[str, list[str]]
    usual: dict[str, list[list[str]]] = field(default_factory=dict)
    labels: frozenset[str] | None = frozenset()
    optional: tuple[str, ...] = ()
    everything: bool = False
    unread: bool = False


class Header:
    """The `names` of a table's columns, and the positions of those that play each of the `roles`.

    `kinds` has NUMBER or LABEL for the positions that were said to be either. Raises if a needed
    column is missing or in doubt. `line` is where a file's header ends.
    """

    def __init__(
        self, source: str, cells: Iterable[Any], wanted: Wanted, line: int = 0, separator: str = ""
    ):
        self.source, self.cells, self.line, self.separator = source, list(cells), line, separator
        self.wanted, self.notes = wanted, list[str]()
        headers = [str(cell).strip() or f"column {at}" for at, cell in enumerate(self.cells, 1)]
        tagged = {at: tag for at, header in enumerate(headers) if (tag := _TAGGED.match(header))}
        self._headers, self._tags = headers, {at: tag[1] for at, tag in tagged.items()}
        self.names = [tagged[at][2] if at in tagged else name for at, name in enumerate(headers)]
        self._keys, self._by_key = list(map(header_key, headers)), dict[str, list[int]]()
        for at, key in [
            *enumerate(self._keys),
            *((at, header_key(self.names[at])) for at in tagged),
        ]:
            self._by_key.setdefault(key, []).append(at)
        self.roles: dict[str, list[int]] = {}
        self.kinds = {at: tag for at, tag in self._tags.items() if tag != "observation"}
        try:
            self._assign()
        except PomdpError as error:
            hint = "" if all(self.cells[:1]) or not line else ". The first column has no header"
            where = f"{source}, line {line}" if line else source
            raise type(error)(f"{where}: {error}{hint}") from None
        playing = set(chain(*self.roles.values()))
        spare = [
            at for at in range(len(headers)) if at not in playing and str(self.cells[at]).strip()
        ]
        self.unread = spare[: _MOST_UNREAD * wanted.unread]
        self.used = (
            list(range(len(headers))) if wanted.everything else sorted({*playing, *self.unread})
        )
        self._take_notes(playing)

    def _assign(self) -> None:
        given, roles = self.wanted.given, self.roles
        for role in given.keys() - _SEVERAL:
            roles[role] = [self._only(given[role][0], self._found(given[role][0]))]
        # A column that is named outright is not taken for the role that its header suggests.
        named = (self._named(name) for role in _SEVERAL for name in given.get(role, ()))
        taken = set(chain(*roles.values(), *named))
        for role in _ROLES:
            has_payoff = role in ("reward", "cost") and {"reward", "cost"} & roles.keys()
            if role not in given and not has_payoff and (found := self._usual(role, taken)):
                roles[role] = found
        taken |= set(chain(*roles.values()))
        for role in _ROLES:
            has_payoff = role in ("reward", "cost") and {"reward", "cost"} & roles.keys()
            if role in given or role in roles or has_payoff:
                continue
            free = [at for at in range(len(self.names)) if at not in taken]
            found = [at for at in free if self._keys[at] == role != "group"]
            found = found or [at for at in free if self._role(at) == role]
            if role == "observation" and (tagged := [at for at in free if at in self._tags]):
                roles[role] = tagged
            elif found:
                roles[role] = [self._only(role, found)]
        for role in ("allowed", "observation"):
            if role in given:
                roles[role] = self._several(given[role])
        self._assign_kinds()
        for role in _REQUIRED:
            is_met = role in roles or (role == "reward" and "cost" in roles)
            if not is_met and role not in self.wanted.optional:
                raise self._absent(role)
        check_width(len(roles["observation"]))

    def _assign_kinds(self) -> None:
        """A pattern picks among the observation's columns. Anything else joins them."""
        said: dict[int, str] = {}
        for kind in (NUMBER, LABEL):
            for name in self.wanted.given.get(kind, ()):
                observed = self.roles.setdefault("observation", [])
                found = [at for at in self._found(name) if at in observed] or self._several([name])
                observed += [at for at in found if at not in observed]
                for at in found:
                    if said.setdefault(at, kind) != kind:
                        raise PomdpError(f"{self.names[at]!r} cannot be both a number and a label")
        self.kinds |= said

    def _usual(self, role: str, taken: set[int]) -> list[int]:
        for names in self.wanted.usual.get(role, ()):
            found = [self._named(name) for name in names]
            if role == "observation":  # `observation:step` is the one meant, beside `step`
                found = [[at for at in each if at in self._tags] or each for each in found]
            if all(len(each) == 1 and each[0] not in taken for each in found):
                chosen = [each[0] for each in found]
                if role == "observation" and chosen[0] in self._tags:  # the table lists them all
                    chosen += [at for at in self._tags if at not in chosen and at not in taken]
                return chosen
        return []

    def _several(self, names: list[str]) -> list[int]:
        """The columns with these names, and those that fit a pattern and have no other part."""
        playing, found = set(chain(*self.roles.values())), []
        for name in names:
            if named := self._named(name):
                found.append(self._only(name, [at for at in named if at in self._tags] or named))
            elif "," in name:
                found += self._several([part.strip() for part in name.split(",")])
            elif free := [at for at in self._found(name) if self._is_spare(at, playing)]:
                found += free
            else:
                raise unknown("column", name, self.names)
        return list(dict.fromkeys(found))

    def _is_spare(self, at: int, playing: set[int]) -> bool:
        has_header = str(self.cells[at]).strip() and not self.names[at].startswith("Unnamed: ")
        return bool(has_header) and at not in playing and self._role(at) not in ("reward", "cost")

    def _named(self, name: str) -> list[int]:
        alike = self._by_key.get(header_key(name), [])
        exact = [at for at in alike if name == self._headers[at]]
        if exact and not any(at in self._tags for at in alike):
            return exact
        exact += [at for at in alike if name == self.names[at] and at not in exact]
        return exact or ([] if re.search(r"[*?]", name) else alike)

    def _found(self, name: str) -> list[int]:
        """The columns with this name, or else those that fit it. Brackets stand for themselves."""
        if named := self._named(name):
            return [at for at in named if at not in self._tags] or named
        pattern = name.replace("[", "[[]").casefold()
        return [
            at
            for at, spellings in enumerate(zip(self._headers, self.names, strict=True))
            if any(fnmatchcase(spelling.casefold(), pattern) for spelling in spellings)
        ]

    def _only(self, name: str, found: list[int]) -> int:
        if len(found) > 1:
            twins = " and ".join(repr(self.names[at]) for at in found[:20])
            raise PomdpError(f"the columns {twins} could both be {name!r}; rename one")
        if not found:
            raise unknown("column", name, self.names)
        return found[0]

    def _role(self, at: int) -> str:
        """`timeouts` is a flag only beside d3rlpy's `terminals`: elsewhere it may be a count."""
        key = self._keys[at]
        is_flag = key == "timeouts" and "terminals" in self._by_key
        return "truncated" if is_flag else _ALIASES.get(key, key)

    def _absent(self, role: str) -> PomdpError:
        usual = self.wanted.usual.get(role) or self.wanted.usual.get("cost" * (role == "reward"))
        lacking = [name for name in (usual or [[]])[-1] if not self._named(name)]
        what = f"{role} column" + "".join(f" {name!r}" for name in lacking[:1])
        others = {"reward": " or cost=NAME", "observation": " or a pattern such as 'sensor*'"}
        return PomdpError(
            f"there is no {what} among {', '.join(map(repr, self.names[:20]))}; name it with "
            f"--column {role}=NAME{others.get(role, '')} (in Python, columns=)"
        )

    def _take_notes(self, playing: set[int]) -> None:
        names, roles, notes = self.names, self.roles, self.notes
        unused = [
            at for at, cell in enumerate(self.cells) if at not in playing and str(cell).strip()
        ]
        if self._tags.keys() & playing:  # `write_log` gives their joint label too
            unused = [at for at in unused if names[at] != "observation"]
        if unused:
            notes.append(f"columns not used: {', '.join(names[at] for at in unused[:20])}")
        masks = [at for at in unused if re.match("allowed|actionmask|masks?$", self._keys[at])]
        if masks and "allowed" not in roles:
            notes.append(
                f"if columns such as {names[masks[0]]!r} say which actions were allowed, name them "
                "with --column allowed=PATTERN, or a policy may take a forbidden one"
            )
        for at in [at for at in roles["observation"] if self._keys[at].startswith("next")][:1]:
            notes.append(f"{names[at]!r} is read as an observation: was it known before acting?")
        if "reward" in roles and self._role(roles["reward"][0]) == "cost":
            notes.append("the cost was given as the reward, so it is maximised: use cost=NAME")
        if not (0 in playing or str(self.cells[0]).strip() or "episode" in roles):
            notes.append(
                "the first column has no header, and was not used; "
                "if it holds the episode, give --column 'episode=column 1'"
            )


def find_header(source: str, rows: Iterable[tuple[int, str, list[Any]]], wanted: Wanted) -> Header:
    """The first of some `rows` (line, separator, cells) that names the needed columns."""
    asked = chain(*wanted.given.values(), *chain(*wanted.usual.values()))
    expected = {*_ROLES, *_ALIASES, *map(header_key, asked)}
    nearest, complaint = (0, 0), PomdpError(f"{source}: the file is empty, or has no header")
    for line, separator, cells in rows:
        try:
            return Header(source, cells, wanted, line, separator)
        except LimitError:
            raise
        except PomdpError as error:
            likeness = (
                len(expected & set(map(header_key, cells))),
                sum(cell != "" for cell in cells),
            )
            if likeness > nearest:
                nearest, complaint = likeness, error
    raise complaint


def given_columns(columns: Mapping[str, str | Sequence[str]] | None) -> dict[str, list[str]]:
    """A user's `columns`, checked, with a list for each role."""
    given = {}
    for role, names in (columns or {}).items():
        if header_key(role) not in (*_ROLES, NUMBER, LABEL):
            raise unknown("column role", role, (*_ROLES, NUMBER, LABEL))
        is_one = isinstance(names, str) or not isinstance(names, Iterable)
        listed = given[header_key(role)] = [str(names)] if is_one else list(map(str, names))
        if len(listed) != 1 and (header_key(role) not in _SEVERAL or not listed):
            raise PomdpError(f"the {role} must be one column")
    if "reward" in given and "cost" in given:
        raise PomdpError("name a reward or a cost, not both; to use both, subtract the cost first")
    return given


def is_observation_header(name: str) -> bool:
    """Whether a header is only the role's name, and says nothing of what the column holds."""
    return _ALIASES.get(header_key(name), header_key(name)) == "observation"


def check_width(columns: int) -> None:
    if columns > limits.ROW_CELLS:
        raise LimitError(
            f"too many observation columns: {columns:,}, and the limit is {limits.ROW_CELLS:,}. "
            "Name fewer, or first reduce them to a few features, as an image would need"
        )


def header_key(name: Any) -> str:
    """A header without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())
