"""The file of a checkpoint: a header, and then records that are only ever appended.

The header is a line of JSON. A record is two lengths and a CRC-32, a JSON *note*, and some NumPy arrays. One
that was cut short or damaged fails its checksum, and ends the journal.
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
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from dpfci.errors import InputError, RunError
from dpfci.storage.places import Place
from dpfci.storage.whole import AtomicFile

FILE_NAME = "dpfci.journal"

Note = dict[str, Any]
Entry = tuple[Note, list[NDArray[Any]]]

_FRAME = struct.Struct("<QQI")
_SYNC_SECONDS = 1.0
_LOCKED_BYTE = 1 << 42
"""Windows locks bytes against reading too, so the locked byte lies past the end of any file."""


class Journal:
    """The journal in a folder, locked so that only one run can use it."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        self._synced, self._unsynced = time.monotonic(), False
        self._open()

    def header(self) -> Note | None:
        """Return the header: None if the journal was never begun, and empty if its first line is invalid."""
        self._file.seek(0)
        line = self._file.readline()
        if not line.endswith(b"\n"):
            return None
        try:
            return dict(json.loads(line))
        except (TypeError, ValueError):
            return {}

    def begin(self, header: Note) -> None:
        with self._writing():
            self._file.truncate(0)
            _write(self._file, header, [])

    def notes(self) -> Iterator[tuple[int, Note]]:
        """Yield the position and note of each whole record, and then cut off whatever follows them."""
        self.header()
        position = self._file.tell()
        while record := self._read(position):
            end = self._file.tell()
            yield position, record[0]
            position = end
        self._file.truncate(position)

    def load(self, position: int) -> Entry:
        if not (record := self._read(position)):
            raise RunError(f"the checkpoint in {self.folder} changed during the run; start it again")
        body, arrays = io.BytesIO(record[1]), []
        while body.tell() < len(record[1]):
            arrays.append(np.load(body))
        return record[0], arrays

    def append(self, entries: Iterable[Entry]) -> None:
        """Write entries to the file at once, so that they outlast the process. Sync to disk every second."""
        with self._writing():
            self._unsynced |= _write(self._file, None, entries)
            if self._unsynced and time.monotonic() > self._synced + _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced, self._unsynced = time.monotonic(), False

    def rewrite(self, header: Note, entries: Iterable[Entry]) -> None:
        """Replace the journal, whole or not at all. The entries may be made from its own records."""
        with AtomicFile(Place.of(self.folder / FILE_NAME)) as draft:
            _write(draft, header, entries)
            self.close()  # Windows cannot replace a file that is open.
        self._open()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # Only a write that has already been reported can fail here.
            self._file.close()

    def _open(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._file = (self.folder / FILE_NAME).open("a+b")
        except OSError as error:
            raise InputError(
                f"`checkpoint` {self.folder} is not a folder that can be written: {error}"
            ) from error
        try:
            _lock(self._file)
        except (BlockingIOError, PermissionError):
            self.close()
            raise InputError(f"`checkpoint` {self.folder} is in use by another run") from None
        except OSError:
            pass  # Some cluster file systems have no locks.

    def _read(self, position: int) -> tuple[Note, bytes] | None:
        """Return the note and body of the record at `position`, or None if it is cut short or damaged."""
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
                f"cannot write the checkpoint in {self.folder}: {error.strerror}. What it has saved is "
                "safe: free some space, and run the same command again."
            ) from error


def _write(file: IO[bytes], header: Note | None, entries: Iterable[Entry]) -> bool:
    """Write the header, if given, and the entries. Return whether there was any entry."""
    if header is not None:
        file.write(json.dumps(header).encode() + b"\n")
    written = False
    for note, arrays in entries:
        text, body = (
            json.dumps(note, separators=(",", ":"), default=lambda value: value.tolist()).encode(),
            io.BytesIO(),
        )
        for array in arrays:
            np.save(body, array, allow_pickle=False)
        file.write(_FRAME.pack(len(text), body.tell(), zlib.crc32(body.getbuffer(), zlib.crc32(text))) + text)
        file.write(body.getbuffer())
        written = True
    file.flush()
    return written


def _lock(file: IO[bytes]) -> None:
    if sys.platform == "win32":
        import msvcrt

        os.lseek(file.fileno(), _LOCKED_BYTE, os.SEEK_SET)
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        finally:
            os.lseek(file.fileno(), 0, os.SEEK_END)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
