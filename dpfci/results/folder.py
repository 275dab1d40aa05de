"""A result as a folder of Parquet parts, which workers write themselves.

A worker writes each part under a fresh *pending* name that Parquet readers pass over. Only the parts that
the coordinator accepts are renamed, at the end, and listed in the manifest. So a retried task, a dead worker
or a run resumed with other cuts leaves at most a stray pending file, and never a lost or doubled row.

In an object store a rename is a copy. There a part gets its final name at once, which encodes its place in
the search, and the commit removes the strays. Other readers would see those, so _SUCCESS comes last.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import secrets
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from dpfci.engines.protocol import Found, Prefix
from dpfci.errors import InputError, RunError
from dpfci.results.batches import Tabulator, found_counts, rebatch
from dpfci.results.manifest import MANIFEST, MARK, read_manifest
from dpfci.results.parquet import READ_FAULTS, FileChecksum, open_parquet, write_parquet
from dpfci.results.provenance import Provenance, RowCounts, dump_record
from dpfci.storage.places import Place, if_possible, writing
from dpfci.storage.whole import AtomicFile

_PART_FILE = re.compile(r"(?:_pending|part-\d+|part-[a-z]*)-(?P<name>[0-9a-f]{24})\.dpfci(?:\.parquet)?")
_LONGEST_PLACE = 200  # Letters.
_SECONDS_TRUSTED = 5.0
_seen: dict[str, float] = {}
"""When this process last saw each run's marker file in an object store."""


class Part(NamedTuple):
    """A worker's description of the rows that it wrote. With no rows there is no file, and no name."""

    name: str
    rows: int
    sampled: int
    borderline_in: int
    borderline_out: int
    size: int = 0
    crc32: int = 0

    @property
    def counts(self) -> RowCounts:
        return RowCounts(*self[1:5])

    @property
    def seal(self) -> FileChecksum:
        return FileChecksum(self.size, self.crc32)


@dataclass(frozen=True)
class PendingWriter:
    """The writer of one run's pending files."""

    place: Place
    run: str
    schema: pa.Schema
    record: str

    @property
    def run_marker(self) -> Place:
        """An empty file that exists for as long as the run lasts."""
        return self.place / _pending(self.run + "0" * 16)

    def check(self) -> None:
        """Refuse a folder that only has the same name as the coordinator's, or whose run is over."""
        if time.monotonic() < _seen.get(self.run, 0) + _SECONDS_TRUSTED:
            return
        with writing(self.place):
            if not self.run_marker.exists():
                raise RunError(
                    f"a worker on {socket.gethostname()} cannot see the folder {self.place.name}: write to "
                    "a folder that all workers share, to a URL, or to a single file"
                )
        if self.place.is_object_store:
            _seen[self.run] = time.monotonic()

    def write(self, batches: Iterable[pa.RecordBatch], start: Prefix = ()) -> tuple[str, FileChecksum]:
        name = self.run + secrets.token_hex(8)
        self.check()
        file_name = _final(_sort_key(start), name) if self.place.is_object_store else _pending(name)
        with writing(self.place), (self.place / file_name).creating() as file:
            return name, write_parquet(file, self.schema, batches, self.record)


@dataclass(frozen=True)
class PartWriter:
    """What a worker calls to write its rows. It holds the labels, so it should travel once to each worker."""

    pending: PendingWriter
    tabulator: Tabulator

    def check(self) -> None:
        self.pending.check()

    def __call__(self, *finds: Found, start: Prefix = ()) -> Part:
        counts = functools.reduce(RowCounts.plus, map(found_counts, finds))
        if not counts.rows:
            return Part("", *counts)
        filled = (found for found in finds if len(found.offsets) > 1)
        name, seal = self.pending.write(rebatch(map(self.tabulator.batch, filled)), start)
        return Part(name, *counts, *seal)


