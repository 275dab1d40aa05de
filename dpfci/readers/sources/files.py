"""A file gives its text, unpacked and decoded, in blocks of whole lines. A chunk is a part of a file."""

from __future__ import annotations

import codecs
import contextlib
import io
import itertools
import math
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dpfci.database.limits import LONGEST_LINE
from dpfci.errors import InputError
from dpfci.readers.faults import Fault
from dpfci.readers.schema import Dialect
from dpfci.storage.places import Place

BLOCK = 1 << 20
GZIP = b"\x1f\x8b"
_KEPT = 64 << 20
"""So many bytes of a pipe are kept, so that advice can be tried on them."""
_BYTE_ORDER_MARK = "\ufeff".encode()

Span = tuple[int, int]
"""A span runs from one byte of a plain text file up to another, or from one row of a Parquet file."""


def is_url(name: str) -> bool:
    return "://" in name and not os.path.exists(name)


def suffix_of(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def blaming(name: str, *faults: type[Exception]) -> Iterator[None]:
    """Report a library's error as a file that cannot be read."""
    try:
        yield
    except Exception as error:
        # The libraries of remote stores each have errors of their own.
        known = isinstance(error, (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError, *faults))
        if isinstance(error, InputError) or not (known or (is_url(name) and type(error) is not MemoryError)):
            raise
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}") from None


class _Stream(io.RawIOBase):
    """This makes a stream of any function that reads, and ends it after so many bytes."""

    def __init__(self, read: Callable[[int], bytes], size: float = math.inf) -> None:
        self._read, self._left = read, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(int(min(len(buffer), self._left)))
        buffer[: len(data)], self._left = data, self._left - len(data)
        return len(data)


class File:
    """A file can be read again. Of a long pipe, a second reading gets only the start."""

    def __init__(self, name: str, size: int, relative: str = "") -> None:
        """`relative` is its path within the folder that was given, if one was."""
        self.name, self.size, self.relative = name, size, relative
        self.path = name if is_url(name) else os.path.abspath(name)  # Workers may start in another folder.
        self.is_pipe = name == "-" or not (is_url(name) or os.path.isfile(name))
        self.cache: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}

    def refuse_unseen(self) -> None:
        if not (is_url(self.name) or os.path.isfile(self.path)):
            raise InputError(
                f"a worker cannot see {self.path}. Put the data in a folder that all hosts share, or in an "
                "object store; or pass `sharded=False`, so that this machine reads it"
            )

    def stamp(self) -> object:
        """Return a value that changes when the file does."""
        with blaming(self.name):
            (place := Place.of(self.path)).system.invalidate_cache()
            facts = place.system.info(place.path)
        return [facts.get(name) for name in ("size", "mtime", "ino", "ETag", "etag")]

    @contextlib.contextmanager
    def opened(self) -> Iterator[Any]:
        with blaming(self.name):
            if self.is_pipe:
                yield io.BufferedReader(_Stream(self._replay()))
            elif is_url(self.name):
                place = Place.of(self.name)  # An archive closes its files when its file system goes.
                with place.system.open(place.path, "rb") as file:
                    yield file
            else:
                with open(self.path, "rb") as file:
                    yield file

    def _replay(self) -> Callable[[int], bytes]:
        if "pipe" not in self.cache:
            pipe = sys.stdin.buffer if self.name == "-" else open(self.name, "rb")  # noqa: SIM115
            self.cache["pipe"] = pipe, bytearray()
        (pipe, kept), position = self.cache["pipe"], 0
        goes_on = len(kept) < _KEPT or "spent" not in self.cache

        def read(size: int) -> bytes:
            nonlocal position
            data = bytes(kept[position : position + size])
            if not data and goes_on:
                data = pipe.read(size)
                if len(kept) < _KEPT:
                    kept.extend(data)
                else:
                    self.cache["spent"] = True
            position += len(data)
            return data

        return read

    @contextlib.contextmanager
    def unpacked(self, span: Span | None = None) -> Iterator[Any]:
        with self.opened() as file:
            if span:
                file.seek(span[0])
            if span or not hasattr(file, "peek"):
                file = io.BufferedReader(_Stream(file.read, span[1] - span[0] if span else math.inf))
            if span or not file.peek(2).startswith(GZIP):
                yield file
                return
            from isal import igzip, isal_zlib

            with blaming(self.name, EOFError, isal_zlib.error):  # type: ignore[arg-type]
                yield igzip.IGzipFile(fileobj=file, mode="rb")


