"""How far a model's value gives way to a measurement that disagrees with it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pomdp_learn.core.estimate import Estimate

ERRORS_IN_MARGIN = 1.645
"""A 90% interval reaches this many standard errors to each side."""


class Discrepancy(NamedTuple):
    """What was measured less what the model says, and the measurement's standard error."""

    gap: float
    error: float

    @classmethod
    def between(cls, measured: Estimate, modelled: float) -> "Discrepancy":
        return cls(measured.value - modelled, measured.margin / ERRORS_IN_MARGIN)

    def credence(self, errors: float) -> float:
        """The share of the gap to believe, 1 - (errors / z)^2: none within that many errors."""
        return max(1 - (errors * self.error / self.gap) ** 2, 0) if self.gap else 0.0


def corrected(estimate: Estimate, discrepancies: Sequence[Discrepancy]) -> Estimate:
    """A gap beyond one standard error stretches the interval toward the measurement. One beyond
    two moves the value too, and the other end never stays over four errors from the measurement.
    """
    (low, high), value = estimate.interval, estimate.value
    discrepancies = [found for found in discrepancies if abs(found.gap) > 1e-9 * abs(value)]
    for found in discrepancies:
        reach = found.credence(1) * (abs(found.gap) + ERRORS_IN_MARGIN * found.error)
        if found.gap < 0:
            low = min(low, value - math.hypot(value - estimate.interval[0], reach))
        else:
            high = max(high, value + math.hypot(estimate.interval[1] - value, reach))
    clearest = max(discrepancies, key=lambda found: found.credence(2), default=None)
    if clearest is None or not clearest.credence(2):
        return Estimate(value, (low, high), estimate.method)
    measured, reach = value + clearest.gap, math.hypot(4 * clearest.error, estimate.margin)
    low, high = max(low, measured - reach), min(high, measured + reach)
    value = min(max(value + clearest.credence(2) * clearest.gap, low), high)
    return Estimate(value, (low, high), f"{estimate.method}, corrected by measured rewards")
