"""Dense nodes, where a unit has a bit for each item that it lacks.

With the live items a, b, c in slots 0, 1, 2, and the rows {a, b}, {a} and {b, c}:

                    unit 0  unit 1  unit 2  padding       64 slots make a *plane*; each plane is one more
    tallies         t₀      t₁      t₂      0 …           strip of `Units.lacks`. `node.live` and
    lengths         l₀      l₁      l₂      0 …           `node.extending` have one word for each plane,
    lacks (c b a)   100     110     001     111 …         with the same bits.

A set of lanes is eight units, so `lacks & bit == 0` finds an item's holders eight at a time. The child on b's
branch keeps units 0 and 2. Their bits or-ed together are 101: no unit lacks b, which joins the itemset, while
a and c have gaps. The length of a's gap is that of the units which lack it: l₂.

`open_child` makes the child, and `measure_items` finds what may lie below it.
"""

from __future__ import annotations

from typing import Any

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import (
    LANES,
    is_zero,
    load,
    low_bits,
    popcount,
    signs,
    splat,
    store,
    total,
    union,
    where,
)
from dpfci.compiled.pointers import Int64s, as_int32s
from dpfci.compiled.words import lowest_bit
from dpfci.engines.rows.branches import move_slot
from dpfci.engines.rows.itemsets import add_item, extend_itemset, inherit_items
from dpfci.engines.rows.state import KEY_SLOT, UNITS, RowsNode, RowsWalk, Units, allocate_gaps, is_sure
from dpfci.engines.rows.units import close_units, merge, new_units, select, unmerged

_MERGE_BITS = 18
"""Sums are four times a row's size, so a longer node merges only if few items tell its units apart."""
_LONG = 100
"""Shorter nodes seldom have an item that `_drop_never_empty` could drop."""


@routine
def _pick_units(walk: RowsWalk, parent: RowsNode, child: RowsNode, slot: int, bits: int) -> None:
    """Give the child the units that hold some items of one plane: that of `slot`, which is one of them."""
    units, size = parent.units, 0
    chosen, lacks = take(walk.arena, units.size >> 3), units.lacks + (slot >> 6) * units.stride
    for first in range(0, units.size, LANES):
        chosen[first >> 3] = holds = load(lacks + first) & bits == 0
        size += popcount(holds)
    _take_chosen(walk, parent, child, chosen, size, bits)


@inlined
def _take_chosen(
    walk: RowsWalk, parent: RowsNode, child: RowsNode, chosen: Int64s, size: int, bits: int
) -> None:
    child.units, child.rows, child.row_bits = parent.units, parent.rows, parent.row_bits | bits
    # A short node needs its rows one by one, so it goes back to those from before the merging.
    short = parent.units.merged and child.count < walk.goal.merge_from
    child.units = unmerged(walk, child) if short else select(walk, parent.units, chosen, size)


@routine
def _open_child(walk: RowsWalk, parent: RowsNode, child: RowsNode, slot: int, bits: int) -> bool:
    """Pick the child's units and find its itemset. Return False if Lemma 4.2 prunes it.

    Taking in every item that all its rows hold is subset pruning (Lemma 4.3).
    """
    units, size = parent.units, 0
    chosen, joining = take(walk.arena, units.size >> 3), take(walk.arena, units.planes)
    pivot_lacks = units.lacks + (slot >> 6) * units.stride
    for plane in range(units.planes - 1, -1, -1):
        lacks, lacked, size = units.lacks + plane * units.stride, splat(0), 0
        for first in range(0, units.size, LANES):
            holds = is_zero(load(pivot_lacks + first) & bits)
            lacked |= holds & load(lacks + first)
            chosen[first >> 3], size = signs(holds), size + popcount(signs(holds))
        walk.spent += 12 + (units.size >> 4)
        own = bits if plane == slot >> 6 else 0
        joining[plane] = shared = child.live[plane] & ~union(lacked) & -parent.closing | own
        if shared & ~own & ~child.extending[plane]:  # An item whose own branch has this itemset, if any has.
            return False
        child.live[plane] &= ~shared
    if not extend_itemset(walk, parent, child, joining):
        return False
    _take_chosen(walk, parent, child, chosen, size, bits)
    return True


@inlined
def open_child(walk: RowsWalk, parent: RowsNode, child: RowsNode, first: int, at: int) -> bool:
    slot, bits = parent.branches[at], 0
    for branch in range(first, at + 1):
        bits |= 1 << (parent.branches[branch] & 63)
    child.tally = parent.tallies[slot] if first == at else _tally_with(parent.units, bits)
    child.count = child.tally & walk.goal.count_mask
    return _open_child(walk, parent, child, slot, bits)


