"""All that findings ask of the data. Nothing else in this folder touches a database's rows.

Each pass is a plain function of a block of the data and some itemsets. The methods here combine its outcomes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.threads import in_threads, shares
from dpfci.database.arrays import offsets_of
from dpfci.database.base import Answer, AnyDatabase
from dpfci.database.expected import expected_supports
from dpfci.database.lists import Lists
from dpfci.database.plain import PlainDatabase
from dpfci.engines.options import Options
from dpfci.engines.protocol import Found
from dpfci.findings.itemsets import MISSING, Itemsets, matched, runs
from dpfci.findings.knowledge import with_knowledge
from dpfci.findings.spectra import Grids, Spectra, moments, spectra
from dpfci.findings.walk import Ranking, holdings
from dpfci.scheduling.task import ExecutorFactory
from dpfci.shards.searching import finds_of

_CELLS_AT_ONCE = 1 << 31
_HOLDINGS_AT_ONCE = 1 << 24
_ITEMS_AT_ONCE = 1 << 21


class Passes:
    def __init__(self, database: AnyDatabase) -> None:
        self._database, census = database, database.census
        self.labels, self.records, self.entries = database.labels, len(database), census.entries
        self.block_records = database.block_records
        self.knowledge: NDArray[np.int32] | None = None
        """This gives each code's knowledge item, or MISSING if its column has no unknown cell."""
        self._columns = 0
        if columns := database.unknown_columns:
            own = np.array([columns.get(label, MISSING) for label in self.labels.to_pylist()], np.int32)
            self.knowledge = np.where(own == MISSING, MISSING, own + len(own))
            self._columns = max(columns.values()) + 1
        counts = np.append(census.item_rows, np.full(self._columns, census.rows))
        self._by_count = np.argsort(counts, kind="stable").astype(np.int32)
        self.sample, self.items = database.sample, int(np.count_nonzero(census.item_rows))
        """These are any checked records, and the number of items that some record may hold."""
        self.is_certain = not (census.by_item or census.fractional)
        self.mass = census.mass
        """This is the expected number of records."""
        self.itemsets_at_once = max(_CELLS_AT_ONCE // max(self.records, 1), 1024)
        """This many itemsets take about a second at most, and are worth transposing the data for."""

    def _each_block(self, function: Callable[..., Answer], *arguments: Any) -> Iterator[Answer]:
        return self._database.each_block(with_knowledge, self._columns, function, *arguments)

    def beside(self, own: Iterable[Any], function: Callable[..., Answer], *given: Any) -> Iterator[Answer]:
        """Yield `function(block, ranking, *given, argument)` for each block, with its `own` argument."""
        return self._database.each_block(function, self._by_count, *given, own=own)

    def match(self, lists: pa.ListArray) -> Itemsets:
        return matched(lists, self.labels, self._database.rival_groups)

    def blocks(self, itemsets: Itemsets, most: int = 1 << 16) -> Iterator[slice]:
        """Cut the itemsets into runs of `most` at most, whose holdings fit in memory."""
        bounds, filled = np.zeros(itemsets.size, np.int64), itemsets.lengths > 0
        bounds[filled] = np.minimum.reduceat(
            self._database.item_counts[itemsets.items], itemsets.offsets[:-1][filled]
        )
        capacity = max(_HOLDINGS_AT_ONCE, min(2 * self.entries, 4 * _HOLDINGS_AT_ONCE))
        return runs(np.maximum(bounds, -(-capacity // most)), capacity)

    def supports(self, itemsets: Itemsets) -> NDArray[np.float64]:
        """Return the expected supports. That of the empty itemset is the expected number of records."""
        capacity = max(_ITEMS_AT_ONCE, self.entries)  # Each run passes over the data.

        def measure(share: slice) -> NDArray[np.float64]:
            some = itemsets.between(share.start, share.stop)
            pieces = (some.between(run.start, run.stop) for run in runs(some.lengths, capacity))
            sums = [functools.reduce(np.add, self._each_block(expected_supports, *own)) for own in pieces]
            return np.concatenate(sums)

        supports = np.concatenate(in_threads(measure, shares(itemsets.size, 4096, 1 << 18)))
        if self._database.rival_groups is not None:
            supports[itemsets.with_rivals(self._database.rival_groups)] = 0
        return supports

    def holdings(self, itemsets: Itemsets) -> Lists:
        """Return each itemset's ascending records that may hold it, with the probability that each does."""
        return _end_to_end(list(self._each_block(_sized_holdings, self._by_count, itemsets)))

    def moments(self, antecedents: Itemsets, consequents: Itemsets) -> NDArray[np.float64]:
        return functools.reduce(np.add, self._each_block(moments, self._by_count, antecedents, consequents))

    def spectra(self, antecedents: Itemsets, consequents: Itemsets, grids: Grids) -> Spectra:
        return functools.reduce(
            Spectra.joined, self._each_block(spectra, self._by_count, antecedents, consequents, grids)
        )

    def search(
        self, options: Options, floor: float, executor_factory: ExecutorFactory
    ) -> AbstractContextManager[Iterator[Found]]:
        """Stream the rows of a search that reports every itemset from the floor up, however unlikely."""
        return finds_of(self._database, options, executor_factory, floor, threshold_prunes=False)


def _sized_holdings(part: PlainDatabase, by_count: Ranking, itemsets: Itemsets) -> tuple[int, Lists]:
    return len(part), holdings(part, by_count, itemsets)


def _end_to_end(parts: list[tuple[int, Lists]]) -> Lists:
    """Join each itemset's lists, and number the records through all the parts."""
    if len(parts) == 1:
        return parts[0][1]
    whole = Lists.sized(offsets_of(sum(np.diff(held.offsets) for _, held in parts)))
    ends, first = whole.offsets[:-1].copy(), 0
    for records, held in parts:
        counts = np.diff(held.offsets)
        places = np.arange(len(held.numbers)) + (ends - held.offsets[:-1]).repeat(counts)
        whole.numbers[places], whole.chances[places] = held.numbers + first, held.chances
        ends, first = ends + counts, first + records
    return whole
