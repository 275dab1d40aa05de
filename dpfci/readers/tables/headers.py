"""The first lines of a delimited file: its delimiter, its header, and whether it has one at all."""

from __future__ import annotations

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from dpfci.errors import InputError
from dpfci.readers.advice import Choice, Doubt
from dpfci.readers.files import BLOCK, InputFile, table_format
from dpfci.readers.reading import IDS, LISTS, Reading, Settled, plain
from dpfci.readers.tables import levels
from dpfci.readers.tables.sheet import NUMBER_WORDS
from dpfci.readers.tables.spread import Spread, is_item_stem, numbered, stem, unevenness
from dpfci.readers.text import baskets, forms

DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
COMMENT = rb"(?:#+|//)(?:[ \t][^\n]*)?"
QUOTED = rb'(?:[^"]++|"")*+"'
"""The rest of a quoted cell."""
AS_BASKETS = Choice({"format": "basket"}, "each line lists a transaction's items")

_AS_HEADER = Choice({"header": True}, "that line names the columns")
_HEADERLESS = Choice({"header": False}, "the first line is data")
_SAMPLE = 60
_FEW = 5
"""Among so few rows, any one may stand out by chance."""
FRACTION = re.compile(r"0?[.,][0-9]+|1[.,]0+|[0-9.,]+%")
_ORANGE_TYPES = {"discrete", "continuous", "string", "time", "basket"}
_ORANGE_ROLES = {"class", "meta", "ignore", "weight"}


class Line(NamedTuple):
    start: int
    end: int
    cells: list[str]


class Header(NamedTuple):
    delimiter: str
    record: Line
    """With no header, an empty stretch before the first row, with the columns' numbers."""
    below: list[Line]
    known: int
    """Its usual names."""
    two_levels: bool = False

    @property
    def absent(self) -> bool:
        return self.record.start == self.record.end

    @property
    def rows(self) -> list[list[str]]:
        return [record.cells for record in self.below]

    @property
    def fitting(self) -> int:
        return sum(len(row) == len(self.record.cells) for row in self.rows)

    @property
    def regular(self) -> bool:
        return len(self.record.cells) > 1 and self.fitting >= 0.9 * len(self.below)

    @property
    def merit(self) -> tuple[bool, int, int]:
        return self.known >= 2, self.fitting + 1 if len(self.record.cells) > 1 else 0, -self.record.start

    @property
    def numbers_its_columns(self) -> bool:
        """As in `Item1,Item2`, or in pandas' `0,1,2` above words; the items of a basket would recur."""
        names = [self.record.cells[place] for place in numbered(self.record.cells)]
        return (
            bool(names)
            and 2 * len(names) >= len(self.record.cells)
            and set(names).isdisjoint(cell for row in self.rows for cell in row)
        )

    @property
    def heads_lists(self) -> bool:
        """One column called like `items`, whose bars or semicolons are within its cells."""
        names = self.record.cells
        lone = self.delimiter == "," and len(names) == 1 and names[0].casefold() in LISTS
        return lone and all(len(row) == 1 and "\t" not in row[0] for row in self.rows)

    @property
    def heads_slots(self) -> bool:
        names = self.record.cells
        return self.numbers_its_columns and is_item_stem(stem(names[numbered(names)[0]]) or "item")


def line_of(text: bytes, position: int) -> int:
    return text.count(b"\n", 0, position) + 1


def lines(text: bytes, start: int, delimiter: str) -> Iterator[re.Match[bytes]]:
    """A quoted cell may run over several."""
    cell = rb'(?:"%s)?[^\n%s]*+' % (QUOTED, delimiter.encode())
    return re.compile(rb"%s\n|%s(?:[%s]%s)*+\n" % (COMMENT, cell, delimiter.encode(), cell)).finditer(
        text, start
    )


def _cells(line: bytes, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line.decode()], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        cells = line.decode().split(delimiter)
    return [cell.strip() for cell in cells]


def first_records(text: bytes, delimiter: str) -> tuple[list[Line], list[Line]]:
    """The first lines that hold cells; and the comment before them, which may be a header."""
    records: list[Line] = []
    commented: list[Line] = []
    for match in lines(text, 0, delimiter):
        remark = match[0].startswith((b"#", b"//"))
        cells = _cells(match[0], delimiter)
        if re.fullmatch(COMMENT, match[0][:-1]) or (remark and len(cells) == 1):
            if not records:
                commented = [Line(*match.span(), _cells(match[0].lstrip(b"#/ "), delimiter))]
        elif any(cells) and not match[0].startswith(b"sep="):
            records.append(Line(*match.span(), cells))
        if len(records) == _SAMPLE or (len(records) > 8 and match.end() > 1 << 17):
            break
    return records, commented


