"""The search of every kind on any data, as the scheduler sees it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.arena import aligned
from dpfci.compiled.records import Pins
from dpfci.database.excerpt import Excerpt
from dpfci.engines.closed_probability import Accuracy
from dpfci.engines.kinds import Kind
from dpfci.engines.protocol import Ordering
from dpfci.engines.support import projection, state
from dpfci.engines.support.absorbers import PROBE_WORDS
from dpfci.engines.support.frequency import SQUARE_STEPS
from dpfci.engines.support.rows import block_rows, block_words
from dpfci.engines.support.visit import KERNELS, write_support_fork
from dpfci.engines.tails import recurrence
from dpfci.engines.thresholds import POISSON
from dpfci.engines.walker import CompiledSearch, WalkerSpec


class SupportSetting(NamedTuple):
    """A support search needs these values beside its rows."""

    kind: Kind
    goal: dict[str, Any]
    accuracy: dict[str, Any] | None
    """Only kind closed has this."""
    columns: list[str]
    data: dict[str, Any]
    """These are the fields of `SupportData` that are about the items."""
    dense: bool
    sorting: NDArray[np.intp]
    """Dense rows are put in order of which of these items they hold, so that more blocks are all zeros."""
    width: int


class SupportSearch(CompiledSearch):
    """This `Search` walks the tree of the frequent itemsets, less those that a certain item absorbs."""

    ordering = Ordering("first", "first items by rising count, later ones by rising expected support")

    def __init__(self, setting: SupportSetting, rows: Excerpt, item_rows: NDArray[np.int64]) -> None:
        """Set up the search. `item_rows` counts the rows that hold each item of the root's branches."""
        super().__init__(rows)
        self._setting, self.width = setting, setting.width
        self._data: dict[str, Any] = setting.data | {
            "offsets": rows.offsets,
            "items": rows.items,
            "row_chances": rows.weights,
        }
        if rows.chances is not None:
            self._data["item_chances"] = rows.chances
        if rows.records is not None:
            self._data |= {"versioned": 1, "records": rows.records}
        self._most_rows = len(rows.weights)
        if not setting.dense:
            holders = rows.holders(item_rows)
            self._data |= {
                "holder_offsets": holders.offsets,
                "holder_rows": holders.numbers,
                "holder_chances": holders.chances,
            }
            self._most_rows = int(item_rows.max(initial=0))

    def _table_record(self, pins: Pins) -> NDArray[Any]:
        return pins.record(state.SumTable)

    def _build_spec(self, pins: Pins) -> WalkerSpec:
        setting = self._setting
        items, labels, rows = len(self._data["order"]), len(self._data["ranks"]), self._most_rows + 64
        goal, data = (
            pins.record(state.SupportGoal, **setting.goal),
            pins.record(state.SupportData, **self._data),
        )
        whole = (
            _whole_projection(data, self._data, self._rows.patterns, setting.sorting) if setting.dense else {}
        )
        poisson_supports = setting.goal["transactions"] + 1 if setting.goal["model"] == POISSON else 0

        def extra_fields(pins: Pins) -> dict[str, Any]:
            buffers = whole or {
                "chances": np.zeros(rows),
                "records": np.empty(rows, np.int32),
                "codes": np.empty(items + 1, np.int32),
                "slots": np.zeros(labels, np.int32),
            }
            return {
                "goal": goal,
                "accuracy": pins.record(Accuracy, **setting.accuracy or {}),
                "absorbers": pins.record(state.Absorbers),
                "data": data,
                "table": self._table_record(pins),
                "projection": pins.record(state.Projection, branch=-1, **buffers),
                "rows": np.empty(rows, np.int32),
                "chances": np.empty(rows),
                "new_chances": np.empty(rows),
                "places": np.empty(rows, np.int64),
                "masses": np.zeros(rows + recurrence.PADDING),
                "probe": aligned(8 * PROBE_WORDS).view(np.int64),
                "tallies": np.zeros(labels),
                "touched": np.empty(labels + 1, np.int32),
                "keys": np.empty(labels, np.int64),
                "marks": np.zeros(labels, np.int32),
                "needed_means": np.zeros(SQUARE_STEPS),
                "poisson_means": np.zeros(poisson_supports),
            }

        root = pins.record(
            state.SupportNode, width=self.width, candidate_count=items, missing=setting.goal["included_count"]
        )
        return WalkerSpec(
            KERNELS[setting.kind],
            write_support_fork,
            state.SupportWalk,
            extra_fields,
            root,
            setting.columns,
            items,
            items,
        )


def _whole_projection(
    data: NDArray[Any], fields: dict[str, Any], patterns: NDArray[np.int32] | None, sorting: NDArray[np.intp]
) -> dict[str, Any]:
    """Return the fields of a `Projection` of all possible rows, in which an item's slot is 1 + its rank."""
    uncertainty, order, chances = fields["uncertainty"], fields["order"], fields["row_chances"]
    kept = np.flatnonzero(chances).astype(np.int32)
    if len(sorting):
        bits, running = np.zeros(fields["labels"], np.uint32), np.zeros(len(fields["items"]) + 1, np.uint32)
        bits[sorting] = 1 << np.arange(len(sorting))[::-1]
        np.cumsum(bits.take(fields["items"]), out=running[1:])
        keys = np.diff(running[fields["offsets"]])[kept].astype(np.uint64) << 32 | kept.view(np.uint32)
        kept = np.sort(keys).astype(np.int32)
    stride = -(-len(kept) // block_rows(uncertainty)) * block_words(uncertainty)
    whole = {
        "whole": 1,
        "size": len(kept),
        "rows": kept if patterns is None else patterns[kept],
        "chances": np.concatenate([chances[kept], np.zeros(64)]),
        "vectors": aligned(8 * (len(order) + 1) * stride, np.zeros).view(np.int64),
        "stride": stride,
        "codes": np.concatenate([np.zeros(1, np.int32), order]),
        "slots": fields["ranks"] + 1,
    }
    if "records" in fields:
        whole["records"] = fields["records"][kept]
    pins = Pins()
    projection.fill(data.view(np.int64), pins.record(state.Projection, **whole).view(np.int64))
    return whole
