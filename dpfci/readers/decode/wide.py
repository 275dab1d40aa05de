"""In the layouts `slots`, `attributes` and `matrix`, a row is a transaction and many columns give items."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfci.database import arrays
from dpfci.readers import cells
from dpfci.readers.codes import MISSING, Encoded
from dpfci.readers.columns import Column, Entries, FlagColumn
from dpfci.readers.decode import measures
from dpfci.readers.decode.entries import Coordinates, by_row, from_flags
from dpfci.readers.decode.unknown import marks_of, varied
from dpfci.readers.faults import Fault
from dpfci.readers.rows import MARKS, RawRows
from dpfci.readers.schema import AMOUNTS, MEASURED, SCORES, SLOTS, WHOLE, WORDS, ColumnType, Schema
from dpfci.readers.table import Table

_PADDINGS = ("NA", "N/A", "nan", "None", "null", "NULL")
"""Programs write these in an empty slot."""


class _Items(NamedTuple):
    """This is what one column gives. Rows that are None stand for all, and codes that are None for 0."""

    labels: pa.Array | None
    """It is None where the column's name is its one item."""
    where: Coordinates
    unknown: int = 0
    values: tuple[Any, ...] = (0, 1)
    """These are up to two different values of the column."""
    known: Callable[[], Any] | None = None
    """This gives the rows whose cells are known, where those are not just the rows that get an item."""

    def known_rows(self) -> Any:
        if self.known:
            return self.known()
        rows, held = self.where.rows, np.flatnonzero(self.where.codes != MISSING)
        return held if rows is None else np.unique(rows[held])


def _words(table: Table, own: ColumnType) -> _Items:
    rows, column = table[own.name].filled()
    codes, labels = column.known(among_numbers=own.kind == WHOLE)
    labels = pc.binary_replace_slice(labels.cast(pa.string()), 0, 0, f"{own.name}=")
    unknown = table.rows - np.count_nonzero(codes != MISSING)
    return _Items(labels, Coordinates(rows, codes, None), int(unknown), tuple(labels[:2].to_pylist()))


def slot_labels(column: Column) -> Encoded:
    """In a file, a slot's padding may be spelled out, and has made floats of whole numbers."""
    if not column.typed:
        return column.items
    whole = pc.replace_substring_regex(column.items.labels, r"^([0-9]+)\.0$", r"\1")
    return column.items.relabelled(whole).without(() if column.missing is False else _PADDINGS)


def _slot(table: Table, own: ColumnType) -> _Items:
    rows, column = table[own.name].filled()
    codes, labels = slot_labels(column)
    return _Items(labels, Coordinates(rows, codes, None))


def _numbered(table: Table, column: Column, entries: Entries) -> _Items:
    """A 0 that is spelled out shows that the empty cells are unknown, and so does a workbook's error."""
    rows, values, unknown = entries
    spells_zero = len(rows) + unknown < table.rows
    if unknown and column.typed and not (spells_zero or column.is_plain):
        spells_zero = bool(cells.among(column.encoded.labels, cells.WORKBOOK_ERRORS).any())

    def known() -> Any:
        if len(rows) + unknown == table.rows:
            return rows
        held, present = column.filled()
        numbered = np.flatnonzero(~np.isnan(present.numbers()))
        return numbered if held is None else held[numbered]

    return _Items(None, Coordinates(rows, None, values), unknown, (0, 1) if spells_zero else (1,), known)


def _score(table: Table, own: ColumnType) -> _Items:
    column = table[own.name]
    rows, values, _ = column.entries
    if values is not None:
        where, spelling = (lambda at: column.at(int(rows[at]))), (lambda at: column.spelling(int(rows[at])))
        cells.checked_probabilities(values, where, spelling, "score")
    return _numbered(table, column, column.entries)


def _amount(table: Table, own: ColumnType) -> _Items:
    column = table[own.name]
    entries = column.entries if own.thousands is None else Entries.of(column.numbers(own.thousands))
    items = _numbered(table, column, entries)
    if entries.values is None:
        return items
    for row in entries.rows[entries.values == cells.WORD][:1]:
        raise Fault(column.at(row), f"quantity {column.spelling(row)[:60]!r} is not a number")
    return items._replace(where=Coordinates(entries.rows[entries.values > 0], None, None))


_DECODERS = {
    WORDS: _words,
    WHOLE: _words,
    SLOTS: _slot,
    SCORES: _score,
    AMOUNTS: _amount,
    MEASURED: lambda table, own: _Items(*measures.binned(table, own)),
}


