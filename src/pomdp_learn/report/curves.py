"""Learning curves, of one run or of many. Matplotlib is loaded only when one is drawn."""

import importlib
import warnings
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.text import shortened

TITLES = {
    "reward": "Reward while learning",
    "lifetime_reward": "Lifetime average reward",
    "value": "Value of the policy",
    "exploration": "Exploration rate",
}


class Band(NamedTuple):
    """A mean over seeds, and its 90% bootstrap band. Each array is [point]."""

    x: Array
    mean: Array
    low: Array
    high: Array


class PanelRow(NamedTuple):
    """One problem's panels. `bands` is by learner, then by metric."""

    title: str
    continuing: bool
    x_label: str
    bands: Mapping[str, Mapping[str, Band]]
    optimum: float | None
    subtract: bool


def plotted_figures(continuing: bool) -> tuple[str, ...]:
    return "lifetime_reward" if continuing else "reward", "value", "exploration"


def load_plotting() -> None:
    """Import the library ahead of the first plot, as that takes longer than drawing does."""
    importlib.import_module("matplotlib.figure")


def plot_run(
    points: Sequence[Mapping[str, Any]],
    continuing: bool,
    phases: Sequence[Mapping[str, Any]],
    file: IO[bytes],
) -> None:
    figure, (panels,) = _figure(1)
    unit = "steps" if continuing or not points[-1]["episodes"] else "episodes"
    x = np.array([point[unit] for point in points])
    for axes, name in zip(panels, plotted_figures(continuing), strict=True):
        y = np.array([point[name] for point in points], np.float64)
        axes.plot(x[~np.isnan(y)], y[~np.isnan(y)], marker=".")
        axes.set(title=TITLES[name], xlabel=unit, xscale="log" if continuing else "linear")
        if np.isnan(y).all():
            axes.text(0.5, 0.5, "not known", ha="center", transform=axes.transAxes)
        for phase in phases:
            axes.axvline(phase["first_step"], color="grey", linestyle=":")
    for phase in phases:
        place = {"transform": panels[-1].get_xaxis_transform(), "rotation": 90, "size": 8}
        panels[-1].text(phase["first_step"], 0.45, f"t={phase['horizon']}", ha="left", **place)
    panels[-1].set_ylim(-0.02, 1.02)
    _save(figure, file)


def plot_study(rows: Sequence[PanelRow], file: IO[bytes]) -> None:
    figure, grid = _figure(len(rows), 3.0)
    for panels, row in zip(grid, rows, strict=True):
        for axes, name in zip(panels, plotted_figures(row.continuing), strict=True):
            compared = row.optimum is not None and name != "exploration"
            offset = row.optimum if compared and row.subtract else 0
            lines: list[Any] = []
            for index, bands in enumerate(row.bands.values()):
                x, mean, low, high = bands[name]
                style = {"color": f"C{index % 10}", "linestyle": ("-", "--", ":")[index // 10 % 3]}
                lines += axes.plot(x, mean - offset, **style)
                axes.fill_between(
                    x, low - offset, high - offset, color=style["color"], alpha=0.2, linewidth=0
                )
            if compared:
                axes.axhline(
                    0 if row.subtract else row.optimum, color="black", linewidth=0.8, linestyle="--"
                )
            axes.set(
                title=TITLES[name] + (" minus the optimum" if compared and row.subtract else ""),
                xlabel=row.x_label,
            )
        panels[0].set_ylabel(row.title, parse_math=False, weight="bold")
        legend = panels[-1].legend(
            lines, [""] * len(lines), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False
        )
        for text, label in zip(legend.get_texts(), row.bands, strict=True):
            text.set(text=shortened(label, 45), parse_math=False)
    _save(figure, file)


def _figure(rows: int, legend_width: float = 0) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12 + legend_width, 3.4 * rows), layout="constrained")
    grid = figure.subplots(rows, 3, squeeze=False)
    for axes in grid.flat:
        axes.grid(alpha=0.25)
    return figure, grid


def _save(figure: Any, file: IO[bytes]) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="png", dpi=100, metadata={"Software": None})
