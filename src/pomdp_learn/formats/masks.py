"""Reads which actions were allowed: their names, a mask of 0 and 1, or a flag for each."""

import json
import os
import re
from contextlib import suppress
from itertools import chain, product
from typing import Any

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet, name_of, plain
from pomdp_learn.data.seen import distinct_masks
from pomdp_learn.formats import cells
from pomdp_learn.formats.spreadsheets import unguarded
from pomdp_learn.formats.table import CodedColumn

_ENCLOSED = re.compile(r"(?s)(?:c|array|set|frozenset)?[\[({]+(.*?)(?:, dtype=[\w<]+)?[\])}]+")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_BITS = {"0": False, "1": True, "0.": False, "1.": True, "false": False, "true": True}


def read_masks(
    columns: list[CodedColumn],
    logged: list[Any],
    taken: Array,
    known: Alphabet | None,
    label_case: str | None,
    advising: bool,
) -> tuple[list[Any], Array, Array]:
    """All the actions, the masks [mask, action] as `Seen` keeps them, and each row's mask.

    The actions are those `logged`, then any that were only allowed. `taken` [row] indexes `logged`,
    or is UNKNOWN where no action has been taken yet. `known` are a policy's or a problem's actions.
    Unless `advising`, such a row is an episode's last observation, and may allow nothing.
    """
    key = name_of if label_case == "keep" else cells.gist
    column = columns[0].listed()
    if len(columns) > 1:
        named = _flag_names(columns, logged, known)
        allowed, codes = np.stack(list(map(cells.flags, columns)), axis=1), np.arange(len(taken))
    else:
        named, allowed = _listed(column, logged, taken, known)
        codes = column.codes
    index = {key(action): at for at, action in enumerate(logged)}
    actions, numbered = list(logged), all(isinstance(action, int) for action in logged)
    for action in named:
        if index.setdefault(key(action), len(actions)) == len(actions):
            is_number = numbered and re.fullmatch(r"-?[0-9]+", str(action))
            actions.append(int(action) if is_number else action)
    limits.check_limit("actions", len(actions), limits.ACTIONS)
    table = np.zeros((len(allowed), len(actions)), bool)
    for action, flags in zip(named, allowed.T, strict=True):
        table[:, index[key(action)]] |= flags
    empty = table.sum(axis=1) == 0
    for row in np.flatnonzero(empty[codes] & (advising | (taken != UNKNOWN)))[:1]:
        raise column.error(row, "no action is allowed here, and at least one must be")
    table[empty] = True
    for row in np.flatnonzero((taken != UNKNOWN) & ~table[codes, taken])[:1]:
        listed = ", ".join(name_of(actions[at]) for at in np.flatnonzero(table[codes[row]])[:20])
        flag = [at for at, action in enumerate(named) if index[key(action)] == taken[row]]
        cause = f"the action {logged[taken[row]]!r} was taken, but only these were allowed"
        raise columns[flag[0] if len(columns) > 1 else 0].error(row, f"{cause}: {listed}")
    masks, indices = distinct_masks(table)
    return actions, masks, indices[codes]


def _flag_names(columns: list[CodedColumn], logged: list[Any], known: Alphabet | None) -> list[Any]:
    """Each column's action: what is left of its header without what all the headers share."""

    def bare(name: Any) -> str:
        return re.sub(r"[\W_]", "", name_of(name)).casefold()

    headers = [column.name for column in columns]
    shared = [len(os.path.commonprefix([name[::way] for name in headers])) for way in (1, -1)]
    actions = {bare(action): action for action in (*(known.names if known else ()), *logged)}
    best, wanted = (-1, -1), set(map(bare, logged))
    for front, back in product(range(shared[0], -1, -1), range(shared[1], -1, -1)):
        cut = [header[front : len(header) - back].strip(" _-.:[]()") for header in headers]
        found = set(map(bare, cut))
        if (score := (len(wanted & found), len(actions.keys() & found))) > best:
            best, names = score, cut
    if best[0] < len(wanted):
        numbers = [header[shared[0] : len(header) - shared[1]] for header in headers]
        in_order = numbers == list(map(str, range(len(headers))))
        if in_order and (named := _by_position(len(headers), logged, known)):
            return named
        lacking = next(action for action in logged if bare(action) not in map(bare, names))
        cause = f"no flag column is for the action {lacking!r}: each header must hold its action"
        raise columns[0].error(0, cause)
    return [actions.get(bare(name), name) for name in names]


