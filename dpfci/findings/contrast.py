"""How often shuffles of the groups, or of an outcome, make an itemset stand out as much as it does.

An itemset's statistic is the greatest of its sides'. The adjusted p-value is the share of permutations in
which any itemset reaches that (Westfall and Young 1993). `differences.py` defines the statistic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.jit import inlined, kernel
from dpfci.compiled.pointers import pointer
from dpfci.compiled.threads import shares
from dpfci.database.arrays import to_arrow
from dpfci.engines.options import TIE
from dpfci.findings.association import Floats
from dpfci.findings.differences import Differences, Observed
from dpfci.findings.distinct import distinct_rows
from dpfci.findings.itemsets import Itemsets
from dpfci.findings.passes import Passes
from dpfci.findings.shuffles import Shuffles
from dpfci.findings.splits import joined, pick
from dpfci.results.headroom import MemoryGuard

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
    distinct: bool = False,
) -> tuple[pa.ListArray | None, Tested, Floats]:
    """Return the itemsets whose adjusted p-value is at most `alpha`, their tests, and those p-values.

    Each is tested on the side where it stands out most, or else on that which `sides_of` gives it. With
    `distinct`, only those stay that the ones before them do not explain, in the order that they were chosen.
    """
    maxima, differences = np.full(shuffles.permutations, -np.inf), Differences(shuffles, passes)
    growth = MemoryGuard("lower `alpha`, or mine fewer itemsets")
    columns, kept = [], [Tested(np.empty(0, np.int64), *np.empty((4, 0)))]

    def stand_out(statistics: Floats) -> NDArray[np.bool_]:
        return _adjusted(statistics, maxima) <= alpha + TIE

    for batch in batches:
        itemsets, sides = passes.match(batch["itemset"]), sides_of(batch) if sides_of else None
        for share in shares(itemsets.size, itemsets.size + 1, differences.most):
            own = None if sides is None else sides[share]
            tested = _test(itemsets.between(share.start, share.stop), own, differences, maxima, advance)
            # The maxima only rise, so an itemset that fails now fails in the end.
            rows = np.flatnonzero(stand_out(tested.statistic))
            columns.append(batch["itemset"].take(to_arrow(rows + share.start)))
            kept.append(pick(tested, rows))
            growth.add(
                2 * (columns[-1].values.indices.nbytes + 44 * len(rows)), "too many itemsets stand out"
            )
    tested = joined(kept)
    rows = np.flatnonzero(stand_out(tested.statistic))
    lists = pa.concat_arrays(columns) if columns else None
    if distinct and len(rows):
        found = passes.match(lists).take(rows)
        rows = rows[distinct_rows(found, tested.side[rows], tested.statistic[rows], differences, stand_out)]
    tested = pick(tested, rows)
    return None if lists is None else lists.take(to_arrow(rows)), tested, _adjusted(tested.statistic, maxima)


def _adjusted(statistics: Floats, maxima: Floats) -> Floats:
    return (1 + len(maxima) - np.searchsorted(np.sort(maxima), statistics - _CLOSE)) / (1 + len(maxima))


def _test(
    itemsets: Itemsets,
    sides: NDArray[np.int64] | None,
    differences: Differences,
    maxima: Floats,
    advance: Callable[[int], Any],
) -> Tested:
    """Test the itemsets, and raise each permutation's greatest statistic in `maxima`."""
    reaching, rows = np.zeros(itemsets.size, np.int64), np.arange(itemsets.size)
    for run, observed, sums in differences.shuffled(itemsets, advance):
        statistics = observed.statistic
        if sides is None:
            sides = (statistics >= statistics.max(axis=1, keepdims=True) - _CLOSE).argmax(axis=1)
        statistic = statistics[rows, sides]
        _count_reaching(sums, observed, statistic, np.empty((2, sums.shape[2])), maxima[run], reaching)
    inside, elsewhere = observed.inside[rows, sides], observed.elsewhere[rows, sides]
    return Tested(np.asarray(sides), inside, elsewhere, (1 + reaching) / (1 + len(maxima)), statistic)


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
