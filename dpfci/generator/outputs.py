"""Generated text goes to a stream, a file, or a folder of parts."""

from __future__ import annotations

import contextlib
import gzip
import itertools
import os
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

import pyarrow as pa

from dpfci.errors import InputError
from dpfci.readers.sources.files import suffix_of
from dpfci.readers.sources.formats import BY_SUFFIX
from dpfci.storage.places import Place, writing
from dpfci.storage.whole import AtomicFile

CHUNKS_IN_A_PART = 8
_MOST_THREADS = 4
"""The rows come from one random stream, which more writers would only wait for."""

Text = Callable[[], Any]
"""This function turns a chunk of rows into text."""


def write(output: Any, heading: bytes, texts: Iterator[Text]) -> None:
    """Every file starts with the `heading`."""
    if hasattr(output, "write"):
        _write_to(output, heading, texts)
    elif (name := os.fspath(output)).endswith(("/", os.sep)) or os.path.isdir(name):
        _write_parts(Place.of(name), heading, texts)
    else:
        with _opened(name) as stream:
            _write_to(stream, heading, texts)


def _write_to(stream: IO[bytes], heading: bytes, texts: Iterable[Text]) -> None:
    stream.write(heading)
    for text in texts:
        stream.write(text())


def _write_parts(folder: Place, heading: bytes, texts: Iterator[Text]) -> None:
    """Threads spell and write the parts while the next rows are drawn. A local folder appears whole."""
    with writing(folder, InputError):
        if folder.exists() and folder.sizes():
            raise InputError(f"`output` {folder.name} is not empty: name a new folder, or empty it")
        draft = folder
        if folder.is_local:
            draft = folder.beside(f".{folder.file_name}.{secrets.token_hex(8)}.dpfci-draft")
            os.mkdir(draft.path)

    def write_part(place: Place, own: list[Text]) -> None:
        with writing(folder), place.system.open(place.path, "wb") as file:
            _write_to(file, heading, own)

    parts: list[Place] = []
    pending: deque[Future[None]] = deque()
    threads = min(pa.cpu_count(), _MOST_THREADS)
    try:
        with ThreadPoolExecutor(threads) as pool:
            while own := list(itertools.islice(texts, CHUNKS_IN_A_PART)):
                parts.append(draft / f"part-{len(parts):05}.txt")
                pending.append(pool.submit(write_part, parts[-1], own))
                if len(pending) > threads:
                    pending.popleft().result()
            for future in pending:
                future.result()
        if folder.is_local:
            with writing(folder):
                if folder.exists():
                    os.rmdir(folder.path)
                draft.move(folder)
    except BaseException:
        with contextlib.suppress(OSError):
            for part in parts:
                part.remove()
            if folder.is_local:
                os.rmdir(draft.path)
        raise


@contextlib.contextmanager
def _opened(name: str) -> Iterator[Any]:
    """Yield a stream to a file that appears whole or not at all."""
    if suffix_of(name) in BY_SUFFIX:
        raise InputError(
            f"`output` {name}: generated data is text. Name a file like data.txt.gz, or a folder/"
        )
    place = Place.of(name)
    with contextlib.ExitStack() as stack:
        if os.path.exists(name) and not os.path.isfile(name):  # A device or a pipe cannot be replaced.
            stack.enter_context(writing(place))
            with writing(place, InputError):
                file: IO[bytes] = stack.enter_context(open(name, "wb"))
        else:
            file = stack.enter_context(AtomicFile(place))
        yield stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0)) if place.is_gzip else file
