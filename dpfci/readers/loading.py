"""Any source becomes a database here, whole or in parts, in three steps: infer, decode and assemble."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dpfci.compiled.threads import in_threads
from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.database.packed import Packed, Parted
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers import summary
from dpfci.readers.assemble import edges
from dpfci.readers.assembly import Assembly
from dpfci.readers.decode import objects
from dpfci.readers.faults import Fault
from dpfci.readers.infer import reuse, tables
from dpfci.readers.infer.advice import Question, advised
from dpfci.readers.infer.dialects import dialect_of
from dpfci.readers.infer.evidence import Evidence, sample_rows
from dpfci.readers.infer.remedies import question_of
from dpfci.readers.options import BY_ROW, PerRow, ReadOptions
from dpfci.readers.parts import INLINE, Data, Fact
from dpfci.readers.schema import Dialect, Schema
from dpfci.readers.sources.files import File
from dpfci.readers.sources.source import Source
from dpfci.readers.table import Table
from dpfci.storage.part_store import PartStore
from dpfci.wording import printable

TRIAL_ROWS, TRIAL_CELLS = 100_000, 5_000_000
"""Advice is tried on the first rows of a table, up to so many."""


class Loaded(NamedTuple):
    database: PlainDatabase
    compared: Sequence[pa.Array] = ()
    """If the source is a table, each column that the options have in `by` gives the records' values here."""


def load_database(source: Any, **options: Any) -> PlainDatabase:
    return load(source, ReadOptions.of(options)).database


def load(
    value: Any, options: ReadOptions, kind: str | None = None, names: Iterable[Any] | None = None
) -> Loaded:
    """Read a source whole. A database with no options stays as it is. `names` are a matrix's labels."""
    if isinstance(value, PlainDatabase) and options.given.keys() <= {"duplicates", "by", "truth"}:
        as_it_is = Parted([value], value.labels, value.rival_groups, value.origin)
        return Loaded(finished(as_it_is, options) if options.truth else value)
    parted, compared = _Reader(Source(value, kind, names), None).advised(options)
    return Loaded(finished(parted, options), compared)


def read_in_parts(value: Any, options: ReadOptions, store: PartStore) -> tuple[Parted, Sequence[pa.Array]]:
    """Return the parts, and what `Loaded.compared` has."""
    source = Source(value)
    if options.goes_by_row or not source.can_be_cut:
        raise InputError(
            "only files, Dask frames and tables of scores can be read in parts, with `probability` and "
            "`alternatives` in columns"
        )
    stamps = in_threads(File.stamp, source.files)
    parted, compared = _Reader(source, store).advised(options)
    for file, before, after in zip(source.files, stamps, in_threads(File.stamp, source.files), strict=True):
        if before != after:  # Its parts may be of two versions.
            raise InputError(f"{file.name} has changed while it was read: run again when it is complete")
    return _corrected(parted, store, options), compared


def finished(parted: Parted, options: ReadOptions) -> PlainDatabase:
    """Return the one database of parts that are in memory."""
    parts, labels, rival_groups, origin = _corrected(parted, INLINE, options)
    database = parts[0]
    if len(parts) > 1 or isinstance(database, Packed):
        joined = Packed.joined([own if isinstance(own, Packed) else Packed.of(own) for own in parts])
        check_size(joined.entries, "items in all transactions")
        database = joined.unpacked(labels, rival_groups)
    return PlainDatabase.sharing(database, **origin._asdict())


def _corrected(parted: Parted, store: PartStore, options: ReadOptions) -> Parted:
    if not options.truth:
        return parted
    from dpfci.correction.correcting import corrected

    try:
        truth = _checked_records(options.truth.values, parted.origin.schema)
    except InputError as error:
        raise InputError(f"`truth`: {error}") from None
    return corrected(parted, store, truth)


def _checked_records(value: Any, schema: Schema | None) -> PlainDatabase:
    """Read the true items as the data was read, as far as they have its columns."""
    if isinstance(value, PlainDatabase):
        return value
    stored = schema and reuse.for_truth(schema)
    try:
        parted = _Reader(Source(value), None).read(ReadOptions(stored=stored))[0]
    except Question as question:
        shapes = "Give it the data's ids, and a column of 0 and 1 for each label or one column `label`"
        raise InputError(printable(f"{question}. {shapes}" if question.choices else str(question))) from None
    # A window between two checked ones has no row, and has not been checked.
    truth = finished(parted._replace(parts=parted.parts[:1]), ReadOptions())
    if stored and stored.transaction and not truth.schema.transaction and not truth.schema.dialect.form:
        raise InputError(f"it lacks the data's column of ids, {stored.transaction[0]!r}. Add it")
    if truth.row_ids is None and hasattr(value, "iloc"):  # The frame's index is 0, 1, 2 and so on.
        return PlainDatabase.sharing(truth, row_ids=arrays.to_arrow(np.arange(len(truth))))
    return truth