def names_of(columns: Any) -> pa.Array:
    """Return the names of some columns as labels, which are integers only if all the names are."""
    names = [column.name for column in columns]
    are_numbers = set(map(type, names)) == {int}
    return arrays.to_arrow(np.array(names)) if are_numbers else arrays.strings_of(map(str, names))


def decode(table: Table, schema: Schema) -> RawRows:
    """Give each row its items in the order of their columns."""
    columns = [table[own.name] for own in schema.columns]
    if schema.layout == "matrix" and all(isinstance(column, FlagColumn) for column in columns):
        flags, positions = columns[0].flags, [column.position for column in columns]  # type: ignore[attr-defined]
        ordered = positions == list(range(flags.shape[1]))
        rows = from_flags(flags if ordered else flags[:, positions], names_of(columns))
        rows.notes.values.update((None, value) for value in (0, 1))
        return _marked(table, schema, rows, [])
    given = table.each(lambda own: _DECODERS[own.kind](table, own), schema.columns)
    if schema.layout == "matrix" and all(items.where.chances is None for items in given):
        # A one-hot frame may have thousands of short columns, which are then sorted into rows in one go.
        held = np.concatenate([items.where.rows for items in given], dtype=np.int32, casting="same_kind")
        codes = np.arange(len(given), dtype=np.int32).repeat([len(items.where.rows) for items in given])
        rows = by_row([Coordinates(held, codes, None)], table.rows, names_of(columns))
    else:
        if schema.layout == "slots" and schema.probability:
            pairs = zip(given, schema.probability, strict=True)
            given = [_with_probabilities(table, *pair) for pair in pairs]
        rows = _gathered(table, given, columns)
    for items, column in zip(given, columns, strict=True):
        key = None if schema.layout == "matrix" else column.name
        values = items.values if key is None or items.where.chances is None else (0, 1)
        if items.unknown:
            rows.notes.unknown[key] += items.unknown
        rows.notes.values.update((key, value) for value in (values if schema.layout != "slots" else ()))
    assert rows.labels is not None
    if schema.layout != "matrix":
        labels = len(rows.labels)
        rows.relabel(rows.labels)
        if schema.layout == "attributes" and len(rows.labels) < labels:
            raise Fault(None, "two columns give the same item. Rename those with '=' in their names")
    return _marked(table, schema, rows, given)


def _marked(table: Table, schema: Schema, rows: RawRows, given: list[_Items]) -> RawRows:
    """Give the rows the marks of their unknown cells. Only other parts could show that a column varies."""
    context = (_words(table, ColumnType(name, WORDS)) for name in schema.context)
    columns = [*enumerate(given), *enumerate(context, len(schema.columns))]
    needed = schema.context or table.is_part or varied(rows.notes, schema)
    known = {column: items.known_rows() for column, items in columns if items.unknown and needed}
    rows.notes.incomplete.update(known)
    rows.carried[MARKS] = marks_of(known, table.rows, len(schema.columns) + len(schema.context))
    return rows


def _with_probabilities(table: Table, slot: _Items, name: Any) -> _Items:
    held = slice(None) if slot.where.rows is None else slot.where.rows
    excused = np.ones(table.rows, bool)
    excused[held] = slot.where.codes == MISSING
    return slot._replace(where=slot.where._replace(chances=table[name].probabilities(excused)[held]))


def _gathered(table: Table, given: list[_Items], columns: list[Column]) -> RawRows:
    """The labels are integers only if all columns give those."""
    labels = [names_of(columns)]
    if any(items.labels is not None for items in given):
        names = labels[0]
        labels = [names[at : at + 1] if own.labels is None else own.labels for at, own in enumerate(given)]
    kind = pa.int64() if all(pa.types.is_integer(own.type) for own in labels if len(own)) else pa.string()
    every_row, zeros = np.arange(table.rows, dtype=np.int32), np.zeros(table.rows, np.int32)
    pieces, first = [], 0
    for own, (rows, codes, chances, _), *_ in given:
        rows = every_row if rows is None else rows
        pieces.append(Coordinates(rows, zeros[: len(rows)] if codes is None else codes, chances, first))
        first += 1 if own is None else len(own)
    together = pa.concat_arrays([own if own.type == kind else own.cast(kind) for own in labels])
    return by_row(pieces, table.rows, together)
