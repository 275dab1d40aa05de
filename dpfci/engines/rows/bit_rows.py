"""A short sparse node keeps each row as a bit for each slot, in place of a list. Its children are columns.

Few of its items stay live in a child. They are found with no look at any entry, by adding the child's rows as
binary numbers that stand on end: one set of lanes has the ones of 512 items' counts, the next their twos, …

    row {a, b}    0 1 1           as bits c b a
    row {b, c}    1 1 0           ones   1 0 1
                                  twos   0 1 0      b is in two rows
"""

from __future__ import annotations

from typing import Any

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, is_zero, load, popcount, signs, splat, store, total
from dpfci.compiled.pointers import Int32s, Int64s
from dpfci.compiled.words import bit_length, lowest_bit
from dpfci.engines.rows.state import ROW_WORDS, SUM_WORDS, RowsNode, RowsWalk

MOST_SLOTS = 1024


@inlined
def start_bit_rows(walk: RowsWalk, node: RowsNode) -> None:
    """With no bit set, and one row to spare. The rows' sums come close together too."""
    node.row_words = words = (node.slots + 511) >> 9 << 3
    node.bit_rows = bits = take(walk.arena, (node.count + 1) * words)
    for word in range(0, (node.count + 1) * words, LANES):
        store(bits + word, splat(0))
    units, pool = node.units, take(walk.arena, node.count * ROW_WORDS + SUM_WORDS)
    for row in range(node.count):
        store(pool + row * ROW_WORDS, load(units.pool + units.places[row]))
        units.places[row] = row * ROW_WORDS
    units.pool = pool


@inlined
def _added(digits: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """The new digits, and the carries."""
    either = first ^ second
    return digits ^ either, first & second | digits & either


@inlined
def _find_common(walk: RowsWalk, bits: Int64s, starts: Int64s, rows: int, common: Int64s) -> None:
    """Of 512 slots, those in min_support rows or more. The counts start so high that these overflow."""
    places = max(bit_length(walk.goal.min_support - 1), 3)
    count, digits, overflow = (
        (1 << places) - walk.goal.min_support,
        take(walk.arena, places * LANES),
        splat(0),
    )
    for place in range(3, places):
        store(digits + place * LANES, splat(-(count >> place & 1)))
    ones, twos, fours = splat(-(count & 1)), splat(-(count >> 1 & 1)), splat(-(count >> 2 & 1))
    for row in range(0, rows, 8):
        own = starts + row
        ones, first = _added(ones, load(bits + own[0]), load(bits + own[1]))
        ones, second = _added(ones, load(bits + own[2]), load(bits + own[3]))
        twos, early = _added(twos, first, second)
        ones, first = _added(ones, load(bits + own[4]), load(bits + own[5]))
        ones, second = _added(ones, load(bits + own[6]), load(bits + own[7]))
        twos, late = _added(twos, first, second)
        fours, carries = _added(fours, early, late)
        for place in range(3, places):
            before = load(digits + place * LANES)
            store(digits + place * LANES, before ^ carries)
            carries &= before
        overflow |= carries
    store(common, overflow)


@routine
def common_columns(
    walk: RowsWalk, parent: RowsNode, child: RowsNode, pivot: int, holders: Int32s
) -> tuple[int, Int64s, Int64s, Int64s]:
    """The items that may matter to a child: how many, their slots, their tallies, and their columns.

    They are in order, but the pivot comes last, and has no column.
    """
    arena, rows, words = walk.arena, child.count, (child.count + 63) >> 6
    width = parent.slots if walk.goal.absorbing else pivot + 1
    starts, common, size = take(arena, rows + LANES), take(arena, parent.row_words), 0
    for row in range(rows):
        starts[row] = holders[row] * parent.row_words
    store(starts + rows, splat(parent.count * parent.row_words))
    for word in range(0, (width + 63) >> 6, LANES):
        _find_common(walk, parent.bit_rows + word, starts, rows, common + word)
    common[pivot >> 6] &= ~(1 << (pivot & 63))
    common[width - 1 >> 6] &= (2 << (width - 1 & 63)) - 1
    planes = 0
    for plane in range((width + 63) >> 6):
        size, planes = size + popcount(common[plane]), planes | (common[plane] != 0) << plane
    slots, tallies, columns = take(arena, size), take(arena, size), take(arena, size * words)
    strip, own_tallies, size = take(arena, rows + LANES), child.units.tallies, 0
    while planes:
        plane, planes = lowest_bit(planes), planes & planes - 1
        bits, items = parent.bit_rows + plane, common[plane]
        for first in range(0, rows, LANES):
            for row in range(first, first + LANES):
                strip[row] = bits[starts[row]]
        while items:
            bit, tally = items & -items, splat(0)
            for word in range(words):
                column = 0
                for first in range(64 * word, min(64 * word + 64, rows), LANES):
                    holds = is_zero(load(strip + first) & bit ^ bit)
                    column, tally = (
                        column | signs(holds) << (first & 63),
                        tally + (holds & load(own_tallies + first)),
                    )
                columns[size * words + word] = column
            slots[size], tallies[size] = 64 * plane + lowest_bit(items), total(tally)
            size, items = size + 1, items ^ bit
    slots[size], tallies[size] = pivot, child.tally
    walk.spent += 60 + rows * (4 + (size >> 2))
    return size + 1, slots, tallies, columns
