"""The itemsets that occur together most beyond chance, without those that only repeat a better one.

A *candidate* beats every split of its items into two parts, by Fisher's test (Webb and Vreeken 2014). Its
leverage is the covariance of the two parts of its *weakest* split. The candidates are taken by falling
leverage. Each finding is regressed out of the parts of those that follow, and a candidate that has lost
half of its leverage in that way is dropped.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from dpfci.engines.options import TIE
from dpfci.findings.association import CrossTables, Floats, choices, rank_keys
from dpfci.findings.candidates import Round
from dpfci.findings.catalog import EMPTY, Catalog, Numbers
from dpfci.findings.itemsets import Itemsets, runs
from dpfci.findings.passes import Passes
from dpfci.findings.splits import pick

_ADVICE = "lower `top_k` or `max_length`"
_SPLITS_AT_ONCE = 1 << 20
_KEPT_SHARE = 0.5
"""A candidate stays while more than this share of its leverage is unexplained."""
_LEAST_NEW = 1e-3
"""A finding explains nothing more if those before it leave less than this share of its own variance."""


class Rated(NamedTuple):
    """Each itemset comes with the table of its weakest split, and its greatest p-value over all splits."""

    both: Numbers
    left: Numbers
    right: Numbers
    total: Numbers
    leverage: Floats
    p_value: Floats


def discovered(
    passes: Passes, rounds: Iterable[Round], count: int, alpha: float, advance: Callable[[int], Any]
) -> tuple[Itemsets, str]:
    """Return up to `count` findings, best first, and the limits that the search has met.

    `advance` is told how many there are after each round.
    """
    catalog = Catalog(passes, _ADVICE)
    for searched in rounds:
        findings = distinct(catalog, candidates(catalog, searched, alpha), count)
        advance(len(findings))
        if len(findings) == count:
            break
    return catalog.itemsets(findings), searched.limits


def candidates(catalog: Catalog, searched: Round, alpha: float) -> Rated:
    """Return a round's candidates by falling leverage. Among equals, the longer come first."""
    itemsets = Itemsets(searched.found.offsets.astype(np.int64), searched.found.items.copy())
    numbers = catalog.add_known(itemsets, searched.found.columns["expected_support"])
    rated = _rated(catalog, numbers, max(searched.least, TIE))
    rated = pick(rated, rated.leverage >= max(searched.least, TIE))
    lengths = catalog.lengths(rated.both)
    order = np.lexsort([-lengths, rank_keys(rated.leverage)])
    adjusted = np.minimum(rated.p_value * choices(catalog.items, lengths, 2), 1)
    return pick(rated, order[adjusted[order] <= alpha])


def measured(passes: Passes, itemsets: Itemsets, tests: int | None) -> dict[str, Floats]:
    """Return the columns of some itemsets. An empty one is an itemset that no record can hold.

    The p-values are adjusted for so many `tests`, or with None, for all itemsets.
    """
    catalog, possible = Catalog(passes, _ADVICE), np.flatnonzero(itemsets.lengths)
    rated = _rated(catalog, catalog.add(itemsets.take(possible)), 0.0)
    factors = tests or choices(catalog.items, catalog.lengths(rated.both), 2)
    values = np.repeat([[0.0], [0.0], [0.0], [1.0]], itemsets.size, axis=1)
    values[:, possible] = [
        catalog.supports(rated.both),
        CrossTables(*rated[:4]).lift(catalog),
        rated.leverage,
        np.minimum(rated.p_value * factors, 1),
    ]
    columns = dict(zip(("expected_support", "lift", "leverage", "adjusted_p_value"), values, strict=True))
    if catalog.sample:
        verified = catalog.sample.verified(*itemsets, values[0], 1)
        columns |= {f"verified_{name}": verified[at] for at, name in enumerate(("support", "low", "high"))}
    return columns


