"""Sparse nodes, where a row is the list of the live items that it holds. Memory follows the entries.

With the live items a, b, c in slots 0, 1, 2, and the rows {a, b}, {a} and {b, c}:

    by row     starts          0     2  3     5       row r holds entries[starts[r]:starts[r + 1]]
               entries         0  1  0  1  2
    by item    holder_starts   0     2     4  5       slot s is in holders[holder_starts[s]:…[s + 1]]
               holders         0  1  0  2  2

The slots are in the order of the branches. The child on b's branch takes rows 0 and 2. It copies their
entries end to end, with -1 before each row: -1 0 1 -1 1 2. Its passes are then single loops that count the
-1s to know their row, where a loop for each short row would spend most of its time on mispredicted ends. For
the same reason they add a condition's 0 or 1 to a counter in place of an `if`: they write every time, and
step on only where the value is wanted.

Two arrays by the parent's slot serve as scratch. `walk.item_marks` first counts the item's rows, so that the
rare ones are soon gone, and later has 1 + its slot in the child if it is live. `walk.item_sums` adds up the
TALLY and the LOG of the child's rows that hold it.
"""

from __future__ import annotations

import numpy as np

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, copy_16, load, splat, store
from dpfci.compiled.pointers import Int32s, Int64s, as_int32s, as_int64s, prefetch
from dpfci.compiled.sorting import sorted_keys
from dpfci.engines.rows.branches import branch_key, rank_in
from dpfci.engines.rows.column_nodes import start_columns
from dpfci.engines.rows.itemsets import add_items, inherit_items
from dpfci.engines.rows.state import LISTS, LOG, REQUIRED, TALLY, UNITS, RowsNode, RowsWalk, has_bit
from dpfci.engines.rows.units import close_units, new_units

_FAR, _AHEAD = 1 << 30, 12


@routine
def pick_rows(walk: RowsWalk, parent: RowsNode, child: RowsNode, pivot: int) -> None:
    """Give the child the rows that hold the item in the parent's slot `pivot`."""
    holders = parent.holders + parent.holder_starts[pivot]
    size = parent.holder_starts[pivot + 1] - parent.holder_starts[pivot]
    units = new_units(walk, size, 0, parent.units)
    pool, parent_places = units.pool, parent.units.places
    places, tallies, logs = units.places, units.tallies, units.logs
    for row in range(size):
        places[row] = parent_places[holders[row]]
    for row in range(size):
        tallies[row], logs[row] = pool[places[row] + TALLY], pool[places[row] + LOG]
    close_units(units, size)
    child.layout, child.units, child.rows, child.length = LISTS, units, units, 0
    child.tally = parent.tallies[pivot]
    child.count = child.tally & walk.goal.count_mask
    walk.spent += 20 + 3 * size


@routine
def lay_out_child(walk: RowsWalk, parent: RowsNode, child: RowsNode, pivot: int) -> bool:
    """Find the child's itemset and live items, and write its rows anew with those items alone.

    Return False if superset pruning (Lemma 4.2) removes it. Taking in every item that all its rows hold is
    subset pruning (Lemma 4.3).
    """
    goal, sums = walk.goal, walk.item_sums + 2
    entries, size = _copy_rows(walk, parent, parent.holders + parent.holder_starts[pivot], child.units.size)
    if not child.units.merged:
        size = _drop_rare(walk, entries, size, parent.slots, parent.slots if goal.absorbing else pivot)
    slots = take(walk.arena, min(parent.slots, size) + 1)
    common, log = _add_up_items(walk, child, entries, size, slots)

    # An item is in all the rows, and joins the itemset; or else is live if it is likely enough.
    inherit_items(walk, parent, child, common)
    keys, closed, live, live_entries, joined = take(walk.arena, common), True, 0, 0, 0
    for place in range(common):
        slot = slots[place]
        rank, tally = parent.ranks[slot], sums[2 * slot]
        count, allowed = tally & goal.count_mask, (slot < pivot) & has_bit(parent.extending, slot)
        if count < child.count or not (parent.closing or slot == pivot or goal.roles[rank] == REQUIRED):
            alive = (tally >= goal.live_tally) & (count >= goal.min_support) & (allowed | goal.absorbing)
            keys[live], walk.rank_slots[rank] = branch_key(walk, tally, rank), slot
            live, live_entries = live + alive, live_entries + count * alive
        elif (slot == pivot or allowed) and child.length + joined < goal.max_length:
            child.itemset[child.length + joined], joined = goal.codes[rank], joined + 1
        else:
            closed, live = False, 0
            break
    add_items(child, joined * closed)
    _give_slots(walk, parent, child, sorted_keys(walk.arena, keys, live), live, pivot, log)
    if live:
        _write_rows(walk, child, entries, size, live_entries)
    for place in range(common):
        sums[2 * slots[place]] = sums[2 * slots[place] + 1] = walk.item_marks[slots[place] + 1] = 0
    return closed


