"""The probability that each row holds an itemset, for one itemset after another.

Itemsets are taken in sorted order, rarest item first. The rows of that first item are the *frame*, and each
other item gets a *column* of its probabilities in the frame. Level `d` is the product of the first `d + 1`
items, which neighbours share. It lies over the whole frame until few rows are left, and then lists them.

    frame of c     rows  2    5    6         column of a   1  0  0.5
    level 0, c           0.9  0.4  1
    level 1, c a         0.9  0    0.5       or, listed:   places 0, 2   chances 0.9, 0.5
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.lanes import LANES, load, popcount, splat, store
from dpfci.compiled.pointers import Floats, Int32s, pointer
from dpfci.compiled.words import lowest_bit
from dpfci.database.arrays import offsets_of, read_only
from dpfci.database.expected import by_prefix
from dpfci.database.lists import Lists
from dpfci.database.plain import PlainDatabase
from dpfci.findings.itemsets import Itemsets

Ranking = NDArray[np.int32]
"""This lists all codes, rarest first in the whole data. It orders the products, so parts give equal bits."""

_COLUMN_CELLS = 1 << 21
_SPARSE = 8
"""A level is listed once it has fewer than one in this many of the frame's rows."""
_WHOLE = -1
_DEPTH, _FIRST_ENTRY, _ROWS, _STRIDE, _COLUMNS = range(5)


class PrefixWalk(NamedTuple):
    holders: Lists
    row_chances: NDArray[np.float64]
    records: NDArray[np.int32]
    """This gives each row's record. It is empty if each row is a record."""
    itemsets: Itemsets
    order: NDArray[np.int64]
    state: NDArray[np.int64]
    """This holds the levels filled, the frame's start in `holders`, its rows, its stride, and the columns."""
    path: NDArray[np.int32]
    sizes: NDArray[np.int64]
    """This gives the number of places that each level lists, or _WHOLE."""
    chances: NDArray[np.float64]
    places: NDArray[np.int32]
    columns: NDArray[np.float64]
    slots: NDArray[np.int32]
    """This gives the number of each item's column, or -1."""
    made: NDArray[np.int32]
    """These items have columns."""
    in_frame: NDArray[np.int32]
    """This gives 1 + each row's place in the frame, or 0."""


def start_walk(
    database: PlainDatabase, by_count: Ranking, itemsets: Itemsets, further: NDArray[np.int32] | None = None
) -> PrefixWalk:
    """Allocate a walk over the itemsets, which may also look at the `further` items."""
    counts, lengths = database.item_rows, itemsets.lengths
    items, order = by_prefix(itemsets.offsets, itemsets.items, by_count)
    strides = counts[items[itemsets.offsets[:-1][lengths > 0]]] + 2 * LANES
    capacity, longest = (strides * lengths[lengths > 0]).max(initial=0), lengths.max(initial=0)
    return PrefixWalk(
        database.holders(items if further is None else np.concatenate([items, further])),
        database.row_probabilities,
        read_only(np.empty(0, np.int32)) if database.record_offsets is None else database.records,
        Itemsets(itemsets.offsets, items),
        order,
        np.zeros(5, np.int64),
        np.zeros(longest, np.int32),
        np.zeros(longest, np.int64),
        np.empty(capacity),
        np.empty(capacity, np.int32),
        np.empty(max(_COLUMN_CELLS, strides.max(initial=0))),
        np.full(len(counts), -1, np.int32),
        np.empty(len(counts), np.int32),
        np.zeros(len(database.row_probabilities), np.int32),
    )


def holdings(database: PlainDatabase, by_count: Ranking, itemsets: Itemsets) -> Lists:
    """Return each itemset's ascending records that may hold it, with the probability that each does."""
    walk, counts = start_walk(database, by_count, itemsets), np.zeros(itemsets.size, np.int64)
    _list_holdings(walk, Lists.sized(np.zeros(1, np.int64)), counts)
    held = Lists.sized(offsets_of(counts))
    _list_holdings(walk, held, counts)
    return held


