"""Every kind on plain rows: the items' order, and what each branch of the root needs. See `Plan`.

A branch is the same search again: on the rows of its item, with that item required, and with the items that
come after it excluded.
"""

from __future__ import annotations

import copy
import math

import numpy as np
from numpy.typing import NDArray

from dpfci.database.census import Census
from dpfci.database.excerpt import Excerpt
from dpfci.engines.closed_probability import accuracy_of
from dpfci.engines.options import Options
from dpfci.engines.protocol import OWN_ROW, Fork, Ordering, PairRule
from dpfci.engines.rows.goal import DENSE, least_mean, rows_goal
from dpfci.engines.rows.search import RowsSearch, RowsSetting
from dpfci.engines.rows.state import EXCLUDED, REQUIRED
from dpfci.engines.rows.visit import KERNELS

BY_RANK = Ordering("last", "items by falling count")
BY_COUNT = Ordering("first, then last", "first items by rising count, later ones by falling count")


class RowsPlan:
    takes_patterns, summed, most_records = True, False, math.inf

    def __init__(self, census: Census, options: Options, floor: float, threshold_prunes: bool) -> None:
        options.traits.check_in(KERNELS, "row")
        self._goal = goal = rows_goal(census, options, floor, threshold_prunes)
        self.ordering = BY_COUNT if goal["by_count"] else BY_RANK
        common = census.item_counts >= options.min_support
        order = np.flatnonzero(common)[:: -1 if goal["by_count"] else 1]
        order = order[np.argsort(-census.item_counts[order], kind="stable")]
        codes, roles = (
            np.concatenate([order, np.flatnonzero(~common)], dtype=np.int32),
            np.zeros(census.labels, np.int32),
        )
        roles[list(options.exclude)], roles[list(options.include)] = EXCLUDED, REQUIRED
        accuracy, open_root = accuracy_of(options, threshold_prunes), goal["by_count"] and not options.include
        self._setting = RowsSetting(
            goal, accuracy, options.columns, codes, roles, options.traits, self.ordering, open_root
        )
        self.required, self.divisible = options.include, True
        self._width = 1 + int(np.count_nonzero(self._reaching(census, "branch_tally")))
        live = census.item_rows[self._reaching(census, "live_tally")]
        self._planes = -(-len(live) // 64)
        self.dense = len(live) <= 64 or len(live) * census.possible <= DENSE * int(live.sum())
        self.merging = self.dense and options.min_support >= goal["merge_from"]
        mass = least_mean(goal, "live_tally")
        prune_by_tally = mass > options.min_support * census.typical
        self.pair_rule = (
            PairRule(1.0, 1 / goal["tally_scale"], mass)
            if prune_by_tally
            else PairRule(0.0, 1.0, options.min_support)
        )

    def _reaching(self, root: Census, tally: str) -> NDArray[np.bool_]:
        counts = root.item_counts
        return (counts >= self._goal["min_support"]) & (
            root.item_means >= least_mean(self._goal, tally, counts)
        )

    def relevant(self, root: Census) -> NDArray[np.bool_]:
        live, roles = self._reaching(root, "live_tally"), self._setting.roles
        if not self._goal["absorbing"]:
            return live & (roles != EXCLUDED)
        # The root's own itemset needs only the gaps that may be empty. A gap's LOG is at least its mass.
        near = root.item_means >= root.mass * (1 - 1e-6) - self._goal["most_log"]
        return live if self.divisible or not self._goal["ignored_length"] else live & near

    def root(self, root: Census) -> Fork:
        """Return the root. With nothing required, even the items that all rows hold may be branches."""
        roles, codes = self._setting.roles, self._setting.codes
        own = (
            (root.item_rows == root.possible) & bool(self.required)
            if self._goal["absorbing"]
            else roles == REQUIRED
        )
        items = codes[(self._reaching(root, "branch_tally") & ~own & (roles != EXCLUDED))[codes]]
        if self._goal["by_count"]:
            items = items[np.argsort(-root.item_counts[items], kind="stable")]
        branches = np.concatenate([[OWN_ROW], items[:: -1 if self._setting.open_root else 1]], dtype=np.int32)
        return Fork(np.flatnonzero(own & (root.possible > 0)).astype(np.int32), branches)

    def branch(self, root: Fork, index: int) -> RowsPlan:
        plan, roles, item = (
            copy.copy(self),
            self._setting.roles.copy(),
            root.branches[index : index + (index > 0)],
        )
        later = root.branches[1:index] if self._setting.open_root and index else root.branches[index + 1 :]
        roles[later], roles[item] = EXCLUDED, REQUIRED
        plan._setting = self._setting._replace(roles=roles, open_root=False)
        plan._width, plan.divisible = len(root.branches) - len(later) - len(item), index > 0
        plan.required = (*self.required, *item.tolist())
        return plan

    def memory_bytes(self, rows: int, lists: int, entries: int, merged: bool) -> int:
        if not merged:
            return 130 * rows + 14 * entries
        return 12 * rows + (330 + 24 * self._planes) * lists + 8 * entries

    def search(self, rows: Excerpt) -> RowsSearch:
        return RowsSearch(self._setting, rows, self._width)
