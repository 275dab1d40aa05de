"""Sparse nodes, where a row is the list of the live items that it holds. Memory follows the entries.

With the live items a, b, c in slots 0, 1, 2, and the rows {a, b}, {a} and {b, c}:

    by row     starts          0     2  3     5       row r holds entries[starts[r]:starts[r + 1]]
               entries         0  1  0  1  2
    by item    holder_starts   0     2     4  5       slot s is in holders[holder_starts[s]:…[s + 1]]
               holders         0  1  0  2  2

The child on b's branch takes rows 0 and 2. It copies their entries end to end, with a flag on each row's
first: 0* 1 1* 2. Its passes are then single loops that count the flags to know their row, where a loop for
each short row would spend most of its time on mispredicted ends. For the same reason they add a condition's
0 or 1 to a counter in place of an `if`: they write every time, and step on only where the value is wanted.

Two arrays by the parent's slot serve as scratch, and are all 0 between uses: `walk.item_tallies` adds up the
TALLY of the child's rows that hold the item, and `walk.item_marks` has 1 + its slot in the child if it is
live.
"""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, copy_16, load, splat, store
from dpfci.compiled.pointers import Int32s, Int64s, as_int32s
from dpfci.compiled.sorting import sorted_keys
from dpfci.engines.closed.itemsets import add_item, inherit_items, is_absorbed, limit_width
from dpfci.engines.closed.state import LOG, TALLY, ClosedNode, ClosedWalk
from dpfci.engines.closed.units import close_units, new_units

_FIRST, _SLOT = -1 << 31, (1 << 31) - 1
"""A copied entry's flag, which is its sign, and the rest of it. A *key* has a slot there too, and the item's
rank above."""
DENSE = 24
"""A node is made dense if its rows hold at least one in so many of its live items, or are merged."""


@routine
def pick_rows(walk: ClosedWalk, parent: ClosedNode, child: ClosedNode, pivot: int) -> None:
    """Give the child the rows that hold the item in the parent's slot `pivot`."""
    holders = parent.holders + parent.holder_starts[pivot]
    size = parent.holder_starts[pivot + 1] - parent.holder_starts[pivot]
    units = new_units(walk, size, 0, parent.units)
    pool, parent_places = units.pool, parent.units.places
    places, tallies, logs = units.places, units.tallies, units.logs
    for row in range(size):
        places[row] = place = parent_places[holders[row]]
        tallies[row], logs[row] = pool[place + TALLY], pool[place + LOG]
    close_units(units, size)
    child.units, child.rows, child.count = units, units, parent.tallies[pivot] & walk.goal.count_mask
    child.length = 0


@routine
def lay_out_child(walk: ClosedWalk, parent: ClosedNode, child: ClosedNode, pivot: int) -> bool:
    """Find the child's itemset, live items and branches, and write its rows anew with those items alone.

    Return False if superset pruning (Lemma 4.2, or `is_absorbed`) removes it. Taking in every item that all
    its rows hold is subset pruning (Lemma 4.3).
    """
    goal, tallies, pivot_rank = walk.goal, walk.item_tallies, parent.ranks[pivot]
    entries, size = _copy_rows(walk, parent, parent.holders + parent.holder_starts[pivot], child.units.size)
    keys = take(walk.arena, min(parent.slots, size))
    common = _tally_items(walk, child, entries, size, keys)

    # A common item is in all the rows, and joins the itemset; or else is live if it is likely enough.
    inherit_items(walk, parent, child, common)
    closed, live, live_entries = True, 0, 0
    for place in range(common):
        slot = keys[place]
        rank, count = parent.ranks[slot], tallies[slot] & goal.count_mask
        if count < child.count:
            alive = tallies[slot] >= goal.live_tally
            keys[live], live, live_entries = rank << 32 | slot, live + alive, live_entries + count * alive
        elif rank > pivot_rank or goal.excluded[rank] or child.length == goal.max_length:
            closed, live = False, 0
            break
        else:
            add_item(child, goal.codes[rank])
    if live == 0:
        for entry in range(size):
            tallies[entries[entry] & _SLOT] = 0
        child.dense, child.slots, child.width = 0, 0, 0
        return closed

    keys = sorted_keys(walk.arena, keys, live)
    _give_slots(walk, child, keys, live, pivot_rank)
    child.dense = live <= 64 or live * child.count <= DENSE * live_entries or child.units.merged != 0
    if child.dense:
        _write_bits(walk, child, entries, size)
    else:
        _write_lists(walk, child, entries, size)
    for slot in range(live):
        walk.item_marks[keys[slot] & _SLOT] = 0
    return child.dense != 0 or not is_absorbed(walk, child, (live + 63) >> 6)


@inlined
def _copy_rows(walk: ClosedWalk, parent: ClosedNode, holders: Int32s, rows: int) -> tuple[Int32s, int]:
    """Some of the parent's rows end to end, with flags, and the number of their entries."""
    starts, size = parent.starts, 0
    for row in range(rows):
        size += starts[holders[row] + 1] - starts[holders[row]]
    copy, size, safe_end = as_int32s(take(walk.arena, (size >> 1) + LANES)), 0, parent.entry_count - 16
    for row in range(rows):
        first, last = starts[holders[row]], starts[holders[row] + 1]
        source, target = parent.entries + first, copy + size
        if last <= safe_end:  # What is copied past the row's end, the next row writes over.
            for entry in range(0, last - first, 16):
                copy_16(target + entry, source + entry)
        else:
            for entry in range(last - first):
                target[entry] = source[entry]
        target[0] = source[0] | _FIRST
        size += last - first
    return copy, size


