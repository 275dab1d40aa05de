"""Kind `closed`: the search as the scheduler sees it, and one itemset's assessment."""

from __future__ import annotations

import dataclasses
import threading
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.data import holders
from dpfci.data.database import Database
from dpfci.kernels.arena import ArenaFull
from dpfci.kernels.closed.records import Goal, Node, Units
from dpfci.options import Options
from dpfci.search import closed_goal
from dpfci.search.closed_walker import ClosedWalker
from dpfci.search.distribution import frequent_probability
from dpfci.search.protocol import METHODS, Assessment, Harvest, Stretch
from dpfci.search.workspace import Memory, Walkers

_ABSORBERS = 10


class _Root:
    """The candidate items, and the rows with those items alone. The threads of a process share it."""

    def __init__(self, search: ClosedSearch) -> None:
        memory, items = Memory(), len(search.codes)
        self._memory = memory
        self.goal = memory.record(Goal, codes=search.codes, excluded=search.excluded, **search.goal)
        # One more item than there are, rarer than any, stands for "all the rows to be searched".
        ranks, tallies = np.full(items + 1, items, np.int32), np.zeros(items + 1, np.int64)
        ranks[search.codes], tallies[items] = np.arange(items), len(search.holders)
        database = memory.record(
            Node,
            units=memory.record(
                Units, sums=search.rows.ctypes.data + search.rows.strides[0] * np.arange(len(search.rows))
            ),
            slots=items,
            ranks=ranks,
            tallies=tallies,
            starts=search.offsets,
            entries=search.items,
            entry_count=len(search.items),
            holder_starts=np.zeros(items + 1, np.int64),
            holders=search.holders,
            branches=np.array([items], np.int32),
        )
        size = 8 * len(search.items) + 192 * len(search.holders) + 64 * items + (1 << 16)
        while True:
            self._walker = ClosedWalker(self.goal, database, 0, size)
            try:
                self.nodes = self._walker.open_root()
                break
            except ArenaFull:
                size *= 2
        self.walkers = Walkers()


class ClosedSearch:
    """The tree of the itemsets that are closed with all rows present. See `Search`.

    Without `threshold_prunes`, every itemset is reported with its value, however low.
    """

    def __init__(
        self, database: Database, options: Options, floor: float, threshold_prunes: bool = True
    ) -> None:
        self.offsets, self.items = database.offsets, database.items
        self.goal, self.rows = closed_goal.encode(database, options, floor, threshold_prunes)
        common = database.item_counts >= options.min_support
        order = np.flatnonzero(common)[np.argsort(-database.item_counts[common], kind="stable")]
        self.codes = np.concatenate([order, np.flatnonzero(~common)], dtype=np.int32)
        excluded = np.zeros(len(self.codes), np.int32)
        excluded[list(options.exclude)] = 1
        self.excluded = excluded[self.codes]
        # An itemset that is closed among the rows that hold some items holds those items too.
        lengths = np.diff(self.offsets)
        if options.include:
            self.holders = database.holding(options.include)[0].astype(np.int32)
        else:
            self.holders = np.flatnonzero((database.row_probabilities > 0) & (lengths > 0)).astype(np.int32)
        self._longest = int(lengths.max(initial=0))
        self.width = 1 + closed_goal.most_branches(database, self.goal)
        self._lock = threading.Lock()
        self._root: _Root | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_lock", "_root")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock(), _root=None)

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> Harvest:
        # Made by the first task: a cluster's coordinator never needs it, and the caller is free for Ctrl-C.
        with self._lock:
            root = self._root = self._root or _Root(self)
        make = partial(ClosedWalker, root.goal, root.nodes, self._longest)
        if len(root.nodes) == 1:  # The root is pruned, which the kernel would only find out again.
            return root.walkers.walk(make, Stretch((0,), (0,)), budget, cancel)._replace(reached=stretch.stop)
        return root.walkers.walk(make, stretch, budget, cancel)


def _absorbers(database: Database, codes: tuple[int, ...], min_support: int) -> list[tuple[int, float]]:
    """The items likeliest to be in every row of the itemset, with that chance while it is frequent."""
    rows, probabilities = database.holding(codes)
    entries, owners = holders.entries_of(database, rows)
    items = database.items[entries]
    logs = -np.log(np.maximum(1 - probabilities, 1e-300))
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


def assess(
    database: Database, codes: tuple[int, ...], options: Options, cancel: NDArray[np.int32]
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
