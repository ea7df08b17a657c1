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

    On that log of `steps` steps, the policy looks better than it is by about `optimism`.
    """

    sketch: Array
    steps: int
    optimism: float

    @classmethod
    def of(cls, log: Log, optimism: float) -> "Provenance":
        return cls(np.unique(_hashes(log))[:_KEPT], len(log.steps), optimism)

    def validate(self) -> None:
        check_array("sketch", self.sketch, np.uint64, (None,))
        check_range("steps and optimism", [self.steps, self.optimism], 0)

    def share_of(self, log: Log) -> float:
        """About what share of `log` the policy was fitted to."""
        found = np.isin(self.sketch, _hashes(log)).sum() / max(len(self.sketch), 1)
        return min(float(found) * self.steps / len(log.steps), 1.0)


def _hashes(log: Log) -> Array:
    """One for each window of observations and actions, by name. Sums wrap round."""

    def codes(alphabet: Alphabet) -> Array:
        return np.array([zlib.crc32(ascii(name).encode()) for name in alphabet.names], np.uint64)

    steps = codes(log.observations)[log.steps["observation"]] << np.uint64(32)
    steps |= codes(log.actions)[log.steps["action"]]
    width = 1
    while width < min(_WINDOW, len(steps)):
        steps = steps[:-width] * np.uint64(0x9E3779B97F4A7C15) + steps[width:]
        steps ^= steps >> np.uint64(29)
        width *= 2
    return steps