class Chunk(NamedTuple):
    """A chunk is a file, a span of it, or some `text` from it that follows so many lines."""

    file: File
    span: Span | None = None
    text: bytes | None = None
    lines_before: int = 0

    @property
    def continues(self) -> bool:
        return bool(self.lines_before or (self.span and self.span[0]))

    def line(self, number: int | np.integer) -> str:
        """Tell the user where the chunk's line is, counting from 0. Only then are earlier lines counted."""
        before = self.lines_before
        if self.span and self.span[0]:
            before = sum(map(count_lines, Chunk(self.file, (0, self.span[0])).blocks(Dialect())))
        return f"{self.file.name} line {before + int(number) + 1}"

    def blocks(self, dialect: Dialect, longest: float | None = None) -> Iterator[bytes]:
        """Yield the text as UTF-8, in blocks of lines that each end with a newline."""
        if self.text is not None:
            yield from blocks_of(self.text)
            return
        decoder, rest = codecs.getincrementaldecoder(dialect.encoding)(), bytearray()
        given = counted = 0

        def lines() -> int:
            """Only a fault needs the number of lines so far, so a file is read again. A pipe cannot be."""
            again = itertools.islice(self.blocks(dialect, longest), given if self.file.size else 0)
            return counted + sum(map(count_lines, again))

        with self.file.unpacked(self.span) as stream:
            last = False
            while not last:
                last = len(data := stream.read(BLOCK)) < BLOCK
                text = self._decoded(data, last, decoder, dialect.encoding, lines)
                if last and (rest or text) and not text.endswith(b"\n"):
                    text += b"\n"
                # A final CR may be the first half of a CRLF.
                if end := text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1:
                    yield (block := _plain_lines(b"".join((rest, memoryview(text)[:end]))))
                    given, rest = given + 1, bytearray()
                    counted += 0 if self.file.size else count_lines(block)
                rest += text[end:]
                if len(rest) > (longest or LONGEST_LINE):
                    raise InputError(f"{self.line(lines())} is above the limit of {LONGEST_LINE >> 20} MiB")

    def _decoded(
        self,
        data: bytes,
        last: bool,
        decoder: codecs.IncrementalDecoder,
        encoding: str,
        lines: Callable[[], int],
    ) -> bytes:
        try:
            if not (encoding == "utf-8" and data.isascii() and not decoder.getstate()[0]):
                data = decoder.decode(data, last).encode()
            if (fault := data.find(b"\0")) < 0:
                return data
        except UnicodeError as error:
            data, fault = getattr(error, "object", data), getattr(error, "start", 0)
        raise Fault(
            self.line(lines() + count_lines(_plain_lines(data[:fault]))),
            f"this is not {encoding.upper()} text, near {data[max(fault - 15, 0) : fault + 15]!r}. Name the "
            "file's `encoding`, or save it as UTF-8",
            "encoding",
        )

    def whole(self, dialect: Dialect, longest: float | None = None) -> bytes:
        text = io.BytesIO()  # Unlike a join, this never holds the text twice.
        text.writelines(self.blocks(dialect, longest))
        return text.getvalue()


def blocks_of(text: bytes, size: int | None = None) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + (size or BLOCK)) + 1 or len(text)
        yield text[start:end]
        start = end


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _plain_lines(block: bytes) -> bytes:
    block = block.replace(_BYTE_ORDER_MARK, b"") if _BYTE_ORDER_MARK[:1] in block else block
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
