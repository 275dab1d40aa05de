"""A delimited file's first lines tell its delimiter, its header, and whether it has one at all."""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from dpfci.readers import cells, names
from dpfci.readers.infer import text_forms
from dpfci.readers.infer.advice import Choice, Question
from dpfci.readers.infer.evidence import FEW
from dpfci.readers.infer.spread import Spread, numbered, stem, unevenness
from dpfci.readers.options import ReadOptions, column_name
from dpfci.readers.schema import DELIMITERS, form_in_words
from dpfci.readers.sources.delimited import TextRow, first_records, offset_of

AS_BASKETS = Choice({"format": "basket"}, "each line lists a transaction's items")
_AS_HEADER = Choice({"header": True}, "that line names the columns")
_ORANGE_TYPES = {"discrete", "continuous", "string", "time", "basket"}
_ORANGE_ROLES = {"class", "meta", "ignore", "weight"}


class Opening:
    """This is the start of a file's text. It is `named` if its suffix or the user says that it is a table."""

    def __init__(self, name: str, text: bytes, named: bool, delimiter: str = "") -> None:
        self.name, self.text, self.named, self.delimiter = name, text, named, delimiter
        self.records = functools.cache(functools.partial(first_records, text))
        self.lines = text_forms.first_lines(text)

    def basket_delimiter(self) -> str:
        return self.delimiter or max(",;\t|", key=re.sub(r'"[^"]*"', "", "".join(self.lines)).count)


class Header(NamedTuple):
    delimiter: str
    record: TextRow
    """With no header, this takes no line and has the columns' numbers."""
    rows: list[list[str]]
    known: int
    """So many of its names are usual ones, or the user's."""
    two_levels: bool = False

    @property
    def absent(self) -> bool:
        return self.record.line == self.record.end

    @property
    def fitting(self) -> int:
        return sum(len(row) == len(self.record.cells) for row in self.rows)

    @property
    def regular(self) -> bool:
        return len(self.record.cells) > 1 and self.fitting >= 0.9 * len(self.rows)

    @property
    def merit(self) -> tuple[bool, int, int]:
        return self.known >= 2, self.fitting + 1 if len(self.record.cells) > 1 else 0, -self.record.line

    @property
    def numbers_its_columns(self) -> bool:
        """It is like `Item1,Item2`, or like pandas' `0,1,2` above words. A basket's items would recur."""
        counted = {self.record.cells[place] for place in numbered(self.record.cells)}
        below = itertools.chain(*self.rows)
        return 2 * len(counted) >= len(self.record.cells) > 0 and counted.isdisjoint(below)

    @property
    def heads_lists(self) -> bool:
        """It is one column called like `items`, whose bars, semicolons or tabs are within its cells."""
        lone = self.delimiter == "," and len(self.record.cells) == 1 and self.fitting == len(self.rows)
        return lone and self.record.cells[0].casefold() in (*names.LISTS, "transactions")

    @property
    def heads_slots(self) -> bool:
        own = self.record.cells
        called = self.numbers_its_columns and (stem(own[numbered(own)[0]]) or "item")
        return bool(called and names.is_like(called, names.ITEM_STEM))


def known_names(cells: list[str], options: ReadOptions) -> int:
    """Count the different names that are usual ones or the user's. One to ignore may as well be an item."""
    found = set(map(names.plain, cells)) - {""}
    expected = options.stored.used_columns if options.stored else ()
    known = found & names.USUAL.union(map(names.plain, (*options.named_columns, *expected)))
    return len(known) and len(known | found.intersection(map(names.plain, options.ignore)))


def find(opening: Opening, options: ReadOptions) -> Header:
    headerless = options.header is False
    spaces = bool(text_forms.SPACED_BY_R.match(opening.text)) or (
        not opening.named and (headerless or bool(options.per_file) or text_forms.is_grid(opening.lines))
    )
    # Each delimiter that does not occur gives the same one column.
    absent = [own for own in "\t;|" if own.encode() not in opening.text[: 1 << 17]]
    tried = opening.delimiter or [own for own in DELIMITERS if own not in absent[1:]]
    found = list(filter(None, (_find(opening, delimiter, options, spaces) for delimiter in tried)))
    if not found:
        raise Question(opening.name, "this file holds no table, or its first quote is never closed")
    row_names = any(header.record.cells[0] == "" for header in found)
    lone = [header for header in found if header.heads_lists and options.layout != "slots" and not row_names]
    header = max(lone or found, key=lambda header: header.merit)
    if options.layout != "slots":
        return _with_second_level(header, opening)
    if header.known >= 2:
        return header
    if not header.regular:
        header = _find(opening, opening.basket_delimiter(), options, spaces) or header
    unsure = options.header is None and not header.numbers_its_columns
    if unsure and is_data(header.record.cells, header.rows):
        return find(opening, replace(options, header=False))
    return header


