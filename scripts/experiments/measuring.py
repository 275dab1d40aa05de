"""One point of a figure: a time under a limit, or an answer's agreement with the exact one."""

from __future__ import annotations

import gc
import math
import statistics
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import dpfci
from dpfci import Database, Result
from dpfci.engines.options import Options
from scripts.benchmarks.measure import medians
from scripts.experiments import systems

DEFAULT = "dpfci"
"""This system is `dpfci.mine` with its defaults, but on one core like the paper's systems."""
FINISHED, TIMED_OUT, SKIPPED = "finished", "timed out", "skipped"
_REPEATS = 5
_SHORT = 0.06
"""Repeats stop once they have taken this share of the time limit."""


class Setting(NamedTuple):
    """A setting has the paper's parameters, names and defaults. `min_sup` is a share of the rows."""

    min_sup: float
    pfct: float = 0.8
    epsilon: float = 0.1
    delta: float = 0.1

    def options(self, database: Database) -> Options:
        count = math.ceil(Fraction(str(self.min_sup)) * len(database))
        return Options(count, self.pfct, epsilon=self.epsilon, delta=self.delta)


def mine(database: Database, setting: Setting, **options: Any) -> Result:
    return dpfci.mine(database, setting.min_sup, setting.pfct, workers=1, progress=False, **options)


def median_seconds(runs: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    # Else the collection before each call would walk all of numba's objects, and outlast the call itself.
    gc.freeze()
    try:
        return medians(runs, _REPEATS)
    finally:
        gc.unfreeze()


def time_system(system: str, database: Database, setting: Setting, time_limit: float) -> dict[str, Any]:
    """Return the status, seconds, itemsets and counters. A short run is repeated, for its median time."""
    if system == DEFAULT:
        run = partial(mine, database, setting)
        found = len(run())  # This call may compile.
        return {"status": FINISHED, **median_seconds({"seconds": run}), "itemsets": found}
    times: list[float] = []
    while len(times) < _REPEATS and sum(times) < _SHORT * time_limit:
        outcome = systems.run(system, database, setting.options(database), time_limit)
        if outcome.itemsets is None:
            return {"status": TIMED_OUT, "seconds": time_limit, **outcome.counters}
        times.append(outcome.seconds)
        found = len(outcome.itemsets)
    return {"status": FINISHED, "seconds": statistics.median(times), "itemsets": found, **outcome.counters}


def itemsets(result: Result) -> list[frozenset[Any]]:
    return list(map(frozenset, result.to_arrow()["itemset"].to_pylist()))


def agreement(found: Collection[frozenset[Any]], exact: Collection[frozenset[Any]]) -> dict[str, Any]:
    """Return the counts, precision and recall. The last two are NaN where there is nothing to divide by."""
    common = len(set(found) & set(exact))
    return {
        "itemsets": len(found),
        "exact_itemsets": len(exact),
        "false": len(found) - common,
        "missed": len(exact) - common,
        "precision": common / len(found) if found else math.nan,
        "recall": common / len(exact) if exact else math.nan,
    }