@inlined
def _copy_rows(walk: RowsWalk, parent: RowsNode, holders: Int32s, rows: int) -> tuple[Int32s, int]:
    """Some of the parent's rows end to end, each after a -1, and the length of that."""
    starts, size = parent.starts, rows
    for row in range(rows):
        size += starts[holders[row] + 1] - starts[holders[row]]
    copy, size, safe_end = as_int32s(take(walk.arena, (size >> 1) + 2 * LANES)), 0, parent.entry_count - 32
    for row in range(rows):
        first, last = starts[holders[row]], starts[holders[row] + 1]
        source, target = parent.entries + first, copy + (size + 1)
        ahead = parent.entries + starts[holders[min(row + _AHEAD, rows - 1)]]
        prefetch(ahead)
        prefetch(ahead + 16)
        copy[size] = -1
        if last <= safe_end:  # What is copied past the row's end, the next row writes over.
            copy_16(target, source)
            for entry in range(16, last - first, 16):
                copy_16(target + entry, source + entry)
        else:
            for entry in range(last - first):
                target[entry] = source[entry]
        size += last - first + 1
    walk.spent += 60 + 4 * rows + size
    return copy, size


@inlined
def _drop_rare(walk: RowsWalk, entries: Int32s, size: int, slots: int, last: int) -> int:
    """Keep the entries of the items up to slot `last` that are in min_support rows or more. Count them."""
    counts, min_support, kept = walk.item_marks + 1, walk.goal.min_support, 0
    if last < slots:
        for entry in range(size):
            entries[kept] = slot = entries[entry]
            kept += slot <= last
        size, kept, slots = kept, 0, last + 1
    for entry in range(size):
        counts[entries[entry]] += 1
    counts[-1] = _FAR
    if slots < 16 * size:
        for entry in range(size):
            entries[kept] = slot = entries[entry]
            kept += counts[slot] >= min_support
        for word in range(0, (slots >> 1) + 1, LANES):
            store(as_int64s(walk.item_marks) + word, splat(0))
        return kept
    # Swapping keeps the rare entries too, so that their counts can be found and cleared.
    for entry in range(size):
        slot = entries[entry]
        entries[entry], entries[kept] = entries[kept], slot
        kept += counts[slot] >= min_support
    for entry in range(size):
        counts[entries[entry]] = 0
    return kept


@inlined
def _add_up_items(
    walk: RowsWalk, child: RowsNode, entries: Int32s, size: int, slots: Int64s
) -> tuple[int, int]:
    """Fill `walk.item_sums`, and list the items. Return how many there are, and the LOG of all the rows."""
    sums, tallies, logs, listed, row = walk.item_sums + 2, child.units.tallies, child.units.logs, 0, -1
    sums[-2] = 1
    for entry in range(size):
        slots[listed] = slot = entries[entry]
        row += slot < 0
        own = sums + 2 * np.int64(slot)
        listed += own[0] == 0
        own[0], own[1] = own[0] + tallies[row], own[1] + logs[row]
    log, sums[-2], sums[-1] = sums[-1], 0, 0
    walk.spent += 3 * size
    return listed, log


