"""Making, selecting and merging a node's units."""

from __future__ import annotations

from dpfci.compiled.arena import shrink, take
from dpfci.compiled.hashing import bucket_of
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, as_float, load, low_bits, popcount, splat, store, store_chosen, where
from dpfci.compiled.pointers import Floats, Int64s, as_floats, as_int32s
from dpfci.compiled.words import bit_length
from dpfci.engines.rows.integer_sums import all_sums, write_row
from dpfci.engines.rows.state import (
    PROBABILITY,
    ROW_WORDS,
    SUM_WORDS,
    TALLY,
    RowsNode,
    RowsWalk,
    Units,
    length_of,
    sums_of,
)

_as_units = Units.viewer()
_UNITS_WORDS = Units.WORDS - 1
_TABLE_BITS = 20


@inlined
def new_units(walk: RowsWalk, capacity: int, planes: int, source: Units) -> Units:
    """Allocate units whose sums lie in the same pool as the source's."""
    units, stride = _as_units(take(walk.arena, _UNITS_WORDS)), (capacity + 2 * LANES - 1) & -LANES
    units.places = take(walk.arena, (3 + planes) * stride - 1)
    units.tallies = units.places + stride
    units.lengths = units.places + 2 * stride
    units.lacks = units.places + 3 * stride
    units.planes, units.stride, units.pool, units.merged = planes, stride, source.pool, source.merged
    return units


@inlined
def close_units(units: Units, size: int) -> None:
    """Set the size, and write the padding."""
    units.size = size
    store(units.tallies + size, splat(0))
    store(units.lengths + size, splat(0))
    for plane in range(units.planes):
        store(units.lacks + plane * units.stride + size, splat(-1))


@inlined
def select(walk: RowsWalk, units: Units, chosen: Int64s, size: int) -> Units:
    """Return the `size` units whose bit is set in `chosen`, which has a word for each eight."""
    selection, kept = new_units(walk, size, units.planes, units), 0
    source, stride, target, new_stride = units.places, units.stride, selection.places, selection.stride
    for first in range(0, units.size, LANES):
        bits = chosen[first >> 3]
        for strip in range(4):
            store_chosen(target + strip * new_stride + kept, bits, load(source + strip * stride + first))
        kept += popcount(bits)
    for strip in range(4, 3 + units.planes):
        kept = 0
        for first in range(0, units.size, LANES):
            store_chosen(
                target + strip * new_stride + kept,
                chosen[first >> 3],
                load(source + strip * stride + first),
            )
            kept += popcount(chosen[first >> 3])
    close_units(selection, size)
    walk.spent += units.size * (3 + units.planes) >> 4
    return selection


@inlined
def new_listing(walk: RowsWalk, pool: Int64s, size: int) -> Units:
    """Allocate unmerged units that have `places` and no other strip."""
    rows = _as_units(take(walk.arena, _UNITS_WORDS))
    rows.places, rows.pool, rows.size, rows.merged = take(walk.arena, size), pool, size, 0
    return rows


@routine
def _rows_of_patterns(walk: RowsWalk, node: RowsNode) -> Units:
    """Rebuild the node's rows from the patterns. A mark is -1 for its own items, else 1 + the slot."""
    source, goal, marks, planes = walk.patterns, walk.goal, walk.item_marks + 1, node.units.planes
    rows = new_units(walk, node.count, planes, node.units)
    rows.pool, rows.merged = take(walk.arena, node.count * ROW_WORDS + SUM_WORDS), 0
    top, slots = walk.arena.top, node.slots if planes else 0
    holds, lacks = take(walk.arena, source.count), take(walk.arena, source.count * planes)
    for slot in range(slots):
        marks[goal.codes[node.ranks[slot]]] = slot + 1
    for place in range(node.length):
        marks[node.itemset[place]] = -1
    for pattern in range(source.count):
        own, bits = 0, lacks + pattern * planes
        for plane in range(planes):
            bits[plane] = -1
        for entry in range(source.starts[pattern], source.starts[pattern + 1]):
            mark = marks[source.codes[entry]]
            own += mark < 0
            if mark > 0:
                bits[mark - 1 >> 6] &= ~(1 << (mark - 1 & 63))
        holds[pattern] = own == node.length
    for slot in range(slots):
        marks[goal.codes[node.ranks[slot]]] = 0
    for place in range(node.length):
        marks[node.itemset[place]] = 0

    size = 0
    for row in range(source.rows):
        if holds[source.lists[row]]:
            sums = rows.pool + size * ROW_WORDS
            write_row(goal, source.weights[row], sums)
            rows.places[size], rows.tallies[size], rows.lengths[size] = (
                size * ROW_WORDS,
                sums[TALLY],
                length_of(goal, sums),
            )
            for plane in range(planes):
                rows.lacks[plane * rows.stride + size] = lacks[source.lists[row] * planes + plane]
            size += 1
    close_units(rows, size)
    walk.arena.top = top
    walk.spent += source.starts[source.count] + source.rows + 15 * size
    return rows


