"""The edges of bins of equal counts are as exact as if one process held all the values.

Each part gives evenly spaced marks among its sorted values. Those bracket the value at each wanted rank.
Then each gives its values within the brackets, and of each stretch between them only the ends and a count.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.readers.decode.measures import measurements
from dpfci.readers.parts import Fact
from dpfci.readers.table import Table
from dpfci.storage.part_store import PartFuture, PartStore

MARKS = 2048
"""A part gives so many values at first."""

Values = NDArray[np.float64]


def edges_of(name: Any, thousands: str | None, bins: int) -> Fact:
    return Fact(sorted_values, (name, thousands, bins), _edges)


def sorted_values(table: Table, name: Any, thousands: str | None, bins: int) -> Values:
    return np.sort(measurements(table[name], thousands)[1])


def _edges(
    store: PartStore, columns: Sequence[PartFuture], name: Any, thousands: Any, bins: int
) -> tuple[float, ...]:
    marks, sizes = zip(*store.fetch([store.submit(_marks, own) for own in columns], 64), strict=True)
    values, order = np.concatenate(marks), np.argsort(np.concatenate(marks), kind="stable")
    if not len(values):
        return ()
    values, ranks = values[order], np.cumsum(np.concatenate(sizes)[order])
    # In each part, up to one step of values may lie below a mark without being counted there.
    doubt, wanted = sum(int(own.max(initial=0)) for own in sizes) + 2, np.arange(1, bins) * ranks[-1] / bins
    padded = np.concatenate([[-np.inf], values, [np.inf]])
    lows = padded[np.searchsorted(ranks, wanted - doubt)]
    highs = padded[np.searchsorted(ranks, wanted + doubt) + 1]
    near = store.fetch([store.submit(_near, own, lows, highs) for own in columns], 8)
    kept, counts = zip(*near, strict=True)
    distinct, places = np.unique(np.concatenate(kept), return_inverse=True)
    return _equal_counts(distinct, np.bincount(places, np.concatenate(counts)).astype(np.int64), bins)


def _marks(values: Values) -> tuple[Values, NDArray[np.int64]]:
    """Return some values, each with the number that it stands for: itself, and those since the one before."""
    ends = np.unique(np.linspace(0, len(values), MARKS + 1).astype(np.int64))
    return values[ends[1:] - 1], np.diff(ends)


def _near(values: Values, lows: Values, highs: Values) -> tuple[Values, NDArray[np.int64]]:
    """Return the different values in and next to the brackets. A count takes in those left out after it."""
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf) > 0)
    distinct, kept = values[firsts], np.zeros(len(firsts), bool)
    starts, stops = np.searchsorted(distinct, lows), np.searchsorted(distinct, highs, "right")
    for start, stop in zip(starts, stops, strict=True):
        kept[max(start - 1, 0) : stop + 1] = True
    kept[:1] = True
    return distinct[kept], np.diff(firsts[kept], append=len(values))


def _equal_counts(values: NDArray[np.float64], counts: NDArray[np.int64], bins: int) -> tuple[float, ...]:
    """Return edges that share some ascending values out as evenly as their counts allow."""
    if len(values) < 2:
        return ()
    steps, wanted = np.cumsum(counts)[:-1], np.arange(1, bins) * counts.sum() / bins
    nearest = np.unique(np.searchsorted((steps[1:] + steps[:-1]) / 2, wanted))
    return tuple(_between(float(values[step]), float(values[step + 1])) for step in nearest)


def _between(low: float, high: float) -> float:
    """Return a number with few digits that is above `low`, and not above `high`."""
    rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 17))
    return next((edge for edge in rounded if low + (high - low) / 4 < edge <= high), high)