def _listed(
    column: CodedColumn, logged: list[Any], taken: Array, known: Alphabet | None
) -> tuple[list[Any], Array]:
    """The actions that a column speaks of, and which each of its values allows [value, action]."""
    names = {cells.gist(action) for action in (*logged, *(known.names if known else ()))}
    lists = _split([unguarded(cells.cleaned(cell)) for cell in column.values], names)
    bits = _bits(lists, names)
    if bits is not None:
        named = _by_position(bits.shape[1], logged, known)
        # [0, 1] may be a list of two actions. Then it is a mask only if the log bears that out.
        is_clear = (bits.sum(axis=1) != 1).any() or bits.shape[1] > 2 or not {"0", "1"} <= names
        if named is None and is_clear:
            raise column.error(
                0,
                f"a mask of {bits.shape[1]} flags needs actions that are numbered from 0 up to "
                "that; list the allowed actions' names, or give each a flag column of its own",
            )
        if named is not None:
            place = {name_of(action): at for at, action in enumerate(named)}
            places = np.array([*(place[name_of(action)] for action in logged), 0])
            if is_clear or (bits[column.codes, places[taken]] | (taken == UNKNOWN)).all():
                return named, bits
    everything = [cell in (["*"], ["all"]) and cell[0] not in names for cell in lists]
    spoken = (cell for cell, is_all in zip(lists, everything, strict=True) if not is_all)
    place = {action: at for at, action in enumerate(dict.fromkeys(chain(logged, *spoken)))}
    limits.check_limit(f"actions in the column {column.name!r}", len(place), 2 * limits.ACTIONS)
    allowed = np.zeros((len(lists), len(place)), bool)
    for row, cell, is_all in zip(allowed, lists, everything, strict=True):
        row[slice(None) if is_all else [place[action] for action in cell]] = True
    return list(place), allowed


def _split(values: list[Any], names: set[str]) -> list[list[Any]]:
    """Each cell's entries. Nothing that is in an action's name separates them."""
    spoken, within = "".join(cell for cell in values if isinstance(cell, str)), "".join(names)
    usable = [mark for mark in "|;,\n/+ " if mark in spoken and mark not in within]
    marks = [mark for mark in usable if mark in "|;,\n"] or usable[:1]
    if marks == ["\n"] and " " in usable and "[" in spoken:  # NumPy wraps a long array
        marks = usable

    def entries(cell: Any) -> list[Any]:
        if not isinstance(cell, str):
            return [] if cell is None else list(cell) if isinstance(cell, tuple) else [cell]
        if cells.gist(text := cell.strip()) in names:
            return [text]
        with suppress(ValueError, RecursionError):
            if text.startswith("["):
                return list(plain(json.loads(text)))
        if enclosed := _ENCLOSED.fullmatch(text):
            text = enclosed[1]
            if quoted := _QUOTED.findall(text):
                return list(map("".join, quoted))
        parts = re.split("|".join(map(re.escape, marks)), text) if marks else [text]
        return [part.strip() for part in parts if part.strip()]

    return list(map(entries, values))


def _bits(lists: list[list[Any]], names: set[str]) -> Array | None:
    """The cells as flags [value, position], if that is what they all can be."""
    texts = [[cells.gist(entry) for entry in cell] for cell in lists]
    entries = set(chain(*texts))
    if all(len(cell) <= 1 for cell in texts):  # 0110, whose first zeros a spreadsheet drops
        if entries <= names or not all(re.fullmatch("[01]+", entry) for entry in entries):
            return None
        texts = [list("".join(cell).zfill(max(map(len, entries)))) for cell in texts]
    width, *others = set(map(len, texts)) - {0} or {0}
    if others or width < 2 or not set(chain(*texts)) <= _BITS.keys():
        return None
    return np.array([[_BITS[entry] for entry in cell] or [False] * width for cell in texts])


def _by_position(width: int, logged: list[Any], known: Alphabet | None) -> list[Any] | None:
    """The action at each place of a mask, or None if their order is not known."""
    if known and not known.open_ended and len(known) == width:
        named = [_spelled(known, at, logged) for at in range(width)]
        if set(logged) <= set(named):
            return named
    names = {*map(name_of, logged), *(known.names if known else ())}
    for first in (0, 1):
        if names <= set(named := [str(first + at) for at in range(width)]):
            return named
    return None


def _spelled(known: Alphabet, at: int, logged: list[Any]) -> Any:
    """One of the `known` actions, as the log has it: by name, or by value."""
    for action in logged:
        if known.find(action) == at:
            return action
    by_value = logged and name_of(logged[0]) not in known.names
    return known.values[at] if by_value else known.names[at]