@inlined
def _tally_items(walk: ClosedWalk, child: ClosedNode, entries: Int32s, size: int, slots: Int64s) -> int:
    """Fill `walk.item_tallies`. List and count the *common* items: those in min_support rows or more."""
    tallies, row_tallies, common, row = walk.item_tallies, child.units.tallies, 0, -1
    count_mask, min_support = walk.goal.count_mask, walk.goal.min_support
    for entry in range(size):
        slot, row = entries[entry] & _SLOT, row + (entries[entry] < 0)
        tally = tallies[slot] + row_tallies[row]
        tallies[slot], slots[common] = tally, slot
        count = tally & count_mask
        common += (count >= min_support) & (count - (row_tallies[row] & count_mask) < min_support)
    walk.spent += 60 + 8 * child.units.size + 2 * size
    return common


@inlined
def _give_slots(walk: ClosedWalk, child: ClosedNode, keys: Int64s, live: int, pivot_rank: int) -> None:
    """Number the live items by rank. Those that are likely, and commoner than the pivot, are branches."""
    goal, arena = walk.goal, walk.arena
    child.slots, child.width, child.tallies, child.live = live, 0, take(arena, live), take(arena, live >> 6)
    child.ranks, child.branches = as_int32s(take(arena, live >> 1)), as_int32s(take(arena, live >> 1))
    child.extending = take(arena, live >> 6)
    for plane in range((live >> 6) + 1):
        child.extending[plane] = 0
        child.live[plane] = -1 if plane < live >> 6 else (1 << (live & 63)) - 1
    for slot in range(live):
        parent_slot, rank = keys[slot] & _SLOT, keys[slot] >> 32
        tally = walk.item_tallies[parent_slot]
        walk.item_marks[parent_slot], child.ranks[slot] = slot + 1, rank
        child.tallies[slot], child.branches[child.width] = tally, slot
        child.width += (rank < pivot_rank) & (tally >= goal.branch_tally) & (goal.excluded[rank] == 0)
    for branch in range(child.width):
        child.extending[child.branches[branch] >> 6] |= 1 << (child.branches[branch] & 63)
    limit_width(walk, child)


@routine
def _write_bits(walk: ClosedWalk, node: ClosedNode, entries: Int32s, size: int) -> None:
    """Lay the copied rows out as in `dense_nodes`, and clear `walk.item_tallies`."""
    rows, planes = node.units, (node.slots + 63) >> 6
    units = new_units(walk, rows.size, planes, rows)
    lacks, stride, marks, tallies, row = units.lacks, units.stride, walk.item_marks, walk.item_tallies, -1
    for word in range(0, planes * stride, LANES):
        store(lacks + word, splat(-1))
    for entry in range(size):
        parent_slot, row = entries[entry] & _SLOT, row + (entries[entry] < 0)
        # An item that is not live gets slot -1, and so lands in the strip of logs, which is filled below.
        slot = marks[parent_slot] - 1
        lacks[(slot >> 6) * stride + row] &= ~(1 << (slot & 63))
        tallies[parent_slot] = 0
    for word in range(0, 3 * stride, LANES):
        store(units.places + word, load(rows.places + word))
    units.size, node.units = rows.size, units


@routine
def _write_lists(walk: ClosedWalk, node: ClosedNode, entries: Int32s, size: int) -> None:
    """Lay the copied rows out by row, in place, and by item; measure the gaps; clear `walk.item_tallies`."""
    # `ends` and `logs` go by mark, so that items which are not live fall into place 0. `ends[mark]` runs
    # from the start of the item's holders to their end, which is where the next slot's start.
    arena, marks, tallies, row_logs = walk.arena, walk.item_marks, walk.item_tallies, node.units.logs
    ends, logs, kept = take(arena, node.slots + 1), take(arena, node.slots + 1), 0
    for slot in range(node.slots):
        ends[slot + 1], logs[slot + 1] = kept, 0
        kept += node.tallies[slot] & walk.goal.count_mask
    starts, holders = take(arena, node.count + 1), as_int32s(take(arena, kept >> 1))
    ends[0], starts[0], kept, row = kept, 0, 0, -1
    for entry in range(size):
        parent_slot, row = entries[entry] & _SLOT, row + (entries[entry] < 0)
        mark, tallies[parent_slot] = marks[parent_slot], 0
        entries[kept], holders[ends[mark]] = mark - 1, row
        ends[mark] += mark != 0
        logs[mark] += row_logs[row]
        kept += mark != 0
        starts[row + 1] = kept
    ends[0], node_log = 0, 0
    for row in range(node.count):
        node_log += row_logs[row]
    for slot in range(node.slots):
        logs[slot] = node_log - logs[slot + 1]
    node.starts, node.entries, node.entry_count = starts, entries, size + 16
    node.holder_starts, node.holders, node.gap_logs = ends, holders, logs
