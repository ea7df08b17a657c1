"""JSON that people write: errors say where a mistake is, and output is laid out to be read."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.archive import PathLike, open_input
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, unknown

_WIDTH = 100
_KINDS = {dict: "an {object}", list: "a [list]", str: '"text"', bool: "true or false"}


class _Repeating(dict[str, Any]):
    """An object in which `key` came twice. It is refused once its place is known."""

    key = ""


class Part(NamedTuple):
    """A `value` in a document, with the keys that lead to it."""

    value: Any
    place: tuple[Any, ...] = ()

    def error(self, message: object) -> PomdpError:
        kind = type(message) if isinstance(message, PomdpError) else PomdpError
        where = " > ".join(json.dumps(key, ensure_ascii=False) for key in self.place)
        return kind(f"at {where}: {message}" if where else str(message))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this place in the errors of code that knows nothing of the document."""
        try:
            yield
        except PomdpError as error:
            raise self.error(error) from None

    def of(self, kind: type) -> Any:
        """The value, which must be a dict, a list, a str or a bool."""
        if not isinstance(self.value, kind):
            raise self.error(f"expected {_KINDS[kind]}, not {self._shown}")
        if isinstance(self.value, _Repeating):
            raise self.error(f"the key {self.value.key!r} is repeated")
        return self.value

    def number(self, low: float = -math.inf, high: float = math.inf) -> float:
        is_number = isinstance(self.value, int | float) and not isinstance(self.value, bool)
        if not (is_number and abs(self.value) <= sys.float_info.max and low <= self.value <= high):
            span = f" from {low:g} to {high:g}" if high < math.inf else ""
            raise self.error(f"expected a number{span}, not {self._shown}")
        return float(self.value)

    def numbers(self, count: int | None = None) -> Array:
        """A list of numbers, of `count` if that is given."""
        listed = self.of(list)
        if count not in (None, len(listed)):
            raise self.error(f"expected {count} numbers, not {len(listed)}")
        with suppress(OverflowError):
            are_numbers = set(map(type, listed)) <= {int, float}
            if are_numbers and np.isfinite(numbers := np.array(listed, float)).all():
                return numbers
        return np.array([item.number() for item in self.items()])  # which finds the culprit

    def indices(self, sizes: Array | int, count: int, least: int = 0) -> Array:
        """A list of `count` whole numbers, each from `least` to below its entry of `sizes`."""
        numbers = self.numbers(count)
        for at in np.flatnonzero((numbers % 1 != 0) | (numbers < least) | (numbers >= sizes))[:1]:
            most = np.broadcast_to(sizes, count)[at] - 1
            raise self.items()[at].error(f"expected a whole number from {least} to {most}")
        return numbers.astype(np.int64)

    def name(self) -> str:
        """Text, or a number that stands for the text which spells it."""
        return str(self.value) if type(self.value) in (int, float) else self.of(str)

    def among(self, kind: str, indices: dict[str, int]) -> int:
        """Where this name stands among those of its `kind`."""
        if (name := self.name()) not in indices:
            raise self.error(unknown(kind, name, indices))
        return indices[name]

    def entries(self) -> dict[str, "Part"]:
        return {key: Part(value, (*self.place, key)) for key, value in self.of(dict).items()}

    def items(self) -> list["Part"]:
        """A list's, whose places count from 1."""
        return [Part(value, (*self.place, at)) for at, value in enumerate(self.of(list), 1)]

    def fields(self, required: Iterable[str], optional: Iterable[str] = ()) -> dict[str, "Part"]:
        """An object's entries, under known keys. Any such object may have a "note" as well."""
        found, known = self.entries(), [*required, *optional, "note"]
        for key in found:
            if key not in known:
                raise self.error(unknown("key", key, known))
        for key in required:
            if key not in found:
                raise self.error(f"the key {key!r} is missing")
        return found

    @property
    def _shown(self) -> str:
        if isinstance(self.value, dict | list):
            return _KINDS[dict if isinstance(self.value, dict) else list]
        return json.dumps(self.value, default=repr)[:60]


def read_json(path: PathLike) -> Part:
    with open_input(path, limits.POLICY_FILE_BYTES) as file:
        return parse_json(file.read(), str(path))


def parse_json(text: str | bytes, source: str) -> Part:
    """`source` says in errors where the text came from."""
    try:
        return Part(json.loads(text, object_pairs_hook=_object))
    except json.JSONDecodeError as error:
        raise PomdpError(
            f"{source}, line {error.lineno}, column {error.colno}: this is not JSON: {error.msg}. "
            "JSON needs double quotes, and has no comments and no comma before a closing bracket"
        ) from None
    except UnicodeError:
        raise PomdpError(f"{source}: this is not JSON text; save it as UTF-8") from None
    except (RecursionError, ValueError):
        raise PomdpError(f"{source}: this is nested too deeply, or has a huge number") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            repeating = _Repeating(pairs)
            repeating.key = key
            return repeating
        found[key] = value
    return found


def _dumped(value: Any) -> str:
    """Letters of any script stay as they are, unless something beside them cannot be seen."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return text if text.isprintable() else json.dumps(value)


def laid_out(
    value: Any, spell: Callable[[Any], str] = _dumped, indent: int = 0, used: int = 0
) -> str:
    """Nested dicts and lists, each on one line if it fits after `used` columns or is a plain list.

    `spell` writes a key, or a value on one line.
    """
    is_dict = isinstance(value, dict)
    if not (value and (is_dict or (isinstance(value, list) and isinstance(value[0], dict | list)))):
        return spell(value)
    if len(value) < _WIDTH / 3 and used + len(line := spell(value)) < _WIDTH:
        return line
    margin = " " * (indent + 2)
    heads = [f"{margin}{spell(key)}: " if is_dict else margin for key in value]
    lines = [
        head + laid_out(item, spell, indent + 2, len(head))
        for head, item in zip(heads, value.values() if is_dict else value, strict=True)
    ]
    opening, closing = "{}" if is_dict else "[]"
    return f"{opening}\n" + ",\n".join(lines) + f"\n{' ' * indent}{closing}"
