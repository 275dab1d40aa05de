"""The sorts of column in the wide layouts, where each row is a transaction and many columns give items.

A *sort* turns one column into items, on its own. A layout only says which sort each column is of.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.errors import InputError
from dpfci.readers.draft import Draft
from dpfci.readers.entries import Entries, by_row, from_flags
from dpfci.readers.probabilities import checked_probabilities
from dpfci.readers.tables.roles import Roles
from dpfci.readers.tables.sheet import WORD, Column, Encoded, FlagColumn, Sheet, cells_of
from dpfci.wording import note

_PADDINGS = ("NA", "N/A", "nan", "None", "null", "NULL")
"""What programs write in an empty slot."""


class Items(NamedTuple):
    """What one column gives: row `rows[i]` holds `labels[codes[i]]`, unless that code is MISSING."""

    labels: pa.Array
    rows: NDArray[np.integer] | None
    """None for every row in turn."""
    codes: NDArray[np.int32] | None
    """None if there is one label."""
    chances: NDArray[np.float64] | None = None
    blanks: int = 0
    """The empty cells that were read as 0."""
    edges: tuple[float, ...] | None = None
    """Of a measured column's bins."""


Sort = Callable[[Column, Sheet], Items]


def word(column: Column, sheet: Sheet) -> Items:
    """The item `name=value`."""
    codes, labels = column.encoded
    return Items(pc.binary_replace_slice(labels.cast(pa.string()), 0, 0, f"{column.name}="), None, codes)


def slot(column: Column, sheet: Sheet) -> Items:
    """The cell itself."""
    codes, labels = slot_labels(column)
    return Items(labels, None, codes)


def chance(column: Column, sheet: Sheet) -> Items:
    """The column's name, with the cell as its probability."""
    rows, values, blanks = column.cells
    if values is not None:
        checked_probabilities(
            values,
            lambda index: sheet.cell(column)(int(rows[index])),
            lambda index: column.spelling(int(rows[index])),
        )
    return Items(_names([column]), rows, None, values, blanks)


def amount(column: Column, sheet: Sheet) -> Items:
    """The column's name, where the cell is above 0."""
    rows, values, blanks = column.cells
    if values is not None and (values == WORD).any():
        rows, values, blanks = cells_of(column.amounts())
    if values is not None and (values == WORD).any():
        row = int(rows[(values == WORD).argmax()])
        raise InputError(f"{sheet.cell(column)(row)}: quantity {column.spelling(row)[:60]!r} is not a number")
    return Items(_names([column]), rows if values is None else rows[values > 0], None, None, blanks)


def _names(columns: list[Column]) -> pa.Array:
    names = [column.name for column in columns]
    if set(map(type, names)) == {int}:
        return arrays.to_arrow(np.array(names, np.int64))
    return arrays.strings_of(map(str, names))


def one_hot(columns: list[Column], sheet: Sheet) -> Draft:
    """What `gathered` gives for columns of flags, with no work for each of what may be thousands."""
    names, dense = _names(columns), [column for column in columns if isinstance(column, FlagColumn)]
    if len(dense) == len(columns):
        flags, positions = dense[0].flags, [column.position for column in dense]
        return from_flags(flags if len(dense) == flags.shape[1] else flags[:, positions], names, sheet.place)
    cells = sheet.each(lambda column: column.cells, columns)
    rows = np.concatenate([own.rows for own in cells], dtype=np.int32, casting="same_kind")
    codes = np.arange(len(cells), dtype=np.int32).repeat([len(own.rows) for own in cells])
    draft = by_row([Entries(rows, codes, None)], sheet.rows, names, sheet.place)
    draft.reading = note(sum(own.missing for own in cells), "empty cell", "read as 0")
    return draft


def slot_labels(column: Column) -> Encoded:
    """In a file, a slot's padding may be spelled out, and has made floats of whole numbers."""
    codes, labels = column.encoded
    if not column.typed:
        return Encoded(codes, labels)
    tidy = pc.replace_substring_regex(labels, r"^([0-9]+)\.0$", r"\1")
    padding = pc.is_in(tidy, arrays.strings_of(_PADDINGS))
    return Encoded(codes, labels).relabelled(pc.if_else(padding, pa.nulls(1, tidy.type)[0], tidy))


def gathered(roles: Roles, sort_of: dict[Column, Sort]) -> tuple[Draft, dict[Column, Items]]:
    """Each row's items in the order of their columns. Labels are integers only if all columns give those."""
    sheet = roles.sheet
    given = sheet.each(lambda column: sort_of[column](column, sheet), sort_of)
    labels = [items.labels for items in given]
    kind = pa.int64() if all(pa.types.is_integer(own.type) for own in labels if len(own)) else pa.string()
    every_row, zeros = np.arange(sheet.rows, dtype=np.int32), np.zeros(sheet.rows, np.int32)
    pieces = []
    for items, first in zip(given, arrays.offsets_of(list(map(len, labels))), strict=False):
        rows = every_row if items.rows is None else items.rows
        codes = zeros[: len(rows)] if items.codes is None else items.codes
        pieces.append(Entries(rows, codes, items.chances, int(first)))
    joined = pa.concat_arrays([own if own.type == kind else own.cast(kind) for own in labels])
    draft = by_row(pieces, sheet.rows, joined, sheet.place)
    draft.reading = note(sum(items.blanks for items in given), "empty cell", "read as 0")
    scored = [own for own, sort in zip(labels, sort_of.values(), strict=True) if sort is chance]
    if len(scored) < len(labels):
        joined = pa.concat_arrays([joined[:0], *(own.cast(kind) for own in scored)])
    draft.clues.score_columns = joined
    return draft, dict(zip(sort_of, given, strict=True))
