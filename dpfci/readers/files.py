"""Finding the files of a source, and taking their text."""

from __future__ import annotations

import contextlib
import functools
import glob
import io
import itertools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from dpfci.database.limits import LONGEST_LINE
from dpfci.errors import InputError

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
_GZIP = b"\x1f\x8b"
_BYTE_ORDER_MARK = "\ufeff".encode()


class InputFile:
    """A file whose text can be read again. Of a long pipe, a second reading gets only the start."""

    def __init__(
        self, name: str, text: bytes | None = None, delimiter: str | None = None, headless: bool = False
    ) -> None:
        """`text` stands in for the file's own, and is then known to have the `delimiter`.

        It is `headless` if it is some lines from below the file's header.
        """
        self.name, self.delimiter, self.headless = name, delimiter, headless
        self._kept = [] if text is None else [text]
        self._rest = blocks(name) if text is None else iter(())
        self._reopens = text is None and name != "-" and os.path.isfile(name)

    def blocks(self) -> Iterator[bytes]:
        if self._reopens:
            yield from blocks(self.name)
            return
        yield from self._kept
        rest = self._rest
        for block in rest:
            if len(self._kept) < _KEPT:
                self._kept.append(block)
            else:
                self._rest = iter(())
            yield block

    @functools.cached_property
    def head(self) -> bytes:
        return b"".join(itertools.islice(self.blocks(), 1))

    def raw(self) -> bytes:
        return self._piped if self.name == "-" else Path(self.name).read_bytes()

    @functools.cached_property
    def _piped(self) -> bytes:
        return sys.stdin.buffer.read()

    def document(self) -> bytes:
        """The text of a format that may keep it all on one line, of any length."""
        if not self._reopens:
            return self.text()
        with _unpacked(self.name) as stream:
            return _checked(stream.read(), self.name)

    def text(self) -> bytes:
        # Unlike a join, this never holds the text twice.
        whole = io.BytesIO()
        whole.writelines(self.blocks())
        return whole.getvalue()


def find(source: str) -> list[str]:
    """The file itself, or the parts in a folder or a glob, in natural order: `part.2` before `part.10`."""
    source = os.path.expanduser(source)
    if os.path.isdir(source):
        # Spark and Dask leave marks and checksums beside the parts, under names like _SUCCESS.
        parts = [
            str(path)
            for path in Path(source).rglob("*")
            if not any(name.startswith((".", "_")) for name in path.relative_to(source).parts)
        ]
    elif source == "-" or os.path.exists(source):
        return [source]
    elif "://" in source:
        raise InputError(
            f"{source}: dpfci reads local files. Download it, or pass a Dask frame that reads it"
        )
    else:
        parts = [path for path in glob.glob(source, recursive=True) if not Path(path).name.startswith("_")]
    parts = [part for part in parts if os.path.isfile(part)]
    if not parts:
        raise InputError(
            f"{source}: {'the folder holds no files' if os.path.isdir(source) else 'no such file'}"
        )
    return sorted(parts, key=lambda part: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), part))


def suffix(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def table_format(path: str) -> str | None:
    """The format that a file's suffix names; or Parquet, whose parts often have none, by its first bytes."""
    if suffix(path) in TABLES or not os.path.isfile(path):
        return TABLES.get(suffix(path))
    with blaming(path), open(path, "rb") as file:
        return "parquet" if file.read(5) == b"PAR1\x15" else None


@contextlib.contextmanager
def blaming(path: str, *faults: type[Exception]) -> Iterator[None]:
    """Blames the input for a file that cannot be read."""
    try:
        yield
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError, *faults) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


@contextlib.contextmanager
def _unpacked(path: str) -> Iterator[Any]:
    with blaming(path), contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        packed = file.peek(2).startswith(_GZIP)  # type: ignore[union-attr]
        yield pa.CompressedInputStream(file, "gzip") if packed else file


def blocks(path: str) -> Iterator[bytes]:
    """A file's text, unpacked if it is gzip, as blocks of whole lines that each end with a newline."""
    with _unpacked(path) as stream:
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