def _rated(catalog: Catalog, numbers: Numbers, least: float) -> Rated:
    """Rate some itemsets. One whose leverage is below `least` is not tested, and gets a p-value of 1."""
    lengths = catalog.lengths(numbers)
    rated = Rated(*np.empty((4, len(numbers)), np.int32), *np.ones((2, len(numbers))))
    for length in np.unique(lengths).tolist():
        own, splits = np.flatnonzero(lengths == length), max(2 ** (length - 1) - 1, 1)
        for run in runs(np.full(len(own), splits), _SPLITS_AT_ONCE):
            rows, tables = own[run], _all_splits(catalog, numbers[own[run]], length)
            leverages = tables.leverage(catalog).reshape(splits, -1)
            weakest = leverages.argmin(axis=0) * len(rows) + np.arange(len(rows))
            for name, values in tables._asdict().items():
                getattr(rated, name)[rows] = values[weakest]
            rated.leverage[rows] = leverages.min(axis=0)
            tested = rated.leverage[rows] >= least
            p_values = pick(tables, np.tile(tested, splits)).p_value(catalog)
            rated.p_value[rows[tested]] = p_values.reshape(splits, -1).max(axis=0)
    return rated


def _all_splits(catalog: Catalog, numbers: Numbers, length: int) -> CrossTables:
    """Return the first split of each itemset, then the second of each, and so on."""
    # Row m has the subsets whose items are the bits of m, so the reversed rows have their complements.
    subsets = catalog.within(np.full_like(numbers, EMPTY), numbers)[None]
    for place in range(length):
        items = np.tile(catalog.item(numbers, place), len(subsets))
        subsets = np.vstack([subsets, catalog.toggled(subsets.ravel(), items).reshape(subsets.shape)])
    rows = slice(1, max(len(subsets) // 2, 2))
    left, right = subsets[rows], subsets[::-1][rows]
    return CrossTables(
        np.tile(numbers, len(left)), left.ravel(), right.ravel(), np.tile(subsets[0], len(left))
    )


def distinct(catalog: Catalog, ranked: Rated, count: int) -> Numbers:
    """Return the first `count` candidates that the findings before them do not explain.

    The findings are made uncorrelated in turn, as in Cholesky's method. A part's *loading* on one is their
    covariance, and two parts' covariance falls by the product of their loadings.
    """
    parts, sides = np.unique([ranked.left, ranked.right], return_inverse=True)
    sides, waiting = sides.reshape(2, -1), np.arange(len(ranked.both))
    left_over, findings = ranked.leverage.copy(), list[int]()
    basis, factor, loadings = list[int](), list[list[float]](), list[Floats]()
    while len(waiting):
        finding, waiting = int(ranked.both[waiting[0]]), waiting[1:]
        findings.append(finding)
        if len(findings) == count:
            break
        used = np.unique(sides[:, waiting])
        others = np.concatenate([basis, [finding], parts[used]]).astype(np.int32)
        covariances, own = _covariances(catalog, others, finding), list[float]()
        for row, covariance in zip(factor, covariances, strict=False):
            own.append((covariance - math.fsum(np.multiply(row[:-1], own))) / row[-1])
        variance = covariances[len(basis)] - math.fsum(np.square(own))
        if variance > _LEAST_NEW * covariances[len(basis)]:
            loading = np.zeros(len(parts))
            loading[used] = covariances[len(basis) + 1 :]
            for weight, earlier in zip(own, loadings, strict=True):
                loading -= weight * earlier
            loading /= math.sqrt(variance)
            basis, factor = [*basis, finding], [*factor, [*own, math.sqrt(variance)]]
            loadings.append(loading)
            left_over[waiting] -= loading[sides[0, waiting]] * loading[sides[1, waiting]]
            waiting = waiting[left_over[waiting] > _KEPT_SHARE * ranked.leverage[waiting]]
    return np.array(findings, np.int32)


def _covariances(catalog: Catalog, numbers: Numbers, other: int) -> Floats:
    others = np.full_like(numbers, other)
    return CrossTables.of(catalog, catalog.union(numbers, others), numbers, others).leverage(catalog)