def _find(opening: Opening, delimiter: str, options: ReadOptions, spaces: bool) -> Header | None:
    """Take the first line with two usual names, or else the first that is about as wide as most."""
    records, commented = opening.records(delimiter)
    if not records:
        return None
    widths = Counter(len(record.cells) for record in records)
    width = max(widths, key=lambda width: (widths[width], width))

    def is_title(cells: list[str]) -> bool:
        filled = sum(map(bool, cells))
        sparse = (filled < width - 1 and len(cells) < width) or 2 * filled < width
        return width > 1 and (sparse or not any(cells[1:]))

    def headed_by(record: TextRow) -> Header:
        rows = [other.cells for other in records if other.line > record.line]
        return Header(delimiter, record, rows, known_names(record.cells, options))

    if options.header is False:
        numbers = TextRow(0, 0, [str(number + 1) for number in range(width)])
        fits = delimiter != " " or (spaces and len(widths) == 1)
        return Header(delimiter, numbers, [record.cells for record in records], 0) if fits else None
    candidates = records[: 1 if delimiter == " " else 20] + commented
    named = [record for record in candidates if known_names(record.cells, options) >= 2]
    header = headed_by((named or [record for record in records if not is_title(record.cells)] or records)[0])
    unnamed_slots = options.layout == "slots" and not header.numbers_its_columns
    if not named and (unnamed_slots or _has_row_names(headed_by(records[0]), quoted=False)):
        header = headed_by(records[0])
    if delimiter == " " and not spaces and not header.known == len(header.record.cells) > 1:
        return None
    quoted = opening.text.startswith(b'"', offset_of(opening.text, header.record.line))
    if _has_row_names(header, quoted):
        return header._replace(record=header.record._replace(cells=["", *header.record.cells]))
    return header


def _has_row_names(header: Header, quoted: bool) -> bool:
    """R's write.table gives the column of row names no name."""
    own, rows = header.record.cells, header.rows
    if set(map(len, rows)) != {len(own) + 1} or (own[-1] and not any(row[-1] for row in rows)):
        return False
    firsts, rest = {row[0] for row in rows}, {cell for row in rows for cell in row[1:] if cell}
    if len(firsts) < len(rows) or not rest.isdisjoint(own):
        return False
    coded = all(any(map(str.isdigit, name)) for name in firsts)
    # A single name may also be a title.
    if len(own) == 1:
        return coded
    return quoted or ((coded or len(rows) > FEW) and names.plain(own[0]) not in names.IDS)


def _with_second_level(header: Header, opening: Opening) -> Header:
    """Where names repeat above further names, above numbers, the columns are called `top=further`."""
    tops, rows, counts = header.record.cells, header.rows, Counter(header.record.cells)
    shared = [place for place, top in enumerate(tops) if top and counts[top] > 1]
    if not shared or len(rows) < 2 or header.fitting < len(rows):
        return header
    levels = zip(tops, rows[0], strict=True)
    joined = [str(column_name((top,) if top == further else (top, further))) for top, further in levels]
    second = [rows[0][place] for place in shared]
    below = {row[place] for row in rows[1:] for place in shared} - {""}
    # Classes may go by numbers, which only scores below them tell from data.
    classes = all(map(str.isdigit, second)) and any(re.search("[.,%]", cell) for cell in below)
    distinct = all(second) and len({joined[place] for place in shared}) == len(shared)
    if not (distinct and all(map(cells.is_value, below))):
        return header
    if all(map(cells.is_value, second)) and not classes:
        return header
    index = list(filter(None, rows[1]))  # The names of a frame's index get a line of their own.
    if rows[1][: len(index)] != index or len(index) > shared[0] or any(map(cells.is_value, index)):
        index = []
    taken = 2 if index else 1
    later = [own for own in opening.records(header.delimiter)[0] if own.line > header.record.line]
    record = TextRow(header.record.line, later[taken - 1].end, index + joined[len(index) :])
    return header._replace(record=record, rows=rows[taken:], two_levels=True)


