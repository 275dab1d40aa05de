"""How far each itemset sets a group of records apart, against permutations of the groups.

With a for the probability that a record holds the itemset, a group's *statistic* is its mean of a less that
of the rest, in standard deviations of that difference over all permutations. An itemset's is the greatest of
its groups'. The adjusted p-value is the share of permutations in which any itemset reaches that (Westfall and
Young 1993).

The probabilities are scaled to whole numbers whose total a float holds exactly. So no order of additions, in
a matrix product on any threads or processor, can change a bit.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.elementary import nearest
from dpfci.compiled.jit import inlined, kernel
from dpfci.compiled.pointers import pointer
from dpfci.database.arrays import to_arrow
from dpfci.database.lists import Lists
from dpfci.engines.options import TIE
from dpfci.findings.itemsets import Itemsets
from dpfci.findings.passes import Passes
from dpfci.findings.shuffles import Shuffles
from dpfci.findings.splits import joined, pick
from dpfci.findings.threads import in_threads, shares
from dpfci.results.headroom import MemoryGuard

_SUMS_AT_ONCE = 1 << 22
_CELLS_AT_ONCE = 1 << 23
_DENSE = 24
"""An itemset goes through a matrix product if this, times its records, reaches the bytes of its row there."""
_CLOSE = 1e-7
"""A statistic this near another counts as reaching it."""
ANY_GROUP = -1


class Tested(NamedTuple):
    """Each array has one entry for each itemset."""

    group: NDArray[np.int64]
    share: NDArray[np.float64]
    share_elsewhere: NDArray[np.float64]
    p_value: NDArray[np.float64]
    statistic: NDArray[np.float64]


def contrasts(
    batches: Iterable[pa.RecordBatch],
    passes: Passes,
    shuffles: Shuffles,
    alpha: float,
    groups_of: Callable[[pa.RecordBatch], NDArray[np.int64]] | None,
    advance: Callable[[int], Any],
) -> tuple[pa.ListArray | None, Tested, NDArray[np.float64]]:
    """Return the itemsets whose adjusted p-value is at most `alpha`, their tests, and those p-values.

    Each is tested in the group where it stands out most, or else in that which `groups_of` gives it.
    """
    maxima, growth = np.full(shuffles.width, -np.inf), MemoryGuard("lower `alpha`, or mine fewer itemsets")
    columns, kept = [], [Tested(np.empty(0, np.int64), *np.empty((4, 0)))]
    most = max(_SUMS_AT_ONCE // (shuffles.width * (len(shuffles.sizes) - 1)), 1)
    for batch in batches:
        itemsets = passes.match(batch["itemset"])
        groups = np.full(len(batch), ANY_GROUP) if groups_of is None else groups_of(batch)
        for block in passes.blocks(itemsets, most):
            tested = _test(itemsets.between(block.start, block.stop), groups[block], passes, shuffles, maxima)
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


def _adjusted(statistics: NDArray[np.float64], maxima: NDArray[np.float64]) -> NDArray[np.float64]:
    return (len(maxima) - np.searchsorted(np.sort(maxima[1:]), statistics - _CLOSE)) / len(maxima)


def _test(
    itemsets: Itemsets,
    groups: NDArray[np.int64],
    passes: Passes,
    shuffles: Shuffles,
    maxima: NDArray[np.float64],
) -> Tested:
    """Test the itemsets, and raise each permutation's greatest statistic in `maxima`."""
    held, totals = passes.holdings(itemsets), np.empty((itemsets.size, 3))
    scale = 1.0 if passes.is_certain else 2.0 ** (51 - passes.records.bit_length())
    _scale_to_integers(held, scale, totals)
    sums = np.zeros((len(shuffles.sizes) - 1, itemsets.size, shuffles.width))
    # Within a tile, counts stay below 2^24.
    kind = np.dtype(np.float32 if passes.is_certain else np.float64)
    common = np.diff(held.offsets) * _DENSE >= passes.records * kind.itemsize
    dense, sparse, ends = np.flatnonzero(common), np.flatnonzero(~common), held.offsets[:-1].copy()
    for first, tile in shuffles:
        add = functools.partial(_add_sparse, held, ends, first, tile, sums)
        in_threads(add, [sparse[share] for share in shares(len(sparse), 128, len(sums[0]))])
        members = functools.lru_cache(1)(functools.partial(_members, tile, kind))
        for share in shares(len(dense), _CELLS_AT_ONCE, max(_CELLS_AT_ONCE // len(tile), 1)):
            chances = np.zeros((share.stop - share.start, len(tile)), kind)
            _densify(held, ends, first, dense[share], chances)
            for group, own in enumerate(sums):
                own[dense[share]] += chances @ members(group)
    tested = Tested(groups.copy(), *np.empty((4, itemsets.size)))
    _fill_statistics(sums, totals, scale, shuffles.sizes, np.empty((2, shuffles.width)), maxima, tested)
    return tested


def _members(tile: NDArray[np.uint8], kind: np.dtype, group: int) -> NDArray[Any]:
    return (tile == group).astype(kind)


@kernel
def _scale_to_integers(held: Lists, scale: float, totals: NDArray[np.float64]) -> None:
    """Scale the chances in place. Write each itemset's scaled Σa and Σa², and a bound on their rounding."""
    chances = pointer(held.chances)
    for itemset in range(len(totals)):
        total = squares = 0
        for entry in range(held.offsets[itemset], held.offsets[itemset + 1]):
            chance = chances[entry]
            chances[entry] = nearest(chance * scale)
            total, squares = total + int(chances[entry]), squares + int(nearest(chances[entry] * chance))
        totals[itemset, 0], totals[itemset, 1] = total, squares
        totals[itemset, 2] = 2 * (held.offsets[itemset + 1] - held.offsets[itemset]) * (scale > 1.0)


@kernel
def _add_sparse(
    held: Lists,
    ends: NDArray[np.int64],
    first: int,
    tile: NDArray[np.uint8],
    sums: NDArray[np.float64],
    itemsets: NDArray[np.int64],
) -> None:
    """Add a tile's records to the sums of all groups but the last. `ends` has each itemset's next entry."""
    for itemset in itemsets:
        entry = ends[itemset]
        while entry < held.offsets[itemset + 1] and held.numbers[entry] < first + len(tile):
            groups, chance = pointer(tile[held.numbers[entry] - first]), held.chances[entry]
            for group in range(len(sums)):
                own = pointer(sums[group, itemset])
                for permutation in range(tile.shape[1]):
                    own[permutation] += chance if groups[permutation] == group else 0.0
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
def _fill_statistics(
    sums: NDArray[np.float64],
    totals: NDArray[np.float64],
    scale: float,
    sizes: NDArray[np.int64],
    lines: NDArray[np.float64],
    maxima: NDArray[np.float64],
    tested: Tested,
) -> None:
    records, width, last = float(sizes.sum()), len(maxima), len(sizes) - 1
    rest, greatest, most = pointer(lines[0]), pointer(lines[1]), pointer(maxima)
    for itemset in range(len(totals)):
        total, chosen, statistic, reaching = totals[itemset, 0], tested.group[itemset], -math.inf, 0
        # Rounding alone gives a constant some spread.
        spread = totals[itemset, 1] - total * (total / records / scale)
        spread = spread * scale / (records - 1.0) if spread > totals[itemset, 2] else math.inf
        for permutation in range(width):
            rest[permutation], greatest[permutation] = total, -math.inf
        for group in range(last + 1):
            own, size = pointer(sums[group, itemset]) if group < last else rest, sizes[group]
            mean, weight = total * (size / records), 1.0 / math.sqrt(spread * size * (1.0 - size / records))
            if group == chosen or (chosen == ANY_GROUP and (own[0] - mean) * weight > statistic + _CLOSE):
                tested.group[itemset], statistic = group, (own[0] - mean) * weight
                tested.share[itemset] = own[0] / scale / size
                tested.share_elsewhere[itemset] = (total - own[0]) / scale / (records - size)
            for permutation in range(width):
                value = own[permutation]
                greatest[permutation] = _higher(greatest[permutation], (value - mean) * weight)
                rest[permutation] -= value
        for permutation in range(1, width):
            reaching += greatest[permutation] >= statistic - _CLOSE
            most[permutation] = _higher(most[permutation], greatest[permutation])
        tested.statistic[itemset], tested.p_value[itemset] = statistic, (1 + reaching) / width


@inlined
def _higher(one: float, other: float) -> float:
    return one if one > other else other