def find(part: InputFile, text: bytes, reading: Reading) -> Header:
    if reading.settled:
        return _found_again(part, text, reading.settled)
    spaces = bool(forms.SPACED_BY_R.match(text)) or (
        not table_format(part.name) and (reading.header is False or forms.is_grid(text))
    )
    found = [_find(text, delimiter, reading, spaces) for delimiter in part.delimiter or DELIMITERS]
    if not any(found):
        raise InputError(f"{part.name} holds no table")
    lone = [header for header in found if header and header.heads_lists and reading.layout != "slots"]
    header = max(lone or filter(None, found), key=lambda header: header.merit)
    if reading.layout != "slots":
        return _with_second_level(header)
    if header.known >= 2:
        return header
    if not (part.delimiter or header.regular):
        header = _find(text, baskets.delimiter_of(text), reading, spaces) or header
    if (
        reading.header is None
        and not header.numbers_its_columns
        and _is_data(header.record.cells, header.rows)
    ):
        return find(part, text, replace(reading, header=False))
    return header


def _found_again(part: InputFile, text: bytes, settled: Settled) -> Header:
    """Another part of the source may have the columns in another order."""
    delimiter, heading = settled.delimiter, settled.heading
    assert delimiter and heading
    names, records = list(heading.names), first_records(text, delimiter)[0]
    start = (b"\n" + text[:BLOCK]).find(b"\n" + heading.text)
    if not heading.text:
        start = records[0].start if records else len(text)
    found = [Line(start, start + len(heading.text), names)] * (start >= 0)
    found += [record for record in records if sorted(record.cells) == sorted(names)]
    if not found:
        raise InputError(
            f"{part.name} lacks the header that the rest of the data has, {delimiter.join(names)[:60]!r}"
        )
    header = min(found, key=lambda record: record.start)
    return Header(
        delimiter, header, [record for record in records if record.start >= header.end], heading.known
    )


def _with_second_level(header: Header) -> Header:
    if not (found := levels.joined_names(header.record.cells, header.rows)):
        return header
    names, taken = found
    record = Line(header.record.start, header.below[taken - 1].end, names)
    return header._replace(record=record, below=header.below[taken:], two_levels=True)


def _find(text: bytes, delimiter: str, reading: Reading, spaces: bool) -> Header | None:
    """The first line with two usual names; or else the first that is about as wide as most."""
    records, commented = first_records(text, delimiter)
    if not records:
        return None
    widths = Counter(len(record.cells) for record in records)
    width = max(widths, key=lambda width: (widths[width], width))

    def is_title(cells: list[str]) -> bool:
        filled = sum(map(bool, cells))
        return width > 1 and (
            not any(cells[1:]) or (filled < width - 1 and len(cells) < width) or 2 * filled < width
        )

    def headed_by(record: Line) -> Header:
        below = [other for other in records if other.start > record.start]
        return Header(delimiter, record, below, reading.known_names(record.cells))

    if reading.header is False:
        start, numbers = records[0].start, [str(number + 1) for number in range(width)]
        fits = delimiter != " " or (spaces and len(widths) == 1)
        return Header(delimiter, Line(start, start, numbers), records, 0) if fits else None
    candidates = records[: 1 if delimiter == " " else 20] + commented
    named = [record for record in candidates if reading.known_names(record.cells) >= 2]
    header = headed_by((named or [record for record in records if not is_title(record.cells)] or records)[0])
    unnamed_slots = reading.layout == "slots" and not header.numbers_its_columns
    if not named and (unnamed_slots or _has_row_names(headed_by(records[0]), quoted=False)):
        header = headed_by(records[0])
    if delimiter == " " and not spaces and not header.known == len(header.record.cells) > 1:
        return None
    if _has_row_names(header, quoted=text.startswith(b'"', header.record.start)):
        return header._replace(record=header.record._replace(cells=["", *header.record.cells]))
    return header


def _has_row_names(header: Header, quoted: bool) -> bool:
    """R's write.table gives the column of row names no name."""
    names, rows = header.record.cells, header.rows
    if not rows or any(len(row) != len(names) + 1 for row in rows):
        return False
    if names[-1] and not any(row[-1] for row in rows):  # Final delimiters.
        return False
    firsts = {row[0] for row in rows}
    if len(firsts) < len(rows) or not set(filter(None, names)).isdisjoint(
        cell for row in rows for cell in row[1:]
    ):
        return False
    coded = all(any(map(str.isdigit, name)) for name in firsts)
    if len(names) == 1:  # Or else it is a title.
        return coded
    return quoted or ((coded or len(rows) > _FEW) and plain(names[0]) not in IDS)