@kernel
def _list_holdings(walk: PrefixWalk, held: Lists, counts: NDArray[np.int64]) -> None:
    """Write each itemset's records into `held`. If `held` is empty, only count them."""
    for itemset in walk.order:
        level = descend(walk, itemset)
        if level < 0:
            continue
        chances, size, writing = _level(walk, level), _size(walk, level), len(held.numbers) > 0
        if not (writing or len(walk.records)):
            count = 0
            for entry in range(0, size, LANES):
                count += popcount(load(chances + entry) > 0.0)
            counts[itemset] = count
            continue
        records, sums = pointer(held.numbers), pointer(held.chances)
        start = end = held.offsets[itemset] if writing else 0
        if writing and not len(walk.records):
            entry = 0
            while end < held.offsets[itemset + 1]:
                records[end], sums[end] = _row(walk, level, entry), chances[entry]
                end += chances[entry] > 0.0
                entry += 1
            continue
        last = -1
        for entry in range(size):
            if chances[entry] > 0.0:
                record = walk.records[_row(walk, level, entry)]
                if writing and record == last:
                    sums[end - 1] = min(sums[end - 1] + chances[entry], 1.0)
                elif writing:
                    records[end], sums[end] = record, chances[entry]
                end, last = end + (record != last), record
        counts[itemset] = end - start


@routine
def descend(walk: PrefixWalk, itemset: int) -> int:
    """Fill the levels of an itemset. Return its last level, which is -1 for an empty itemset."""
    offsets, items = walk.itemsets
    start, length, shared = offsets[itemset], offsets[itemset + 1] - offsets[itemset], 0
    while shared < min(length, walk.state[_DEPTH]) and walk.path[shared] == items[start + shared]:
        shared += 1
    for level in range(shared, length):
        walk.path[level], walk.state[_DEPTH] = items[start + level], level + 1
        if level:
            _extend(walk, level, _column(walk, walk.path[level]))
        else:
            _frame(walk, walk.path[0])
    return length - 1


@routine
def joint_chances(
    walk: PrefixWalk, level: int, further: Itemsets, which: int, held: Floats, both: Floats
) -> int:
    """Write each record's chance of a level, and of it with further items, then zeros. Return how many."""
    chances, size, places = _level(walk, level), _size(walk, level), _places(walk, level)
    for entry in range(0, size, LANES):
        store(held + entry, load(chances + entry))
        store(both + entry, load(chances + entry))
    for at in range(further.offsets[which], further.offsets[which + 1]):
        column = _column(walk, further.items[at])
        if walk.sizes[level] == _WHOLE:
            for entry in range(0, size, LANES):
                store(both + entry, load(both + entry) * load(column + entry))
        else:
            for entry in range(size):
                both[entry] *= column[places[entry]]
    if len(walk.records):
        end, last = 0, -1
        for entry in range(size):
            record = walk.records[_row(walk, level, entry)]
            if record == last:
                held[end - 1] = min(held[end - 1] + held[entry], 1.0)
                both[end - 1] = min(both[end - 1] + both[entry], 1.0)
            else:
                held[end], both[end], end, last = held[entry], both[entry], end + 1, record
        size = end
    store(held + size, splat(0.0))
    store(both + size, splat(0.0))
    return size


@inlined
def _level(walk: PrefixWalk, level: int) -> Floats:
    """Return a level's chances. Zeros follow them to the end of their lanes."""
    return pointer(walk.chances) + level * walk.state[_STRIDE]


@inlined
def _places(walk: PrefixWalk, level: int) -> Int32s:
    return pointer(walk.places) + level * walk.state[_STRIDE]


@inlined
def _size(walk: PrefixWalk, level: int) -> int:
    return walk.state[_ROWS] if walk.sizes[level] == _WHOLE else walk.sizes[level]


