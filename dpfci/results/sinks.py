"""What the scheduler fills, in result order: memory, or an output that is written as the rows come."""

from __future__ import annotations

import abc
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NoReturn, Self

import pyarrow as pa

from dpfci.database.base import AnyDatabase
from dpfci.engines.options import Options
from dpfci.engines.protocol import Found
from dpfci.errors import RunError
from dpfci.results.batches import Rebatcher, Rows, Tabulator, found_counts, found_of
from dpfci.results.columns import schema_of
from dpfci.results.destinations import FileDestination, Target, open_destination
from dpfci.results.folder import FolderDestination, Part, PartWriter
from dpfci.results.formats import is_report
from dpfci.results.headroom import MemoryGuard
from dpfci.results.listing import Contents
from dpfci.results.provenance import Provenance, RowCounts
from dpfci.results.stored import stored_rows
from dpfci.storage.places import Place, writing
from dpfci.storage.whole import AtomicFile


def open_sink(
    output: Target | None,
    database: AnyDatabase,
    options: Options,
    resumable: bool = False,
    share: float | None = None,
) -> Sink:
    """Check the destination and open it. If `resumable`, the parts in a folder outlive a failed run.

    `share` is the support as a share of the transactions, if it was given as one.
    """
    if output is None:
        return MemorySink(database, options, share)
    return StreamingSink(database, options, share, output, resumable)


def check_output(output: Target | None, title: Any = None) -> None:
    """Raise an InputError if the output cannot be written. The check leaves no file behind."""
    if is_report(output, title):
        AtomicFile(Place.of(output)).discard()
    elif output is not None:
        open_destination(output, schema_of(["itemset"], pa.string()), None).discard()


class Sink(abc.ABC):
    """A receiver of a run's rows. Leaving it as a context before `finish()` discards all that was added."""

    part_writer: PartWriter | None = None
    """The writer that workers call with a `Found` if the output is a folder. Its `Part` is added instead."""

    def __init__(self, database: AnyDatabase, options: Options, share: float | None) -> None:
        self._database, self.has_hash = database, database.has_hash
        self._tabulator = Tabulator.of(database, options)
        self._schema = self._tabulator.schema
        self._provenance = partial(Provenance.of, database, options, share)
        self._counts = RowCounts()

    @cached_property
    def provenance(self) -> Provenance:
        """The run's provenance. It is made on first use, since that hashes the data."""
        return self._provenance()

    def __enter__(self) -> Self:
        return self

    @abc.abstractmethod
    def __exit__(self, *exception: object) -> None: ...

    @abc.abstractmethod
    def add(self, piece: Found | Part) -> None:
        """Take the next rows."""

    def holds(self, part: Part) -> bool:
        """Tell whether a part that an earlier run wrote can be added to this one."""
        return False

    def read_unsealed(self, name: str) -> Found | None:
        """Read an earlier run's part of format 1. Return None if it cannot be read."""
        return None

    def finish(self) -> Contents:
        """Commit the output, and return the result's contents."""
        return Contents(self._schema, self._complete(), self._counts, self._provenance)

    @abc.abstractmethod
    def _complete(self) -> Rows: ...


class MemorySink(Sink):
    """A sink that keeps the rows as they come. They become Arrow only when the result is read."""

    def __init__(self, database: AnyDatabase, options: Options, share: float | None) -> None:
        super().__init__(database, options, share)
        self._finds: list[Found] = []
        self._growth = MemoryGuard(
            "stream it to a file with `output`, or narrow it with `min_support`, `max_length` or `top_k`"
        )

    def __exit__(self, *exception: object) -> None:
        self._finds = []

    def add(self, piece: Found | Part) -> None:
        assert isinstance(piece, Found)
        self._counts = self._counts.plus(found_counts(piece))
        if len(piece.offsets) > 1:
            self._finds.append(piece := self._tabulator.completed(piece))
            self._growth.add(piece.nbytes, f"the result has grown to {self._counts.rows:,} itemsets")

    def _complete(self) -> Rows:
        return partial(map, self._tabulator.batch, self._finds)


class StreamingSink(Sink):
    def __init__(
        self, database: AnyDatabase, options: Options, share: float | None, target: Target, resumable: bool
    ) -> None:
        super().__init__(database, options, share)
        self._destination = open_destination(target, self._schema, self.provenance, resumable)
        self._rebatcher = Rebatcher()
        if isinstance(self._destination, FolderDestination):
            self.part_writer = PartWriter(self._destination.pending, self._tabulator)

    def __exit__(self, *exception: object) -> None:
        self._destination.discard()

    def add(self, piece: Found | Part) -> None:
        if isinstance(piece, Found):
            self._counts = self._counts.plus(found_counts(piece))
            if len(piece.offsets) > 1:
                self._write(self._rebatcher.feed(self._tabulator.batch(piece)))
            return
        assert isinstance(self._destination, FolderDestination)
        self._counts = self._counts.plus(piece.counts)
        if piece.rows:
            self._write(self._rebatcher.flush())
            self._destination.accept(piece.name, piece.seal)

    def holds(self, part: Part) -> bool:
        return isinstance(self._destination, FolderDestination) and (
            not part.rows or self._destination.holds(part)
        )

    def read_unsealed(self, name: str) -> Found | None:
        batches = (
            self._destination.read_unsealed(name) if isinstance(self._destination, FolderDestination) else []
        )
        return found_of(batches, self._database.labels) if batches else None

    def _write(self, batches: Iterator[pa.RecordBatch]) -> None:
        for batch in batches:
            self._destination.write(batch)

    def _complete(self) -> Rows:
        self._write(self._rebatcher.flush())
        self._destination.commit(self.provenance, **self._counts._asdict())
        if isinstance(self._destination, FileDestination | FolderDestination):
            with writing(self._destination.place):
                return stored_rows(self._destination.place, self._schema, self._counts.rows)
        return _streamed_rows


def _streamed_rows() -> NoReturn:
    raise RunError("the rows went to a stream and were not kept: give `output` a path, or leave it out")
