"""The gaps of a node that can change its probability, as bitsets.

An itemset is closed in a world when every item's gap has a row in that world.
"""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.elementary import above_exp
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, load, low_bits, popcount
from dpfci.compiled.pointers import Int64s
from dpfci.compiled.sorting import sorted_keys
from dpfci.compiled.words import lowest_bit
from dpfci.engines.rows.column_nodes import gather_bits
from dpfci.engines.rows.state import (
    COLUMNS,
    ROW_WORDS,
    UNITS,
    RowsNode,
    RowsWalk,
    Units,
    far_tally,
    least_mass,
    planes_of,
    rejects,
)
from dpfci.engines.rows.units import select

REJECTED = -1
_SLOT = 0xFFFFFFFF
"""A key holds a gap's length above its item's slot."""


@inlined
def list_gaps(walk: RowsWalk, node: RowsNode) -> tuple[Int64s, int]:
    """The keys of the gaps that can be empty, likeliest first, and how many; or REJECTED by a single gap."""
    goal, keys, listed, rejected = walk.goal, take(walk.arena, node.slots), 0, False
    far = far_tally(goal, goal.ignored_length)
    for plane in range(planes_of(node) if goal.ignored_length else 0):
        items = node.short[plane]
        while items:
            slot, items = 64 * plane + lowest_bit(items), items & items - 1
            length, near = node.gap_lengths[slot], least_mass(goal, node.tally - node.tallies[slot]) < far
            keys[listed], rejected = length << 32 | slot, rejected | rejects(goal, node, slot)
            listed += near
    if rejected:
        return keys, REJECTED
    return (sorted_keys(walk.arena, keys, listed) if listed else keys), listed


@inlined
def _lay_out(walk: RowsWalk, members: int) -> None:
    gaps = walk.gaps
    gaps.members, gaps.words, gaps.stride = members, (members + 63) >> 6, (gaps.count + 2 * LANES) & -LANES
    gaps.bits, gaps.used = take(walk.arena, (gaps.words + 1) * gaps.stride - 1), take(walk.arena, gaps.words)


@routine
def _dense_members(walk: RowsWalk, units: Units, keys: Int64s) -> Units:
    gaps, items, chosen = walk.gaps, take(walk.arena, units.planes), take(walk.arena, units.size >> 3)
    for plane in range(units.planes):
        items[plane] = 0
    for gap in range(gaps.count):
        items[(keys[gap] & _SLOT) >> 6] |= 1 << (keys[gap] & 63)
    members = 0
    for first in range(0, units.size, LANES):
        lacked = load(units.lacks + first) & items[0]
        for plane in range(1, units.planes):
            lacked |= load(units.lacks + plane * units.stride + first) & items[plane]
        chosen[first >> 3] = bits = ~(lacked == 0) & low_bits(units.size - first)
        members += popcount(bits)
    return select(walk, units, chosen, members)


@inlined
def _from_dense(walk: RowsWalk, members: Units, keys: Int64s, words: int) -> None:
    gaps = walk.gaps
    gaps.member_places = members.places
    _lay_out(walk, members.size)
    for word in range(words):
        size, target = min(64, members.size - 64 * word), gaps.bits + word * gaps.stride
        for gap in range(gaps.count):
            source = members.lacks + ((keys[gap] & _SLOT) >> 6) * members.stride + 64 * word
            bit, holds = 1 << (keys[gap] & 63), 0
            for first in range(0, size, LANES):
                holds |= (load(source + first) & bit == 0) << first
            target[gap] = ~holds & (2 << size - 1) - 1


