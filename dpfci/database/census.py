"""The sums over a database from which a search is planned. They add up over its parts."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.excerpt import Excerpt

MOST_LOG = 53.0
"""No search tells a row that is absent with probability e^-MOST_LOG from one that is certain."""


@dataclass(frozen=True, eq=False)
class Census:
    """A census holds a database's totals. Its floats' last bits depend on the parts, but no result may."""

    records: int
    rows: int
    entries: int
    possible: int
    """This counts the rows with a probability above 0."""
    mass: float
    """This is the sum of the rows' probabilities."""
    log_mass: float
    """This is the sum of the rows' -ln(1 - p), each capped at MOST_LOG."""
    least: float
    """This is the least row probability above 0."""
    greatest: float
    longest: int
    fractional: bool
    """This is true if some row's probability is neither 0 nor 1."""
    by_item: bool
    """This is true if items have probabilities."""
    versioned: bool
    item_rows: NDArray[np.int64]
    """For each code, this counts the rows that hold the item with a probability above 0."""
    item_counts: NDArray[np.int64]
    """For each code, this counts the records that may hold the item."""
    item_means: NDArray[np.float64]
    """This gives each code's expected support."""

    @classmethod
    def of(cls, rows: Excerpt, labels: int) -> Census:
        from dpfci.database.lists import add_totals, count_records

        weights, records = arrays.read_only(rows.weights), rows.records
        item_rows, means = np.zeros(labels, np.int64), np.zeros(labels)
        add_totals(rows.lists, weights, item_rows, means)
        counts = item_rows
        if records is not None:
            counts = np.zeros(labels, np.int64)
            count_records(
                rows.lists, weights, arrays.read_only(records), counts, np.full(labels, -1, np.int32)
            )
        possible, certain = np.count_nonzero(weights), np.count_nonzero(weights == 1)
        uncertain = weights[weights < 1] if certain else weights
        return cls(
            records=len(weights) if records is None else int(np.count_nonzero(np.diff(records, prepend=-1))),
            rows=len(weights),
            entries=len(rows.items),
            possible=int(possible),
            mass=float(weights.sum()),
            log_mass=float(MOST_LOG * certain - np.log1p(-uncertain).sum()),
            least=float(
                weights.min(initial=1, where=weights > 0)
                if possible < len(weights)
                else weights.min(initial=1)
            ),
            greatest=float(weights.max(initial=0)),
            longest=int(np.diff(rows.offsets).max(initial=0)),
            fractional=bool(certain < possible),
            by_item=rows.chances is not None,
            versioned=records is not None,
            item_rows=arrays.read_only(item_rows),
            item_counts=arrays.read_only(counts),
            item_means=arrays.read_only(means),
        )

    @classmethod
    def total(cls, *parts: Census) -> Census:
        joins: dict[str, Any] = dict.fromkeys(
            ("greatest", "longest", "fractional", "by_item", "versioned"), max
        )
        joins["least"] = min
        return cls(
            **{name: joins.get(name, sum)(getattr(part, name) for part in parts) for name in vars(parts[0])}
        )

    @property
    def labels(self) -> int:
        return len(self.item_rows)

    @property
    def typical(self) -> float:
        """Return the mean probability of the rows that are possible."""
        return self.mass / max(self.possible, 1)

    @property
    def has_plain_rows(self) -> bool:
        """Return whether the rows are independent, and each is true as a whole or not at all."""
        return not (self.by_item or self.versioned)

    @property
    def is_full_of_scores(self) -> bool:
        return self.by_item and 4 * self.entries >= self.rows * self.labels

    def __sizeof__(self) -> int:
        return sum(map(sys.getsizeof, vars(self).values())) + 24 * self.labels
