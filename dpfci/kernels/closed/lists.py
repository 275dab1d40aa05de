"""Sparse nodes, where a row is the list of the live items that it holds. Memory follows the entries.

A child first copies its rows end to end, with a flag on each row's first entry. Its passes are then single
loops: a loop for each short row would spend most of its time on mispredicted ends.
"""

from __future__ import annotations

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import sorted_keys, take
from dpfci.kernels.closed.itemsets import add_item, inherit_items, is_absorbed, limit_width
from dpfci.kernels.closed.records import LOG, TALLY, Node, Work
from dpfci.kernels.closed.units import close_units, new_units
from dpfci.kernels.lanes import LANES, copy_16, load, splat, store
from dpfci.kernels.memory import Int32s, address, as_int32s, as_int64s

_FIRST, _SLOT = -1 << 31, (1 << 31) - 1
"""An entry's flag, and the rest of it. A key, too, has a slot there, and the item's rank above."""
_DENSE = 24
"""A node takes masks if its rows hold at least one in so many of its live items."""


@routine
def gather(work: Work, parent: Node, child: Node, branch: int) -> None:
    """Give the child the rows that hold the branch's item."""
    pivot = parent.branches[branch]
    holders = parent.holders + parent.holder_starts[pivot]
    count = parent.tallies[pivot] & work.goal.count_mask
    units = new_units(work, count, 0, 0)
    parent_sums, sums, tallies, logs = parent.units.sums, units.sums, units.tallies, units.logs
    for row in range(count):
        words = as_int64s(parent_sums[holders[row]])
        sums[row], tallies[row], logs[row] = address(words), words[TALLY], words[LOG]
    close_units(units, count)
    child.units, child.count = units, count


@inlined
def _copy_rows(work: Work, parent: Node, holders: Int32s, rows: int) -> tuple[Int32s, int]:
    starts, size = parent.starts, 0
    for row in range(rows):
        size += starts[holders[row] + 1] - starts[holders[row]]
    copy, size, safe_end = as_int32s(take(work.arena, (size >> 1) + LANES)), 0, parent.entry_count - 16
    for row in range(rows):
        first, last = starts[holders[row]], starts[holders[row] + 1]
        source, target = parent.entries + first, copy + size
        if last <= safe_end:
            for entry in range(0, last - first, 16):
                copy_16(target + entry, source + entry)
        else:
            for entry in range(last - first):
                target[entry] = source[entry]
        target[0] = source[0] | _FIRST
        size += last - first
    return copy, size


@routine
def _lay_out_masks(work: Work, node: Node, entries: Int32s, size: int) -> None:
    # Items that are not live land in plane -1: a column that is only filled afterwards.
    rows, planes = node.units, (node.slots + 63) >> 6
    units = new_units(work, rows.size, planes, 0)
    lacks, stride, marks, tallies, row = units.lacks, units.stride, work.item_marks, work.item_tallies, -1
    for word in range(0, planes * stride, LANES):
        store(lacks + word, splat(-1))
    for entry in range(size):
        item, row = entries[entry] & _SLOT, row + (entries[entry] < 0)
        slot = marks[item] - 1
        lacks[(slot >> 6) * stride + row] &= ~(1 << (slot & 63))
        tallies[item] = 0
    for word in range(0, 3 * stride, LANES):
        store(units.sums + word, load(rows.sums + word))
    units.size, node.units = rows.size, units


@routine
def _lay_out_lists(work: Work, node: Node, entries: Int32s, size: int) -> None:
    # `ends[slot + 1]` runs from the start of a slot's holders to their end, which is the next one's start.
    arena, marks, tallies, row_logs = work.arena, work.item_marks, work.item_tallies, node.units.logs
    ends, logs, kept = take(arena, node.slots + 1), take(arena, node.slots + 1), 0
    for slot in range(node.slots):
        ends[slot + 1], logs[slot + 1] = kept, 0
        kept += node.tallies[slot] & work.goal.count_mask
    starts, holders = take(arena, node.count + 1), as_int32s(take(arena, kept >> 1))
    ends[0], starts[0], kept, row = kept, 0, 0, -1
    for entry in range(size):
        item, row = entries[entry] & _SLOT, row + (entries[entry] < 0)
        mark, tallies[item] = marks[item], 0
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


@routine
def project(work: Work, parent: Node, child: Node, branch: int) -> bool:
    """Find the child's itemset, live items and branches, and write its rows anew with those items alone.

    Return False if superset pruning (Lemma 4.2, or `is_absorbed`) removes it. Taking in every item that all
    its rows hold is subset pruning (Lemma 4.3).
    """
    goal, arena, tallies, pivot = work.goal, work.arena, work.item_tallies, parent.branches[branch]
    entries, size = _copy_rows(work, parent, parent.holders + parent.holder_starts[pivot], child.count)
    keys, common, row = take(arena, min(parent.slots, size)), 0, -1
    count_mask, min_support, row_tallies = goal.count_mask, goal.min_support, child.units.tallies
    for entry in range(size):
        item, row = entries[entry] & _SLOT, row + (entries[entry] < 0)
        tally = tallies[item] + row_tallies[row]
        tallies[item], keys[common] = tally, item
        common += tally & count_mask == min_support
    work.spent += 60 + 8 * child.count + 2 * size

    inherit_items(work, parent, child, common)
    closed, live, held, pivot_rank = True, 0, 0, parent.ranks[pivot]
    for place in range(common):
        item = keys[place]
        rank, count = parent.ranks[item], tallies[item] & count_mask
        if count < child.count:
            alive = tallies[item] >= goal.live_tally
            keys[live], live, held = rank << 32 | item, live + alive, held + count * alive
        elif rank > pivot_rank or goal.excluded[rank] or child.length == goal.max_length:
            closed, live = False, 0
            break
        else:
            add_item(child, goal.codes[rank])
    if live == 0:
        for entry in range(size):
            tallies[entries[entry] & _SLOT] = 0
        child.masked, child.slots, child.width = 0, 0, 0
        return closed

    keys = sorted_keys(arena, keys, live)
    child.slots, child.width, child.tallies, child.live = live, 0, take(arena, live), take(arena, live >> 6)
    child.ranks, child.branches = as_int32s(take(arena, live >> 1)), as_int32s(take(arena, live >> 1))
    child.extending = take(arena, live >> 6)
    for plane in range((live >> 6) + 1):
        child.extending[plane] = 0
        child.live[plane] = -1 if plane < live >> 6 else (1 << (live & 63)) - 1
    for slot in range(live):
        item, rank = keys[slot] & _SLOT, keys[slot] >> 32
        work.item_marks[item], child.ranks[slot] = slot + 1, rank
        child.tallies[slot], child.branches[child.width] = tallies[item], slot
        child.width += (rank < pivot_rank) & (tallies[item] >= goal.branch_tally) & (goal.excluded[rank] == 0)
    for place in range(child.width):
        child.extending[child.branches[place] >> 6] |= 1 << (child.branches[place] & 63)
    limit_width(work, child)
    child.masked = live <= 64 or live * child.count <= _DENSE * held
    if child.masked:
        _lay_out_masks(work, child, entries, size)
    else:
        _lay_out_lists(work, child, entries, size)
    for slot in range(live):
        work.item_marks[keys[slot] & _SLOT] = 0
    return child.masked != 0 or not is_absorbed(work, child, (live + 63) >> 6)
