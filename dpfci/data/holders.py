"""Which rows hold given itemsets, and with what probability."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.data import arrays
from dpfci.data.database import Database
from dpfci.jit import kernel, routine

_DENSE_CELLS = 1 << 24
_BATCH_ROWS = 1 << 29
"""A kernel looks at no more rows than this before Python may notice Ctrl-C."""


class Lists(NamedTuple):
    """List `i` is the entries `offsets[i]:offsets[i + 1]`, each a number with a probability."""

    offsets: NDArray[np.int64]
    numbers: NDArray[np.int32]
    chances: NDArray[np.float64]

    @classmethod
    def sized(cls, offsets: NDArray[np.int64]) -> Lists:
        return cls(offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1]))


class _Lookup(NamedTuple):
    """Where to find an item's probability in a row."""

    columns: Lists
    places: NDArray[np.int64]
    """For the commonest items, their place in `dense`; for the others -1."""
    dense: NDArray[np.float64]
    row_chances: NDArray[np.float64]


def holding(database: Database, codes: tuple[int, ...]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    rows, chances = np.arange(len(database)), database.row_probabilities
    columns = item_columns(database, np.array(codes, np.int64))
    for code in sorted(set(codes)):
        column = slice(*columns.offsets[code : code + 2])
        rows, left, right = np.intersect1d(
            rows, columns.numbers[column], assume_unique=True, return_indices=True
        )
        chances = chances[left] * columns.chances[column][right]
    return rows[chances > 0], chances[chances > 0]


def expected_supports(
    database: Database, offsets: NDArray[np.int64], items: NDArray[np.int32]
) -> NDArray[np.float64]:
    """Itemsets are taken in sorted order, rarest item first, to share the rows of their prefixes."""
    counts, lengths = database.item_counts, np.diff(offsets)
    by_count = np.argsort(counts, kind="stable").astype(np.int32)
    ranks = np.argsort(by_count)
    keys = np.sort(np.repeat(np.arange(len(lengths)) << 32, lengths) | ranks[items]).astype(np.int32)
    spelled = [None, pa.py_buffer(4 * offsets), pa.py_buffer(keys)]
    order = arrays.to_numpy(
        pc.sort_indices(pa.Array.from_buffers(pa.large_binary(), len(lengths), spelled)), np.int64
    )
    items = by_count[keys]
    room = np.diff(arrays.offsets_of(counts[items])[offsets]).max(initial=0)
    levels = Lists(
        np.zeros(lengths.max(initial=0) + 1, np.int64), np.empty(room + 1, np.int32), np.empty(room + 1)
    )
    supports = np.full(len(lengths), database.row_probabilities.sum())
    columns = item_columns(database, items)
    lookup = _Lookup(columns, *_spread_out(columns, len(database)), database.row_probabilities)
    batch = _BATCH_ROWS // max(room, 1) + 1
    for first in range(0, len(order), batch):
        _sum_supports(lookup, Lists(offsets, items, supports), order[first : first + batch], levels)
    return supports


def _spread_out(columns: Lists, rows: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    counts = np.diff(columns.offsets)
    common = np.argsort(-counts)[: _DENSE_CELLS // max(rows, 1)]
    common = common[counts[common] * 32 > rows]
    places, dense = np.full(len(counts), -1), np.zeros((len(common), rows))
    for place, item in enumerate(common):
        column = slice(*columns.offsets[item : item + 2])
        places[item], dense[place, columns.numbers[column]] = place, columns.chances[column]
    return places, dense


def item_columns(database: Database, wanted: NDArray[np.integer]) -> Lists:
    """For each wanted item, its ascending rows and its own probability in each. Other items have none."""
    counts = np.zeros(len(database.labels), np.int64)
    counts[wanted] = database.item_counts[wanted]
    columns = Lists.sized(arrays.offsets_of(counts))
    chances = np.empty(0) if database.item_probabilities is None else database.item_probabilities
    rows = Lists(database.offsets, database.items, chances)
    _transpose(rows, database.row_probabilities, columns, columns.offsets.copy())
    return columns


def item_totals(database: Database) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each item's count and expected support."""
    counts, sums = np.zeros(len(database.labels), np.int64), np.zeros(len(database.labels))
    chances = np.empty(0) if database.item_probabilities is None else database.item_probabilities
    _add_totals(Lists(database.offsets, database.items, chances), database.row_probabilities, counts, sums)
    return counts, sums


@kernel
def _add_totals(
    rows: Lists, row_chances: NDArray[np.float64], counts: NDArray[np.int64], sums: NDArray[np.float64]
) -> None:
    for row in range(len(row_chances)):
        chance = row_chances[row]
        if chance > 0:
            for entry in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + 1])):
                item = np.uint32(rows.numbers[entry])
                counts[item] += 1
                sums[item] += chance * rows.chances[entry] if len(rows.chances) else chance


