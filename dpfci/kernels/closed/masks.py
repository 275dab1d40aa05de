"""Dense nodes, where a unit has a bit for each item that it lacks."""

from __future__ import annotations

from typing import Any

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import take
from dpfci.kernels.closed.itemsets import add_item, inherit_items, is_absorbed, limit_width
from dpfci.kernels.closed.records import Node, Units, Work
from dpfci.kernels.closed.units import close_units, merge, new_units, rows_of, select
from dpfci.kernels.lanes import (
    LANES,
    bit_length,
    load,
    lowest_bit,
    popcount,
    splat,
    store,
    total,
    union,
    where,
)
from dpfci.kernels.memory import Int64s, as_int32s

_MERGE_BITS = 18
"""Sums are four times a row's size, so a longer node merges only if few items tell its units apart."""
_LONG = 100
"""Shorter nodes seldom have an item that `_drop_outlasted` could drop."""


@inlined
def _before(slot: int, plane: int) -> int:
    """The bits of a plane that stand for earlier slots."""
    return -1 if plane < slot >> 6 else (1 << (slot & 63)) - 1 if plane == slot >> 6 else 0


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
        if closure[plane] & ~_before(pivot + 1, plane):
            return False
        added += popcount(closure[plane])
    if parent.length + added > goal.max_length:
        return False

    inherit_items(work, parent, child, added)
    child.live, child.extending = closure, take(work.arena, units.planes)
    for plane in range(units.planes):
        shared = closure[plane]
        child.live[plane] = parent.live[plane] & ~shared
        child.extending[plane] = parent.extending[plane] & _before(pivot, plane)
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


@inlined
def _add_holders(sums: Any, lacks: Any, items: int, tallies: Any, logs: Any) -> tuple[Any, Any]:
    holds = lacks & (items & -items) == 0
    return where(holds, sums[0] + tallies, sums[0]), where(holds, sums[1] + logs, sums[1])


@routine
def _sum_holders(
    units: Units, plane: int, items: int, unit_logs: Int64s, tallies: Int64s, logs: Int64s
) -> None:
    """By bit, for some items of a plane, add up the tallies and the logs of the units that hold them."""
    lacks, unit_tallies, size = units.lacks + plane * units.stride, units.tallies, units.size
    while items:
        # Four items a pass, as one alone would wait on its own additions. One that is not there lands on 64.
        second = items & items - 1
        third = second & second - 1
        fourth = third & third - 1
        a = b = c = d = splat(0), splat(0)
        for first in range(0, size, LANES):
            words, tally, log = load(lacks + first), load(unit_tallies + first), load(unit_logs + first)
            a, b = _add_holders(a, words, items, tally, log), _add_holders(b, words, second, tally, log)
            c, d = _add_holders(c, words, third, tally, log), _add_holders(d, words, fourth, tally, log)
        tallies[lowest_bit(items)], logs[lowest_bit(items)] = total(a[0]), total(a[1])
        tallies[lowest_bit(second)], logs[lowest_bit(second)] = total(b[0]), total(b[1])
        tallies[lowest_bit(third)], logs[lowest_bit(third)] = total(c[0]), total(c[1])
        tallies[lowest_bit(fourth)], logs[lowest_bit(fourth)] = total(d[0]), total(d[1])
        items = fourth & fourth - 1


