"""Nodes with many live items, where a row is the list of those that it holds. Memory follows the entries."""

from __future__ import annotations

from dpfci.jit import routine
from dpfci.kernels.arena import sort, take
from dpfci.kernels.closed.itemsets import add_item, inherit_items
from dpfci.kernels.closed.records import LOG, TALLY, Node, Work
from dpfci.kernels.memory import Int32s, Int64s, as_int32s, as_int64s

_ITEM = 0xFFFFFFFF
"""A key holds an item's rank above its number in the parent."""


@routine
def gather(work: Work, parent: Node, child: Node, branch: int) -> None:
    """Give the child the rows that hold the branch's item."""
    item = parent.branches[branch]
    holders, size = parent.holders + parent.holder_starts[item], parent.tallies[item] & work.goal.count_mask
    units, parent_units = take(work.arena, size), parent.units
    for row in range(size):
        units[row] = parent_units[holders[row]]
    child.units, child.size, child.count, child.merged = units, size, size, 0


@routine
def _lay_out_masks(work: Work, parent: Node, child: Node, holders: Int32s, keys: Int64s) -> None:
    marks, tallies, starts, entries = work.item_marks, work.item_tallies, parent.starts, parent.entries
    lacks = take(work.arena, child.size)
    child.masked, child.lacks, child.live_bits, child.branch_bits, child.excluded_bits = 1, lacks, 0, 0, 0
    for item in range(child.live):
        marks[keys[item] & _ITEM] = 1 << item
        child.live_bits |= 1 << item
        child.excluded_bits |= work.goal.excluded[child.ranks[item]] << item
    for branch in range(child.width):
        child.branch_bits |= 1 << child.branches[branch]
    for row in range(child.size):
        held = 0
        for entry in range(starts[holders[row]], starts[holders[row] + 1]):
            held |= marks[entries[entry]]
            tallies[entries[entry]] = 0
        lacks[row] = ~held


@routine
def _lay_out_lists(work: Work, parent: Node, child: Node, holders: Int32s, keys: Int64s) -> None:
    arena, marks, tallies = work.arena, work.item_marks, work.item_tallies
    # `ends[item]` runs from the item's start to its end, which is the next one's start.
    child.holder_starts, size = take(arena, child.live + 1), 0
    ends, logs = child.holder_starts + 1, take(arena, child.live)
    child.masked, child.holder_starts[0], child.gap_logs = 0, 0, logs
    for item in range(child.live):
        marks[keys[item] & _ITEM], ends[item], logs[item] = item + 1, size, 0
        size += child.tallies[item] & work.goal.count_mask
    new_starts = take(arena, child.size + 1)
    new_entries, new_holders = as_int32s(take(arena, size >> 1)), as_int32s(take(arena, size >> 1))
    child.starts, child.entries, child.holders = new_starts, new_entries, new_holders
    starts, entries, size, node_log = parent.starts, parent.entries, 0, 0
    for row in range(child.size):
        new_starts[row] = size
        for entry in range(starts[holders[row]], starts[holders[row] + 1]):
            mark = marks[entries[entry]]
            tallies[entries[entry]] = 0
            new_entries[size] = mark - 1
            size += mark != 0
        log = as_int64s(child.units[row])[LOG]
        node_log += log
        for entry in range(new_starts[row], size):
            item = new_entries[entry]
            new_holders[ends[item]] = row
            ends[item] += 1
            logs[item] += log
    new_starts[child.size] = size
    for item in range(child.live):
        logs[item] = node_log - logs[item]


@routine
def project(work: Work, parent: Node, child: Node, branch: int) -> bool:
    """Find the child's itemset, live items and branches, and write its rows anew with those items alone.

    Return False if superset pruning (Lemma 4.2) removes it. Taking in every item that all its rows hold is
    subset pruning (Lemma 4.3).
    """
    goal, tallies, starts, entries = work.goal, work.item_tallies, parent.starts, parent.entries
    pivot = parent.branches[branch]
    holders, pivot_rank = parent.holders + parent.holder_starts[pivot], parent.ranks[pivot]
    keys, common, scanned = take(work.arena, parent.live), 0, 0
    count_mask, min_support = goal.count_mask, goal.min_support
    for row in range(child.size):
        tally, first, last = (
            as_int64s(child.units[row])[TALLY],
            starts[holders[row]],
            starts[holders[row] + 1],
        )
        for entry in range(first, last):
            item = entries[entry]
            held = tallies[item] + tally
            tallies[item], keys[common] = held, item
            common += held & count_mask == min_support
        scanned += last - first
    work.spent += 40 + 10 * child.size + 2 * scanned

    inherit_items(work, parent, child, common)
    closed, live = True, 0
    for place in range(common):
        item = keys[place]
        rank = parent.ranks[item]
        if tallies[item] & count_mask < child.count:
            keys[live] = rank << 32 | item
            live += tallies[item] >= goal.live_tally
        elif rank > pivot_rank or goal.excluded[rank] or child.length == goal.max_length:
            closed, live = False, 0
            break
        else:
            add_item(child, goal.codes[rank])

    sort(keys, live)
    child.live, child.width, child.tallies = live, 0, take(work.arena, live)
    child.ranks, child.branches = (
        as_int32s(take(work.arena, live >> 1)),
        as_int32s(take(work.arena, live >> 1)),
    )
    for item in range(live):
        rank, tally = keys[item] >> 32, tallies[keys[item] & _ITEM]
        child.ranks[item], child.tallies[item], child.branches[child.width] = rank, tally, item
        child.width += (rank < pivot_rank) & (tally >= goal.branch_tally) & (goal.excluded[rank] == 0)
    if child.length == goal.max_length or child.length + child.width < goal.min_length:
        child.width = 0
    # Either layout also sets the tallies back to zero, so a pruned child takes one too.
    if live <= 64:
        _lay_out_masks(work, parent, child, holders, keys)
    else:
        _lay_out_lists(work, parent, child, holders, keys)
    for item in range(live):
        work.item_marks[keys[item] & _ITEM] = 0
    return closed
