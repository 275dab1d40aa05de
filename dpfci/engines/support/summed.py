"""The support search on many rows of dense data, whose sums come from passes over the rows where they lie.

A search on vectors would read each of them from memory for each itemset, and one process would have to hold
them all. Here a walk over a `SumTable` takes turns with a pass that sums all that the walk has asked for.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.records import Pins
from dpfci.database.packed import NO_ROWS
from dpfci.engines.options import Options
from dpfci.engines.protocol import METHODS, Fork, Prefix, Stretch, WalkResult
from dpfci.engines.support.row_sums import LISTED, NO_ITEM, UNIT, Batch, RowSums
from dpfci.engines.support.search import SupportSearch, SupportSetting
from dpfci.engines.support.state import ASKED, ASSESSED, SUMMED, SumTable, TableEntry
from dpfci.engines.support.sum_table import BUCKETS, TableFull
from dpfci.engines.tails import float_sums
from dpfci.engines.values import SupportValues
from dpfci.engines.walker import Answer, Walker

_FIRST_ENTRIES, _KEPT_ENTRIES = 1 << 20, 1 << 19
_LEAST_WINDOW = 6_000_000
"""A walk has at least this budget within the table, some thousands of itemsets, so that its passes pay."""
_PROBE = 100_000
"""A budget of up to this is a probe, and is kept."""
_ROWS_PER_UNIT = 500
"""A unit of work within the table stands for one more in the passes for every so many rows."""
_LISTED_AT_ONCE = 1 << 24


class RowSource(Protocol):
    """This is a database's rows, in memory or in parts."""

    def sums(self, batch: Batch, cancel: NDArray[np.int32]) -> RowSums: ...

    def closed_values(self, codes: tuple[int, ...], cancel: NDArray[np.int32]) -> dict[str, Any]:
        """Return the columns of kind closed for one itemset, from its own rows."""


class _Table:
    """This holds the arrays of one thread's `SumTable`."""

    def __init__(self) -> None:
        self.record = np.zeros(1, SumTable.dtype)
        self.clear()

    def clear(self) -> None:
        self._buckets, self._entries = np.zeros(BUCKETS, np.int32), np.zeros(1, TableEntry.dtype)
        self._entries["mean"], self._entries["code"], self.record["size"] = math.inf, NO_ITEM, 1
        self.sums = np.zeros((1, float_sums.WORDS))
        self.grow()

    def grow(self) -> None:
        entries, sums, capacity = self.entries, self.sums, max(2 * len(self._entries), _FIRST_ENTRIES)
        self._entries, self.sums = np.zeros(capacity, TableEntry.dtype), np.zeros((capacity, sums.shape[1]))
        self._entries[: len(entries)], self.sums[: len(sums)] = entries, sums
        arrays = {"buckets": self._buckets, "entries": self._entries, "sums": self.sums}
        self.record[:] = Pins().record(SumTable, size=len(entries), capacity=capacity, **arrays)

    @property
    def entries(self) -> NDArray[Any]:
        return self._entries[: self.record["size"].item()]

    def itemsets(self, numbers: NDArray[np.intp]) -> NDArray[np.int32]:
        """Return a row of codes for each entry, filled up with NO_ITEM."""
        columns = []
        while numbers.any():
            columns.append(self._entries["code"][numbers].astype(np.int32))
            numbers = self._entries["parent"][numbers]
        return np.column_stack(columns)

    def add(self, numbers: NDArray[np.intp], found: RowSums, longest: int) -> None:
        """Keep what a pass has found for some entries, which are in the order of its lines."""
        entries, (bounded, summed) = self._entries, np.split(numbers, [len(found.bounds)])
        bounds = found.bounds * (1 + 2e-7 * (longest + 32)) + 1e-6
        entries["mean"][bounded] = np.minimum(entries["mean"][bounded], bounds)
        high, low = found.words[..., 0] + (found.words[..., 1] >> 32), found.words[..., 1] & 0xFFFFFFFF
        sums = (high[:, 1:] * 2.0**32 + low[:, 1:]) * UNIT
        sums[:, 2::2] *= 2
        self.sums[summed, : sums.shape[1]], entries["mean"][summed] = sums, sums[:, 0]
        entries["count"][summed] = low[:, 0]
        entries["high"][summed], entries["low"][summed] = high[:, 1], low[:, 1]
        entries["order"][numbers] = entries["wanted"][numbers]


