"""Choosing the findings that still stand out when those before them are accounted for.

The best finding is regressed out of the groups' indicators, or out of the outcome, by least squares over the
units and within their classes. That lowers the others' statistics, and any that falls below the critical
value goes for good. The best of the rest is next, and is regressed out together with those before it.

The residuals themselves are never formed. Gram and Schmidt's method needs only the sums of products of the
chosen itemsets' values with the others'. One pass gets those for several *leaders*, the likely next choices.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.threads import shares
from dpfci.findings.association import Floats, quotient
from dpfci.findings.differences import Differences, Observed
from dpfci.findings.itemsets import Itemsets
from dpfci.findings.splits import joined, pick

_LEADERS, _LEADING_VALUES = 32, 1 << 23
_EXPLAINED = 1e-7
"""An itemset goes if the chosen ones explain all but this share of its variance."""


def distinct_rows(
    itemsets: Itemsets,
    sides: NDArray[np.int64],
    statistics: Floats,
    differences: Differences,
    stand_out: Callable[[Floats], NDArray[np.bool_]],
) -> list[int]:
    """Return the places of the distinct findings, in the order that they are chosen."""
    most = max(min(_LEADERS, differences.most, _LEADING_VALUES // differences.plan.most_units), 1)
    rows, chosen, leaders = np.arange(itemsets.size), list[int](), list[int]()
    # Each choice adds an axis. These are the coordinates of the remaining rows, and of each side's z.
    of_rows, of_sides = np.empty((len(rows), 0)), np.empty((differences.plan.design.sides, 0))
    while len(rows) > 1:
        best = int(statistics.argmax())
        chosen.append(int(rows[best]))
        if chosen[-1] not in leaders:
            leaders = rows[np.argsort(-statistics, kind="stable")[:most]].tolist()
            observed, products = _products(itemsets, leaders, rows, differences)
        own = of_rows[best]
        length = np.sqrt(observed.squares[best] - (own * own).sum())
        of_rows = _with_axis(of_rows, products[:, leaders.index(chosen[-1])], own, length)
        of_sides = _with_axis(of_sides, observed.excess[best], own, length)
        explained = (of_rows * of_sides[sides[rows]]).sum(axis=1, keepdims=True)
        remaining = observed._replace(excess=observed.excess - explained)
        statistics = remaining.statistic[np.arange(len(rows)), sides[rows]]
        is_new = (of_rows * of_rows).sum(axis=1) < (1 - _EXPLAINED) * observed.squares
        kept = stand_out(statistics) & is_new & (rows != chosen[-1])
        rows, statistics, of_rows, products = rows[kept], statistics[kept], of_rows[kept], products[kept]
        observed = pick(observed, kept)
    return chosen + rows.tolist()


def _with_axis(coordinates: Floats, products: Floats, own: Floats, length: float) -> Floats:
    """Add the coordinate along what is new in a chosen itemset, which has its `own` on the earlier axes."""
    return np.column_stack([coordinates, quotient(products - (coordinates * own).sum(axis=1), length)])


def _products(
    itemsets: Itemsets, leaders: list[int], rows: NDArray[np.int64], differences: Differences
) -> tuple[Observed, Floats]:
    observed, products, count = [], [], len(leaders)
    for share in shares(len(rows), len(rows), differences.most):
        own, sums = differences.products(itemsets.take(np.append(leaders, rows[share])), count)
        observed.append(pick(own, slice(count, None)))
        products.append(sums[count:])
    return joined(observed), np.concatenate(products)
