"""Files that appear whole or not at all."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import stat
import time
from pathlib import Path
from typing import IO

from dpfci.errors import InputError
from dpfci.storage.places import Place, if_possible, writing


class AtomicFile:
    """A hidden temporary file, the *draft*, which replaces the destination beside it on `commit`.

    As a context manager it returns the open draft, and commits unless an error leaves the context.
    """

    def __init__(self, place: Place, mode: int | None = None) -> None:
        """Open the draft. A local file gets `mode`, or else the mode of the file that it replaces."""
        self._place, self._started = place, time.time()
        self._draft = place.beside(f".{place.file_name}.{secrets.token_hex(8)}.dpfci-draft")
        with writing(place, InputError):
            self.file: IO[bytes] = self._open_local(mode) if place.is_local else self._open_remote()

    def __enter__(self) -> IO[bytes]:
        return self.file

    def __exit__(self, failure: object, error: BaseException | None, trace: object) -> None:
        try:
            with writing(self._place):
                if isinstance(error, Exception):
                    raise error
            if error is None:
                self.commit()
        finally:
            self.discard()

    def commit(self) -> None:
        with writing(self._place):
            self._place.sync(self.file)
            self._draft.move(self._place)
        if self._place.is_local:
            self._remove_dead_drafts()

    def discard(self) -> None:
        with if_possible():
            self.file.close()
        with if_possible():
            self._draft.remove()

    def _open_remote(self) -> IO[bytes]:
        self._place.check_bucket()
        if self._place.is_object_store:  # A store would otherwise refuse the file only when it is closed.
            self._place.system.pipe_file(self._draft.path, b"")
        return self._place.system.open(self._draft.path, "wb")

    def _open_local(self, mode: int | None) -> IO[bytes]:
        path, name = Path(self._place.path), self._place.name
        if not path.parent.is_dir():
            raise InputError(f"cannot write {name}: there is no folder {path.parent}; make it first")
        if path.exists():
            if not (path.is_file() and os.access(path, os.W_OK)):
                raise InputError(f"cannot write {name}: it is read-only, or not an ordinary file")
            mode = stat.S_IMODE(path.stat().st_mode) if mode is None else mode
        # The draft is never open to more users than the file will be.
        Path(self._draft.path).touch(0o666 if mode is None else mode | stat.S_IWUSR, exist_ok=False)
        file = open(self._draft.path, "wb")  # noqa: SIM115
        if mode is not None:
            with contextlib.suppress(OSError):  # Some file systems have no modes.
                os.chmod(self._draft.path, mode)
        return file

    def _remove_dead_drafts(self) -> None:
        """Remove the drafts of this same file that killed runs left behind."""
        draft = re.compile(rf"\.{re.escape(self._place.file_name)}\.[0-9a-f]{{16}}\.dpfci-draft")
        with contextlib.suppress(OSError), os.scandir(Path(self._place.path).parent) as entries:
            for entry in entries:
                if draft.fullmatch(entry.name) and entry.stat().st_mtime < self._started:
                    os.remove(entry.path)
