"""Dense nodes, where a unit has a bit for each item that it lacks."""

from __future__ import annotations

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import take
from dpfci.kernels.closed.itemsets import add_item, inherit_items, limit_width
from dpfci.kernels.closed.records import Node, Work
from dpfci.kernels.closed.units import close_units, merge, new_units, rows_of, select
from dpfci.kernels.lanes import LANES, load, lowest_bit, popcount, splat, store, total, union, where
from dpfci.kernels.memory import as_int32s

_MERGE_BITS = 18
"""Sums are four times a row's size, so a longer node merges only if few items are left to tell units apart."""
_LONG = 100
"""Shorter nodes seldom have an item that `_drop_outlasted` could drop."""


@routine
def gather(work: Work, parent: Node, child: Node, branch: int) -> bool:
    """Find the child's itemset and units. Return False if superset pruning (Lemma 4.2) removes it.

    Taking in every item that all its rows hold is subset pruning (Lemma 4.3).
    """
    goal, units, pivot = work.goal, parent.units, parent.branches[branch]
    chosen, closure, size, added = take(work.arena, units.size >> 3), take(work.arena, units.planes), 0, 0
    pivot_lacks, pivot_bit = units.lacks + (pivot >> 6) * units.stride, 1 << (pivot & 63)
    for plane in range(units.planes - 1, -1, -1):
        lacks, lacked, size = units.lacks + plane * units.stride, splat(0), 0
        for first in range(0, units.size, LANES):
            holds = load(pivot_lacks + first) & pivot_bit == 0
            lacked |= where(holds, load(lacks + first), 0)
            chosen[first >> 3], size = holds, size + popcount(holds)
        work.spent += 12 + (units.size >> 4)
        closure[plane] = parent.live[plane] & ~union(lacked)
        if closure[plane] & (-1 if plane > pivot >> 6 else -2 * pivot_bit if plane == pivot >> 6 else 0):
            return False
        added += popcount(closure[plane])
    if parent.length + added > goal.max_length:
        return False

    inherit_items(work, parent, child, added)
    child.live = closure
    for plane in range(units.planes):
        shared = closure[plane]
        child.live[plane] = parent.live[plane] & ~shared
        while shared:
            rank, shared = parent.ranks[64 * plane + lowest_bit(shared)], shared & shared - 1
            if goal.excluded[rank]:
                return False
            add_item(child, goal.codes[rank])
    child.masked, child.slots, child.ranks = 1, parent.slots, parent.ranks
    child.count = parent.tallies[pivot] & goal.count_mask
    child.units, child.rows, child.row_bits = units, parent.rows, parent.row_bits | pivot_bit
    short = units.merged and child.count < goal.merge_from
    child.units = rows_of(work, child) if short else select(work, units, chosen, size)
    return True


@routine
def _drop_outlasted(work: Work, node: Node) -> None:
    """Drop the items whose gap is long even among the rows that every itemset in the subtree keeps."""
    units, branch_bits = node.units, take(work.arena, node.units.planes)
    for plane in range(units.planes):
        branch_bits[plane] = 0
    for branch in range(node.width):
        branch_bits[node.branches[branch] >> 6] |= 1 << (node.branches[branch] & 63)
    kept_logs = take(work.arena, units.size)
    for first in range(0, units.size, LANES):
        lacked = splat(0)
        for plane in range(units.planes):
            lacked |= load(units.lacks + plane * units.stride + first) & branch_bits[plane]
        store(kept_logs + first, where(lacked == 0, load(units.logs + first), 0))
    for plane in range(units.planes):
        lacks, others, dropped = units.lacks + plane * units.stride, node.live[plane] & ~branch_bits[plane], 0
        while others:
            bit, others, logs = others & -others, others & others - 1, splat(0)
            for first in range(0, units.size, LANES):
                logs += where(load(lacks + first) & bit == 0, 0, load(kept_logs + first))
            dropped |= bit if total(logs) >= work.goal.ignored_log else 0
            work.spent += 2 + (units.size >> 5)
        node.live[plane] &= ~dropped


