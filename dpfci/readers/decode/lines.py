"""The text forms, which have one transaction to a line, are decoded block by block."""

from __future__ import annotations

import bisect
import itertools
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.readers import cells
from dpfci.readers.decode import scanner
from dpfci.readers.decode.scanner import Counts, Form, Scanned
from dpfci.readers.decode.vocabulary import Vocabulary
from dpfci.readers.faults import Fault
from dpfci.readers.rows import ID, WEIGHT, Notes, RawRows
from dpfci.readers.schema import Schema, TextForm, form_in_words
from dpfci.readers.sources.files import Chunk
from dpfci.readers.sources.source import Lines

ALTERNATIVES = re.compile(rb"@(?<![^\n]@)ALTERNATIVES\b")
_ITEM_NAME = re.compile(rb"@(?<![^\n]@)ITEM=([^=\n]+)=(.*)")
_EXCLUSIVE = re.compile(rb"@(?<![^\n]@)EXCLUSIVE=(.*)")
_COMMENT = cells.COMMENT + rb"|%+(?:[ \t].*)?"
_COMMENT += rb"|@(?:CONVERTED_FROM|ITEM=|FILETYPE|SOURCE|NAME|DESCRIPTION|EXCLUSIVE=|ALTERNATIVES\b).*"
_REMARK = rb"[#%@][^\n:(]*|[#%@].*[^0-9)%\s][ \t]*"
_STRAY = cells.LABEL_WITH_PROBABILITY + r'|:$|^"[^"]*$'
_STRAY_IN_FIMI = _STRAY + r"|[:(]-?(?:[01]|[0-9]+\.[0-9]+)\)?$|^:|^#.|^%[^0-9]"
"""A label like these is a sign that its line is in another form."""
_AHEAD = 4
"""Threads may scan so many blocks before their labels are numbered."""


class _Block(NamedTuple):
    chunk: Chunk
    original: bytes
    text: NDArray[np.uint8]
    comments: int
    found: Scanned
    counts: Counts


def blank_comments(block: bytes, form: str | None, marked: bool = False) -> tuple[bytes, int]:
    """Empty the comment lines, and count them.

    `# text` is a comment. Items may be hashtags, so `#text` is one only if the form is `marked`, or where a
    row would have a probability and it has none.
    """
    if not any(mark in block for mark in (b"#", b"%", b"@", b"/")):
        return block, 0
    patterns = [_COMMENT] if form in (None, "fimi", "basket") else [_COMMENT, _REMARK]
    pattern = b"|".join([*patterns, rb"[#%@].*"] if marked else patterns)
    blanked, count = re.subn(rb"\n[ \t]*(?:%s)(?=\n)" % pattern, b"\n", b"\n" + block)
    return blanked[1:], count


def plain_spaces(text: bytes) -> bytes:
    return text if text.isascii() else text.replace("\N{NO-BREAK SPACE}".encode(), b" ")


def decode(lines: Lines, schema: Schema) -> RawRows:
    assert schema.dialect.form
    gatherer = _Gatherer(schema.dialect.form, schema)
    blocks = ((chunk, plain_spaces(text)) for chunk in lines.chunks for text in chunk.blocks(schema.dialect))
    for block in _scanned(blocks, schema.dialect.form, pa.cpu_count() if lines.threaded else 1):
        gatherer.add(block)
    lines.place = gatherer.place
    return gatherer.rows()


def _scanned(texts: Iterator[tuple[Chunk, bytes]], form: TextForm, threads: int) -> Iterator[_Block]:
    """Scan the first block here, and any others on threads. A block's arrays are used again after it."""
    buffers = [Scanned.sized(0)] * (_AHEAD + 1)
    number = scanner.FORMS.index("peterson" if form.name == "numbered" else form.name)
    settings = Form(number, ord(" ") - form.tabs, form.recognised, form.numbered, form.totals, form.weighted)

    def scan(at: int, chunk: Chunk, original: bytes) -> _Block:
        text, comments = blank_comments(original, form.name, form.marked)
        padded = np.frombuffer(text.join([scanner.PADDING] * 2), np.uint8)
        if len(buffers[at].labels) < len(padded):
            buffers[at] = Scanned.sized(2 * len(padded))
        counts = scanner.scan(padded, settings, buffers[at])
        return _Block(chunk, original, padded, comments, buffers[at], counts)

    for chunk, text in itertools.islice(texts, 1 if threads > 1 else None):
        yield scan(0, chunk, text)
    pending: deque[Future[_Block]] = deque()
    with ThreadPoolExecutor(min(threads, _AHEAD)) as pool:
        for at, (chunk, text) in zip(itertools.cycle(range(len(buffers))), texts):
            pending.append(pool.submit(scan, at, chunk, text))
            if len(pending) == len(buffers):
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


