"""A value, with how well it is known."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array

ERRORS_IN_MARGIN = 1.645
"""A 90% interval reaches this many standard errors to each side."""


@storable("estimate")
@dataclass(frozen=True)
class Estimate:
    """`interval` is (low, high) at 90%; for an exact value both are the value itself."""

    value: float
    interval: tuple[float, float]
    method: str

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        return cls(value, (value, value), "exact")

    @classmethod
    def within(cls, value: float, margin: float, method: str) -> "Estimate":
        return cls(float(value), (float(value - margin), float(value + margin)), method)

    @classmethod
    def around(cls, value: float, error: float, samples: int, method: str) -> "Estimate":
        """Student's interval for a standard error that was found from this many samples."""
        return cls.within(value, stdtrit(samples - 1, 0.95) * error, method)

    @classmethod
    def of_mean(cls, samples: Array, method: str) -> "Estimate":
        error = samples.std(ddof=1) / np.sqrt(len(samples))
        return cls.around(samples.mean(), error, len(samples), method)

    @property
    def margin(self) -> float:
        return (self.interval[1] - self.interval[0]) / 2

    @property
    def error(self) -> float:
        return self.margin / ERRORS_IN_MARGIN

    @property
    def cautious(self) -> float:
        """What choices go by: half way from the value down to its lower bound."""
        return (self.value + self.interval[0]) / 2

    def covering(self, *others: "Estimate") -> "Estimate":
        """With an interval that holds the others' too."""
        lows, highs = zip(self.interval, *(other.interval for other in others), strict=True)
        return Estimate(self.value, (min(lows), max(highs)), self.method)

    def less(self, other: "Estimate") -> "Estimate":
        """The difference, where the two errors are independent."""
        value = self.value - other.value
        below = np.hypot(self.value - self.interval[0], other.interval[1] - other.value)
        above = np.hypot(self.interval[1] - self.value, other.value - other.interval[0])
        return Estimate(value, (value - float(below), value + float(above)), self.method)

    def shifted(self, amount: float) -> "Estimate":
        low, high = self.interval
        return Estimate(self.value + amount, (low + amount, high + amount), self.method)

    def negated(self) -> "Estimate":
        return Estimate(-self.value, (-self.interval[1], -self.interval[0]), self.method)

    def reaching_down(self, loss: float) -> "Estimate":
        """With room below for a loss of up to this size, independent of the other errors."""
        low = self.value - float(np.hypot(self.value - self.interval[0], loss))
        return Estimate(self.value, (low, self.interval[1]), self.method)

    def __str__(self) -> str:
        if self.method == "exact":
            return f"{round(self.value, 12) + 0:.4g} (exact)"
        return self.with_interval(self.method)

    def with_interval(self, *remarks: str) -> str:
        """The value and its interval, in enough digits to tell them apart."""
        spread = self.margin / abs(self.value) if self.margin > 0 and self.value else 1
        digits = int(np.clip(2 - np.log10(spread), 4, 12))
        value, low, high = (f"{number:.{digits}g}" for number in (self.value, *self.interval))
        return f"{value} ({', '.join([f'90% interval {low} to {high}', *remarks])})"


def summary_of(estimate: Estimate | None) -> dict[str, Any] | None:
    return None if estimate is None else asdict(estimate)
