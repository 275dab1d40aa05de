"""What results and rules share: a *listing* of rows that converts, writes and prints, a batch at a time."""

from __future__ import annotations

import abc
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from dpfci.collector import collector_paused
from dpfci.database.arrays import to_arrow
from dpfci.errors import RunError
from dpfci.results import display
from dpfci.results.batches import decode, empty_batch, is_list, rebatch, split_lists, unwrap
from dpfci.results.destinations import Target, open_destination
from dpfci.results.headroom import MemoryGuard
from dpfci.results.provenance import Provenance, RowCounts
from dpfci.storage.signals import exiting_on_signals

if TYPE_CHECKING:
    import pandas as pd

Rows = Callable[[], Iterable[pa.RecordBatch]]
"""A function that returns a table's coded batches, in order, as often as it is called."""

_TOO_LARGE = "loop over the rows instead, or write them to a folder and use dask.dataframe.read_parquet"
_FROZENSET_BYTES = 750


class Contents(NamedTuple):
    """All that a table of itemsets is made of."""

    schema: pa.Schema
    rows: Rows
    counts: RowCounts
    provenance: Callable[[], Provenance | None]


class Listing(abc.ABC):
    def __init__(
        self, schema: pa.Schema, rows: Rows, length: int, provenance: Callable[[], Provenance | None]
    ) -> None:
        self._schema, self._rows, self._length, self._provenance = schema, rows, length, provenance

    @abc.abstractmethod
    def summary(self) -> str:
        """Say in one line what the table holds."""

    @property
    @abc.abstractmethod
    def _ranking(self) -> list[str]:
        """The columns that rank rows for display, the main one first. With none, the first rows are shown."""

    @property
    @abc.abstractmethod
    def _facts(self) -> dict[str, Any]:
        """What a stored table records beside its provenance."""

    @cached_property
    def provenance(self) -> Provenance | None:
        """The options, definition, data hash and version. CSV, JSON Lines and text do not keep them."""
        return self._provenance()

    @property
    def columns(self) -> list[str]:
        return list(self._schema.names)

    def __len__(self) -> int:
        return self._length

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
            for batch in self._batches() if len(self) else [empty_batch(self._schema)]:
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
                destination.commit(self.provenance, **self._facts)
            finally:
                destination.discard()

    def to_text(self, rows: int = 20) -> str:
        """Format the highest-ranking rows for a terminal."""
        return display.as_text(self._schema, self._leading(rows), self._footer(rows))

    def __repr__(self) -> str:
        try:
            return f"{self.summary()}\n{self.to_text()}"
        except RunError as gone:
            return f"{self.summary()}\n({gone})"

    def _repr_html_(self) -> str:
        return display.as_html(self.summary(), self._schema, self._leading(20), self._footer(20))

    def _batches(self) -> Iterator[pa.RecordBatch]:
        return rebatch(self._rows())

    def _decoded(self) -> Iterator[pa.RecordBatch]:
        return map(decode, rebatch(self._rows(), exactly=False))

    def _leading(self, count: int) -> list[dict[str, Any]]:
        """Return the rows that rank highest, and among equals the earliest."""
        if not self._ranking:
            return list(itertools.islice(self, max(count, 0)))
        best: list[dict[str, Any]] = []
        for batch in self._batches() if count > 0 else []:
            keys = [-unwrap(batch[name]) for name in reversed(self._ranking)]
            last = min(count, len(batch)) - 1
            near = np.flatnonzero(keys[-1] <= np.partition(keys[-1], last)[last])
            chosen = near[np.lexsort([key[near] for key in keys])[:count]]
            best += decode(batch.take(to_arrow(chosen))).to_pylist()
            best = sorted(best, key=lambda row: [-row[name] for name in self._ranking])[:count]
        return best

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
