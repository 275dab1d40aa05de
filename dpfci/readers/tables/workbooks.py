"""A workbook's sheet, as the text that saving it would give: titles and headers are then found as in CSV."""

from __future__ import annotations

import csv
import io
from typing import Any

from dpfci.errors import InputError
from dpfci.readers.advice import Choice, Doubt
from dpfci.readers.files import InputFile, blaming, suffix


def as_text(part: InputFile, wanted: str | int | None) -> tuple[InputFile, str]:
    """Also gives the sheet's name."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise InputError(
            f'{part.name}: workbooks need an extra. Install it with pip install "dpfci[excel]"'
        ) from None

    with blaming(part.name, calamine.CalamineError):
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(part.raw()))
        tabs = [tab for tab in book.sheets_metadata if tab.typ == calamine.SheetTypeEnum.WorkSheet]
        names = [tab.name for tab in tabs if tab.visible == calamine.SheetVisibleEnum.Visible]
        if wanted is not None:
            names = [tab.name for tab in tabs if tab.name == str(wanted)]
            if not names:
                known = ", ".join(repr(tab.name) for tab in tabs)
                raise InputError(f"{part.name}: `sheet` names {wanted!r}, but the sheets are {known}")
        merges = suffix(part.name) != ".ods"
        loaded = (book.get_sheet_by_name(name, load_merged_cells=merges) for name in names)
        sheets = [sheet for sheet in loaded if sheet.height]
    if not sheets:
        raise InputError(f"{part.name} holds no table")
    if len(sheets) > 1:
        choices = [Choice({"sheet": sheet.name}, "that sheet holds the data") for sheet in sheets]
        raise Doubt(f"{part.name} has several sheets", choices)
    return InputFile(part.name, _saved(sheets[0], merges), "\t"), sheets[0].name


def _saved(sheet: Any, merges: bool) -> bytes:
    """Each row is on the line of its number. A cell that is merged down a column is in each of its rows.

    One that is merged along a row is in each of its columns, unless it is alone there, as a title is.
    """
    rows, first = sheet.to_python(skip_empty_area=False), sheet.start[1]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else ():
        if left == right < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
        elif top == bottom < len(rows) and sum(cell != "" for cell in rows[top]) > 1:
            spanned = rows[top][left : right + 1]
            rows[top][left : right + 1] = spanned[:1] * len(spanned)
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in row[first:]]
        for row in rows
    )
    return text.getvalue().replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").encode()