@inlined
def _row(walk: PrefixWalk, level: int, entry: int) -> int:
    place = entry if walk.sizes[level] == _WHOLE else _places(walk, level)[entry]
    return (pointer(walk.holders.numbers) + walk.state[_FIRST_ENTRY])[place]


@routine
def _frame(walk: PrefixWalk, item: int) -> None:
    state, holders = walk.state, walk.holders
    for entry in range(state[_FIRST_ENTRY], state[_FIRST_ENTRY] + state[_ROWS]):
        walk.in_frame[holders.numbers[entry]] = 0
    _forget_columns(walk)
    first, rows = holders.offsets[item], holders.offsets[item + 1] - holders.offsets[item]
    state[_FIRST_ENTRY], state[_ROWS], state[_STRIDE] = first, rows, rows - rows % LANES + 2 * LANES
    for place in range(rows):
        row = holders.numbers[first + place]
        walk.in_frame[row] = place + 1
        walk.chances[place] = walk.row_chances[row] * holders.chances[first + place]
    store(pointer(walk.chances) + rows, splat(0.0))
    walk.sizes[0] = _WHOLE


@routine
def _forget_columns(walk: PrefixWalk) -> None:
    for slot in range(walk.state[_COLUMNS]):
        walk.slots[walk.made[slot]] = -1
    walk.state[_COLUMNS] = 0


@routine
def _column(walk: PrefixWalk, item: int) -> Floats:
    """Return an item's probability at each place of the frame. It is valid until the next call."""
    state, holders, stride = walk.state, walk.holders, walk.state[_STRIDE]
    if walk.slots[item] >= 0:
        return pointer(walk.columns) + (walk.slots[item] * stride + LANES)
    if (state[_COLUMNS] + 1) * stride > len(walk.columns):
        _forget_columns(walk)
    slot = state[_COLUMNS]
    walk.slots[item], walk.made[slot], state[_COLUMNS] = slot, item, slot + 1
    # The rows outside the frame land just before the column.
    column = pointer(walk.columns) + (slot * stride + LANES)
    for place in range(0, state[_ROWS], LANES):
        store(column + place, splat(0.0))
    rows, chances, in_frame = pointer(holders.numbers), pointer(holders.chances), pointer(walk.in_frame)
    position, end = holders.offsets[item], holders.offsets[item + 1]
    if end - position < 16 * state[_ROWS]:
        for entry in range(position, end):
            column[in_frame[rows[entry]] - 1] = chances[entry]
        return column
    for place in range(state[_ROWS]):
        row = rows[state[_FIRST_ENTRY] + place]
        for step in (32768, 1024, 32, 4, 1):
            while position + step <= end and rows[position + step - 1] < row:
                position += step
        if position < end and rows[position] == row:
            column[place] = chances[position]
    return column


@routine
def _extend(walk: PrefixWalk, level: int, column: Floats) -> None:
    above, chances, places = _level(walk, level - 1), _level(walk, level), _places(walk, level)
    kept, rows = 0, walk.state[_ROWS]
    if walk.sizes[level - 1] == _WHOLE:
        for place in range(0, rows, LANES):
            product = load(above + place) * load(column + place)
            store(chances + place, product)
            kept += popcount(product > 0.0)
        if kept * _SPARSE >= rows:
            walk.sizes[level] = _WHOLE
            return
        kept = 0
        for first in range(0, rows, LANES):
            bits = load(chances + first) > 0.0
            while bits:
                places[kept] = place = first + lowest_bit(bits)
                chances[kept] = chances[place]
                kept, bits = kept + 1, bits & (bits - 1)
    else:
        listed = _places(walk, level - 1)
        for entry in range(walk.sizes[level - 1]):
            places[kept] = place = listed[entry]
            chances[kept] = above[entry] * column[place]
            kept += chances[kept] > 0.0
    store(chances + kept, splat(0.0))
    walk.sizes[level] = kept
