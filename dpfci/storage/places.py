"""Paths and URLs. Whatever the system, a path here has forward slashes, as fsspec's do."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from dpfci.errors import InputError, RunError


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
            return cls(
                fsspec.filesystem("file"), Path(os.path.realpath(os.path.expanduser(name))).as_posix(), name
            )
        try:
            system, path = fsspec.core.url_to_fs(name)
        except (ImportError, ValueError, OSError) as error:
            raise InputError(f"cannot open {name}: {error}") from error
        return cls(system, path.rstrip("/"), name)

    def __truediv__(self, child: str) -> Place:
        return Place(self.system, posixpath.join(self.path, child), posixpath.join(self.name, child))

    def beside(self, file: str) -> Place:
        """Another file of the same folder, which goes by the same name in messages."""
        return Place(self.system, posixpath.join(posixpath.dirname(self.path), file), self.name)

    @property
    def file_name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def is_local(self) -> bool:
        return bool(getattr(self.system, "local_file", False))

    @property
    def is_gzip(self) -> bool:
        return self.name.lower().endswith(".gz")

    def exists(self) -> bool:
        self.system.invalidate_cache()
        return bool(self.system.exists(self.path))

    def sizes(self) -> dict[str, int]:
        """The size of each entry of this folder, by name and in order."""
        self.system.invalidate_cache()
        try:
            entries = self.system.ls(self.path, detail=True)
        except FileNotFoundError:  # An object store has no empty folders.
            return {}
        named = ((posixpath.basename(entry["name"]), entry["size"]) for entry in entries)
        return dict(sorted(pair for pair in named if pair[0]))

    def move(self, target: Place) -> None:
        """Rename this file, over any that has the target's name."""
        if self.is_local:  # On Windows, fsspec would copy it.
            os.replace(self.path, target.path)
        else:
            self.system.mv(self.path, target.path)

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.system.rm_file(self.path)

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
