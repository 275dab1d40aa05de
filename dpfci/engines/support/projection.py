"""From rows to vectors. In sparse data each branch of the root gets a projection of its item's rows."""

from __future__ import annotations

from typing import Any

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.lanes import LANES, load, splat, store
from dpfci.compiled.pointers import Floats, Int32s, as_floats, pointer, prefetch
from dpfci.compiled.words import lowest_bit
from dpfci.engines.support.blocks import allocate_blocks, put
from dpfci.engines.support.rows import block_rows, block_words, chance_at, row_at, rows_in
from dpfci.engines.support.state import (
    BY_ITEM,
    MARGIN,
    Projection,
    SupportData,
    SupportNode,
    SupportWalk,
    candidate,
)

_as_data, _as_projection = SupportData.viewer(), Projection.viewer()
_AHEAD, TINY = 8, 1e-300


@inlined
def _look_ahead(data: SupportData, rows: Int32s, left: int) -> None:
    """Prefetch the rows that come next. They lie far apart, and large data would wait for each."""
    if left > 2 * _AHEAD:
        prefetch(data.offsets + rows[2 * _AHEAD])
        start, stop = data.offsets[rows[_AHEAD]], data.offsets[rows[_AHEAD] + 1]
        prefetch(data.items + start)
        prefetch(data.items + stop)
        if data.uncertainty == BY_ITEM:
            prefetch(data.item_chances + start)
            prefetch(data.item_chances + (start + stop) // 2)
            prefetch(data.item_chances + stop)


@routine
def _fill(data: SupportData, projection: Projection) -> None:
    """Write the projection's rows into its vectors, which start as zeros. Other items fall into slot 0."""
    uncertainty, items, chances = data.uncertainty, data.items, data.item_chances
    vectors, stride, slots = projection.vectors, projection.stride, projection.slots
    for local in range(projection.size):
        row = projection.rows[local]
        _look_ahead(data, projection.rows + local, projection.size - local)
        for entry in range(data.offsets[row], data.offsets[row + 1]):
            chance = chances[entry] if uncertainty == BY_ITEM else 1.0
            put(uncertainty, vectors + slots[items[entry]] * stride, local, chance)


@kernel
def fill(data: Any, projection: Any) -> None:
    """Run `_fill` on records that Python holds."""
    _fill(_as_data(pointer(data)), _as_projection(pointer(projection)))


@routine
def tally(walk: SupportWalk, rows: Int32s, chances: Floats, size: int, per_row: float) -> int:
    """Sum in `walk.tallies` each item's expected support in some rows, given an itemset's chance in each.

    Each row also adds `per_row`, which must be above 0, so that a product that underflows is listed once.
    Returns how many items it has listed in `walk.touched`. The caller sets their tallies back to 0.
    """
    data, tallies, touched, listed = walk.data, walk.tallies, walk.touched, 0
    uncertainty, items, item_chances = data.uncertainty, data.items, data.item_chances
    for i in range(size):
        _look_ahead(data, rows + i, size - i)
        start, stop, chance = data.offsets[rows[i]], data.offsets[rows[i] + 1], chances[i]
        for entry in range(start, stop):
            touched[listed] = code = items[entry]
            listed += tallies[code] == 0.0
            tallies[code] += (chance * item_chances[entry] if uncertainty == BY_ITEM else chance) + per_row
        walk.spent += 10 + 2 * (stop - start)
    return listed


@routine
def tally_first_rows(
    walk: SupportWalk, node: SupportNode, enough: float, per_row: float
) -> tuple[int, float, int]:
    """Run `tally` on a node's rows until their chances pass `enough`. Also give their sum and number."""
    rows, mass = 0, 0.0
    for i in range(node.size):
        left = rows_in(walk, node, i)
        while left and mass <= enough:
            place, left = i << 6 | lowest_bit(left), left & left - 1
            walk.rows[rows], walk.chances[rows] = (
                walk.projection.rows[row_at(walk, node, place)],
                chance_at(walk, node, place),
            )
            rows, mass = rows + 1, mass + walk.chances[rows]
        if mass > enough:
            break
    return tally(walk, walk.rows, walk.chances, rows, per_row), mass, rows


@routine
def _project(walk: SupportWalk, rank: int) -> int:
    """Choose the rows and vectors for a branch of the root: its item, then the later ones frequent with it.

    Returns the number of vectors. A later item is in as many rows, so they hold no more than the data does.
    """
    data, projection = walk.data, walk.projection
    code = data.order[rank]
    start = data.holder_offsets[code]
    projection.size, projection.rows = data.holder_offsets[code + 1] - start, data.holder_rows + start
    for local in range(projection.size):
        walk.chances[local] = projection.chances[local] = data.row_chances[projection.rows[local]]
        if data.uncertainty == BY_ITEM:
            walk.chances[local] *= data.holder_chances[start + local]
        if data.versioned:
            projection.records[local] = data.records[projection.rows[local]]
    projection.codes[1], width, projection.outside_mean = code, 1, 0.0
    for i in range(tally(walk, projection.rows, walk.chances, projection.size, TINY)):
        other = walk.touched[i]
        mean, walk.tallies[other] = walk.tallies[other] * (1.0 + MARGIN), 0.0
        if data.ranks[other] > rank and mean >= walk.goal.least_mean:
            width += 1
            projection.codes[width] = other
        elif 0 <= data.ranks[other] < rank and mean > projection.outside_mean:
            projection.outside_mean = mean
    return width


@routine
def _mark_joins(walk: SupportWalk, blocks: int) -> None:
    projection, records = walk.projection, walk.projection.records
    projection.joins = take(walk.arena, blocks)
    for block in range(blocks):
        joins = 0
        for row in range(max(LANES * block, 1), min(LANES * (block + 1) + 1, projection.size)):
            joins |= (records[row] == records[row - 1]) << row - LANES * block
        projection.joins[block] = joins


@routine
def open_projection(walk: SupportWalk, branch: int) -> None:
    """Set up the projection for a branch of the root, and make its slots the root's candidates."""
    data, projection, root, uncertainty = walk.data, walk.projection, walk.path, walk.data.uncertainty
    walk.arena.top = 0
    if not projection.whole:
        root.candidate_count = width = _project(walk, data.first_rank + branch)
    blocks = (projection.size + block_rows(uncertainty) - 1) // block_rows(uncertainty)
    projection.branch, projection.stride = branch, blocks * block_words(uncertainty)
    if not projection.whole:
        words = (width + 1) * projection.stride
        projection.vectors = take(walk.arena, words)
        for word in range(0, words, LANES):
            store(projection.vectors + word, splat(0))
        for slot in range(1, width + 1):
            projection.slots[projection.codes[slot]] = slot
        _fill(data, projection)
        for slot in range(1, width + 1):
            projection.slots[projection.codes[slot]] = 0
        walk.spent += 100 + words // 4

    if data.versioned and uncertainty == BY_ITEM:
        _mark_joins(walk, blocks)
    allocate_blocks(walk, root, blocks)
    root.size, root.mean = blocks, projection.size
    for block in range(blocks):
        root.blocks[block] = block
        if uncertainty == BY_ITEM:
            store(as_floats(root.values) + LANES * block, load(projection.chances + LANES * block))
        else:
            root.values[block] = -1
    root.candidates = take(walk.arena, root.candidate_count)
    for slot in range(1, root.candidate_count + 1):
        root.candidates[slot - 1] = candidate(data.means[projection.codes[slot]], slot)
    root.top = walk.arena.top
