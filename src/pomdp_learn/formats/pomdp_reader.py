"""Reads model files, and parses Cassandra's .pomdp format. docs/models.md gives the rules."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.archive import PathLike, open_input
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import LimitError, PomdpError, unknown
from pomdp_learn.formats.cell_writes import ANY, CellWrites
from pomdp_learn.formats.pomdpx_reader import pomdpx_model
from pomdp_learn.formats.tokens import END, Tokens, decoded, in_file, is_index, is_number
from pomdp_learn.formats.xml_tree import is_xml
from pomdp_learn.models.model import Model, check_sizes

_SETS = ("states", "actions", "observations")
_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}


@dataclass
class PomdpFile:
    """What a file says, before rows are checked or renormalised."""

    names: dict[str, list[str]] = field(default_factory=dict)
    discount: float | None = None
    reward_sign: int = 1
    start: Array | None = None
    tables: dict[str, CellWrites] = field(default_factory=dict)
    resets: CellWrites | None = None


def read_pomdp(path: PathLike, ends: Sequence[str] = ()) -> Model:
    """The model in a .pomdp or POMDPX file.

    path: the file. Its content tells which format it is, whatever its suffix.
    ends: where episodes end, besides on entering an absorbing state that pays nothing. Each is
        "reward=VALUE", "state=NAME", "observation=NAME", or "reset" for a .pomdp's `reset` rows.
    """
    with open_input(path, limits.MODEL_FILE_BYTES) as file:
        content = file.read()
    try:
        model, resets = (pomdpx_model(content), None) if is_xml(content) else _pomdp_model(content)
        ended = model.absorbing_states()[model.steps()[2].next_state]
        for end in [ends] if isinstance(ends, str) else ends:
            ended |= _named_end(str(end), model, resets)
    except PomdpError as error:
        raise in_file(path, error) from None
    return model.with_ends(ended)


def parse_pomdp(content: bytes) -> PomdpFile:
    """What the bytes of a .pomdp file say. An error begins with its line."""
    tokens = Tokens(decoded(content))
    try:
        return _Parser(tokens).parse()
    except LimitError as error:
        raise tokens.error(error, tokens.position - 1, LimitError) from None


def _pomdp_model(content: bytes) -> tuple[Model, CellWrites | None]:
    """The model, with no episode ends, and its `reset` rows [action, state]."""
    parsed = parse_pomdp(content)
    model = Model.build(
        states=parsed.names["states"],
        actions=parsed.names["actions"],
        observations=parsed.names["observations"],
        transitions=parsed.tables["T"].matrix(),
        emissions=parsed.tables["O"].matrix(),
        rewards=lambda *cells: parsed.reward_sign * parsed.tables["R"].at(*cells) + 0.0,
        discount=parsed.discount,
        start=parsed.start,
    )
    return model, parsed.resets


def _named_end(end: str, model: Model, resets: CellWrites | None) -> Array:
    """[step]: whether each of the model's possible steps is this kind of end."""
    state, action, step = model.steps()
    kind, _, name = (part.strip() for part in end.partition("="))
    if kind == "reset":
        ended = resets.at(action, state) > 0 if resets else np.zeros(len(state), bool)
    elif kind == "reward" and is_number(name):
        ended = np.isclose(step.reward, float(name), atol=0)
    elif kind == "state":
        ended = step.next_state == model.states.index(name, "state")
    elif kind == "observation":
        ended = step.observation == model.observations.index(name, "observation")
    else:
        raise unknown(
            "episode end", end, ["reward=VALUE", "state=NAME", "observation=NAME", "reset"]
        )
    if not ended.any():
        raise PomdpError(f"the episode end {end!r} never happens in this model")
    return ended


