"""The gaps of a node that can change its probability, as bitsets.

An itemset is closed in a world when every item's gap has a row in that world.
"""

from __future__ import annotations

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import low_bits, sorted_keys, take
from dpfci.kernels.closed.records import Node, Units, Work
from dpfci.kernels.elementary import exp
from dpfci.kernels.lanes import LANES, load, lowest_bit, popcount, store_chosen
from dpfci.kernels.memory import Int64s

REJECTED = -1
_SLOT = 0xFFFFFFFF
"""A key holds a gap's LOG, to _KEY_BITS binary places, above its item's slot."""
_KEY_BITS = 24


@routine
def list_gaps(work: Work, node: Node) -> tuple[Int64s, int]:
    """The keys of the gaps that can be empty, likeliest first, and how many; or REJECTED by a single gap."""
    goal = work.goal
    logs = node.gap_logs
    keys = take(work.arena, node.slots)
    listed = 0
    least = work.goal.ignored_log
    for plane in range(node.units.planes if node.masked else (node.slots + 63) >> 6):
        items = node.live[plane]
        while items:
            slot, items = 64 * plane + lowest_bit(items), items & items - 1
            keys[listed] = logs[slot] >> goal.log_bits - _KEY_BITS << 32 | slot
            least, listed = min(least, logs[slot]), listed + (logs[slot] < goal.ignored_log)
    if listed and least + node.count <= goal.rejecting_log:
        return keys, REJECTED
    return (sorted_keys(work.arena, keys, listed) if listed > 1 else keys), listed


@inlined
def _lay_out(work: Work, members: int) -> None:
    gaps = work.gaps
    gaps.members = members
    gaps.words = (members + 63) >> 6
    gaps.stride = (gaps.count + 2 * LANES - 1) & -LANES
    gaps.bits = take(work.arena, gaps.words * gaps.stride - 1)


@inlined
def _from_masks(work: Work, units: Units, keys: Int64s) -> None:
    gaps, items, members = work.gaps, take(work.arena, units.planes), 0
    for plane in range(units.planes):
        items[plane] = 0
    for gap in range(gaps.count):
        items[(keys[gap] & _SLOT) >> 6] |= 1 << (keys[gap] & 63)
    stride = units.stride
    lacks = take(work.arena, units.planes * stride)
    for first in range(0, units.size, LANES):
        lacked = load(units.lacks + first) & items[0]
        for plane in range(1, units.planes):
            lacked |= load(units.lacks + plane * stride + first) & items[plane]
        chosen = ~(lacked == 0) & low_bits(units.size - first)
        store_chosen(gaps.member_sums + members, chosen, load(units.sums + first))
        for plane in range(units.planes):
            store_chosen(lacks + plane * stride + members, chosen, load(units.lacks + plane * stride + first))
        members += popcount(chosen)
    _lay_out(work, members)
    for word in range(gaps.words):
        size, target = min(64, members - 64 * word), gaps.bits + word * gaps.stride
        for gap in range(gaps.count):
            source = lacks + ((keys[gap] & _SLOT) >> 6) * stride + 64 * word
            bit = 1 << (keys[gap] & 63)
            holds = 0
            for first in range(0, size, LANES):
                holds |= (load(source + first) & bit == 0) << first
            target[gap] = ~holds & (2 << size - 1) - 1


@routine
def _from_lists(work: Work, node: Node, keys: Int64s) -> None:
    gaps, places, members = work.gaps, take(work.arena, node.count), 0
    for row in range(node.count):
        places[row] = 0
    for gap in range(gaps.count):
        slot = keys[gap] & _SLOT
        for holder in range(node.holder_starts[slot], node.holder_starts[slot + 1]):
            places[node.holders[holder]] += 1
    for row in range(node.count):
        member = places[row] < gaps.count
        gaps.member_sums[members], places[row] = node.units.sums[row], members if member else -1
        members += member
    _lay_out(work, members)
    for gap in range(gaps.count):
        slot, bits = keys[gap] & _SLOT, gaps.bits + gap
        for word in range(gaps.words):
            bits[word * gaps.stride] = (2 << min(64, members - 64 * word) - 1) - 1
        for holder in range(node.holder_starts[slot], node.holder_starts[slot + 1]):
            place = places[node.holders[holder]]
            if place >= 0:
                bits[(place >> 6) * gaps.stride] ^= 1 << (place & 63)


@inlined
def _keep_minimal(work: Work) -> None:
    """Drop the gaps that hold an earlier one: they are empty only when that one is too."""
    gaps, kept = work.gaps, 0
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
        work.spent += 8 + kept * words
    gaps.count = kept


@routine
def collect_gaps(work: Work, node: Node, units: Units, keys: Int64s, listed: int, tolerance: float) -> None:
    """Fill `work.gaps` over the given units of the node, less gaps that come to a tenth of the tolerance."""
    gaps, count, error = work.gaps, listed, 0.0
    while count:
        chance = exp(-(keys[count - 1] >> 32) / (1 << _KEY_BITS)) * 1.001
        if error + chance > 0.1 * tolerance:
            break
        count, error = count - 1, error + chance
    gaps.count, gaps.error, gaps.members = count, error + work.goal.ignored_error, 0
    gaps.spare = node.count - work.goal.min_support
    if count == 0:
        return
    gaps.member_sums = take(work.arena, units.size + LANES)
    if node.masked:
        _from_masks(work, units, keys)
    else:
        _from_lists(work, node, keys)
    work.spent += 20 + (units.size >> 2) + count * (2 + (gaps.members >> 3))
    if count > 1:
        _keep_minimal(work)
