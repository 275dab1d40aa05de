"""A description starts with these lines on a database's size and the spread of its probabilities."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.database.base import AnyDatabase
from dpfci.database.plain import PlainDatabase
from dpfci.wording import counted, printable


class _Range(NamedTuple):
    least: float
    most: float
    total: float


def overview(database: AnyDatabase) -> list[str]:
    census = database.census
    versions, rows, items = (
        _Range(min(least), max(most), sum(totals))
        for least, most, totals in (
            zip(*parts, strict=True) for parts in zip(*database.each_part(_ranges), strict=True)
        )
    )
    lines = [
        f"Transactions: {len(database):,}; distinct items: {len(database.labels):,}",
        printable(database.reading),
        f"Items in a transaction: {census.entries / max(census.rows, 1):,.1f} on average, "
        f"{census.longest:,} at most",
    ]
    if census.versioned:
        lines.append(
            f"Versions of a transaction: {census.rows / census.records:,.1f} on average, "
            f"{versions.most:,.0f} at most"
        )
    if (groups := database.rival_groups) is not None:
        lines.append(
            f"Rival labels: {np.count_nonzero(groups >= 0):,} in {counted(groups.max() + 1, 'group')}"
        )
    row = "version" if census.versioned else "transaction"
    spreads = [
        f"Probabilities, one to each {holder}: from {values.least:.4g} to {values.most:.4g}, "
        f"mean {values.total / count:.4g}"
        for holder, values, count in ((row, rows, census.rows), ("item", items, census.entries))
        if values.least < 1
    ]
    return [*filter(None, lines), *(spreads or ["Probabilities: all 1, so the data is certain"])]


def _ranges(part: PlainDatabase) -> list[_Range]:
    def of(values: NDArray[Any]) -> _Range:
        return _Range(float(values.min(initial=1)), float(values.max(initial=0)), float(values.sum()))

    versions = np.ones(1) if part.record_offsets is None else np.diff(part.record_offsets)
    chances = (
        np.broadcast_to(1.0, len(part.items)) if part.item_probabilities is None else part.item_probabilities
    )
    return [of(versions), of(part.row_probabilities), of(chances)]
