"""Figures. Each is a function from one device's `rates_frame` to a matplotlib figure."""

from __future__ import annotations

import io
import itertools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import Bbox
from matplotlib.typing import LineStyleType

from portamark.report.labels import number

Colour = tuple[float, float, float]

_WIDTH = 9.0  # inches
_ROW_HEIGHT = 0.17
_INK = "#222222"
_MARKERS = "osD^vP<>X*ph"
_DASHES: tuple[LineStyleType, ...] = ("-", "--", "-.", ":")
_SETTINGS = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],  # comes with matplotlib, so every machine lays out alike
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "portamark",  # ids are otherwise random
}


@contextmanager
def _style() -> Iterator[None]:
    """Our look, whatever the user's matplotlibrc says."""
    settings = {**sns.axes_style("whitegrid"), **_SETTINGS}
    with matplotlib.style.context(settings, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        yield


@_style()
def to_svg(figure: Figure) -> str:
    # SVG ids hash the axes' positions, whose last bits are up to the layout solver: round them.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for axes in figure.axes:
        axes.set_position(Bbox(axes.get_position().get_points().round(4)))
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


@_style()
def bandwidth_figure(frame: pd.DataFrame) -> Figure:
    """A bar for each case beside its own ceiling, with a panel for each level of memory."""
    colours = _colours(frame)
    panels = _by_level(frame[frame.gb_per_s > 0])
    rows = [len(panel) + 1.4 * panel.problem.nunique() for _, panel in panels]
    height = _ROW_HEIGHT * sum(rows) + 1.0 * len(panels)
    figure = Figure(figsize=(_WIDTH, height), layout=ConstrainedLayoutEngine(h_pad=0.1))
    grid = figure.add_gridspec(len(panels), height_ratios=rows)
    for index, (level, panel) in enumerate(panels):
        axes = figure.add_subplot(grid[index])
        _draw_bars(axes, panel, colours)
        ceiling = _spread(panel.ceiling_gb_per_s)
        title = f"Data in {level}: the black line is the measured ceiling, {ceiling} GB/s"
        axes.set_title(_plain(title if ceiling else "No measured ceiling"), loc="left", size=10)
        axes.set_xlabel("Achieved bandwidth by time_s (GB/s)")
    return figure


@_style()
def roofline_figure(frame: pd.DataFrame) -> Figure:
    """Each case with both flops and bytes, under every roof that one of them is held against."""
    colours = _colours(frame)
    points = frame[(frame.gb_per_s > 0) & (frame.gflop_per_s > 0)]
    points = points.assign(intensity=points.gflop_per_s / points.gb_per_s)
    figure = Figure(layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    ridges = (points.ceiling_gflop_per_s / points.ceiling_gb_per_s).dropna()
    intensities = [*points.intensity, *ridges]
    left, right = min(intensities) / 2, max(intensities) * 4
    keys = _draw_roofs(axes, points, left, right) + _draw_points(axes, points, colours)
    axes.set_xlim(left, right)
    axes.set_xlabel("Arithmetic intensity (FLOP/byte)")
    axes.set_ylabel("Achieved rate by time_s (GFLOP/s)")
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 5000 else (1,)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_locator(NullLocator())
    figure.legend(keys, [str(key.get_label()) for key in keys], loc="outside right upper")
    figure.set_size_inches(_WIDTH, max(4.4, 0.2 * len(keys) + 0.4))
    return figure


def _draw_bars(axes: Axes, panel: pd.DataFrame, colours: dict[str, Colour]) -> None:
    panel = pd.concat(group for _, group in panel.groupby("problem", sort=False))
    places: list[float] = []
    row = 0.0
    for problem, group in panel.groupby("problem", sort=False):
        heading = _plain(str(problem))
        axes.text(0.005, row, heading, va="center", transform=axes.get_yaxis_transform())
        places += [row + 1 + index for index in range(len(group))]
        row += len(group) + 1.4
    axes.barh(places, panel.gb_per_s, height=0.85, color=[colours[name] for name in panel.series])
    tops, bottoms = [place - 0.5 for place in places], [place + 0.5 for place in places]
    axes.vlines(panel.ceiling_gb_per_s, tops, bottoms, color=_INK, linewidth=1.8)
    # Plain texts in the margins: ticks would take several times as long to lay out.
    beside = {"va": "center", "transform": axes.get_yaxis_transform(), "size": 8}
    for place, variant, rate in zip(places, panel.variant, panel.gb_per_s, strict=True):
        axes.text(-0.008, place, _plain(variant), beside, ha="right")
        axes.text(1.008, place, number(rate), beside, ha="left")
    axes.set_yticks([])
    axes.set_ylim(row - 0.6, -0.8)
    axes.set_xlim(0, 1.04 * panel[["gb_per_s", "ceiling_gb_per_s"]].max().max())


def _draw_roofs(axes: Axes, points: pd.DataFrame, left: float, right: float) -> list[Line2D]:
    """Draw the roofs, of which a level has one for each run, and return their legend keys."""
    keys = []
    roofed = points.dropna(subset=["ceiling_gb_per_s", "ceiling_gflop_per_s"])
    for (level, group), dashes in zip(_by_level(roofed), itertools.cycle(_DASHES)):
        roofs = set(zip(group.ceiling_gb_per_s, group.ceiling_gflop_per_s, strict=True))
        for bandwidth, peak in sorted(roofs):
            corners = [left, peak / bandwidth, right], [left * bandwidth, peak, peak]
            axes.plot(*corners, color=_INK, linestyle=dashes, linewidth=1)
        label = _plain(f"{level}: {_spread(group.ceiling_gb_per_s)} GB/s")
        keys.append(Line2D([], [], color=_INK, linestyle=dashes, linewidth=1, label=label))
    for precision, group in roofed.groupby("precision"):
        label = _plain(f"{precision} peak: {_spread(group.ceiling_gflop_per_s)} GFLOP/s")
        keys.append(Line2D([], [], linestyle="", label=label))
    return keys


def _draw_points(axes: Axes, points: pd.DataFrame, colours: dict[str, Colour]) -> list[Line2D]:
    """Draw a shape for each workload in a colour for each series, and return their legend keys."""
    keys = [
        Line2D([], [], color=colours[name], linewidth=6, label=_plain(name))
        for name in sorted(set(points.series))
    ]
    markers = itertools.chain(_MARKERS, (f"${count}$" for count in itertools.count(1)))
    for (workload, group), marker in zip(points.groupby("workload"), markers, strict=False):
        edges = [colours[name] for name in group.series]
        axes.scatter(
            group.intensity, group.gflop_per_s, 45, marker=marker, zorder=3,
            facecolors="none", edgecolors=edges, linewidths=1.3,
        )  # fmt: skip
        label = _plain(str(workload))
        keys.append(Line2D([], [], color=_INK, marker=marker, mfc="none", ls="", label=label))
    return keys


def _by_level(frame: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Memory first, then the caches from the outside in."""
    levels = sorted(set(frame.level), reverse=True)
    return [(level, frame[frame.level == level]) for level in levels]


def _colours(frame: pd.DataFrame) -> dict[str, Colour]:
    names = list(frame.series.cat.categories)
    return dict(zip(names, sns.color_palette("colorblind", len(names)), strict=True))


def _spread(values: pd.Series[float]) -> str:
    """One value, a range where runs differ, or nothing."""
    known = values.dropna()
    ends = [] if known.empty else [number(known.min()), number(known.max())]
    return " to ".join(dict.fromkeys(ends))


def _plain(text: str) -> str:
    """Keep a name from being read as mathtext, or from breaking the SVG."""
    return "".join(each if each.isprintable() else " " for each in text).replace("$", r"\$")
