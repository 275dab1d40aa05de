"""What one block of the data adds to a contrast. It works out its own records' values, and returns only sums.

The probabilities are scaled to whole numbers whose sums a float holds exactly. So no order of additions, in
a matrix product on any threads or processor, can change a bit. Their squares and products are too large for
that, and are added in a fixed order.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.elementary import nearest
from dpfci.compiled.jit import kernel
from dpfci.compiled.pointers import pointer
from dpfci.compiled.threads import in_threads, shares
from dpfci.database.arrays import offsets_of
from dpfci.database.lists import Lists
from dpfci.database.plain import PlainDatabase
from dpfci.findings.association import Floats, quotient
from dpfci.findings.design import LEFT_OUT, Cells, Design
from dpfci.findings.itemsets import Itemsets
from dpfci.findings.knowledge import knowing_records
from dpfci.findings.passes import Passes
from dpfci.findings.shuffles import ShufflePiece, Tile
from dpfci.findings.walk import Ranking, holdings

TOTAL, SQUARES, CUBES = -3, -2, -1
"""A tally has each line's weighted sum of some values, and then these three sums of the values themselves."""
_VALUES_AT_ONCE, _CELLS_AT_ONCE = 1 << 24, 1 << 23
_DENSE = 24
"""An itemset goes through a matrix product if this, times its units, reaches the bytes of its row there."""
_FEW_LINES = 4
"""Up to so many sums are each updated in whole vectors. With more, a unit goes straight to its own."""


class TallyRequest(NamedTuple):
    itemsets: Itemsets
    patterns: list[tuple[int, ...]]
    """A *pattern* lists the columns with unknown cells that a record must know, to know an itemset."""
    pattern_of: NDArray[np.intp]
    scale: float
    """The probabilities are multiplied by this. It is 1 if every value is 0 or 1."""
    leaders: int
    """So many of the first itemsets are multiplied by every itemset."""
    means: Floats | None = None
    """Each itemset has its mean in each stratum here. With None, a block takes those of its own records."""


class Tallies(NamedTuple):
    """All of these add up over the pieces. The first five have a row for each itemset."""

    by_stratum: Floats
    by_class: Floats
    shuffled: Floats
    """This is Σ a·z on each side but the last, in each permutation of a run."""
    products: Floats
    spanning_values: Floats
    counts: Floats
    """This tallies the records that know each pattern. The last two also have a row for each pattern."""
    moments: Floats
    spanning_known: Floats

    def means(self, pattern_of: NDArray[np.intp], rows: slice) -> Floats:
        return np.rint(quotient(self.by_stratum[rows, :, TOTAL], self.counts[pattern_of[rows], :, TOTAL]))


