"""The paper's systems, and one run of one of them."""

from __future__ import annotations

import math
import threading
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci import Database
from dpfci.engines.options import Options
from dpfci.engines.rows.single_itemset import ItemsetContext
from scripts.experiments.search import COUNTERS, Problem, System, search

SYSTEMS = {
    "MPFCI": System(),
    "NoCH": System(chernoff=False),
    "NoSuper": System(superset=False),
    "NoSub": System(subset=False),
    "NoBound": System(bounds=False),
    "BFS": System(superset=False, subset=False, depth_first=False),
    "Naive": System(chernoff=False, superset=False, subset=False, bounds=False),
}


@dataclass(frozen=True)
class Outcome:
    seconds: float
    counters: dict[str, int]
    itemsets: dict[frozenset[Any], float] | None
    """This maps itemsets to their frequent closed probabilities. It is None if the time ran out."""


def _packed_bits(matrix: NDArray[np.bool_]) -> NDArray[np.int64]:
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view(np.int64)


def _problem(context: ItemsetContext, database: Database, options: Options) -> Problem:
    rows, items = len(database), len(database.labels)
    holds = np.zeros((rows, items), bool)
    holds[np.repeat(np.arange(rows), np.diff(database.offsets)), database.items] = True
    holds[database.row_probabilities == 0] = False
    holders = _packed_bits(holds.T)
    return Problem(
        state=context.state,
        holders=holders,
        lacks=~_packed_bits(holds),
        probabilities=database.row_probabilities,
        min_support=options.min_support,
        threshold=context.threshold,
        chernoff_mean=float(context.chernoff_mean),
        samples_per_event=4 * math.log(2 / options.delta) / options.epsilon**2,
        counters=np.zeros(len(COUNTERS), np.int64),
        cancel=np.zeros(1, np.int32),
        holding=np.empty(holders.shape[1], np.int64),
        rows=np.empty(rows, np.int64),
        chances=np.empty(rows),
        counts=np.empty(items, np.int64),
    )


def run(name: str, database: Database, options: Options, time_limit: float) -> Outcome:
    """Mine with one system on one core. The clock and the limit cover the search alone."""
    context = ItemsetContext(database, options)
    problem = _problem(context, database, options)
    arguments, cancel = (problem, SYSTEMS[name]), problem.cancel
    search.compile(tuple(map(search.typeof_pyval, arguments)))

    timer = threading.Timer(time_limit, cancel.fill, [1])
    timer.start()
    try:
        start = time.perf_counter()
        tree, values = search(*arguments)
        seconds, finished = time.perf_counter() - start, not cancel[0]
    finally:
        timer.cancel()

    labels = database.labels.to_pylist()

    def itemset(node: int) -> frozenset[Any]:
        parent, item = tree[node]
        return frozenset([labels[item]]).union(itemset(parent) if parent >= 0 else ())

    found = {itemset(node): value for node, value in enumerate(values) if value > context.threshold}
    return Outcome(
        seconds,
        dict(zip(COUNTERS, problem.counters.tolist(), strict=True)),
        found if finished else None,
    )
