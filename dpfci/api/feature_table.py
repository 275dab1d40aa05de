"""`dpfci transform` gives its features as a long table, or as a matrix in a file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from dpfci.api.foreground import foreground
from dpfci.api.sources import RunContext
from dpfci.api.table import PatternTable
from dpfci.results.columns import label_type
from dpfci.results.destinations import Target
from dpfci.results.listing import Contents, Listing
from dpfci.results.provenance import RowCounts
from dpfci.storage.places import Place
from dpfci.storage.whole import AtomicFile
from dpfci.wording import counted, printable


class FeatureTable(Listing):
    """This holds the features of `transform` as a long table, with a row for each value above 0."""

    def __init__(self, itemsets: PatternTable, context: RunContext, data: Any, **reading: Any) -> None:
        """The rows can be read for as long as the context lasts."""
        from dpfci.findings.features import feature_rows, held_blocks
        from dpfci.findings.passes import Passes

        with foreground():
            database = context.open(data, itemsets._reading(reading))
            self._remarks = itemsets._absence(database.labels), database.reading
            self._itemsets, self._passes, ids = itemsets, Passes(database), database.record_ids
            size = sum(len(held.numbers) for _, held in held_blocks(itemsets._itemsets(), self._passes))
        if ids is not None:
            ids = None if ids.null_count else ids.cast(label_type(ids.type))
        transaction = pa.int64() if ids is None else ids.type
        lists = itemsets._schema.field(0).with_name("itemset")
        schema = pa.schema([lists, ("transaction", transaction), ("probability", pa.float64())])

        def rows() -> Iterator[pa.RecordBatch]:
            return feature_rows(itemsets._itemsets(), self._passes, ids)

        super().__init__(Contents(schema, rows, RowCounts(size), lambda: None))

    def write(self, target: Target) -> None:
        """A .npz file gets the matrix, as `scipy.sparse.load_npz` reads it."""
        if not is_matrix_file(target):
            return super().write(target)
        from scipy import sparse

        from dpfci.findings.features import feature_matrix

        with AtomicFile(Place.of(os.fspath(target))) as file:  # type: ignore[arg-type]
            sparse.save_npz(file, feature_matrix(self._itemsets._itemsets(), self._passes), compressed=False)

    def summary(self) -> str:
        sides = counted(self._passes.records, "transaction"), counted(len(self._itemsets), "itemset")
        line = f"{counted(len(self), 'value')} above 0 for {' and '.join(sides)}"
        return printable("; ".join(filter(None, [line, *self._remarks])))


def is_matrix_file(target: Target | None) -> bool:
    return isinstance(target, str | os.PathLike) and os.fspath(target).lower().endswith(".npz")
