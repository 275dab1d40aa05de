"""The expected supports of many itemsets at once.

Itemsets are taken in sorted order, rarest item first, so that they share the rows of their prefixes. Level
`d` lists the rows that hold the first `d + 1` items. Without item probabilities, a row becomes a mask of the
commonest items, and rows merge as soon as no itemset with that prefix tells them apart.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.compiled.hashing import bucket_of
from dpfci.compiled.jit import kernel, routine
from dpfci.database import arrays
from dpfci.database.lists import Lists
from dpfci.database.plain import PlainDatabase

_DENSE_CELLS = 1 << 24
_BATCH_ROWS = 1 << 29
"""A kernel looks at no more rows than this before Python may notice Ctrl-C."""
_TABLE_BITS = 13


class _Lookup(NamedTuple):
    """These tables give an item's probability in a row."""

    holders: Lists
    row_chances: NDArray[np.float64]
    places: NDArray[np.int64]
    """The commonest items have their place in `dense` here, and the others -1."""
    dense: NDArray[np.float64]
    bits: NDArray[np.int64]
    """The commonest items have their bit of `row_masks` here, and the others 0."""
    row_masks: NDArray[np.int64]


class _Plan(NamedTuple):
    itemsets: Lists
    """The supports are written to the itemsets' `chances`."""
    order: NDArray[np.int64]
    shared: NDArray[np.int64]
    """Each itemset in the order shares a prefix of this length with the one before."""
    needed: NDArray[np.int64]
    """Each entry has the bits of the items after it, in this or a later itemset with the same prefix."""


class _Merged(NamedTuple):
    masks: NDArray[np.int64]
    """These masks stand beside the levels' entries, in place of their row numbers."""
    table: NDArray[np.int64]


