"""Compiled kernels on disk. A file is loaded only if it is whole, and if no other user can have written it.

    DPFCI_CACHE_DIR/user-1000/<sources, libraries and processor>/<kernel>-<argument types>

A file holds a SHA-256 of its own two names and its code, and then the code. Hosts with the same processor
features use the same files. Whatever fails here, the kernel is compiled afresh and the run goes on.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import stat
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from dpfci.compiled.checks import CHECKED
from dpfci.errors import InputError, RunError
from dpfci.storage.places import Place
from dpfci.storage.whole import AtomicFile

_PACKAGE = Path(__file__).parents[1]
_DIGEST_BYTES = 32
_ROOT_USER = 0


class KernelCache(caching.NullCache):
    """A numba dispatcher loads its compiled code from this cache, and saves it here."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._sources = _sources_hash(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first load all its typing and lowering tables, which only compiling needs.
        rtsys.initialize(context)
        name = self._file_name(signature, context.codegen())
        for user in dict.fromkeys((_user(), _ROOT_USER)):  # An image may hold what its builder compiled.
            with contextlib.suppress(OSError):
                if code := _verified(_folder_of(user), name):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        folder, name = _folder_of(_user()), self._file_name(signature, compiled.codegen)
        code = serialize.dumps(compiled._reduce())
        with contextlib.suppress(OSError, InputError, RunError):
            for each in (folder, folder / name.parent):
                each.mkdir(0o755, parents=True, exist_ok=True)
                if not _is_private(each.stat()):
                    return _warn_of(each)
            with AtomicFile(Place.of(folder / name), mode=0o644) as file:
                file.write(_digest(name, code) + code)

    def _file_name(self, signature: Any, codegen: Any) -> Path:
        libraries = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), np.__version__
        compilers = (
            numba.__version__,
            llvmlite.__version__,
            os.getenv("NUMBA_OPT"),
            os.getenv("NUMBA_BOUNDSCHECK"),
        )
        build = _short_hash((self._sources, CHECKED, libraries, compilers, codegen.magic_tuple()))
        return Path(build, f"{self._name}-{_short_hash(str(signature))}")


def _verified(folder: Path, name: Path) -> bytes | None:
    with (folder / name).open("rb") as file:
        # The file is checked while it is open, so nobody can swap it after the check.
        if not all(map(_is_private, (os.fstat(file.fileno()), folder.stat(), (folder / name.parent).stat()))):
            return None
        digest, code = file.read(_DIGEST_BYTES), file.read()
    return code if digest == _digest(name, code) else None


def _digest(name: Path, code: bytes) -> bytes:
    return hashlib.sha256(name.as_posix().encode() + code).digest()


def _user() -> int:
    return os.geteuid() if sys.platform != "win32" else _ROOT_USER


def _folder_of(user: int) -> Path:
    root = os.environ.get("DPFCI_CACHE_DIR") or platformdirs.user_cache_dir("dpfci")
    return Path(root).expanduser() / f"user-{user}"


def _is_private(status: os.stat_result) -> bool:
    """Return whether no other user can write. On Windows the access list, private by default, decides."""
    if sys.platform == "win32":
        return True
    return status.st_uid in (_user(), _ROOT_USER) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@functools.cache
def _warn_of(folder: Path) -> None:
    print(
        f"dpfci: other users can write to {folder}, so compiled code is not kept there. Delete that folder, "
        "or name another in DPFCI_CACHE_DIR",
        file=sys.stderr,
    )


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


def _sources_hash(file: Path) -> str:
    """Hash all that a kernel may call: this folder, and the top folder of the package that it lies in."""
    if file.is_relative_to(_PACKAGE):
        return _folder_hash(_PACKAGE / "compiled") + _folder_hash(
            _PACKAGE / file.relative_to(_PACKAGE).parts[0]
        )
    return _folder_hash(_PACKAGE) + _short_hash(file.read_bytes())


@functools.cache
def _folder_hash(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))).hexdigest()
