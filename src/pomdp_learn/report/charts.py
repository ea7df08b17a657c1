"""The geometry of a page's charts. Positions are percentages, so a chart fits any width."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pomdp_learn.report.curves import TITLES, plotted_figures

_PADDING = 0.06
_MOST_POINTS = 400


@dataclass(frozen=True)
class Scale:
    """Maps numbers from `low` to `high` onto 0 to 100."""

    low: float
    high: float

    @classmethod
    def over(cls, numbers: Iterable[float]) -> "Scale":
        finite = [number for number in numbers if np.isfinite(number)] or [0.0]
        low, high = min(finite), max(finite)
        span = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1.0
        return cls(low - _PADDING * span, high + _PADDING * span)

    def __call__(self, number: float) -> float:
        return round(float(np.clip(100 * (number - self.low) / (self.high - self.low), 0, 100)), 2)

    def ticks(self, most: int = 5) -> list[tuple[float, str]]:
        """Round numbers, each with its position."""
        least = (self.high - self.low) / most
        power = 10.0 ** np.floor(np.log10(least))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= least)
        marks = step * np.arange(np.ceil(self.low / step), np.floor(self.high / step) + 1) + 0
        return [(self(mark), f"{mark:,.10g}") for mark in marks.tolist()]


class LineChart(NamedTuple):
    """`points` is for an SVG polyline in a box of 100 by 100."""

    title: str
    x: Scale
    y: Scale
    points: str


def learning_curves(
    curve: Sequence[Mapping[str, float | None]], continuing: bool
) -> list[LineChart]:
    """A chart against steps for each figure that is known at two points or more."""
    charts = []
    for name in plotted_figures(continuing):
        pairs = ((point.get("steps"), point.get(name)) for point in curve)
        known = [(x, y) for x, y in pairs if x is not None and y is not None]
        if len(known) > 1:
            known = known[:: -(len(known) // _MOST_POINTS + 1)]
            xs, ys = zip(*known, strict=True)
            across = Scale.over([0, *xs])
            up = Scale.over([0, 1] if name == "exploration" else ys)
            points = " ".join(f"{across(x)},{100 - up(y):.2f}" for x, y in known)
            charts.append(LineChart(TITLES[name], across, up, points))
    return charts
