"""The uncertain transactions are stored by row, as integer codes.

    record 0   a b : 0.6     offsets            0     2  3     5      labels        a   b   c
               c   : 0.3     items              0  1  2  2  0         rival_groups  -1  0   0
    record 1   c a : 1       row_probabilities  0.6  0.3  1
                             record_offsets     0         2   3

Records are independent. A record's rows are its rival *versions*: at most one is true. Within a row, items
are independent, but for *rival labels*, of which it has at most one from each group.

Reading a stored result needs no numba, so the methods import their kernels on first use.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.base import Answer, AnyDatabase, Origin
from dpfci.database.census import Census
from dpfci.database.excerpt import Excerpt

if TYPE_CHECKING:
    from dpfci.database.digest import RowDigest
    from dpfci.database.lists import Lists


@dataclass(frozen=True, eq=False, repr=False)
class PlainDatabase(AnyDatabase):
    """Row `r` holds `items[offsets[r]:offsets[r + 1]]`: distinct codes, in any order.

    Code `c` stands for `labels[c]`, and the labels are sorted, so sorted codes give sorted labels.
    The constructor checks and copies the arrays, and they cannot be changed afterwards.
    """

    offsets: NDArray[np.int64]
    items: NDArray[np.int32]
    labels: pa.Array
    """They are all `string` or all `int64`. A label may be in no row, as when its probability is always 0."""
    row_probabilities: NDArray[np.float64]
    """Each row has one, in [0, 1]. Those of a record sum to at most 1."""
    item_probabilities: NDArray[np.float64] | None = None
    """Each entry of `items` has one, in (0, 1] and given that its row is true. None means all are 1."""
    row_ids: pa.Array | None = None
    """These are the user's own names for the records, if the input had any."""
    reading: str = ""
    record_offsets: NDArray[np.int64] | None = None
    """Record `i` is the rows `record_offsets[i]:record_offsets[i + 1]`. With None, each row is a record."""
    rival_groups: NDArray[np.int32] | None = None
    """Each code has its group of rival labels here, or -1. In a row, a group sums to at most 1."""
    schema: Any = None
    unknown_columns: dict[Any, int] | None = None
    sample: Any = None
    unknown_marks: pa.Array | None = None
    """Each row lists its unknown cells here, as `database/unknown.py` describes."""

    def __post_init__(self) -> None:
        from dpfci.database.invariants import checked_copies

        unchecked = (*Origin._fields, "unknown_marks")
        given = {name: value for name, value in self._fields().items() if name not in unchecked}
        self.__setstate__(checked_copies(**given))

    @classmethod
    def adopt(cls, **fields: Any) -> Self:
        """Take over arrays that nothing else holds, from code that has just made them right."""
        from dpfci.compiled.checks import CHECKED

        if CHECKED:
            cls(**{each.name: fields[each.name] for each in dataclasses.fields(cls) if each.name in fields})
        database = cls.__new__(cls)
        database.__setstate__(fields)
        return database

    @classmethod
    def sharing(cls, other: PlainDatabase, **changes: Any) -> Self:
        """Return a database with the other's arrays, and with any changes to its fields."""
        return cls.adopt(**other._fields() | changes)

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    __getstate__ = _fields

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            vars(self)[name] = arrays.read_only(value) if isinstance(value, np.ndarray) else value

    def __len__(self) -> int:
        return len(self.offsets if self.record_offsets is None else self.record_offsets) - 1

    def _row_digest(self) -> RowDigest:
        from dpfci.database.digest import RowDigest  # It needs numba, which reading does not.

        return RowDigest.of(self.excerpt)

    def _streamed_hash(self) -> str:
        def chunks(name: str) -> list[NDArray[Any]] | None:
            return None if (array := getattr(self, name)) is None else [array]

        return self._hashed(len(self.items), chunks)

    @property
    def excerpt(self) -> Excerpt:
        records = None if self.record_offsets is None else self.records
        return Excerpt(self.offsets, self.items, self.item_probabilities, self.row_probabilities, records)

    @cached_property
    def census(self) -> Census:
        return Census.of(self.excerpt, len(self.labels))

    def each_part(self, function: Callable[..., Answer], *arguments: Any) -> Iterator[Answer]:
        yield function(self, *arguments)

    def each_block(
        self, function: Callable[..., Answer], *arguments: Any, own: Iterable[Any] | None = None
    ) -> Iterator[Answer]:
        blocks = zip(self._blocks or [self], repeat(()) if own is None else zip(own), strict=False)
        return (function(block, *arguments, *last) for block, last in blocks)

    @cached_property
    def _blocks(self) -> list[PlainDatabase]:
        """Return views of the blocks, or none if all is one block."""
        starts = range(0, len(self), self.block_records)
        return [self.between(start, start + starts.step) for start in starts if len(starts) > 1]

    def between(self, start: int, stop: int) -> PlainDatabase:
        """Return a view of some records."""
        stop, own, chances = min(stop, len(self)), self.record_offsets, self.item_probabilities
        first, end = (start, stop) if own is None else own[[start, stop]].tolist()
        entries = slice(*self.offsets[[first, end]])
        return PlainDatabase.sharing(
            self,
            offsets=self.offsets[first : end + 1] - entries.start,
            items=self.items[entries],
            row_probabilities=self.row_probabilities[first:end],
            item_probabilities=None if chances is None else chances[entries],
            row_ids=self.row_ids and self.row_ids[start:stop],
            record_offsets=None if own is None else own[start : stop + 1] - first,
            unknown_marks=self.unknown_marks and self.unknown_marks[first:end],
        )

    @cached_property
    def records(self) -> NDArray[np.int32]:
        """Return the record of each row."""
        versions = 1 if self.record_offsets is None else np.diff(self.record_offsets)
        return arrays.read_only(np.repeat(np.arange(len(self), dtype=np.int32), versions))

    def holders(self, wanted: NDArray[np.integer]) -> Lists:
        """Return each wanted item's ascending rows, and its own probability in each. Others have none."""
        counts = np.zeros(len(self.labels), np.int64)
        counts[wanted] = self.census.item_rows[wanted]
        holders = self.excerpt.holders(counts)
        return holders if len(holders.chances) else holders._replace(chances=np.ones(len(holders.numbers)))

    def holding(self, codes: Iterable[int]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        return self.by_record(*self.rows_holding(codes))

    def by_record(
        self, rows: NDArray[np.int64], chances: NDArray[np.float64]
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return the records of some ascending rows, and for each the sum of its rows' chances."""
        if self.record_offsets is None or not len(rows):
            return rows, chances
        records = self.records[rows]
        firsts = np.flatnonzero(np.diff(records, prepend=-1))
        return records[firsts].astype(np.int64), np.minimum(np.add.reduceat(chances, firsts), 1.0)

    def rows_holding(self, codes: Iterable[int]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return what `holding` does, but with each version of a record on its own."""
        itemset = sorted(set(codes))
        possible = not self.rivals_of(itemset)[itemset].any()
        chances, held = self.row_probabilities * possible, np.zeros(len(self.row_probabilities), np.int32)
        holders = self.holders(np.array(itemset, np.int64))
        for code in itemset:
            own = slice(*holders.offsets[code : code + 2])
            held[holders.numbers[own]] += 1
            chances[holders.numbers[own]] *= holders.chances[own]
        rows = np.flatnonzero((held == len(itemset)) & (chances > 0))
        return rows, chances[rows]
