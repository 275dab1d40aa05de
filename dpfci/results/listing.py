"""A *listing* is a table of rows that converts, writes and prints, a batch at a time."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from dpfci.collector import collector_paused
from dpfci.errors import RunError
from dpfci.results import choosing, display
from dpfci.results.batches import Rows, decode, empty_batch, is_list, rebatch, split_lists, sum_counts
from dpfci.results.columns import ITEMSETS, Subject, subject_of
from dpfci.results.destinations import Target, open_destination
from dpfci.results.headroom import MemoryGuard
from dpfci.results.provenance import Provenance, RowCounts
from dpfci.storage.signals import exiting_on_signals

if TYPE_CHECKING:
    import pandas as pd

_TOO_LARGE = "loop over the rows instead, or write them to a folder and use dask.dataframe.read_parquet"
_FROZENSET_BYTES = 750


class Contents(NamedTuple):
    """This is all that a table is made of."""

    schema: pa.Schema
    rows: Rows
    counts: RowCounts
    provenance: Callable[[], Provenance | None]
    facts: dict[str, Any] | None = None
    """A stored table records these too. With `ordered`, its rows are shown in their order."""


class Listing:
    def __init__(self, contents: Contents) -> None:
        self._schema, self._rows, self._counts, self._provenance, facts = contents
        self._facts = facts or {}

    def summary(self) -> str:
        """Say in one line what the table holds."""
        raise NotImplementedError

    @cached_property
    def provenance(self) -> Provenance | None:
        """The options, definition, data hash and version. CSV, JSON Lines and text do not keep them."""
        return self._provenance()

    @property
    def columns(self) -> list[str]:
        return list(self._schema.names)

    def __len__(self) -> int:
        return self._counts.rows

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Yield each row as a dict, with lists of labels."""
        for batch in self._batches():
            for start in range(0, len(batch), 1024):
                yield from decode(batch[start : start + 1024]).to_pylist()

    def to_arrow(self) -> pa.Table:
        """Return the whole table, with lists of labels."""
        batches, growth = [], MemoryGuard(_TOO_LARGE)
        for batch in self._decoded():
            batches.append(batch)
            growth.add(batch.nbytes, f"{len(self):,} rows are too many for one table")
        return pa.Table.from_batches(batches, self._schema)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """Stream the rows of `to_arrow` a batch at a time, to Polars, DuckDB or any other Arrow reader."""
        reader = pa.RecordBatchReader.from_batches(self._schema, self._decoded())
        return reader.__arrow_c_stream__(requested_schema)

    def to_pandas(self) -> pd.DataFrame:
        """Return the whole table, with frozensets of labels."""
        import pandas as pd

        others, growth = [], MemoryGuard(_TOO_LARGE)
        sets: dict[str, list[np.ndarray]] = {field.name: [] for field in self._schema if is_list(field)}
        with collector_paused():
            for batch in self._batches_or_empty():
                growth.add(
                    len(batch) * len(sets) * _FROZENSET_BYTES, f"{len(self):,} rows are too many for pandas"
                )
                others.append(decode(batch.drop_columns(list(sets))))
                for name, pieces in sets.items():
                    pieces.append(_frozensets(batch[name]))
            frame = pa.Table.from_batches(others).to_pandas()
            for position, (name, pieces) in enumerate(sets.items()):
                frame.insert(position, name, pd.Series(np.concatenate(pieces), dtype=object, copy=False))
            return frame

    def write(self, target: Target) -> None:
        """Write the table to a file in the format of its suffix, to a folder, or as text to a stream."""
        with exiting_on_signals():
            destination = open_destination(target, self._schema, self.provenance)
            try:
                for batch in self._batches():
                    destination.write(batch)
                destination.commit(self.provenance, **self._tallies()._asdict(), **self._facts)
            finally:
                destination.discard()

    def to_text(self, rows: int = 20) -> str:
        """Format the highest-ranking rows for a terminal."""
        return display.as_text(self._schema, list(self._leading(rows)), self._footer(rows))

    def __repr__(self) -> str:
        try:
            return f"{self.summary()}\n{self.to_text()}"
        except RunError as gone:
            return f"{self.summary()}\n({gone})"

    def _repr_html_(self) -> str:
        return display.as_html(self.summary(), self._schema, list(self._leading(20)), self._footer(20))

    def _batches(self) -> Iterator[pa.RecordBatch]:
        return rebatch(self._rows())

    def _batches_or_empty(self) -> Iterator[pa.RecordBatch]:
        return self._batches() if len(self) else iter([empty_batch(self._schema)])

    def _decoded(self) -> Iterator[pa.RecordBatch]:
        return map(decode, rebatch(self._rows(), exactly=False))

    def _tallies(self) -> RowCounts:
        """Return the counts. Those of chosen rows are taken only now, since that fetches the rows."""
        if self._counts.sampled and isinstance(self._rows, choosing.ChosenRows):
            return sum_counts(self._rows())._replace(borderline_out=self._counts.borderline_out)
        return self._counts

    @property
    def _subject(self) -> Subject:
        return subject_of(self.columns) or ITEMSETS

    @property
    def _ranking(self) -> list[str]:
        """Return the columns that rank rows for display. With none, the first rows are shown."""
        ranking = () if self._facts.get("ordered") else self._subject.ranking
        return [name for name in ranking if name in self.columns]

    def _chosen(self, positions: choosing.Positions, ordered: bool = False) -> Self:
        """Return a table of the same sort with the rows at these positions."""
        table = copy.copy(self)
        table._rows = choosing.ChosenRows(self._rows, positions)
        table._counts = self._counts._replace(rows=len(positions))
        table._facts = {"chosen_from": len(self)} | self._facts | ({"ordered": True} if ordered else {})
        return table

    def _leading(self, count: int) -> Self:
        """Return the rows that rank highest, and among equals the earliest."""
        if self._ranking:
            return self._chosen(choosing.highest(self._rows, self._ranking, count), ordered=True)
        return self._chosen(np.arange(min(count, len(self))))

    def _footer(self, rows: int) -> str:
        if len(self) <= rows:
            return ""
        shown = f"{rows} of highest {self._ranking[0]}" if self._ranking else f"first {rows}"
        return f"The {shown}; {len(self) - rows:,} more are not shown."


def _frozensets(lists: pa.ListArray) -> np.ndarray:
    offsets, codes, labels = split_lists(lists)
    items = np.array(labels.to_pylist(), object).take(codes).tolist()
    each = map(itertools.islice, itertools.repeat(iter(items)), np.diff(offsets).tolist())
    return np.fromiter(map(frozenset, each), object, len(lists))