def block_sums(part: PlainDatabase, by_count: Ranking, request: TallyRequest, piece: ShufflePiece) -> Tallies:
    """Return a block's sums. With no permutations and no leaders, they serve only to give the means."""
    design, units, sums = piece.design, len(piece.design.levels), _zeros(request, piece)
    columns, compared = sorted(set().union(*request.patterns)), design.unit_of != LEFT_OUT
    knowing = dict(zip(columns, knowing_records(part, columns), strict=True))
    in_order = not design.has_blocks and np.array_equal(design.unit_of, np.arange(len(part)))

    def known_to(pattern: int) -> Any:
        return np.logical_and.reduce([compared, *map(knowing.__getitem__, request.patterns[pattern])])

    def values_of(rows: slice) -> Lists:
        held = holdings(part, by_count, request.itemsets.between(rows.start, rows.stop))
        patterns, own = np.unique(request.pattern_of[rows], return_inverse=True)
        known, lengths = np.array(list(map(known_to, patterns))), np.diff(held.offsets)
        _scale_to_integers(held.chances, request.scale)
        if columns:
            held.chances[:] *= known[own.repeat(lengths), held.numbers]
        sums.by_stratum[rows] = _tallied(held, design.records, design.lines)
        if (in_order and known.all()) or not (piece.run.stop or request.leaders):
            return held
        means = sums.means(request.pattern_of, rows) if request.means is None else request.means[rows]
        # An unknown record gets the mean. Blocks differ in size, so there every record then loses the mean.
        moved, shifts = (known, -means) if design.has_blocks else (compared & ~known, means)
        records = Lists(offsets_of(moved.sum(axis=1)), np.nonzero(moved)[1].astype(np.int32), np.empty(0))
        room = np.full_like(lengths, units) if design.has_blocks else lengths + np.diff(records.offsets)[own]
        values, totals = Lists.sized(offsets_of(room)), np.zeros(units + piece.spanning)
        _by_unit(held, records, own, shifts, design, in_order, totals, values, sums.spanning_values[rows])
        return values

    for pattern in range(len(request.patterns)):
        records = np.flatnonzero(known_to(pattern)).astype(np.int32)
        every = Lists(offsets_of([len(records)]), records, np.ones(len(records)))
        sums.counts[pattern] = _tallied(every, design.records, design.lines)[0]
        sizes = np.bincount(design.unit_of[records], minlength=units + piece.spanning).astype(np.float64)
        sums.moments[pattern], sums.spanning_known[pattern] = moments(design, sizes[:units]), sizes[units:]
    leading = np.zeros((request.leaders, units))
    if request.leaders:
        values = values_of(slice(0, request.leaders))
        _densify(values, values.offsets[:-1].copy(), 0, np.arange(request.leaders), leading)
    leading, filled = leading.T.copy(), len(part) if columns else units * design.has_blocks
    for rows in Passes(part).blocks(request.itemsets, max(_VALUES_AT_ONCE // max(filled, 1), 1)):
        values = values_of(rows)
        is_tallied = in_order and not (columns or len(design.scores))  # The units' tally is the records'.
        sums.by_class[rows] = (
            sums.by_stratum[rows] if is_tallied else _tallied(values, design.units, design.lines)
        )
        _multiply(values, leading, request, piece, sums.shuffled[rows], sums.products[rows])
    return sums


def add_spanning(sums: Tallies, request: TallyRequest, piece: ShufflePiece) -> None:
    """Add the piece of the spanning units to the sums of all the blocks, which complete their values."""
    design, (itemsets, units) = piece.design, sums.spanning_values.shape
    numbers = np.tile(np.arange(units, dtype=np.int32), itemsets)
    values = Lists(np.arange(itemsets + 1) * units, numbers, sums.spanning_values.ravel())
    sums.by_class[:] += _tallied(values, design.units, design.lines)
    sums.moments[:] += [moments(design, known) for known in sums.spanning_known]
    leading = sums.spanning_values[: request.leaders].T.copy()
    _multiply(values, leading, request, piece, sums.shuffled, sums.products)


def moments(design: Design, known: Floats) -> Floats:
    """Return the sums of w, w·z, w·z², w·z³ and w·`known` by class and line, for each way to weigh units.

    Each unit has so many `known` records, and w is in proportion to the variance of its value. How that of a
    block grows with its size is not known, so blocks have three ways.
    """
    classes, lines, z, count = design.units
    ways = (known, np.minimum(known, 1), known * known) if design.has_blocks else (known,)
    cells, factors = classes * np.int64(design.lines) + lines, (1, z, z * z, z * z * z, known)
    sums = [np.bincount(cells, way * factor, count * design.lines) for factor in factors for way in ways]
    return np.array(sums, np.float64).reshape(len(factors), len(ways), count, design.lines)


def _zeros(request: TallyRequest, piece: ShufflePiece) -> Tallies:
    design, spanning = piece.design, (piece.spanning,)
    strata, classes = ((cells.count, design.lines + 3) for cells in (design.records, design.units))
    shuffled = design.sides - 1, piece.run.stop - piece.run.start
    by_itemset = strata, classes, shuffled, (request.leaders,), spanning
    by_pattern = strata, (5, 3 if design.has_blocks else 1, design.units.count, design.lines), spanning
    return Tallies(
        *(np.zeros((request.itemsets.size, *shape)) for shape in by_itemset),
        *(np.zeros((len(request.patterns), *shape)) for shape in by_pattern),
    )


def _tallied(lists: Lists, cells: Cells, lines: int) -> Floats:
    sums = np.zeros((len(lists.offsets) - 1, cells.count, lines + 3))
    _tally(lists, cells, sums)
    return sums


def _multiply(
    values: Lists, leading: Floats, request: TallyRequest, piece: ShufflePiece, sums: Floats, products: Floats
) -> None:
    """Add the values times the shuffles to `sums`, and the values times the `leading` ones to `products`."""
    if request.leaders:
        _add_products(values, leading, products)
    kind = np.dtype(np.float32 if request.scale == 1 else np.float64)
    for strip, tiles in piece.strips():
        own = np.ascontiguousarray(sums[..., strip])
        _add_shuffled(values, piece.design, tiles, kind, own)
        sums[..., strip] = own


def _add_shuffled(values: Lists, design: Design, tiles: list[Tile], kind: np.dtype, sums: Floats) -> None:
    """Add each itemset's Σ a·z on each side but the last, in a strip of permutations."""
    lengths, ends, lines = np.diff(values.offsets), values.offsets[:-1].copy(), design.sides - 1
    scores = design.scores[None] if len(design.scores) else np.eye(lines, lines + 1)
    common = lengths * _DENSE >= len(design.levels) * kind.itemsize * max(lines / _FEW_LINES, 1)
    dense, sparse = np.flatnonzero(common), np.flatnonzero(~common)
    for first, tile in tiles:
        add = functools.partial(_add_sparse, values, ends, first, tile, design.scores, sums)
        in_threads(add, [sparse[share] for share in shares(len(sparse), 128, len(sums))])
        if len(dense):
            members = np.empty((len(tile), *sums.shape[1:]), kind)
            _look_up(tile, scores, members)
        for share in shares(len(dense), _CELLS_AT_ONCE, max(_CELLS_AT_ONCE // len(tile), 1)):
            chances = np.zeros((share.stop - share.start, len(tile)), kind)
            _densify(values, ends, first, dense[share], chances)
            sums[dense[share]] += (chances @ members.reshape(len(tile), -1)).reshape(-1, *sums.shape[1:])


@kernel
def _look_up(tile: NDArray[np.uint8], scores: Floats, members: NDArray[Any]) -> None:
    for unit in range(len(tile)):
        for line in range(len(scores)):
            levels, score, own = pointer(tile[unit]), pointer(scores[line]), pointer(members[unit, line])
            for permutation in range(tile.shape[1]):
                own[permutation] = score[levels[permutation]]


@kernel
def _add_sparse(
    values: Lists,
    ends: NDArray[np.int64],
    first: int,
    tile: NDArray[np.uint8],
    scores: Floats,
    sums: Floats,
    itemsets: NDArray[np.int64],
) -> None:
    """Add a tile's units to the sums. `ends` has each itemset's next entry."""
    lines, width = sums.shape[1:]
    for itemset in itemsets:
        entry, own = ends[itemset], pointer(sums[itemset])
        while entry < values.offsets[itemset + 1] and values.numbers[entry] < first + len(tile):
            levels, value = pointer(tile[values.numbers[entry] - first]), values.chances[entry]
            if len(scores):
                for permutation in range(width):
                    own[permutation] += value * scores[levels[permutation]]
            elif lines <= _FEW_LINES:
                for line in range(lines):
                    for permutation in range(width):
                        own[line * width + permutation] += value if levels[permutation] == line else 0.0
            else:
                for permutation in range(width):
                    level = int(levels[permutation])
                    own[min(level, lines - 1) * width + permutation] += value * (level < lines)
            entry += 1
        ends[itemset] = entry


@kernel
def _densify(
    held: Lists, ends: NDArray[np.int64], first: int, itemsets: NDArray[np.int64], chances: NDArray[Any]
) -> None:
    records, values, stop = pointer(held.numbers), pointer(held.chances), first + chances.shape[1]
    for row in range(len(itemsets)):
        entry, end, line = ends[itemsets[row]], held.offsets[itemsets[row] + 1], pointer(chances[row])
        while entry < end and records[entry] < stop:
            line[records[entry] - first] = values[entry]
            entry += 1
        ends[itemsets[row]] = entry


@kernel
def _add_products(values: Lists, leading: Floats, products: Floats) -> None:
    for itemset in range(len(products)):
        own = pointer(products[itemset])
        for entry in range(values.offsets[itemset], values.offsets[itemset + 1]):
            if values.numbers[entry] < len(leading):
                others, value = pointer(leading[values.numbers[entry]]), values.chances[entry]
                for leader in range(leading.shape[1]):
                    own[leader] += value * others[leader]


@kernel
def _scale_to_integers(chances: Floats, scale: float) -> None:
    for entry in range(len(chances)):
        chances[entry] = nearest(chances[entry] * scale)


@kernel
def _tally(lists: Lists, cells: Cells, sums: Floats) -> None:
    for itemset in range(len(sums)):
        for entry in range(lists.offsets[itemset], lists.offsets[itemset + 1]):
            place, value = np.uint32(lists.numbers[entry]), lists.chances[entry]
            if place < len(cells.strata) and cells.strata[place] != LEFT_OUT:
                own = sums[itemset, np.uint32(cells.strata[place])]
                own[np.uint32(cells.lines[place])] += value * cells.weights[place]
                own[TOTAL] += value
                own[SQUARES] += value * value
                own[CUBES] += value * value * value


@kernel
def _by_unit(
    held: Lists,
    moved: Lists,
    pattern_of: NDArray[np.intp],
    shifts: Floats,
    design: Design,
    in_order: bool,
    totals: Floats,
    values: Lists,
    spanning: Floats,
) -> None:
    """Add up each itemset's values by unit. The `moved` records of its pattern get their stratum's shift.

    A list that has room to spare ends in numbers past all units. `in_order` says that each record is the
    unit of its own number.
    """
    unit_of, strata, units = design.unit_of, design.records.strata, len(design.levels)
    for itemset in range(len(shifts)):
        first, last = moved.offsets[pattern_of[itemset]], moved.offsets[pattern_of[itemset] + 1]
        end = values.offsets[itemset]
        if in_order and first == last:
            for entry in range(held.offsets[itemset], held.offsets[itemset + 1]):
                values.numbers[end], values.chances[end] = held.numbers[entry], held.chances[entry]
                end += 1
            continue
        for entry in range(held.offsets[itemset], held.offsets[itemset + 1]):
            if unit_of[held.numbers[entry]] != LEFT_OUT:
                totals[unit_of[held.numbers[entry]]] += held.chances[entry]
        for entry in range(first, last):
            totals[unit_of[moved.numbers[entry]]] += shifts[itemset, strata[moved.numbers[entry]]]
        for unit in range(units):
            if totals[unit] != 0.0:
                values.numbers[end], values.chances[end] = unit, totals[unit]
                totals[unit], end = 0.0, end + 1
        for entry in range(end, values.offsets[itemset + 1]):
            values.numbers[entry], values.chances[entry] = units, 0.0
        for unit in range(units, len(totals)):
            spanning[itemset, unit - units], totals[unit] = totals[unit], 0.0
