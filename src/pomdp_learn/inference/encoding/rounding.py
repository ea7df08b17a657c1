"""Short numbers for thresholds and weights, so that what is printed is what runs."""

import math


def roundest(low: float, high: float) -> float:
    """The number from `low` to `high` with the fewest digits, and of those the most central."""
    low, high = float(low), float(high)
    if low <= 0 <= high:
        return 0.0
    for digits in range(1, 17):
        if low <= (number := to_digits(low / 2 + high / 2, digits)) <= high:
            return number
    return low


def to_digits(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")


def cut_between(below: float, above: float) -> float:
    """A short threshold that `below` does not exceed, and `above` does."""
    return roundest(below, math.nextafter(above, below))
