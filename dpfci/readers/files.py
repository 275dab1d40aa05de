"""Finding the files of a source, and taking their text."""

from __future__ import annotations

import contextlib
import functools
import glob
import io
import itertools
import math
import os
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from dpfci.database.limits import LONGEST_LINE
from dpfci.errors import InputError
from dpfci.storage.places import Place

TABLES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".parq": "parquet",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".arff": "arff",
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "xlsx"),
}
"""The formats that a suffix names."""
BLOCK = 1 << 20
_KEPT = 64
"""The blocks of a pipe that are kept, so that advice can be tried on them."""
GZIP = b"\x1f\x8b"
_BYTE_ORDER_MARK = "\ufeff".encode()

Span = tuple[int, int]
"""From one byte of a plain text file up to another, or from one row of a Parquet file up to another."""


class InputFile:
    """A file whose text can be read again. Of a long pipe, a second reading gets only the start."""

    def __init__(
        self,
        name: str,
        text: bytes | None = None,
        delimiter: str | None = None,
        headless: bool = False,
        span: Span | None = None,
    ) -> None:
        """`text` stands in for the file's own, and is then known to have the `delimiter`.

        With a `span`, only that is read. It is `headless` if it is some lines from below the file's header.
        """
        self.name, self.delimiter, self.headless, self.span = name, delimiter, headless, span
        self._kept = [] if text is None else [text]
        self._rest = blocks(name) if text is None else iter(())
        self._reopens = text is None and is_file(name)
        self._begun: Iterator[bytes] | None = None

    def blocks(self) -> Iterator[bytes]:
        if self._reopens:
            begun, self._begun = self._begun, None
            yield from begun or blocks(self.name, self.span)
            return
        for text in self._kept:
            yield from _cut(text)
        rest = self._rest
        for block in rest:
            if len(self._kept) < _KEPT:
                self._kept.append(block)
            else:
                self._rest = iter(())
            yield block

    @functools.cached_property
    def head(self) -> bytes:
        rest = blocks(self.name, self.span) if self._reopens else self.blocks()
        first = list(itertools.islice(rest, 1))
        if self._reopens:  # The next reading goes on from here, so as not to unpack this block again.
            self._begun = itertools.chain(first, rest)
        return b"".join(first)

    def raw(self) -> bytes:
        if self.name == "-":
            return self._piped
        with opened(self.name) as file:
            return bytes(file.read())

    @functools.cached_property
    def _piped(self) -> bytes:
        return sys.stdin.buffer.read()

    def document(self) -> bytes:
        """The text of a format that may keep it all on one line, of any length."""
        if not self._reopens:
            return self.text()
        with _unpacked(self.name, self.span) as stream:
            return _checked(stream.read(), self.name)

    def text(self) -> bytes:
        # Unlike a join, this never holds the text twice.
        whole = io.BytesIO()
        whole.writelines(self.blocks())
        return whole.getvalue()


def find(source: str) -> list[str]:
    """The file itself, or the parts in a folder or a glob, in natural order: `part.2` before `part.10`."""
    return list(sizes(source))


def sizes(source: str) -> dict[str, int]:
    """The bytes of each file that `find` gives."""
    source = os.path.expanduser(source)
    if _is_url(source):
        found = _found_by_url(source)
    elif os.path.isdir(source):
        found = _sized(path for path in Path(source).rglob("*") if _is_part(path.relative_to(source).parts))
    elif source == "-" or os.path.exists(source):
        return _sized([source]) or {source: 0}
    else:
        found = _sized(
            path for path in glob.glob(source, recursive=True) if not Path(path).name.startswith("_")
        )
    if not found:
        raise InputError(f"{source}: {'the folder holds no files' if is_folder(source) else 'no such file'}")
    return {name: found[name] for name in sorted(found, key=_naturally)}


def _naturally(name: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)


def _is_part(names: Iterable[str]) -> bool:
    """Spark and Dask leave marks and checksums beside the parts, under names like _SUCCESS."""
    return not any(name.startswith((".", "_")) for name in names)


def _sized(paths: Iterable[str | Path]) -> dict[str, int]:
    return {str(path): os.path.getsize(path) for path in paths if os.path.isfile(path)}


def _is_url(name: str) -> bool:
    return "://" in name and not os.path.exists(name)


def _found_by_url(source: str) -> dict[str, int]:
    place = Place.of(source)
    system, root = place.system, place.path
    with blaming(source):
        system.invalidate_cache()
        if not source.endswith("/") and system.isfile(root):
            return {source: system.size(root) or 0}
        if system.isdir(root):
            entries = system.find(root, detail=True)
            paths = [path for path in entries if _is_part(path[len(root) :].split("/"))]
        else:
            entries = system.glob(root, detail=True) if glob.has_magic(root) else {}
            paths = [path for path in entries if not posixpath.basename(path).startswith("_")]
    # A chained URL keeps its other links.
    before, found, after = source.rstrip("/").rpartition(root)
    return {
        before + path + after if found else system.unstrip_protocol(path): entries[path]["size"] or 0
        for path in paths
        if entries[path]["type"] != "directory" and not path.endswith("/")
    }