class SummedSearch(SupportSearch):
    def __init__(self, setting: SupportSetting, options: Options, rows: int, source: RowSource) -> None:
        setting = setting._replace(data=setting.data | {"uncertainty": SUMMED})
        super().__init__(setting, NO_ROWS.excerpt(), np.zeros(0, np.int64))
        self.source, self._options, self._row_count = source, options, rows

    @property
    def _table(self) -> _Table:
        own = self._process.threads
        own.table = getattr(own, "table", None) or _Table()
        return own.table

    def _table_record(self, pins: Pins) -> NDArray[Any]:
        return self._table.record

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> WalkResult:
        scale = 1 + self._row_count // _ROWS_PER_UNIT
        window = min(max(budget // scale, _LEAST_WINDOW if budget > _PROBE else 1), 2 * _LEAST_WINDOW)
        # Each turn goes less far, or it would meet new itemsets at its end, too few to be worth a pass.
        windows = (math.ceil(window * 0.9**turn) or 1 for turn in itertools.count())
        walked = self._settled(lambda walker: walker.walk(stretch, next(windows), cancel), cancel)
        return walked._replace(work=walked.work * scale)

    def fork(self, path: Prefix) -> Fork | None:
        return self._settled(lambda walker: walker.fork(path), np.zeros(1, np.int32))

    def _settled(self, action: Callable[[Walker], Answer], cancel: NDArray[np.int32]) -> Answer:
        """Repeat an action until it asks for nothing. An assessment is made only if no guess led to it."""
        if len((table := self._table).entries) > _KEPT_ENTRIES:
            table.clear()
        while True:
            try:
                answer = self._walkers().use(lambda walker: action(walker.from_the_root()))
            except TableFull:
                table.grow()
                continue
            if cancel[0] or not (self._sum(table, cancel) or self._assess(table, cancel)):
                return answer

    def _sum(self, table: _Table, cancel: NDArray[np.int32]) -> bool:
        """Make one pass for all the sums that were asked for. Return whether there were any."""
        entries = table.entries
        numbers = np.flatnonzero(entries["wanted"] > entries["order"])
        if not len(numbers):
            return False
        entries["assessment"][entries["assessment"] == ASKED] = 0
        is_listed = entries["wanted"][numbers] == LISTED
        numbers = numbers[np.cumsum(is_listed) * is_listed <= 1 + _LISTED_AT_ONCE // self._row_count]
        itemsets = table.itemsets(numbers)
        batch, places = Batch.of(itemsets, entries["wanted"][numbers], self._data["labels"])
        found, numbers = self.source.sums(batch, cancel), numbers[places]
        if cancel[0]:
            return True
        table.add(numbers, found, itemsets.shape[1])
        values = SupportValues(self._options, self._setting.goal["transactions"])
        for number, chances in zip(numbers[entries["order"][numbers] == LISTED], found.lists, strict=True):
            entries[["exact", "reached"]][number] = values.near_threshold(chances)
        return True

    def _assess(self, table: _Table, cancel: NDArray[np.int32]) -> bool:
        """Work out the frequent closed probabilities that were asked for. Return whether there were any."""
        entries = table.entries
        numbers = np.flatnonzero(entries["assessment"] == ASKED)
        for number, codes in zip(numbers, table.itemsets(numbers) if len(numbers) else (), strict=True):
            if not cancel[0]:
                row = self.source.closed_values(tuple(sorted(codes[codes < NO_ITEM].tolist())), cancel)
                outcome = row["probability"], row["error"], METHODS.index(row["method"])
                entries[["probability", "error", "method", "assessment"]][number] = *outcome, ASSESSED
        return len(numbers) > 0
