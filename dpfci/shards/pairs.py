"""Which items matter in each other's rows, and each item's rows with those alone.

One pass adds up every pair. Where the pairs outnumber the table's cells, some share a cell: its sum is then
too high for each, which only keeps an item that could have gone.

    rows        a b c    a b    a c d          pairs that reach 2    ab  ac
    for item a  a b c    a b    a c            for item b            a b    a b
"""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.jit import inlined, kernel
from dpfci.database.arrays import offsets_of, read_only
from dpfci.database.excerpt import Excerpt
from dpfci.database.lists import Lists
from dpfci.database.packed import Packed, narrowed
from dpfci.engines.protocol import PairRule

MOST_CELLS, NO_ITEM = 1 << 22, -1
_SCATTERING_STRIDE = 2_654_435_761


class Grid(NamedTuple):
    """The mapping from a pair of items to its cell in the table of sums."""

    slots: NDArray[np.int32]
    """By code, a number for each relevant item, or -1."""
    stride: int
    mask: int

    @classmethod
    def of(cls, relevant: NDArray[np.bool_]) -> Grid:
        count = int(np.count_nonzero(relevant))
        cells = min(1 << (count * count).bit_length(), MOST_CELLS)
        slots = np.where(relevant, np.cumsum(relevant) - 1, -1).astype(np.int32)
        return cls(slots, count if count * count < cells else _SCATTERING_STRIDE, cells - 1)


class PairSums(NamedTuple):
    cells: NDArray[np.float64]
    reach: NDArray[np.int64]
    """By code, the entries in the item's rows."""

    @classmethod
    def total(cls, *parts: PairSums) -> PairSums:
        return cls(*(functools.reduce(np.add, arrays) for arrays in zip(*parts, strict=True)))


class BranchRows(NamedTuple):
    """The rows of some branches, end to end. The i-th branch starts at `rows[i]`, and at `entries[i]`."""

    packed: Packed
    rows: NDArray[np.int64]
    entries: NDArray[np.int64]

    @classmethod
    def single(cls, packed: Packed) -> BranchRows:
        """Wrap the rows of one branch. Only these may have patterns, since they are never sliced."""
        return cls(packed, offsets_of([packed.rows]), offsets_of([packed.entries]))

    @classmethod
    def joined(cls, *pieces: BranchRows) -> BranchRows:
        """Return the rows that several parts have for the same branches."""
        packed = Packed.joined([own.of_branch(at) for at in range(len(pieces[0].rows) - 1) for own in pieces])
        _, rows, entries = zip(*pieces, strict=True)
        return cls(packed, np.sum(rows, axis=0), np.sum(entries, axis=0))

    def between(self, start: int, stop: int) -> BranchRows:
        """Return a copy of some of the branches. A view would keep all the others in memory."""
        rows, entries = self.rows[start : stop + 1], self.entries[start : stop + 1]
        packed = self.packed.between(slice(*rows[[0, -1]]), slice(*entries[[0, -1]]))
        return BranchRows(copy.deepcopy(packed), rows - rows[0], entries - entries[0])

    def of_branch(self, at: int) -> Packed:
        if len(self.rows) == 2:
            return self.packed
        return self.packed.between(slice(*self.rows[at : at + 2]), slice(*self.entries[at : at + 2]))


def pair_sums(rows: Excerpt, grid: Grid, rule: PairRule) -> PairSums:
    """Add up each pair of items. The rows must hold only relevant items."""
    cells = np.zeros(grid.mask + 1)
    if rule.least:
        _add_pairs(
            rows.lists,
            read_only(rows.weights),
            _read_only(grid),
            rule.per_chance,
            rule.per_row,
            cells,
        )
    return PairSums(cells, _sizes(rows, len(grid.slots))[1])


