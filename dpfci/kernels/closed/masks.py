"""Nodes with at most 64 live items, where a unit is one word of the items that it lacks."""

from __future__ import annotations

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import take
from dpfci.kernels.closed.itemsets import add_item, inherit_items
from dpfci.kernels.closed.records import LOG, SUM_WORDS, TALLY, Node, Work
from dpfci.kernels.closed.sums import unit_sums
from dpfci.kernels.lanes import LANES, bit_length, load, lowest_bit, popcount, splat, store, union, where
from dpfci.kernels.memory import Int64s, address, as_int32s, as_int64s

_MERGE_BITS = 18
"""Sums are four times a row's size, so a longer node merges only if few items are left to tell units apart."""
_GOLDEN = -0x61C8864680B583EB


@inlined
def _select(work: Work, lacks: Int64s, units: Int64s, size: int, bits: int, child: Node) -> None:
    """Give the child the units that lack none of the bits."""
    child_lacks, child_units, kept = take(work.arena, size), take(work.arena, size), 0
    for unit in range(size):
        word = lacks[unit]
        child_lacks[kept], child_units[kept] = word, units[unit]
        kept += word & bits == 0
    child.lacks, child.units, child.size = child_lacks, child_units, kept
    work.spent += size >> 1


@routine
def unmerged(work: Work, node: Node) -> Node:
    """The node with one row to a unit, in the database's order."""
    if not node.merged:
        return node
    rows = work.unmerged
    _select(work, node.row_lacks, node.row_units, node.row_size, node.row_bits, rows)
    rows.masked, rows.merged, rows.count, rows.gap_logs = 1, 0, node.count, node.gap_logs
    return rows


@routine
def gather(work: Work, parent: Node, child: Node, branch: int) -> bool:
    """Find the child's itemset and units. Return False if superset pruning (Lemma 4.2) removes it.

    Taking in every item that all its rows hold is subset pruning (Lemma 4.3).
    """
    later = parent.branch_bits
    for _ in range(branch):
        later &= later - 1
    pivot, lacks = lowest_bit(later), parent.lacks
    lacked = splat(0)
    for unit in range(0, parent.size, LANES):
        words = load(lacks + unit)
        inside = (1 << min(parent.size - unit, LANES)) - 1
        lacked |= where(inside & (splat(1) > (words >> pivot) & 1), words, 0)
    work.spent += 15 + (parent.size >> 3)
    closure, earlier = parent.live_bits & ~union(lacked), (1 << pivot) - 1
    allowed = earlier & ~parent.excluded_bits
    if closure & ~allowed != 1 << pivot or parent.length + popcount(closure) > work.goal.max_length:
        return False

    inherit_items(work, parent, child, popcount(closure))
    child.live_bits = parent.live_bits & ~closure
    child.branch_bits = parent.branch_bits & earlier & ~closure
    while closure:
        add_item(child, work.goal.codes[parent.ranks[lowest_bit(closure)]])
        closure &= closure - 1
    child.masked, child.ranks, child.excluded_bits = 1, parent.ranks, parent.excluded_bits
    child.count = parent.tallies[pivot] & work.goal.count_mask
    child.row_lacks, child.row_units, child.row_size = parent.row_lacks, parent.row_units, parent.row_size
    child.row_bits = parent.row_bits | 1 << pivot
    child.merged = parent.merged != 0 and child.count >= work.goal.merge_from
    if child.merged:
        _select(work, lacks, parent.units, parent.size, 1 << pivot, child)
    else:
        _select(work, child.row_lacks, child.row_units, child.row_size, child.row_bits, child)
    return True


@routine
def _merge(work: Work, node: Node) -> None:
    """Add up units that lack the same live items. A clash in the table only leaves two of them apart."""
    arena, lacks, units, live = work.arena, node.lacks, node.units, node.live_bits
    table_bits = min(bit_length(node.size) + 1, _MERGE_BITS + 2)
    new_lacks, new_units = take(arena, node.size), take(arena, node.size)
    table = take(arena, 1 << table_bits - 1)
    for word in range(0, 1 << table_bits - 1, LANES):
        store(table + word, splat(0))
    places, sums, size = as_int32s(table), take(arena, node.size * SUM_WORDS), 0
    merged, scale = node.merged, work.goal.sum_scale
    new_lacks[0] = ~(lacks[0] & live)
    for unit in range(node.size):
        word = lacks[unit] & live
        slot = (word * _GOLDEN >> 64 - table_bits) & (1 << table_bits) - 1
        known = new_lacks[places[slot]] == word
        place = places[slot] if known else size
        size += not known
        target = sums + place * SUM_WORDS
        places[slot], new_lacks[place], new_units[place] = place, word, address(target)
        low, high = unit_sums(as_int64s(units[unit]), merged, scale)
        store(target, low + where(-known, load(target), 0))
        store(target + LANES, high + where(-known, load(target + LANES), 0))
    work.spent += 3 * node.size
    arena.top = address(sums + size * SUM_WORDS)
    node.lacks, node.units, node.size, node.merged = new_lacks, new_units, size, 1


@routine
def survey(work: Work, node: Node) -> None:
    """Measure every gap, drop the items that no longer matter, and settle the node's branches."""
    goal, lacks, units = work.goal, node.lacks, node.units
    node.tallies, node.gap_logs = take(work.arena, 63), take(work.arena, 63)
    live, likely = 0, 0
    for first in range(0, bit_length(node.live_bits), 2 * LANES):
        if node.live_bits >> first & 0xFFFF == 0:
            continue
        tally = 0
        low_tally, high_tally, low_log, high_log = splat(0), splat(0), splat(0), splat(0)
        for unit in range(node.size):
            sums, low = as_int64s(units[unit]), lacks[unit] >> first
            high = low >> LANES
            tally += sums[TALLY]
            low_tally, low_log = low_tally + where(low, sums[TALLY], 0), low_log + where(low, sums[LOG], 0)
            high_tally, high_log = (
                high_tally + where(high, sums[TALLY], 0),
                high_log + where(high, sums[LOG], 0),
            )
        store(node.tallies + first, tally - low_tally)
        store(node.tallies + first + LANES, tally - high_tally)
        store(node.gap_logs + first, low_log)
        store(node.gap_logs + first + LANES, high_log)
        for at in range(first, first + 2 * LANES, LANES):
            held = load(node.tallies + at)
            live |= ((held & goal.count_mask >= goal.min_support) & (held >= goal.live_tally)) << at
            likely |= (held >= goal.branch_tally) << at
        work.spent += node.size
    node.live_bits &= live
    node.branch_bits &= live & likely
    if node.length == goal.max_length or node.length + popcount(node.branch_bits) < goal.min_length:
        node.branch_bits = 0
    node.width = popcount(node.branch_bits)
    if not node.merged:
        node.row_lacks, node.row_units, node.row_size, node.row_bits = lacks, units, node.size, 0
    short = node.size < 1 << _MERGE_BITS or popcount(node.live_bits) <= _MERGE_BITS
    if node.width > 1 and node.count >= goal.merge_from and short:
        _merge(work, node)
