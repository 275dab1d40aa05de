"""A measured column is cut into bins, and with error bars it is spread over them.

The edges 0, 30, 60 make the bins (-inf, 0), [0, 30), [30, 60) and [60, inf), so every value has one.
"""

from __future__ import annotations

import itertools

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.elementary import normal_below
from dpfci.compiled.jit import kernel
from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.readers.columns import Column
from dpfci.readers.decode.entries import Coordinates
from dpfci.readers.faults import Fault
from dpfci.readers.schema import ColumnType
from dpfci.readers.table import Table

_REACH = 8.0
"""Less than 1e-15 lies beyond so many standard deviations, and goes to the last bin within reach."""


def measurements(column: Column, thousands: str | None) -> tuple[NDArray[np.integer], NDArray[np.float64]]:
    """Return the rows whose value is known, and those values."""
    held, present = column.filled()
    values = present.numbers(thousands)
    known = np.flatnonzero(~np.isnan(values))
    rows, values = known if held is None else held[known], values[known]
    for row in rows[np.isinf(values)][:1]:
        raise Fault(
            column.at(row),
            f"{column.spelling(row)[:60]!r} is not a finite number, and the column is cut into `bins`. Mend "
            "the cell, or name it in `missing`",
        )
    return rows, values


def binned(table: Table, own: ColumnType) -> tuple[pa.Array, Coordinates, int]:
    """Return the items `name=[low, high)`, the rows that may hold each, and the number of unknown cells."""
    column, bounds, chances = table[own.name], np.array(own.edges, np.float64), None
    rows, values = measurements(column, own.thousands)
    if column.type == pa.float32():  # There 0.7 is a little less than the edge 0.7.
        bounds = bounds.astype(np.float32).astype(np.float64)
    if own.error:
        is_column = type(own.error) is tuple
        spreads = _deviations(table[own.error[0]], rows) if is_column else np.full(len(rows), own.error)
        firsts = np.searchsorted(bounds, values - _REACH * spreads, "right")
        lasts = np.searchsorted(bounds, values + _REACH * spreads, "right")
        offsets = arrays.offsets_of(lasts - firsts + 1)
        check_size(offsets[-1], f"bins within reach of the values in column {own.name!r}")
        codes, chances = np.empty(offsets[-1], np.int32), np.empty(offsets[-1])
        _spread(values, spreads, bounds, firsts, offsets, codes, chances)
        rows = np.repeat(rows, np.diff(offsets))
    else:
        codes = np.searchsorted(bounds, values, "right").astype(np.int32)
    used = np.bincount(codes, minlength=len(bounds) + 1) > 0
    labels = arrays.strings_of(itertools.compress(bin_names(own), used))
    codes = (np.cumsum(used, dtype=np.int32) - 1)[codes]
    return labels, Coordinates(rows, codes, chances), table.rows - len(values)


def bin_names(column: ColumnType) -> list[str]:
    spelled = [repr(edge + 0.0).removesuffix(".0") for edge in column.edges]
    lows = ["(-inf", *(f"[{edge}" for edge in spelled)]
    return [f"{column.name}={low}, {high})" for low, high in zip(lows, [*spelled, "inf"], strict=True)]


def _deviations(column: Column, rows: NDArray[np.integer]) -> NDArray[np.float64]:
    spreads = column.numbers("")[rows]
    for row in rows[~(np.isfinite(spreads) & (spreads >= 0))][:1]:
        cell = column.spelling(row)[:60]
        cause = f"{cell!r} is not a standard deviation" if cell else "the standard deviation is missing"
        raise Fault(column.at(row), f"{cause}. Give a number from 0 up")
    return spreads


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
            is_last = entry + 1 == offsets[row + 1]
            up_to = 1.0 if is_last else normal_below((edges[code] - values[row]) / spreads[row])
            chances[entry] = up_to - before if up_to > before else 0.0
            before = up_to if up_to > before else before
