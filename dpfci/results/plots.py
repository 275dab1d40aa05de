"""Pictures of tables, of a support and of scores. They use no pyplot, so they need no display."""

from __future__ import annotations

import io
import os
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dpfci.errors import InputError
from dpfci.results.columns import LISTS
from dpfci.results.display import shorten
from dpfci.results.labels import show
from dpfci.storage.places import Place
from dpfci.storage.whole import AtomicFile
from dpfci.wording import printable

if TYPE_CHECKING:
    from dpfci.correction.trust import Calibration, Dependence

try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise InputError("plots need matplotlib: install it with pip install 'dpfci[plot]'") from error

Row = dict[str, Any]

MOST_ITEMSETS = 200
_MOST_ITEMS = 60
_LONGEST_LABEL = 36
_MOST_CURVES = 24
_CELL = 0.24  # inches
_INK, _BLUE, _ORANGE, _GREY, _STRIPE = "#222222", "#3b75af", "#e08a2c", "#bbbbbb", "#f2f2f2"
_PALE = "#b7d0e8"
_PLAIN_TEXT: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False, "font.size": 9}


class NotebookFigure(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def checked_top(top: Any) -> int:
    if not isinstance(top, int) or not 1 <= top <= MOST_ITEMSETS:
        raise InputError(f"`top` must be a whole number from 1 to {MOST_ITEMSETS}, not {top!r}")
    return top


@matplotlib.rc_context(_PLAIN_TEXT)
def plot_rows(rows: list[Row], title: str, remark: str, path: str | os.PathLike[str] | None) -> Figure:
    """Draw a line for each row: its items as joined dots, and then its main values.

    `remark` says how many rows these are of the table's, or why there are none.
    """
    if not rows:
        figure = NotebookFigure(figsize=(7, 2))
        figure.text(0.5, 0.5, textwrap.fill(remark, 80), ha="center", va="center")
        return _saved(figure, path)
    itemsets = [[item for name in LISTS for item in row.get(name, ())] for row in rows]
    uses, panels = Counter(item for itemset in itemsets for item in itemset), _panels(rows)
    items = [item for item, _ in uses.most_common(_MOST_ITEMS)]
    names = [shorten(printable(str(item)), _LONGEST_LABEL) for item in items]
    if len(uses) > len(items):
        remark += f", with the {len(items)} commonest of their {len(uses):,} items"
    if "consequent" in rows[0]:
        remark += ". An orange square is a consequent."

    widths = [_CELL * max(len(items), 3), *[2.4] * len(panels)]
    width = sum(widths) + 0.8
    heading = textwrap.wrap(printable(title), int(width * 9))
    height = _CELL * len(rows) + 0.085 * max(map(len, names)) + 0.25 * len(heading) + 1.1
    figure = NotebookFigure(figsize=(width, height), layout="constrained")
    figure.suptitle("\n".join(heading), fontsize=13, parse_math=False, usetex=False)
    figure.supxlabel(remark, fontsize=8, color=_INK)
    matrix, *others = figure.subplots(1, len(widths), sharey=True, width_ratios=widths)
    _draw_matrix(matrix, itemsets, items, names)
    for line, row in enumerate(rows):
        columns = [items.index(item) for item in row.get("consequent", ()) if item in items]
        matrix.scatter(columns, [line] * len(columns), s=70, color=_ORANGE, marker="s", zorder=4)
    for axes, draw in zip(others, panels, strict=True):
        axes.set_title(draw(axes, rows), loc="left", fontsize=9, y=1)
        axes.set_xticks([])
    for axes in figure.axes:
        for line in range(0, len(rows), 2):
            axes.axhspan(line - 0.5, line + 0.5, color=_STRIPE, linewidth=0, zorder=0)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    matrix.set(ylim=(len(rows) - 0.5, -0.5), yticks=[])
    return _saved(figure, path)


def _panels(rows: list[Row]) -> list[Callable[[Axes, list[Row]], str]]:
    """Choose what to draw beside the items. Each function draws one panel, and returns its title."""
    present = rows[0].keys()
    if "p_value" in present:
        return [_draw_means if "mean" in present else _draw_shares, _draw_groups]
    support: Any = _draw_intervals
    if present.isdisjoint({"count", "interval", "verified_support"}):
        support = partial(_draw_bars, name="expected_support", colour=_BLUE)
    bars: list[str] = [name for name in ("confidence", "lift") if name in present]
    # The first of these is the one that the table is about. Bars that are all full would say nothing.
    for name in ("verified_probability", "probability", "frequent_probability"):
        if name in present:
            bars += [name] if min(row[name] for row in rows) < 0.9995 else []
            break
    return [support, *(partial(_draw_bars, name=name, colour=_ORANGE) for name in bars)]


def _draw_matrix(axes: Axes, itemsets: list[list[Any]], items: list[Any], names: list[str]) -> None:
    held = np.array([[item in itemset for item in items] for itemset in map(set, itemsets)])
    for dots, colour, size in ((~held, _GREY, 6), (held, _INK, 55)):
        lines, columns = np.nonzero(dots)
        axes.scatter(columns, lines, s=size, color=colour, linewidths=0, zorder=2)
    for line, columns in enumerate(map(np.flatnonzero, held)):
        axes.plot(columns, [line] * len(columns), color=_INK, linewidth=1.3, zorder=3)
    axes.xaxis.tick_top()
    rotation = 90 if max(map(len, names)) > 2 else 0
    axes.set_xticks(range(len(items)), names, rotation=rotation, parse_math=False, usetex=False)
    axes.set_xlim(-0.6, len(items) - 0.4)


def _draw_bars(axes: Axes, rows: list[Row], name: str, colour: str) -> str:
    values, is_share = [row[name] for row in rows], name.endswith(("probability", "confidence"))
    style = ".3f" if is_share else ",.2f" if name == "lift" or max(values) < 100 else ",.0f"
    bars = axes.barh(range(len(values)), values, height=0.65, color=colour, zorder=2)
    axes.bar_label(bars, [format(value, style) for value in values], padding=3, fontsize=8)
    axes.set_xlim(0, 1.45 * (1 if is_share else max(values) or 1))
    return name.replace("_", " ")


def _draw_intervals(axes: Axes, rows: list[Row]) -> str:
    if "verified_support" in rows[0]:
        title = "verified support, 95% interval"
        middle, low, high = ([row[f"verified_{name}"] for row in rows] for name in ("support", "low", "high"))
    else:
        title = "support, 95% interval" if "interval" in rows[0] else "support, interval of 95% or more"
        middle = [row["expected_support"] for row in rows]
        low, high = map(
            list, zip(*(row.get("interval") or _widest_interval(row) for row in rows), strict=True)
        )
    lines, longest = np.arange(len(rows)), max(*high, *middle) or 1
    axes.barh(lines, middle, height=0.65, color=_PALE, zorder=2)
    axes.hlines(lines, low, high, color=_INK, zorder=3)
    axes.scatter(middle, lines, s=14, color=_INK, zorder=3)
    for line, ends in enumerate(zip(low, high, strict=True)):
        text = " to ".join(dict.fromkeys(f"{end:,.0f}" for end in ends))
        axes.text(1.05 * longest, line, text, va="center", fontsize=8)
    axes.set_xlim(0, 1.9 * longest)
    return "support" if low == high else title


def _widest_interval(row: Row) -> tuple[float, float]:
    """A support of a given count and mean spreads most if all its chances are equal (Hoeffding 1956)."""
    from scipy.stats import binom

    return binom.interval(0.95, row["count"], min(row["expected_support"] / max(row["count"], 1), 1))


def _draw_shares(axes: Axes, rows: list[Row]) -> str:
    inside, outside = ([row[name] for row in rows] for name in ("share", "share_elsewhere"))
    lines, longest = np.arange(len(rows)), max(*inside, *outside) or 1
    axes.barh(lines - 0.17, inside, height=0.34, color=_BLUE, zorder=2)
    axes.barh(lines + 0.17, outside, height=0.34, color=_GREY, zorder=2)
    for line, shares in enumerate(zip(inside, outside, strict=True)):
        axes.text(
            max(shares) + 0.03 * longest, line, "{:.1%} / {:.1%}".format(*shares), va="center", fontsize=8
        )
    axes.set_xlim(0, 1.75 * longest)
    return "share in the group / elsewhere"


def _draw_means(axes: Axes, rows: list[Row]) -> str:
    inside, outside = ([row[name] for row in rows] for name in ("mean", "mean_elsewhere"))
    lines, low, high = np.arange(len(rows)), min(*inside, *outside), max(*inside, *outside)
    span = high - low or 1
    axes.hlines(lines, outside, inside, color=_GREY, zorder=1)
    for means, colour in ((outside, _GREY), (inside, _BLUE)):
        axes.scatter(means, lines, s=30, color=colour, zorder=2)
    for line, pair in enumerate(zip(inside, outside, strict=True)):
        axes.text(high + 0.1 * span, line, "{:.4g} / {:.4g}".format(*pair), va="center", fontsize=8)
    axes.set_xlim(low - 0.06 * span, high + span)
    return "mean with the itemset / without"


def _draw_groups(axes: Axes, rows: list[Row]) -> str:
    for line, row in enumerate(rows):
        axes.text(0.02, line, shorten(printable(str(row.get("group", ""))), 22), va="center", fontsize=8)
        axes.text(0.98, line, f"{row['adjusted_p_value']:.2g}", va="center", ha="right", fontsize=8)
    axes.set_xlim(0, 1)
    axes.set_title("adjusted p-value", loc="right", fontsize=9, y=1)
    return "group" if "group" in rows[0] else ""


@matplotlib.rc_context(_PLAIN_TEXT)
def plot_support(
    lowest: int,
    masses: NDArray[np.float64],
    min_support: int | None,
    labels: Sequence[str | int],
    path: str | os.PathLike[str] | None = None,
) -> Figure:
    """Draw the distribution of an itemset's support: `masses[i]` is the chance that it is `lowest + i`."""
    seen = np.flatnonzero(masses >= 1e-4 * masses.max())
    first, stop = lowest + seen[0], lowest + seen[-1] + 1
    cut = first if min_support is None else int(np.clip(min_support, first, stop))
    figure = NotebookFigure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for start, end, colour in ((first, cut, _GREY), (cut, stop, _BLUE)):
        heights = masses[start - lowest : end - lowest]
        if stop - first <= 80:
            axes.bar(np.arange(start, end), heights, width=0.85, color=colour)
        else:
            axes.stairs(heights, np.arange(start, end + 1) - 0.5, fill=True, color=colour)
    left, right = float(first), float(stop - 1)
    if min_support is not None:
        tail = min(masses[max(min_support - lowest, 0) :].sum(), 1.0)
        label = f"min_support {min_support:,} is reached with probability {tail:.4g}"
        axes.axvline(min_support - 0.5, color=_ORANGE, linestyle="--", label=label)
        figure.legend(loc="outside lower center", frameon=False)
        left, right = min(left, min_support), max(right, min_support)
    margin = 1.2 + 0.03 * (right - left)
    axes.set(xlim=(max(left - margin, 0.5 - margin), right + margin), xlabel="support", ylabel="probability")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(textwrap.fill(f"Support of the itemset {shorten(show(labels), 150)}", 70), fontsize=10)
    return _saved(figure, path)


@matplotlib.rc_context(_PLAIN_TEXT)
def plot_trust(
    labels: list[Calibration], pairs: list[Dependence], path: str | os.PathLike[str] | None
) -> Figure:
    """Draw a small calibration curve for each label, and below them the pairs' true and expected counts."""
    shown = labels[:_MOST_CURVES]
    columns = max(min(len(shown), 6), 1)
    heights = 1.5 * -(-len(shown) // columns) + 0.8, _CELL * len(pairs) + 1
    figure = NotebookFigure(figsize=(9, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=heights)
    above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    which = "each label" if len(shown) == len(labels) else f"the {len(shown)} worst of {len(labels):,} labels"
    above.suptitle(f"Calibration of {which}: good scores lie on the diagonal")
    above.supxlabel("score", fontsize=9)
    above.supylabel("true share", fontsize=9)
    for place, own in enumerate(shown):
        axes, (scores, truth, sizes) = (
            above.add_subplot(-(-len(shown) // columns), columns, place + 1),
            own.curve,
        )
        axes.plot([0, 1], [0, 1], color=_GREY, linewidth=1)
        axes.plot(scores[sizes >= 5], truth[sizes >= 5], color=_BLUE, linewidth=0.7)
        axes.scatter(scores, truth, s=4 * np.sqrt(sizes.clip(max=400)), color=_BLUE, linewidths=0)
        axes.set(xlim=(-0.08, 1.08), ylim=(-0.08, 1.08), xticks=[0, 1], yticks=[0, 1])
        axes.set_title(shorten(show([own.label]), 20), fontsize=8)
        axes.label_outer()
    axes, lines = below.subplots(), np.arange(len(pairs))
    axes.barh(lines - 0.17, [own.seen for own in pairs], 0.34, color=_BLUE, label="true")
    axes.barh(lines + 0.17, [own.expected for own in pairs], 0.34, color=_GREY, label="if independent")
    axes.set_yticks(lines, [shorten(show(own.labels), 50) for own in pairs], parse_math=False, usetex=False)
    axes.set(ylim=(len(pairs) - 0.4, -0.6), xlabel="checked records that hold both")
    axes.spines[["top", "right"]].set_visible(False)
    below.suptitle("The pairs furthest from independence")
    below.legend(loc="outside right center", frameon=False)
    return _saved(figure, path)


def _saved(figure: Figure, path: str | os.PathLike[str] | None) -> Figure:
    if path is None:
        return figure
    place = Place.of(path)
    form = os.path.splitext(place.name)[1][1:].lower()
    if form not in figure.canvas.get_supported_filetypes():
        raise InputError(
            f"{place.name}: the picture's format is not clear from the name; end it in .png, .svg or .pdf. "
            "For an .html report, use write"
        )
    with AtomicFile(place) as file:
        figure.savefig(file, format=form, dpi=150)
    return figure
