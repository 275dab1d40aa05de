"""A workbook's sheet becomes the text that saving it would give, so that it is read just as CSV is.

calamine reads the cells. It lays a sheet out as a full grid, and tells neither which formulas have no saved
value nor which cells of an .ods file are merged, so the sheet's XML is looked at first.
"""

from __future__ import annotations

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

from dpfci.errors import InputError
from dpfci.readers.sources.files import File, blaming

MOST_EMPTY = 10_000_000
"""A sheet may have so many empty cells between its first and its last, and 20 more for each filled one."""

_FILLED = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)([0-9]+)"[^>]*+(?<!/)>')
_UNSAVED = re.compile(
    rb'<c r="([A-Z]+)([0-9]+)"(?![^>]*"str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Cell = tuple[int, int]


class _Outline(NamedTuple):
    unsaved: list[Cell]
    merged: list[tuple[Cell, Cell]] | None = None


def sheets(file: File, wanted: str | None) -> dict[str, bytes]:
    """Return the text of the wanted sheet, or of each visible one that holds cells."""
    if ("sheets", wanted) in file.cache:
        return dict(file.cache["sheets", wanted])
    try:
        import python_calamine as calamine
    except ImportError:
        raise InputError(
            f'{file.name}: workbooks need an extra. Install it with pip install "dpfci[excel]"'
        ) from None

    faults = calamine.CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError, ValueError
    with blaming(file.name, *faults), file.opened() as stream:
        content = io.BytesIO(stream.read())
        archive = zipfile.ZipFile(content) if zipfile.is_zipfile(content) else None
        outlines = dict(_outlines(archive, file, wanted)) if archive else {}
        content.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(content)
        tabs = [tab for tab in book.sheets_metadata if tab.typ == calamine.SheetTypeEnum.WorkSheet]
        names = [tab.name for tab in tabs if tab.visible == calamine.SheetVisibleEnum.Visible]
        if wanted is not None and not (names := [tab.name for tab in tabs if tab.name == wanted]):
            known = ", ".join(repr(tab.name) for tab in tabs)
            raise InputError(f"{file.name}: `sheet` names {wanted!r}, but the sheets are {known}")
        found = {}
        for name in names:
            outline = outlines.get(name, _Outline([]))
            sheet = book.get_sheet_by_name(name, load_merged_cells=outline.merged is None)
            if sheet.height:
                found[name] = _saved(sheet, outline, calamine.CellError)
    if not found:
        raise InputError(f"{file.name} holds no table")
    file.cache["sheets", wanted] = found
    return found


def _outlines(archive: zipfile.ZipFile, file: File, wanted: str | None) -> Iterator[tuple[str, _Outline]]:
    if "content.xml" in archive.namelist():
        for table in ElementTree.fromstring(archive.read("content.xml")).iter(f"{_TABLE}table"):
            yield table.get(f"{_TABLE}name", ""), _outline_of_ods(table, file)
    if "xl/workbook.xml" not in archive.namelist():
        return
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    paths = {link.get("Id"): "xl/" + link.get("Target", "").lstrip("/").removeprefix("xl/") for link in links}
    for tab in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        if tab.get("name") == wanted or (wanted is None and tab.get("state", "visible") == "visible"):
            xml = archive.read(paths[next(value for key, value in tab.items() if key.endswith("}id"))])
            if _may_be_vast(xml) and (cells := _FILLED.findall(xml)):
                widest = max(map(_column_number, {letters for letters, _ in cells}))
                _check_extent(file, int(cells[-1][1]), widest + 1, len(cells))
            unsaved = _UNSAVED.findall(xml) if b"<f" in xml else []
            yield tab.get("name", ""), _Outline([(int(row) - 1, _column_number(own)) for own, row in unsaved])


def _may_be_vast(xml: bytes) -> bool:
    """A sheet within the columns A to Z is small enough if it has a filled cell for each of its rows."""
    last = re.match(rb' r="[A-Z]*([0-9]+)', xml[xml.rfind(b' r="') :][:20])
    return not last or int(last[1]) > xml.count(b"</c>") or bool(re.search(rb' r="[A-Z][A-Z]', xml))


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _outline_of_ods(table: ElementTree.Element, file: File) -> _Outline:
    def count(element: ElementTree.Element, what: str) -> int:
        return max(int(element.get(f"{_TABLE}number-{what}", 1)), 1)  # pandas writes 0 for 1.

    unsaved, merged = [], []
    row = height = width = filled = 0
    for line in table.iter(f"{_TABLE}table-row"):
        column, rows = 0, count(line, "rows-repeated")
        for cell in line:
            columns = count(cell, "columns-repeated")
            down, along = count(cell, "rows-spanned"), count(cell, "columns-spanned")
            if len(cell) or any(key.endswith("}value-type") for key in cell.attrib):
                height, width, filled = row + rows, max(width, column + columns), filled + 1
            elif cell.get(f"{_TABLE}formula"):
                unsaved.append((row, column))
            if down * along > 1:
                merged.append(((row, column), (row + down - 1, column + along - 1)))
            column += columns
        row += rows
    _check_extent(file, height, width, filled)
    return _Outline(unsaved, merged)


def _check_extent(file: File, height: int, width: int, filled: int) -> None:
    if height * width > MOST_EMPTY + 21 * filled:
        raise InputError(
            f"{file.name} has a sheet that reaches row {height:,} and column {width:,} with only {filled:,} "
            "filled cells, which is above the limit for empty ones: delete any stray cell, or save the "
            "sheet as CSV"
        )


def _saved(sheet: Any, outline: _Outline, error: Any) -> bytes:
    """Each row is on the line of its number. A cell that is merged down a column is in each of its rows.

    One that is merged along a row is in each of its columns, unless it is alone there, as a title is.
    """
    rows, first = sheet.to_python(skip_empty_area=False, preserve_errors=True), sheet.start[1]
    for row, column in outline.unsaved:
        if row < len(rows) and column < len(rows[row]):
            rows[row][column] = "#N/A"
    merged = sheet.merged_cell_ranges if outline.merged is None else outline.merged
    for (top, left), (bottom, right) in merged:
        if left == right < len(rows[0]):
            for cells in rows[top + 1 : bottom + 1]:
                cells[left] = rows[top][left]
        elif top == bottom < len(rows) and sum(cell != "" for cell in rows[top]) > 1:
            spanned = rows[top][left : right + 1]
            rows[top][left : right + 1] = spanned[:1] * len(spanned)

    for cells in rows:
        for at, cell in enumerate(cells):
            if type(cell) is float and cell.is_integer():
                cells[at] = int(cell)
            elif type(cell) is error:
                cells[at] = cell.value
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(cells[first:] for cells in rows)
    return text.getvalue().replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").encode()
