"""How often shuffles of the groups, or of an outcome, make an itemset stand out as much as it does.

An itemset's statistic is the greatest of its sides'. The adjusted p-value is the share of permutations in
which any itemset reaches that (Westfall and Young 1993). `differences.py` defines the statistic.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.jit import inlined, kernel
from dpfci.compiled.pointers import pointer
from dpfci.compiled.threads import in_threads, shares
from dpfci.database.arrays import to_arrow
from dpfci.database.lists import Lists
from dpfci.engines.options import TIE
from dpfci.findings.differences import Differences, Floats, Observed
from dpfci.findings.passes import Passes
from dpfci.findings.shuffles import Shuffles
from dpfci.findings.splits import joined, pick
from dpfci.results.headroom import MemoryGuard

_SUMS_AT_ONCE = 1 << 22
_CELLS_AT_ONCE = 1 << 23
_DENSE = 24
"""An itemset goes through a matrix product if this, times its units, reaches the bytes of its row there."""
_FEW_LINES = 4
"""Up to so many sums are each updated in whole vectors. With more, a unit goes straight to its own."""
_CLOSE = 1e-7
"""A statistic this near another counts as reaching it."""


class Tested(NamedTuple):
    """Each array has one entry for each itemset."""

    side: NDArray[np.int64]
    inside: Floats
    elsewhere: Floats
    p_value: Floats
    statistic: Floats


def contrasts(
    batches: Iterable[pa.RecordBatch],
    passes: Passes,
    shuffles: Shuffles,
    alpha: float,
    sides_of: Callable[[pa.RecordBatch], NDArray[np.int64]] | None,
    advance: Callable[[int], Any],
) -> tuple[pa.ListArray | None, Tested, Floats]:
    """Return the itemsets whose adjusted p-value is at most `alpha`, their tests, and those p-values.

    Each is tested on the side where it stands out most, or else on that which `sides_of` gives it.
    """
    maxima = np.full(shuffles.permutations, -np.inf)
    growth, differences = (
        MemoryGuard("lower `alpha`, or mine fewer itemsets"),
        Differences(shuffles.design, passes),
    )
    columns, kept = [], [Tested(np.empty(0, np.int64), *np.empty((4, 0)))]
    most = min(
        max(_SUMS_AT_ONCE // (shuffles.runs[0].stop * (shuffles.design.sides - 1)), 1), differences.most
    )
    for batch in batches:
        itemsets, sides = passes.match(batch["itemset"]), sides_of(batch) if sides_of else None
        for block in passes.blocks(itemsets, most):
            values, observed = differences.of(itemsets.between(block.start, block.stop))
            own = None if sides is None else sides[block]
            tested = _test(values, observed, own, shuffles, differences.is_counting, maxima)
            # The maxima only rise, so an itemset that fails now fails in the end.
            rows = np.flatnonzero(_adjusted(tested.statistic, maxima) <= alpha + TIE)
            columns.append(batch["itemset"].take(to_arrow(rows + block.start)))
            kept.append(pick(tested, rows))
            growth.add(
                2 * (columns[-1].values.indices.nbytes + 44 * len(rows)), "too many itemsets stand out"
            )
            advance(block.stop - block.start)
    tested = joined(kept)
    adjusted = _adjusted(tested.statistic, maxima)
    rows = np.flatnonzero(adjusted <= alpha + TIE)
    lists = pa.concat_arrays(columns).take(to_arrow(rows)) if columns else None
    return lists, pick(tested, rows), adjusted[rows]


def _adjusted(statistics: Floats, maxima: Floats) -> Floats:
    return (1 + len(maxima) - np.searchsorted(np.sort(maxima), statistics - _CLOSE)) / (1 + len(maxima))


def _test(
    values: Lists,
    observed: Observed,
    sides: NDArray[np.int64] | None,
    shuffles: Shuffles,
    is_counting: bool,
    maxima: Floats,
) -> Tested:
    """Test the itemsets, and raise each permutation's greatest statistic in `maxima`."""
    if sides is None:
        sides = (observed.statistic >= observed.statistic.max(axis=1, keepdims=True) - _CLOSE).argmax(axis=1)
    statistic, inside, elsewhere = (own[np.arange(len(sides)), sides] for own in observed[:3])
    reaching, kind = np.zeros(len(sides), np.int64), np.dtype(np.float32 if is_counting else np.float64)
    for run in shuffles.runs:
        sums = _shuffled_sums(values, shuffles, run, kind)
        _count_reaching(sums, observed, statistic, np.empty((2, sums.shape[2])), maxima[run], reaching)
    return Tested(sides, inside, elsewhere, (1 + reaching) / (1 + len(maxima)), statistic)


def _shuffled_sums(values: Lists, shuffles: Shuffles, run: slice, kind: np.dtype) -> Floats:
    """Return each itemset's Σ a·z on each side but the last, in a run of permutations."""
    design, lengths, ends = shuffles.design, np.diff(values.offsets), values.offsets[:-1].copy()
    lines = design.sides - 1
    sums = np.zeros((len(lengths), lines, run.stop - run.start))
    scores = design.scores[None] if len(design.scores) else np.eye(lines, lines + 1)
    common = lengths * _DENSE >= len(design.levels) * kind.itemsize * max(lines / _FEW_LINES, 1)
    dense, sparse = np.flatnonzero(common), np.flatnonzero(~common)
    for first, tile in shuffles.tiles(run):
        add = functools.partial(_add_sparse, values, ends, first, tile, design.scores, sums)
        in_threads(add, [sparse[share] for share in shares(len(sparse), 128, len(sums))])
        if len(dense):
            members = np.empty((len(tile), *sums.shape[1:]), kind)
            _look_up(tile, scores, members)
        for share in shares(len(dense), _CELLS_AT_ONCE, max(_CELLS_AT_ONCE // len(tile), 1)):
            chances = np.zeros((share.stop - share.start, len(tile)), kind)
            _densify(values, ends, first, dense[share], chances)
            sums[dense[share]] += (chances @ members.reshape(len(tile), -1)).reshape(-1, *sums.shape[1:])
    return sums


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
def _count_reaching(
    sums: Floats,
    observed: Observed,
    statistics: Floats,
    scratch: Floats,
    maxima: Floats,
    reaching: NDArray[np.int64],
) -> None:
    """All sides' centred sums add up to 0, which gives the last of them."""
    last, width = sums.shape[1:]
    rest, greatest, most = pointer(scratch[0]), pointer(scratch[1]), pointer(maxima)
    for itemset in range(len(sums)):
        for permutation in range(width):
            rest[permutation], greatest[permutation] = 0.0, -math.inf
        for side in range(last + 1):
            own = pointer(sums[itemset, side]) if side < last else rest
            mean, weight = (
                observed.mean[itemset, side] if side < last else 0.0,
                observed.weight[itemset, side],
            )
            for permutation in range(width):
                value = own[permutation] - mean
                greatest[permutation] = _higher(greatest[permutation], value * weight)
                rest[permutation] -= value
        count = 0
        for permutation in range(width):
            count += greatest[permutation] >= statistics[itemset] - _CLOSE
            most[permutation] = _higher(most[permutation], greatest[permutation])
        reaching[itemset] += count


@inlined
def _higher(one: float, other: float) -> float:
    return one if one > other else other