class FolderDestination:
    """The coordinator's side of a folder. An older result stays whole until the new manifest is written."""

    def __init__(
        self, place: Place, schema: pa.Schema, provenance: Provenance | None, resumable: bool = False
    ) -> None:
        self.place, self._resumable = place, resumable
        # How the data was read may take much room, so only the manifest says it.
        record = dump_record(provenance, part=True, schema=None)
        self.pending = PendingWriter(place, secrets.token_hex(4), schema, record)
        self._accepted: dict[str, FileChecksum] = {}
        self._is_open = True
        with writing(place, InputError):
            place.check_bucket()
            self._is_new = not place.exists()
            if not self._is_new and not place.system.isdir(place.path):
                raise InputError(f"cannot write the folder {place.name}: a file has that name")
            if not place.is_object_store:
                place.system.makedirs(place.path, exist_ok=True)
            sizes = place.sizes()
            self._refuse_foreign_files(sizes)
            self._earlier = _part_files(sizes)
            if not place.is_object_store:
                AtomicFile(place / MARK).discard()
            place.system.pipe_file(self.pending.run_marker.path, b"")
            self._unmarked = place.is_object_store and {MARK, MANIFEST} <= sizes.keys()
            if self._unmarked:
                (place / MARK).remove()

    def holds(self, part: Part) -> bool:
        """Tell whether a part that was written earlier is still there, and matches its checksum."""
        file = self._earlier.get(part.name, _pending(part.name))
        with (
            writing(self.place),
            contextlib.suppress(*READ_FAULTS),
            open_parquet(self.place / file, part.seal),
        ):
            return True
        return False

    def read_unsealed(self, name: str) -> list[pa.RecordBatch]:
        """Read an earlier run's part of format 1. Return no batches if it is gone or cannot be read."""
        with contextlib.suppress(*READ_FAULTS), open_parquet(self.place / self._earlier[name]) as file:
            return list(file.batches(self.pending.schema))
        return []

    def accept(self, name: str, seal: FileChecksum) -> None:
        self._accepted[name] = seal

    def write(self, batch: pa.RecordBatch) -> None:
        self.accept(*self.pending.write([batch], (len(self._accepted),)))

    def commit(self, provenance: Provenance | None, **facts: Any) -> None:
        seals = self._accepted or dict([self.pending.write([])])
        with writing(self.place):
            self.pending.run_marker.remove()
            sizes = self.place.sizes()
            files = _part_files(sizes)
            if missing := seals.keys() - files.keys():
                raise RunError(
                    f"{len(missing)} of the parts that workers wrote are not in {self.place.name}: all "
                    "workers must share that folder, and no other run may write to it"
                )
            if cut := [files[name] for name in seals if sizes[files[name]] != seals[name].size]:
                raise RunError(
                    f"the part {cut[0]} in {self.place.name} has changed since it was written: check the "
                    "disk, and run the same command again"
                )
            parts = {name: files[name] for name in seals}
            if not (self.place.is_object_store and _are_in_order(list(parts.values()))):
                parts = {name: _final(f"{number:06}", name) for number, name in enumerate(seals)}
            listed = [[parts[name], *seal] for name, seal in seals.items()]
            moves = [
                (self.place / files[name], self.place / parts[name])
                for name in seals
                if files[name] != parts[name]
            ]
            self._publish(moves, list(parts.values()), dump_record(provenance, **facts, parts=listed))
            self.place.remove_files(files[name] for name in files.keys() - seals.keys())
            if self.place.is_object_store:
                self._mark()
        self._is_open = False

    def discard(self) -> None:
        if not self._is_open:
            return
        with if_possible():
            self.pending.run_marker.remove()
            listed = set(self._listed())  # A commit may have failed after it wrote the manifest.
            files = [
                file
                for name, file in _part_files(self.place.sizes()).items()
                if name.startswith(self.pending.run) and file not in listed
            ]
            if self._unmarked and not files:  # Otherwise more parts may yet be on their way.
                self._mark()
            if not self._resumable:
                self.place.remove_files(files)
                if self._is_new and self.place.is_local:
                    os.rmdir(self.place.path)

    def _mark(self) -> None:
        self.place.system.pipe_file((self.place / MARK).path, b"")

    def _publish(self, moves: list[tuple[Place, Place]], parts: list[str], record: str) -> None:
        """Rename the parts and write the manifest, or else take the renaming back."""
        try:
            with contextlib.ExitStack() as stack:
                if self.place.is_object_store:
                    manifest = stack.enter_context((self.place / MANIFEST).creating())
                else:
                    stack.enter_context(AtomicFile(self.place / MARK))
                    manifest = stack.enter_context(AtomicFile(self.place / MANIFEST))
                write_parquet(manifest, self.pending.schema, [], record)
                for old, new in moves:
                    old.move(new)
        except BaseException:
            if self._listed() != parts:
                for old, new in moves:
                    with if_possible():
                        new.move(old)
            raise

    def _refuse_foreign_files(self, sizes: dict[str, int]) -> None:
        for entry in sizes:
            if not (entry in (MARK, MANIFEST) or entry.startswith(".") or _PART_FILE.fullmatch(entry)):
                raise InputError(
                    f"the folder {self.place.name} holds {entry!r}, which does not belong to a dpfci result: "
                    "write to a new or empty folder"
                )
        self._listed()

    def _listed(self) -> list[str]:
        """List the parts of the existing result. A damaged one has none, and a newer format is refused."""
        try:
            manifest = read_manifest(self.place)
        except InputError:
            raise
        except READ_FAULTS:
            return []
        return list(manifest.parts) if manifest else []


def _part_files(entries: Iterable[str]) -> dict[str, str]:
    """Map the name of each part, pending or not, to its file."""
    return {match["name"]: entry for entry in entries if (match := _PART_FILE.fullmatch(entry))}


def _pending(name: str) -> str:
    return f"_pending-{name}.dpfci"


def _final(place: str, name: str) -> str:
    return f"part-{place}-{name}.dpfci.parquet"


def _sort_key(prefix: Prefix) -> str:
    """Encode a prefix as letters that sort as prefixes do. Dask would sort runs of digits by their value."""
    digits = "".join(f"{len(str(branch)) - 1}{branch}" for branch in prefix)  # Length, then digits.
    return digits.translate(str.maketrans("0123456789", "abcdefghij"))[:_LONGEST_PLACE]


def _are_in_order(files: list[str]) -> bool:
    """Tell whether other Parquet readers would read all these files, and in this order."""
    places = [file.split("-")[1] for file in files]
    return all(file.startswith("part-") for file in files) and all(map(str.__lt__, places, places[1:]))
