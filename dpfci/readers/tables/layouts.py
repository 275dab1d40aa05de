"""From a table to transactions, in each of the four layouts."""

from __future__ import annotations

import ast
import functools
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers.draft import Draft, Entries, by_row
from dpfci.readers.probabilities import Locator, check_probabilities
from dpfci.readers.reading import ITEM_PROBABILITIES, RESULT_COLUMNS, Reading, plain
from dpfci.readers.tables.roles import Roles, assign, listed
from dpfci.readers.tables.sheet import MISSING, Column, Sheet
from dpfci.readers.text import forms
from dpfci.wording import counted, note, summary

_SEPARATORS = {"|": "bars", ";": "semicolons", ",": "commas", " ": "spaces"}
_MARGIN = re.compile(r"(?i)[-\N{EN DASH}#%]+|[(\[]\D*[)\]]|no\.|units?|(?:grand )?totals?:?|sum")
_LIST_ELEMENT = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,]+""")


def from_table(table: Sheet, reading: Reading) -> Draft:
    check_size(table.rows, f"rows in {table.name}")
    if table.rows == 0:
        raise InputError(f"{table.name} holds no transactions")
    if reading.item is None and {column.name for column in table.columns} >= RESULT_COLUMNS:
        raise InputError(
            f"{table.name} is a result of dpfci, not transactions. For its rules, give the transactions as "
            '`data`; to mine its itemsets all the same, pass `item="itemset"`'
        )
    roles = assign(table, reading)
    if roles.transaction and roles.transaction.typed and not reading.layout:
        _refuse_margins(table, roles.transaction)
    draft = {"long": _long, "lists": _lists, "attributes": _attributes, "matrix": _matrix}[roles.layout](
        table, roles, reading
    )
    probability = roles.probability or roles.row_probability
    if roles.layout != "long":
        if probability and draft.item_probabilities is None:
            draft.row_probabilities = _probabilities(probability, table.cell(probability))
        if roles.transaction:
            draft.row_ids = _ids(roles.transaction)
    said = [f"{roles.layout} layout"]
    said += [f"transaction {roles.transaction.name or 'index'!r}"] if roles.transaction else []
    said += [
        f"item {roles.item.name!r}" if roles.item else f"items from {counted(len(roles.others), 'column')}"
    ]
    if probability:
        said.append(
            f"{'row' if draft.item_probabilities is None else 'item'} probability {probability.name!r}"
        )
    unused = roles.ignored + (roles.others if roles.item else [])
    said += [f"left out {listed(unused)}"] * bool(unused)
    draft.reading = summary(*said, draft.reading, *table.notes)
    return draft


def _refuse_margins(table: Sheet, ids: Column) -> None:
    """A spreadsheet's first row may give units, and its last one totals."""

    def is_margin(row: int) -> bool:
        return bool(_MARGIN.fullmatch(ids.spelling(row).strip()))

    for row, neighbour in ((0, 1), (table.rows - 1, table.rows - 2)):
        if table.rows > 1 and is_margin(row) and not is_margin(neighbour):
            raise InputError(
                f"{table.cell(ids)(row)}: {ids.spelling(row)!r} seems to head a row of units or totals. "
                "Start the line with '# '; or, if it is a transaction, pass `layout`"
            )


def _ids(column: Column) -> pa.Array:
    if column.typed:
        return pc.utf8_trim_whitespace(column.values).combine_chunks()
    ids = column.values.combine_chunks()
    return ids.dictionary_decode() if pa.types.is_dictionary(ids.type) else ids


def _probabilities(
    column: Column, place: Locator, excused: NDArray[np.bool_] | None = None
) -> NDArray[np.float64]:
    """A missing probability is refused, unless its row is excused: then it is 0."""
    values = column.numbers()
    if excused is not None:
        values[excused & np.isnan(values)] = 0
    check_probabilities(values, place, spelling=column.spelling)
    return values


