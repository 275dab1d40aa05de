"""Reading the text forms, one transaction a line, block by block."""

from __future__ import annotations

import bisect
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers.advice import Choice, Doubt, Loaded
from dpfci.readers.draft import Draft
from dpfci.readers.files import InputFile
from dpfci.readers.objects import finished
from dpfci.readers.probabilities import checked_probabilities, parse_numbers
from dpfci.readers.reading import Dialect, Reading
from dpfci.readers.rivals import versions_doubt
from dpfci.readers.text import forms, scanner
from dpfci.readers.text.scanner import Counts, Form, Scanned
from dpfci.readers.text.vocabulary import Vocabulary
from dpfci.wording import note, summary

_AHEAD = 4
"""The blocks that threads may scan before their labels are numbered."""
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
_ITEM_NAME = re.compile(rb"@(?<![^\n]@)ITEM=([^=\n]+)=(.*)")
_EXCLUSIVE = re.compile(rb"@(?<![^\n]@)EXCLUSIVE=(.*)")
_ALTERNATIVES = re.compile(rb"@(?<![^\n]@)ALTERNATIVES\b")


class _Block(NamedTuple):
    name: str
    text: NDArray[np.uint8]
    comments: int
    names: list[tuple[bytes, bytes]]
    """What SPMF's `@ITEM` lines call the items."""
    groups: list[bytes]
    found: Scanned
    counts: Counts


def read_text(parts: list[InputFile], source: str, reading: Reading) -> Loaded:
    """Read the blocks of each named file in the given form, or in that of its first lines."""
    blocks: Iterator[tuple[str, bytes]] = (
        (part.name, text if text.isascii() else text.replace(_NO_BREAK_SPACE, b" "))
        for part in parts
        for text in part.blocks()
    )
    if reading.settled and reading.settled.dialect:
        dialect, opening = reading.settled.dialect, [next(blocks, (source, b"\n"))]
    else:
        opening = []
        for name, text in blocks:
            opening.append((name, text))
            if sample := forms.first_lines(forms.blank_comments(text, reading.format)[0]):
                break
        else:
            raise InputError(f"{source} holds no transactions")
        declared = any(_ALTERNATIVES.search(text) for _, text in opening)
        dialect = forms.dialect_of(sample, reading.format, name, declared or reading.alternatives is True)
        if declared and reading.alternatives is None:
            reading = replace(reading, alternatives=True)
    reader = _Reader(dialect)
    for block in _scanned(
        itertools.chain(opening, blocks), dialect, 1 if reading.partial else pa.cpu_count()
    ):
        reader.add(block)
    draft = reader.draft(source)
    if not reading.partial:
        name_items(
            draft,
            dict(reading.settled.item_names) if reading.settled else told_apart(draft.labels, reader.names),
        )
    if reading.alternatives is None:
        _refuse_repeated_ids(draft)
    alternatives = False if reading.alternatives is None else reading.alternatives
    return finished(draft, replace(reading, format=dialect.form, alternatives=alternatives))


def _refuse_repeated_ids(draft: Draft) -> None:
    ids = draft.row_ids
    if ids is not None and draft.row_probabilities is not None and len(pc.unique(ids)) < len(ids):
        raise versions_doubt(draft.source, "the lines' ids", True)


def _scanned(texts: Iterator[tuple[str, bytes]], dialect: Dialect, threads: int) -> Iterator[_Block]:
    """Scan the first block here, and any others on threads. A block's arrays are used again after it."""
    rooms = [Scanned.sized(0)] * (_AHEAD + 1)
    form = Form(
        scanner.FORMS.index("peterson" if dialect.form == "numbered" else dialect.form),
        ord(" ") - dialect.tabs,
        dialect.recognised,
        dialect.numbered,
        dialect.totals,
        dialect.weighted,
    )

    def scan(room: int, name: str, text: bytes) -> _Block:
        names, groups = (each.findall(text) if b"@" in text else [] for each in (_ITEM_NAME, _EXCLUSIVE))
        text, comments = forms.blank_comments(text, dialect.form, dialect.marked)
        padded = np.frombuffer(text.join([scanner.PADDING] * 2), np.uint8)
        if len(rooms[room].labels) < len(padded):
            rooms[room] = Scanned.sized(2 * len(padded))
        return _Block(
            name, padded, comments, names, groups, rooms[room], scanner.scan(padded, form, rooms[room])
        )

    for name, text in itertools.islice(texts, 1 if threads > 1 else None):
        yield scan(0, name, text)
    pending: deque[Future[_Block]] = deque()
    with ThreadPoolExecutor(min(threads, _AHEAD)) as pool:
        for room, (name, text) in zip(itertools.cycle(range(len(rooms))), texts):
            pending.append(pool.submit(scan, room, name, text))
            if len(pending) == len(rooms):
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


