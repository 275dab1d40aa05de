"""`Result.evaluate` chooses the values to work out on other data, and makes a table of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dpfci.api.request import Request, within_reach
from dpfci.clusters.execution import Execution
from dpfci.database.base import AnyDatabase
from dpfci.engines.kinds import BY_EXPECTED_SUPPORT, KINDS
from dpfci.errors import InputError
from dpfci.findings.evaluation import evaluated
from dpfci.findings.passes import Passes
from dpfci.results.batches import Tabulator, found_counts
from dpfci.results.headroom import MemoryGuard
from dpfci.results.listing import Contents
from dpfci.results.provenance import NARROWING, Provenance, RowCounts, elsewhere

_DECIDING = ("kind", "method", "epsilon", "delta", "seed")


def evaluation_request(source: Provenance | None, columns: list[str], **thresholds: Any) -> Request:
    """Return the result's options, with any thresholds given. With no support, there are no tails."""
    given = {name: value for name, value in thresholds.items() if value is not None}
    if source and source.options["min_expected_support"] is None:
        own = {name: source.options[name] for name in ("min_support", "min_probability", *_DECIDING)}
        own["min_support"] = source.min_support_share or own["min_support"]
        return Request.of(**own | given)
    if "min_support" in given:
        shown = (kind for kind in KINDS.values() if kind.columns and set(kind.columns) <= set(columns))
        return Request.of(kind=next(shown, BY_EXPECTED_SUPPORT).name, **given)
    if given:
        raise InputError("this result keeps no `min_support`: give it together with `min_probability`")
    return Request.of(min_expected_support=source.options["min_expected_support"] if source else 1)


def evaluation(
    batches: Iterable[pa.RecordBatch],
    itemset: pa.Field,
    source: Provenance | None,
    database: AnyDatabase,
    request: Request,
    execution: Execution,
) -> Contents:
    options = request.options(database)
    tabulator, rows, counts = Tabulator.of(database, options), [], RowCounts()
    growth = MemoryGuard("evaluate fewer itemsets")
    for batch, found in evaluated(
        batches, Passes(database), within_reach(options, database), execution.executor_factory
    ):
        rows.append(tabulator.batch(found).set_column(0, "itemset", batch["itemset"]))
        counts = counts.plus(found_counts(found))
        growth.add(rows[-1].nbytes, f"the values have grown to {counts.rows:,} itemsets")

    def provenance() -> Provenance | None:
        if source is None:
            return None
        here = Provenance.of(database, options, request.share)
        narrowing = {name: source.options[name] for name in NARROWING}
        support = f" at support {options.min_support:,}" if options.min_expected_support is None else ""
        return replace(here, options=here.options | narrowing, definition=elsewhere(source, support))

    return Contents(tabulator.schema.set(0, itemset), rows.copy, counts, provenance)
