"""The search of every kind on plain rows, as the scheduler sees it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.arena import aligned
from dpfci.compiled.records import Pins
from dpfci.database.arrays import read_only
from dpfci.database.excerpt import Excerpt
from dpfci.engines.closed_probability import Accuracy
from dpfci.engines.kinds import Kind
from dpfci.engines.protocol import Ordering
from dpfci.engines.rows import spectrum
from dpfci.engines.rows.integer_sums import KNOWN_WORDS, fill_pool
from dpfci.engines.rows.state import (
    EXCLUDED,
    ROW_WORDS,
    SUM_WORDS,
    Distribution,
    Gaps,
    Patterns,
    RowsGoal,
    RowsNode,
    RowsWalk,
    Units,
)
from dpfci.engines.rows.visit import KERNELS, write_rows_fork
from dpfci.engines.walker import CompiledSearch, WalkerCache, WalkerSpec


class RowsSetting(NamedTuple):
    """A row search needs these values beside its rows."""

    goal: dict[str, Any]
    accuracy: dict[str, Any]
    columns: list[str]
    codes: NDArray[np.int32]
    """This gives the code of each rank."""
    roles: NDArray[np.int32]
    """This gives the role of each code: EXCLUDED, REQUIRED or 0."""
    kind: Kind
    ordering: Ordering
    open_root: bool
    """If true, the root is the empty itemset whatever all rows hold, and its rarest item comes first."""


class RowsSearch(CompiledSearch):
    """This `Search` walks the tree of the itemsets that are closed with all rows present."""

    def __init__(self, setting: RowsSetting, rows: Excerpt, width: int) -> None:
        if rows.patterns is not None and not (filled := np.diff(rows.offsets) > 0).all():
            kept = filled[rows.patterns]
            rows = rows._replace(weights=rows.weights[kept], patterns=rows.patterns[kept])
        super().__init__(rows)
        self._setting, self.width, self.ordering = setting, width, setting.ordering

    def above_root(self, pins: Pins) -> WalkerSpec:
        """Return a spec whose first node is the rows as they are. Its one branch leads to the root."""
        setting, rows = self._setting, self._rows
        items, lists, lengths = len(setting.codes), len(rows.offsets) - 1, np.diff(rows.offsets)
        goal = pins.record(RowsGoal, codes=setting.codes, roles=setting.roles[setting.codes], **setting.goal)
        merged, patterns = (
            rows.patterns is not None,
            np.empty(0, np.int32) if rows.patterns is None else rows.patterns,
        )
        words = SUM_WORDS if merged else ROW_WORDS
        # Rows are read in whole lanes, as if merged, so the last ones need something after them.
        pool = aligned(8 * (lists * words + SUM_WORDS), np.zeros).view(np.int64)
        own_lengths = np.zeros(lists if merged else 0, np.int64)
        fill_pool(goal.view(np.int64), read_only(rows.weights), read_only(patterns), pool, own_lengths)
        holders = np.flatnonzero(lengths if merged else (rows.weights > 0) & (lengths > 0)).astype(np.int32)
        # One more item than there are, rarer than any, stands for "all the rows to be searched".
        ranks, tallies = np.full(items + 1, items, np.int32), np.zeros(items + 1, np.int64)
        ranks[setting.codes], tallies[items] = np.arange(items), pool[holders.astype(np.int64) * words].sum()
        database = pins.record(
            RowsNode,
            units=pins.record(
                Units, pool=pool, places=np.arange(0, len(pool), words), lengths=own_lengths, merged=merged
            ),
            count=-1,
            slots=items,
            closing=int(setting.goal["absorbing"] and not setting.open_root),
            extending=np.packbits(
                np.append(setting.roles != EXCLUDED, [False] * (64 - items % 64)), bitorder="little"
            ).view(np.int64),
            ranks=ranks,
            tallies=tallies,
            starts=rows.offsets,
            entries=rows.items,
            entry_count=len(rows.items),
            holder_starts=np.append(np.zeros(items + 1, np.int64), len(holders)),
            holders=holders,
            branches=np.array([items], np.int32),
            width=1,
        )
        source = pins.record(
            Patterns,
            rows=len(patterns),
            lists=patterns,
            weights=rows.weights,
            count=lists,
            starts=rows.offsets,
            codes=rows.items,
        )

        def extra_fields(pins: Pins) -> dict[str, Any]:
            support = pins.record(
                Distribution,
                known=aligned(8 * KNOWN_WORDS, np.zeros).view(np.int64),
                circles=aligned(8 * spectrum.KEPT_CIRCLES**2 * spectrum.CIRCLE_BLOCK).view(float),
                circle_supports=np.zeros(spectrum.KEPT_CIRCLES, np.int64),
            )
            scratch = {
                "item_sums": np.zeros(items + 16, np.int64),
                "item_marks": np.zeros(items + 32, np.int32),
                "last_pruners": np.zeros(items, np.int64),
                "rank_slots": np.empty(items, np.int32),
            }
            return {
                "goal": goal,
                "accuracy": pins.record(Accuracy, **setting.accuracy),
                "support": support,
                "gaps": pins.record(Gaps),
                "patterns": source,
                **scratch,
            }

        return WalkerSpec(
            KERNELS[setting.kind],
            write_rows_fork,
            RowsWalk,
            extra_fields,
            database,
            setting.columns,
            int(lengths.max(initial=0)),
            items,
        )

    def _build_spec(self, pins: Pins) -> WalkerSpec:
        """Lay the root out once, in an arena of its own: the candidate items, and their rows."""
        above = self.above_root(pins)
        walkers = WalkerCache(
            above, 8 * len(self._rows.items) + 192 * len(self._rows.offsets) + 64 * above.items + (1 << 16)
        )
        pins.keep(walkers)
        root = walkers.use(lambda walker: walker.node((0,)))
        if root is None:
            return above._replace(root=pins.record(RowsNode))
        root["own_row"], root["width"], root["backwards"] = 1, root["width"] + 1, self._setting.open_root
        return above._replace(root=root)
