"""Reading the text forms, one transaction a line, block by block."""

from __future__ import annotations

import bisect
import csv
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers.draft import Draft
from dpfci.readers.probabilities import parse_probabilities
from dpfci.readers.text import forms, scanner
from dpfci.readers.text.scanner import Counts, Form, Scanned
from dpfci.readers.text.vocabulary import Vocabulary
from dpfci.wording import note, summary

_SAMPLE = 300
"""The lines from which the form is recognised."""
_AHEAD = 4
"""The blocks that threads may scan before their labels are numbered."""
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()


class _Block(NamedTuple):
    name: str
    text: NDArray[np.uint8]
    comments: int
    found: Scanned
    counts: Counts


def read_text(parts: Iterable[tuple[str, Iterable[bytes]]], form: str | None, source: str) -> Draft:
    """Read the blocks of each named file in the given form, or in that of its first lines."""
    blocks = (
        (name, text if text.isascii() else text.replace(_NO_BREAK_SPACE, b" "))
        for name, texts in parts
        for text in texts
    )
    opening = []
    for name, text in blocks:
        opening.append((name, text))
        if sample := _first_lines(forms.blank_comments(text, form)[0]):
            break
    else:
        raise InputError(f"{source} holds no transactions")
    if form == "basket":
        return _read_baskets(itertools.chain(opening, blocks))
    recognised, form = form is None, form or forms.recognise(sample, name)
    tabs = form == "pami" and any("\t" in line for line in sample)
    settings = Form(scanner.FORMS.index(form), ord(" ") - tabs, recognised)
    reader = _Reader(form, recognised)
    for block in _scanned(itertools.chain(opening, blocks), settings):
        reader.add(block)
    return reader.draft()


def _first_lines(text: bytes) -> list[str]:
    lines = (match[0].decode().strip() for match in re.finditer(rb"[^\0- ].*", text))
    return list(itertools.islice(filter(None, lines), _SAMPLE))


def _reading(form: str, comments: int) -> str:
    return summary(f"text in {forms.example_of(form)}", note(comments, "comment line", "skipped"))


def _scanned(texts: Iterator[tuple[str, bytes]], form: Form) -> Iterator[_Block]:
    """Scan the first block here, and any others on threads. A block's arrays are used again after it."""
    rooms = [Scanned.sized(0)] * (_AHEAD + 1)

    def scan(room: int, name: str, text: bytes) -> _Block:
        text, comments = forms.blank_comments(text, scanner.FORMS[form.number])
        padded = np.frombuffer(text.join([scanner.PADDING] * 2), np.uint8)
        if len(rooms[room].labels) < len(padded):
            rooms[room] = Scanned.sized(2 * len(padded))
        return _Block(
            name,
            padded,
            comments,
            rooms[room],
            scanner.scan(padded, form, rooms[room]),
        )

    yield scan(0, *next(texts))
    pending: deque[Future[_Block]] = deque()
    with ThreadPoolExecutor(min(pa.cpu_count(), _AHEAD)) as pool:
        for room, (name, text) in zip(itertools.cycle(range(len(rooms))), texts):
            pending.append(pool.submit(scan, room, name, text))
            if len(pending) == len(rooms):
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


