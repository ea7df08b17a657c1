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


def corrected(estimate: Estimate, discrepancies: Sequence[Discrepancy]) -> Estimate:
    """A doubtful gap stretches the interval toward the measurement. A clear one moves the value,
    and the far end follows it, at the distance that both errors together allow.
    """
    (low, high), value = estimate.interval, estimate.value
    below, above = value - low, high - value
    discrepancies = [found for found in discrepancies if abs(found.gap) > 1e-9 * abs(value)]
    for found in discrepancies:
        reach = found.credence(_DOUBTFUL) * (abs(found.gap) + ERRORS_IN_MARGIN * found.error)
        if found.gap < 0:
            low = min(low, value - math.hypot(below, reach))
        else:
            high = max(high, value + math.hypot(above, reach))
    clearest = max(discrepancies, key=lambda found: found.credence(_CLEAR), default=None)
    if clearest is None or not clearest.credence(_CLEAR):
        return Estimate(value, (low, high), estimate.method)
    value, margin = (
        value + clearest.credence(_CLEAR) * clearest.gap,
        ERRORS_IN_MARGIN * clearest.error,
    )
    if clearest.gap < 0:
        high = min(high, value + math.hypot(above, margin))
        low = min(low, value - below)
    else:
        low = max(low, value - math.hypot(below, margin))
        high = max(high, value + above)
    return Estimate(value, (low, high), f"{estimate.method}, corrected by measured rewards")
