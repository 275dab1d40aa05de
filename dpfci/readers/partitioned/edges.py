"""The edges of bins of equal counts, as exact as if one process held all the values.

Each partition gives evenly spaced marks among its sorted values. Those bracket the value at each wanted rank.
Then each gives its values within the brackets, and of each stretch between them only the ends and a count.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.readers.partitioned.cutting import Partitioning
from dpfci.readers.partitioned.partitions import Partition
from dpfci.readers.reading import Reading
from dpfci.readers.tables import measures, mixed
from dpfci.readers.tables.roles import assign
from dpfci.storage.part_store import PartFuture, PartStore

MARKS = 2048
"""The values that a partition gives at first."""

Values = NDArray[np.float64]


def with_exact_edges(plan: Partitioning, given: Reading, store: PartStore) -> Reading:
    """The sample's reading, with the edges that it drew from its own rows drawn from all."""
    reading = plan.sample.reading
    assert reading.settled
    if plan.sheet is None or not isinstance(reading.bins, tuple):
        return reading
    cuts = {
        column.name: cut
        for column, cut in assign(plan.sheet, replace(given, layout=reading.layout)).cuts.items()
    }
    default = given.bins if isinstance(given.bins, int) and given.bins else measures.DEFAULT_BINS
    measured = [name for name, sort in reading.settled.sorts if sort == mixed.MEASURED]
    counts = {name: cuts.get(name) or default for name in measured if not isinstance(cuts.get(name), tuple)}
    if not counts:
        return reading
    dealt = [
        store.submit_many(len(counts), _sorted_values, *own, reading, list(counts)) for own in plan.partitions
    ]
    bins = dict(reading.bins)
    for (name, count), columns in zip(counts.items(), zip(*dealt, strict=True), strict=True):
        assert isinstance(count, int)
        bins[name] = _edges(columns, count, store)
    return replace(reading, bins=tuple(bins.items()))


def _sorted_values(partition: Partition, load: Any, reading: Reading, names: list[Any]) -> list[Values]:
    with partition.with_true_lines(reading):
        sheet = partition.sheet(load, reading)
        columns = {column.name: column for column in sheet.columns}
        values = (measures.finite_measurements(columns[name], sheet) for name in names)
        return [np.sort(own[~np.isnan(own)]) for own in values]


def _edges(columns: tuple[PartFuture, ...], bins: int, store: PartStore) -> tuple[float, ...]:
    marks, sizes = zip(*store.fetch([store.submit(_marks, own) for own in columns], 64), strict=True)
    values, order = np.concatenate(marks), np.argsort(np.concatenate(marks), kind="stable")
    if not len(values):
        return ()
    values, ranks = values[order], np.cumsum(np.concatenate(sizes)[order])
    # In each partition, up to one step of values may lie below a mark without being counted there.
    doubt, wanted = sum(int(own.max(initial=0)) for own in sizes) + 2, np.arange(1, bins) * ranks[-1] / bins
    padded = np.concatenate([[-np.inf], values, [np.inf]])
    lows, highs = (
        padded[np.searchsorted(ranks, wanted - doubt)],
        padded[np.searchsorted(ranks, wanted + doubt) + 1],
    )
    kept, counts = zip(
        *store.fetch([store.submit(_near, own, lows, highs) for own in columns], 8), strict=True
    )
    distinct, places = np.unique(np.concatenate(kept), return_inverse=True)
    return measures.equal_counts(distinct, np.bincount(places, np.concatenate(counts)).astype(np.int64), bins)


def _marks(values: Values) -> tuple[Values, NDArray[np.int64]]:
    """Some values, each with the number that it stands for: itself, and those since the one before."""
    ends = np.unique(np.linspace(0, len(values), MARKS + 1).astype(np.int64))
    return values[ends[1:] - 1], np.diff(ends)


def _near(values: Values, lows: Values, highs: Values) -> tuple[Values, NDArray[np.int64]]:
    """The different values in the brackets and next to them. A count takes in those left out after it."""
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf) > 0)
    distinct, kept = values[firsts], np.zeros(len(firsts), bool)
    for start, stop in zip(
        np.searchsorted(distinct, lows), np.searchsorted(distinct, highs, "right"), strict=True
    ):
        kept[max(start - 1, 0) : stop + 1] = True
    kept[:1] = True
    return distinct[kept], np.diff(firsts[kept], append=len(values))
