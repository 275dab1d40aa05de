"""Writing the child of a sparse node in the layout that suits it.

Its rows come end to end with -1 before each, as `sparse_nodes` copied them, and `walk.item_marks` says which
items are live.
"""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, load, splat, store
from dpfci.compiled.pointers import Int32s, as_int32s
from dpfci.engines.rows.column_nodes import start_columns
from dpfci.engines.rows.state import UNITS, RowsNode, RowsWalk
from dpfci.engines.rows.units import new_units


@inlined
def write_rows(walk: RowsWalk, node: RowsNode, entries: Int32s, size: int, live_entries: int) -> None:
    """Choose the node's layout and write its rows. Units are for rows that are merged or will merge well."""
    goal, live, marks, kept = walk.goal, node.slots, walk.item_marks + 1, 0
    marks[-1] = -1
    for entry in range(size):
        entries[kept] = mark = marks[entries[entry]]
        kept += mark != 0
    marks[-1] = 0
    dense = live <= goal.few_items or live * node.count <= goal.dense_share * live_entries
    merging = (dense and live <= goal.merging_items) or node.count >> min(live, 62) >= 64
    if node.units.merged or (merging and node.count >= goal.merge_from):
        _write_bits(walk, node, entries, kept)
    elif dense:
        _write_columns(walk, node, entries, kept)
    else:
        _write_lists(walk, node, entries, kept)


@routine
def _write_bits(walk: RowsWalk, node: RowsNode, marks: Int32s, size: int) -> None:
    """Lay the copied rows out as in `dense_nodes`."""
    rows, planes = node.units, (node.slots + 63) >> 6
    units = new_units(walk, rows.size, planes, rows)
    lacks, stride, row, word = units.lacks, units.stride, -1, 0
    for first in range(0, planes * stride, LANES):
        store(lacks + first, splat(-1))
    for entry in range(size if planes == 1 else 0):  # The row's word can then stay in a register.
        mark = marks[entry]
        row, word = row - (mark >> 63), (word & ~(1 << (mark - 1 & 63))) | mark >> 63
        lacks[row] = word
    for entry in range(size if planes > 1 else 0):
        # A row's -1 lands in the strip of lengths, which is filled below.
        row, slot = row + (marks[entry] < 0), max(marks[entry], 0) - 1
        lacks[(slot >> 6) * stride + row] &= ~(1 << (slot & 63))
    for first in range(0, 3 * stride, LANES):
        store(units.places + first, load(rows.places + first))
    units.size, node.units, node.layout = rows.size, units, UNITS


@routine
def _write_columns(walk: RowsWalk, node: RowsNode, marks: Int32s, size: int) -> None:
    """Lay the copied rows out as in `column_nodes`. Each row's -1 falls into the spare column."""
    start_columns(walk, node)
    words, row = node.columns.words, -1
    bits = node.columns.bits + -words
    for entry in range(size):
        mark = marks[entry]
        row -= mark >> 63
        bits[max(mark, 0) * words + (row >> 6)] |= 1 << (row & 63)


@inlined
def _write_lists(walk: RowsWalk, node: RowsNode, marks: Int32s, size: int) -> None:
    """Lay the copied rows out as in `sparse_nodes`: by item, and in place by row."""
    # `ends[mark]` runs from the start of the item's holders to their end, which is where the next slot's
    # start. Each row's -1 falls into place 0.
    arena, ends, kept = walk.arena, take(walk.arena, node.slots + 1), 0
    for slot in range(node.slots):
        ends[slot + 1] = kept
        kept += node.tallies[slot] & walk.goal.count_mask
    starts, holders = take(arena, node.count + 1), as_int32s(take(arena, kept + node.count >> 1))
    ends[0], starts[0], row = kept, 0, -1
    for entry in range(size):
        mark = marks[entry]
        row -= mark >> 63
        end = ends + max(mark, 0)
        holders[end[0]] = row
        end[0] += 1
        marks[entry - row - 1 - (mark >> 63)], starts[row + 1] = mark - 1, entry - row
    ends[0] = 0
    node.starts, node.entries, node.entry_count = starts, marks, size + 32
    node.holder_starts, node.holders = ends, holders
