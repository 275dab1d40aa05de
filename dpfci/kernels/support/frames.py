"""From rows to columns. Sparse data gets a frame for each branch of the root, of that item's rows alone."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dpfci.jit import inlined, kernel, routine
from dpfci.kernels.arena import take
from dpfci.kernels.lanes import LANES, primitive, splat, store
from dpfci.kernels.memory import Floats, Int32s, as_floats
from dpfci.kernels.support.columns import block_rows, block_words, place, put
from dpfci.kernels.support.state import BY_ITEM, MARGIN, Data, Frame, Work, candidate

_as_data, _as_frame = Data.viewer(), Frame.viewer()
_AHEAD = 8


@primitive
def _prefetch(_: Any, source: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        hints = [ir.IntType(32)(hint) for hint in (0, 3, 1)]  # To read; keep it near; data.
        target = builder.bitcast(values[0], cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [value.type for value in (target, *hints)])
        builder.call(
            cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0"), [target, *hints]
        )

    return types.none(source), lower


@inlined
def _look_ahead(data: Data, rows: Int32s, left: int) -> None:
    """Ask for the rows that come next. They lie far apart, and large data would wait for each."""
    if left > 2 * _AHEAD:
        _prefetch(data.offsets + rows[2 * _AHEAD])
        start, stop = data.offsets[rows[_AHEAD]], data.offsets[rows[_AHEAD] + 1]
        _prefetch(data.items + start)
        _prefetch(data.items + stop)
        if data.sort == BY_ITEM:
            _prefetch(data.item_chances + start)
            _prefetch(data.item_chances + (start + stop) // 2)
            _prefetch(data.item_chances + stop)


@routine
def _fill(data: Data, frame: Frame) -> None:
    """Write the frame's rows into its columns, which start as zeros. Other items fall into column 0."""
    sort, items, chances = data.sort, data.items, data.item_chances
    columns, stride, column_of = frame.columns, frame.stride, frame.column_of
    for local in range(frame.size):
        row = frame.rows[local]
        _look_ahead(data, frame.rows + local, frame.size - local)
        for entry in range(data.offsets[row], data.offsets[row + 1]):
            chance = chances[entry] if sort == BY_ITEM else 1.0
            put(sort, columns + column_of[items[entry]] * stride, local, chance)


@kernel
def fill(data: Any, frame: Any) -> None:
    """`_fill` for the records at two addresses."""
    _fill(_as_data(data), _as_frame(frame))


@routine
def tally(work: Work, rows: Int32s, chances: Floats, size: int) -> int:
    """Sum in `work.tallies` each item's expected support in some rows, given an itemset's chance in each.

    Returns how many items it has listed in `work.touched`. The caller sets their tallies back to 0.
    """
    data, tallies, touched, listed = work.data, work.tallies, work.touched, 0
    sort, items, item_chances = data.sort, data.items, data.item_chances
    for i in range(size):
        _look_ahead(data, rows + i, size - i)
        start, stop, chance = data.offsets[rows[i]], data.offsets[rows[i] + 1], chances[i]
        for entry in range(start, stop):
            touched[listed] = code = items[entry]
            listed += tallies[code] == 0.0
            # The constant keeps a product that underflows from being listed twice.
            tallies[code] += (chance * item_chances[entry] if sort == BY_ITEM else chance) + 1e-300
        work.spent += 10 + 2 * (stop - start)
    return listed


@routine
def _project(work: Work, rank: int) -> int:
    """Choose the rows and columns for a branch of the root: its item, then the later ones frequent with it.

    Returns the number of columns. A later item is in as many rows, so they hold no more than the data does.
    """
    data, frame = work.data, work.frame
    code = data.order[rank]
    start = data.holder_offsets[code]
    frame.size, frame.rows = data.holder_offsets[code + 1] - start, data.holder_rows + start
    for local in range(frame.size):
        if data.sort == BY_ITEM:
            frame.chances[local] = data.holder_chances[start + local]
        else:
            frame.chances[local] = data.row_chances[frame.rows[local]]
    frame.codes[1], width, frame.outside_mean = code, 1, 0.0
    for i in range(tally(work, frame.rows, frame.chances, frame.size)):
        other = work.touched[i]
        mean, work.tallies[other] = work.tallies[other] * (1.0 + MARGIN), 0.0
        if data.ranks[other] > rank and mean >= work.goal.least_mean:
            width += 1
            frame.codes[width] = other
        elif 0 <= data.ranks[other] < rank and mean > frame.outside_mean:
            frame.outside_mean = mean
    return width


@routine
def open_frame(work: Work, branch: int) -> None:
    """Set up the frame, and the root's node with its columns for candidates, for a branch of the root."""
    data, frame, root, sort = work.data, work.frame, work.nodes, work.data.sort
    work.arena.top = work.bottom
    if not frame.whole:
        root.candidate_count = width = _project(work, data.first_rank + branch)
    blocks = (frame.size + block_rows(sort) - 1) // block_rows(sort)
    frame.branch, frame.stride = branch, blocks * block_words(sort)
    if not frame.whole:
        words = (width + 1) * frame.stride
        frame.columns = take(work.arena, words)
        for word in range(0, words, LANES):
            store(frame.columns + word, splat(0))
        for column in range(1, width + 1):
            frame.column_of[frame.codes[column]] = column
        _fill(data, frame)
        for column in range(1, width + 1):
            frame.column_of[frame.codes[column]] = 0
        work.spent += 100 + words // 4

    place(work, root, blocks)
    root.size, root.mean = blocks, frame.size
    for block in range(blocks):
        root.blocks[block] = block
        if sort == BY_ITEM:
            store(as_floats(root.values) + LANES * block, splat(1.0))
        else:
            root.values[block] = -1
    root.candidates = take(work.arena, root.candidate_count)
    for column in range(1, root.candidate_count + 1):
        root.candidates[column - 1] = candidate(data.means[frame.codes[column]], column)
    root.top = work.arena.top
