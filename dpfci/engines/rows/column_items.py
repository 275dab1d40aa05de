"""The tallies and the gaps' lengths of the items in a node of columns.

They are not summed row by row: each row has a byte for its probability and one for its length, and a word of
a gap picks 64 of them at once.
"""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, popcount, splat, store, total
from dpfci.compiled.narrow import chosen_bytes
from dpfci.compiled.pointers import Bytes, Int64s
from dpfci.compiled.words import bit_length, lowest_bit
from dpfci.engines.rows.column_nodes import column_of
from dpfci.engines.rows.state import ROW_WORDS, TALLY, RowsNode, RowsWalk, far_tally, planes_of


@inlined
def _gap_total(values: Bytes, mask: Int64s, column: Int64s, first: int, end: int) -> int:
    """Return the sum of the byte values of a gap's rows, in the words from `first` up to `end`."""
    lanes = splat(0)
    for word in range(first, end):
        lanes += chosen_bytes(values + 64 * word, mask[word] & ~column[word])
    return total(lanes)


@routine
def _gap_tally(node: RowsNode, column: Int64s) -> int:
    pool, tally = node.units.pool, 0
    for word in range(node.columns.words):
        rows = node.row_mask[word] & ~column[word]
        while rows:
            tally, rows = tally + pool[(64 * word + lowest_bit(rows)) * ROW_WORDS + TALLY], rows & rows - 1
    return tally


@inlined
def _bound_tallies(walk: RowsWalk, node: RowsNode, plane: int, words: int) -> None:
    """Bound the tallies of the items that may extend, or of all where that pays."""
    goal, columns, tallies = walk.goal, node.columns, node.tallies + 64 * plane
    items = node.live[plane] & (node.extending[plane] | -goal.prune_by_tally)
    mass, rare, likely = node.tally >> goal.count_bits, 0, 0
    walk.spent += 10 + popcount(items) * (4 + words)
    while items:
        bit, items = lowest_bit(items), items & items - 1
        held = tallies[bit] & goal.count_mask
        most = min(held * goal.greatest_row, mass)
        if goal.least_row < goal.greatest_row:
            levels = _gap_total(
                columns.levels, node.row_mask, columns.bits + (64 * plane + bit) * words, 0, words
            )
            most = min(most, mass - (levels - (node.count - held) << goal.level_bits))
        tallies[bit] = tally = most << goal.count_bits | held
        rare, likely = rare | (tally < goal.live_tally) << bit, likely | (tally >= goal.branch_tally) << bit
    node.live[plane] &= ~rare
    node.extending[plane] &= node.live[plane] & likely


@inlined
def _measure_gaps(walk: RowsWalk, node: RowsNode, plane: int, words: int) -> int:
    """Return the items whose gaps are short. Most are seen to be long in their first words."""
    columns, lengths = node.columns, node.gap_lengths + 64 * plane
    limit, short = walk.gap_limit, node.live[plane]
    for first in range(0, bit_length(short), LANES):
        store(lengths + first, splat(0))
    first = 0
    while short and first < words:
        items, end, short = short, min(3 * first + 1 + limit // 256, words), 0
        walk.spent += popcount(items) * (2 + end - first)
        while items:
            bit, items = lowest_bit(items), items & items - 1
            column = columns.bits + (64 * plane + bit) * words
            length = lengths[bit] + _gap_total(columns.lengths, node.row_mask, column, first, end)
            lengths[bit], short = length, short | (length < limit) << bit
        first = end
    return short


@inlined
def _make_tallies_exact(walk: RowsWalk, node: RowsNode, plane: int, items: int) -> None:
    """Make these items' tallies exact where a bound could decide otherwise than another layout does."""
    goal, least = walk.goal, far_tally(walk.goal, walk.gap_limit)
    if goal.live_tally:
        least = min(least, (node.tally >> goal.count_bits) - (goal.live_tally >> goal.count_bits))
    least_length = int(least / (goal.step * goal.tally_scale)) - 1
    while items:
        bit, items = lowest_bit(items), items & items - 1
        slot = 64 * plane + bit
        rows = node.count - (node.tallies[slot] & goal.count_mask)
        if (node.gap_lengths[slot] + rows >= least_length) & (rows * goal.greatest_row >= least):
            node.tallies[slot] = tally = node.tally - _gap_tally(node, column_of(node, slot))
            node.live[plane] &= ~((tally < goal.live_tally) << bit)
    node.extending[plane] &= node.live[plane]
    node.short[plane] &= node.live[plane]


@inlined
def _measure_items(walk: RowsWalk, node: RowsNode, tallied: bool, words: int) -> None:
    for plane in range(planes_of(node)):
        if not tallied:
            _bound_tallies(walk, node, plane, words)
        if walk.gap_limit:
            node.short[plane] = short = _measure_gaps(walk, node, plane, words)
            if not (tallied or walk.goal.by_count):
                _make_tallies_exact(walk, node, plane, short)


@routine
def measure_items(walk: RowsWalk, node: RowsNode, tallied: bool) -> None:
    """Fill `gap_lengths` from the counts, and `tallies` too unless the items are `tallied` already.

    Clear the bits of items too rare to stay live, or to extend.
    """
    node.gap_lengths = take(walk.arena, node.slots)
    if node.columns.words == 1:
        _measure_items(walk, node, tallied, 1)
    else:
        _measure_items(walk, node, tallied, node.columns.words)
