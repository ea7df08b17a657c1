"""The bridge between users' own actions and observations and the indices that kernels use."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any
from uuid import UUID

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, unknown

UNKNOWN = -1


@storable("alphabet")
@dataclass(frozen=True)
class Alphabet:
    """A finite set of values, each with a name for people to read.

    `values` are numbers, text or tuples of them. `form` says which tuples the user holds as
    arrays: a dtype name for an array, a tuple of forms for a tuple, or None for neither.
    `open_ended` marks labels gathered from a log, which need not be all that there are.
    `parts` names the columns that tuples were made from, where those are known.
    With `catch_all`, the last entry stands for every value that is not listed.
    """

    names: tuple[str, ...]
    values: tuple[Any, ...]
    form: Any = None
    open_ended: bool = False
    parts: tuple[str, ...] = field(default=(), compare=False)
    catch_all: bool = False

    def __post_init__(self) -> None:
        if not self.names or len(self.names) != len(self.values):
            raise PomdpError("a set of actions or observations needs at least one named value")
        if not all(isinstance(name, str) for name in self.names):
            raise PomdpError("names must be text")
        for items in (self.names, self.values):
            item, count = Counter(items).most_common(1)[0]
            if count > 1:
                raise PomdpError(f"{item!r} is listed twice")

    @classmethod
    def numbered(cls, names: Iterable[str]) -> "Alphabet":
        """Names for the values 0, 1, 2 and so on."""
        listed = tuple(names)
        return cls(listed, tuple(range(len(listed))))

    @classmethod
    def of(cls, values: Iterable[Any], form: Any = None, open_ended: bool = False) -> "Alphabet":
        """Values that serve as their own names."""
        listed = tuple(map(plain, values))
        return cls(tuple(map(name_of, listed)), listed, form, open_ended)

    def grown(self, names: list[str], values: list[Any]) -> "Alphabet":
        """With more entries at the end, which must be new. The lists may later be appended to.

        This takes constant time: the tuples are made when first read, which for a column of
        serial numbers that nothing looks at is never.
        """
        grown = object.__new__(Alphabet)
        more = {"names": (self.names, names), "values": (self.values, values)}
        size = len(self) + len(names)
        vars(grown).update(form=self.form, open_ended=self.open_ended, _more=more, _size=size)
        return grown

    if not TYPE_CHECKING:  # or any misspelt attribute would pass

        def __getattr__(self, name: str) -> tuple[Any, ...]:
            if name not in (more := vars(self).get("_more", ())):
                raise AttributeError(f"an Alphabet has no attribute {name!r}")
            return vars(self).setdefault(name, (*more[name][0], *more[name][1])[: self._size])

    def __deepcopy__(self, memo: Any) -> "Alphabet":
        return self

    def __len__(self) -> int:
        return self._size

    @property
    def rest(self) -> int:
        """The index of a value that is not listed."""
        return len(self.names) - 1 if self.catch_all else UNKNOWN

    def without_catch_all(self) -> "Alphabet | None":
        """The entries that stand for themselves, if there are any."""
        if not self.catch_all:
            return self
        return Alphabet(self.names[:-1], self.values[:-1], self.form, True) if self.rest else None

    def find(self, value: Any) -> int:
        """The index of a value, of a name, or of a value written as text; else `rest`."""
        key = plain(value)
        index = self._by_value.get(key)
        return self._by_text.get(name_of(key), self.rest) if index is None else index

    def index(self, value: Any, kind: str) -> int:
        index = self.find(value)
        if index == UNKNOWN:
            raise unknown(kind, plain(value), self.names)
        return index

    def value(self, index: int) -> Any:
        return _restore(self.values[index], self.form)

    def positions_in(self, other: "Alphabet") -> Array:
        """Where each entry stands in `other`: by name, or by value if either side has no names."""
        shared_names = other._by_name.keys() & set(self.names)
        if self._unnamed or (other._unnamed and not shared_names):
            found = [other.find(value) for value in self.values]
        else:
            found = [other._by_name.get(name, other.rest) for name in self.names]
        return np.array(found)

    @cached_property
    def part_values(self) -> Array:
        """[value, part], for tuples of numbers: its value, numbered on through the parts."""
        parts = np.array([_flattened(value) for value in self.values])
        sizes = np.ptp(parts, axis=0) + 1
        return parts - parts.min(axis=0) + np.cumsum(sizes) - sizes

    @cached_property
    def _size(self) -> int:
        return len(self.names)

    @cached_property
    def _unnamed(self) -> bool:
        return self.names == tuple(map(name_of, self.values))

    @cached_property
    def _by_value(self) -> dict[Any, int]:
        return {value: index for index, value in enumerate(self.values)}

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {name_of(value): index for index, value in enumerate(self.values)} | self._by_name


def plain(value: Any) -> Any:
    """A value as hashable, built-in types. Times, ids, bytes and pandas' bins become text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if (
        value is None
        or isinstance(value, int | str)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        return value
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    if isinstance(value, Decimal) and value.is_finite():
        if value == value.to_integral_value():
            return int(value)
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    if isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        return text if text.isprintable() else value.hex()
    if isinstance(value, date | time) and value == value:  # pandas' NaT is a date
        return value.isoformat()
    if isinstance(value, UUID | timedelta) or type(value).__name__ in ("Interval", "Period"):
        return str(value)
    raise PomdpError(f"a label must be text, a number or a tuple of them, not {value!r}")


def name_of(value: Any) -> str:
    return "|".join(map(name_of, value)) if isinstance(value, tuple) else str(value)


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    names = set(taken)
    while wanted in names:
        wanted += "_"
    return wanted


def _flattened(value: Any) -> list[Any]:
    return (
        [leaf for part in value for leaf in _flattened(part)]
        if isinstance(value, tuple)
        else [value]
    )


def _restore(value: Any, form: Any) -> Any:
    if isinstance(form, tuple):
        return tuple(map(_restore, value, form))
    return value if form is None else np.array(value, dtype=form)