def _long(table: Sheet, roles: Roles, reading: Reading) -> Draft:
    assert roles.transaction and roles.item
    (rows, ids), (codes, labels) = table.each(lambda column: column.encoded, [roles.transaction, roles.item])
    if rows.min() == MISSING:
        raise InputError(f"{table.cell(roles.transaction)(int(rows.argmin()))}: the transaction is missing")
    empty = codes == MISSING
    chances = row_chances = None
    if column := roles.row_probability:
        values = _probabilities(column, table.cell(column))
        row_chances = _first_of_each(rows, values)
        if (differs := row_chances[rows] != values).any():
            row = int(differs.argmax())
            raise InputError(
                f"{table.cell(column)(row)}: transaction {ids[rows[row]].as_py()!r} has both probability "
                f"{values[row]} and {row_chances[rows[row]]}. If they belong to its items, pass "
                f'`probability="{column.name}"`'
            )
    elif column := roles.probability:
        chances = _probabilities(column, table.cell(column), empty)
        settled = reading.probability is not None or plain(column.name) in ITEM_PROBABILITIES
        # A glance at the first rows nearly always rules the other reading out.
        alike = not settled and _alike(rows[:1000], chances[:1000]) and _alike(rows, chances)
        if alike and chances.min() < 1 and not _alike(rows, codes):
            raise InputError(
                f"{table.name}: column {column.name!r} is the same throughout each transaction. Pass "
                f'`row_probability="{column.name}"` if a transaction exists whole or not at all, or '
                f'`probability="{column.name}"` if each item is uncertain on its own'
            )
    draft = by_row(
        [Entries(rows, codes, chances)],
        len(ids),
        labels,
        lambda row: f"{table.name}, transaction {ids[row].as_py()!r}",
    )
    draft.row_probabilities, draft.row_ids = row_chances, ids
    draft.reading = note(np.count_nonzero(empty), "row", "with no item")
    return draft


def _first_of_each(rows: NDArray[np.int32], values: NDArray[Any]) -> NDArray[Any]:
    firsts = np.empty(rows.max() + 1, values.dtype)
    firsts[rows[::-1]] = values[::-1]
    return firsts


def _alike(rows: NDArray[np.int32], values: NDArray[Any]) -> bool:
    """Whether the values are the same throughout each transaction."""
    return bool((_first_of_each(rows, values)[rows] == values).all())


def _lists(table: Sheet, roles: Roles, reading: Reading) -> Draft:
    assert roles.item
    lists, how = (roles.item, "") if roles.item.holds_lists else _split(roles.item, table)
    offsets, elements = lists.flattened()
    codes, labels = elements.encoded
    if (
        how
        and not reading.layout
        and (strays := labels.filter(pc.match_substring_regex(labels, forms.STRAY)))
    ):
        raise InputError(
            f"{table.name}: item {strays[0].as_py()!r} seems to hold a probability. Give each item a row of "
            'its own, with the probability beside it; or pass `layout="lists"` to keep the items as they are'
        )
    chances = None
    if roles.probability and roles.probability.holds_lists:
        place = table.cell(roles.probability)
        other_offsets, numbers = roles.probability.flattened()
        if (differs := other_offsets != offsets).any():
            raise InputError(f"{place(int(differs.argmax()) - 1)}: each item needs one probability")
        chances = _probabilities(
            numbers, lambda entry: place(arrays.row_of(offsets, entry)), codes == MISSING
        )
    missing = np.flatnonzero(codes == MISSING)
    if len(missing):
        offsets -= np.searchsorted(missing, offsets)
        codes, chances = np.delete(codes, missing), None if chances is None else np.delete(chances, missing)
    said = how or note(len(missing), "missing item", "skipped")
    return Draft(offsets, codes, labels, table.place, item_probabilities=chances, reading=said)


