"""Values as text for people."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pomdp_learn.core.text import shortened

if TYPE_CHECKING:  # every command imports this module, and most need no SciPy
    from pomdp_learn.core.estimate import Estimate


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{round(cell, 12) + 0:.4g}"
    return "" if cell is None else f"{cell:,}" if type(cell) is int else str(cell)


def printable(text: str) -> str:
    """Control characters spelled out, so that a label cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def number(value: float, digits: int = 3) -> str:
    """A figure for a sentence."""
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def rounded(value: float, scale: float) -> float:
    """Without the digits that are under a hundredth of `scale`."""
    return round(value, 2 - math.floor(math.log10(scale))) if 0 < scale < math.inf else value


def percent(share: float) -> str:
    """A share, which is never rounded down to nothing."""
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], room: int = 80) -> str:
    """As many of the names as fit in about `room` characters, and how many more there are."""
    shown: list[str] = []
    for name in map(shortened, names):
        room -= len(name) + 2
        if shown and room < 0 and len(shown) < len(names) - 1:
            return f"{', '.join(shown)} and {len(names) - len(shown):,} more"
        shown.append(name)
    return ", ".join(shown)


def figures_of(estimate: "Estimate") -> list[str]:
    """The value and the ends of its interval, in enough digits to tell them apart."""
    spread = estimate.margin / abs(estimate.value) if estimate.margin > 0 and estimate.value else 1
    digits = min(max(math.ceil(1 - math.log10(spread)), 3), 12)
    scale = estimate.margin or 1e-10  # an exact value still has rounding errors
    figures = (rounded(figure, scale) for figure in (estimate.value, *estimate.interval))
    return [number(figure, digits) for figure in figures]