class _Reader:
    """Checks scanned blocks in their order, and gathers their rows."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.form, self.recognised = dialect.form, dialect.recognised
        self.on_rows = self.form in ("dpfci", "trailing")
        self.vocabulary = Vocabulary.empty()
        self.offsets, self.items, self.numbers = map(arrays.Growing, (np.int64, np.int32, np.float64))
        self.offsets.more(1)[:] = 0
        self.lines = arrays.Growing(np.int32)
        self.starts: list[tuple[int, str, int]] = []
        """For each block: its first row, its file, and the lines before it there."""
        self.comments = self.lines_read = 0
        self.ids: list[pa.Array] = []
        self.names: dict[str, str] = {}
        self.groups: dict[tuple[str, ...], None] = {}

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
        self.groups.update((tuple(group.decode().split()), None) for group in block.groups)
        if self.dialect.numbered and counts.rows:
            self.ids.append(_spanned(block, found.ids[: 2 * counts.rows]))
        for label, name in ((label.decode().strip(), name.decode().strip()) for label, name in block.names):
            add_name(self.names, label, name, block.name)

    def _refuse_strays(self, block: _Block, known: int, items: NDArray[np.int32]) -> None:
        """Look among the new labels for one that belongs to another form."""
        start, stop = self.vocabulary.offsets[[known, self.vocabulary.size[0]]]
        if not any(map(self.vocabulary.text[start:stop].tobytes().count, b':(#%"')):
            return
        new = self.vocabulary.strings()[known:]
        pattern = forms.STRAY_IN_FIMI if self.form == "fimi" else forms.STRAY_IN_TEXT
        for code in pc.indices_nonzero(pc.match_substring_regex(new, pattern))[:1].to_pylist():
            raise self._misfit(block, _line_of(block, np.argmax(items == known + code)), new[code].as_py())

    def _parse_marked(self, block: _Block) -> None:
        found, counts = block.found, block.counts
        marked = np.flatnonzero(np.isnan(found.numbers[: counts.numbers]))
        words = _spanned(block, found.marks[: counts.marks])

        def place(mark: int) -> str:
            before = block.text[: found.marks[2 * mark]]
            return self._line(-1, np.count_nonzero(before == ord("\n")))

        try:
            found.numbers[marked] = checked_probabilities(
                parse_numbers(words), place, lambda i: words[i].as_py()
            )
        except InputError as error:
            raise Doubt(str(error), self._as_labels(block)) from None

    def _as_labels(self, block: _Block) -> list[Choice]:
        return (
            forms.as_labels(block.text.tobytes())
            if self.recognised and self.form in ("dpfci", "peterson")
            else []
        )

    def _misfit(self, block: _Block, line: int, stray: str = "") -> InputError:
        text = block.text[len(scanner.PADDING) :].tobytes().split(b"\n", line + 1)[line].decode().strip()
        doubt = forms.misfit(self._line(-1, line), text, self.dialect, stray)
        doubt.choices += self._as_labels(block)
        return doubt

    def _line(self, block: int, line: int | np.integer) -> str:
        _, name, before = self.starts[block]
        return f"{name} line {before + int(line) + 1}"

    def _place(self, row: int) -> str:
        block = bisect.bisect_right(self.starts, row, key=lambda start: start[0]) - 1
        return self._line(block, self.lines.array[row])

    def draft(self, source: str) -> Draft:
        offsets, numbers = self.offsets.array, self.numbers.array
        said = forms.summary_of(self.form, self.comments, self.dialect.weighted)
        draft = Draft(
            offsets=offsets,
            items=self.items.array,
            labels=self.vocabulary.strings(),
            place=self._place,
            row_ids=pa.concat_arrays(self.ids or [arrays.strings_of([])]) if self.dialect.numbered else None,
            reading=summary(said, note(len(self.names), "item", "named")),
            order=self.vocabulary.order(),
            source=source,
        )
        if self.dialect.weighted:
            weights = offsets[1:] + np.arange(len(offsets) - 1)
            draft.row_probabilities, draft.item_probabilities = numbers[weights], np.delete(numbers, weights)
        elif self.on_rows:
            draft.row_probabilities = numbers
        elif self.form != "fimi":
            draft.item_probabilities = numbers
        draft.clues.declared = tuple(self.groups) or None
        draft.choices.update(dialect=self.dialect, item_names=tuple(self.names.items()))
        return draft


def add_name(names: dict[str, str], label: str, name: str, source: str) -> None:
    if name and names.setdefault(label, name) != name:
        raise InputError(f"{source}: item {label} is named both {names[label]!r} and {name!r}")


def name_items(draft: Draft, names: dict[str, str]) -> None:
    draft.choices["item_names"] = tuple(names.items())
    if names:
        draft.relabel(arrays.strings_of(names.get(label, label) for label in draft.labels.to_pylist()))
    if groups := draft.clues.declared:
        draft.clues.declared = tuple(tuple(names.get(label, label) for label in group) for group in groups)


def told_apart(labels: pa.Array, names: dict[str, str]) -> dict[str, str]:
    """Items that share a name are still two: each keeps its number beside the name."""
    counts = Counter(names.get(label, label) for label in (labels.to_pylist() if names else ()))
    return {
        label: name if counts[name] <= 1 or name == label else f"{name} ({label})"
        for label, name in names.items()
    }


def _spanned(block: _Block, spans: NDArray[np.int32]) -> pa.Array:
    """The words whose starts and ends are given by turns."""
    return arrays.strings(spans, block.text).take(arrays.to_arrow(np.arange(0, len(spans), 2)))


def _line_of(block: _Block, entry: int | np.integer) -> int:
    return int(block.found.lines[np.searchsorted(block.found.ends[: block.counts.rows], entry, "right")])
