"""Kind `closed`: the search as the scheduler sees it."""

from __future__ import annotations

from typing import Any

import numpy as np

from dpfci.compiled.records import Pins
from dpfci.database.plain import PlainDatabase
from dpfci.engines.closed import spectrum
from dpfci.engines.closed.goal import closed_goal, most_branches
from dpfci.engines.closed.state import (
    ROW_WORDS,
    SUM_WORDS,
    ClosedGoal,
    ClosedNode,
    ClosedWalk,
    Distribution,
    Gaps,
    Units,
)
from dpfci.engines.closed.visit import spell_closed_fork, walk_closed
from dpfci.engines.ladder import Aims, aims_of
from dpfci.engines.options import Options
from dpfci.engines.protocol import Ordering
from dpfci.engines.walker import Berth, Blueprint, CompiledSearch


class ClosedSearch(CompiledSearch):
    """The tree of the itemsets that are closed with all rows present. See `Search`.

    Without `threshold_prunes`, every itemset is reported with its value, however low.
    """

    ordering = Ordering("last", "items by falling count")

    def __init__(
        self, database: PlainDatabase, options: Options, floor: float, threshold_prunes: bool = True
    ) -> None:
        super().__init__()
        self._offsets, self._items, self._columns = database.offsets, database.items, options.columns
        self._goal, self._pool = closed_goal(database, options, floor, threshold_prunes)
        self._aims = aims_of(options, threshold_prunes)
        common = database.item_counts >= options.min_support
        order = np.flatnonzero(common)[np.argsort(-database.item_counts[common], kind="stable")]
        self._codes = np.concatenate([order, np.flatnonzero(~common)], dtype=np.int32)
        excluded = np.zeros(len(self._codes), np.int32)
        excluded[list(options.exclude)] = 1
        self._excluded = excluded[self._codes]
        # An itemset that is closed among the rows that hold some items holds those items too.
        lengths = np.diff(self._offsets)
        if options.include:
            self._holders = database.holding(options.include)[0].astype(np.int32)
        else:
            self._holders = np.flatnonzero((database.row_probabilities > 0) & (lengths > 0)).astype(np.int32)
        self._longest = int(lengths.max(initial=0))
        self.width = 1 + most_branches(database, self._goal)

    def above_root(self, pins: Pins) -> Blueprint:
        """A blueprint whose first node is the database as it is. Its one branch leads to the root."""
        items = len(self._codes)
        goal = pins.record(ClosedGoal, codes=self._codes, excluded=self._excluded, **self._goal)
        # One more item than there are, rarer than any, stands for "all the rows to be searched".
        ranks, tallies = np.full(items + 1, items, np.int32), np.zeros(items + 1, np.int64)
        ranks[self._codes], tallies[items] = np.arange(items), len(self._holders)
        database = pins.record(
            ClosedNode,
            units=pins.record(Units, pool=self._pool, places=np.arange(0, len(self._pool), ROW_WORDS)),
            slots=items,
            ranks=ranks,
            tallies=tallies,
            starts=self._offsets,
            entries=self._items,
            entry_count=len(self._items),
            holder_starts=np.zeros(items + 1, np.int64),
            holders=self._holders,
            branches=np.array([items], np.int32),
            width=1,
        )

        def own_fields(pins: Pins) -> dict[str, Any]:
            support = pins.record(
                Distribution,
                scratch=np.empty(SUM_WORDS),
                circles=np.empty(spectrum.KEPT_CIRCLES**2 * spectrum.CIRCLE_BLOCK),
                circle_supports=np.zeros(spectrum.KEPT_CIRCLES, np.int64),
            )
            scratch = {"item_tallies": np.zeros(items, np.int64), "item_marks": np.zeros(items, np.int32)}
            return {
                "goal": goal,
                "aims": pins.record(Aims, **self._aims),
                "support": support,
                "gaps": pins.record(Gaps),
                **scratch,
            }

        return Blueprint(
            walk_closed,
            spell_closed_fork,
            ClosedWalk,
            own_fields,
            database,
            self._columns,
            self._longest,
            items,
        )

    def _draw_blueprint(self, pins: Pins) -> Blueprint:
        """Lay the root out once, in an arena of its own: the candidate items, and their rows."""
        above = self.above_root(pins)
        berth = Berth(
            above, 8 * len(self._items) + 192 * len(self._holders) + 64 * len(self._codes) + (1 << 16)
        )
        pins.keep(berth)
        root = berth.use(lambda walker: walker.node((0,)))
        if root is None:
            return above._replace(root=pins.record(ClosedNode))
        root["own_row"], root["width"] = 1, root["width"] + 1
        return above._replace(root=root)
