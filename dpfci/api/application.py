"""Any table of itemsets can be applied to other data."""

from __future__ import annotations

import functools
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dpfci.api.foreground import foreground
from dpfci.api.request import READING, refuse_unknown
from dpfci.api.sources import WHERE, RunContext
from dpfci.database.arrays import to_arrow
from dpfci.errors import InputError
from dpfci.readers.infer import reuse
from dpfci.readers.options import ReadOptions
from dpfci.readers.schema import Schema
from dpfci.results.batches import label_type, split_lists
from dpfci.results.destinations import Target
from dpfci.results.labels import show
from dpfci.results.listing import Listing
from dpfci.storage.places import Place
from dpfci.storage.whole import AtomicFile
from dpfci.wording import counted, printable

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class ItemsetListing(Listing):
    """This is a listing whose first column is `itemset`. Other data has its items under the same labels."""

    def transform(self, data: Any, **options: Any) -> csr_array:
        """Give the probability that each transaction of `data` (a row) holds each itemset (a column).

        The data is read as the mined data was. The options of `read` change that, and those of `mine` say
        where to run. An item that the data lacks has probability 0.
        """
        from dpfci.findings.features import feature_matrix
        from dpfci.findings.passes import Passes

        refuse_unknown(self.transform, options, WHERE + READING)
        with foreground(), RunContext.taken_from(options) as context:
            database = context.open(data, self._reading(options))
            self._absence(database.labels)
            return feature_matrix(self._batches(), Passes(database))

    @functools.cached_property
    def _items(self) -> list[Any]:
        """Return the labels that the itemsets hold."""
        items: set[Any] = set()
        for batch in self._batches():
            _, codes, labels = split_lists(batch["itemset"])
            items.update(labels.take(to_arrow(np.flatnonzero(np.bincount(codes)))).to_pylist())
        return sorted(items)

    def _reading(self, given: dict[str, Any]) -> ReadOptions:
        """Return the user's options together with the schema of the mined data, as far as that is known."""
        record = self.provenance and self.provenance.schema
        stored = Schema.from_record(record) if record else reuse.schema_in(self._items)
        return replace(ReadOptions.of(given), stored=stored)

    def _absence(self, labels: pa.Array) -> str:
        """Say which of the items other data lacks. Refuse data that has none of them, or other bins."""
        reuse.refuse_other_bins(self._items, labels)
        present = set(map(str, labels.to_pylist()))
        absent = [item for item in self._items if str(item) not in present]
        shown = show(absent[:3]) + (" ..." if len(absent) > 3 else "")
        if absent and len(absent) == len(self._items):
            own = (
                f"its own items are like {show(labels[:3].to_pylist())}" if len(labels) else "it has no items"
            )
            raise InputError(
                printable(f"this data has none of the itemsets' items, such as {shown}: {own}. ")
                + "Give data with the same columns and labels, or the options that read it so"
            )
        return (
            f"this data lacks {len(absent):,} of their {counted(len(self._items), 'item')}: {shown}"
            if absent
            else ""
        )


class FeatureTable(Listing):
    """This holds the features of `transform` as a long table, with a row for each value above 0."""

    def __init__(self, itemsets: ItemsetListing, context: RunContext, data: Any, **reading: Any) -> None:
        """The rows can be read for as long as the context lasts."""
        from dpfci.findings.features import feature_rows, held_blocks
        from dpfci.findings.passes import Passes

        with foreground():
            database = context.open(data, itemsets._reading(reading))
            self._remarks = itemsets._absence(database.labels), database.reading
            self._itemsets, self._passes, ids = itemsets, Passes(database), database.record_ids
            size = sum(len(held.numbers) for _, held in held_blocks(itemsets._batches(), self._passes))
        if ids is not None:
            ids = None if ids.null_count else ids.cast(label_type(ids.type))
        transaction = pa.int64() if ids is None else ids.type
        schema = pa.schema(
            [itemsets._schema.field(0), ("transaction", transaction), ("probability", pa.float64())]
        )
        super().__init__(
            schema, lambda: feature_rows(itemsets._batches(), self._passes, ids), size, lambda: None
        )

    def write(self, target: Target) -> None:
        """A .npz file gets the matrix, as `scipy.sparse.load_npz` reads it."""
        if not is_matrix_file(target):
            return super().write(target)
        from scipy import sparse

        from dpfci.findings.features import feature_matrix

        with AtomicFile(Place.of(os.fspath(target))) as file:  # type: ignore[arg-type]
            sparse.save_npz(file, feature_matrix(self._itemsets._batches(), self._passes), compressed=False)

    def summary(self) -> str:
        sides = counted(self._passes.records, "transaction"), counted(len(self._itemsets), "itemset")
        line = f"{counted(len(self), 'value')} above 0 for {' and '.join(sides)}"
        return printable("; ".join(filter(None, [line, *self._remarks])))

    @property
    def _ranking(self) -> list[str]:
        return []

    @property
    def _facts(self) -> dict[str, Any]:
        return {"rows": len(self)}


def is_matrix_file(target: Target | None) -> bool:
    return isinstance(target, str | os.PathLike) and os.fspath(target).lower().endswith(".npz")
