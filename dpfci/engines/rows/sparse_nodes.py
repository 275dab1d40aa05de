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

Two arrays by the parent's slot serve as scratch. `walk.item_sums` adds up the TALLY of the child's rows that
hold the item, and `walk.item_marks` has 1 + its slot in the child if it is live.
"""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, load, splat, store
from dpfci.compiled.narrow import copy_16
from dpfci.compiled.pointers import Int32s, Int64s, as_int32s, prefetch
from dpfci.compiled.sorting import sorted_keys
from dpfci.compiled.words import lowest_bit
from dpfci.engines.rows import sparse_children
from dpfci.engines.rows.branches import branch_key, rank_in
from dpfci.engines.rows.itemsets import add_items, inherit_items
from dpfci.engines.rows.state import (
    KEY_SLOT,
    LISTS,
    REQUIRED,
    TALLY,
    RowsNode,
    RowsWalk,
    allocate_gaps,
    far_tally,
    has_bit,
    least_mass,
    length_of,
)
from dpfci.engines.rows.units import close_units, new_units

_AHEAD = 12
_SCAN = 12
"""Scanning this many slots costs as much as reading one entry again."""


@routine
def pick_rows(walk: RowsWalk, parent: RowsNode, child: RowsNode, pivot: int) -> None:
    """Give the child the rows that hold the item in the parent's slot `pivot`."""
    holders = parent.holders + parent.holder_starts[pivot]
    size = parent.holder_starts[pivot + 1] - parent.holder_starts[pivot]
    units = new_units(walk, size, 0, parent.units)
    pool, parent_places = units.pool, parent.units.places
    places, tallies, lengths = units.places, units.tallies, units.lengths
    for row in range(size):
        places[row] = parent_places[holders[row]]
    for row in range(size):
        sums = pool + places[row]
        tallies[row] = sums[TALLY]
        lengths[row] = parent.units.lengths[holders[row]] if units.merged else length_of(walk.goal, sums)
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
    goal, arena = walk.goal, walk.arena
    holders = parent.holders + parent.holder_starts[pivot]
    entries, size = _copy_rows(walk, parent, holders, child.units.size)
    slots, tallies = take(arena, min(parent.slots, size) + 1), take(arena, min(parent.slots, size) + 1)
    in_order = parent.slots < _SCAN * size
    _add_up_items(walk, child, entries, size)
    if in_order:
        common = _scan_sums(walk, parent.slots, slots, tallies)
    else:
        common = _fetch_sums(walk, entries, size, slots, tallies)

    # An item is in all the rows, and joins the itemset; or else is live if it is likely enough.
    keys, codes, live, live_entries, joined = take(arena, common), take(arena, common), 0, 0, 0
    extensible = 0
    for place in range(common):
        slot, tally = slots[place], tallies[place]
        rank, count = parent.ranks[slot], tally & goal.count_mask
        allowed = (slot < pivot) & has_bit(parent.extending, slot)
        if count < child.count or not (parent.closing or slot == pivot or goal.roles[rank] == REQUIRED):
            alive = (tally >= goal.live_tally) & (allowed | goal.absorbing)
            keys[live], walk.rank_slots[rank] = branch_key(walk, tally, rank), place
            live, live_entries = live + alive, live_entries + count * alive
            extensible |= allowed & (tally >= goal.branch_tally)
        elif (slot == pivot or allowed) and parent.length + joined < goal.max_length:
            codes[joined], joined = goal.codes[rank], joined + 1
        else:
            return False
    if goal.ignored_length and not extensible:
        live, live_entries = _keep_short_gaps(walk, child, keys, live, tallies)
    inherit_items(walk, parent, child, joined)
    add_items(child, codes, joined)
    if live > 1 and (goal.by_count or parent.count < 0 or not in_order):
        keys = sorted_keys(arena, keys, live)
    _assign_slots(walk, parent, child, keys, live, pivot, slots, tallies)
    if live:
        sparse_children.write_rows(walk, child, entries, size, live_entries)
    for place in range(common):
        walk.item_marks[slots[place] + 1] = 0
    return True


@inlined
def _keep_short_gaps(
    walk: RowsWalk, leaf: RowsNode, keys: Int64s, live: int, tallies: Int64s
) -> tuple[int, int]:
    """Keep only a leaf's items whose gaps may be short. Return their number, and that of their entries."""
    goal, far, kept, entries = walk.goal, far_tally(walk.goal, walk.gap_limit), 0, 0
    for place in range(live):
        keys[kept], tally = keys[place], tallies[walk.rank_slots[rank_in(keys[place])]]
        near = least_mass(goal, leaf.tally - tally) < far
        kept, entries = kept + near, entries + (tally & goal.count_mask) * near
    return kept, entries


@inlined
def _copy_rows(walk: RowsWalk, parent: RowsNode, holders: Int32s, rows: int) -> tuple[Int32s, int]:
    """Copy some of the parent's rows end to end, each after a -1. Return the copy and its length."""
    starts, size = parent.starts, rows
    for row in range(rows):
        size += starts[holders[row] + 1] - starts[holders[row]]
    copy, size, safe_end = as_int32s(take(walk.arena, (size >> 1) + 3 * LANES)), 0, parent.entry_count - 32
    for row in range(rows):
        first, last = starts[holders[row]], starts[holders[row] + 1]
        source, target = parent.entries + first, copy + (size + 1)
        ahead = parent.entries + starts[holders[min(row + _AHEAD, rows - 1)]]
        prefetch(ahead)
        prefetch(ahead + 16)
        copy[size] = -1
        if last <= safe_end:  # What is copied past the row's end, the next row writes over.
            copy_16(target, source)
            copy_16(target + 16, source + 16)
            for entry in range(32, last - first, 16):
                copy_16(target + entry, source + entry)
        else:
            for entry in range(last - first):
                target[entry] = source[entry]
        size += last - first + 1
    walk.spent += 60 + 4 * rows + size
    return copy, size


