"""Items that absorb an itemset: with one of them added, it still reaches a target support.

The target is its own probabilistic support for kind support-closed, and `min_support` for kind maximal.
`needed` is an expected support below which nothing reaches the target.
"""

from __future__ import annotations

import math

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, load, splat, store, total
from dpfci.compiled.pointers import as_floats, as_int32s, is_set
from dpfci.engines.support.blocks import extend, loss, put
from dpfci.engines.support.frequency import reaches
from dpfci.engines.support.projection import TINY, tally_first_rows
from dpfci.engines.support.rows import block_words, list_rows
from dpfci.engines.support.state import (
    BY_ITEM,
    MARGIN,
    SupportNode,
    SupportWalk,
    candidate,
    is_rival_of,
    mean_of,
    slot_in,
)

NOTHING, ABSORBED, ALWAYS = range(3)
"""ALWAYS means that the item absorbs the itemset's supersets too, as one that is certain beside it does."""
_PROBE_BLOCKS = LANES
PROBE_WORDS = (_PROBE_BLOCKS + 1) * LANES


@routine
def try_slot(walk: SupportWalk, node: SupportNode, slot: int, target: int, limit: float) -> int:
    """Try an item, which is no rival, that may take at most `limit` from the node's expected support."""
    lost = loss(walk, node, slot, limit)
    if lost > limit:
        return NOTHING
    if lost <= walk.goal.rejecting_loss:
        return ALWAYS
    if _is_enough(walk, node, node.mean - lost, target):
        return ABSORBED
    if is_set(walk.cancel):
        return NOTHING
    top = walk.arena.top
    extend(walk, node, slot, node + 1)
    walk.arena.top = top
    return ABSORBED if reaches(walk, node + 1, target) else NOTHING


@inlined
def _is_enough(walk: SupportWalk, node: SupportNode, mean: float, target: int) -> bool:
    """Return whether a superset's expected support surely reaches the target. It may be a rounded key's."""
    least = mean * (1.0 - 2e-6) - 2.0 * MARGIN * node.mean
    return least - target >= walk.goal.sure_deviations * math.sqrt(max(mean, 1.0))


@inlined
def allowed_loss(node: SupportNode, needed: float) -> float:
    """Return the expected support that a node can lose and still have what is needed."""
    return max(node.mean * (1.0 + MARGIN) - needed, 0.0)


