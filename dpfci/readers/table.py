"""A table is any source with named columns: one file or frame, a part of one, or several joined."""

from __future__ import annotations

import bisect
import itertools
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfci.compiled.threads import in_threads
from dpfci.database import arrays
from dpfci.errors import InputError
from dpfci.readers.columns import Column, SparseColumn, column_of
from dpfci.readers.conversion import SEQUENCES, concatenated
from dpfci.readers.schema import Missing

_WORTH_THREADS = 20_000

Argument = TypeVar("Argument")
Value = TypeVar("Value")


class TableShape(NamedTuple):
    """This is the size of a table and the names of its columns. It adds up over parts."""

    source: str
    rows: int
    titles: dict[Any, Any]
    """This has each column's title by its name, in their order."""
    open: bool

    def __add__(self, later: Any) -> TableShape:  # type: ignore[override]
        if not (self.rows and later.rows):
            return self if self.rows else later
        different = (set(self.titles.values()) ^ set(later.titles.values())) - {""}
        if different and not (self.open and later.open):
            raise InputError(
                f"{later.source} and {self.source} differ in column {min(different, key=str)!r}: parts must "
                "match"
            )
        return TableShape(self.source, self.rows + later.rows, self.titles | later.titles, self.open)


class Table:
    """A column whose title is empty or taken is named after its position, so that all names differ."""

    part = 0
    missing: Missing = None
    is_part = False
    """The data has further rows, and other threads are busy with those."""
    open = False
    """Other parts may have further columns, as when records leave out their empty fields."""

    def __init__(self, name: str, columns: list[Column], rows: int, place: Callable[[int], str]) -> None:
        """`place` tells the user where a row is, as in `baskets.csv line 12`."""
        self.name, self.rows, self.place, self.width = name, rows, place, len(columns)
        self.columns: list[Column] = []
        self.skipped: Counter[tuple[str, str]] = Counter()
        """The summary reports these counts, each by its noun and its fate."""
        self._named: dict[Any, Column] = {}
        for column in columns:
            self.add(column)

    def add(self, column: Column) -> None:
        if column.name in self._named or (column.name == "" and not column.is_index):
            column.name = f"column {len(self.columns) + 1}"
        self.columns.append(column)
        self._named[column.name] = column

    def configure(self, part: int, missing: Missing) -> Table:
        self.part, self.missing = part, missing
        for column in self.columns:
            column.part, column.missing = part, missing
        return self

    def __contains__(self, name: Any) -> bool:
        return name in self._named

    def __getitem__(self, name: Any) -> Column:
        """Return a column, or a path into one. A column that only other parts have is empty here."""
        if name not in self._named:
            parent, _, key = str(name).rpartition(".")
            if parent and parent.partition(".")[0] in self._named:
                column = _field(self[parent], name, key)
            else:
                column = SparseColumn(Column(name, lambda: pa.nulls(0)), np.empty(0, np.intp), self.rows)
            column.part, column.missing = self.part, self.missing
            self._named[name] = column
        return self._named[name]

    def shape(self) -> TableShape:
        titles = {column.name: column.title for column in self.columns}
        return TableShape(self.name, self.rows, titles, self.open)

    def head(self, rows: int) -> Table:
        if rows >= self.rows:
            return self
        first = Table(self.name, [column.head(rows) for column in self.columns], rows, self.place)
        first.open, first.width = self.open, self.width
        return first.configure(self.part, self.missing)

    def each(self, compute: Callable[[Argument], Value], arguments: Sequence[Argument]) -> list[Value]:
        """Work on columns side by side. Arrow and numpy release the GIL, so long ones are worth a thread."""
        threads = min(pa.cpu_count(), os.cpu_count() or 1)
        long = self.rows >= _WORTH_THREADS and self.columns[-1].rows is None
        if long and not self.is_part and threads > 1:
            return in_threads(compute, arguments, threads)
        return list(map(compute, arguments))


def record_keys(column: Column) -> list[str]:
    """Return the keys of the records that a column holds, alone or in lists."""
    if column.present.objects:
        values = list(itertools.islice(column.present.objects(), 5000))
        values += [each for cell in values if type(cell) in SEQUENCES for each in cell[:1] if len(cell)]
        return list(dict.fromkeys(str(key) for cell in values if isinstance(cell, Mapping) for key in cell))
    kind = column.type.value_type if column.type and column.holds_lists else column.type
    return [field.name for field in kind] if isinstance(kind, pa.StructType) else []


def _field(parent: Column, name: str, key: str) -> Column:
    """Return the values of one key in a column of records, or in a column of lists of records."""

    def picked(cell: Any) -> Any:
        if type(cell) in SEQUENCES:
            return list(map(picked, cell))
        return cell.get(key) if isinstance(cell, Mapping) else None

    def load() -> pa.Array | pa.ChunkedArray:
        if key not in record_keys(parent):
            return pa.nulls(len(parent.values))
        if not parent.holds_lists:
            return pc.struct_field(parent.values, [key])
        offsets, records = parent.flattened()
        values = pc.struct_field(records.values, [key]).combine_chunks()
        return pa.LargeListArray.from_arrays(arrays.to_arrow(offsets), values)

    if isinstance(parent, SparseColumn):
        return SparseColumn(_field(parent.present, name, key), parent.rows, parent.height)
    objects = parent.objects
    return column_of(name, lambda: list(map(picked, objects()))) if objects else Column(name, load)


def joined(source: str, tables: Sequence[Table]) -> Table:
    """Return one table with the rows of several, in the first one's order of columns."""
    tables = [table for table in tables if table.rows] or tables[:1]
    if len(tables) == 1:
        return tables[0]
    shape = sum((table.shape() for table in tables[1:]), tables[0].shape())
    starts = [0, *itertools.accumulate(table.rows for table in tables)]
    pieces: dict[Any, list[tuple[range, Column]]] = {name: [] for name in shape.titles}
    for table, start in zip(tables, starts, strict=False):
        for column in table.columns:
            pieces[column.name].append((range(start, start + table.rows), column))

    def place(row: int) -> str:
        number = bisect.bisect_right(starts, row) - 1
        return tables[number].place(row - starts[number])

    whole = Table(source, [_joined_column(own, shape.rows) for own in pieces.values()], shape.rows, place)
    whole.open, whole.width = shape.open, tables[0].width
    whole.skipped = sum((table.skipped for table in tables), Counter())
    return whole


def _joined_column(pieces: list[tuple[range, Column]], height: int) -> Column:
    first, present = pieces[0][1], [column.present for _, column in pieces]

    def quoted() -> Any:
        masks = [(own.quoted(), len(own.values)) for own in present]
        if all(mask is None for mask, _ in masks):
            return None
        return np.concatenate([np.zeros(size, bool) if mask is None else mask for mask, size in masks])

    whole = first.like(lambda: concatenated([own.values for own in present]))
    whole.quoted = quoted
    if all(own.objects for own in present):
        whole.objects = lambda: [cell for own in present for cell in own.objects()]  # type: ignore[misc]
    if sum(len(span) for span, column in pieces if column.rows is None) == height:
        return whole
    rows = [span.start + (np.arange(len(span)) if own.rows is None else own.rows) for span, own in pieces]
    return first.passed_to(SparseColumn(whole, np.concatenate(rows), height, first.zeros))
