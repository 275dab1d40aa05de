"""A table becomes rows by its layout. Each row also carries its id, its probability and its context."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.readers.cells import WORD
from dpfci.readers.codes import MISSING, Encoded, combined, first_rows, joined_ids, nulled
from dpfci.readers.columns import Column
from dpfci.readers.decode import lists, wide
from dpfci.readers.decode.entries import Coordinates, by_row
from dpfci.readers.decode.windows import window_numbers, window_starts
from dpfci.readers.faults import At, Fault
from dpfci.readers.rows import (
    ID,
    ORIGIN,
    PARTNER,
    RECORD,
    SERIES,
    WEIGHT,
    WINDOW,
    Notes,
    RawRows,
    Role,
    one_for_each,
)
from dpfci.readers.schema import Schema
from dpfci.readers.table import Table


def decode(table: Table, schema: Schema) -> RawRows:
    check_size(table.rows, f"rows in {table.name}")
    rows = {"long": _long, "lists": lists.decode}.get(schema.layout, wide.decode)(table, schema)
    if not schema.is_grouped:
        rows.carried |= _carried(table, schema, rows.notes)
        if ids := [table[name] for name in schema.transaction] or _spare_index(table, schema):
            parts = [_own_ids(column) for column in ids]
            rows.carried[ID] = parts[0] if len(parts) == 1 else joined_ids(parts)
    rows.notes.counts.update(table.skipped)
    return rows


def _spare_index(table: Table, schema: Schema) -> list[Column]:
    """A frame's index names the rows, if it is one column and has no other role."""
    index = [column for column in table.columns if column.is_index]
    used = schema.used_columns if index else set()
    index = [column for column in index if column.name not in used]
    return index if len(index) == 1 else []


def _own_ids(column: Column) -> pa.Array:
    ids = (pc.utf8_trim_whitespace(column.values) if column.typed else column.values).combine_chunks()
    return ids.dictionary_decode() if pa.types.is_dictionary(ids.type) else ids


def complete(column: Column, what: str) -> Encoded:
    """Return a column's cells as ids, none of which may be missing."""
    if column.encoded.codes.min(initial=0) == MISSING:
        raise Fault(column.at(column.encoded.codes.argmin()), f"the {what} is missing")
    return column.encoded


def _carried(table: Table, schema: Schema, notes: Notes) -> dict[Role, pa.Array]:
    """Return what each of the table's rows says of its whole transaction."""
    carried = {}
    if schema.row_probability:
        carried[WEIGHT] = arrays.to_arrow(table[schema.row_probability[0]].probabilities())
    if schema.records:
        codes, labels = combined([complete(table[name], "record") for name in schema.records])
        carried[RECORD] = pa.DictionaryArray.from_arrays(arrays.to_arrow(codes), labels)
    for name in schema.links[1:]:
        carried[PARTNER] = complete(table[name], "record").to_arrow()
    for column, name in enumerate(schema.context, len(schema.columns)):
        codes, labels = table[name].known()
        notes.values.update((name, value) for value in labels[:2].cast(pa.string()).to_pylist())
        if schema.window or schema.total or codes.min(initial=0) == MISSING:
            notes.incomplete.add(column)
        items = pc.binary_replace_slice(labels.cast(pa.string()), 0, 0, f"{name}=")
        carried[Role("context", name)] = Encoded(codes, items).to_arrow()
    for name in schema.by:
        carried[Role("group", name)] = (outcome_of if name in schema.outcome else groups_of)(table[name])
    return carried


def groups_of(column: Column) -> pa.Array:
    """Return each row's group, as a string, an integer or a boolean, or null if it is unknown."""
    if not column.readable:
        raise Fault(column.at(0), "a group must be a word, a boolean or a whole number")
    codes, labels = column.known()
    if column.type == pa.bool_():
        labels = labels.cast(pa.bool_())
    elif column.typed and pc.all(pc.match_substring_regex(labels, r"^(0|-?[1-9][0-9]{0,17})$")).as_py():
        labels = labels.cast(pa.int64())
    return Encoded(codes, labels).to_arrow()


def outcome_of(column: Column) -> pa.Array:
    numbers = column.numbers("")
    for row in np.flatnonzero(np.isinf(numbers))[:1]:
        cell = column.spelling(row)[:60]
        raise Fault(column.at(row), f"{cell!r} is not a number, as `outcome` needs. For groups, use `by`")
    return nulled(arrays.to_arrow(numbers), np.isnan(numbers))


def _long(table: Table, schema: Schema) -> RawRows:
    """Each row is one item of a transaction. With no key, it is a version of a record with that one item."""
    item = table[schema.item[0]]
    names = (*schema.records, *schema.transaction)  # Each record may number its versions anew.
    table.each(lambda column: column.encoded, [*map(table.__getitem__, names), item])
    codes, labels = item.items
    empty, more = codes == MISSING, dict[Role, Any]()
    key = [complete(table[name], "transaction") for name in names if schema.is_grouped]
    if window := schema.window:
        numbers = window_numbers(table[window.column], window, empty & schema.dialect.per_file)
        more = {SERIES: combined(key).to_arrow()} if key else {}
        more[WINDOW] = arrays.to_arrow(numbers)
        own, distinct = Encoded.of(more[WINDOW])
        key.append(Encoded(own, window_starts(arrays.to_numpy(distinct, np.int64), window)))
    owners = combined(key) if key else Encoded(np.arange(table.rows, dtype=np.int32), pa.nulls(table.rows))
    chances = table[schema.probability[0]].probabilities(empty) if schema.probability else None
    rows = by_row([Coordinates(owners.codes, codes, chances)], len(owners.labels), labels)
    for quantity in schema.columns:
        amounts = _amounts(table[quantity.name], quantity.thousands, empty)
        rows.amounts = by_row([Coordinates(owners.codes, codes, amounts)], len(rows), labels).chances
    rows.notes.counts["row", "with no item"] = int(np.count_nonzero(empty))
    if schema.is_grouped:
        carried = _carried(table, schema, rows.notes) | more
        rows.grouped, rows.carried = True, {ID: owners.labels}
        rows.carried |= one_for_each(carried, owners, lambda row: At(table.part, row), schema.row_probability)
        if carried:
            rows.carried[ORIGIN] = arrays.to_arrow(first_rows(owners.codes) + np.int64(table.part << 32))
    return rows


def _amounts(column: Column, thousands: str | None, excused: NDArray[np.bool_]) -> NDArray[np.float64]:
    amounts = column.numbers(thousands)
    amounts[excused] = 0
    for row in np.flatnonzero(~np.isfinite(amounts))[:1]:
        cell = column.spelling(row)[:60]
        cause = f"quantity {cell!r} is not a number" if amounts[row] == WORD else "the quantity is missing"
        raise Fault(column.at(row), cause, "quantity", column.name)
    return amounts