class _Gatherer:
    """This checks scanned blocks in their order, and gathers their rows."""

    def __init__(self, form: TextForm, schema: Schema) -> None:
        self.form, self.schema, self.vocabulary, self.notes = form, schema, Vocabulary.empty(), Notes()
        self.offsets, self.items, self.numbers = map(arrays.GrowingArray, (np.int64, np.int32, np.float64))
        self.offsets.more(1)[:] = 0
        self.lines, self.lines_read = arrays.GrowingArray(np.int32), 0
        self.starts: list[tuple[int, Chunk, int]] = []
        """Each block has its first row, its chunk, and the number of lines before it there."""
        self.ids = [arrays.strings_of([])]

    def add(self, block: _Block) -> None:
        found, counts = block.found, block.counts
        if self.starts and self.starts[-1][1] is not block.chunk:
            self.lines_read = 0
        self.starts.append((self.lines.size, block.chunk, self.lines_read))
        self.lines_read += counts.lines
        self.notes.counts["comment line", "skipped"] += block.comments
        if block.comments:
            self._note_declarations(block.original)
        if not counts.fits:
            raise self._misfit(block, counts.lines)
        check_size(self.lines.size + counts.rows, "transactions")
        check_size(self.items.size + counts.labels, "items in all transactions")
        self.lines.add(found.lines[: counts.rows])
        np.add(found.ends[: counts.rows], self.items.size, out=self.offsets.more(counts.rows))
        known, items = self.vocabulary.size[0], self.items.more(counts.labels)
        self.vocabulary = self.vocabulary.encoding(block.text, found.labels, items)
        if self.form.recognised:
            self._refuse_strays(block, known, items)
        if counts.marks:
            self._parse_marked(block)
        self.numbers.add(found.numbers[: counts.numbers])
        if self.form.numbered and counts.rows:
            self.ids.append(_spanned(block, found.ids[: 2 * counts.rows]))

    def _note_declarations(self, text: bytes) -> None:
        self.notes.rivals += [tuple(group.decode().split()) for group in _EXCLUSIVE.findall(text)]
        named = _ITEM_NAME.findall(text)
        self.notes.item_names += [(item.decode().strip(), name.decode().strip()) for item, name in named]
        if (late := ALTERNATIVES.search(text)) and self.schema.alternatives is None:
            raise Fault(
                self._line(-1, text.count(b"\n", 0, late.start())),
                "@ALTERNATIVES must stand above the first row",
            )

    def _refuse_strays(self, block: _Block, known: int, items: NDArray[np.int32]) -> None:
        """Look among the new labels for one that belongs to another form."""
        start, stop = self.vocabulary.offsets[[known, self.vocabulary.size[0]]]
        if not any(map(self.vocabulary.text[start:stop].tobytes().count, b':(#%"')):
            return
        new = self.vocabulary.strings()[known:]
        pattern = _STRAY_IN_FIMI if self.form.name == "fimi" else _STRAY
        for code in pc.indices_nonzero(pc.match_substring_regex(new, pattern))[:1].to_pylist():
            entry = np.argmax(items == known + code)
            row = np.searchsorted(block.found.ends[: block.counts.rows], entry, "right")
            raise self._misfit(block, block.found.lines[row], new[code].as_py())

    def _parse_marked(self, block: _Block) -> None:
        found, counts = block.found, block.counts
        marked = np.flatnonzero(np.isnan(found.numbers[: counts.numbers]))
        words = _spanned(block, found.marks[: counts.marks])

        def where(mark: int) -> str:
            return self._line(-1, np.count_nonzero(block.text[: found.marks[2 * mark]] == ord("\n")))

        numbers = cells.parse_numbers(words)
        found.numbers[marked] = cells.checked_probabilities(
            numbers, where, lambda at: words[at].as_py(), "number"
        )

    def _misfit(self, block: _Block, line: int, stray: str = "") -> Fault:
        text = block.original.split(b"\n", line + 1)[line].decode().strip()
        cause = f"{text[:60]!r} is not in {form_in_words(self.form.name)}"
        return Fault(self._line(-1, line), cause, "line", (text, stray))

    def _line(self, block: int, line: int | np.integer) -> str:
        _, chunk, before = self.starts[block]
        return chunk.line(before + line)

    def place(self, row: int) -> str:
        block = bisect.bisect_right(self.starts, row, key=lambda start: start[0]) - 1
        return self._line(block, self.lines.array[row])

    def rows(self) -> RawRows:
        offsets, numbers, form = self.offsets.array, self.numbers.array, self.form
        labels, order = self.vocabulary.strings(), self.vocabulary.order()
        rows = RawRows(offsets, self.items.array, labels, notes=self.notes, order=order)
        if form.numbered:
            rows.carried[ID] = pa.concat_arrays(self.ids)
        if form.weighted:
            weights = offsets[1:] + np.arange(len(rows))
            rows.carried[WEIGHT] = arrays.to_arrow(numbers[weights])
            rows.chances = np.delete(numbers, weights)
        elif form.name in ("dpfci", "trailing"):
            rows.carried[WEIGHT] = arrays.to_arrow(numbers)
        elif form.name != "fimi":
            rows.chances = numbers
        return rows


def _spanned(block: _Block, spans: NDArray[np.int32]) -> pa.Array:
    """Return the words whose starts and ends are given by turns."""
    return arrays.strings(spans, block.text).take(arrays.to_arrow(np.arange(0, len(spans), 2)))
