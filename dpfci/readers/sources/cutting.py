"""A text file is cut into chunks of whole rows, and never within a quoted cell."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from dpfci.readers.schema import Dialect
from dpfci.readers.sources.delimited import QUOTED
from dpfci.readers.sources.files import BLOCK, Chunk, File, Span, count_lines
from dpfci.readers.sources.sizes import glance
from dpfci.storage.part_store import PartStore


def split(file: File, dialect: Dialect, wanted: int, store: PartStore | None) -> Iterator[Chunk]:
    """Yield spans of a plain UTF-8 file, which a store's workers can find, or else the text itself."""
    if store is None or dialect.encoding != "utf-8" or glance(file)[1] > 1:
        return _streamed(file, dialect, wanted)
    count = math.ceil(file.size / wanted)
    with file.opened() as stream:
        starts = {_next_line(stream, file.size * at // count) for at in range(1, count)}
    spans = list(itertools.pairwise(sorted({0, file.size, *starts})))
    if dialect.delimiter:
        cuts, inside = {file.size}, False
        found = store.fetch([store.submit(_quoting, file, span, dialect.delimiter) for span in spans])
        for (start, _), states in zip(spans, found, strict=True):
            first_row, inside = states[inside]
            cuts.add(0 if first_row is None else start + first_row)
        spans = list(itertools.pairwise(sorted(cuts)))
    return (Chunk(file, span) for span in spans)


def _outside_quotes(delimiter: str, stop: bytes = b"") -> bytes:
    """Return a pattern for text with whole quoted cells, up to the byte `stop`."""
    starts = rb"(?<![^\n%s])" % delimiter.encode()
    comment = rb"(?<![^\n])#[ \t][^\n]*+"
    return rb'(?:%s|%s *+"%s|[^"# %s]++|(?!%s *+")["# ])*+' % (comment, starts, QUOTED, stop, starts)


def _ends_in_quotes(text: bytes, delimiter: str, start: int = 0) -> bool:
    return b'"' in text and not re.compile(_outside_quotes(delimiter)).fullmatch(text, start)


def _streamed(file: File, dialect: Dialect, size: int) -> Iterator[Chunk]:
    held, wanted, lines = bytearray(), size, 0
    for block in Chunk(file).blocks(dialect, math.inf if dialect.format == "jsonl" else None):
        held += block
        while end := held.find(b"\n", wanted - 1) + 1:
            text = bytes(memoryview(held)[:end])
            # A quote that is never closed is left for the reader to refuse.
            if dialect.delimiter and end < 2 * size + BLOCK and _ends_in_quotes(text, dialect.delimiter):
                wanted = end + 1 + end // 64
                continue
            yield Chunk(file, None, text, lines)
            del held[:end]
            wanted, lines = size, lines + count_lines(text)
    if held or not lines:
        yield Chunk(file, None, bytes(held), lines)


def _next_line(stream: Any, place: int) -> int:
    stream.seek(place)
    while block := stream.read(1 << 16):
        if end := block.find(b"\n") + 1:
            return place + end
        place += len(block)
    return place


def _quoting(file: File, span: Span, delimiter: str) -> list[tuple[int | None, bool]]:
    """From outside a quoted cell and from inside, tell where a row first starts and if the end is inside."""
    file.refuse_unseen()
    with file.unpacked(span) as stream:
        text = stream.read(span[1] - span[0])
    rest = re.match(QUOTED + _outside_quotes(delimiter, rb"\n") + rb"\n", text) if b'"' in text else None
    return [
        (0, _ends_in_quotes(text, delimiter)),
        (rest.end(), _ends_in_quotes(text, delimiter, rest.end())) if rest else (None, True),
    ]
