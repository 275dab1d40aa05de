"""Kind `closed` on plain rows: the items' order, and what each branch of the root needs. See `Plan`.

An itemset that is closed among the rows that hold some items holds those items too. So a branch is the same
search again, on the rows of its item, and with the rarer branches' items excluded.
"""

from __future__ import annotations

import copy

import numpy as np
from numpy.typing import NDArray

from dpfci.database.census import Census
from dpfci.database.excerpt import Excerpt
from dpfci.engines.closed.goal import closed_goal, least_mean
from dpfci.engines.closed.search import ClosedSearch, ClosedSetting
from dpfci.engines.closed.sparse_nodes import DENSE
from dpfci.engines.ladder import aims_of
from dpfci.engines.options import Options
from dpfci.engines.protocol import OWN_ROW, Fork, PairRule


class ClosedPlan:
    ordering = ClosedSearch.ordering
    takes_patterns = True

    def __init__(self, census: Census, options: Options, floor: float, threshold_prunes: bool) -> None:
        self._goal = goal = closed_goal(census, options, floor, threshold_prunes)
        common = census.item_counts >= options.min_support
        order = np.flatnonzero(common)[np.argsort(-census.item_counts[common], kind="stable")]
        codes, excluded = (
            np.concatenate([order, np.flatnonzero(~common)], dtype=np.int32),
            np.zeros(census.labels, np.int32),
        )
        excluded[list(options.exclude)] = 1
        self._setting = ClosedSetting(
            goal, aims_of(options, threshold_prunes), options.columns, codes, excluded
        )
        self.required, self.divisible = options.include, True
        self._width = 1 + int(np.count_nonzero(self._reaching(census, "branch_tally")))
        live = census.item_rows[self._reaching(census, "live_tally")]
        self._planes = -(-len(live) // 64)
        self.dense = len(live) <= 64 or len(live) * census.possible <= DENSE * int(live.sum())
        mass = least_mean(goal, "live_tally")
        weighing = mass > options.min_support * census.mass / max(census.possible, 1)
        self.pair_rule = (
            PairRule(1.0, 1 / goal["tally_scale"], mass)
            if weighing
            else PairRule(0.0, 1.0, options.min_support)
        )

    def _reaching(self, root: Census, tally: str) -> NDArray[np.bool_]:
        counts = root.item_counts
        return (counts >= self._goal["min_support"]) & (
            root.item_means >= least_mean(self._goal, tally, counts)
        )

    def relevant(self, root: Census) -> NDArray[np.bool_]:
        live = self._reaching(root, "live_tally")
        # The root's own itemset needs only the gaps that may be empty. A gap's LOG is at least its mass.
        near = root.item_means >= root.mass * (1 - 1e-6) - self._goal["most_log"]
        return live if self.divisible else live & near

    def root(self, root: Census) -> Fork:
        """With nothing required, the items that all rows hold are the commonest, and may be branches."""
        shared = (root.item_rows == root.possible) & bool(self.required)
        wanted, codes = (
            self._reaching(root, "branch_tally") & ~shared & (self._setting.excluded == 0),
            self._setting.codes,
        )
        branches = np.concatenate([[OWN_ROW], codes[wanted[codes]]], dtype=np.int32)
        return Fork(np.flatnonzero(shared & (root.possible > 0)).astype(np.int32), branches)

    def branch(self, root: Fork, index: int) -> ClosedPlan:
        plan, excluded = copy.copy(self), self._setting.excluded.copy()
        excluded[root.branches[index + 1 :]] = 1
        plan._setting = self._setting._replace(excluded=excluded)
        plan._width, plan.divisible = max(index, 1), index > 0
        plan.required = (*self.required, *root.branches[index : index + (index > 0)].tolist())
        return plan

    def room(self, rows: int, lists: int, entries: int, merged: bool) -> int:
        if not merged:
            return 130 * rows + 14 * entries
        return 12 * rows + (330 + 24 * self._planes) * lists + 8 * entries

    def search(self, rows: Excerpt) -> ClosedSearch:
        return ClosedSearch(self._setting, rows, self._width)
