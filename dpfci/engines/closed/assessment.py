"""One itemset under kind `closed`: its values, and the items that absorb it."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.database.plain import PlainDatabase
from dpfci.engines.closed.goal import absence_logs
from dpfci.engines.closed.search import ClosedSearch
from dpfci.engines.options import Options
from dpfci.engines.protocol import METHODS, Assessment, Stretch
from dpfci.engines.tails.recurrence import frequent_probability

_ABSORBERS = 10


def _absorbers(database: PlainDatabase, codes: tuple[int, ...], min_support: int) -> list[tuple[int, float]]:
    """The items likeliest to be in every row of the itemset, with that chance while it is frequent."""
    rows, probabilities = database.holding(codes)
    entries, owners = database.entries_of(rows)
    items = database.items[entries]
    logs = absence_logs(probabilities, 700.0)
    gap_logs = logs.sum() - np.bincount(items, logs[owners], len(database.labels))
    counts = np.bincount(items, minlength=len(database.labels))
    counts[list(codes)] = 0
    near = np.flatnonzero((counts >= min_support) & (gap_logs < 21))
    absorbers = []
    for code in near[np.lexsort((-counts[near], gap_logs[near]))][: 3 * _ABSORBERS]:
        holds = np.zeros(len(rows), bool)
        holds[owners[items == code]] = True
        chance = np.prod(1 - probabilities[~holds]) * frequent_probability(probabilities[holds], min_support)
        absorbers.append((int(code), float(chance)))
    return sorted((pair for pair in absorbers if pair[1] > 0), key=lambda pair: -pair[1])[:_ABSORBERS]


def assess_itemset(
    database: PlainDatabase, codes: tuple[int, ...], options: Options, cancel: NDArray[np.int32]
) -> Assessment:
    """The itemset's values, from the kernel that mines, with the itemset as the root."""
    probabilities = database.holding(codes)[1]
    columns: dict[str, Any] = {
        "count": len(probabilities),
        "expected_support": float(probabilities.sum()),
        "frequent_probability": frequent_probability(probabilities, options.min_support),
        "probability": 0.0,
        "error": 0.0,
        "method": "exact",
    }
    alone = dataclasses.replace(options, include=codes, exclude=(), min_length=1, max_length=len(set(codes)))
    search = ClosedSearch(database, alone, columns["expected_support"], threshold_prunes=False)
    found = search.walk(Stretch((0,), (1,)), 0, cancel).found
    # There is no row if all the itemset's rows share a further item, and then it is never closed.
    if len(found.items) and len(probabilities) >= options.min_support:
        columns |= {name: found.columns[name].item() for name in ("probability", "error")}
        columns["method"] = METHODS[found.columns["method"].item()]
    threshold = search.goal["threshold"]
    return Assessment(
        columns["probability"] > threshold,
        columns["frequent_probability"] > threshold,
        columns,
        _absorbers(database, codes, options.min_support),
    )
