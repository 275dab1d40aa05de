"""The gaps of a node that can change its probability, as bitsets.

An itemset is closed in a world when every item's gap has a row in that world.
"""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.elementary import above_exp
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, load
from dpfci.compiled.pointers import Int64s
from dpfci.compiled.sorting import sorted_keys
from dpfci.compiled.words import lowest_bit
from dpfci.engines.rows.layouts import write_gaps
from dpfci.engines.rows.state import (
    RowsNode,
    RowsWalk,
    Units,
    far_tally,
    least_mass,
    planes_of,
    rejects,
)

REJECTED = -1


@inlined
def list_gaps(walk: RowsWalk, node: RowsNode) -> tuple[Int64s, int]:
    """Return the keys of the gaps that can be empty, likeliest first, and their number or REJECTED."""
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
def _drop_supersets(walk: RowsWalk, words: int) -> None:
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
    units = write_gaps(walk, node, units, keys, loosely)
    walk.spent += 20 + (min(units.size, node.count) >> 2) + count * (2 + (gaps.members >> 3))
    if gaps.words == 1:
        _drop_supersets(walk, 1)
    else:
        _drop_supersets(walk, gaps.words)
