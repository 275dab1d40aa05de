"""Which format a file has, where its name does not settle it; and the reader of each format of table."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from dpfci.errors import InputError
from dpfci.readers.files import InputFile, table_format
from dpfci.readers.reading import RESULT_COLUMNS, Reading
from dpfci.readers.text import forms

if TYPE_CHECKING:
    from dpfci.readers.tables.sheet import Sheet

_OPENINGS = {
    "arff": re.compile(rb"(?i)(?:\s*+%.*+\n)*+\s*+@relation\s"),
    "json": re.compile(rb'\s*+(?:\[\s*+(?:\{\s*+"|\[)|\{\s*+"[^"\n]*+"\s*+:|\["[^"\n]*+"[,\]])'),
}


def recognise(
    parts: list[InputFile], form: str | None, reading: Reading
) -> tuple[list[InputFile], str | None, Reading]:
    """The parts as they are to be read, their format, and the reading with its sheet.

    No format means text in a form yet to be seen.
    """
    if form == "xlsx" or (reading.settled and table_format(parts[0].name) == "xlsx" and form == "basket"):
        from dpfci.readers.tables import workbooks

        saved = [workbooks.as_text(part, reading.sheet) for part in parts]
        parts, sheets = [part for part, _ in saved], [sheet for _, sheet in saved]
        # Each workbook's one sheet may have a name of its own.
        reading = replace(reading, sheet=sheets[0] if len(set(sheets)) == 1 else None)
    elif reading.sheet is not None:
        raise InputError(f"{parts[0].name} is no workbook: leave out `sheet`")
    if form in (None, "csv", "tsv", "xlsx") and not reading.settled:
        head = parts[0].head
        form = form or _by_content(head, reading)
        if form in ("csv", "tsv", "xlsx"):
            from dpfci.readers.tables import ragged

            return parts, "basket" if ragged.holds_baskets(parts[0], reading) else form, reading
    return parts, form, reading


def read_sheet(part: InputFile, form: str, reading: Reading) -> Sheet:
    from dpfci.readers.tables import delimited, documents, frames, weka

    self_naming = {"parquet": frames.read_parquet, "arff": weka.read_arff}
    self_naming |= dict.fromkeys(("json", "jsonl"), documents.read_json)
    if form not in self_naming:
        return delimited.read_delimited(part, reading)
    if reading.header is False:
        raise InputError(f"{part.name} names its columns apart from its rows: leave out `header`")
    return self_naming[form](part, reading)


def by_opening(head: bytes) -> str | None:
    return next((form for form, opening in _OPENINGS.items() if opening.match(head)), None)


def _by_content(head: bytes, reading: Reading) -> str | None:
    if form := by_opening(head):
        return form
    if reading.shapes_table or reading.header or _opens_with_names(head, reading):
        return "csv"
    return "csv" if forms.is_delimited(head, headerless=reading.header is False) else None


def _opens_with_names(head: bytes, reading: Reading) -> bool:
    """Whether there is a header with two usual names or one to ignore, or that of a result or of R."""
    text = head[:2000].decode(errors="ignore")
    lines = [line for line in text.split("\n")[:10] if line.strip() and not line.startswith("#")]
    rows = [[cell.strip(' "') for cell in re.split(r"[\t;,|]", line)] for line in lines]
    words = rows[0][0].split() if rows else []
    if reading.known_names(words) == len(words) > 1 or forms.SPACED_BY_R.match(head):
        return True
    first, *below = [cells for cells in rows if len(cells) > 1] or [[]]
    if RESULT_COLUMNS.issubset(first):
        return True
    if any(re.search(r"[:(] ?[0-9]", cell) for cell in first):
        return False
    ignored = set(first).intersection(map(str, reading.ignore)).difference(*below)
    regular = all(len(cells) == len(first) for cells in below[:-1] or below)
    return reading.known_names(first) >= 2 or (bool(ignored) and regular)
