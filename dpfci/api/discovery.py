"""`discover` finds the few itemsets that occur together most beyond chance. It needs no threshold."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from dpfci.api.foreground import foreground, progress_bar
from dpfci.api.request import READING, Request, probability, refuse_unknown, whole
from dpfci.api.sources import WHERE, RunContext
from dpfci.api.staging import check_rounds, stage
from dpfci.api.table import PatternTable
from dpfci.readers.options import ReadOptions
from dpfci.results.batches import with_values
from dpfci.results.columns import DISCOVERIES, schema_of
from dpfci.results.listing import Contents
from dpfci.results.provenance import NARROWING, Provenance, RowCounts, evaluated_on

OPTIONS = (*NARROWING, *WHERE, "output", "title", "progress")
"""These are the options of `mine` that `discover` takes too."""


class Discoveries(PatternTable):
    """Each row is an itemset whose items occur together beyond chance. The highest leverage leads."""

    def evaluate(self, data: Any, **options: Any) -> Discoveries:
        """Give the same itemsets in the same order, with their values on other data, however low.

        The p-values are adjusted over these rows alone. The options are those of `read`, and those of `mine`
        that say where to run.
        """
        from dpfci.findings.discovery import measured
        from dpfci.findings.passes import Passes

        with self._opened(self.evaluate, data, options) as (_, database, absence):
            passes = Passes(database)
            rows = [
                with_values(batch, measured(passes, passes.match(batch["itemset"]), len(self)))
                for batch in self._batches()
            ]
        schema = schema_of(_columns(database.sample), self._schema.field(0).type.value_type)
        provenance = partial(evaluated_on, database, self.provenance)
        contents = Contents(schema, rows.copy, RowCounts(len(self)), provenance, self._evaluated)
        return Discoveries(contents, database, absence)


def discover(data: Any, top_k: int = 20, alpha: float = 0.05, **options: Any) -> Discoveries:
    """Find different itemsets of two or more items that occur together more often than chance explains.

    If the items are independent, the chance of any finding at all is `alpha` at most. An itemset that those
    before it explain is left out.

    Args:
        data: A `Database`, a path, a frame, a matrix or a list of rows.
        top_k: The most findings to give.
        alpha: The greatest adjusted p-value that is kept.
        options: Those of `read`; and of `mine`, those that narrow the itemsets or say where to run and write.
    """
    from dpfci.findings.candidates import rounds
    from dpfci.findings.discovery import discovered, measured
    from dpfci.findings.passes import Passes

    refuse_unknown(discover, options, OPTIONS + READING)
    top_k, alpha = whole("top_k", top_k), probability("alpha", alpha)
    mining, reading, deliver = stage(discover, [data], options | {"top_k": top_k, "min_expected_support": 1})
    check_rounds(mining)
    request = Request.of(min_expected_support=1, **{name: mining.get(name) for name in NARROWING})
    with foreground(), RunContext.taken_from(mining) as context:
        database = context.open(data, ReadOptions.of(reading))
        search, passes = request.options(database), Passes(database)
        searched = rounds(database, replace(search, top_k=None), context.execution.executor_factory, True)
        with progress_bar("discover", top_k, "findings", mining.get("progress")) as bar:
            itemsets, limits = discovered(passes, searched, top_k, alpha, lambda now: bar.update(now - bar.n))
        lists = pa.RecordBatch.from_arrays([itemsets.labelled(database.labels)], ["itemset"])
        rows = [with_values(lists, measured(passes, itemsets, None))]

    def provenance() -> Provenance:
        source, definition = Provenance.of(database, search), f"beyond chance: adjusted p-value <= {alpha:g}"
        return replace(source, options=source.options | {"alpha": alpha}, definition=definition)

    schema = schema_of(_columns(database.sample), database.labels.type)
    where = " in the checked records" if database.sample else ""
    empty = "" if itemsets.size else f"no items occur together more often than chance explains{where}"
    contents = Contents(schema, rows.copy, RowCounts(itemsets.size), provenance)
    return deliver(Discoveries(contents, database, "; ".join(filter(None, [empty, limits]))))


def _columns(sample: Any) -> list[str]:
    return list(DISCOVERIES.meanings if sample else DISCOVERIES.required)
