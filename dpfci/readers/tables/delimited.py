"""CSV and TSV as people save them: find the delimiter and header, and let pyarrow parse the rest as text."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dpfci.database import arrays
from dpfci.errors import InputError
from dpfci.readers.reading import Reading
from dpfci.readers.tables.sheet import NUMBER_WORDS, Sheet, columns_of
from dpfci.wording import counted, note

_DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_SAMPLE = 60
_FEW = 5
"""Among so few rows, any one may stand out by chance."""
_COMMENT = rb"(?:#+|//)(?:[ \t][^\n]*)?"
_QUOTED = rb'(?:[^"]++|"")*+"'
"""The rest of a quoted cell."""


class _Record(NamedTuple):
    start: int
    end: int
    cells: list[str]


class _Header(NamedTuple):
    delimiter: str
    record: _Record
    below: list[_Record]
    known: int
    """Its usual names."""

    @property
    def merit(self) -> tuple[bool, int, int]:
        width = len(self.record.cells)
        fitting = sum(len(record.cells) == width for record in self.below)
        return self.known >= 2, fitting + 1 if width > 1 else 0, -self.record.start


def read_delimited(name: str, blocks: Iterable[bytes], reading: Reading) -> tuple[pa.Table, Sheet]:
    """The cells as strings, and a table of them that knows their lines."""
    # Unlike a join, this never holds the text twice.
    whole = io.BytesIO()
    whole.writelines(blocks)
    text = whole.getvalue()
    headers = [header for delimiter in _DELIMITERS if (header := _find_header(text, delimiter, reading))]
    if not headers:
        raise InputError(f"{name} holds no table")
    header = max(headers, key=lambda header: header.merit)
    delimiter, names, start = header.delimiter, header.record.cells, header.record.end
    _check_header(header, reading, f"{name} line {_line(text, header.record.start)}")
    skipped = sum(bool(line.strip()) for line in text[: header.record.start].splitlines())
    notes = [f"{_DELIMITERS[delimiter]} between cells"] * (len(names) > 1)
    notes.append(note(skipped, "line", "above the header skipped"))

    cells = _parse(text, start, header)
    if cells is None or _may_hold_extras(cells.column(0), names[0]):
        text, extras = _blank_extras(text, header)
        notes.append(note(extras, "line", "of comments, headers or empty cells skipped"))
        cells = _parse(text, start, header)
    # An unclosed quote swallows the lines after it, and pyarrow does not mind.
    if cells is None or (text.find(b'"', start) >= 0 and len(cells) != text.count(b"\n", start)):
        _refuse_malformed(name, text, header)
    if cells is None:
        raise InputError(f"{name} cannot be parsed as a table with {len(names)} columns")

    def place(row: int) -> str:
        rows = (match for match in _lines(text, start, delimiter) if match[0] != b"\n")
        return f"{name} line {_line(text, next(itertools.islice(rows, row, None)).start())}"

    return cells, Sheet(name, columns_of(cells, typed=True), len(cells), place, notes=notes)


def _line(text: bytes, position: int) -> int:
    return text.count(b"\n", 0, position) + 1


def _lines(text: bytes, start: int, delimiter: str) -> Iterator[re.Match[bytes]]:
    """A quoted cell may run over several."""
    cell = rb'(?:"%s)?[^\n%s]*+' % (_QUOTED, delimiter.encode())
    return re.compile(rb"%s\n|%s(?:[%s]%s)*+\n" % (_COMMENT, cell, delimiter.encode(), cell)).finditer(
        text, start
    )


def _cells(line: bytes, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line.decode()], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        cells = line.decode().split(delimiter)
    return [cell.strip() for cell in cells]


def _find_header(text: bytes, delimiter: str, reading: Reading) -> _Header | None:
    """The first line with two usual names; or else the first that is about as wide as most."""
    records: list[_Record] = []
    commented: list[_Record] = []
    for match in _lines(text, 0, delimiter):
        remark = match[0].startswith((b"#", b"//"))
        cells = _cells(match[0], delimiter)
        if re.fullmatch(_COMMENT, match[0][:-1]) or (remark and len(cells) == 1):
            if not records:
                commented = [_Record(*match.span(), _cells(match[0].lstrip(b"#/ "), delimiter))]
        elif any(cells) and not match[0].startswith(b"sep="):
            records.append(_Record(*match.span(), cells))
        if len(records) == _SAMPLE or (len(records) > 8 and match.end() > 1 << 17):
            break
    if not records:
        return None
    widths = Counter(len(record.cells) for record in records)
    width = max(widths, key=lambda width: (widths[width], width))

    def is_title(cells: list[str]) -> bool:
        filled = sum(map(bool, cells))
        return width > 1 and (
            not any(cells[1:]) or (filled < width - 1 and len(cells) < width) or 2 * filled < width
        )

    named = [
        record
        for record in records[: 1 if delimiter == " " else 20] + commented
        if reading.known_names(record.cells) >= 2
    ]
    header = (named or [record for record in records if not is_title(record.cells)] or records)[0]
    if delimiter == " " and not reading.known_names(header.cells) == len(header.cells) > 1:
        return None
    below = [record for record in records if record.start > header.start]
    return _Header(delimiter, header, below, reading.known_names(header.cells))


def _check_header(header: _Header, reading: Reading, place: str) -> None:
    names = header.record.cells
    if header.known or reading.layout:
        return
    if len(names) == 1:
        raise InputError(
            f"{place}: found one column, {names[0][:60]!r}. If it lists each transaction's items, name it "
            "with `item`; if the file has no header, name its text form with `format`"
        )
    shown, rows = header.delimiter.join(names)[:60], [record.cells for record in header.below]
    if _is_data(names, rows):
        raise InputError(
            f"{place}: {shown!r} looks like data or a title, not a header. Start a title with '# '; add a "
            'header; or, if each line lists a transaction\'s items, pass `format="basket"`. If it is a '
            "header, pass `layout`"
        )
    if _opens_with_names(rows):
        raise InputError(
            f"{place}: {shown!r} is followed by {header.delimiter.join(rows[0])[:60]!r}, which looks like a "
            "header too. Start a title or a line of units with '# '; if it is data, pass `layout`"
        )


def _is_data(names: list[str], rows: list[list[str]]) -> bool:
    """Whether a name is a probability, recurs as a cell, or is a number among words above no matrix."""
    given = list(filter(None, names))
    if len(given) > 2 and given == list(map(str, range(len(given)))):
        return False  # pandas numbers its columns so.
    if any(re.fullmatch(r"0?[.,][0-9]+|1[.,]0+|[0-9.,]+%", name) for name in given):
        return True
    columns = [(name, cells) for name, *cells in itertools.zip_longest(names, *rows, fillvalue="") if name]
    words = {cell for _, cells in columns for cell in cells if cell[:1].isalpha()}
    if words.intersection(given) or any(name in cells for name, cells in columns):
        return True
    numbers = sum(map(_is_number, given))
    return 0 < numbers < len(given) and any(word.lower() not in NUMBER_WORDS for word in words)


def _opens_with_names(rows: list[list[str]]) -> bool:
    """Whether the first row, and no other of several, is all words that occur once in their columns."""
    counts = Counter(cell for row in rows for cell in enumerate(row))
    fresh = [
        all(cell and not _is_number(cell) and counts[column, cell] == 1 for column, cell in enumerate(row))
        for row in rows
    ]
    return len(rows) > _FEW and fresh[0] and not any(fresh[1:])


def _is_number(cell: str) -> bool:
    """Also a date or a time."""
    return bool(re.fullmatch(r"[0-9][0-9.,:/ %-]*", cell))


def _parse(text: bytes, start: int, header: _Header) -> pa.Table | None:
    names = header.record.cells
    body = pa.py_buffer(text)[start - 1 :]
    # A block must hold a whole line, and lines are seldom much longer than the first ones.
    longest = max(record.end - record.start for record in [header.record, *header.below])
    for block_size in (max(1 << 20, 256 * longest), len(body) + 1):
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(body),
                pyarrow.csv.ReadOptions(column_names=names, block_size=min(block_size, 1 << 30)),
                pyarrow.csv.ParseOptions(
                    delimiter=header.delimiter, newlines_in_values=text.find(b'"', start) >= 0
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    check_utf8=False,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid as error:
            if "straddl" not in str(error):
                break
    return None


def _may_hold_extras(first: pa.ChunkedArray, name: str) -> bool:
    """Whether a first cell is empty, starts like a comment, or repeats the header."""
    if first.null_count or len(first) == 0:
        return len(first) > 0
    return pc.min(first).as_py() < "0" or pc.index(first, arrays.strings_of([name])[0]).as_py() >= 0


def _blank_extras(text: bytes, header: _Header) -> tuple[bytes, int]:
    """Empty the lines below the header that hold no data, and count those that held more than spaces."""
    delimiter, start = header.delimiter.encode(), header.record.end - 1
    extras = [_COMMENT, rb'(?:[ \t%s]|"")++' % delimiter]
    if len(header.record.cells) > 1:
        extras.append(rb"#[^\n%s]*" % delimiter)
    if header.known >= 2:
        extras.append(re.escape(text[header.record.start : start]))
    count = 0

    def blank(match: re.Match[bytes]) -> bytes:
        nonlocal count
        if match[0].startswith(b'"'):
            return match[0]
        count += bool(match[0].strip())
        return b"\n" * match[0].count(b"\n")

    pattern = rb'\n(?:%s)(?=\n)|"(?<=[\n%s]")%s' % (b"|".join(extras), delimiter, _QUOTED)
    body = re.sub(pattern, blank, text[start:])
    return text[:start] + body, count


def _refuse_malformed(name: str, text: bytes, header: _Header) -> None:
    """Name the first line with a stray quote or the wrong number of cells, if there is one."""
    lines = io.StringIO(text[header.record.end :].decode(), newline="\n")
    reader = csv.reader(lines, delimiter=header.delimiter, strict=True)
    width = len(header.record.cells)
    first = line = _line(text, header.record.end)
    try:
        for cells in reader:
            if cells and len(cells) != width:
                advice = f"Quote cells that hold {_DELIMITERS[header.delimiter]}, and keep empty ones"
                raise InputError(
                    f"{name} line {line}: {counted(len(cells), 'cell')} in "
                    f"{header.delimiter.join(cells)[:60]!r}, but the header in line "
                    f"{_line(text, header.record.start)} has {width}. {advice}"
                    + '. If there is no header and each line lists items, pass `format="basket"`'
                    * (not header.known)
                )
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{name} line {line}: a quote is not closed, or not doubled within a cell ({error})"
        ) from None
