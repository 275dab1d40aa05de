"""Every kind on any data: the candidate items, their order, and the layout. See `Plan`."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.database.census import Census
from dpfci.database.excerpt import Excerpt
from dpfci.engines.closed_probability import accuracy_of
from dpfci.engines.commonest import heavy_items
from dpfci.engines.options import Options
from dpfci.engines.protocol import Fork, PairRule
from dpfci.engines.support import state
from dpfci.engines.support.goal import support_goal, uncertainty_of
from dpfci.engines.support.search import SupportSearch, SupportSetting
from dpfci.engines.support.summed import RowSource, SummedSearch
from dpfci.engines.support.visit import KERNELS
from dpfci.engines.thresholds import SupportModel

_CELLS_PER_ENTRY, _SMALL_PROJECTION = 32, 1 << 24
MANY_ROWS, MANY_CELLS, MANY_ENTRIES = 1 << 13, 1 << 20, 1 << 25
_FILLED, _SHARE, _LEAST_IF_CLOSED = 0.8, 8, 2048
_LEAST_MEAN = 0.01
"""A pass rounds each row by a fixed amount, which would cost a far lower expected support its last digits."""
_LIVE_NATS = 54.0
"""`find_absorbers` looks at no item that takes more, even among 2^31 items and for a tie."""


def _is_dense(entries: int, cells: int, census: Census) -> bool:
    """Return whether one projection should serve the whole search. A cell of it is a bit, or a float."""
    cheap_cells = cells <= _SMALL_PROJECTION if census.by_item else not census.versioned
    return cells <= entries * (_CELLS_PER_ENTRY if cheap_cells else _CELLS_PER_ENTRY // 4)


def _goes_by_passes(census: Census, options: Options, counts: NDArray[np.int64]) -> bool:
    """Return whether dense data is summed in passes. That decides the bits, so memory must have no say."""
    if census.has_plain_rows:  # The Poisson model and expected supports cannot divide dense rows.
        return bool(heavy_items(census).any())
    if census.entries >= MANY_ENTRIES:
        return True
    # Vectors can skip the rows that lack an itemset, and have them at hand for an item that nearly absorbs.
    is_filled = counts.sum() >= _FILLED * len(counts) * census.possible
    is_filled |= options.min_support * _SHARE >= census.possible
    is_cheap = options.min_support >= _LEAST_IF_CLOSED or not options.traits.by_worlds
    is_coarse = SupportModel(options).least_mean(options.min_support) > _LEAST_MEAN
    is_large = census.possible >= MANY_ROWS and len(counts) * census.possible >= MANY_CELLS
    return bool(census.by_item and is_large and is_filled and is_cheap and is_coarse)


def _branch_order(
    census: Census, options: Options, goal: dict[str, Any], means: NDArray[np.float64], live: Any
) -> tuple[NDArray[np.int32], int]:
    """Return the candidate items by rising count, and how many at the front can only absorb."""
    counts = census.item_counts
    absorb_only = means < max(goal["floor_mean"], goal["least_mean"])
    absorb_only[list(options.exclude)] = True
    usable = ((means >= goal["least_mean"]) & (counts > 0)) | live
    order = np.flatnonzero(usable if options.traits.absorption else usable & ~absorb_only).astype(np.int32)
    return order[np.lexsort((counts[order], ~absorb_only[order]))], int(absorb_only[order].sum())


def _most_selective(census: Census, codes: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return up to 32 items that best tell rows apart: those nearest to being in half of them."""
    missing = census.possible - census.item_rows[codes]
    order = np.argsort(abs(2 * missing - census.possible), kind="stable")
    return codes[order[missing[order] > 0][:32]]