class _Reader:
    """Checks scanned blocks in their order, and gathers their rows."""

    def __init__(self, form: str, recognised: bool) -> None:
        self.form, self.recognised = form, recognised
        self.on_rows = form in ("dpfci", "trailing")
        self.vocabulary = Vocabulary.empty()
        self.offsets, self.items, self.numbers = map(arrays.Growing, (np.int64, np.int32, np.float64))
        self.offsets.more(1)[:] = 0
        self.lines = arrays.Growing(np.int32)
        self.starts: list[tuple[int, str, int]] = []
        """For each block: its first row, its file, and the lines before it there."""
        self.comments = self.lines_read = 0

    def add(self, block: _Block) -> None:
        found, counts = block.found, block.counts
        if self.starts and self.starts[-1][1] != block.name:
            self.lines_read = 0
        self.starts.append((self.lines.size, block.name, self.lines_read))
        self.lines_read += counts.lines
        self.comments += block.comments
        if not counts.fits:
            raise self._misfit(block, counts.lines)
        check_size(self.lines.size + counts.rows, "transactions")
        check_size(self.items.size + counts.labels, "items in all transactions")
        self.lines.add(found.lines[: counts.rows])
        np.add(found.ends[: counts.rows], self.items.size, out=self.offsets.more(counts.rows))
        known, items = self.vocabulary.size[0], self.items.more(counts.labels)
        self.vocabulary = self.vocabulary.encoding(block.text, found.labels, items)
        if self.recognised:
            self._refuse_strays(block, known, items)
        if counts.marks:
            self._parse_marked(block)
        self.numbers.add(found.numbers[: counts.numbers])

    def _refuse_strays(self, block: _Block, known: int, items: NDArray[np.int32]) -> None:
        """Look among the new labels for one that belongs to another form."""
        start, stop = self.vocabulary.offsets[[known, self.vocabulary.size[0]]]
        if not any(map(self.vocabulary.text[start:stop].tobytes().count, b':(#"')):
            return
        new = self.vocabulary.strings()[known:]
        pattern = forms.STRAY_IN_FIMI if self.form == "fimi" else forms.STRAY_IN_TEXT
        for code in pc.indices_nonzero(pc.match_substring_regex(new, pattern))[:1].to_pylist():
            raise self._misfit(block, _line_of(block, np.argmax(items == known + code)), new[code].as_py())

    def _parse_marked(self, block: _Block) -> None:
        found, counts = block.found, block.counts
        marked = np.flatnonzero(np.isnan(found.numbers[: counts.numbers]))
        words = arrays.strings(found.marks[: counts.marks], block.text)
        in_doubt = self.recognised and self.form == "peterson"
        found.numbers[marked] = parse_probabilities(
            words.take(arrays.to_arrow(np.arange(0, counts.marks, 2))),
            lambda i: self._line(-1, found.lines[marked[i]] if self.on_rows else _line_of(block, marked[i])),
            '. If it is a part of the item, pass `format="fimi"`' if in_doubt else "",
        )

    def _misfit(self, block: _Block, line: int, stray: str = "") -> InputError:
        text = block.text[len(scanner.PADDING) :].tobytes().split(b"\n", line + 1)[line].decode().strip()
        return InputError(f"{self._line(-1, line)}: {forms.misfit(text, self.form, self.recognised, stray)}")

    def _line(self, block: int, line: int) -> str:
        _, name, before = self.starts[block]
        return f"{name} line {before + int(line) + 1}"

    def _place(self, row: int) -> str:
        block = bisect.bisect_right(self.starts, row, key=lambda start: start[0]) - 1
        return self._line(block, self.lines.array[row])

    def draft(self) -> Draft:
        return Draft(
            offsets=self.offsets.array,
            items=self.items.array,
            labels=self.vocabulary.strings(),
            place=self._place,
            row_probabilities=self.numbers.array if self.on_rows else None,
            item_probabilities=None if self.on_rows or self.form == "fimi" else self.numbers.array,
            reading=_reading(self.form, self.comments),
            order=self.vocabulary.order(),
        )


def _line_of(block: _Block, entry: int | np.integer) -> int:
    return int(block.found.lines[np.searchsorted(block.found.ends[: block.counts.rows], entry, "right")])


def _read_baskets(texts: Iterable[tuple[str, bytes]]) -> Draft:
    """Certain items between commas, semicolons or tabs, quoted as in CSV where they hold one."""
    rows: list[list[str]] = []
    comments = 0
    for name, blocks in itertools.groupby(texts, key=lambda block: block[0]):
        text, count = forms.blank_comments(b"".join(text for _, text in blocks), "basket")
        comments += count
        delimiter = max(",;\t", key=re.sub(r'"[^"]*"', "", "".join(_first_lines(text))).count)
        lines = re.findall(".*\n", text.decode())
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            rows += filter(None, (list(filter(None, map(str.strip, cells))) for cells in reader))
        except csv.Error as error:
            raise InputError(f"{name} line {reader.line_num}: {error}. Check its quotes") from None
    coded = arrays.strings_of(itertools.chain.from_iterable(rows)).dictionary_encode()
    offsets, items = arrays.offsets_of(list(map(len, rows))), arrays.to_numpy(coded.indices, np.int32)
    return Draft(offsets, items, coded.dictionary, str, reading=_reading("basket", comments))
