"""Telling a file of baskets, one to a line, from a table."""

from __future__ import annotations

import itertools
import re

from dpfci.readers.advice import Choice, Doubt
from dpfci.readers.files import InputFile
from dpfci.readers.reading import USUAL, Reading, plain
from dpfci.readers.tables.headers import AS_BASKETS, FRACTION, find, first_records
from dpfci.readers.tables.spread import Spread, unevenness
from dpfci.readers.text import baskets, forms


def holds_baskets(part: InputFile, reading: Reading) -> bool:
    """Whether the lines list items: they differ in length, and the first is like the others."""
    if reading.shapes_table or reading.header or not part.head.strip():
        return False
    text = part.head
    header = find(part, text, Reading())
    if header.known >= 2 or header.two_levels or header.numbers_its_columns or not header.record.cells[0]:
        return False
    regular = header.regular
    delimiter = part.delimiter or (header.delimiter if regular else baskets.delimiter_of(text))
    rows = [record.cells for record in first_records(text, delimiter)[0]]
    if not rows or (header.known and header.delimiter != delimiter and header.fitting == len(header.below)):
        return False
    cells = {cell for row in rows[1:] for cell in row if cell}
    if cells <= {"0", "1"} or any(map(_holds_probability, cells.union(rows[0]))):
        return False
    # A table's name may be a cell by chance, so above rows that all fit, most of the names have to be.
    opens_with_data = reading.header is False or _recurring(rows[0], text, delimiter) > regular / 2
    body = rows if opens_with_data else rows[1:]
    ragged = unevenness(map(len, body)) > 0.1
    spread = Spread.of(rows[1:] if len(rows) > 10 else body)
    keyed, first_is_data = Spread.of([row[1:] for row in rows]), any(map(str.isdigit, rows[0][0]))
    if _opens_with_ids(rows) and (ragged or (first_is_data and keyed.like_baskets and keyed.uneven > 0.1)):
        options = {
            "layout": "slots",
            "header": not first_is_data,
            "transaction": 1 if first_is_data else rows[0][0],
        }
        raise Doubt(
            f"{part.name}: the lines differ in length, and start with cells like {rows[1][0][:60]!r}",
            [Choice(options, "a line's first cell is no item")] + [AS_BASKETS] * all(map(str.isdigit, cells)),
        )
    if not spread.packed or not (ragged or (spread.like_baskets and spread.uneven > 0.1)):
        return False
    if opens_with_data:
        return True
    if spread.like_baskets and (not regular or _recurring(header.record.cells, text, delimiter) > 0.5):
        raise Doubt(
            f"{part.name}: the lines seem to list items, but nothing in the first, "
            f"{delimiter.join(rows[0])[:60]!r}, comes again",
            [AS_BASKETS] * USUAL.isdisjoint(map(plain, rows[0]))
            + [Choice({"layout": "slots", "header": True}, "the first line is a header or a title")],
        )
    return False


def _holds_probability(cell: str) -> bool:
    return bool(FRACTION.fullmatch(cell) or re.search(forms.STRAY, cell))


def _recurring(cells: list[str], text: bytes, delimiter: str) -> float:
    """The share of a line's first cells that are also cells of another line."""
    edges = b"\n" + delimiter.encode()

    def recurs(cell: str) -> bool:
        found = re.finditer(rb'%s(?= *"? *[%s])' % (re.escape(cell.encode()), edges), text)
        before = (text[max(match.start() - 9, 0) : match.start()].rstrip(b' "')[-1:] for match in found)
        whole = (True for edge in before if edge in edges)
        return any(itertools.islice(whole, cells.count(cell), None))

    tried = set(filter(None, cells[:20]))
    return sum(map(recurs, tried)) / max(len(tried), 1)


def _opens_with_ids(rows: list[list[str]]) -> bool:
    """Whether first cells are numbers, codes or dates among words; or count the lines among numbers."""
    firsts, rest = [row[0] for row in rows[1:]], {cell for row in rows for cell in row[1:] if cell}
    shapes = {re.sub(r"[0-9]+", "0", cell) for cell in firsts}
    if not rest or not firsts or not all("0" in shape for shape in shapes):
        return False
    if len(shapes) == 1 and shapes.isdisjoint(re.sub(r"[0-9]+", "0", cell) for cell in rest):
        return True
    return len(rows) > 2 and [row[0] for row in rows] in (
        [*map(str, range(n, n + len(rows)))] for n in (0, 1)
    )
