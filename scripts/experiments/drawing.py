"""A figure's picture, from its table."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullLocator
from PIL import Image

from scripts.experiments.measuring import DEFAULT, SKIPPED, TIMED_OUT

LETTERS = "abcdefgh"
_STYLES = {
    "MPFCI": ("C0", "o"),
    "NoCH": ("C1", "s"),
    "NoSuper": ("C2", "^"),
    "NoSub": ("C4", "v"),
    "NoBound": ("C3", "D"),
    "BFS": ("C5", "P"),
    "Naive": ("C6", "*"),
    DEFAULT: ("black", "."),
    "FI": ("C0", "o"),
    "FCI": ("C0", "s"),
    "PFI": ("C3", "o"),
    "PFCI": ("C3", "s"),
    "exact": ("black", "."),
    "poisson": ("C3", "D"),
    "precision": ("C0", "o"),
    "recall": ("C1", "s"),
}
"""This gives a colour and a marker to each system, and to each column that is drawn without one."""
_TIME_OUT: dict[str, Any] = {"marker": "x", "markersize": 7, "markeredgewidth": 2, "linestyle": "none"}


class Panel(NamedTuple):
    """A panel has a line for each column in `ys`, and for each system if the table has that column."""

    title: str
    x: str
    ys: tuple[str, ...]
    y_label: str = ""


class Chart(NamedTuple):
    title: str
    table: pd.DataFrame
    """The column `panel` has the letter of the panel that shows the row."""
    panels: Sequence[Panel]
    columns: int


def _draw_line(axes: Axes, rows: pd.DataFrame, panel: Panel, system: str, place: int) -> None:
    """Draw one line, ending in a cross if it hit the time limit. Crosses at one point are stacked."""
    measure = panel.ys[place].removesuffix("seconds").rstrip("_")
    colour, marker = _STYLES[system or measure]
    xs, ys = rows[panel.x].astype(float), rows[panel.ys[place]].astype(float)
    timed_out = (rows["status"] == TIMED_OUT) if "status" in rows else pd.Series(False, rows.index)
    axes.plot(
        xs[~timed_out],
        ys[~timed_out],
        color=colour,
        label=f"{system} {measure}".strip(),
        marker="+" if system and place else marker,
        fillstyle="none",
        linestyle="--" if place % 2 else "-",
    )
    if timed_out.any():
        axes.plot(xs[-2:], ys[-2:], color=colour, linestyle=":")
        x, limit = xs[timed_out].item(), ys[timed_out].item()
        crosses = sum(line.get_gid() == f"cross at {x}" for line in axes.lines)
        axes.plot(x, limit * 1.5**crosses, color=colour, gid=f"cross at {x}", **_TIME_OUT)
        axes.axhline(limit, color="grey", linewidth=0.6, zorder=0)


def _draw_panel(axes: Axes, rows: pd.DataFrame, panel: Panel) -> None:
    ticks = sorted(set(rows[panel.x]))
    if "status" in rows:
        rows = rows[rows["status"] != SKIPPED]
    for system, own in rows.groupby("system", sort=False) if "system" in rows else [("", rows)]:
        for place in range(len(panel.ys)):
            _draw_line(axes, own, panel, system, place)
    if "precision" in panel.ys:
        axes.ticklabel_format(axis="y", useOffset=False)
        lowest = min([0.999, *rows["precision"].dropna(), *rows["recall"].dropna()])
        axes.set_ylim(lowest - 0.1 * (1 - lowest), 1 + 0.1 * (1 - lowest))
    else:
        axes.set_yscale("log", nonpositive="mask")
        # A narrow range would make noise look like a trend.
        low, high = axes.get_ylim()
        widening = max(20 * low / high, 1) ** 0.5
        axes.set_ylim(low / widening, high * widening)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,), numticks=12))
        axes.yaxis.set_major_formatter(FormatStrFormatter("%.7g"))
        axes.yaxis.set_minor_locator(NullLocator())
    if panel.x.startswith("min_sup") and ticks[-1] > 4 * ticks[0]:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    axes.tick_params(axis="x", labelrotation=45 if len(ticks) > 6 else 0)
    axes.set_xticks(ticks)
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.set(xlabel=panel.x, ylabel=panel.y_label or " and ".join(panel.ys))
    axes.tick_params(labelsize=8)
    axes.grid(alpha=0.25)


def draw(chart: Chart, path: Path) -> None:
    rows = len(chart.panels) // chart.columns
    figure = Figure(figsize=(max(9, 3.4 * chart.columns), 0.8 + 3 * rows), layout="constrained")
    figure.suptitle(chart.title)
    legend: dict[str, Any] = {}
    for letter, panel in zip(LETTERS, chart.panels, strict=False):
        axes = figure.add_subplot(rows, chart.columns, LETTERS.index(letter) + 1)
        axes.set_title(f"({letter}) {panel.title}", fontsize=9.5)
        _draw_panel(axes, chart.table[chart.table["panel"] == letter], panel)
        legend |= {label: line for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    if TIMED_OUT in set(chart.table.get("status", ())):
        legend[TIMED_OUT] = Line2D([], [], color="grey", **_TIME_OUT)
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=len(legend), frameon=False)
    # A palette makes the file a third of the size.
    png = io.BytesIO()
    figure.savefig(png, dpi=100)
    Image.open(png).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
