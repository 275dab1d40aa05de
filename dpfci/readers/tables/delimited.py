"""CSV and TSV as people save them: pyarrow parses what lies below the header, as text."""

from __future__ import annotations

import csv
import io
import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers.advice import Doubt
from dpfci.readers.files import InputFile
from dpfci.readers.reading import Heading, Reading
from dpfci.readers.tables import headers
from dpfci.readers.tables.frames import table_sheet
from dpfci.readers.tables.headers import COMMENT, DELIMITERS, QUOTED, Header, line_of
from dpfci.readers.tables.sheet import Sheet
from dpfci.readers.text import baskets
from dpfci.wording import counted, note


def read_delimited(part: InputFile, reading: Reading) -> Sheet:
    """The cells as strings, in a sheet that knows their lines."""
    name, text = part.name, part.text()
    heading = reading.settled.heading if reading.settled else None
    borrowed = heading.text if heading and part.headless else b""
    text = borrowed + text
    header = headers.find(part, text, reading)
    headers.check(part, text, header, reading)
    delimiter, names, start = header.delimiter, header.record.cells, header.record.end
    skipped = sum(bool(line.strip()) for line in text[: header.record.start].splitlines())
    notes = ["workbook"] if part.delimiter else [f"{DELIMITERS[delimiter]} between cells"] * (len(names) > 1)
    notes += ["no header"] * header.absent + ["header of two levels"] * header.two_levels
    notes.append(note(skipped, "line", f"above the {'data' if header.absent else 'header'} skipped"))

    cells = _parse(text, start, header, not reading.partial)
    if cells is None or _may_hold_extras(cells.column(0), names[0] if header.known >= 2 else ""):
        text, extras = _blank_extras(text, header)
        notes.append(note(extras, "line", "of comments, headers or empty cells skipped"))
        cells = _parse(text, start, header, not reading.partial)
    ragged = heading.ragged if heading else reading.layout == "slots" or header.heads_slots
    if cells is None and ragged:
        cells = _parse_ragged(name, text, header, reading)
    # An unclosed quote swallows the lines after it, and pyarrow does not mind.
    elif cells is None or (text.find(b'"', start) >= 0 and len(cells) != text.count(b"\n", start)):
        _refuse_malformed(name, text, header)
    if cells is None:
        raise InputError(f"{name} cannot be parsed as a table with {len(names)} columns")

    def place(row: int) -> str:
        rows = (match for match in headers.lines(text, start, delimiter) if match[0] != b"\n")
        return f"{name} line {line_of(text, next(itertools.islice(rows, row, None)).start())}"

    sheet = table_sheet(name, cells, place, notes, typed=True)
    heading = Heading(text[header.record.start : start], tuple(names), header.known, ragged)
    sheet.choices.update(delimiter=delimiter, heading=heading, header=not header.absent)
    return sheet


def _parse_ragged(name: str, text: bytes, header: Header, reading: Reading) -> pa.Table | None:
    """Slots need not be padded. Only where the user says that they are slots may there be more than names."""
    start, names = header.record.end, header.record.cells
    offsets, cells = baskets.split(text[start:], header.delimiter, name, line_of(text, start) - 1)
    lengths, firsts = np.diff(offsets), offsets[:-1]
    filled = (lengths > 1) | (arrays.to_numpy(pc.binary_length(cells), np.int32)[firsts] > 0)
    lengths, firsts = lengths[filled], firsts[filled]
    width = int(lengths.max(initial=len(names)))
    if width > len(names) and reading.layout != "slots":
        _refuse_malformed(name, text, header, len(names) + 1)
    check_size(width * len(lengths), f"cells in {name}")
    cells = pa.concat_arrays([cells, arrays.strings_of([""])])
    places = (np.where(place < lengths, firsts + place, len(cells) - 1) for place in range(width))
    further = [str(place + 1) if header.absent else "" for place in range(len(names), width)]
    return pa.table([cells.take(arrays.to_arrow(own)) for own in places], names + further)


def _parse(text: bytes, start: int, header: Header, threads: bool) -> pa.Table | None:
    names = header.record.cells
    body = pa.py_buffer(text)[start - 1 :] if start else pa.py_buffer(text or b"\n")
    # A block must hold a whole line, and lines are seldom much longer than the first ones.
    longest = max(record.end - record.start for record in [header.record, *header.below])
    for block_size in (max(1 << 20, 256 * longest), len(body) + 1):
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(body),
                pyarrow.csv.ReadOptions(
                    use_threads=threads, column_names=names, block_size=min(block_size, 1 << 30)
                ),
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
    repeats = name != "" and pc.index(first, arrays.strings_of([name])[0]).as_py() >= 0
    return repeats or pc.min(first).as_py() < "0"


def _blank_extras(text: bytes, header: Header) -> tuple[bytes, int]:
    """Empty the lines below the header that hold no data, and count those that held more than spaces."""
    delimiter, start = header.delimiter.encode(), max(header.record.end - 1, 0)
    extras = [COMMENT, rb'(?:[ \t%s]|"")++' % delimiter]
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

    pattern = rb'\n(?:%s)(?=\n)|"(?<=[\n%s]")%s' % (b"|".join(extras), delimiter, QUOTED)
    body = re.sub(pattern, blank, text[start:])
    return text[:start] + body, count


def _refuse_malformed(name: str, text: bytes, header: Header, least: int = 0) -> None:
    """Name the first line with a stray quote or the wrong number of cells, if there is one."""
    lines = io.StringIO(text[header.record.end :].decode(), newline="\n")
    reader = csv.reader(lines, delimiter=header.delimiter, strict=True)
    width = len(header.record.cells)
    first = line = line_of(text, header.record.end)
    try:
        for cells in reader:
            if cells and least <= len(cells) != width:
                other = (
                    "most lines have"
                    if header.absent
                    else (f"the header in line {line_of(text, header.record.start)} has")
                )
                raise Doubt(
                    f"{name} line {line}: {counted(len(cells), 'cell')} in "
                    f"{header.delimiter.join(cells)[:60]!r}, but {other} {width}. Quote cells that hold "
                    f"{DELIMITERS[header.delimiter]}, and keep empty ones",
                    headers.ways_around(header),
                )
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{name} line {line}: a quote is not closed, or not doubled within a cell ({error})"
        ) from None
