"""The search of every kind on any data, as the scheduler sees it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.arena import aligned
from dpfci.compiled.records import Pins
from dpfci.database.plain import PlainDatabase
from dpfci.engines.ladder import Aims, aims_of
from dpfci.engines.options import Options
from dpfci.engines.protocol import Ordering
from dpfci.engines.support import projection, state
from dpfci.engines.support.absorbers import PROBE_BLOCKS
from dpfci.engines.support.goal import support_goal, uncertainty_of
from dpfci.engines.support.rows import block_rows, block_words
from dpfci.engines.support.visit import spell_support_fork, walk_support, walk_support_closed
from dpfci.engines.tails import recurrence
from dpfci.engines.walker import Blueprint, CompiledSearch

_CELLS_PER_ENTRY, _SMALL_PROJECTION = 32, 1 << 24
_LIVE_NATS = 54.0
"""`find_absorbers` looks at no item that takes more, even among 2^31 items and for a tie."""


def _is_dense(entries: int, cells: int, uncertainty: int) -> bool:
    """Whether one projection should serve the whole search. A cell of it is a bit, or a float."""
    roomy = uncertainty != state.BY_ITEM or cells <= _SMALL_PROJECTION
    return cells <= entries * (_CELLS_PER_ENTRY if roomy else _CELLS_PER_ENTRY // 4)


def _branch_order(
    database: PlainDatabase, options: Options, goal: dict[str, Any], means: NDArray[np.float64], live: Any
) -> tuple[NDArray[np.int32], int]:
    """The candidate items, and how many at the front can only absorb. The others come by rising count."""
    counts = database.item_counts
    barred = means < max(goal["floor_mean"], goal["least_mean"])
    barred[list(options.exclude)] = True
    usable = ((means >= goal["least_mean"]) & (counts > 0)) | live
    order = np.flatnonzero(usable if options.traits.absorption else usable & ~barred).astype(np.int32)
    return order[np.lexsort((counts[order], ~barred[order]))], int(barred[order].sum())


class SupportSearch(CompiledSearch):
    """The tree of the frequent itemsets, less those that a certain item absorbs. See `Search`."""

    ordering = Ordering("first", "first items by rising count, later ones by rising expected support")

    def __init__(
        self, database: PlainDatabase, options: Options, floor: float = 0.0, threshold_prunes: bool = True
    ) -> None:
        super().__init__()
        self._goal, unfloored = support_goal(database, options, floor, threshold_prunes)
        self._columns = options.columns
        self._aims = aims_of(options, threshold_prunes) if options.traits.by_worlds else None
        uncertainty, counts = uncertainty_of(database), database.item_rows
        means = database.item_expected_supports * (1 + state.MARGIN)
        # An item that is itself too rare can still absorb in some worlds, if it is not far too rare.
        live = (
            (means >= unfloored - _LIVE_NATS)
            & (database.item_counts >= options.min_support)
            & bool(self._aims)
        )
        # The layout decides the order of the sums, so nothing that narrows the search may bear on it.
        usable = counts[((means >= unfloored) & (counts > 0)) | live]
        self._most_rows = int(np.count_nonzero(database.row_probabilities))
        self._dense = _is_dense(int(usable.sum()), len(usable) * self._most_rows, uncertainty)
        order, first_rank = _branch_order(database, options, self._goal, means, live & self._dense)
        ranks = np.full(len(counts), -1, np.int32)
        ranks[order] = np.arange(len(order))
        # The branches after an included item's would pass over it.
        end = int(ranks[list(options.include)].min(initial=len(order) - 1)) + 1
        self.width = max(end - first_rank, 0)

        self._data: dict[str, Any] = {
            "uncertainty": uncertainty,
            "offsets": database.offsets,
            "items": database.items,
            "row_chances": database.row_probabilities,
            "order": order,
            "order_size": len(order),
            "ranks": ranks,
            "first_rank": first_rank,
            "means": means,
            "labels": len(counts),
        }
        if database.item_probabilities is not None:
            self._data["item_chances"] = database.item_probabilities
        if database.record_offsets is not None:
            self._data |= {"versioned": 1, "records": database.records}
        if database.rival_groups is not None:
            self._data |= {"grouped": 1, "groups": database.rival_groups}
        if not self._dense:
            holders = database.holders(order[first_rank:end])
            self._data |= {"holder_offsets": holders.offsets, "holder_rows": holders.numbers}
            if uncertainty == state.BY_ITEM:
                self._data["holder_chances"] = holders.chances
            self._most_rows = int(counts[order].max(initial=0))

    def _draw_blueprint(self, pins: Pins) -> Blueprint:
        items, labels, rows = len(self._data["order"]), len(self._data["ranks"]), self._most_rows + 64
        goal, data = (
            pins.record(state.SupportGoal, **self._goal),
            pins.record(state.SupportData, **self._data),
        )
        whole = _whole_projection(data, self._data) if self._dense else {}
        poisson_supports = self._goal["transactions"] + 1 if self._goal["model"] == state.POISSON else 0

        def own_fields(pins: Pins) -> dict[str, Any]:
            room = whole or {
                "chances": np.zeros(rows),
                "records": np.empty(rows, np.int32),
                "codes": np.empty(items + 1, np.int32),
                "slots": np.zeros(labels, np.int32),
            }
            return {
                "goal": goal,
                "aims": pins.record(Aims, **self._aims or {}),
                "absorbers": pins.record(state.Absorbers),
                "data": data,
                "projection": pins.record(state.Projection, branch=-1, **room),
                "rows": np.empty(rows, np.int32),
                "chances": np.empty(rows),
                "new_chances": np.empty(rows),
                "places": np.empty(rows, np.int64),
                "masses": np.zeros(rows + recurrence.PADDING),
                "probe": np.empty(PROBE_BLOCKS, np.int64),
                "tallies": np.zeros(labels),
                "touched": np.empty(labels + 1, np.int32),
                "keys": np.empty(labels, np.int64),
                "marks": np.zeros(labels, np.int32),
                "poisson_means": np.zeros(poisson_supports),
            }

        root = pins.record(
            state.SupportNode, width=self.width, candidate_count=items, missing=self._goal["included_count"]
        )
        return Blueprint(
            walk_support_closed if self._aims else walk_support,
            spell_support_fork,
            state.SupportWalk,
            own_fields,
            root,
            self._columns,
            items,
            items,
        )


def _whole_projection(data: NDArray[Any], fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a Projection of all the rows that may exist, in which an item's slot is 1 + its rank."""
    uncertainty, order, chances = fields["uncertainty"], fields["order"], fields["row_chances"]
    kept = np.flatnonzero(chances).astype(np.int32)
    stride = -(-len(kept) // block_rows(uncertainty)) * block_words(uncertainty)
    whole = {
        "whole": 1,
        "size": len(kept),
        "rows": kept,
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
