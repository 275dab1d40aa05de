"""Dense nodes, where a unit has a bit for each item that it lacks.

With the live items a, b, c in slots 0, 1, 2, and the rows {a, b}, {a} and {b, c}:

                    unit 0  unit 1  unit 2  padding       64 slots make a *plane*; each plane is one more
    tallies         t₀      t₁      t₂      0 …           strip of `Units.lacks`. `node.live` and
    logs            l₀      l₁      l₂      0 …           `node.extending` have one word for each plane,
    lacks (c b a)   100     110     001     111 …         with the same bits.

A set of lanes is eight units, so `lacks & bit == 0` finds an item's holders eight at a time. The child on b's
branch keeps units 0 and 2. Their bits or-ed together are 101: no unit lacks b, which joins the itemset, while
a and c have gaps. The LOG of a's gap is the node's less its holders': l₀ + l₂ - l₀.

`pick_units` makes the child, and `settle_branches` finds what may lie below it.
"""

from __future__ import annotations

from typing import Any

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import (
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
from dpfci.compiled.pointers import Int64s, as_int32s
from dpfci.engines.closed.itemsets import add_item, inherit_items, is_absorbed, limit_width
from dpfci.engines.closed.state import ClosedNode, ClosedWalk, Units
from dpfci.engines.closed.units import close_units, merge, new_units, rows_of, select

_MERGE_BITS = 18
"""Sums are four times a row's size, so a longer node merges only if few items tell its units apart."""
_TOTALS = 65
"""The places that `_total_by_item` writes: one for each bit, and one for none."""
_LONG = 100
"""Shorter nodes seldom have an item that `_drop_never_empty` could drop."""


@inlined
def _slots_before(slot: int, plane: int) -> int:
    """The bits of a plane that stand for earlier slots."""
    return -1 if plane < slot >> 6 else (1 << (slot & 63)) - 1 if plane == slot >> 6 else 0


@routine
def pick_units(walk: ClosedWalk, parent: ClosedNode, child: ClosedNode, pivot: int) -> bool:
    """Find the itemset and units of the child that adds slot `pivot`. False if Lemma 4.2 prunes it.

    Taking in every item that all its rows hold is subset pruning (Lemma 4.3).
    """
    goal, units = walk.goal, parent.units
    # `chosen` has a bit for each unit that holds the pivot, and `closure` for each item that all of those
    # hold.
    chosen, closure, size, added = take(walk.arena, units.size >> 3), take(walk.arena, units.planes), 0, 0
    pivot_lacks, pivot_bit = units.lacks + (pivot >> 6) * units.stride, 1 << (pivot & 63)
    for plane in range(units.planes - 1, -1, -1):
        lacks, lacked, size = units.lacks + plane * units.stride, splat(0), 0
        for first in range(0, units.size, LANES):
            holds = load(pivot_lacks + first) & pivot_bit == 0
            lacked |= where(holds, load(lacks + first), 0)
            chosen[first >> 3], size = holds, size + popcount(holds)
        walk.spent += 12 + (units.size >> 4)
        closure[plane] = parent.live[plane] & ~union(lacked)
        if closure[plane] & ~_slots_before(
            pivot + 1, plane
        ):  # A rarer item, whose own branch has this itemset.
            return False
        added += popcount(closure[plane])
    if parent.length + added > goal.max_length:
        return False

    inherit_items(walk, parent, child, added)
    child.live, child.extending = closure, take(walk.arena, units.planes)
    for plane in range(units.planes):
        shared = closure[plane]
        child.live[plane] = parent.live[plane] & ~shared
        child.extending[plane] = parent.extending[plane] & _slots_before(pivot, plane)
        while shared:
            rank, shared = parent.ranks[64 * plane + lowest_bit(shared)], shared & shared - 1
            if goal.excluded[rank]:
                return False
            add_item(child, goal.codes[rank])
    child.dense, child.slots, child.ranks = 1, parent.slots, parent.ranks
    child.count = parent.tallies[pivot] & goal.count_mask
    child.units, child.rows, child.row_bits = units, parent.rows, parent.row_bits | pivot_bit
    # A short node needs its rows one by one, so it goes back to those from before the merging.
    short = units.merged and child.count < goal.merge_from
    child.units = rows_of(walk, child) if short else select(walk, units, chosen, size)
    return True


@inlined
def _add_holders(totals: Any, lacks: Any, items: int, tallies: Any, logs: Any) -> tuple[Any, Any]:
    """Add to a pair of totals those of eight units that hold the item of the lowest bit."""
    holds = lacks & (items & -items) == 0
    return where(holds, totals[0] + tallies, totals[0]), where(holds, totals[1] + logs, totals[1])


@routine
def _total_by_item(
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
def _drop_never_empty(walk: ClosedWalk, node: ClosedNode) -> None:
    """Drop the items whose gap is long even among the rows that every itemset in the subtree keeps."""
    units, lasting_logs, lanes = node.units, take(walk.arena, node.units.size), splat(0)
    for first in range(0, units.size, LANES):
        lacked = splat(0)
        for plane in range(units.planes):
            lacked |= load(units.lacks + plane * units.stride + first) & node.extending[plane]
        logs = where(lacked == 0, load(units.logs + first), 0)
        store(lasting_logs + first, logs)
        lanes += logs
    # With a LOG of at most `most` among those units, an item leaves a gap that is as good as never empty.
    most, held = total(lanes) - walk.goal.ignored_log, take(walk.arena, 2 * _TOTALS)
    for plane in range(units.planes if most >= 0 else 0):
        others, dropped = node.live[plane] & ~node.extending[plane], 0
        _total_by_item(units, plane, others, lasting_logs, held + _TOTALS, held)
        for first in range(0, bit_length(others), LANES):
            dropped |= (splat(most) >= load(held + first)) << first
        node.live[plane] &= ~(dropped & others)
        walk.spent += popcount(others) * (3 + (units.size >> 5))


@routine
def _repack(walk: ClosedWalk, node: ClosedNode, live: int) -> None:
    """Move the live items to the first slots, and so into fewer planes."""
    units, packed = node.units, new_units(walk, node.units.size, (live + 63) >> 6, node.units)
    for first in range(0, units.size, LANES):
        for strip in range(3):
            store(
                packed.places + strip * packed.stride + first,
                load(units.places + strip * units.stride + first),
            )
        for plane in range(packed.planes):
            store(packed.lacks + plane * packed.stride + first, splat(0))
    ranks, slot = as_int32s(take(walk.arena, live >> 1)), 0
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
    walk.spent += live * (4 + (units.size >> 4))
    node.units, node.ranks, node.slots = packed, ranks, live


@inlined
def _measure_gaps(walk: ClosedWalk, node: ClosedNode) -> None:
    """Fill `tallies` and `gap_logs`, and clear the bits of items too rare to stay live, or to extend."""
    goal, units, lanes = walk.goal, node.units, splat(0)
    node.tallies, node.gap_logs = take(walk.arena, 64 * units.planes), take(walk.arena, 64 * units.planes)
    for first in range(0, units.size, LANES):
        lanes += load(units.logs + first)
    node_log, node.width = total(lanes), 0
    for plane in range(units.planes):
        items, tallies, logs = node.live[plane], node.tallies + 64 * plane, node.gap_logs + 64 * plane
        _total_by_item(units, plane, items, units.logs, tallies, logs)
        live, likely = 0, 0
        for first in range(0, bit_length(items), LANES):
            held = load(tallies + first)
            live |= ((held & goal.count_mask >= goal.min_support) & (held >= goal.live_tally)) << first
            likely |= (held >= goal.branch_tally) << first
            store(logs + first, node_log - load(logs + first))
        node.live[plane] = items & live
        node.extending[plane] &= items & live & likely
        node.width += popcount(node.extending[plane])
        walk.spent += 20 + popcount(items) * (3 + (units.size >> 5))


@routine
def settle_branches(walk: ClosedWalk, node: ClosedNode) -> bool:
    """Measure every gap, settle the node's branches, and shrink it to the items and units that still matter.

    Return False if its subtree is pruned.
    """
    _measure_gaps(walk, node)
    if is_absorbed(walk, node, node.units.planes):
        return False
    limit_width(walk, node)
    if node.width > 1:
        if node.count >= _LONG:
            _drop_never_empty(walk, node)
        live = 0
        for plane in range(node.units.planes):
            live += popcount(node.live[plane])
        if (live + 63) >> 6 < node.units.planes:
            _repack(walk, node, live)
    units, branch = node.units, 0
    node.branches = as_int32s(take(walk.arena, node.width >> 1))
    for plane in range(units.planes if node.width else 0):
        items = node.extending[plane]
        while items:
            node.branches[branch] = 64 * plane + lowest_bit(items)
            branch, items = branch + 1, items & items - 1
    if not units.merged:  # For `rows_of`, in this node and below.
        node.rows, node.row_bits = units, 0
    compact = units.planes == 1 and (units.size < 1 << _MERGE_BITS or popcount(node.live[0]) <= _MERGE_BITS)
    if compact and node.width > 1 and node.count >= walk.goal.merge_from:
        node.units = merge(walk, units, node.live[0])
    return True