class SupportPlan:
    ordering = SupportSearch.ordering
    merging, most_records = False, math.inf
    required: tuple[int, ...] = ()

    def __init__(
        self,
        census: Census,
        rival_groups: NDArray[np.int32] | None,
        options: Options,
        floor: float,
        threshold_prunes: bool,
        summed: bool = False,
    ) -> None:
        kind = options.traits
        kind.check_in(KERNELS, "support")
        goal, unfloored = support_goal(census, options, floor, threshold_prunes)
        accuracy = accuracy_of(options, threshold_prunes) if kind.by_worlds else None
        uncertainty, counts = uncertainty_of(census), census.item_rows
        means = census.item_means * (1 + state.MARGIN)
        # An item that is itself too rare can still absorb in some worlds, if it is not far too rare.
        live = (
            (means >= unfloored - _LIVE_NATS) & (census.item_counts >= options.min_support) & kind.by_worlds
        )
        # The layout decides the order of the sums, so nothing that narrows the search may affect it.
        usable = np.flatnonzero(((means >= unfloored) & (counts > 0)) | live)
        self.dense = summed or _is_dense(int(counts[usable].sum()), len(usable) * census.possible, census)
        sorting = _most_selective(
            census, usable if self.dense and census.by_item and not census.versioned else usable[:0]
        )
        order, first_rank = _branch_order(census, options, goal, means, live & self.dense)
        ranks = np.full(len(counts), -1, np.int32)
        ranks[order] = np.arange(len(order))
        # The branches after an included item's would pass over it.
        end = int(ranks[list(options.include)].min(initial=len(order) - 1)) + 1
        data: dict[str, Any] = {
            "uncertainty": uncertainty,
            "order": order,
            "order_size": len(order),
            "ranks": ranks,
            "first_rank": first_rank,
            "means": means,
            "labels": len(counts),
        }
        if rival_groups is not None:
            groups = rival_groups[order]
            if len(groups) and groups.min() == groups.max() >= 0:  # One softmax has only single items.
                goal |= {"absorbing": False, "max_length": 1}
            data |= {"grouped": 1, "groups": rival_groups}
        self._setting = SupportSetting(
            kind, goal, accuracy, options.columns, data, self.dense, sorting, max(end - first_rank, 0)
        )
        self._item_rows, self._options, self._rows = counts, options, census.rows
        self.summed = summed or (self.dense and _goes_by_passes(census, options, counts[usable]))
        self.divisible, self.takes_patterns = not self.dense, self.dense and not census.by_item
        # For kind closed, a few rows choose the absorbers to look at, and even a rare one may be among them.
        self._all_relevant = kind.by_worlds and not self.dense
        self.pair_rule = PairRule(1.0, 0.0, 0.0 if self._all_relevant else goal["least_mean"] * (1 - 1e-6))

    def relevant(self, root: Census) -> NDArray[np.bool_]:
        relevant = (self._setting.data["ranks"] >= 0) | self._all_relevant
        relevant[self._setting.sorting] = True
        return relevant

    def root(self, root: Census) -> Fork:
        return Fork(np.empty(0, np.int32), self._branches)

    @property
    def _branches(self) -> NDArray[np.int32]:
        data = self._setting.data
        return data["order"][data["first_rank"] :][: self._setting.width]

    def branch(self, root: Fork, index: int) -> SupportPlan:
        plan, data = copy.copy(self), self._setting.data
        plan._setting = self._setting._replace(
            data=data | {"first_rank": data["first_rank"] + index}, width=1
        )
        plan.divisible = False
        return plan

    def memory_bytes(self, rows: int, lists: int, entries: int, merged: bool) -> int:
        by_item, items = self._setting.data["uncertainty"] == state.BY_ITEM, self._setting.data["order_size"]
        vectors = rows * (items + 8) if self.dense else entries + 4 * rows
        return 8 * lists + 44 * rows + (12 * entries + 8 * vectors if by_item else 4 * entries + vectors // 8)

    def summed_search(self, source: RowSource) -> SummedSearch:
        return SummedSearch(self._setting, self._options, self._rows, source)

    def search(self, rows: Excerpt) -> SupportSearch:
        item_rows = np.zeros(len(self._item_rows), np.int64)
        item_rows[self._branches] = np.minimum(self._item_rows[self._branches], len(rows.weights))
        return SupportSearch(self._setting, rows, item_rows)
