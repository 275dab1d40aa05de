"""Rows as Arrow record batches, in which labels and methods stay *coded*: indices into a dictionary.

`pa.array`, `pa.scalar` and `to_numpy` import pandas, which a command-line run cannot afford. `unwrap`,
`strings` and `dpfci.database.arrays` stand in for them.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database.arrays import strings_of, to_arrow
from dpfci.database.base import AnyDatabase
from dpfci.engines.options import Options
from dpfci.engines.protocol import METHODS, Found
from dpfci.results.columns import VERIFIED, schema_of
from dpfci.results.provenance import RowCounts

BATCH_SIZE = 1 << 20
"""The number of rows plus items in a batch. It bounds every writer's memory, however long the itemsets."""
_WORTH_A_KERNEL = 1 << 15

Rows = Callable[[], Iterable[pa.RecordBatch]]
"""A function that returns a table's coded batches, in order, as often as it is called."""


def unwrap(values: pa.Array) -> NDArray[Any]:
    """View an Arrow array of numbers, without nulls, as a read-only numpy array."""
    return np.from_dlpack(values)


def strings(texts: Sequence[str]) -> pa.Array:
    """Make an array of large strings."""
    return strings_of(texts).cast(pa.large_string())


def coded_lists(offsets: NDArray[Any], codes: NDArray[Any], labels: pa.Array) -> pa.ListArray:
    items = pa.DictionaryArray.from_arrays(to_arrow(codes.astype(np.int32, copy=False)), labels, safe=False)
    return pa.ListArray.from_arrays(to_arrow(offsets.astype(np.int32, copy=False)), items)


def split_lists(lists: pa.ListArray) -> tuple[NDArray[np.int32], NDArray[np.int32], pa.Array]:
    """Undo `coded_lists`. The offsets start at 0, also for a slice."""
    offsets = unwrap(lists.offsets)
    items = lists.values[offsets[0] : offsets[-1]]
    return offsets - offsets[0], unwrap(items.indices), items.dictionary


def is_list(column: pa.Array | pa.Field) -> bool:
    return bool(pa.types.is_list(column.type))


def itemsets_of(batch: pa.RecordBatch) -> pa.ListArray:
    """Return all the items of each row. A rule has those of its antecedent and then of its consequent."""
    sides = list(filter(is_list, batch.columns))
    if len(sides) == 1:
        return sides[0]
    in_turn = np.arange(2 * len(batch)).reshape(2, -1).T.ravel()
    offsets, codes, labels = split_lists(pa.concat_arrays(sides).take(to_arrow(in_turn)))
    return coded_lists(offsets[::2], codes, labels)


def with_values(batch: pa.RecordBatch, values: dict[str, NDArray[Any]]) -> pa.RecordBatch:
    """Return a batch's lists of items, followed by these columns."""
    lists = [field.name for field in batch.schema if is_list(field)]
    columns = [*batch.select(lists).columns, *map(to_arrow, values.values())]
    return pa.RecordBatch.from_arrays(columns, [*lists, *values])


@dataclass(frozen=True)
class Tabulator:
    """This turns what a search found into the rows of a result."""

    labels: pa.Array
    schema: pa.Schema
    sample: Any = None
    """A `CheckedSample` adds the verified columns, which are about `min_support`."""
    min_support: float = 0

    @classmethod
    def of(cls, database: AnyDatabase, options: Options) -> Tabulator:
        columns = ("itemset", *options.columns, *(VERIFIED if database.sample else ()))
        schema = schema_of(columns, database.labels.type)
        return cls(
            database.labels, schema, database.sample, options.min_expected_support or options.min_support
        )

    def completed(self, found: Found) -> Found:
        if not self.sample or VERIFIED[0] in found.columns:
            return found
        values = self.sample.verified(
            found.offsets, found.items, found.columns["expected_support"], self.min_support
        )
        return found._replace(columns=found.columns | dict(zip(VERIFIED, values, strict=True)))

    def batch(self, found: Found) -> pa.RecordBatch:
        """View the rows as a coded batch."""
        columns, given = [coded_lists(found.offsets, found.items, self.labels)], self.completed(found).columns
        for name in self.schema.names[1:]:
            if name == "method":
                codes = to_arrow(given[name].astype(np.int32))
                columns.append(pa.DictionaryArray.from_arrays(codes, strings_of(METHODS)))
            else:
                columns.append(to_arrow(given[name]))
        return pa.RecordBatch.from_arrays(columns, names=self.schema.names)


def found_of(batches: list[pa.RecordBatch], labels: pa.Array) -> Found | None:
    """Undo `Tabulator.batch`. Return None if a label or a method is unknown."""
    import pyarrow.compute as pc

    batch = pa.concat_batches([decode(batch) for batch in batches])
    columns = {name: batch[name] for name in batch.schema.names[1:]}
    if "method" in columns:
        columns["method"] = pc.index_in(columns["method"], strings_of(METHODS)).cast(pa.uint8())
    codes = pc.index_in(batch["itemset"].values, labels)
    if any(column.null_count for column in (codes, *columns.values())):
        return None
    return Found(
        unwrap(batch["itemset"].offsets), unwrap(codes), {name: unwrap(columns[name]) for name in columns}
    )


