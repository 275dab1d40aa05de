"""This finds the files of a source: one file, or the parts in a folder or a glob, here or behind a URL."""

from __future__ import annotations

import fnmatch
import glob
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dpfci.errors import InputError
from dpfci.readers.sources.files import File, blaming, is_url
from dpfci.storage.places import Place

_LOGS = {
    "_delta_log": ("a Delta", "deltalake"),
    ".hoodie": ("a Hudi", "hudi"),
    "metadata/*.metadata.json": ("an Iceberg", "pyiceberg"),
}
"""A table with such a log keeps the files of its deleted rows. Each has a library that reads it."""


def find(source: str) -> list[File]:
    """Return the files in natural order, in which `part.2` comes before `part.10`."""
    source = os.path.expanduser(source)
    if not is_url(source) and (source == "-" or (os.path.exists(source) and not os.path.isdir(source))):
        return [File(source, os.path.getsize(source) if os.path.isfile(source) else 0)]
    with blaming(source):
        files = list(_remote(source) if is_url(source) else _local(source))
    if not files:
        raise InputError(
            f"{source}: {'the folder holds no files' if os.path.isdir(source) else 'no such file'}"
        )
    return sorted(files, key=lambda file: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), file.name))


def _root_of(pattern: str) -> str:
    """Return the folder in which a glob starts."""
    return posixpath.dirname(re.split(r"[*?\[]", pattern)[0])


def _is_part(relative: str) -> bool:
    """Spark, Hadoop and Dask leave marks and drafts beside the parts, under names such as _SUCCESS."""
    hidden = (name.startswith(".") or (name[:1] == "_" and "=" not in name) for name in relative.split("/"))
    return not (any(hidden) or relative.endswith("$folder$"))


def _refuse_log(folder: str, has: Callable[[str], Any] | None = None) -> None:
    """`has` tells whether a remote folder holds a match for a pattern."""
    for pattern, (kind, library) in _LOGS.items():
        if has(pattern) if has else glob.glob(pattern, root_dir=folder):
            raise InputError(
                f"{folder} holds {kind} table, whose files still have its deleted rows. Load it with the "
                f"library {library} and pass the frame, or export it as plain Parquet"
            )


def _local(source: str) -> Iterator[File]:
    if os.path.isdir(source):
        root, paths = source, list(_walk(source, ()))
    else:
        root, found = _root_of(source.replace(os.sep, "/")) or ".", glob.glob(source, recursive=True)
        paths = [path for path in found if not os.path.isdir(path)]
        paths = paths or [path for folder in found for path in _walk(folder, ())]
        for folder in {folder for path in paths for folder in Path(path).parents}:
            _refuse_log(str(folder))
    for path in dict.fromkeys(paths):
        if _is_part(relative := Path(os.path.relpath(path, root)).as_posix()):
            if not os.path.exists(path):
                raise InputError(f"{path} is a link that leads nowhere: mend it, or remove it")
            if os.path.isfile(path):
                yield File(path, os.path.getsize(path), relative)


def _walk(top: str, above: tuple[str, ...]) -> Iterator[str]:
    """Yield the files below a folder. Unlike the libraries' listings, this passes over no link or error."""
    if (real := os.path.realpath(top)) in above:
        raise InputError(f"{top} is a link to a folder that holds it: remove it")
    with blaming(top):
        names = os.listdir(top)
    _refuse_log(top)
    for path in (os.path.join(top, name) for name in filter(_is_part, names)):
        yield from _walk(path, (*above, real)) if os.path.isdir(path) else [path]


def _remote(source: str) -> Iterator[File]:
    place = Place.of(source)
    system, path = place.system, place.path
    system.invalidate_cache()
    if not source.endswith("/") and system.isfile(path):
        yield File(source, system.size(path) or 0)
        return
    if place.is_local and "::" not in source:
        yield from _local(path)
        return
    if system.isdir(path):
        root, entries = path, system.find(path, detail=True)
        _refuse_log(source, lambda log: fnmatch.filter((f"{each}/" for each in entries), f"*/{log}/*"))
    else:
        root, entries = _root_of(path), system.glob(path, detail=True) if glob.has_magic(path) else {}
        _refuse_log(source, lambda log: entries and system.glob(f"{root}/{log}"))
    before, found, after = source.rstrip("/").rpartition(path)  # A chained URL keeps its other links.
    for each, entry in entries.items():
        relative = each[len(root) :].lstrip("/")
        if entry["type"] != "directory" and not each.endswith("/") and _is_part(relative):
            name = before + each + after if found else system.unstrip_protocol(each)
            yield File(name, entry["size"] or 0, relative)
