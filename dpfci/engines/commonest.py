"""An item that is in very many rows is *heavy*: one worker could not hold them all.

The itemsets of heavy items alone are therefore summed in passes, after a search that leaves them out. That is
so in memory too, which keeps the bits equal.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.database.arrays import offsets_of
from dpfci.database.census import Census
from dpfci.database.excerpt import Excerpt
from dpfci.engines.protocol import Fork, Ordering, Plan, Prefix, Search, Stretch, WalkResult

MOST_RECORDS = 1 << 23
"""An item that may be in more records than this is heavy."""
MOST_IN_PLAIN_ROWS = 10
"""With more such items, the row search is far quicker by merging rows, and none counts as heavy."""
APART = ", heavy items apart"
"""This ends the `decider` of such a search, so that a checkpoint is finished as it was begun."""


def heavy_items(census: Census) -> NDArray[np.bool_]:
    heavy = census.item_counts > MOST_RECORDS
    return heavy & (not census.has_plain_rows or np.count_nonzero(heavy) <= MOST_IN_PLAIN_ROWS)


def _apart(ordering: Ordering) -> Ordering:
    return Ordering(ordering.decider + APART, ordering.name + APART)


@dataclass(frozen=True, eq=False)
class LightPlan:
    """This is a `Plan` whose search reports only the itemsets that hold some item which is not heavy."""

    plan: Plan
    heavy: NDArray[np.bool_]
    most_records: int

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "plan"), name)

    @property
    def ordering(self) -> Ordering:
        return _apart(self.plan.ordering)

    def branch(self, root: Fork, index: int) -> LightPlan:
        return replace(self, plan=self.plan.branch(root, index))

    def search(self, rows: Excerpt) -> Search:
        return _LightSearch(self.plan.search(rows), self.heavy)


class _LightSearch:
    def __init__(self, search: Search, heavy: NDArray[np.bool_]) -> None:
        self._search, self._heavy = search, heavy
        self.ordering, self.width = _apart(search.ordering), search.width

    def __sizeof__(self) -> int:
        return self._search.__sizeof__()

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> WalkResult:
        walked = self._search.walk(stretch, budget, cancel)
        light = np.diff(offsets_of(~self._heavy[walked.found.items])[walked.found.offsets])
        if light.all():
            return walked
        found = walked.found.take(np.flatnonzero(light))
        return walked._replace(found=found._replace(offsets=found.offsets.astype(np.int32)))

    def fork(self, path: Prefix) -> Fork | None:
        return self._search.fork(path)
