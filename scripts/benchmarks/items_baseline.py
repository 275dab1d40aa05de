"""The published exact method (PFCIM; Tang and Peterson 2011), written plainly in numba.

It goes level by level, as Apriori does, and runs the recurrence of Bernecker et al. for every candidate.
"""

from __future__ import annotations

import itertools
import time

import numba
import numpy as np
from numpy.typing import NDArray

from dpfci import Database
from dpfci.engines.options import TIE

Itemset = tuple[int, ...]


@numba.njit
def probabilistic_support(columns: NDArray[np.float64], itemset: NDArray[np.int64], threshold: float) -> int:
    """Compute P(support ≥ i) for i = 1, 2, ... until it falls below the threshold."""
    chances = np.ones(columns.shape[1])
    for item in itemset:
        chances *= columns[item]
    chances = chances[chances > 0]
    rows = len(chances)
    # tails[j] is the probability that at least `support` of the first j rows hold the itemset.
    previous, tails = np.ones(rows + 1), np.zeros(rows + 1)
    for support in range(1, rows + 1):
        tails[support - 1] = 0.0
        for j in range(support, rows + 1):
            tails[j] = previous[j - 1] * chances[j - 1] + tails[j - 1] * (1 - chances[j - 1])
        if tails[rows] < threshold - TIE:
            return support - 1
        previous, tails = tails, previous
    return rows


def _candidates(level: dict[Itemset, int]) -> list[Itemset]:
    """The itemsets that are one item longer, and all of whose subsets are frequent."""
    joined = (
        (*first, second[-1])
        for _, siblings in itertools.groupby(level, key=lambda itemset: itemset[:-1])
        for first, second in itertools.combinations(siblings, 2)
    )
    return [x for x in joined if all(subset in level for subset in itertools.combinations(x, len(x) - 1))]


def mine(database: Database, min_support: int, threshold: float, seconds: float) -> dict[Itemset, int] | None:
    """The support-closed itemsets with their probabilistic supports, or None if time runs out."""
    deadline = time.perf_counter() + seconds
    columns = np.zeros((len(database.labels), len(database)))
    rows = np.repeat(np.arange(len(database)), np.diff(database.offsets))
    columns[database.items, rows] = database.item_probabilities
    closed: dict[Itemset, int] = {}
    candidates: list[Itemset] = [(item,) for item in range(len(columns))]
    while candidates:
        level = {}
        for itemset in candidates:
            if time.perf_counter() > deadline:
                return None
            support = probabilistic_support(columns, np.array(itemset), threshold)
            if support >= min_support:
                level[itemset] = closed[itemset] = support
                for subset in itertools.combinations(itemset, len(itemset) - 1):
                    if closed.get(subset) == support:
                        del closed[subset]
        candidates = _candidates(level)
    return closed
