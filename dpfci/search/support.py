"""Kinds `frequent`, `support-closed` and `maximal`: the search as the scheduler sees it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.data import holders
from dpfci.data.database import Database
from dpfci.kernels import recurrence
from dpfci.kernels.arena import LINE
from dpfci.kernels.lanes import LANES
from dpfci.kernels.support import frames, state, walk
from dpfci.kernels.support.absorbers import PROBE_BLOCKS
from dpfci.kernels.support.columns import block_rows, block_words
from dpfci.options import Options
from dpfci.search import support_goal
from dpfci.search.protocol import Harvest, Stretch
from dpfci.search.support_assessment import assess
from dpfci.search.workspace import Memory, OutputBuffer, Walkers

__all__ = ["SupportSearch", "assess"]

_CELLS_PER_ENTRY, _SMALL_FRAME = 32, 1 << 24


def _is_dense(entries: int, cells: int, sort: int) -> bool:
    """Whether the candidate items should get one frame for the whole search: a cell is a bit, or a float."""
    roomy = sort != state.BY_ITEM or cells <= _SMALL_FRAME
    return cells <= entries * (_CELLS_PER_ENTRY if roomy else _CELLS_PER_ENTRY // 4)


def _branch_order(
    database: Database, options: Options, goal: dict[str, Any], means: NDArray[np.float64]
) -> tuple[NDArray[np.int32], int]:
    """The candidate items, and how many at the front can only absorb. The others come by rising count."""
    counts = database.item_counts
    barred = means < goal["floor_mean"]
    barred[list(options.exclude)] = True
    usable = (means >= goal["least_mean"]) & (counts > 0)
    order = np.flatnonzero(usable & ~barred if options.kind == "frequent" else usable).astype(np.int32)
    return order[np.lexsort((counts[order], ~barred[order]))], int(barred[order].sum())


def _aligned_zeros(words: int) -> NDArray[np.int64]:
    """Lanes that straddle two cache lines take twice as long to load."""
    memory = np.zeros(words + LANES, np.int64)
    return memory[-memory.ctypes.data % LINE // 8 :][:words]


class SupportSearch:
    """The tree of the frequent itemsets, less those that a certain item absorbs. See `Search`."""

    def __init__(self, database: Database, options: Options, floor: float = 0.0) -> None:
        self.goal, unfloored = support_goal.encode(database, options, floor)
        self.columns = options.columns
        sort, counts = support_goal.sort_of(database), database.item_counts
        means = database.item_expected_supports * (1 + state.MARGIN)
        order, first_rank = _branch_order(database, options, self.goal, means)
        ranks = np.full(len(counts), -1, np.int32)
        ranks[order] = np.arange(len(order))
        # The branches after an included item's would pass over it.
        end = int(ranks[list(options.include)].min(initial=len(order) - 1)) + 1
        self.width = max(end - first_rank, 0)

        self.data: dict[str, Any] = {
            "sort": sort,
            "order": order,
            "ranks": ranks,
            "first_rank": first_rank,
            "means": means,
        }
        rows = {
            "offsets": database.offsets,
            "items": database.items,
            "row_chances": database.row_probabilities,
        }
        if database.item_probabilities is not None:
            rows["item_chances"] = database.item_probabilities
        # The layout decides the order of the sums, so nothing that narrows the search may bear on it.
        usable = counts[(means >= unfloored) & (counts > 0)]
        self.frame: dict[str, Any] = {}
        if _is_dense(
            int(usable.sum()), len(usable) * int(np.count_nonzero(database.row_probabilities)), sort
        ):
            self.frame = _whole_frame(rows, sort, order, ranks)
            self.most_rows = self.frame["size"]
        else:
            lists = holders.item_columns(database, order[first_rank:end])
            self.data |= rows | {"holder_offsets": lists.offsets, "holder_rows": lists.numbers}
            if sort == state.BY_ITEM:
                self.data["holder_chances"] = lists.chances
            self.most_rows = int(counts[order].max(initial=0))
        self._walkers = Walkers()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_walkers"}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, _walkers=Walkers())
        if self.frame:
            columns = self.frame["columns"]
            self.frame["columns"] = _aligned_zeros(len(columns))
            self.frame["columns"][:] = columns

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> Harvest:
        return self._walkers.walk(partial(_Walker, self), stretch, budget, cancel)


def _whole_frame(
    rows: dict[str, Any], sort: int, order: NDArray[np.int32], ranks: NDArray[np.int32]
) -> dict[str, Any]:
    """The fields of a Frame of all the rows that may exist, in which an item's column is 1 + its rank."""
    kept = np.flatnonzero(rows["row_chances"]).astype(np.int32)
    stride = -(-len(kept) // block_rows(sort)) * block_words(sort)
    frame = {
        "whole": 1,
        "size": len(kept),
        "rows": kept,
        "chances": np.concatenate([rows["row_chances"][kept], np.zeros(64)]),
        "columns": _aligned_zeros((len(order) + 1) * stride),
        "stride": stride,
        "codes": np.concatenate([np.zeros(1, np.int32), order]),
        "column_of": ranks + 1,
    }
    memory = Memory()
    records = memory.record(state.Data, sort=sort, **rows), memory.record(state.Frame, **frame)
    frames.fill(*map(memory.address, records))
    return frame


class _Walker:
    """One thread's memory, and the call into the kernel."""

    def __init__(self, search: SupportSearch, arena_bytes: int) -> None:
        self._memory = memory = Memory()
        goal, items, labels = search.goal, len(search.data["order"]), len(search.data["ranks"])
        rows = search.most_rows + 64
        self._nodes = np.zeros(items + 4, state.Node.dtype)
        self._nodes[["width", "candidate_count", "missing"]][0] = search.width, items, goal["included_count"]

        self._output = OutputBuffer(memory, search.columns, items)

        frame = search.frame or {
            "chances": np.zeros(rows),
            "codes": np.empty(items + 1, np.int32),
            "column_of": np.zeros(labels, np.int32),
        }
        arena = memory.arena(arena_bytes)
        self._work = memory.record(
            state.Work,
            goal=memory.record(state.Goal, **goal),
            data=memory.record(state.Data, **search.data),
            frame=memory.record(state.Frame, branch=-1, **frame),
            output=self._output.record,
            nodes=self._nodes,
            arena=arena,
            bottom=arena["top"].item(),
            rows=np.empty(rows, np.int32),
            chances=np.empty(rows),
            masses=np.zeros(rows + recurrence.PADDING),
            probe=np.empty(PROBE_BLOCKS, np.int64),
            tallies=np.zeros(labels),
            touched=np.empty(labels + 1, np.int32),
            poisson_means=np.zeros(goal["transactions"] + 1 if goal["model"] == state.POISSON else 0),
        )

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> Harvest:
        self._work["cancel"] = cancel.ctypes.data
        start, stop = (np.array(prefix, np.int64) for prefix in stretch)
        path = self._nodes[: walk.walk(self._work.ctypes.data, start, stop, budget)]
        return Harvest(
            self._output.copy(),
            tuple(path["branch"].tolist()) or stretch.stop,
            tuple(path["width"].tolist()),
            int(self._work["spent"][0]),
        )