def route_rows(
    rows: Excerpt, grid: Grid, live: NDArray[np.bool_], items: NDArray[np.int32], cuts: Sequence[int]
) -> list[BranchRows]:
    """Return each item's rows, for each run of `items` between two cuts. Rows hold only relevant items."""
    counts, reach = (sizes[items] for sizes in _sizes(rows, len(grid.slots) + 1))  # The last is for NO_ITEM.
    places = np.full(len(grid.slots) + 1, -1, np.int32)
    places[items] = np.arange(len(items))
    row_starts, entry_starts = offsets_of(counts), offsets_of(reach + 1)
    room = int(entry_starts[-1])
    buffers = _Buffers(
        row_starts.copy(),
        entry_starts.copy(),
        np.empty(row_starts[-1], np.int32),
        np.empty(row_starts[-1], np.int32),
        np.empty(room, np.uint16 if len(grid.slots) <= 1 << 16 else np.uint32),
        np.empty(0 if rows.chances is None else room),
    )
    _route(rows.lists, _read_only(grid), read_only(live), places, buffers)
    spans = [
        slice(*span) for span in zip(entry_starts[:-1].tolist(), buffers.entry_ends.tolist(), strict=False)
    ]
    certain = bool((rows.weights == 1).all())

    def branch_rows(first: int, last: int) -> BranchRows:
        own = slice(row_starts[first], row_starts[last])
        starts = row_starts[first : last + 1] - row_starts[first]
        numbers, follows = buffers.numbers[own], None
        if rows.records is not None:
            follows = np.diff(rows.records.take(numbers), prepend=-1) == 0
            follows[starts[starts < len(numbers)]] = False
        packed = Packed(
            narrowed(buffers.lengths[own]),
            np.concatenate([buffers.items[span] for span in spans[first:last]]),
            None
            if rows.chances is None
            else np.concatenate([buffers.chances[span] for span in spans[first:last]]),
            None if certain else rows.weights.take(numbers),
            follows,
        )
        return BranchRows(packed, starts, offsets_of([span.stop - span.start for span in spans[first:last]]))

    return list(itertools.starmap(branch_rows, itertools.pairwise(cuts)))


class _Buffers(NamedTuple):
    """The output of `_route`. Each branch has room for its whole rows and one more entry. Ends advance."""

    row_ends: NDArray[np.int64]
    entry_ends: NDArray[np.int64]
    numbers: NDArray[np.int32]
    lengths: NDArray[np.int32]
    items: NDArray[Any]
    chances: NDArray[np.float64]


def _read_only(grid: Grid) -> Grid:
    """Make a grid read-only. After travelling it may be either, and numba would compile for both."""
    return grid._replace(slots=read_only(grid.slots))


def _sizes(rows: Excerpt, labels: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    counts, reach = np.zeros(labels, np.int64), np.zeros(labels, np.int64)
    _add_sizes(rows.lists, counts, reach)
    return counts, reach


@kernel
def _add_sizes(rows: Lists, counts: Any, reach: Any) -> None:
    for row in range(len(rows.offsets) - 1):
        start, stop = rows.offsets[row], rows.offsets[row + 1]
        for entry in range(np.uint64(start), np.uint64(stop)):
            counts[np.uint32(rows.numbers[entry])] += 1
            reach[np.uint32(rows.numbers[entry])] += stop - start


@inlined
def _cell(slot: int, other: int, stride: int, mask: int) -> Any:
    return np.uint64((min(slot, other) * stride + max(slot, other)) & mask)


@kernel
def _add_pairs(rows: Lists, weights: Any, grid: Grid, per_chance: float, per_row: float, cells: Any) -> None:
    (offsets, items, chances), (slots, stride, mask) = rows, grid
    for row in range(len(weights)):
        start = np.uint64(offsets[row])
        for entry in range(start, np.uint64(offsets[row + 1])):
            slot, weight = slots[np.uint32(items[entry])], per_chance * weights[row]
            weight *= chances[entry] if len(chances) else 1.0
            for other in range(start, entry):
                both = weight * chances[other] if len(chances) else weight
                cells[_cell(slot, slots[np.uint32(items[other])], stride, mask)] += both + per_row


@kernel
def _route(rows: Lists, grid: Grid, live: Any, places: Any, buffers: _Buffers) -> None:
    (offsets, items, chances), (slots, stride, mask) = rows, grid
    for row in range(len(offsets) - 1):
        start, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        for entry in range(start, stop):
            place, slot = places[np.uint32(items[entry])], slots[np.uint32(items[entry])]
            if place < 0:
                continue
            first = end = np.uint64(buffers.entry_ends[place])
            for other in range(start, stop):
                buffers.items[end] = item = items[other]
                if len(chances):
                    buffers.chances[end] = chances[other]
                end += np.uint64(live[_cell(slot, slots[np.uint32(item)], stride, mask)] | (other == entry))
            at = np.uint64(buffers.row_ends[place])
            buffers.numbers[at], buffers.lengths[at] = row, end - first
            buffers.row_ends[place], buffers.entry_ends[place] = at + np.uint64(1), end