class _Parser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.file = PomdpFile()
        self.indices: dict[str, dict[str, int]] = {}
        self.has_reset_rows = False

    def parse(self) -> PomdpFile:
        tokens = self.tokens
        while tokens.current != END:
            if not self._at_statement():
                raise tokens.unexpected("a statement such as 'T:' (or are there too many values?)")
            position, keyword = tokens.position, tokens.take()
            mode = tokens.take()
            if keyword.upper() in _AXES:
                self._entry(keyword.upper())
            elif keyword.lower() == "start":
                self._start(mode.lower())
            elif keyword.lower() in _SETS:
                self._set(keyword.lower())
            elif keyword.lower() == "discount":
                self.file.discount = tokens.number()
                if not 0 <= self.file.discount <= 1:
                    raise tokens.error("the discount must be from 0 to 1", position)
            elif keyword.lower() == "values":
                if tokens.current.lower() not in ("reward", "rewards", "cost"):
                    raise tokens.unexpected("'reward' or 'cost'")
                self.file.reward_sign = -1 if tokens.take().lower() == "cost" else 1
            else:
                raise tokens.error(f"'{keyword[:40]}:' is not part of the .pomdp format", position)
        self._open_tables()
        return self.file

    def _at_statement(self) -> bool:
        current, following = self.tokens.current.lower(), self.tokens.following.lower()
        return following == ":" or (current == "start" and following in ("include", "exclude"))

    def _words(self) -> list[str]:
        words = []
        while self.tokens.current != END and not self._at_statement():
            if self.tokens.current in (":", "*"):
                raise self.tokens.unexpected("a name")
            words.append(self.tokens.take())
        return words

    def _set(self, kind: str) -> None:
        position, names = self.tokens.position - 1, self._words()
        if kind in self.indices or not names:
            raise self.tokens.error(
                f"'{kind}:' must be given once, with a count or names", position
            )
        counted = len(names) == 1 and is_index(names[0])
        sizes = {other: len(self.indices.get(other, "1")) for other in _SETS}
        sizes[kind] = int(names[0]) if counted else len(names)
        if not sizes[kind]:
            raise self.tokens.error(f"there must be at least one of the {kind}", position)
        check_sizes(**sizes)
        indices = self.indices[kind] = {}
        for index, name in enumerate(map(str, range(sizes[kind])) if counted else names):
            if indices.setdefault(name, index) != index:
                raise self.tokens.error(f"{name!r} is among the {kind} twice", position)
            if not counted and is_number(name) and name != str(index):
                cause = f"the name {name!r} is a number, but its index is {index}"
                raise self.tokens.error(cause, position)
        self.file.names[kind] = list(indices)

    def _open_tables(self) -> None:
        if self.file.tables:
            return
        for kind in _SETS:
            if kind not in self.indices:
                mdp = kind == "observations"
                hint = "; without it this is an MDP, not a POMDP" if mdp else ""
                raise self.tokens.error(f"'{kind}:' must come before the tables{hint}")
        for letter, axes in _AXES.items():
            self.file.tables[letter] = CellWrites(tuple(len(self.indices[axis]) for axis in axes))
        self.file.resets = CellWrites(self.file.tables["T"].shape[:2])

    def _index(self, kind: str, name: str, position: int) -> int:
        indices = self.indices[kind]
        if name in indices:
            return indices[name]
        if is_index(name) and int(name) < len(indices):
            return int(name)
        raise self.tokens.error(unknown(kind[:-1], name[:40], indices), position)

    def _start(self, mode: str) -> None:
        tokens = self.tokens
        if "states" not in self.indices or self.has_reset_rows:
            raise tokens.error("'start:' must come after 'states:' and before any 'reset'")
        tokens.skip(":")
        position, words, states = tokens.position, self._words(), len(self.indices["states"])
        is_vector = mode == ":" and len(words) == states and all(map(is_number, words))
        if words == ["uniform"] and "uniform" not in self.indices["states"]:
            self.file.start = None
        elif is_vector and (words != ["0"]) and not _lists_indices(words):
            self.file.start = np.array(words, np.float64)
        elif any(is_number(word) and not is_index(word) for word in words):
            raise tokens.error(f"'start:' needs {states} probabilities, not {len(words)}", position)
        else:
            chosen = np.zeros(states, bool)
            chosen[[self._index("states", word, position) for word in words]] = True
            chosen ^= mode == "exclude"
            if not chosen.any():
                raise tokens.error("'start:' leaves no state to start in", position - 1)
            if mode == ":" and len(words) > chosen.sum() and all(map(is_index, words)):
                raise tokens.error(
                    f"'start:' needs {states} probabilities, not {len(words)}", position
                )
            self.file.start = chosen / chosen.sum()

    def _entry(self, letter: str) -> None:
        self._open_tables()
        tokens, table, axes = self.tokens, self.file.tables[letter], _AXES[letter]
        index: list[int] = []
        while len(index) < len(axes) and (not index or tokens.skip(":")):
            name = tokens.take()
            index.append(
                ANY if name == "*" else self._index(axes[len(index)], name, tokens.position - 1)
            )
        rest = table.shape[len(index) :]
        is_reset = tokens.current == "reset" and letter == "T" and len(index) == 2
        if letter == "T" and self.file.resets and (is_reset or self.has_reset_rows):
            self.file.resets.write([*index, ANY][:2], float(is_reset))
        if not rest:
            tokens.skip(":")
            value = tokens.number()
            if value < 0 and letter != "R":
                raise tokens.error("a probability cannot be negative", tokens.position - 1)
            table.write(index, value)
        elif is_reset and tokens.take():
            self.has_reset_rows = True
            if (start := self.file.start) is None:
                table.write([*index, ANY], 1 / rest[0])
            else:
                table.write_many(index, start.nonzero(), start[start != 0])
        elif letter != "R" and tokens.skip("uniform"):
            table.write(index + [ANY] * len(rest), 1 / rest[-1])
        elif letter != "R" and len(rest) == 2 and rest[0] == rest[1] and tokens.skip("identity"):
            table.write_many(index, np.diag_indices(rest[0]), np.ones(rest[0]))
        elif len(rest) > 2:
            raise tokens.unexpected("':' and a state")
        else:
            values = self._numbers(math.prod(rest)).reshape(rest)
            table.write_many(index, values.nonzero(), values[values != 0])

    def _numbers(self, count: int) -> Array:
        values = array("d")
        while len(values) < count:
            if not self.tokens.at_number():
                raise self.tokens.unexpected(f"value {len(values) + 1} of {count}")
            values.append(self.tokens.number())
        return np.array(values)


def _lists_indices(words: list[str]) -> bool:
    """Whether as many numbers as there are states name them all, rather than weigh them."""
    return len(words) > 2 and set(words) == set(map(str, range(len(words))))
