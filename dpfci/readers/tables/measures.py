"""Measured columns: cut into bins, and with error bars spread over them.

The edges 0, 30, 60 make the bins (-inf, 0), [0, 30), [30, 60) and [60, inf), so every value has one.
"""

from __future__ import annotations

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.compiled.elementary import exp
from dpfci.compiled.jit import inlined, kernel
from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers.option_values import Cut
from dpfci.readers.tables.sheet import WORD, Column, Sheet
from dpfci.readers.tables.sorts import Items

DEFAULT_BINS = 3
_REACH = 8.0
"""In standard deviations. Less than 1e-15 lies beyond, which goes to the last bin within reach."""
_UNKNOWN = ("?", "-", "\N{EN DASH}", "None", "#N/A")
_ABOVE = (
    3.52624965998911e-2,
    0.700383064443688,
    6.37396220353165,
    33.912866078383,
    112.079291497871,
    221.213596169931,
    220.206867912376,
)
_BELOW = (
    8.83883476483184e-2,
    1.75566716318264,
    16.064177579207,
    86.7807322029461,
    296.564248779674,
    637.333633378831,
    793.826512519948,
    440.413735824752,
)
"""Hart's quotient for the normal tail. The system's own `erfc` gives other bits on other platforms."""


def measurements(column: Column, sheet: Sheet) -> NDArray[np.float64]:
    """NaN for a missing one, and WORD for what is no number."""
    values = column.amounts(decimal_commas=sheet.choices.get("delimiter") == ";")
    if column.readable and (values == WORD).any():
        codes, labels = column.encoded
        unknown = pc.is_in(labels.cast(pa.string()), arrays.strings_of(_UNKNOWN))
        values[np.append(arrays.to_numpy(unknown, np.uint8), 0)[codes] > 0] = np.nan
    return values


def finite_measurements(column: Column, sheet: Sheet) -> NDArray[np.float64]:
    values = measurements(column, sheet)
    if (faulty := np.isinf(values)).any():
        row = int(faulty.argmax())
        raise InputError(
            f"{sheet.cell(column)(row)}: {column.spelling(row)[:60]!r} is not a finite number, and the "
            "column is cut into `bins`. Mend the cell, or empty it"
        )
    return values


def binned(column: Column, sheet: Sheet, cut: Cut, error: float | Column) -> Items:
    """The item `name=[low, high)`: for certain, or each with its normal probability."""
    values = finite_measurements(column, sheet)
    edges = (
        cut
        if isinstance(cut, tuple)
        else equal_counts(*np.unique(values[~np.isnan(values)], return_counts=True), cut)
    )
    bounds = np.array(edges, np.float64)
    if pa.types.is_float32(column.values.type):  # There 0.7 is a little less than the edge 0.7.
        bounds = bounds.astype(np.float32).astype(np.float64)
    rows = np.flatnonzero(~np.isnan(values))
    values, chances = values[rows], None
    if isinstance(error, Column) or error:
        spreads = _deviations(error, sheet, rows) if isinstance(error, Column) else np.full(len(rows), error)
        firsts, lasts = (
            np.searchsorted(bounds, values + side * spreads, "right") for side in (-_REACH, _REACH)
        )
        offsets = arrays.offsets_of(lasts - firsts + 1)
        check_size(offsets[-1], f"bins within reach of the values in column {column.name!r}")
        codes, chances = np.empty(offsets[-1], np.int32), np.empty(offsets[-1])
        _spread(values, spreads, bounds, firsts, offsets, codes, chances)
        rows = np.repeat(rows, np.diff(offsets))
    else:
        codes = np.searchsorted(bounds, values, "right").astype(np.int32)
    used = np.bincount(codes, minlength=len(edges) + 1) > 0
    names = bin_names(column.name, edges)
    labels = arrays.strings_of(itertools.compress(names, used))
    return Items(labels, rows, (np.cumsum(used, dtype=np.int32) - 1)[codes], chances, edges=edges)


def bin_names(name: object, edges: tuple[float, ...]) -> list[str]:
    spelled = [repr(edge + 0.0).removesuffix(".0") for edge in edges]
    lows = ["(-inf", *(f"[{edge}" for edge in spelled)]
    return [f"{name}={low}, {high})" for low, high in zip(lows, [*spelled, "inf"], strict=True)]


def _deviations(column: Column, sheet: Sheet, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    spreads = measurements(column, sheet)[rows]
    if (faulty := ~(np.isfinite(spreads) & (spreads >= 0))).any():
        row = int(rows[faulty.argmax()])
        cell = column.spelling(row)[:60]
        cause = f"{cell!r} is no standard deviation" if cell else "the standard deviation is missing"
        raise InputError(f"{sheet.cell(column)(row)}: {cause}. Give a number from 0 up")
    return spreads


def equal_counts(values: NDArray[np.float64], counts: NDArray[np.int64], bins: int) -> tuple[float, ...]:
    """Edges that share some ascending values out as evenly as their counts allow."""
    if len(values) < 2:
        return ()
    steps, wanted = np.cumsum(counts)[:-1], np.arange(1, bins) * counts.sum() / bins
    nearest = np.unique(np.searchsorted((steps[1:] + steps[:-1]) / 2, wanted))
    return tuple(_between(float(values[step]), float(values[step + 1])) for step in nearest)


def _between(low: float, high: float) -> float:
    """A number with few digits that is above `low`, and not above `high`."""
    rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 17))
    return next((edge for edge in rounded if low + (high - low) / 4 < edge <= high), high)


@inlined
def _below(z: float) -> float:
    """P(a standard normal variable < z), within 1e-15."""
    x, above, below = abs(z), 0.0, 0.0
    for coefficient in _ABOVE:
        above = above * x + coefficient
    for coefficient in _BELOW:
        below = below * x + coefficient
    tail = exp(-0.5 * x * x) * above / below if x < 2 * _REACH else 0.0
    return tail if z < 0 else 1.0 - tail


@kernel
def _spread(
    values: NDArray[np.float64],
    spreads: NDArray[np.float64],
    edges: NDArray[np.float64],
    firsts: NDArray[np.intp],
    offsets: NDArray[np.int64],
    codes: NDArray[np.int32],
    chances: NDArray[np.float64],
) -> None:
    for row in range(len(values)):
        before = 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            codes[entry] = code = firsts[row] + entry - offsets[row]
            up_to = (
                _below((edges[code] - values[row]) / spreads[row]) if entry + 1 < offsets[row + 1] else 1.0
            )
            chances[entry] = up_to - before if up_to > before else 0.0
            before = up_to if up_to > before else before
