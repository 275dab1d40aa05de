"""The gaps of a node that can change its probability, as bitsets.

An itemset is closed in a world when every item's gap has a row in that world.
"""

from __future__ import annotations

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import sort, take
from dpfci.kernels.closed.records import Node, Work
from dpfci.kernels.elementary import exp
from dpfci.kernels.lanes import LANES, bit_length, load, lowest_bit, popcount, splat, store
from dpfci.kernels.memory import Int64s

REJECTED = -1
_ITEM = 0xFFFFFFFF
"""A key holds a gap's LOG, coarsely, above its item."""
_KEY_BITS = 24


@routine
def list_gaps(work: Work, node: Node, keys: Int64s) -> int:
    """Write the keys of the gaps that can be empty, in order, and return how many; or REJECTED by one gap."""
    goal, logs, listed, least = work.goal, node.gap_logs, 0, work.goal.ignored_log
    for first in range(0, 64 if node.masked else node.live, 64):
        near = 0
        for at in range(0, bit_length(node.live_bits) if node.masked else min(64, node.live - first), LANES):
            near |= (splat(goal.ignored_log) > load(logs + first + at)) << at
        if node.masked:
            near &= node.live_bits
        elif node.live - first < 64:
            near &= (1 << node.live - first) - 1
        while near:
            item = first + lowest_bit(near)
            keys[listed] = logs[item] >> goal.log_bits - _KEY_BITS << 32 | item
            least, listed, near = min(least, logs[item]), listed + 1, near & near - 1
    if listed and least + node.count <= goal.rejecting_log:
        return REJECTED
    sort(keys, listed)
    return listed


@inlined
def _from_masks(work: Work, node: Node, keys: Int64s) -> None:
    gaps, items, members = work.gaps, 0, 0
    for gap in range(gaps.count):
        items |= 1 << (keys[gap] & _ITEM)
    lacks, units, node_lacks, node_units = (
        take(work.arena, node.size + LANES),
        gaps.member_units,
        node.lacks,
        node.units,
    )
    for unit in range(node.size):
        lacks[members], units[members] = node_lacks[unit], node_units[unit]
        members += node_lacks[unit] & items != 0
    store(lacks + members, splat(0))
    words = (members + 63) >> 6
    gaps.members, gaps.words, gaps.bits = members, words, take(work.arena, gaps.count * words)
    for gap in range(gaps.count):
        item = keys[gap] & _ITEM
        for word in range(words):
            bits = 0
            for at in range(0, min(64, members - 64 * word), LANES):
                bits |= ((load(lacks + 64 * word + at) >> item) & 1 > 0) << at
            gaps.bits[gap * words + word] = bits


@routine
def _from_lists(work: Work, node: Node, keys: Int64s) -> None:
    gaps, places, members = work.gaps, take(work.arena, node.size), 0
    for row in range(node.size):
        places[row] = 0
    for gap in range(gaps.count):
        item = keys[gap] & _ITEM
        for holder in range(node.holder_starts[item], node.holder_starts[item + 1]):
            places[node.holders[holder]] += 1
    for row in range(node.size):
        member = places[row] < gaps.count
        gaps.member_units[members], places[row] = node.units[row], members if member else -1
        members += member
    words = (members + 63) >> 6
    gaps.members, gaps.words, gaps.bits = members, words, take(work.arena, gaps.count * words)
    for gap in range(gaps.count):
        item, bits = keys[gap] & _ITEM, gaps.bits + gap * words
        for word in range(words):
            bits[word] = -1 if members - 64 * word >= 64 else (1 << members - 64 * word) - 1
        for holder in range(node.holder_starts[item], node.holder_starts[item + 1]):
            place = places[node.holders[holder]]
            if place >= 0:
                bits[place >> 6] ^= 1 << (place & 63)


@inlined
def outside(bits: Int64s, other: Int64s, words: int) -> int:
    """How many members of one bitset the other lacks."""
    count = popcount(bits[0] & ~other[0])
    word = 1
    while word < words:
        count += popcount(bits[word] & ~other[word])
        word += 1
    return count


@routine
def collect_gaps(work: Work, node: Node, keys: Int64s, listed: int, tolerance: float) -> None:
    """Fill `work.gaps`, without the gaps that hold another, or that add up to a tenth of the tolerance."""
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
    gaps.member_units = take(work.arena, node.size)
    if node.masked:
        _from_masks(work, node, keys)
    else:
        _from_lists(work, node, keys)

    bits, words, kept = gaps.bits, gaps.words, 1
    for gap in range(1, count):
        minimal = True
        for other in range(kept):
            minimal &= outside(bits + other * words, bits + gap * words, words) != 0
        for word in range(words):
            bits[kept * words + word] = bits[gap * words + word]
        kept += minimal
    gaps.count = kept
    work.spent += 20 + node.size + count * (kept * words + (gaps.members >> 2))