def by_prefix(
    offsets: NDArray[np.int64], items: NDArray[np.int32], by_count: NDArray[np.int32]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Return each itemset's items in the order of `by_count`, and an order that groups shared prefixes."""
    lengths, ranks = np.diff(offsets), np.argsort(by_count)
    keys = np.sort(np.repeat(np.arange(len(lengths)) << 32, lengths) | ranks[items]).astype(np.int32)
    buffers = [None, pa.py_buffer(4 * offsets), pa.py_buffer(keys)]
    order = pc.sort_indices(pa.Array.from_buffers(pa.large_binary(), len(lengths), buffers))
    return by_count[keys], arrays.to_numpy(order, np.int64)


def expected_supports(
    database: PlainDatabase, offsets: NDArray[np.int64], items: NDArray[np.int32]
) -> NDArray[np.float64]:
    """Return the expected support of each itemset `items[offsets[i]:offsets[i + 1]]` of distinct codes.

    No itemset may hold two rival labels.
    """
    counts, lengths = database.item_rows, np.diff(offsets)
    by_count = np.argsort(counts, kind="stable").astype(np.int32)
    items, order = by_prefix(offsets, items, by_count)
    supports = np.full(len(lengths), database.row_probabilities.sum())
    plan = _Plan(
        Lists(offsets, items, supports),
        order,
        np.zeros(len(lengths) + 1, np.int64),
        np.empty(len(items), np.int64),
    )
    lookup = _look_up(database, database.holders(items), by_count[::-1])
    _find_shared(plan, lookup.bits)

    capacity = np.diff(arrays.offsets_of(counts[items])[offsets]).max(initial=0) + 1
    starts = np.zeros(lengths.max(initial=0) + 1, np.int64)
    levels = Lists(starts, np.empty(capacity, np.int32), np.empty(capacity))
    merged = _Merged(np.zeros(capacity, np.int64), np.zeros(1 << _TABLE_BITS, np.int64))
    batch = _BATCH_ROWS // capacity + 1
    for first in range(0, len(lengths), batch):
        _sum_supports(lookup, plan, first, min(first + batch, len(lengths)), levels, merged)
    return supports


def _look_up(database: PlainDatabase, holders: Lists, commonest: NDArray[np.int32]) -> _Lookup:
    rows, counts = len(database.row_probabilities), np.diff(holders.offsets)
    commonest = commonest[counts[commonest] > 0]
    masked = commonest[: 64 if database.item_probabilities is None else 0]
    densified = commonest[: _DENSE_CELLS // max(rows, 1)]
    densified = densified[counts[densified] * 32 > rows][len(masked) :]
    lookup = _Lookup(
        holders,
        database.row_probabilities,
        np.full(len(counts), -1),
        np.zeros((len(densified), rows)),
        np.zeros(len(counts), np.int64),
        np.zeros(rows, np.int64),
    )
    lookup.places[densified], lookup.bits[masked] = np.arange(len(densified)), 1 << np.arange(len(masked))
    for item in (*masked, *densified):
        own = slice(*holders.offsets[item : item + 2])
        if lookup.bits[item]:
            lookup.row_masks[holders.numbers[own]] |= lookup.bits[item]
        else:
            lookup.dense[lookup.places[item], holders.numbers[own]] = holders.chances[own]
    return lookup


@kernel
def _find_shared(plan: _Plan, bits: NDArray[np.int64]) -> None:
    offsets, items, later, later_length = plan.itemsets.offsets, plan.itemsets.numbers, 0, 0
    for place in range(len(plan.order) - 1, -1, -1):
        start = offsets[plan.order[place]]
        length, shared, following = offsets[plan.order[place] + 1] - start, 0, 0
        while shared < min(length, later_length) and items[start + shared] == items[later + shared]:
            shared += 1
        for depth in range(length - 1, -1, -1):
            plan.needed[start + depth] = following | (plan.needed[later + depth] if depth < shared else 0)
            following |= bits[items[start + depth]]
        plan.shared[place + 1], later, later_length = shared, start, length


@kernel
def _sum_supports(
    lookup: _Lookup, plan: _Plan, first: int, last: int, levels: Lists, merged: _Merged
) -> None:
    offsets, items, supports = plan.itemsets
    for place in range(first, last):
        start = offsets[plan.order[place]]
        length = offsets[plan.order[place] + 1] - start
        for depth in range(plan.shared[place], length):
            bit = lookup.bits[items[start + depth]]
            if depth and bit:
                _extend_merged(levels, depth, merged, bit, plan.needed[start + depth])
                continue
            _extend(levels, depth, lookup, items[start + depth])
            if plan.needed[start + depth]:
                for entry in range(levels.offsets[depth], levels.offsets[depth + 1]):
                    merged.masks[entry] = lookup.row_masks[levels.numbers[entry]]
        if length:
            total = 0.0
            for entry in range(np.uint64(levels.offsets[length - 1]), np.uint64(levels.offsets[length])):
                total += levels.chances[entry]
            supports[plan.order[place]] = total


@routine
def _extend_merged(levels: Lists, depth: int, merged: _Merged, bit: int, needed: int) -> None:
    """Fill level `depth` with the earlier masks that have the bit. A collision only leaves two apart."""
    masks, chances = merged.masks, levels.chances
    start = kept = levels.offsets[depth]
    for entry in range(levels.offsets[depth - 1], start):
        if masks[entry] & bit:
            mask = masks[entry] & needed
            slot = bucket_of(mask, _TABLE_BITS)
            place = merged.table[slot]
            if start <= place < kept and masks[place] == mask:
                chances[place] += chances[entry]
            else:
                masks[kept], chances[kept], merged.table[slot] = mask, chances[entry], kept
                kept += 1
    levels.offsets[depth + 1] = kept


@routine
def _extend(levels: Lists, depth: int, lookup: _Lookup, item: int) -> None:
    """Fill level `depth` with the rows of the level before it that hold `item`."""
    holders, place, kept = lookup.holders, lookup.places[item], levels.offsets[depth]
    position, end = holders.offsets[item], holders.offsets[item + 1]
    if depth == 0:
        for entry in range(position, end):
            levels.numbers[kept] = row = holders.numbers[entry]
            levels.chances[kept] = lookup.row_chances[row] * holders.chances[entry]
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
                while position + stride <= end and holders.numbers[position + stride - 1] < row:
                    position += stride
            if position < end and holders.numbers[position] == row:
                levels.numbers[kept] = row
                levels.chances[kept] = levels.chances[entry] * holders.chances[position]
                kept += 1
                position += 1
    levels.offsets[depth + 1] = kept