def is_file(name: str) -> bool:
    """Whether one of the names from `find` can be read again, unlike a pipe."""
    return name != "-" and (_is_url(name) or os.path.isfile(name))


def is_folder(source: str) -> bool:
    if not _is_url(source):
        return os.path.isdir(os.path.expanduser(source))
    place = Place.of(source)
    with blaming(source):
        return (source.endswith("/") or not place.system.isfile(place.path)) and bool(
            place.system.isdir(place.path)
        )


@contextlib.contextmanager
def opened(name: str) -> Iterator[Any]:
    # An archive closes its files when its file system goes, so that is kept here.
    place = Place.of(name) if _is_url(name) else None
    with place.system.open(place.path, "rb") if place else open(name, "rb") as file:
        yield file


def for_arrow(name: str) -> contextlib.AbstractContextManager[Any]:
    """Arrow reads a local file faster by its name."""
    return opened(name) if _is_url(name) else contextlib.nullcontext(name)


def suffix(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def table_format(path: str) -> str | None:
    """The format that a file's suffix names; or Parquet, whose parts often have none, by its first bytes."""
    if suffix(path) in TABLES or not is_file(path):
        return TABLES.get(suffix(path))
    with blaming(path), opened(path) as file:
        return "parquet" if file.read(5) == b"PAR1\x15" else None


def common_format(source: str, names: Iterable[str]) -> str | None:
    found = set(map(table_format, names))
    if len(found) > 1:
        raise InputError(f"{source} holds files of several formats: choose some with a glob like *.csv")
    return found.pop()


@contextlib.contextmanager
def blaming(path: str, *faults: type[Exception]) -> Iterator[None]:
    """Blames the input for a file that cannot be read."""
    try:
        yield
    except Exception as error:
        # The libraries of remote stores each have errors of their own.
        remote = _is_url(path) and not isinstance(error, InputError | MemoryError)
        if not (
            remote or isinstance(error, (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError, *faults))
        ):
            raise
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


class _Window(io.RawIOBase):
    """The next so many bytes of a file."""

    def __init__(self, file: Any, size: float) -> None:
        self._file, self._left = file, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = int(self._file.readinto(memoryview(buffer)[: int(min(len(buffer), self._left))]))
        self._left -= count
        return count


@contextlib.contextmanager
def _unpacked(path: str, span: Span | None) -> Iterator[Any]:
    with blaming(path), contextlib.nullcontext(sys.stdin.buffer) if path == "-" else opened(path) as file:
        if span:
            file.seek(span[0])
            yield io.BufferedReader(_Window(file, span[1] - span[0]), BLOCK)
            return
        stream = file if hasattr(file, "peek") else io.BufferedReader(_Window(file, math.inf))
        if not stream.peek(2).startswith(GZIP):
            yield stream
            return
        from isal import igzip, isal_zlib

        with blaming(path, EOFError, isal_zlib.error):  # type: ignore[arg-type]
            yield igzip.IGzipFile(fileobj=stream, mode="rb")


def blocks(path: str, span: Span | None = None) -> Iterator[bytes]:
    """A file's text, unpacked if it is gzip, as blocks of whole lines that each end with a newline."""
    with _unpacked(path, span) as stream:
        rest = b""
        while len(chunk := stream.read(BLOCK)) == BLOCK:
            # A final CR may be the first half of a CRLF.
            end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
            if end:
                yield _checked(b"".join((rest, memoryview(chunk)[:end])), path)
                rest = b""
            rest += chunk[end:]
            if len(rest) > LONGEST_LINE:
                raise InputError(f"{path} has a line above the limit of {LONGEST_LINE >> 20} MiB")
        if rest := rest + chunk:
            yield _checked(rest if rest.endswith(b"\n") else rest + b"\n", path)


def _cut(text: bytes) -> Iterator[bytes]:
    """Into blocks of whole lines."""
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + 2 * BLOCK) + 1 or len(text)
        yield text[start:end]
        start = end


def _checked(block: bytes, path: str) -> bytes:
    fault = block.find(b"\0")
    if not block.isascii():
        try:
            block.decode()
        except UnicodeDecodeError as error:
            fault = error.start
    if fault >= 0:
        raise InputError(
            f"{path} is not UTF-8 text, near {block[max(fault - 15, 0) : fault + 15]!r}: save it as UTF-8"
        )
    block = block.replace(_BYTE_ORDER_MARK, b"") if _BYTE_ORDER_MARK[:1] in block else block
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
