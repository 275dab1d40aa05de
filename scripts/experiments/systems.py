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
from dpfci.kernels.closed.records import Goal, Node
from dpfci.options import Options
from dpfci.search import closed_goal
from dpfci.search.closed_walker import ClosedWalker
from dpfci.search.workspace import Memory
from scripts.experiments.search import Counters, Problem, System, search

SYSTEMS = {
    "MPFCI": System(),
    "NoCH": System(chernoff=False),
    "NoSuper": System(superset=False),
    "NoSub": System(subset=False),
    "NoBound": System(bounds=False),
    "BFS": System(superset=False, subset=False, depth_first=False),
    "Naive": System(chernoff=False, superset=False, subset=False, bounds=False),
}
_ARENA_BYTES_PER_ROW = 1 << 13


@dataclass(frozen=True)
class Outcome:
    seconds: float
    counters: dict[str, int]
    itemsets: dict[frozenset[Any], float] | None
    """With their frequent closed probabilities; None if the time ran out."""


def _bit_rows(matrix: NDArray[np.bool_]) -> NDArray[np.int64]:
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view(np.int64)


def _problem(memory: Memory, database: Database, options: Options, **fields: Any) -> NDArray[Any]:
    rows, items = len(database), len(database.labels)
    holds = np.zeros((rows, items), bool)
    holds[np.repeat(np.arange(rows), np.diff(database.offsets)), database.items] = True
    holds[database.row_probabilities == 0] = False
    columns, lacks = _bit_rows(holds.T), ~_bit_rows(holds)
    return memory.record(
        Problem,
        items=items,
        words=columns.shape[1],
        columns=columns,
        planes=lacks.shape[1],
        lacks=lacks,
        probabilities=database.row_probabilities,
        samples_per_event=4 * math.log(2 / options.delta) / options.epsilon**2,
        holding=np.empty(columns.shape[1], np.int64),
        rows=np.empty(rows, np.int64),
        chances=np.empty(rows),
        counts=np.empty(items, np.int64),
        **fields,
    )


def run(name: str, database: Database, options: Options, time_limit: float) -> Outcome:
    """Mine with one system on one core. The clock and the limit cover the search alone."""
    memory = Memory()
    # Without `threshold_prunes`, the goal holds none of dpfci's own prunings.
    goal, row_words = closed_goal.encode(database, options, 0.0, threshold_prunes=False)
    arena_bytes = _ARENA_BYTES_PER_ROW * (len(database) + len(database.labels))
    walker = ClosedWalker(memory.record(Goal, **goal), memory.record(Node), 0, arena_bytes)
    counters = memory.record(Counters)
    chernoff_mean = closed_goal.chernoff_means(options.min_support, goal["threshold"], 0.0)[0]
    problem = _problem(
        memory, database, options, row_words=row_words, chernoff_mean=chernoff_mean, counters=counters
    )
    cancel = np.zeros(1, np.int32)
    arguments = walker.work.view(np.int64), problem.view(np.int64), SYSTEMS[name], cancel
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

    found = {itemset(node): value for node, value in enumerate(values) if value > goal["threshold"]}
    return Outcome(
        seconds,
        dict(zip(Counters.dtype.names or (), counters.item(), strict=True)),
        found if finished else None,
    )
