"""A place is a path or a URL. Whatever the system, its path has forward slashes, as fsspec's do."""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
import re
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from dpfci.errors import InputError, RunError

_OBJECT_STORES = {"s3", "gs", "abfs", "oss"}
_STORE_LIBRARIES = {"aiobotocore", "aiohttp", "azure", "botocore", "gcsfs", "google", "oss2", "s3fs"}
_CACHES = re.compile(r"^(?:(?:simplecache|filecache|blockcache|cached)(?:://)?::)+")
"""A cache at the head of a chained URL would answer with an older result, so it is passed by."""
_REQUESTS_AT_ONCE = 16
_SECONDS_TO_COPY, _SLOWEST_COPY = 600, 1e6


@dataclass(frozen=True)
class Place:
    """This is a path in an fsspec file system, with the name that the user knows it by."""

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
        if "://" not in (url := _CACHES.sub("", name)):
            return cls(
                fsspec.filesystem("file"), Path(os.path.realpath(os.path.expanduser(url))).as_posix(), name
            )
        try:
            with store_faults():
                system, path = fsspec.core.url_to_fs(url)
        except (ImportError, ValueError, OSError) as error:
            raise InputError(f"cannot open {name}: {error}") from None
        return cls(system, path.rstrip("/"), name)

    def __truediv__(self, child: str) -> Place:
        return Place(self.system, posixpath.join(self.path, child), posixpath.join(self.name, child))

    def beside(self, file: str) -> Place:
        """Return another file of the same folder, which goes by the same name in messages."""
        return Place(self.system, posixpath.join(posixpath.dirname(self.path), file), self.name)

    @property
    def file_name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def is_local(self) -> bool:
        return bool(getattr(self.system, "local_file", False))

    @property
    def is_object_store(self) -> bool:
        """In an object store a file appears whole, a rename is a copy, and a folder is only a prefix."""
        protocol = self.system.protocol
        return not _OBJECT_STORES.isdisjoint([protocol] if isinstance(protocol, str) else protocol)

    @property
    def is_gzip(self) -> bool:
        return self.name.lower().endswith(".gz")

    def exists(self) -> bool:
        self.system.invalidate_cache()
        return bool(self.system.exists(self.path))

    def check_bucket(self) -> None:
        """Some stores would make a missing bucket, under whatever name was mistyped."""
        if self.is_object_store:
            bucket = self.path.partition("/")[0]
            try:
                with contextlib.suppress(PermissionError):  # One may have rights to only a part of it.
                    self.system.info(bucket)
            except FileNotFoundError:
                raise InputError(
                    f"cannot write {self.name}: there is no bucket {bucket}; make it first"
                ) from None

    @contextlib.contextmanager
    def creating(self) -> Iterator[IO[bytes]]:
        """Write a file that fits in memory, durably. A store gets one request, or none if it fails."""
        with io.BytesIO() if self.is_object_store else self.system.open(self.path, "wb") as file:
            yield file
            if self.is_object_store:
                self.system.pipe_file(self.path, file.getvalue())
            self.sync(file)

    def sizes(self) -> dict[str, int]:
        """Return the size of each entry of this folder, by name and in order."""
        self.system.invalidate_cache()
        try:
            if self.is_local and not os.path.isfile(self.path):
                return dict(sorted(_local_sizes(self.path)))
            entries = self.system.ls(self.path, detail=True)
        except FileNotFoundError:  # An object store has no empty folders.
            return {}
        # A store may list the empty file that stands for the folder itself, with or without a slash.
        own = (entry for entry in entries if entry["name"].strip("/") != self.path.strip("/"))
        named = ((posixpath.basename(entry["name"]), entry["size"]) for entry in own)
        return dict(sorted(pair for pair in named if pair[0]))

    def move(self, target: Place) -> None:
        """Rename this file, over any that has the target's name."""
        from fsspec import AbstractFileSystem

        if self.is_local:  # On Windows, fsspec would copy it.
            os.replace(self.path, target.path)
        elif self.is_object_store or type(self.system).mv is AbstractFileSystem.mv:  # `mv` takes globs.
            self.system.cp_file(self.path, target.path)
            target._wait_for_size(self.system.size(self.path))
            self.remove()
        else:
            self.system.mv(self.path, target.path)

    def _wait_for_size(self, size: int) -> None:
        """Wait for a copy to end. Azure goes on with it after the request, and needs its source meanwhile."""
        deadline = time.monotonic() + _SECONDS_TO_COPY + size / _SLOWEST_COPY
        while time.monotonic() < deadline:
            self.system.invalidate_cache()
            if self.system.size(self.path) == size:
                return
            time.sleep(0.2)
        raise OSError("the store has not finished copying it into place")

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.system.rm_file(self.path)

    def remove_files(self, names: Iterable[str]) -> None:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list((pool.map if self.is_object_store else map)(lambda name: (self / name).remove(), names))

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
def store_faults() -> Iterator[None]:
    """Turn the errors that a store's own library lets out, such as for missing credentials, into OSError."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] in _STORE_LIBRARIES:
            raise OSError(str(error)) from error
        raise


@contextlib.contextmanager
def if_possible() -> Iterator[None]:
    """Ignore the errors of cleaning up, which must not hide the error that led to it."""
    with contextlib.suppress(OSError), store_faults():
        yield


@contextlib.contextmanager
def writing(place: Place, failure: type[Exception] = RunError) -> Iterator[None]:
    """Report a file system's error under the user's name for the place."""
    try:
        with store_faults():
            yield
    except OSError as error:
        raise failure(f"cannot write {place.name}: {error.strerror or error}") from (
            error if place.is_local else None
        )


def _local_sizes(folder: str) -> Iterator[tuple[str, int]]:
    """List a folder several times as fast as fsspec does, which counts with a hundred thousand parts."""
    with os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                yield entry.name, entry.stat().st_size