@routine
def _drop_outlasted(work: Work, node: Node) -> None:
    """Drop the items whose gap is long even among the rows that every itemset in the subtree keeps."""
    units, kept_logs, lanes = node.units, take(work.arena, node.units.size), splat(0)
    for first in range(0, units.size, LANES):
        lacked = splat(0)
        for plane in range(units.planes):
            lacked |= load(units.lacks + plane * units.stride + first) & node.extending[plane]
        logs = where(lacked == 0, load(units.logs + first), 0)
        store(kept_logs + first, logs)
        lanes += logs
    most, held = total(lanes) - work.goal.ignored_log, take(work.arena, 2 * 65)
    for plane in range(units.planes if most >= 0 else 0):
        others, dropped = node.live[plane] & ~node.extending[plane], 0
        _sum_holders(units, plane, others, kept_logs, held + 65, held)
        for first in range(0, bit_length(others), LANES):
            dropped |= (splat(most) >= load(held + first)) << first
        node.live[plane] &= ~(dropped & others)
        work.spent += popcount(others) * (3 + (units.size >> 5))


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
    ranks, slot = as_int32s(take(work.arena, live >> 1)), 0
    for plane in range(units.planes):
        items, extending = node.live[plane], node.extending[plane]
        node.live[plane] = node.extending[plane] = 0
        while items:
            bit, items = lowest_bit(items), items & items - 1
            old, source = 64 * plane + bit, units.lacks + plane * units.stride
            target = packed.lacks + (slot >> 6) * packed.stride
            for first in range(0, units.size, LANES):
                store(target + first, load(target + first) | (load(source + first) >> bit & 1) << (slot & 63))
            ranks[slot] = node.ranks[old]
            node.tallies[slot], node.gap_logs[slot] = node.tallies[old], node.gap_logs[old]
            node.live[slot >> 6] |= 1 << (slot & 63)
            node.extending[slot >> 6] |= (extending >> bit & 1) << (slot & 63)
            slot += 1
    close_units(packed, units.size)
    work.spent += live * (4 + (units.size >> 4))
    node.units, node.ranks, node.slots = packed, ranks, live


@inlined
def _measure_gaps(work: Work, node: Node) -> None:
    goal, units, lanes = work.goal, node.units, splat(0)
    node.tallies, node.gap_logs = take(work.arena, 64 * units.planes), take(work.arena, 64 * units.planes)
    for first in range(0, units.size, LANES):
        lanes += load(units.logs + first)
    node_log, node.width = total(lanes), 0
    for plane in range(units.planes):
        items, tallies, logs = node.live[plane], node.tallies + 64 * plane, node.gap_logs + 64 * plane
        _sum_holders(units, plane, items, units.logs, tallies, logs)
        live, likely = 0, 0
        for first in range(0, bit_length(items), LANES):
            held = load(tallies + first)
            live |= ((held & goal.count_mask >= goal.min_support) & (held >= goal.live_tally)) << first
            likely |= (held >= goal.branch_tally) << first
            store(logs + first, node_log - load(logs + first))
        node.live[plane] = items & live
        node.extending[plane] &= items & live & likely
        node.width += popcount(node.extending[plane])
        work.spent += 20 + popcount(items) * (3 + (units.size >> 5))


@routine
def survey(work: Work, node: Node) -> bool:
    """Measure every gap, settle the node's branches, and shrink it to the items and units that still matter.

    Return False if its subtree is pruned.
    """
    _measure_gaps(work, node)
    if is_absorbed(work, node, node.units.planes):
        return False
    limit_width(work, node)
    if node.width > 1:
        if node.count >= _LONG:
            _drop_outlasted(work, node)
        live = 0
        for plane in range(node.units.planes):
            live += popcount(node.live[plane])
        if (live + 63) >> 6 < node.units.planes:
            _repack(work, node, live)
    units, branch = node.units, 0
    node.branches = as_int32s(take(work.arena, node.width >> 1))
    for plane in range(units.planes if node.width else 0):
        items = node.extending[plane]
        while items:
            node.branches[branch] = 64 * plane + lowest_bit(items)
            branch, items = branch + 1, items & items - 1
    if not units.merged:
        node.rows, node.row_bits = units, 0
    compact = units.planes == 1 and (units.size < 1 << _MERGE_BITS or popcount(node.live[0]) <= _MERGE_BITS)
    if compact and node.width > 1 and node.count >= work.goal.merge_from:
        node.units = merge(work, units, node.live[0])
    return True