def found_counts(found: Found) -> RowCounts:
    sampled = borderline = 0
    if (method := found.columns.get("method")) is not None:
        borderline = int(np.count_nonzero(method == METHODS.index("borderline")))
        sampled = int(np.count_nonzero(method == METHODS.index("sampled"))) + borderline
    return RowCounts(len(found.offsets) - 1, sampled, borderline, int(found.borderline_out))


def sum_counts(batches: Iterable[pa.RecordBatch]) -> RowCounts:
    """Count the rows of coded batches. Raise ValueError for a method that dpfci never writes."""
    counts = RowCounts()
    for batch in batches:
        by_word: dict[str, int] = {}
        if "method" in batch.schema.names:
            codes, words = unwrap(batch["method"].indices), batch["method"].dictionary.to_pylist()
            by_word = {word: int((codes == code).sum()) for code, word in enumerate(words)}
        if unknown := by_word.keys() - set(METHODS):
            raise ValueError(f"its method {min(unknown)!r} is none of {', '.join(METHODS)}")
        borderline = by_word.get("borderline", 0)
        counts = counts.plus(RowCounts(len(batch), by_word.get("sampled", 0) + borderline, borderline))
    return counts


def encode(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Turn a plain batch into a coded one. Raise ValueError if a value is missing."""
    columns = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.null_count or (is_list(column) and column.flatten().null_count):
            raise ValueError(f"a value of its column {name} is missing")
        if is_list(column):
            column = pa.ListArray.from_arrays(column.offsets, column.values.dictionary_encode())
        elif pa.types.is_string(column.type):
            column = column.dictionary_encode()
        columns.append(column)
    return pa.RecordBatch.from_arrays(columns, names=batch.schema.names)


def decode(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Turn a coded batch into plain lists of labels and plain strings."""
    columns = []
    for column in batch.columns:
        if is_list(column):
            offsets, codes, labels = split_lists(column)
            column = pa.ListArray.from_arrays(to_arrow(offsets), _taken(labels, codes))
        elif pa.types.is_dictionary(column.type):
            column = _taken(column.dictionary, unwrap(column.indices))
        columns.append(column)
    return pa.RecordBatch.from_arrays(columns, names=batch.schema.names)


def _taken(labels: pa.Array, codes: NDArray[np.int32]) -> pa.Array:
    # The kernel is faster, but not by enough to pay for importing numba.
    if (
        len(codes) >= max(_WORTH_A_KERNEL, len(labels))
        and labels.type == pa.string()
        and "numba" in sys.modules
    ):
        from dpfci.results.string_take import take_strings

        return take_strings(labels, codes)
    return labels.take(to_arrow(codes))


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return encode(pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema))


def compact(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Drop the labels that a batch does not use, where there are enough for that to pay."""
    for position, column in enumerate(batch.columns):
        if is_list(column) and len(column.values.dictionary) > 256:
            offsets, codes, labels = split_lists(column)
            used = np.zeros(len(labels), np.bool_)
            used[codes] = True
            renumbered = np.cumsum(used, dtype=np.int32) - 1
            lists = coded_lists(offsets, renumbered.take(codes), labels.take(to_arrow(np.flatnonzero(used))))
            batch = batch.set_column(position, batch.schema.names[position], lists)
    return batch


class Rebatcher:
    """A buffer that regroups batches into ones of about BATCH_SIZE. The cuts depend on the rows alone."""

    def __init__(self) -> None:
        self._pending: list[pa.RecordBatch] = []
        self._size = 0

    def feed(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Take a batch, and yield those that are now full."""
        sizes = np.arange(len(batch) + 1)
        for column in filter(is_list, batch.columns):
            sizes += unwrap(column.offsets)
        start = 0
        while start < len(batch):
            stop = min(int(np.searchsorted(sizes, sizes[start] + BATCH_SIZE - self._size)), len(batch))
            self._pending.append(batch[start:stop])
            self._size += int(sizes[stop] - sizes[start])
            start = stop
            if self._size >= BATCH_SIZE:
                yield from self.flush()

    def flush(self) -> Iterator[pa.RecordBatch]:
        pending, self._pending, self._size = self._pending, [], 0
        if pending:
            yield compact(pa.concat_batches(pending))


def rebatch(batches: Iterable[pa.RecordBatch], exactly: bool = True) -> Iterator[pa.RecordBatch]:
    """Regroup batches by size. Unless `exactly`, one of a fair size passes unchanged, which saves a copy."""
    rebatcher = Rebatcher()
    for batch in batches:
        lists = [unwrap(column.offsets) for column in batch.columns if is_list(column) and not exactly]
        if lists and BATCH_SIZE // 32 < sum(int(own[-1] - own[0]) for own in lists) < 2 * BATCH_SIZE:
            yield from rebatcher.flush()
            yield batch
        else:
            yield from rebatcher.feed(batch)
    yield from rebatcher.flush()
