"""A journal of finished pieces, from which a run goes on after any kind of end.

The file is only ever appended to. Its first line is JSON: the format's version, and what is being mined.
Each record is two lengths and a CRC-32, a JSON note, and the rows as NumPy arrays (none if a worker stored
them). A record that was cut short fails its checksum, and is dropped and mined again.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import struct
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dpfci.engines.protocol import Found
from dpfci.errors import InputError, RunError
from dpfci.results.folder import Part
from dpfci.scheduling.frontier import Outcome

FORMAT = 1
FILE_NAME = "dpfci.journal"

_FRAME = struct.Struct("<QQI")
_SYNC_SECONDS = 1.0


class Stored(NamedTuple):
    """Rows that stay in the journal until their turn comes."""

    position: int


class Checkpoint:
    """The journal in a folder, open for one run."""

    def __init__(self, folder: str | os.PathLike[str], identity: dict[str, Any]) -> None:
        """Open or start the journal of the run that `identity` describes. Another run's is refused."""
        self._folder = Path(folder).expanduser()
        self._synced = time.monotonic()
        self._unsynced = False
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = (self._folder / FILE_NAME).open("a+b")
        except OSError as error:
            raise InputError(f"`checkpoint` {folder} is not a folder that can be written: {error}") from error
        try:
            self._lock()
            self._claim(json.loads(json.dumps({"format": FORMAT, **identity})))
        except BaseException:
            self.close()
            raise

    def recover(self, holds: Callable[[Part], bool]) -> list[Outcome]:
        """The saved outcomes, in order, less those whose part of the output is gone. Call this first."""
        saved = []
        position = self._file.tell()
        while record := self._read(position):
            note = record[0]
            rows = Part(*note["part"]) if "part" in note else Stored(position)
            if isinstance(rows, Stored) or holds(rows):
                start, reached, widths = (tuple(note[name]) for name in ("start", "reached", "widths"))
                saved.append(Outcome(start, reached, widths, note["work"], note["itemsets"], 0, rows))
            position = self._file.tell()
        self._file.truncate(position)

        # A part that was missing once, and is back, overlaps the pieces that replaced it.
        disjoint: list[Outcome] = []
        for outcome in sorted(saved, key=lambda outcome: outcome.start):
            if not disjoint or disjoint[-1].reached <= outcome.start:
                disjoint.append(outcome)
        return disjoint

    def load(self, stored: Stored) -> Found:
        if not (record := self._read(stored.position)):
            raise RunError(f"the checkpoint in {self._folder} changed during the run; start it again")
        note, body = record[0], io.BytesIO(record[1])
        offsets, items = np.load(body), np.load(body)
        columns = {name: np.load(body) for name in note["columns"]}
        return Found(offsets, items, columns, note["borderline_out"])

    def save(self, outcomes: list[Outcome]) -> None:
        """Append to the file at once, which outlasts the process, and reach the disk every second."""
        with self._writing():
            for outcome in outcomes:
                note, body = _encode(outcome)
                self._file.write(_FRAME.pack(len(note), len(body), zlib.crc32(body, zlib.crc32(note))) + note)
                self._file.write(body)
                self._file.flush()
                self._unsynced = True
            if self._unsynced and time.monotonic() > self._synced + _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced, self._unsynced = time.monotonic(), False

    def close(self) -> None:
        with contextlib.suppress(OSError):  # Only a write that has already been reported can fail here.
            self._file.close()

    def _lock(self) -> None:
        if sys.platform == "win32":
            return
        import fcntl

        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"`checkpoint` {self._folder} is in use by another run") from None
        except OSError:
            pass  # Some cluster file systems have no locks.

    def _claim(self, header: dict[str, Any]) -> None:
        self._file.seek(0)
        line = self._file.readline()
        if not line.endswith(b"\n"):
            with self._writing():
                self._file.truncate(0)
                self._file.write(json.dumps(header).encode() + b"\n")
                self._file.flush()
            return
        try:
            saved = dict(json.loads(line))
        except (TypeError, ValueError):
            saved = {}
        if saved.get("format") != FORMAT:
            differences = [f"it is not in checkpoint format {FORMAT}"]
        else:
            differences = [
                f"{name} was {saved.get(name)}, and is now {value}"
                for name, value in header.items()
                if saved.get(name) != value
            ]
        if differences:
            raise InputError(
                f"`checkpoint` {self._folder} belongs to another run: {'; '.join(differences)}. "
                "Repeat that run's data and options, or name another folder."
            )

    def _read(self, position: int) -> tuple[dict[str, Any], bytes] | None:
        """The note and body of the record at `position`, if it is whole."""
        available = self._file.seek(0, os.SEEK_END) - position - _FRAME.size
        if available < 0:
            return None
        self._file.seek(position)
        note_size, body_size, checksum = _FRAME.unpack(self._file.read(_FRAME.size))
        if not 0 < note_size <= available - body_size:
            return None
        note, body = self._file.read(note_size), self._file.read(body_size)
        return (json.loads(note), body) if zlib.crc32(body, zlib.crc32(note)) == checksum else None

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"cannot write the checkpoint in {self._folder}: {error.strerror}. What it has saved is "
                "safe: make room, and run the same command again."
            ) from error


def _encode(outcome: Outcome) -> tuple[bytes, memoryview]:
    note = {name: getattr(outcome, name) for name in ("start", "reached", "widths", "work", "itemsets")}
    body = io.BytesIO()
    if isinstance(found := outcome.rows, Found):
        note |= {"columns": list(found.columns), "borderline_out": found.borderline_out}
        for array in (found.offsets, found.items, *found.columns.values()):
            np.save(body, array, allow_pickle=False)
    else:
        note["part"] = outcome.rows
    return json.dumps(note, default=int).encode(), body.getbuffer()
