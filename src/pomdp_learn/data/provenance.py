"""Recognising the log that a policy was fitted to, even once it is saved again or has grown."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.validation import check_array, check_range, conformed, require
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column
from pomdp_learn.data.experience import Log

_WINDOW = 64
_KEPT = 128
_HASHED_COLUMNS = 4
_READING = {"columns": dict[str, list[str]], "label_case": str | None, "one_step": bool}


@storable("support")
@dataclass(frozen=True, eq=False)
class Support:
    """How often a log took each action, up to 255: `at_node` [node, action] and `at_observation`
    [observation, action]. `numbering` is a checksum of the policy whose indices these are."""

    numbering: int
    at_node: Array
    at_observation: Array

    @property
    def sizes(self) -> tuple[int, ...]:
        return len(self.at_node), *self.at_observation.shape

    def validate(self) -> None:
        check_array("counts at nodes", self.at_node, np.uint8, (None, None))
        shape = (None, self.at_node.shape[1])
        check_array("counts at observations", self.at_observation, np.uint8, shape)


@storable("provenance")
@dataclass(frozen=True, eq=False)
class Provenance:
    """`sketch` holds the smallest hashes of the log's windows of steps, and none of its content.
    `digest` is a hash of all its steps that does not depend on the order of its episodes. Of a row
    log's columns, they cover those that are `hashed`.

    On that log of `steps` steps, the policy looks better than it is by about `optimism`. `reading`
    is as in `Log`.
    """

    sketch: Array
    digest: int
    steps: int
    optimism: float
    hashed: tuple[str, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)
    support: Support | None = None

    @classmethod
    def of(cls, log: Log, optimism: float, used: Iterable[str] = ()) -> "Provenance":
        """The log is known again by the columns that the policy `used`, as it can spare others."""
        hashed = (tuple(used) or log.table.names)[:_HASHED_COLUMNS] if log.columns else ()
        codes = _step_codes(log, hashed)
        sketch = np.unique(_hashes(codes))[:_KEPT]
        return cls(sketch, _digest(log, codes), len(log.steps), optimism, hashed, log.reading)

    def validate(self) -> None:
        check_array("sketch", self.sketch, np.uint64, (None,))
        check_range("steps and optimism", [self.steps, self.optimism], 0)
        require(self.reading.keys() <= _READING.keys(), "it has an unknown way of reading a log")
        for name, value in self.reading.items():
            conformed(name, value, _READING[name])
        require(all(self.reading.get("columns", {}).values()), "each role needs a column")

    def share_of(self, log: Log) -> float:
        """About what share of `log` the policy was fitted to."""
        if not set(self.hashed) <= set(log.table.names):
            return 0.0
        codes = _step_codes(log, self.hashed)
        if _digest(log, codes) == self.digest:
            return 1.0
        found = np.isin(self.sketch, _hashes(codes)).sum() / max(len(self.sketch), 1)
        return min(float(found) * self.steps / len(log.steps), 1.0)


def _step_codes(log: Log, hashed: tuple[str, ...]) -> Array:
    """[step]: a number for its observation and action, by their names."""
    if log.columns is None and not hashed:
        seen = _name_codes(log.observations)
    else:
        table = log.table
        seen = np.zeros(len(table), np.uint64)
        for at in map(table.position, hashed or table.names[:_HASHED_COLUMNS]):
            seen = _mixed(seen, _cell_codes(table.columns[at], table.cells[:, at])) >> np.uint64(32)
    actions = _name_codes(log.actions)[log.steps["action"]]
    return seen[log.steps["observation"]] << np.uint64(32) | actions


def _name_codes(alphabet: Alphabet) -> Array:
    return np.array([zlib.crc32(ascii(name).encode()) for name in alphabet.names], np.uint64)


def _cell_codes(column: Column, cells: Array) -> Array:
    missing = np.isnan(cells)
    if column.labels is None:
        return np.where(missing, 1, _bits(cells))
    return np.where(missing, 1, _name_codes(column.labels)[np.where(missing, 0, cells).astype(int)])


def _bits(numbers: Array) -> Array:
    """Numbers in single precision, which survives a round trip through most text."""
    with np.errstate(over="ignore"):
        return (numbers.astype(np.float32) + 0).view(np.uint32).astype(np.uint64)


def _mixed(one: Array, other: Array) -> Array:
    """A hash of two arrays' entries. Products and sums wrap round."""
    both = one * np.uint64(0x9E3779B97F4A7C15) + other
    return (both ^ both >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)


def _hashes(codes: Array) -> Array:
    """One for each window of steps."""
    hashes, width = codes, 1
    while width < min(_WINDOW, len(hashes)):
        hashes, width = _mixed(hashes[:-width], hashes[width:]), 2 * width
    return hashes


def _digest(log: Log, codes: Array) -> int:
    times = log.steps["time"].astype(np.uint64)
    return int(_mixed(_mixed(codes, _bits(log.steps["reward"])), times).sum())
