"""How far a model's value gives way to a measurement that disagrees with it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pomdp_learn.core.estimate import Estimate

ERRORS_IN_MARGIN = 1.645
"""A 90% interval reaches this many standard errors to each side."""

_DOUBTFUL, _CLEAR = 1.5, 2  # standard errors


class Discrepancy(NamedTuple):
    """What was measured less what the model says, and the measurement's standard error."""

    gap: float
    error: float

    @classmethod
    def between(cls, measured: Estimate, modelled: float) -> "Discrepancy":
        return cls(measured.value - modelled, measured.margin / ERRORS_IN_MARGIN)

    @classmethod
    def pooled(cls, parts: Sequence["Discrepancy"]) -> "Discrepancy":
        """The mean of independent ones."""
        gaps, errors = zip(*parts, strict=True)
        return cls(sum(gaps) / len(parts), math.hypot(*errors) / len(parts))

    def credence(self, errors: float) -> float:
        """The share of the gap to believe, 1 - (errors / z)^2: none within that many errors."""
        return max(1 - (errors * self.error / self.gap) ** 2, 0) if self.gap else 0.0

    @property
    def believed(self) -> float:
        """The part of the gap that is clear."""
        return self.credence(_CLEAR) * self.gap


def corrected(estimate: Estimate, discrepancies: Sequence[Discrepancy]) -> Estimate:
    """A doubtful gap stretches the interval toward the measurement. The largest clear one moves
    the value. The far end follows it, at the distance that both errors together allow, unless
    another measurement holds it back.

    One measurement is enough to show a loss, but a gain goes no further than all of them allow.
    """
    (low, high), value, method = estimate.interval, estimate.value, estimate.method
    below, above = value - low, high - value
    discrepancies = [found for found in discrepancies if abs(found.gap) > 1e-9 * abs(value)]
    moved = value
    largest = max(discrepancies, key=lambda found: abs(found.believed), default=None)
    allowed = min((found.gap + _CLEAR * found.error for found in discrepancies), default=0)
    if largest and (shift := min(largest.believed, max(allowed, 0))):
        moved, margin = value + shift, ERRORS_IN_MARGIN * largest.error
        method += ", corrected by measured rewards"
        if largest.gap < 0:
            low, high = moved - below, min(high, moved + math.hypot(above, margin))
        else:
            low, high = max(low, moved - math.hypot(below, margin)), moved + above
    for found in discrepancies:
        reach = found.credence(_DOUBTFUL) * (abs(found.gap) + ERRORS_IN_MARGIN * found.error)
        if reach and found.gap < 0:
            low = min(low, value - math.hypot(below, reach))
        elif reach:
            high = max(high, value + math.hypot(above, reach))
    return Estimate(moved, (low, high), method)
