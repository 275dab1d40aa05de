"""The rows of an itemset, as blocks of a projection, and what adding an item does to them.

These are the inner loops. Each has a form for item probabilities, on lanes, and one for whole rows, on bits.
A node lists only the blocks in which its itemset may occur, so it shrinks on the way down:

    node      blocks  0     2     5           item b    block 0     block 2     block 5
              values  0110  1000  0011                  0100        0111        0011
    with b    blocks  0     5
              values  0100  0011
"""

from __future__ import annotations

import math
from typing import Any

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, lane, load, popcount, splat, store, total, up_1, up_2, up_4, where
from dpfci.compiled.pointers import Floats, Int64s, address, as_floats, as_int32s
from dpfci.compiled.words import lowest_bit
from dpfci.engines.support.rows import block_words, list_records, list_versions, record_of, row_at
from dpfci.engines.support.state import BY_ITEM, BY_ROW, CERTAIN, SUMMED, SupportNode, SupportWalk
from dpfci.engines.support.sum_table import extend_in_table, table_loss
from dpfci.engines.tails import float_sums
from dpfci.engines.thresholds import EXACT


@inlined
def allocate_blocks(walk: SupportWalk, node: SupportNode, blocks: int) -> None:
    words = (blocks + 1) * block_words(walk.data.uncertainty)
    memory = take(walk.arena, float_sums.WORDS + words + blocks // 2)
    node.sums, node.values = as_floats(memory), memory + float_sums.WORDS
    node.blocks, node.order = as_int32s(node.values + words), float_sums.ORDER


@inlined
def put(uncertainty: int, vector: Int64s, row: int, chance: float) -> None:
    if uncertainty == BY_ITEM:
        as_floats(vector)[row] = chance
    else:
        vector[row >> 6] |= 1 << (row & 63)


@inlined
def loss(walk: SupportWalk, node: SupportNode, slot: int, limit: float) -> float:
    """Return the expected support that a slot's item takes from a node, or any value above `limit`.

    It is 0 only if the item is certain wherever the node's itemset may occur.
    """
    others = walk.projection.vectors + slot * walk.projection.stride
    if walk.data.uncertainty == BY_ITEM:
        return _lost_chances(walk, node, as_floats(others), limit)
    if walk.data.uncertainty == SUMMED:
        return table_loss(walk, node, walk.projection.codes[slot], limit)
    return _lost_rows(walk, node, others, limit)


@inlined
def lost_in(node: SupportNode, factors: Floats, i: int) -> Any:
    return load(as_floats(node.values) + LANES * i) * (1.0 - load(factors + LANES * node.blocks[i]))


@routine
def _lost_chances(walk: SupportWalk, node: SupportNode, factors: Floats, limit: float) -> float:
    size, start = node.size, 0
    lost = total(lost_in(node, factors, size - 1)) if size & 1 else 0.0
    while start < size & -2 and lost <= limit:
        stop, even, odd = min(start + min(2 * start + 8, 32), size & -2), splat(0.0), splat(0.0)
        for i in range(start, stop, 2):
            even, odd = even + lost_in(node, factors, i), odd + lost_in(node, factors, i + 1)
        lost, start = lost + total(even + odd), stop
    walk.spent += 5 + start
    return lost


@inlined
def _count_lost(node: SupportNode, others: Int64s, most: int) -> int:
    """Count the node's rows that lack an item, but stop once past `most`."""
    blocks, words, lost, start = node.blocks, node.values, 0, 0
    while start < node.size and lost <= most:
        for i in range(start, min(start + 16, node.size)):
            lost += popcount(words[i] & ~others[blocks[i]])
        start += 16
    return lost


@routine
def _lost_rows(walk: SupportWalk, node: SupportNode, others: Int64s, limit: float) -> float:
    """Return `loss` for whole rows. A cheap count first tells which side has fewer rows to add up."""
    size, blocks, words, chances = node.size, node.blocks, node.values, walk.projection.chances
    certain, spare = walk.data.uncertainty == CERTAIN, int(min(node.rows - node.mean + limit, node.rows))
    rows = _count_lost(node, others, spare) if certain or 4.0 * limit > node.mean else 0
    walk.spent += 5 + size // 2
    if certain or rows > spare:
        return math.inf if rows > spare else float(rows)
    keeping, found, crowded = 2 * rows > node.rows, 0.0, node.rows > 16 * size
    for i in range(size):
        word, own = words[i] & (others[blocks[i]] ^ keeping - 1), chances + 64 * blocks[i]
        if crowded and word:
            lanes = where(word, load(own), 0.0)
            for bit in range(LANES, 64, LANES):
                lanes += where(word >> bit, load(own + bit), 0.0)
            found, word = found + total(lanes), 0
        while word:
            found, word = found + own[lowest_bit(word)], word & word - 1
        if found > limit and not keeping:
            break
    walk.spent += 3 * i
    return max(node.mean - found, 1e-300) if keeping else found


@routine
def _multiply(walk: SupportWalk, parent: SupportNode, others: Int64s, node: SupportNode) -> None:
    """Do `extend` for item probabilities."""
    size, blocks, chances, factors = parent.size, parent.blocks, as_floats(parent.values), as_floats(others)
    kept_blocks, kept_chances, kept, count = node.blocks, as_floats(node.values), 0, 0
    float_sums.clear(node)
    for start in range(0, size, float_sums.BATCH):
        terms = splat(0.0), splat(0.0), splat(0.0)
        for i in range(start, min(start + float_sums.BATCH, size)):
            kept_blocks[kept] = block = blocks[i]
            p = load(chances + LANES * i) * load(factors + LANES * block)
            store(kept_chances + LANES * kept, p)
            terms, rows = float_sums.with_first(terms, p), popcount(p > 0.0)
            kept, count = kept + (rows > 0), count + rows
        float_sums.add_first(node, terms)
    node.order = 1
    node.size, node.rows, node.count = kept, count, count
    if walk.data.versioned:
        _sum_by_record(walk, node)


@routine
def complete_sums(walk: SupportWalk, node: SupportNode) -> None:
    """Give a node all its sums. `_multiply` takes only the first three, which settle most questions."""
    if node.order < float_sums.ORDER:
        float_sums.clear(node)
        float_sums.add_listed(walk, node, as_floats(node.values), LANES * node.size, 1.0)
        node.order = float_sums.ORDER


@routine
def _add_records(walk: SupportWalk, node: SupportNode, chances: Floats, count: int, sign: float) -> None:
    """Do `add_listed`, or only add to the mean if the model needs no more."""
    if walk.goal.model == EXACT:
        float_sums.add_listed(walk, node, chances, count, sign)
    else:
        float_sums.add_to_mean(node, chances, count, sign)
        walk.spent += count // 4


@routine
def _sum_by_record(walk: SupportWalk, node: SupportNode) -> None:
    """Count and sum records, from blocks of 8 versions. A running sum leaves each in its last lane."""
    chances, blocks, records = as_floats(node.values), node.blocks, walk.projection.records
    count, carried = 0, 0.0  # `carried` is the start of a record that goes on in the next block.
    for i in range(node.size):
        joins, p = walk.projection.joins[blocks[i]], load(chances + LANES * i) + where(1, carried, 0.0)
        one = joins & 0xFE
        two = one & one << 1
        p += where(one, up_1(p), 0.0)
        p += where(two, up_2(p), 0.0)
        p += where(two & two << 2, up_4(p), 0.0)
        ends, carried = ~joins >> 1 | 0x80, 0.0
        if (
            joins >> LANES
            and i + 1 < node.size
            and records[LANES * blocks[i + 1]] == records[LANES * blocks[i] + LANES]
        ):
            ends, carried = ends & 0x7F, lane(p, LANES - 1)
        p = where(ends, where(p > 1.0, 1.0, p), 0.0)
        store(walk.new_chances + LANES * i, p)
        count += popcount(p > 0.0)
    float_sums.clear(node)
    _add_records(walk, node, walk.new_chances, LANES * node.size, 1.0)
    node.count, node.order = count, float_sums.ORDER


@routine
def _intersect(walk: SupportWalk, parent: SupportNode, others: Int64s, node: SupportNode) -> None:
    """Do `extend` for whole rows. If few are lost, the sums are the parent's less those rows."""
    size, blocks, words = parent.size, parent.blocks, parent.values
    kept_blocks, kept_words = node.blocks, node.values
    uncertain, lost_chances, row_chances = (
        walk.data.uncertainty == BY_ROW,
        walk.chances,
        walk.projection.chances,
    )
    # The root has no sums.
    lost, spare = 0, parent.count // 2 if uncertain and address(parent) != address(walk.path) else -1
    left, most_listed = 0, spare
    if walk.data.versioned:
        spare, most_listed = spare // 4, -1
        few = _count_lost(parent, others, parent.rows // 8) <= parent.rows // 8
        lost, left = _changed_records(walk, parent, others, spare) if few else (spare + 1, 0)
    kept = count = 0
    for i in range(size):
        kept_blocks[kept] = block = blocks[i]
        word, gone = words[i] & others[block], words[i] & ~others[block]
        kept_words[kept] = word
        kept, count = kept + (word != 0), count + popcount(word)
        while gone and lost <= most_listed:
            lost_chances[lost] = row_chances[64 * block + lowest_bit(gone)]
            lost, gone = lost + 1, gone & (gone - 1)
    node.size, node.rows, node.count = kept, count, parent.count - lost + left if uncertain else count
    if not uncertain:
        node.sums[0] = count
        return
    if lost <= spare:
        float_sums.copy(parent, node)
        _add_records(walk, node, lost_chances, lost, -1.0)
        if left:
            _add_records(walk, node, walk.new_chances, left, 1.0)
    if lost > spare or node.slack > 2e-12 * node.sums[0]:
        _sum_afresh(walk, node)


@routine
def _changed_records(walk: SupportWalk, node: SupportNode, others: Int64s, most: int) -> tuple[int, int]:
    """Count the records that lose a row to an item, stopping past `most`, and those that still keep one.

    Their chances before go into `walk.chances`, and those that are left into `walk.new_chances`.
    """
    changed, left, last, places = 0, 0, -1, walk.places
    for i in range(node.size):
        gone = node.values[i] & ~others[node.blocks[i]]
        while gone and changed <= most:
            place, gone = i << 6 | lowest_bit(gone), gone & (gone - 1)
            record = record_of(walk, row_at(walk, node, place))
            if record == last:
                continue
            before, after, last = 0.0, 0.0, record
            for version in range(list_versions(walk, node, place, places)):
                row = row_at(walk, node, places[version])
                before += walk.projection.chances[row]
                after += walk.projection.chances[row] * (others[row >> 6] >> (row & 63) & 1)
            walk.chances[changed], walk.new_chances[left] = min(before, 1.0), min(after, 1.0)
            changed, left = changed + 1, left + (after > 0.0)
    walk.spent += 10 * changed
    return changed, left


@routine
def _sum_afresh(walk: SupportWalk, node: SupportNode) -> None:
    node.count = list_records(walk, node)
    float_sums.clear(node)
    _add_records(walk, node, walk.chances, node.count, 1.0)


@routine
def extend(walk: SupportWalk, parent: SupportNode, slot: int, node: SupportNode) -> None:
    """Make `node` the rows of `parent` with a slot's item added. The two may be the same node."""
    if walk.data.uncertainty == SUMMED:
        extend_in_table(walk, parent, walk.projection.codes[slot], node)
        return
    if address(node) != address(parent):
        allocate_blocks(walk, node, parent.size)
    walk.convolved = 0
    walk.spent += 30 + 2 * parent.size
    others = walk.projection.vectors + slot * walk.projection.stride
    if walk.data.uncertainty == BY_ITEM:
        _multiply(walk, parent, others, node)
    else:
        _intersect(walk, parent, others, node)
    # Rounding must not lift an itemset above its parent, or a floor could prune an answer.
    node.mean = min(node.sums[0], parent.mean)
