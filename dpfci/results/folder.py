"""A result as a folder of Parquet parts, which workers write themselves.

A worker writes each part under a fresh *pending* name that Parquet readers pass over. Only the parts that
the coordinator accepts are renamed, at the end, and listed in the *mark*. So a retried task, a dead worker or
a run resumed with other cuts leaves at most a stray pending file, and never a lost or doubled row.
"""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import secrets
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from dpfci.engines.protocol import Found
from dpfci.errors import InputError, RunError
from dpfci.results.batches import found_batch, found_counts, recut
from dpfci.results.provenance import Provenance, RowCounts, dump_record, load_record
from dpfci.results.writers import ParquetWriter
from dpfci.storage.places import Place, writing
from dpfci.storage.whole import WholeFile

MARK = "_SUCCESS"
_OURS = re.compile(r"(?:_pending|part-\d+)-(?P<name>[0-9a-f]{24})\.dpfci(?:\.parquet)?")


class Part(NamedTuple):
    """A worker's receipt for the rows that it wrote. With no rows there is no file, and no name."""

    name: str
    rows: int
    sampled: int
    borderline_in: int
    borderline_out: int

    @property
    def counts(self) -> RowCounts:
        return RowCounts(*self[1:])


@dataclass(frozen=True)
class PendingWriter:
    """Writes the pending files of one run."""

    place: Place
    run: str
    schema: pa.Schema
    record: str

    def write(self, batches: list[pa.RecordBatch]) -> str:
        name = self.run + secrets.token_hex(8)
        if self.place.is_local and not os.path.isdir(self.place.path):
            raise RunError(
                f"a worker cannot see the folder {self.place.path}: write to a folder that all workers "
                "share, to a URL, or to a single file"
            )
        with (
            writing(self.place),
            self.place.system.open((self.place / _pending(name)).path, "wb") as file,
        ):
            writer = ParquetWriter(file, self.schema)
            try:
                for batch in batches:
                    writer.write(batch)
                writer.finish(self.record)
            finally:
                writer.abandon()
            self.place.sync(file)
        return name


@dataclass(frozen=True)
class PartWriter:
    """What a worker calls with its finds. It holds the labels, so it should travel once to each worker."""

    pending: PendingWriter
    labels: pa.Array

    def __call__(self, found: Found) -> Part:
        counts = found_counts(found)
        if not counts.rows:
            return Part("", *counts)
        batch = found_batch(found, self.labels, self.pending.schema)
        return Part(self.pending.write(list(recut([batch]))), *counts)


class FolderDestination:
    """The coordinator's side. An older result in the folder stays whole until the new mark is written."""

    def __init__(
        self, place: Place, schema: pa.Schema, provenance: Provenance | None, resumable: bool = False
    ) -> None:
        self.place, self._resumable = place, resumable
        self.pending = PendingWriter(place, secrets.token_hex(4), schema, dump_record(provenance, part=True))
        self._accepted: list[str] = []
        with writing(place, InputError):
            self._is_new = not place.system.exists(place.path)
            if not self._is_new and not place.system.isdir(place.path):
                raise InputError(f"cannot write the folder {place.name}: a file has that name")
            place.system.makedirs(place.path, exist_ok=True)
            self._refuse_foreign_files()
            self._earlier = self._files()
        WholeFile(place / MARK).discard()

    def holds(self, name: str) -> bool:
        """Tell whether a part that an earlier run wrote is still there."""
        return name in self._earlier

    def accept(self, name: str) -> None:
        self._accepted.append(name)

    def write(self, batch: pa.RecordBatch) -> None:
        self.accept(self.pending.write([batch]))

    def commit(self, provenance: Provenance | None, **facts: Any) -> None:
        names = self._accepted or [self.pending.write([])]
        parts = [f"part-{number:06}-{name}.dpfci.parquet" for number, name in enumerate(names)]
        with writing(self.place):
            files = self._files()
            if missing := set(names) - set(files):
                raise RunError(
                    f"{len(missing)} of the parts that workers wrote are not in {self.place.name}: all "
                    "workers must share that folder, and no other run may write to it"
                )
            moves = [(files[name], part) for name, part in zip(names, parts, strict=True)]
            self._publish(moves, dump_record(provenance, **facts, parts=parts))
            for name in files.keys() - set(names):
                self._remove(files[name])

    def discard(self) -> None:
        if self._resumable:
            return
        with contextlib.suppress(OSError):
            for name, file in self._files().items():
                if name.startswith(self.pending.run) and file == _pending(name):
                    self._remove(file)
            if self._is_new and self.place.is_local:
                os.rmdir(self.place.path)

    def _publish(self, moves: list[tuple[str, str]], record: str) -> None:
        """Rename the parts and write the mark, or else take the renaming back."""
        mark = WholeFile(self.place / MARK)
        try:
            mark.file.write(record.encode())
            for old, new in moves:
                self._move(old, new)
            mark.commit()
        except BaseException:
            mark.discard()
            if self._marked() != [new for _, new in moves]:
                for old, new in moves:
                    with contextlib.suppress(OSError):
                        self._move(new, old)
            raise

    def _refuse_foreign_files(self) -> None:
        for entry in self._entries():
            if not (entry == MARK or entry.startswith(".") or _OURS.fullmatch(entry)):
                raise InputError(
                    f"the folder {self.place.name} holds {entry!r}, which is no part of a dpfci result: "
                    "write to a new or empty folder"
                )
        self._marked()

    def _marked(self) -> list[str]:
        record = read_mark(self.place)
        return record["parts"] if record else []

    def _entries(self) -> list[str]:
        self.place.system.invalidate_cache()
        try:
            paths = self.place.system.ls(self.place.path, detail=False)
        except FileNotFoundError:  # An object store has no empty folders.
            return []
        return sorted(posixpath.basename(path) for path in paths if not path.endswith("/"))

    def _files(self) -> dict[str, str]:
        """Map the name of each part, pending or not, to its file."""
        return {match["name"]: entry for entry in self._entries() if (match := _OURS.fullmatch(entry))}

    def _move(self, old: str, new: str) -> None:
        if old != new:
            self.place.system.mv((self.place / old).path, (self.place / new).path)

    def _remove(self, file: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.place.system.rm_file((self.place / file).path)


def read_mark(place: Place) -> dict[str, Any] | None:
    """Give the record of a complete folder, whose `parts` are its files in order; otherwise None."""
    mark = place / MARK
    place.system.invalidate_cache()
    return (
        load_record(place.system.cat_file(mark.path), mark.name) if place.system.exists(mark.path) else None
    )


def _pending(name: str) -> str:
    return f"_pending-{name}.dpfci"
