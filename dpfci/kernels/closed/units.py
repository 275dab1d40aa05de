"""Making, selecting and merging a node's units."""

from __future__ import annotations

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import low_bits, take
from dpfci.kernels.closed.records import LOG, SUM_WORDS, TALLY, Node, Units, Work
from dpfci.kernels.closed.sums import unit_sums
from dpfci.kernels.hashing import slot_of
from dpfci.kernels.lanes import LANES, bit_length, load, popcount, splat, store, store_chosen, where
from dpfci.kernels.memory import Int64s, address, as_int32s, as_int64s

_as_units = Units.viewer()
_UNITS_WORDS = Units.WORDS - 1
_TABLE_BITS = 20


@inlined
def new_units(work: Work, capacity: int, planes: int, merged: int) -> Units:
    units, stride = _as_units(take(work.arena, _UNITS_WORDS)), (capacity + 2 * LANES - 1) & -LANES
    units.sums = take(work.arena, (3 + planes) * stride - 1)
    units.tallies = units.sums + stride
    units.logs = units.sums + 2 * stride
    units.lacks = units.sums + 3 * stride
    units.planes, units.stride, units.merged = planes, stride, merged
    return units


@inlined
def close_units(units: Units, size: int) -> None:
    """Set the size, and write the padding."""
    units.size = size
    store(units.tallies + size, splat(0))
    store(units.logs + size, splat(0))
    for plane in range(units.planes):
        store(units.lacks + plane * units.stride + size, splat(-1))


@inlined
def select(work: Work, units: Units, chosen: Int64s, size: int) -> Units:
    """The `size` units that have their bit set in `chosen`, which has a word for each eight."""
    selection, kept = new_units(work, size, units.planes, units.merged), 0
    source, stride, target, new_stride = units.sums, units.stride, selection.sums, selection.stride
    for first in range(0, units.size, LANES):
        bits = chosen[first >> 3]
        for column in range(4):
            store_chosen(target + column * new_stride + kept, bits, load(source + column * stride + first))
        kept += popcount(bits)
    for column in range(4, 3 + units.planes):
        kept = 0
        for first in range(0, units.size, LANES):
            store_chosen(
                target + column * new_stride + kept,
                chosen[first >> 3],
                load(source + column * stride + first),
            )
            kept += popcount(chosen[first >> 3])
    close_units(selection, size)
    work.spent += units.size * (3 + units.planes) >> 4
    return selection


@routine
def rows_of(work: Work, node: Node) -> Units:
    """The node's units with one row to each, in the database's order."""
    if not node.units.merged:
        return node.units
    rows, chosen = node.rows, take(work.arena, node.rows.size >> 3)
    for first in range(0, rows.size, LANES):
        chosen[first >> 3] = (load(rows.lacks + first) & node.row_bits == 0) & low_bits(rows.size - first)
    return select(work, rows, chosen, node.count)


@routine
def merge(work: Work, units: Units, live: int) -> Units:
    """Add up units of one plane that lack the same live items. A clash in the table leaves two apart."""
    arena, table_bits = work.arena, min(bit_length(units.size) + 1, _TABLE_BITS)
    result, table = new_units(work, units.size, 1, 1), take(arena, 1 << table_bits - 1)
    for word in range(0, 1 << table_bits - 1, LANES):
        store(table + word, splat(0))
    places, sums, size = as_int32s(table), take(arena, units.size * SUM_WORDS), 0
    lacks = units.lacks
    new_lacks = result.lacks
    sources = units.sums
    merged = units.merged
    scale = work.goal.sum_scale
    new_lacks[0] = ~(lacks[0] & live)
    for unit in range(units.size):
        word = lacks[unit] & live
        slot = slot_of(word, table_bits)
        known = new_lacks[places[slot]] == word
        place = places[slot] if known else size
        size += not known
        target = sums + place * SUM_WORDS
        places[slot], new_lacks[place] = place, word
        low, high = unit_sums(as_int64s(sources[unit]), merged, scale)
        store(target, low + where(-known, load(target), 0))
        store(target + LANES, high + where(-known, load(target + LANES), 0))
    addresses, tallies, logs = result.sums, result.tallies, result.logs
    for unit in range(size):
        target = sums + unit * SUM_WORDS
        addresses[unit], tallies[unit], logs[unit] = address(target), target[TALLY], target[LOG]
    close_units(result, size)
    work.spent += 3 * units.size
    arena.top = address(sums + size * SUM_WORDS)
    return result
