"""Where a table is written: a file, a folder or a stream. Opening one checks the destination."""

from __future__ import annotations

import os
from typing import IO, Any, Protocol

import pyarrow as pa

from dpfci.errors import InputError
from dpfci.results.folder import FolderDestination
from dpfci.results.formats import format_of
from dpfci.results.parquet import ParquetWriter
from dpfci.results.provenance import Provenance, dump_record
from dpfci.results.writers import LineWriter, Writer
from dpfci.storage.places import Place, writing
from dpfci.storage.whole import AtomicFile

Target = str | os.PathLike[str] | IO[Any]


class Destination(Protocol):
    def write(self, batch: pa.RecordBatch) -> None: ...

    def commit(self, provenance: Provenance | None, **facts: Any) -> None:
        """Make the table appear, with the facts in its record."""

    def discard(self) -> None:
        """Remove whatever was written and not committed."""


def open_destination(
    target: Target, schema: pa.Schema, provenance: Provenance | None, resumable: bool = False
) -> Destination:
    if not isinstance(target, str | os.PathLike):
        if not hasattr(target, "write"):
            raise InputError(f"`output` must be a path, a URL or an open stream, not {target!r}")
        return StreamDestination(target, schema)
    place = Place.of(target)
    with writing(place, InputError):
        form = format_of(place)
    if form == "folder":
        return FolderDestination(place, schema, provenance, resumable)
    return FileDestination(place, schema, form)


class FileDestination:
    def __init__(self, place: Place, schema: pa.Schema, form: str) -> None:
        self.place = place
        self._whole = AtomicFile(place)
        file = self._whole.file
        self._writer: Writer = (
            ParquetWriter(file, schema)
            if form == "parquet"
            else LineWriter(file, schema, form, place.is_gzip)
        )

    def write(self, batch: pa.RecordBatch) -> None:
        with writing(self.place):
            self._writer.write(batch)

    def commit(self, provenance: Provenance | None, **facts: Any) -> None:
        with writing(self.place):
            self._writer.finish(dump_record(provenance, **facts))
        self._whole.commit()

    def discard(self) -> None:
        self._writer.abandon()
        self._whole.discard()


class StreamDestination:
    """A destination that writes text to a stream, such as standard output, and leaves it open."""

    def __init__(self, stream: IO[Any], schema: pa.Schema) -> None:
        self._writer = LineWriter(stream, schema, "text")

    def write(self, batch: pa.RecordBatch) -> None:
        self._writer.write(batch)

    def commit(self, provenance: Provenance | None, **facts: Any) -> None:
        self._writer.finish("")

    def discard(self) -> None:
        self._writer.abandon()
