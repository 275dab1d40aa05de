"""One itemset under the kinds that are defined by support: its values, and the items that absorb it."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.database.plain import PlainDatabase
from dpfci.engines.options import Options
from dpfci.engines.protocol import Assessment
from dpfci.engines.support import state
from dpfci.engines.support.goal import SupportModel
from dpfci.engines.tails import poisson
from dpfci.engines.tails.recurrence import support_distribution

_ABSORBERS = 10


def assess_itemset(
    database: PlainDatabase, codes: tuple[int, ...], options: Options, cancel: NDArray[np.int32]
) -> Assessment:
    """The itemset's values, from its own rows alone."""
    model, keeping = SupportModel(options), not options.traits.ranks_by_mean
    rows, chances = database.holding(codes)
    mean = math.fsum(chances)
    columns: dict[str, Any] = {"count": len(rows), "expected_support": mean}
    if model.code == state.EXPECTED:
        frequent = mean > 0 and mean >= model.threshold
        return Assessment(frequent, frequent, columns, [])

    columns["frequent_probability"], support = _measure(chances, model, options.min_support, len(database))
    if keeping:
        columns["probabilistic_support"] = support
    frequent = support >= options.min_support
    absorbers: list[tuple[int, float]] = []
    if frequent and options.traits.absorption:
        target = support if keeping else options.min_support
        for code, kept in _extensions(database, codes, rows, chances, model.least_mean(target)):
            probability, reached = _measure(kept, model, options.min_support, len(database))
            if reached >= target:
                absorbers.append((code, reached if keeping else probability))
            if len(absorbers) == _ABSORBERS or cancel[0]:
                break
    absorbers.sort(key=lambda absorber: -absorber[1])
    return Assessment(frequent and not absorbers, frequent, columns, absorbers)


def _measure(
    chances: NDArray[np.float64], model: SupportModel, min_support: int, rows: int
) -> tuple[float, int]:
    """The frequent probability and the probabilistic support, from the chance in each row that has one."""
    if not len(chances):
        return 0.0, 0
    if model.code == state.POISSON:
        mean = math.fsum(chances)
        support = bisect.bisect_right(range(1, rows + 1), mean, key=model.least_mean)
        return poisson.at_least(mean, min_support), support
    lowest, masses = support_distribution(chances)
    # Each tail is summed from its smaller side, so that one near 1 keeps its last digits.
    above, below = masses[::-1].cumsum()[::-1], np.append(0.0, masses.cumsum()[:-1])
    tails = np.append(np.where(above < 0.5, above, 1 - below), 0.0)
    support = (
        lowest + int(np.count_nonzero(tails >= model.threshold)) - 1 if model.threshold else len(chances)
    )
    return float(tails[np.clip(min_support - lowest, 0, len(masses))]), support


def _extensions(
    database: PlainDatabase,
    codes: tuple[int, ...],
    rows: NDArray[np.int64],
    chances: NDArray[np.float64],
    least: float,
) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """Each item that leaves an expected support of `least`, the most first, with the chances left."""
    entries, owners = database.entries_of(rows)
    items, kept = database.items[entries], chances[owners]
    if database.item_probabilities is not None:
        kept *= database.item_probabilities[entries]
    means = np.bincount(items, kept, len(database.labels))
    means[list(codes)] = 0
    near = np.flatnonzero((means > 0) & (means * (1 + state.MARGIN) >= least))
    for code in near[np.argsort(-means[near], kind="stable")]:
        yield int(code), kept[(items == code) & (kept > 0)]