@kernel
def _transpose(
    rows: Lists, row_chances: NDArray[np.float64], columns: Lists, ends: NDArray[np.int64]
) -> None:
    for row in range(len(row_chances)):
        if row_chances[row] > 0:
            for entry in range(rows.offsets[row], rows.offsets[row + 1]):
                item = rows.numbers[entry]
                if ends[item] < columns.offsets[item + 1]:
                    columns.numbers[ends[item]] = row
                    columns.chances[ends[item]] = rows.chances[entry] if len(rows.chances) else 1.0
                    ends[item] += 1


@kernel
def _sum_supports(lookup: _Lookup, itemsets: Lists, order: NDArray[np.int64], levels: Lists) -> None:
    """Put expected supports in `itemsets.chances`. Level `d` lists the rows of the first `d + 1` items."""
    previous = previous_length = 0
    for itemset in order:
        start = itemsets.offsets[itemset]
        length = itemsets.offsets[itemset + 1] - start
        shared = 0
        while (
            shared < length
            and shared < previous_length
            and itemsets.numbers[start + shared] == itemsets.numbers[previous + shared]
        ):
            shared += 1
        for depth in range(shared, length):
            _extend(levels, depth, lookup, itemsets.numbers[start + depth])
        if length:
            total = 0.0
            for entry in range(np.uint64(levels.offsets[length - 1]), np.uint64(levels.offsets[length])):
                total += levels.chances[entry]
            itemsets.chances[itemset] = total
        previous, previous_length = start, length


@routine
def _extend(levels: Lists, depth: int, lookup: _Lookup, item: int) -> None:
    """Fill level `depth` with the rows of the level before it that hold `item`."""
    columns, place, kept = lookup.columns, lookup.places[item], levels.offsets[depth]
    position, end = columns.offsets[item], columns.offsets[item + 1]
    if depth == 0:
        for entry in range(position, end):
            levels.numbers[kept] = row = columns.numbers[entry]
            levels.chances[kept] = lookup.row_chances[row] * columns.chances[entry]
            kept += 1
    elif place >= 0:
        chances = lookup.dense[place]
        for entry in range(np.uint64(levels.offsets[depth - 1]), np.uint64(kept)):
            levels.numbers[np.uint64(kept)] = row = levels.numbers[entry]
            levels.chances[np.uint64(kept)] = levels.chances[entry] * chances[np.uint32(row)]
            kept += chances[np.uint32(row)] > 0
    else:
        for entry in range(levels.offsets[depth - 1], levels.offsets[depth]):
            row = levels.numbers[entry]
            for stride in (512, 16, 1):
                while position + stride <= end and columns.numbers[position + stride - 1] < row:
                    position += stride
            if position < end and columns.numbers[position] == row:
                levels.numbers[kept] = row
                levels.chances[kept] = levels.chances[entry] * columns.chances[position]
                kept += 1
                position += 1
    levels.offsets[depth + 1] = kept