def _split(column: Column, table: Sheet) -> tuple[Column, str]:
    """Lists from text like `a b`, `a, b`, `{a;b}` or `['a', 'b']`, and what parts their items."""
    if pa.types.is_nested(column.values.type):
        raise InputError(f"{table.name}: column {column.name!r} of type {column.values.type} lists no items")
    text = column.values.cast(pa.large_string() if column.values.nbytes >> 31 else pa.string())
    if pa.types.is_floating(column.values.type):
        text = pc.if_else(pc.is_nan(column.values), pa.nulls(1, text.type)[0], text)
    marks: set[str] = set()
    for chunk in filter(len, text.chunks):
        # A slice shares its buffer with other cells; a copy holds only its own.
        own = pa.concat_arrays([chunk]).buffers()[2].to_pybytes()
        marks.update(mark for mark in "[{(\t\n\xa0|;," if mark.encode() in own)
    bracketed = r"(?s)^\s*(?:(?:frozenset|set)\(\{?(.*?)\}?\)|\[(.*)\]|\{(.*)\}|\((.*)\))?\s*$"
    if marks & set("[{(") and pc.all(pc.match_substring_regex(text, bracketed)).as_py():
        text = pc.replace_substring_regex(text, bracketed, r"\1\2\3\4")
        if pc.any(pc.match_substring_regex(text, r"""^\s*['"]""")).as_py():
            lists = [_quoted_items(cell or "", row, table) for row, cell in enumerate(text.to_pylist())]
            return Column(column.name, lambda: pa.array(lists, pa.list_(pa.string()))), "items in quotes"
    separator = next((mark for mark in _SEPARATORS if mark in marks), " ")
    if separator == " " and marks & set("\t\n\xa0"):
        pieces = pc.utf8_split_whitespace(text)
    else:
        pieces = pc.split_pattern(text, separator)
    return Column(column.name, lambda: pieces, typed=True), f"{_SEPARATORS[separator]} between items"


@functools.lru_cache(1 << 16)
def _unquoted(word: str) -> str | None:
    if word[0] in "'\"":
        # JSON spells a character beyond U+FFFF as two escapes, which Python does not join.
        return ast.literal_eval(word).encode("utf-16", "surrogatepass").decode("utf-16")
    return None if word in ("nan", "NaN", "None", "null") else word


def _quoted_items(cell: str, row: int, table: Sheet) -> list[str | None]:
    try:
        return [_unquoted(word) for word in _LIST_ELEMENT.findall(cell)]
    except (SyntaxError, ValueError):
        raise InputError(f"{table.place(row)}: {cell[:60]!r} is not a list of quoted items") from None


def _attributes(table: Sheet, roles: Roles, reading: Reading) -> Draft:
    check_size(table.rows * len(roles.others), f"cells in {table.name}")
    encoded = table.each(lambda column: column.encoded, roles.others)
    names = [
        pc.binary_replace_slice(labels.cast(pa.string()), 0, 0, f"{column.name}=")
        for column, (_, labels) in zip(roles.others, encoded, strict=True)
    ]
    # Column `a` with cell `b=c` and column `a=b` with cell `c` are spelled alike.
    merged, labels = Column("", lambda: pa.concat_arrays(names)).encoded
    if len(labels) < len(merged):
        raise InputError(
            f"{table.name}: two columns give the same item. Rename those with '=' in their names"
        )
    rows = np.arange(table.rows, dtype=np.int32)
    firsts = arrays.offsets_of([len(labels) for labels in names])
    entries = [
        Entries(rows, codes, None, int(first)) for (codes, _), first in zip(encoded, firsts, strict=False)
    ]
    return by_row(entries, table.rows, labels, table.place)


def _check_cells(column: Column, table: Sheet) -> None:
    rows, values, _ = column.cells
    assert values is not None
    check_probabilities(
        values,
        lambda index: table.cell(column)(int(rows[index])),
        f'. If the column is no item, pass `ignore="{column.name}"` or `transaction="{column.name}"`',
        lambda index: column.spelling(int(rows[index])),
    )


def _matrix(table: Sheet, roles: Roles, reading: Reading) -> Draft:
    columns = roles.others
    cells = table.each(lambda column: column.cells, columns)
    uncertain = [column for column in columns if column.cells.values is not None]
    for column in uncertain:
        _check_cells(column, table)
    if uncertain and (probability := roles.probability or roles.row_probability):
        raise InputError(
            f"{table.name}: both the rows (column {probability.name!r}) and the items (column "
            f"{uncertain[0].name!r}) have probabilities, but data has them on one or the other: `ignore` "
            "one, or rename it if it is an item"
        )
    names = [column.name for column in columns]
    integers = all(type(name) is int for name in names)
    labels = arrays.to_arrow(np.array(names, np.int64)) if integers else arrays.strings_of(map(str, names))
    zeros = np.zeros(table.rows, np.int32)
    entries = [
        Entries(rows, zeros[: len(rows)], values, code) for code, (rows, values, _) in enumerate(cells)
    ]
    draft = by_row(entries, table.rows, labels, table.place)
    draft.reading = note(sum(some.missing for some in cells), "empty cell", "read as 0")
    return draft