@inlined
def _give_slots(
    walk: RowsWalk, parent: RowsNode, child: RowsNode, keys: Int64s, live: int, pivot: int, log: int
) -> None:
    """Number the live items. Those that are likely, and were on branches before the pivot's, may extend."""
    arena, sums = walk.arena, walk.item_sums + 2
    child.slots, child.tallies, child.gap_logs = live, take(arena, live), take(arena, live)
    child.ranks = as_int32s(take(arena, live >> 1))
    child.live, child.extending = take(arena, live >> 6), take(arena, live >> 6)
    for plane in range((live >> 6) + 1):
        child.extending[plane] = 0
        child.live[plane] = -1 if plane < live >> 6 else (1 << (live & 63)) - 1
    for slot in range(live):
        child.ranks[slot] = rank = rank_in(keys[slot])
        before = walk.rank_slots[rank]
        tally, walk.item_marks[before + 1] = sums[2 * before], slot + 1
        child.tallies[slot], child.gap_logs[slot] = tally, log - sums[2 * before + 1]
        extending = (before < pivot) & has_bit(parent.extending, before) & (tally >= walk.goal.branch_tally)
        child.extending[slot >> 6] |= extending << (slot & 63)


@inlined
def _write_rows(walk: RowsWalk, node: RowsNode, entries: Int32s, size: int, live_entries: int) -> None:
    """Choose the layout. Units are for rows that are merged or will merge well, and for a few with gaps."""
    goal, live = walk.goal, node.slots
    merging = (live <= goal.merging_items and node.count >= goal.merge_from) or node.count >> min(
        live, 62
    ) >= 64
    dense = live <= goal.few_items or live * node.count <= goal.dense_share * live_entries
    if node.units.merged or merging or (dense and node.count < goal.columns_from):
        _write_bits(walk, node, entries, size)
    elif dense:
        _write_columns(walk, node, entries, size)
    else:
        _write_lists(walk, node, entries, size)


@routine
def _write_bits(walk: RowsWalk, node: RowsNode, entries: Int32s, size: int) -> None:
    """Lay the copied rows out as in `dense_nodes`."""
    rows, planes = node.units, (node.slots + 63) >> 6
    units = new_units(walk, rows.size, planes, rows)
    lacks, stride, marks, row = units.lacks, units.stride, walk.item_marks + 1, -1
    for word in range(0, planes * stride, LANES):
        store(lacks + word, splat(-1))
    for entry in range(size):
        # An item that is not live gets slot -1, and so lands in the strip of logs, which is filled below.
        row, slot = row + (entries[entry] < 0), marks[entries[entry]] - 1
        lacks[(slot >> 6) * stride + row] &= ~(1 << (slot & 63))
    for word in range(0, 3 * stride, LANES):
        store(units.places + word, load(rows.places + word))
    units.size, node.units, node.layout = rows.size, units, UNITS


@routine
def _write_columns(walk: RowsWalk, node: RowsNode, entries: Int32s, size: int) -> None:
    """Lay them out as in `column_nodes`. Items that are not live fall into the spare column."""
    start_columns(walk, node)
    words, marks, row = node.columns.words, walk.item_marks + 1, -1
    bits = node.columns.bits + -words
    for entry in range(size):
        row += entries[entry] < 0
        bits[marks[entries[entry]] * words + (row >> 6)] |= 1 << (row & 63)


@routine
def _write_lists(walk: RowsWalk, node: RowsNode, entries: Int32s, size: int) -> None:
    """Lay them out by row, in place, and by item."""
    # `ends` goes by mark, so that items which are not live fall into place 0. `ends[mark]` runs from the
    # start of the item's holders to their end, which is where the next slot's start.
    arena, marks, ends, kept = walk.arena, walk.item_marks + 1, take(walk.arena, node.slots + 1), 0
    for slot in range(node.slots):
        ends[slot + 1] = kept
        kept += node.tallies[slot] & walk.goal.count_mask
    starts, holders = take(arena, node.count + 1), as_int32s(take(arena, kept >> 1))
    ends[0], starts[0], kept, row = kept, 0, 0, -1
    for entry in range(size):
        row, mark = row + (entries[entry] < 0), marks[entries[entry]]
        entries[kept], holders[ends[mark]] = mark - 1, row
        ends[mark] += mark != 0
        kept += mark != 0
        starts[row + 1] = kept
    ends[0] = 0
    node.starts, node.entries, node.entry_count = starts, entries, size + 32
    node.holder_starts, node.holders = ends, holders
