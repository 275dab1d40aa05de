"""`Data` is an opened source, and `Parts` are its decoded rows. Both hide whether there is one part or many.

A *fact* is a measure of a table that adds up over its parts, so it does not depend on how they were cut.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfci.database.packed import Packed
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers.decode.dispatch import decode
from dpfci.readers.decode.objects import PLACE
from dpfci.readers.faults import HEAD, At
from dpfci.readers.rows import Notes, RawRows, Role, plain_type
from dpfci.readers.schema import Dialect, Schema
from dpfci.readers.sources.source import Lines, Source
from dpfci.readers.table import Table
from dpfci.storage.part_store import InlinePartStore, PartFuture, PartStore

INLINE: PartStore = InlinePartStore()


class Fact(NamedTuple):
    measure: Callable[..., Any]
    """This takes a part's table and the arguments."""
    arguments: tuple[Any, ...] = ()
    total: Callable[..., Any] | None = None
    """This takes the store, the parts' measures there, and the arguments. With None, `+` adds them."""


class PartSummary(NamedTuple):
    """This is what assembly needs to know of a decoded part."""

    rows: int
    labels: pa.Array
    context: list[pa.Array]
    types: dict[Role, pa.DataType]
    uncertain: bool
    notes: Notes
    order: Any

    @classmethod
    def of(cls, rows: RawRows) -> PartSummary:
        carried = rows.carried.items()
        context = [pc.unique(own).drop_null() for role, own in carried if role.purpose == "context"]
        types = {role: plain_type(own) for role, own in carried}
        return cls(len(rows), rows.labels, context, types, rows.chances is not None, rows.notes, rows.order)


class Parts:
    """A function that is given a part's rows may change them only in `update`."""

    def __init__(self, store: PartStore, held: list[PartFuture]) -> None:
        self.store, self.held = store, held

    def submit(
        self, function: Callable[..., Any], *arguments: Any, each: Iterable[Any] = ()
    ) -> list[PartFuture]:
        """Start `function(rows, *arguments)` on every part, with its own of `each` as a last argument."""
        return [self.store.submit(_asked, *call) for call in self._calls(function, arguments, each)]

    def _calls(
        self, function: Callable[..., Any], arguments: Any, each: Iterable[Any]
    ) -> list[tuple[Any, ...]]:
        shared, own = self.store.share(arguments), [(value,) for value in each] or [()] * len(self.held)
        pairs = zip(self.held, own, strict=True)
        return [(self.store is INLINE, function, rows, shared, *last) for rows, last in pairs]

    def ask(self, function: Callable[..., Any], *arguments: Any, each: Iterable[Any] = ()) -> list[Any]:
        return list(self.store.fetch(self.submit(function, *arguments, each=each), 64))

    def update(
        self, function: Callable[..., tuple[Any, Any]], *arguments: Any, each: Iterable[Any] = ()
    ) -> list[Any]:
        """Replace each part by the first thing that the function returns, and return the second."""
        store, calls = self.store, self._calls(function, arguments, each)
        pairs = [store.submit_many(2, _updated, *call) for call in calls]
        self.held = [rows for rows, _ in pairs]
        del calls  # Each old part goes as soon as its task is done.
        return list(store.fetch([answer for _, answer in pairs], 64))


def _asked(inline: bool, function: Callable[..., Any], rows: RawRows, arguments: Any, *last: Any) -> Any:
    return function(rows if inline else rows.copy(), *arguments, *last)


def _updated(inline: bool, function: Callable[..., Any], rows: RawRows, *call: Any) -> tuple[Any, Any]:
    part, answer = _asked(inline, function, rows, *call)
    if not inline:
        part = Packed.of(part) if isinstance(part, PlainDatabase) else part.compact()
        # An array that is the same as before stays where it is, or the heap would fill with holes.
        same = (name for name in ("items", "chances") if np.array_equal(vars(part)[name], vars(rows)[name]))
        part = replace(part, **{name: vars(rows)[name] for name in same})
    return part, answer