def check(opening: Opening, header: Header, options: ReadOptions) -> None:
    """Stop unless the line that was taken as the header is one, and the next is data."""
    own, rows, where = header.record.cells, header.rows, f"{opening.name} line {header.record.line + 1}"
    _refuse_orange(rows, where)
    is_settled = header.absent or header.two_levels or options.header or header.known
    if is_settled or options.layout not in (None, "slots"):
        return
    shown = header.delimiter.join(own)[:60]
    text_forms.refuse_other_kinds(opening.lines)
    form = text_forms.common_form(opening.lines)
    as_text = Choice({"format": form}, f"the file is in {form_in_words(form)}") if form else None
    if len(own) == 1 and header.fitting == len(rows):
        words = {word for row in rows for word in re.split(r"[\s,;|]+", row[0])}
        choice = Choice({"item": own[0]}, "that line is a header, and the others list items")
        if words.intersection(re.split(r"[\s,;|]+", own[0])) or re.search("[,;|]", own[0]):
            choice = Choice({"header": False, "item": 1}, AS_BASKETS.condition)
        raise Question(where, f"found one column, {shown!r}", as_text or choice)
    if as_text:
        raise Question(where, f"{shown!r} is not a header", as_text)
    if header.numbers_its_columns:
        return
    spread = Spread.of([own, *rows])
    if is_data(own, rows):
        listing = spread.like_baskets or unevenness(map(len, [own, *rows])) > 0.1
        wordy = not any(map(cells.is_fraction, itertools.chain(*rows)))
        raise Question(
            where,
            f"{shown!r} looks like data, not a header",
            AS_BASKETS if listing and wordy and not options.shapes_table else None,
            Choice({"header": False}, "the first line is data"),
            _AS_HEADER if len(numbered(own)) == len(own) else None,
        )
    given, words = list(filter(None, own)), {cell for cell in itertools.chain(*rows) if cell[:1].isalpha()}
    if 0 < sum(map(_is_numeric, given)) < len(given) and not all(map(cells.is_value, words)):
        raise Question(where, f"{shown!r} looks like data or a title. Start a title with '# '", _AS_HEADER)
    if _opens_with_names(rows):
        second = header.delimiter.join(rows[0])[:60]
        cause = (
            f"{shown!r} is followed by {second!r}, which looks like a header too. Start a title or a line "
            "of units with '# '"
        )
        raise Question(where, cause, _AS_HEADER)
    is_table = opening.named or options.shapes_table or options.ignore or not own[0]
    if not (is_table or text_forms.is_grid(opening.lines)):
        regular = header.fitting == len(rows) > 0
        baskets = not regular or len(rows) <= FEW or spread.like_baskets
        cause = f"nothing tells whether {shown!r} is a header"
        raise Question(where, cause, _AS_HEADER if regular else None, AS_BASKETS if baskets else None)


def _refuse_orange(rows: list[list[str]], where: str) -> None:
    types, roles = (set(filter(None, row)) for row in [*rows, [], []][:2])
    rest = set(itertools.chain(*rows[2:]))
    typed = types <= _ORANGE_TYPES | set("dcst") and types & (_ORANGE_TYPES - rest)
    gapped = len(rows) > 1 and not all(rows[1])
    if typed or (gapped and roles <= _ORANGE_ROLES | set("cmi") and roles & (_ORANGE_ROLES - rest)):
        advice = "Start those that give the columns' types and roles with '# '"
        raise Question(where, f"this is Orange's header of three lines. {advice}")


def is_data(own: list[str], rows: list[list[str]]) -> bool:
    """Tell whether a name is a probability, recurs as a cell, or is a number above no matrix."""
    given = list(filter(None, own))
    if len(given) > 2 and given == list(map(str, range(len(given)))):
        return False  # pandas numbers its columns so.
    columns = [(name, below) for name, *below in itertools.zip_longest(own, *rows, fillvalue="") if name]
    words = {cell for _, below in columns for cell in below if cell[:1].isalpha()}
    recurs = words.intersection(given) or any(name in below for name, below in columns)
    if recurs or any(map(cells.is_fraction, given)):
        return True
    numeric = [set(below) - {""} for name, below in columns if _is_numeric(name)]
    measured = [below - {"0", "1"} for below in numeric if all(map(_is_numeric, below))]
    beyond_one = all(not all(map(cells.is_fraction, below)) for below in measured)
    return len(measured) == len(numeric) > 0 and beyond_one and not any("0" in below for below in numeric)


def _opens_with_names(rows: list[list[str]]) -> bool:
    """Tell whether the first row, and no other of several, is all words that occur once in their columns."""
    counts = Counter(cell for row in rows for cell in enumerate(row))
    fresh = [
        all(cell and not _is_numeric(cell) and counts[at, cell] == 1 for at, cell in enumerate(row))
        for row in rows
    ]
    return len(rows) > FEW and fresh[0] and not any(fresh[1:])


def _is_numeric(cell: str) -> bool:
    """Tell whether a cell is a number, a date or a time."""
    return cells.is_number(cell) or (cell[:1].isdigit() and not cell.strip("0123456789.,:/ %-"))
