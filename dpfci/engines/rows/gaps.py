"""The gaps of a node that can change its probability, as bitsets.

An itemset is closed in a world when every item's gap has a row in that world.
"""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.elementary import exp
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, load, low_bits, lowest_bit, popcount, store_chosen
from dpfci.compiled.pointers import Int64s
from dpfci.compiled.sorting import sorted_keys
from dpfci.engines.rows.column_nodes import gather_bits
from dpfci.engines.rows.state import COLUMNS, ROW_WORDS, UNITS, RowsNode, RowsWalk, Units, planes_of

REJECTED = -1
_SLOT = 0xFFFFFFFF
"""A key holds a gap's LOG, to _KEY_BITS binary places, above its item's slot."""
_KEY_BITS = 24


@routine
def list_gaps(walk: RowsWalk, node: RowsNode) -> tuple[Int64s, int]:
    """The keys of the gaps that can be empty, likeliest first, and how many; or REJECTED by a single gap."""
    goal = walk.goal
    logs = node.gap_logs
    keys = take(walk.arena, node.slots)
    listed = 0
    least = walk.goal.ignored_log
    for plane in range(planes_of(node)):
        items = node.live[plane]
        while items:
            slot, items = 64 * plane + lowest_bit(items), items & items - 1
            keys[listed] = logs[slot] >> goal.log_bits - _KEY_BITS << 32 | slot
            least, listed = min(least, logs[slot]), listed + (logs[slot] < goal.ignored_log)
    if listed and least + node.count <= goal.rejecting_log:
        return keys, REJECTED
    return (sorted_keys(walk.arena, keys, listed) if listed > 1 else keys), listed


@inlined
def _lay_out(walk: RowsWalk, members: int) -> None:
    gaps = walk.gaps
    gaps.members = members
    gaps.words = (members + 63) >> 6
    gaps.stride = (gaps.count + 2 * LANES - 1) & -LANES
    gaps.bits = take(walk.arena, (gaps.words + 1) * gaps.stride - 1)


@inlined
def _from_dense(walk: RowsWalk, units: Units, keys: Int64s) -> None:
    gaps, items, members = walk.gaps, take(walk.arena, units.planes), 0
    for plane in range(units.planes):
        items[plane] = 0
    for gap in range(gaps.count):
        items[(keys[gap] & _SLOT) >> 6] |= 1 << (keys[gap] & 63)
    stride = units.stride
    lacks = take(walk.arena, units.planes * stride)
    for first in range(0, units.size, LANES):
        lacked = load(units.lacks + first) & items[0]
        for plane in range(1, units.planes):
            lacked |= load(units.lacks + plane * stride + first) & items[plane]
        chosen = ~(lacked == 0) & low_bits(units.size - first)
        store_chosen(gaps.member_places + members, chosen, load(units.places + first))
        for plane in range(units.planes):
            store_chosen(lacks + plane * stride + members, chosen, load(units.lacks + plane * stride + first))
        members += popcount(chosen)
    _lay_out(walk, members)
    for word in range(gaps.words):
        size, target = min(64, members - 64 * word), gaps.bits + word * gaps.stride
        for gap in range(gaps.count):
            source = lacks + ((keys[gap] & _SLOT) >> 6) * stride + 64 * word
            bit = 1 << (keys[gap] & 63)
            holds = 0
            for first in range(0, size, LANES):
                holds |= (load(source + first) & bit == 0) << first
            target[gap] = ~holds & (2 << size - 1) - 1


@inlined
def _from_columns(walk: RowsWalk, node: RowsNode, keys: Int64s) -> None:
    gaps, bits, words, members = walk.gaps, node.columns.bits, node.columns.words, 0
    lacked = take(walk.arena, words)
    for word in range(words):
        held = -1
        for gap in range(gaps.count):
            held &= bits[(keys[gap] & _SLOT) * words + word]
        lacked[word] = rows = node.row_mask[word] & ~held
        while rows:
            gaps.member_places[members] = (64 * word + lowest_bit(rows)) * ROW_WORDS
            members, rows = members + 1, rows & rows - 1
    _lay_out(walk, members)
    for gap in range(gaps.count):
        gather_bits(bits + (keys[gap] & _SLOT) * words, 1, lacked, words, gaps.bits + gap, gaps.stride, -1)


@routine
def _from_sparse(walk: RowsWalk, node: RowsNode, keys: Int64s) -> None:
    gaps, places, members = walk.gaps, take(walk.arena, node.count), 0
    for row in range(node.count):
        places[row] = 0
    for gap in range(gaps.count):
        slot = keys[gap] & _SLOT
        for holder in range(node.holder_starts[slot], node.holder_starts[slot + 1]):
            places[node.holders[holder]] += 1
    for row in range(node.count):
        member = places[row] < gaps.count
        gaps.member_places[members], places[row] = node.units.places[row], members if member else -1
        members += member
    _lay_out(walk, members)
    for gap in range(gaps.count):
        slot, bits = keys[gap] & _SLOT, gaps.bits + gap
        for word in range(gaps.words):
            bits[word * gaps.stride] = (2 << min(64, members - 64 * word) - 1) - 1
        for holder in range(node.holder_starts[slot], node.holder_starts[slot + 1]):
            place = places[node.holders[holder]]
            if place >= 0:
                bits[(place >> 6) * gaps.stride] ^= 1 << (place & 63)


@inlined
def _keep_minimal(walk: RowsWalk) -> None:
    """Drop the gaps that hold an earlier one: they are empty only when that one is too."""
    gaps, kept = walk.gaps, 0
    bits, words, stride = gaps.bits, gaps.words, gaps.stride
    for first in range(0, gaps.count, LANES):
        larger, size = 0, min(LANES, gaps.count - first)
        for other in range(kept + size - 1):
            # First the gaps kept so far, and then this block's own, each against the lanes after it.
            place = other if other < kept else first + other - kept
            beyond = bits[place] & (load(bits + first) ^ -1)
            for word in range(1, words):
                beyond |= bits[word * stride + place] & (load(bits + word * stride + first) ^ -1)
            larger |= (beyond == 0) & -1 << max(other - kept + 1, 0)
        minimal = ~larger & low_bits(size)
        for word in range(words):
            store_chosen(bits + word * stride + kept, minimal, load(bits + word * stride + first))
        kept += popcount(minimal)
        walk.spent += 8 + kept * words
    gaps.count = kept


@routine
def collect_gaps(
    walk: RowsWalk, node: RowsNode, units: Units, keys: Int64s, listed: int, tolerance: float
) -> None:
    """Fill `walk.gaps` over the given units of the node, less gaps that come to a tenth of the tolerance."""
    gaps, count, error = walk.gaps, listed, 0.0
    while count:
        chance = exp(-(keys[count - 1] >> 32) / (1 << _KEY_BITS)) * 1.001
        if error + chance > 0.1 * tolerance:
            break
        count, error = count - 1, error + chance
    gaps.count, gaps.error, gaps.members = count, error + walk.goal.ignored_error, 0
    gaps.spare = node.count - walk.goal.min_support
    if count == 0:
        return
    gaps.member_places = take(walk.arena, min(units.size, node.count) + LANES)
    if node.layout == COLUMNS:
        _from_columns(walk, node, keys)
    elif node.layout == UNITS:
        _from_dense(walk, units, keys)
    else:
        _from_sparse(walk, node, keys)
    walk.spent += 20 + (min(units.size, node.count) >> 2) + count * (2 + (gaps.members >> 3))
    if count > 1:
        _keep_minimal(walk)