class _Reader:
    """This reads one source. Advice is tried on it, so it keeps the data that it opened last."""

    def __init__(self, source: Source, store: PartStore | None) -> None:
        self.source, self.store = source, store
        self._data: Data | None = None
        self._schema: Schema | None = None
        if source.kind in ("rows", "items"):
            source.value = objects.listed(source.value, "rows")
        if source.kind == "items" and any(issubclass(own, Iterator) for own in set(map(type, source.value))):
            source.value = [list(row) if isinstance(row, Iterator) else row for row in source.value]
        if source.labels is not None:
            if source.kind != "array":
                raise InputError(
                    "labels are for a numpy or scipy.sparse matrix: a frame's columns have their own names"
                )
            source.labels = objects.distinct_labels(source.labels, source.value.shape[-1])

    def advised(self, options: ReadOptions) -> tuple[Parted, list[pa.Array]]:
        return advised(self.read, self.trial, replace(options, truth=None))

    def read(self, options: ReadOptions) -> tuple[Parted, list[pa.Array]]:
        with self._asking(options):
            data, schema, said, options = self._inferred(options, decoding=True)
            return Assembly(data, schema, options, data).database(said)

    def trial(self, options: ReadOptions) -> tuple[PlainDatabase, bool]:
        with self._asking(options):
            data, schema, said, options = self._inferred(options, decoding=False)
            start, complete = (data, True) if options.goes_by_row else data.start(_trial_rows)
            return finished(
                Assembly(data, schema, options, start, complete).database(said)[0], options
            ), complete

    @contextlib.contextmanager
    def _asking(self, options: ReadOptions) -> Iterator[None]:
        """Put a fault's place into words, and add the choices that might mend it."""
        try:
            yield
        except Fault as fault:
            data = self._data
            where = data.words(fault.where, self._schema) if data else str(fault.where or self.source.name)
            raise question_of(fault, where, options, self._dialect, data) from None

    def _opened(self, dialect: Dialect) -> Data:
        self._dialect = dialect
        if not self._data or self._data.dialect != dialect:
            self._data = None
            self._data = Data(self.source, dialect, self.store)
        return self._data

    def _inferred(self, options: ReadOptions, decoding: bool) -> tuple[Data, Schema, list[str], ReadOptions]:
        """Return the opened data, its schema, what the summary says of that, and the options in force."""
        source, self._dialect = self.source, Dialect()
        options = reuse.for_source(options, source)
        if source.files:
            dialect, declared = dialect_of(source, options)
        else:
            dialect, declared = _in_memory(source, options), False
        data = self._opened(dialect)
        if dialect.form or source.kind not in ("files", "frame"):
            versions = options.alternatives if isinstance(options.alternatives, bool) else declared or None
            schema = Schema("lines" if dialect.form else source.kind, dialect, alternatives=versions)
            schema = replace(schema, quantity=options.quantity is True, ignored_items=options.ignore)
            said = summary.of_objects(source.value, schema)
        else:
            schema, said = self._table_schema(data, options, decoding)
        self._schema = schema
        return data, schema, said, options

    def _table_schema(self, data: Data, options: ReadOptions, decoding: bool) -> tuple[Schema, list[str]]:
        """In parts, a guess from the first rows says which facts to measure, and how to decode meanwhile."""
        table, size = data.head(sample_rows)
        options = _with_columns_beside(table, options)

        def inferred(ask: Any) -> tuple[Schema, list[str]]:
            with contextlib.closing(Evidence(table, size, ask)) as evidence:
                if not evidence.rows:
                    raise InputError(f"{self.source.name} holds no transactions")
                titles = [own.title for own in evidence.fields]
                return tables.schema_of(evidence, data.dialect, reuse.for_table(options, titles))

        if self.store:
            asked, first, guess = list[Fact](), Data(self.source, data.dialect, None, table), None

            def noted(facts: Sequence[Fact]) -> list[Any]:
                asked.extend(facts)
                return first.ask(facts)

            with contextlib.suppress(InputError):
                guess = inferred(noted)[0]
            # Edges from the first rows are never those of all the rows.
            has_edges = any(fact.measure is edges.sorted_values for fact in asked)
            data.visit(asked, guess if decoding and not has_edges else None)
        return inferred(data.ask)


def _trial_rows(width: int) -> int:
    return max(min(TRIAL_ROWS, TRIAL_CELLS // max(width, 1)), sample_rows(width))


def _in_memory(source: Source, options: ReadOptions) -> Dialect:
    if source.kind == "frame":
        for name in options.given.keys() & {"format", "sheet", "encoding", "per_file"}:
            raise InputError(f"`{name}` is for files: a frame has a `layout`")
        if options.header is False:
            raise InputError(
                "a frame's names are not among its rows: have its own reader take the file as headerless"
            )
    elif source.kind == "array":
        if source.value.ndim != 2 or source.value.dtype.kind not in "biuf":
            raise InputError(
                f"a matrix needs two dimensions and numbers or booleans, not {source.value.ndim} and "
                f"{source.value.dtype}. For rows of items, use Database.from_rows"
            )
        options.allow_only("the data is a matrix, not a frame", "layout", "header", "quantity", "missing")
        if options.layout not in (None, "matrix") or (options.quantity and options.quantity is not True):
            raise InputError("a matrix has no named columns: to choose a layout or columns, make it a frame")
    else:
        options.allow_only(f"the data is a {type(source.value).__name__}")
    return Dialect(missing=options.missing)


def _with_columns_beside(table: Table, options: ReadOptions) -> ReadOptions:
    """Make columns of the values that options give for each row."""
    for option in BY_ROW:
        if isinstance(given := getattr(options, option), PerRow):
            if (name := f"({option})") not in table:
                values = objects.one_for_each_row(table.rows, given.values, f"values of `{option}`")
                table.add(objects.column_beside(name, values))
            options = replace(options, **{option: (name,)})  # type: ignore[arg-type]
    return options