@routine
def _make_probe(walk: SupportWalk, node: SupportNode, enough: float) -> tuple[int, float]:
    """Pick the heaviest block of a few short runs until they are `enough`. Return their number and mass."""
    run, chances, size, mass = min(node.size // _PROBE_BLOCKS, 8), as_floats(node.values), 0, 0.0
    while size < _PROBE_BLOCKS and mass <= enough:
        heaviest = 0
        for i in range(size * run, (size + 1) * run):
            heaviest = max(heaviest, candidate(total(load(chances + LANES * i)), i))
        walk.probe[size], own = (
            LANES * node.blocks[slot_in(heaviest)],
            load(chances + LANES * slot_in(heaviest)),
        )
        store(as_floats(walk.probe) + LANES * (size + 1), own)
        size, mass = size + 1, mass + total(own)
    return size, mass * (1.0 - MARGIN)


@inlined
def _probed_mean(walk: SupportWalk, slot: int, size: int) -> float:
    """Return the expected support that an item leaves in the probe's blocks."""
    factors, kept = as_floats(walk.projection.vectors + slot * walk.projection.stride), splat(0.0)
    for block in range(size):
        kept += load(as_floats(walk.probe) + LANES * (block + 1)) * load(factors + walk.probe[block])
    return total(kept)


@routine
def try_earlier(walk: SupportWalk, depth: int, node: SupportNode, target: int, limit: float) -> int:
    """Try the items that the path's first `depth` nodes have passed over. With limit 0, find only ALWAYS."""
    found, projection = NOTHING, walk.projection
    probing = walk.data.uncertainty == BY_ITEM and node.size >= 2 * _PROBE_BLOCKS and limit < _PROBE_BLOCKS
    size, probed = _make_probe(walk, node, 2.0 * limit) if probing else (0, 0.0)
    for level in range(depth - 1, -1, -1):
        ancestor = walk.path + level
        for position in range(ancestor.position - 1, -1, -1):
            key = ancestor.candidates[position]
            if mean_of(key) < node.mean - limit:
                if level:
                    break
                continue  # The root's candidates are in the order of their counts.
            walk.spent += 5
            if is_rival_of(walk.data, node, projection.codes[slot_in(key)]):
                continue
            if probing and probed - _probed_mean(walk, slot_in(key), size) > limit:
                continue
            outcome = try_slot(walk, node, slot_in(key), target, limit)
            if outcome == ALWAYS:
                return ALWAYS
            if outcome == ABSORBED:
                found, limit = ABSORBED, 0.0
    if projection.whole or projection.outside_mean < node.mean - limit:
        return found

    # The items before the root's branch have no vectors. A few of the node's rows rule out nearly all.
    touched, mass, _ = tally_first_rows(walk, node, 2.0 * limit + 2.0, TINY)
    for i in range(touched):
        code = walk.touched[i]
        kept, walk.tallies[code] = walk.tallies[code], 0.0
        if (
            mass - kept <= limit + MARGIN * mass
            and found != ALWAYS
            and 0 <= walk.data.ranks[code] < walk.data.first_rank + projection.branch
            and not is_rival_of(walk.data, node, code)
            and _write_scratch_vector(walk, node, code, limit)
        ):
            outcome = try_slot(walk, node, 0, target, limit)
            if outcome != NOTHING:
                found, limit = outcome, 0.0
    return found


@routine
def _write_scratch_vector(walk: SupportWalk, node: SupportNode, code: int, limit: float) -> bool:
    """Put an item into slot 0, for the node's rows. Give up if it takes more than `limit` from the node."""
    data, projection, words = walk.data, walk.projection, block_words(walk.data.uncertainty)
    for i in range(node.size):
        for word in range(words):
            projection.vectors[words * node.blocks[i] + word] = 0
    list_rows(walk, node)
    lost = 0.0
    for i in range(node.rows):
        row, chance = projection.rows[walk.rows[i]], 0.0
        for entry in range(data.offsets[row], data.offsets[row + 1]):
            if data.items[entry] == code:
                chance = data.item_chances[entry] if data.uncertainty == BY_ITEM else 1.0
                put(data.uncertainty, projection.vectors, walk.rows[i], chance)
                break
        walk.spent += 20
        lost += walk.chances[i] * (1.0 - chance)
        if lost > limit:
            return False
    return True


@routine
def any_later(walk: SupportWalk, node: SupportNode, target: int, limit: float) -> bool:
    """Return whether one of the node's own candidates absorbs it."""
    for position in range(node.candidate_count - 1, -1, -1):
        key = node.candidates[position]
        if mean_of(key) < node.mean - limit:
            break
        if _is_enough(walk, node, mean_of(key), target):
            return True
        if try_slot(walk, node, slot_in(key), target, limit) != NOTHING:
            return True
    return False


@routine
def all_later(walk: SupportWalk, node: SupportNode, target: int, needed: float) -> bool:
    """Return whether the node's candidates absorb it all together. If so, the next node is the union."""
    if node.candidate_count < 2 or mean_of(node.candidates[0]) < needed:
        return False
    union = node + 1
    union.itemset, union.length = as_int32s(take(walk.arena, node.length + node.candidate_count >> 1)), 0
    for place in range(node.length + node.candidate_count if walk.data.grouped else 0):
        own = place < node.length
        code = (
            node.itemset[place]
            if own
            else walk.projection.codes[slot_in(node.candidates[place - node.length])]
        )
        if is_rival_of(walk.data, union, code):
            return False
        union.itemset[place], union.length = code, place + 1
    for position in range(node.candidate_count):
        slot = slot_in(node.candidates[position])
        if position:
            limit = allowed_loss(union, needed)
            if loss(walk, union, slot, limit) > limit:
                return False
        extend(walk, union if position else node, slot, union)
    return reaches(walk, union, target)