@routine
def _column_members(walk: RowsWalk, node: RowsNode, keys: Int64s) -> Int64s:
    """Their mask."""
    gaps, bits, words, members = walk.gaps, node.columns.bits, node.columns.words, 0
    lacked, places = take(walk.arena, words), take(walk.arena, node.count)
    for word in range(words):
        held = -1
        for gap in range(gaps.count):
            held &= bits[(keys[gap] & _SLOT) * words + word]
        lacked[word] = rows = node.row_mask[word] & ~held
        while rows:
            places[members] = (64 * word + lowest_bit(rows)) * ROW_WORDS
            members, rows = members + 1, rows & rows - 1
    gaps.member_places, gaps.members = places, members
    return lacked


@inlined
def _from_columns(walk: RowsWalk, node: RowsNode, keys: Int64s, members: Int64s, words: int) -> None:
    gaps, bits = walk.gaps, node.columns.bits
    _lay_out(walk, gaps.members)
    for gap in range(gaps.count):
        gather_bits(bits + (keys[gap] & _SLOT) * words, members, words, gaps.bits + gap, gaps.stride, -1)


@routine
def _from_sparse(walk: RowsWalk, node: RowsNode, keys: Int64s) -> None:
    gaps, places, members = walk.gaps, take(walk.arena, node.count), 0
    gaps.member_places = take(walk.arena, node.count)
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
def _keep_minimal(walk: RowsWalk, words: int) -> None:
    """Drop the gaps that hold an earlier one: they are empty only when that one is too."""
    gaps, kept = walk.gaps, 0
    bits, stride, used = gaps.bits, gaps.stride, gaps.used
    for word in range(words):
        used[word] = bits[word * stride + stride - 1] = 0
    for first in range(0, gaps.count, LANES):
        larger, size = 0, min(LANES, gaps.count - first)
        for other in range(kept + size - 1):
            # First the gaps kept so far, and then this block's own, each against the lanes after it.
            place = other if other < kept else first + other - kept
            beyond = bits[place] & (load(bits + first) ^ -1)
            for word in range(1, words):
                beyond |= bits[word * stride + place] & (load(bits + word * stride + first) ^ -1)
            larger |= (beyond == 0) & -1 << max(other - kept + 1, 0)
        for gap in range(size):
            minimal = ~larger >> gap & 1
            for word in range(words):
                bits[word * stride + kept] = own = bits[word * stride + first + gap]
                used[word] |= own & -minimal
            kept += minimal
        walk.spent += 8 + kept * words
    gaps.count = kept


@routine
def collect_gaps(
    walk: RowsWalk, node: RowsNode, units: Units, keys: Int64s, listed: int, tolerance: float, loosely: bool
) -> None:
    """Fill `walk.gaps` over the given units of the node, less gaps that come to a tenth of the tolerance.

    `loosely` lets all units be members, if they fit in a word.
    """
    gaps, count, error = walk.gaps, listed, 0.0
    while count:
        chance = above_exp(-(keys[count - 1] >> 32) * walk.goal.step)
        if error + chance > 0.1 * tolerance:
            break
        count, error = count - 1, error + chance
    gaps.count, gaps.error, gaps.members = count, error + walk.goal.ignored_error, 0
    gaps.spare = node.count - walk.goal.min_support
    if count == 0:
        return
    loosely &= units.size <= 64 if node.layout == UNITS else node.count <= 64
    if node.layout == COLUMNS:
        gaps.member_places, gaps.members = units.places, node.count
        members = node.row_mask if loosely else _column_members(walk, node, keys)
        if node.columns.words == 1:
            _from_columns(walk, node, keys, members, 1)
        else:
            _from_columns(walk, node, keys, members, node.columns.words)
    elif node.layout != UNITS:
        _from_sparse(walk, node, keys)
    elif loosely:
        _from_dense(walk, units, keys, 1)
    else:
        units = _dense_members(walk, units, keys)
        _from_dense(walk, units, keys, (units.size + 63) >> 6)
    walk.spent += 20 + (min(units.size, node.count) >> 2) + count * (2 + (gaps.members >> 3))
    if gaps.words == 1:
        _keep_minimal(walk, 1)
    else:
        _keep_minimal(walk, gaps.words)
