"""A limit on the time that planning or learning takes."""

import math
from typing import NamedTuple

from pomdp_learn.kernels.jit import running_seconds


class Deadline(NamedTuple):
    """`seconds` after `began`, on a clock that leaves out compiling."""

    began: float
    seconds: float

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        """A deadline that many seconds from now, or never for None."""
        return cls(running_seconds(), math.inf if seconds is None else seconds)

    @property
    def elapsed(self) -> float:
        return running_seconds() - self.began

    @property
    def left(self) -> float:
        return self.seconds - self.elapsed

    @property
    def is_set(self) -> bool:
        return self.seconds < math.inf

    @property
    def passed(self) -> bool:
        return self.is_set and self.elapsed >= self.seconds

    def share(self, fraction: float) -> "Deadline":
        """The deadline that falls after this fraction of the time that is left."""
        elapsed = self.elapsed
        return Deadline(self.began, elapsed + fraction * (self.seconds - elapsed))


NEVER = Deadline.after(None)
