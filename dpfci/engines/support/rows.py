"""A node's rows one by one, and the records that they are versions of.

A *place* in a node is `i << 6 | lane`: the row in that lane, or bit, of its i-th block.
"""

from __future__ import annotations

from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, as_bits, as_float, load
from dpfci.compiled.pointers import Int64s, as_floats
from dpfci.compiled.words import lowest_bit
from dpfci.engines.support.state import BY_ITEM, SupportNode, SupportWalk


@inlined
def block_rows(uncertainty: int) -> int:
    return LANES if uncertainty == BY_ITEM else 64


@inlined
def block_words(uncertainty: int) -> int:
    return LANES if uncertainty == BY_ITEM else 1


@inlined
def rows_in(walk: SupportWalk, node: SupportNode, i: int) -> int:
    """Return a bit for each row of the node's i-th block that may hold its itemset."""
    if walk.data.uncertainty == BY_ITEM:
        return load(as_floats(node.values) + LANES * i) > 0.0
    return node.values[i]


@inlined
def row_at(walk: SupportWalk, node: SupportNode, place: int) -> int:
    """Return the projection's row at a place of the node."""
    return block_rows(walk.data.uncertainty) * node.blocks[place >> 6] + (place & 63)


@inlined
def chance_at(walk: SupportWalk, node: SupportNode, place: int) -> float:
    """Return the probability that the row at a place is true and holds the node's itemset."""
    if walk.data.uncertainty == BY_ITEM:
        return as_floats(node.values)[LANES * (place >> 6) + (place & 63)]
    return walk.projection.chances[row_at(walk, node, place)]


@inlined
def record_of(walk: SupportWalk, row: int) -> int:
    """Return a number for the record of a projection's row. It rises with the row."""
    return walk.projection.records[row] if walk.data.versioned else row


@inlined
def list_versions(walk: SupportWalk, node: SupportNode, place: int, places: Int64s) -> int:
    """Write the places of the node's rows that are of the same record as the one given, and count them."""
    places[0] = place
    if not walk.data.versioned:
        return 1
    records, shift = walk.projection.records, 3 if walk.data.uncertainty == BY_ITEM else 6
    row, i, listed = row_at(walk, node, place), place >> 6, 0
    record = records[row]
    while row and records[row - 1] == record:
        row -= 1
    while i and node.blocks[i - 1] >= row >> shift:
        i -= 1
    while row < walk.projection.size and records[row] == record:
        i += i + 1 < node.size and node.blocks[i] < row >> shift
        lane = row - (row >> shift << shift)
        places[listed] = i << 6 | lane
        listed += (node.blocks[i] == row >> shift) & rows_in(walk, node, i) >> lane
        row += 1
    return listed


@routine
def list_rows(walk: SupportWalk, node: SupportNode) -> None:
    """List a node's rows of the projection in `walk.rows`, and its probability in each in `walk.chances`."""
    rows, chances, listed = walk.rows, walk.chances, 0
    for i in range(node.size):
        if walk.data.uncertainty == BY_ITEM:
            for lane in range(LANES):
                rows[listed] = LANES * node.blocks[i] + lane
                chances[listed] = chance = as_floats(node.values)[LANES * i + lane]
                listed += chance > 0.0
        else:
            word, first = node.values[i], 64 * node.blocks[i]
            while word:
                rows[listed] = row = first + lowest_bit(word)
                chances[listed] = walk.projection.chances[row]
                listed += 1
                word &= word - 1
    walk.spent += 10 + 2 * listed


@routine
def list_records(walk: SupportWalk, node: SupportNode) -> int:
    """Do `list_rows` with one row for each record, which gets its rows' summed chance. Return how many."""
    list_rows(walk, node)
    if not walk.data.versioned:
        return node.rows
    rows, chances, records, listed, last, chance = (
        walk.rows,
        walk.chances,
        walk.projection.records,
        -1,
        -1,
        0.0,
    )
    for at in range(node.rows):
        row = rows[at]
        fresh, last = records[row] != last, records[row]
        listed, chance = listed + fresh, chances[at] + as_float(as_bits(chance) & fresh - 1)
        rows[listed], chances[listed] = row, min(chance, 1.0)
    walk.spent += 2 * node.rows
    return listed + 1
