"""Paths and URLs: what a name stands for, and files that appear whole or not at all."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from dpfci.errors import InputError, RunError

_FORMS = {".parquet": "parquet", ".csv": "csv", ".jsonl": "jsonl", ".txt": "text", ".tsv": "text"}


@dataclass(frozen=True)
class Place:
    """A path in an fsspec file system, and the name that the user knows it by."""

    system: Any
    path: str
    name: str

    @classmethod
    def of(cls, target: str | os.PathLike[str]) -> Place:
        import fsspec

        if not isinstance(target, str | os.PathLike):
            raise InputError(f"give a path or a URL, not an object of type {type(target).__name__}")
        name = os.fspath(target)
        if not name:
            raise InputError("the path is empty: name a file or a folder")
        if "://" not in name:
            return cls(fsspec.filesystem("file"), os.path.realpath(os.path.expanduser(name)), name)
        try:
            system, path = fsspec.core.url_to_fs(name)
        except (ImportError, ValueError, OSError) as error:
            raise InputError(f"cannot open {name}: {error}") from error
        return cls(system, path.rstrip("/"), name)

    def __truediv__(self, child: str) -> Place:
        return Place(self.system, posixpath.join(self.path, child), posixpath.join(self.name, child))

    @property
    def is_local(self) -> bool:
        return bool(getattr(self.system, "local_file", False))

    @property
    def is_gzip(self) -> bool:
        return self.name.lower().endswith(".gz")

    def form(self) -> str:
        """Tell from the name whether this is a "folder", or else the format of the file."""
        if self.name.endswith(("/", os.sep)) or self.system.isdir(self.path):
            return "folder"
        suffix = os.path.splitext(self.name.lower().removesuffix(".gz"))[1]
        if not suffix and not self.is_gzip and not self.system.exists(self.path):
            return "folder"
        if suffix not in _FORMS or (suffix == ".parquet" and self.is_gzip):
            raise InputError(
                f"{self.name}: the name does not tell the format; end it in .parquet, in .csv, .jsonl or "
                ".txt (these three also with .gz), or in / for a folder of Parquet parts"
            )
        return _FORMS[suffix]

    def stamp(self) -> object:
        """Give a value that changes when the file does."""
        self.system.invalidate_cache()
        if self.is_local:
            status = os.stat(self.path)
            return status.st_ino, status.st_size, status.st_mtime_ns
        return self.system.ukey(self.path)

    def sync(self, file: IO[bytes]) -> None:
        """Close a file once its bytes are on the disk: only then may a rename or a checkpoint rely on it."""
        if self.is_local:
            file.flush()
            os.fsync(file.fileno())
        file.close()


@contextlib.contextmanager
def writing(place: Place, failure: type[Exception] = RunError) -> Iterator[None]:
    """Report a file system's error under the user's name for the place."""
    try:
        yield
    except OSError as error:
        raise failure(f"cannot write {place.name}: {error.strerror or error}") from error


class WholeFile:
    """A hidden draft beside the destination, which takes its place on `commit`."""

    def __init__(self, place: Place) -> None:
        self._place, self._started = place, time.time()
        self._folder, name = posixpath.split(place.path)
        self._draft = posixpath.join(self._folder, f".{name}.{secrets.token_hex(8)}.dpfci-draft")
        replaces = place.is_local and os.path.exists(place.path)
        if place.is_local and not os.path.isdir(self._folder):
            raise InputError(f"cannot write {place.name}: there is no folder {self._folder}; make it first")
        if replaces and not (os.path.isfile(place.path) and os.access(place.path, os.W_OK)):
            raise InputError(f"cannot write {place.name}: it is read-only, or not an ordinary file")
        with writing(place, InputError):
            self.file: IO[bytes] = place.system.open(self._draft, "wb")
        if replaces:
            with contextlib.suppress(OSError):  # Some file systems have no modes.
                shutil.copymode(place.path, self._draft)

    def commit(self) -> None:
        with writing(self._place):
            self._place.sync(self.file)
            self._place.system.mv(self._draft, self._place.path)
        if self._place.is_local:
            self._remove_dead_drafts()

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()
        with contextlib.suppress(OSError):
            self._place.system.rm_file(self._draft)

    def _remove_dead_drafts(self) -> None:
        """Remove the drafts of this same file that killed runs left behind."""
        name = posixpath.basename(self._place.path)
        draft = re.compile(rf"\.{re.escape(name)}\.[0-9a-f]{{16}}\.dpfci-draft")
        with contextlib.suppress(OSError), os.scandir(self._folder) as entries:
            for entry in entries:
                if draft.fullmatch(entry.name) and entry.stat().st_mtime < self._started:
                    os.remove(entry.path)