def check(part: InputFile, text: bytes, header: Header, reading: Reading) -> None:
    """Stop unless the line that was taken as the header is one, and the next is data."""
    if reading.settled or header.two_levels:
        return
    names, rows = header.record.cells, header.rows
    place = f"{part.name} line {line_of(text, header.record.start)}"
    _refuse_orange(rows, place)
    if header.absent or reading.header or header.known or reading.layout not in (None, "slots"):
        return
    shown = header.delimiter.join(names)[:60]
    sample = forms.opening(text)
    forms.refuse_other_kinds(sample, part.name)
    text_form = forms.common_form(sample)
    as_text = (
        [Choice({"format": text_form}, f"the file is in {forms.example_of(text_form)}")] if text_form else []
    )
    if len(names) == 1 and header.fitting == len(rows):
        words = {word for row in rows for word in re.split(r"[\s,;|]+", row[0])}
        choice = Choice({"item": names[0]}, "that line is a header, and the others list items")
        if words.intersection(re.split(r"[\s,;|]+", names[0])) or re.search("[,;|]", names[0]):
            choice = Choice({"header": False, "item": 1}, AS_BASKETS.condition)
        raise Doubt(f"{place}: found one column, {shown!r}", as_text or [choice])
    if as_text:
        raise Doubt(f"{place}: {shown!r} is no header", as_text)
    if header.numbers_its_columns:
        return
    spread = Spread.of([names, *rows])
    if _is_data(names, rows):
        listing = spread.like_baskets or unevenness(map(len, [names, *rows])) > 0.1
        wordy = not any(FRACTION.fullmatch(cell) for row in rows for cell in row)
        choices = [AS_BASKETS] * (listing and wordy and not reading.shapes_table) + [_HEADERLESS]
        choices += [_AS_HEADER] * (len(numbered(names)) == len(names))
        raise Doubt(f"{place}: {shown!r} looks like data, not a header", choices)
    if _is_title(names, rows):
        raise Doubt(f"{place}: {shown!r} looks like data or a title. Start a title with '# '", [_AS_HEADER])
    if _opens_with_names(rows):
        raise Doubt(
            f"{place}: {shown!r} is followed by {header.delimiter.join(rows[0])[:60]!r}, which looks like a "
            "header too. Start a title or a line of units with '# '",
            [_AS_HEADER],
        )
    vouched = reading.format or table_format(part.name) or reading.shapes_table or reading.ignore
    if not (vouched or not names[0] or forms.is_grid(text)):
        regular = header.fitting == len(rows) > 0
        raise Doubt(
            f"{place}: nothing tells whether {shown!r} is a header",
            [_AS_HEADER] * regular + [AS_BASKETS] * (not regular or len(rows) <= _FEW or spread.like_baskets),
        )


def ways_around(header: Header) -> list[Choice]:
    """What to try where lines do not have the header's number of cells."""
    if plain(header.record.cells[-1]) in LISTS and all(
        len(row) >= len(header.record.cells) for row in header.rows
    ):
        return [Choice({"layout": "slots"}, "the further cells are items too")]
    return [AS_BASKETS] * (not header.known and 2 * header.fitting <= len(header.below))


def _refuse_orange(rows: list[list[str]], place: str) -> None:
    types, roles = (set(filter(None, row)) for row in [*rows, [], []][:2])
    rest = {cell for row in rows[2:] for cell in row}
    typed = types <= _ORANGE_TYPES | set("dcst") and bool(types & (_ORANGE_TYPES - rest))
    gapped = len(rows) > 1 and not all(rows[1])
    if typed or (gapped and roles <= _ORANGE_ROLES | set("cmi") and roles & (_ORANGE_ROLES - rest)):
        raise InputError(
            f"{place}: this is Orange's header of three lines. Start those that give the columns' types and "
            "roles with '# '"
        )


def _is_data(names: list[str], rows: list[list[str]]) -> bool:
    """Whether a name is a probability, recurs as a cell, or is a number above numbers that make no matrix."""
    given = list(filter(None, names))
    if len(given) > 2 and given == list(map(str, range(len(given)))):
        return False  # pandas numbers its columns so.
    if any(map(FRACTION.fullmatch, given)):
        return True
    columns = [(name, cells) for name, *cells in itertools.zip_longest(names, *rows, fillvalue="") if name]
    words = {cell for _, cells in columns for cell in cells if cell[:1].isalpha()}
    if words.intersection(given) or any(name in cells for name, cells in columns):
        return True
    numeric = [set(cells) - {""} for name, cells in columns if _is_number(name)]
    measured = [cells - {"0", "1"} for cells in numeric if all(map(_is_number, cells))]
    return (
        len(measured) == len(numeric) > 0
        and all(any(not FRACTION.fullmatch(cell) and cell != "0.0" for cell in cells) for cells in measured)
        and not any("0" in cells for cells in numeric)
    )


def _is_title(names: list[str], rows: list[list[str]]) -> bool:
    """Whether there is a number among words, above no matrix."""
    given = list(filter(None, names))
    words = {cell.lower() for row in rows for cell in row if cell[:1].isalpha()}
    return 0 < sum(map(_is_number, given)) < len(given) and bool(words - NUMBER_WORDS.keys())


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
