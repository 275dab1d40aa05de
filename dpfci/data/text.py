"""Reading the text forms, one transaction a line, block by block."""

from __future__ import annotations

import bisect
import csv
import itertools
import re
from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from dpfci.data import arrays, files, forms, objects, scanner
from dpfci.data.draft import Draft
from dpfci.data.limits import check_size
from dpfci.data.probabilities import parse_probabilities
from dpfci.data.scanner import Cursor, Form, Scanned
from dpfci.data.vocabulary import FULL, Vocabulary
from dpfci.data.wording import note, summary
from dpfci.errors import InputError

_SAMPLE = 300
"""The lines from which the form is recognised."""
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()


def read_text(parts: Iterable[tuple[str, Iterable[bytes]]], form: str | None, source: str) -> Draft:
    """Read each named part's blocks, in the given form or in that of the first lines."""
    if form == "basket":
        return _read_baskets(parts)
    reader = _Reader(form)
    for name, blocks in parts:
        reader.start(name)
        for block in blocks:
            reader.add(block)
    if not reader.rows:
        raise InputError(f"{source} holds no transactions")
    return reader.draft()


def first_lines(block: bytes) -> list[str]:
    lines = (match[0].decode().strip() for match in re.finditer(rb"[^\0- ].*", block))
    return list(itertools.islice(filter(None, lines), _SAMPLE))


def _reading(form: str, comments: int) -> str:
    return summary(f"text in {forms.show(form)}", note(comments, "comment line", "skipped"))


class _Reader:
    """Gathers the rows of the blocks in bytearrays, which grow without a second copy in memory."""

    def __init__(self, form: str | None) -> None:
        self.form = form
        self.recognised = form is None
        self.blank = 0
        self.vocabulary = Vocabulary.empty()
        self.scratch = Scanned.sized(0)
        self.offsets, self.items = bytearray(8), bytearray()
        self.numbers, self.lines = bytearray(), bytearray()
        self.rows = self.entries = self.comments = self.lines_before = 0
        self.names: list[str] = []
        self.first_rows: list[int] = []

    def start(self, name: str) -> None:
        self.names.append(name)
        self.first_rows.append(self.rows)
        self.lines_before = 0

    def add(self, block: bytes) -> None:
        if not block.isascii():
            block = block.replace(_NO_BREAK_SPACE, b" ")
        if not self.blank:
            sample = first_lines(forms.blank_comments(block, self.form)[0])
            if sample:
                self.form = self.form or forms.recognise(sample, self.names[-1])
                tabs = self.form == "pami" and any("\t" in line for line in sample)
                self.blank = ord(" ") - tabs
        block, comments = forms.blank_comments(block, self.form)
        self.comments += comments
        self.lines_before += (
            self._scan(block + scanner.PADDING, self.form) if self.form else block.count(b"\n")
        )

    def _scan(self, block: bytes, form: str) -> int:
        """Take a block's rows, and return its number of lines."""
        if len(self.scratch.items) < len(block):
            self.scratch = Scanned.sized(len(block) + files.BLOCK // 8)
        found, known = self.scratch, self.vocabulary.size[0]
        address, size = np.frombuffer(block, np.uint8).ctypes.data, len(block) - len(scanner.PADDING)
        settings = Form(scanner.FORMS.index(form), self.blank, self.recognised)
        outcome, cursor = scanner.scan(address, size, settings, self.vocabulary, found, Cursor())
        while outcome == FULL:
            self.vocabulary = self.vocabulary.grown()
            outcome, cursor = scanner.scan(address, size, settings, self.vocabulary, found, cursor)
        lines, ends, items = (
            found.lines[: cursor.rows],
            found.ends[: cursor.rows],
            found.items[: cursor.items],
        )
        numbers = found.numbers[: cursor.numbers]

        def line_of(entry: int) -> int:
            return int(lines[np.searchsorted(ends, entry, "right")])

        def misfit(line: int, stray: str = "") -> InputError:
            text = block.split(b"\n", line + 1)[line].decode().strip()
            return InputError(f"{self._line(line)}: {forms.misfit(text, form, self.recognised, stray)}")

        stray = self._stray(known, items) if self.recognised else None
        if stray is not None:
            raise misfit(line_of(stray), self.vocabulary.strings()[items[stray]].as_py())
        if cursor.marks:
            marked = np.flatnonzero(np.isnan(numbers))
            words = arrays.strings(found.marks[: cursor.marks], block)
            numbers[marked] = parse_probabilities(
                words.take(arrays.to_arrow(np.arange(0, cursor.marks, 2))),
                lambda i: self._line(lines[marked[i]] if _on_rows(form) else line_of(marked[i])),
                '. If it is a part of the item, pass `format="fimi"`'
                * (self.recognised and form == "peterson"),
            )
        if outcome == scanner.MISFIT:
            raise misfit(cursor.lines)
        self.lines += (lines + np.int64(self.lines_before + 1)).data
        self.offsets += (ends + self.entries).data
        self.items += items.data
        self.numbers += numbers.data
        self.rows += cursor.rows
        self.entries += cursor.items
        check_size(self.rows, "transactions")
        check_size(self.entries, "items in all transactions")
        return cursor.lines

    def _stray(self, known: int, items: np.ndarray) -> int | None:
        """The first entry whose label is new, and belongs to another form."""
        if known == self.vocabulary.size[0]:
            return None
        text = self.vocabulary.text[
            self.vocabulary.offsets[known] : self.vocabulary.offsets[self.vocabulary.size[0]]
        ]
        if not re.search(rb"[:(#]", text.data):
            return None
        pattern = forms.STRAY_IN_FIMI if self.form == "fimi" else forms.STRAY
        codes = pc.indices_nonzero(pc.match_substring_regex(self.vocabulary.strings()[known:], pattern))
        entries = np.flatnonzero(items == known + codes[0].as_py()) if len(codes) else []
        return int(entries[0]) if len(entries) else None

    def _line(self, line: int) -> str:
        return f"{self.names[-1]} line {self.lines_before + int(line) + 1}"

    def _place(self, row: int) -> str:
        name = self.names[bisect.bisect_right(self.first_rows, row) - 1]
        return f"{name} line {np.frombuffer(self.lines, np.int64)[row]}"

    def draft(self) -> Draft:
        form, numbers = str(self.form), np.frombuffer(self.numbers, np.float64)
        return Draft(
            offsets=np.frombuffer(self.offsets, np.int64),
            items=np.frombuffer(self.items, np.int32),
            labels=self.vocabulary.strings(),
            place=self._place,
            row_probabilities=numbers if _on_rows(form) else None,
            item_probabilities=None if _on_rows(form) or form == "fimi" else numbers,
            reading=_reading(form, self.comments),
        )


def _on_rows(form: str) -> bool:
    return form in ("dpfci", "trailing")


def _read_baskets(parts: Iterable[tuple[str, Iterable[bytes]]]) -> Draft:
    """Certain items between commas, semicolons or tabs, quoted as in CSV where they hold one."""
    rows: list[list[str]] = []
    comments = 0
    for name, blocks in parts:
        text, count = forms.blank_comments(b"".join(blocks), "basket")
        comments += count
        delimiter = max(",;\t", key=re.sub(r'"[^"]*"', "", "".join(first_lines(text))).count)
        lines = re.findall(".*\n", text.decode())
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            rows += filter(None, (list(filter(None, map(str.strip, cells))) for cells in reader))
        except csv.Error as error:
            raise InputError(f"{name} line {reader.line_num}: {error}. Check its quotes") from None
    draft = objects.encode(rows, str)
    draft.reading = _reading("basket", comments)
    return draft