@routine
def unmerged(walk: RowsWalk, node: RowsNode) -> Units:
    if node.rows.merged:
        return _rows_of_patterns(walk, node)
    rows, chosen = node.rows, take(walk.arena, node.rows.size >> 3)
    for first in range(0, rows.size, LANES):
        chosen[first >> 3] = (load(rows.lacks + first) & node.row_bits == 0) & low_bits(rows.size - first)
    return select(walk, rows, chosen, node.count)


@routine
def merge(walk: RowsWalk, units: Units, live: int) -> Units:
    """Add up units of one plane that lack the same live items. A hash collision leaves two apart."""
    arena, table_bits = walk.arena, min(bit_length(units.size) + 1, _TABLE_BITS)
    result, table = new_units(walk, units.size, 1, units), take(arena, 1 << table_bits - 1)
    for word in range(0, 1 << table_bits - 1, LANES):
        store(table + word, splat(0))
    buckets, pool, size = as_int32s(table), take(arena, units.size * SUM_WORDS), 0
    lacks, lengths, new_lacks, new_lengths = units.lacks, units.lengths, result.lacks, result.lengths
    old_pool, old_places = units.pool, units.places
    merged = units.merged
    scale = walk.goal.sum_scale
    new_lacks[0] = ~(lacks[0] & live)
    for unit in range(units.size):
        word = lacks[unit] & live
        bucket = bucket_of(word, table_bits)
        known = new_lacks[buckets[bucket]] == word
        place = buckets[bucket] if known else size
        size += not known
        target = pool + place * SUM_WORDS
        buckets[bucket], new_lacks[place] = place, word
        new_lengths[place] = lengths[unit] + (new_lengths[place] & -known)
        low, high = all_sums(old_pool + old_places[unit], merged, scale)
        store(target, low + where(-known, load(target), 0))
        store(target + LANES, high + where(-known, load(target + LANES), 0))
    result.pool, result.merged = shrink(arena, pool, size * SUM_WORDS), 1
    places, tallies = result.places, result.tallies
    for unit in range(size):
        places[unit], tallies[unit] = unit * SUM_WORDS, pool[unit * SUM_WORDS + TALLY]
    close_units(result, size)
    walk.spent += 3 * units.size
    return result


@routine
def row_probabilities(walk: RowsWalk, rows: Units) -> Floats:
    """Return the probability of each of the unmerged units."""
    probabilities, pool, places = as_floats(take(walk.arena, rows.size + LANES)), rows.pool, rows.places
    for row in range(rows.size):
        probabilities[row] = as_float(pool[places[row] + PROBABILITY])
    return probabilities


@inlined
def add_up_units(walk: RowsWalk, units: Units) -> Int64s:
    """Return the sixteen sums of all the units together."""
    sums, low, high, scale = take(walk.arena, SUM_WORDS), splat(0), splat(0), walk.goal.sum_scale
    for unit in range(units.size):
        own = all_sums(sums_of(units, unit), units.merged, scale)
        low, high = low + own[0], high + own[1]
    store(sums, low)
    store(sums + LANES, high)
    walk.spent += units.size * (3 - 2 * units.merged)
    return sums