class Data:
    """With no store, the source is read whole and is its own one part."""

    def __init__(
        self, source: Source, dialect: Dialect, store: PartStore | None, content: Any = None
    ) -> None:
        self.source, self.dialect, self.store = source, dialect, store or INLINE
        self.readers = source.parts(dialect, store) if store else []
        self.content = source.whole(dialect) if content is None and not store else content
        self._head: Any = None
        self._measured: dict[Fact, list[PartFuture]] = {}
        self._facts: dict[Fact, Any] = {}
        self._decoded: dict[Schema, tuple[Any, Any]] = {}

    def head(self, wanted: Callable[[int], int]) -> tuple[Table, int]:
        """Return a table that starts as the data does, and the number of its rows that are wanted."""
        table = self.content
        if self.readers:
            if self._head is None or self._head.rows < wanted(self._head.width):
                loads = [load for _, load in self.readers]
                self._head = self.source.first_rows(self.dialect, wanted, self.store, loads)
            table = self._head
        return table, min(wanted(table.width), table.rows)

    def start(self, wanted: Callable[[int], int]) -> tuple[Data, bool]:
        """Return the first rows as data of their own, and whether they are all the rows."""
        if self.dialect.form:
            self._head, complete = self.source.first_lines(self.dialect)
            first = self._head
        elif self.source.kind in ("files", "frame"):
            table, rows = self.head(wanted)
            first, complete = table.head(rows), rows == self.shape().rows
        elif self.readers:
            first = self.source.value[: wanted(self.source.value.shape[1])]
            complete = len(first) == len(self.source.value)
        else:
            return self, True
        return Data(self.source, self.dialect, None, first), complete

    def shape(self) -> Any:
        return self.ask([Fact(Table.shape)])[0]

    def ask(self, facts: Sequence[Fact]) -> list[Any]:
        if new := [fact for fact in facts if fact not in self._facts]:
            self.visit(new)
        for fact in new:
            if fact.total and fact not in self._facts:
                self._facts[fact] = fact.total(self.store, self._measured.pop(fact), *fact.arguments)
        return [self._facts[fact] for fact in facts]

    def visit(self, facts: Iterable[Fact], schema: Schema | None = None) -> None:
        """Measure some facts in one pass over the data. With a schema, decode it in the same pass."""
        new = [own for own in dict.fromkeys(facts) if own not in self._facts and own not in self._measured]
        if not (new or schema):
            return
        added, held = [fact for fact in new if not fact.total], [fact for fact in new if fact.total]
        store, shared = self.store, self.store.share((added, held, schema, self.source.labels))
        readers: list[Any] = self.readers
        readers = readers or [(None, self.content)]
        visits = [store.submit_many(3 + len(held), _visit, *reader, shared) for reader in readers]
        small, rows, summaries, *large = zip(*visits, strict=True)
        self._measured.update(zip(held, map(list, large), strict=True))
        self._decoded = {schema: (rows, summaries)} if schema else self._decoded
        for values in store.fetch(small, 64) if added else ():
            for fact, value in zip(added, values, strict=True):
                self._facts[fact] = self._facts[fact] + value if fact in self._facts else value

    def decoded(self, schema: Schema) -> tuple[Parts, list[PartSummary]]:
        """Return the rows. They are decoded again only if the facts overturned an earlier pass's schema."""
        if not self._decoded or schema not in self._decoded:
            self.visit([], schema)
        (rows, held), self._measured = self._decoded.popitem()[1], {}
        summaries = []
        for summary in self.store.fetch(held, 8):
            if isinstance(summary, InputError):
                raise summary
            summaries.append(summary)
        filled = [own for own, summary in zip(rows, summaries, strict=True) if summary.rows]
        return Parts(self.store, filled or [rows[0]]), summaries

    def words(self, where: At | str | None, schema: Schema | None) -> str:
        """Tell the user where a fault is."""
        if not isinstance(where, At):
            return where or self.source.name
        if where.transaction is not None:
            return f"{self.source.name}, transaction {where.transaction!r}"
        if where.part == HEAD or not self.readers:
            spellings = {"array": "row {} of the matrix".format, "database": "row {}".format}
            named = spellings.get(self.source.kind, PLACE)
            content = self._head if where.part == HEAD else self.content
            place = (content.place if isinstance(content, Table | Lines) else named)(where.row)
        else:
            found = self.store.submit(_place, *self.readers[where.part], schema, where.row)
            place = next(self.store.fetch([found]))
        return place if where.column is None else f"{place}, column {where.column!r}"


def _visit(reader: Any, load: Any, plan: tuple[list[Fact], list[Fact], Schema | None, Any]) -> list[Any]:
    """A fault in decoding is handed back as a value, since the facts may yet overturn the schema."""
    content, (added, held, schema, labels) = reader(load) if reader else load, plan
    facts = added + held
    values = content.each(lambda fact: fact.measure(content, *fact.arguments), facts) if facts else []
    rows: RawRows | None = None
    summary: PartSummary | InputError | None = None
    if schema:
        try:
            rows = decode(content, schema, labels)
            rows, summary = rows.compact() if reader else rows, PartSummary.of(rows)
        except InputError as error:
            summary = error.with_traceback(None)
    return [values[: len(added)], rows, summary, *values[len(added) :]]


def _place(reader: Any, load: Any, schema: Schema, row: int) -> str:
    content = reader(load)
    if isinstance(content, Lines):
        decode(content, schema)
    return str(content.place(row))


def added_up(values: Iterable[Any]) -> Any:
    return functools.reduce(operator.add, values)
