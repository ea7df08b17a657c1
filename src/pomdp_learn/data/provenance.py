"""Recognising the log that a policy was fitted to, even once it is saved again or has grown."""

import zlib
from dataclasses import dataclass

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.validation import check_array, check_range
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.experience import Log

_WINDOW = 64
_KEPT = 128


@storable("provenance")
@dataclass(frozen=True, eq=False)
class Provenance:
    """`sketch` holds the smallest hashes of the log's windows of steps, and none of its content.
    `digest` is a hash of all its steps that does not depend on the order of its episodes.

    On that log of `steps` steps, the policy looks better than it is by about `optimism`.
    """

    sketch: Array
    digest: int
    steps: int
    optimism: float

    @classmethod
    def of(cls, log: Log, optimism: float) -> "Provenance":
        return cls(np.unique(_hashes(log))[:_KEPT], _digest(log), len(log.steps), optimism)

    def validate(self) -> None:
        check_array("sketch", self.sketch, np.uint64, (None,))
        check_range("steps and optimism", [self.steps, self.optimism], 0)

    def share_of(self, log: Log) -> float:
        """About what share of `log` the policy was fitted to."""
        if _digest(log) == self.digest:
            return 1.0
        found = np.isin(self.sketch, _hashes(log)).sum() / max(len(self.sketch), 1)
        return min(float(found) * self.steps / len(log.steps), 1.0)


def _step_codes(log: Log) -> Array:
    """[step]: a number for its observation and action, by their names."""

    def codes(alphabet: Alphabet) -> Array:
        return np.array([zlib.crc32(ascii(name).encode()) for name in alphabet.names], np.uint64)

    seen = codes(log.observations)[log.steps["observation"]]
    return seen << np.uint64(32) | codes(log.actions)[log.steps["action"]]


def _mixed(one: Array, other: Array) -> Array:
    """A hash of two arrays' entries. Products and sums wrap round."""
    both = one * np.uint64(0x9E3779B97F4A7C15) + other
    return (both ^ both >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)


def _hashes(log: Log) -> Array:
    """One for each window of steps."""
    hashes, width = _step_codes(log), 1
    while width < min(_WINDOW, len(hashes)):
        hashes, width = _mixed(hashes[:-width], hashes[width:]), 2 * width
    return hashes


def _digest(log: Log) -> int:
    rewards = (log.steps["reward"].astype(np.float32) + 0).view(np.uint32)
    return int(_mixed(_mixed(_step_codes(log), rewards), log.steps["time"].astype(np.uint64)).sum())