@inlined
def pick_rows(walk: RowsWalk, parent: RowsNode, child: RowsNode, slot: int) -> None:
    """Give the child the parent's units that hold a slot's item."""
    child.layout, child.slots, child.ranks = UNITS, parent.slots, parent.ranks
    child.tally = parent.tallies[slot]
    child.count = child.tally & walk.goal.count_mask
    inherit_items(walk, parent, child, 1)  # Rows that came as patterns are found by their items.
    add_item(child, walk.goal.codes[parent.ranks[slot]])
    _pick_units(walk, parent, child, slot, 1 << (slot & 63))


_ItemFlags = tuple[int, int, int]
"""These mask a plane's items that are live, that are likely enough to extend, and whose gaps are short."""


@inlined
def _flag_item(walk: RowsWalk, flags: _ItemFlags, items: int, tally: int, length: int) -> _ItemFlags:
    """Return the flags with those of the lowest item in `items` added, if there is one."""
    goal, (live, likely, short), bit = walk.goal, flags, items & -items
    alive = (tally & goal.count_mask >= goal.min_support) & (tally >= goal.live_tally)
    return (
        live | bit & -alive,
        likely | bit & -(tally >= goal.branch_tally),
        short | bit & -(length < walk.gap_limit),
    )


@inlined
def _held(lacks: Any, items: int, values: Any) -> Any:
    """Return the values of those of eight units that hold the lowest item in `items`, and else 0."""
    return where(lacks & (items & -items) == 0, values, 0)


@inlined
def _lacking(lacks: Any, items: int, values: Any) -> Any:
    return where(lacks & (items & -items) == 0, 0, values)


@inlined
def _total_tallies(walk: RowsWalk, node: RowsNode, plane: int) -> _ItemFlags:
    """For the live items of a plane, add up the tallies of the units that hold them."""
    units, items, tallies, flags = node.units, node.live[plane], node.tallies + 64 * plane, (0, 0, 0)
    lacks, unit_tallies = units.lacks + plane * units.stride, units.tallies
    while items:
        # Four items a pass, which share its loads. One that is not there lands on 64.
        second = items & items - 1
        third = second & second - 1
        fourth = third & third - 1
        a = b = c = d = splat(0)
        for first in range(0, units.size, LANES):
            words, tally = load(lacks + first), load(unit_tallies + first)
            a, b = a + _held(words, items, tally), b + _held(words, second, tally)
            c, d = c + _held(words, third, tally), d + _held(words, fourth, tally)
        for item, own in ((items, total(a)), (second, total(b)), (third, total(c)), (fourth, total(d))):
            tallies[lowest_bit(item)], flags = own, _flag_item(walk, flags, item, own, 0)
        items = fourth & fourth - 1
    return flags


@inlined
def _total_with_gaps(walk: RowsWalk, node: RowsNode, plane: int) -> _ItemFlags:
    """Do `_total_tallies` and sum the gaps' lengths. Only two items a pass fit in the registers."""
    units, items, flags = node.units, node.live[plane], (0, 0, 0)
    tallies, lengths = node.tallies + 64 * plane, node.gap_lengths + 64 * plane
    lacks, unit_tallies, unit_lengths = units.lacks + plane * units.stride, units.tallies, units.lengths
    while items:
        second = items & items - 1
        a = b = a_gap = b_gap = splat(0)
        for first in range(0, units.size, LANES):
            words, tally, length = load(lacks + first), load(unit_tallies + first), load(unit_lengths + first)
            a, a_gap = a + _held(words, items, tally), a_gap + _lacking(words, items, length)
            b, b_gap = b + _held(words, second, tally), b_gap + _lacking(words, second, length)
        for item, own, gap in ((items, total(a), total(a_gap)), (second, total(b), total(b_gap))):
            tallies[lowest_bit(item)], lengths[lowest_bit(item)] = own, gap
            flags = _flag_item(walk, flags, item, own, gap)
        items = second & second - 1
    return flags


@routine
def _drop_never_empty(walk: RowsWalk, node: RowsNode) -> None:
    """Drop the items whose gap is long even among the rows that every itemset in the subtree keeps."""
    units, lasting, lanes = node.units, take(walk.arena, node.units.size), splat(0)
    for first in range(0, units.size, LANES):
        lacked = splat(0)
        for plane in range(units.planes):
            lacked |= load(units.lacks + plane * units.stride + first) & node.extending[plane]
        lengths = where(lacked == 0, load(units.lengths + first), 0)
        store(lasting + first, lengths)
        lanes += lengths
    for plane in range(units.planes if total(lanes) >= walk.goal.ignored_length else 0):
        lacks, items = (
            units.lacks + plane * units.stride,
            node.live[plane] & ~(node.extending[plane] | node.short[plane]),
        )
        walk.spent += popcount(items) * (3 + (units.size >> 5))
        while items:
            gap = splat(0)
            for first in range(0, units.size, LANES):
                gap += _lacking(load(lacks + first), items, load(lasting + first))
            node.live[plane] ^= items & -items & -(total(gap) >= walk.goal.ignored_length)
            items &= items - 1