@routine
def _repack(work: Work, node: Node, live: int) -> None:
    """Move the live items to the first slots, and so into fewer planes."""
    units, packed = node.units, new_units(work, node.units.size, (live + 63) >> 6, 0)
    for first in range(0, units.size, LANES):
        for column in range(3):
            store(
                packed.sums + column * packed.stride + first, load(units.sums + column * units.stride + first)
            )
        for plane in range(packed.planes):
            store(packed.lacks + plane * packed.stride + first, splat(0))
    ranks, slot, branch = as_int32s(take(work.arena, live >> 1)), 0, 0
    for plane in range(units.planes):
        items = node.live[plane]
        node.live[plane] = 0
        while items:
            bit, items = lowest_bit(items), items & items - 1
            old, source, target = (
                64 * plane + bit,
                units.lacks + plane * units.stride,
                packed.lacks + (slot >> 6) * packed.stride,
            )
            for first in range(0, units.size, LANES):
                store(target + first, load(target + first) | (load(source + first) >> bit & 1) << (slot & 63))
            ranks[slot], node.tallies[slot], node.gap_logs[slot] = (
                node.ranks[old],
                node.tallies[old],
                node.gap_logs[old],
            )
            node.live[slot >> 6] |= 1 << (slot & 63)
            if branch < node.width and node.branches[branch] == old:
                node.branches[branch] = slot
                branch += 1
            slot += 1
    close_units(packed, units.size)
    work.spent += live * (4 + (units.size >> 4))
    node.units, node.ranks, node.slots = packed, ranks, live


@inlined
def _measure_gaps(work: Work, node: Node, pivot_rank: int) -> None:
    goal, units, ranks = work.goal, node.units, node.ranks
    tallies, gap_logs = take(work.arena, node.slots), take(work.arena, node.slots)
    branches, width = as_int32s(take(work.arena, node.slots >> 1)), 0
    unit_tallies, unit_logs, size, excluded = units.tallies, units.logs, units.size, goal.excluded
    count_mask, min_support, live_tally, branch_tally = (
        goal.count_mask,
        goal.min_support,
        goal.live_tally,
        goal.branch_tally,
    )
    for plane in range(units.planes):
        lacks, items, live = units.lacks + plane * units.stride, node.live[plane], 0
        work.spent += popcount(items) * (3 + (size >> 4))
        while items:
            slot, bit, held, logs = 64 * plane + lowest_bit(items), items & -items, splat(0), splat(0)
            for first in range(0, size, LANES):
                holds = load(lacks + first) & bit == 0
                held = where(holds, held + load(unit_tallies + first), held)
                logs = where(holds, logs, logs + load(unit_logs + first))
            tally = total(held)
            tallies[slot], gap_logs[slot], branches[width], items = tally, total(logs), slot, items ^ bit
            alive = (tally & count_mask >= min_support) & (tally >= live_tally)
            live |= bit & -alive
            width += (
                alive & (tally >= branch_tally) & (ranks[slot] < pivot_rank) & (excluded[ranks[slot]] == 0)
            )
        node.live[plane] = live
    node.tallies, node.gap_logs, node.branches, node.width = tallies, gap_logs, branches, width


@routine
def survey(work: Work, node: Node, pivot_rank: int) -> None:
    """Measure every gap, settle the node's branches, and shrink it to the items and units that still matter."""
    _measure_gaps(work, node, pivot_rank)
    limit_width(work, node)
    if node.width > 1:
        if node.count >= _LONG:
            _drop_outlasted(work, node)
        live = 0
        for plane in range(node.units.planes):
            live += popcount(node.live[plane])
        if (live + 63) >> 6 < node.units.planes:
            _repack(work, node, live)
    units = node.units
    if not units.merged:
        node.rows, node.row_bits = units, 0
    if node.width > 1 and node.count >= work.goal.merge_from and units.planes == 1:
        if units.size < 1 << _MERGE_BITS or popcount(node.live[0]) <= _MERGE_BITS:
            node.units = merge(work, units, node.live[0])