@inlined
def _add_up_items(walk: RowsWalk, child: RowsNode, entries: Int32s, size: int) -> None:
    sums, tallies, row = walk.item_sums + 1, child.units.tallies, -1
    for entry in range(size):
        slot = entries[entry]
        row -= slot >> 63
        sums[slot] += tallies[row]
    sums[-1] = 0
    walk.spent += 2 * size


@inlined
def _scan_sums(walk: RowsWalk, width: int, slots: Int64s, tallies: Int64s) -> int:
    """Empty `walk.item_sums` into a list of the items in min_support rows or more. Return its length."""
    sums, mask, min_support, listed = walk.item_sums + 1, walk.goal.count_mask, walk.goal.min_support, 0
    for start in range(0, width, 64):
        common, stop = 0, min(start + 64, width)
        for first in range(start, stop, LANES):
            common |= (load(sums + first) & mask > min_support - 1) << first - start
        while common:
            slot, common = start + lowest_bit(common), common & common - 1
            slots[listed], tallies[listed], listed = slot, sums[slot], listed + 1
        for first in range(start, stop, LANES):
            store(sums + first, splat(0))
    return listed


@inlined
def _fetch_sums(walk: RowsWalk, entries: Int32s, size: int, slots: Int64s, tallies: Int64s) -> int:
    """Do what `_scan_sums` does, in no order. It is quicker for few entries among many slots."""
    sums, mask, min_support, listed = walk.item_sums + 1, walk.goal.count_mask, walk.goal.min_support, 0
    for entry in range(size):
        slot = entries[entry]
        tally, sums[slot] = sums[slot], 0
        if tally & mask >= min_support:
            slots[listed], tallies[listed], listed = slot, tally, listed + 1
    return listed


@inlined
def _assign_slots(
    walk: RowsWalk,
    parent: RowsNode,
    child: RowsNode,
    keys: Int64s,
    live: int,
    pivot: int,
    slots: Int64s,
    tallies: Int64s,
) -> None:
    """Number the live items. Those that are likely, and were on branches before the pivot's, may extend."""
    arena = walk.arena
    child.slots, child.tallies, child.gap_lengths = live, take(arena, live), take(arena, live)
    child.ranks = as_int32s(take(arena, live >> 1))
    child.live, child.short, child.extending = (
        take(arena, live >> 6),
        take(arena, live >> 6),
        take(arena, live >> 6),
    )
    for plane in range((live >> 6) + 1):
        size, extending, child.short[plane] = min(live - 64 * plane, 64), 0, 0
        for bit in range(size):
            slot = 64 * plane + bit
            child.ranks[slot] = rank = rank_in(keys[slot])
            before, tally = slots[walk.rank_slots[rank]], tallies[walk.rank_slots[rank]]
            child.tallies[slot], walk.item_marks[before + 1] = tally, slot + 1
            extending |= (
                (before < pivot) & has_bit(parent.extending, before) & (tally >= walk.goal.branch_tally)
            ) << bit
        child.live[plane], child.extending[plane] = -1 if size == 64 else (1 << size) - 1, extending


@routine
def measure_gaps(walk: RowsWalk, node: RowsNode) -> None:
    """Fill `gap_lengths` and `short`. Most gaps are known to be long by their tallies."""
    goal, lengths, length = walk.goal, node.units.lengths, 0
    far = far_tally(goal, walk.gap_limit)
    for row in range(node.count if node.slots else 0):
        length += lengths[row]
    for slot in range(node.slots):
        held = length - walk.gap_limit
        if least_mass(goal, node.tally - node.tallies[slot]) < far:
            held = 0
            for holder in range(node.holder_starts[slot], node.holder_starts[slot + 1]):
                held += lengths[node.holders[holder]]
        node.gap_lengths[slot] = length - held
        node.short[slot >> 6] |= (length - held < walk.gap_limit) << (slot & 63)


@routine
def write_gaps(walk: RowsWalk, node: RowsNode, keys: Int64s) -> None:
    gaps, places, members = walk.gaps, take(walk.arena, node.count), 0
    gaps.member_places = take(walk.arena, node.count)
    for row in range(node.count):
        places[row] = 0
    for gap in range(gaps.count):
        slot = keys[gap] & KEY_SLOT
        for holder in range(node.holder_starts[slot], node.holder_starts[slot + 1]):
            places[node.holders[holder]] += 1
    for row in range(node.count):
        member = places[row] < gaps.count
        gaps.member_places[members], places[row] = node.units.places[row], members if member else -1
        members += member
    allocate_gaps(walk, members)
    for gap in range(gaps.count):
        slot, bits = keys[gap] & KEY_SLOT, gaps.bits + gap
        for word in range(gaps.words):
            bits[word * gaps.stride] = (2 << min(64, members - 64 * word) - 1) - 1
        for holder in range(node.holder_starts[slot], node.holder_starts[slot + 1]):
            place = places[node.holders[holder]]
            if place >= 0:
                bits[(place >> 6) * gaps.stride] ^= 1 << (place & 63)