@routine
def _repack(walk: RowsWalk, node: RowsNode, live: int) -> None:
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
    old_ranks, node.ranks, slot = node.ranks, as_int32s(take(walk.arena, live >> 1)), 0
    for plane in range(units.planes):
        items, extending, short = node.live[plane], node.extending[plane], node.short[plane]
        node.live[plane] = node.extending[plane] = node.short[plane] = 0
        while items:
            bit, items = lowest_bit(items), items & items - 1
            old, source = 64 * plane + bit, units.lacks + plane * units.stride
            target = packed.lacks + (slot >> 6) * packed.stride
            for first in range(0, units.size, LANES):
                store(target + first, load(target + first) | (load(source + first) >> bit & 1) << (slot & 63))
            move_slot(node, old_ranks, old, slot, extending >> bit & 1, short >> bit & 1)
            slot += 1
    close_units(packed, units.size)
    walk.spent += live * (4 + (units.size >> 4))
    node.units, node.slots = packed, live


@routine
def measure_items(walk: RowsWalk, node: RowsNode) -> None:
    """Fill `tallies` and `gap_lengths`, and clear the bits of items too rare to stay live, or to extend."""
    units = node.units
    node.tallies, node.gap_lengths = take(walk.arena, 64 * units.planes), take(walk.arena, 64 * units.planes)
    for plane in range(units.planes):
        walk.spent += 20 + popcount(node.live[plane]) * (3 + (units.size >> 5))
        if walk.goal.ignored_length:
            live, likely, short = _total_with_gaps(walk, node, plane)
        else:
            live, likely, short = _total_tallies(walk, node, plane)
        node.live[plane], node.short[plane] = live, live & short
        node.extending[plane] &= live & likely


@routine
def shrink(walk: RowsWalk, node: RowsNode) -> None:
    """Keep only the items and units that still matter."""
    if node.width > 1:
        if node.count >= _LONG and walk.goal.ignored_length:
            _drop_never_empty(walk, node)
        live = 0
        for plane in range(node.units.planes):
            live += popcount(node.live[plane])
        if (live + 63) >> 6 < node.units.planes:
            _repack(walk, node, live)
    units = node.units
    if not units.merged:  # For `rows_of`, in this node and below.
        node.rows, node.row_bits = units, 0
    compact = units.planes == 1 and (units.size < 1 << _MERGE_BITS or popcount(node.live[0]) <= _MERGE_BITS)
    if (
        compact
        and node.width > 1
        and (units.size > LANES or not units.merged)
        and node.count >= walk.goal.merge_from
    ):
        node.units = merge(walk, units, node.live[0])


@routine
def frequent_together(walk: RowsWalk, node: RowsNode) -> None:
    """Set `node.together`, if the node has only one plane."""
    units, bits, goal = node.units, 0, walk.goal
    while node.together < node.width and units.planes == 1:
        bits |= 1 << node.branches[node.together]
        if not is_sure(goal, _tally_with(units, bits) if node.together else node.tallies[node.branches[0]]):
            break
        node.together += 1
        walk.spent += 5 + (units.size >> 3)


@inlined
def _tally_with(units: Units, bits: int) -> int:
    """Return the tally of the units that hold all these items of the first plane."""
    tally = splat(0)
    for first in range(0, units.size, LANES):
        tally += where(load(units.lacks + first) & bits == 0, load(units.tallies + first), 0)
    return total(tally)


@routine
def gap_members(walk: RowsWalk, units: Units, keys: Int64s) -> Units:
    gaps, items, chosen = walk.gaps, take(walk.arena, units.planes), take(walk.arena, units.size >> 3)
    for plane in range(units.planes):
        items[plane] = 0
    for gap in range(gaps.count):
        items[(keys[gap] & KEY_SLOT) >> 6] |= 1 << (keys[gap] & 63)
    members = 0
    for first in range(0, units.size, LANES):
        lacked = load(units.lacks + first) & items[0]
        for plane in range(1, units.planes):
            lacked |= load(units.lacks + plane * units.stride + first) & items[plane]
        chosen[first >> 3] = bits = ~(lacked == 0) & low_bits(units.size - first)
        members += popcount(bits)
    return select(walk, units, chosen, members)


@inlined
def write_gaps(walk: RowsWalk, members: Units, keys: Int64s, words: int) -> None:
    gaps = walk.gaps
    gaps.member_places = members.places
    allocate_gaps(walk, members.size)
    for word in range(words):
        size, target = min(64, members.size - 64 * word), gaps.bits + word * gaps.stride
        for gap in range(gaps.count):
            source = members.lacks + ((keys[gap] & KEY_SLOT) >> 6) * members.stride + 64 * word
            bit, holds = 1 << (keys[gap] & 63), 0
            for first in range(0, size, LANES):
                holds |= (load(source + first) & bit == 0) << first
            target[gap] = ~holds & (2 << size - 1) - 1
