"""A source is what the user gave: files, a frame, or Python's objects. Each of its parts is read alone."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dpfci.database import arrays
from dpfci.database.limits import MOST, check_size
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers.columns import Column
from dpfci.readers.faults import HEAD
from dpfci.readers.options import ReadOptions
from dpfci.readers.rows import RawRows
from dpfci.readers.schema import Dialect
from dpfci.readers.sources import frames, listing, sizes
from dpfci.readers.sources.files import Chunk, File
from dpfci.readers.sources.formats import FORMATS, as_text, format_of
from dpfci.readers.table import Table, joined
from dpfci.storage.part_store import PartStore

PART_BYTES = 48 << 20
"""A part stands for so many bytes of text."""
SLICE_CELLS = 1 << 20
HEAD_BYTES = 4 << 20
"""The first rows are read in chunks of this size. Advice on a text form is tried on one such chunk."""
FILE = "(file)"
"""With `per_file`, this column holds each row's file."""
_TO_PARSE = 8
"""A file that cannot be cut takes so many bytes of memory for each of its text."""
_DASK_PARTITION = 50 << 20


@dataclasses.dataclass
class Lines:
    """This is a part in a text form. Only decoding it tells which line each row is on."""

    chunks: list[Chunk]
    part: int
    threaded: bool
    place: Callable[[int], str] = str


class Slice(NamedTuple):
    """These are some rows of a matrix or a frame in memory, from row `first` on."""

    values: Any
    part: int
    first: int
    indexed: bool = False

    def place(self, row: int) -> str:
        return f"row {self.first + row} of the matrix"


class PartReader(NamedTuple):
    """This reads one part in a task. Its *load* is a Dask frame's partition, a slice, some text, or None."""

    source: str
    number: int
    dialect: Dialect
    chunks: tuple[Chunk, ...] = ()
    whole: bool = False
    """The part is all the data, and is read by the calling process on all its threads."""

    def __call__(self, load: Any) -> Any:
        if isinstance(load, Slice):
            if isinstance(load.values, np.ndarray):
                return load
            table = frames.table_of(load.values, "", load.first, load.indexed)
        elif not self.chunks:
            within = "" if self.number == HEAD or self.whole else f"partition {self.number}, "
            table = frames.table_of(load, within)
        else:
            for chunk in () if self.whole else self.chunks:
                chunk.file.refuse_unseen()
            loaded = (own if load is None else own._replace(text=load) for own in self.chunks)
            chunks = (as_text(own, self.dialect) for own in loaded)
            if self.dialect.form:
                return Lines(list(chunks), self.number, self.whole)
            table = joined(self.source, [_table_of(chunk, self.dialect, self.whole) for chunk in chunks])
        table.is_part = not self.whole
        return table.configure(self.number, self.dialect.missing)


def _table_of(chunk: Chunk, dialect: Dialect, threads: bool) -> Table:
    """Subfolders named `key=value` give a column, as in Hive. With `per_file`, an empty file gets one row."""
    file = chunk.file
    empty = Table(file.name, [], int(dialect.per_file and not chunk.continues), lambda _: file.name)
    table = FORMATS[dialect.format].read(chunk, dialect, threads) if file.size or not file.relative else empty
    table = empty if dialect.per_file and not table.rows else table
    folders = re.findall(r"([^/=]+)=([^/]*)/", file.relative.replace("__HIVE_DEFAULT_PARTITION__", ""))
    keys = {urllib.parse.unquote(key): urllib.parse.unquote(value) for key, value in folders}
    if dialect.per_file:
        table.open, keys[FILE] = True, file.relative or os.path.basename(file.name)
    for key, value in keys.items():
        if key not in table:
            load = functools.partial(pa.repeat, arrays.strings_of([value])[0], table.rows)
            table.add(Column(key, load, typed=bool(dialect.delimiter)))
    return table


class Source:
    """`kind` is "files", "frame", "array", "database", or for Python's lists "rows" or "items"."""

    def __init__(self, value: Any, kind: str | None = None, labels: Iterable[Any] | None = None) -> None:
        self.kind, self.value, self.labels = kind or kind_of(value), value, labels
        self.name = {"frame": frames.FRAME, "array": "the matrix"}.get(self.kind, "the data")
        self.files: list[File] = []
        if self.kind == "files":
            self.name = os.fspath(value)
            self.files = listing.find(self.name)
        elif isinstance(value, Iterator) and self.kind != "frame":
            self.value = list(value)
        if kind is None and self.kind == "rows" and any(isinstance(row, Mapping) for row in self.value[:1]):
            self.kind = "items"

    @property
    def can_be_cut(self) -> bool:
        if self.files:
            return not any(own.is_pipe for own in self.files)
        return frames.is_dask_frame(self.value) or frames.score_cells(self.value) > 0

    def whole(self, dialect: Dialect) -> Any:
        """Return all of the source, as a table, as lines, or as the objects that it is."""
        if self.kind not in ("files", "frame"):
            return self.value
        if self.kind == "frame":
            self.value = frames.collected(self.value)
        reader = PartReader(self.name, 0, dialect, tuple(map(Chunk, self.files)), whole=True)
        return reader(None if self.files else self.value)

    def parts(self, dialect: Dialect, store: PartStore) -> list[tuple[PartReader, Any]]:
        """Return the reader and the load of each part."""
        if self.files:
            found = list(self._chunks(dialect, store))
        elif cells := frames.score_cells(self.value):
            self.value = self.value if self.kind == "array" else frames.collected(self.value)
            slices = self._slices(max(SLICE_CELLS * len(self.value) // cells, 1))
            found = [((), store.share(own)) for own in slices]
        else:
            frame = frames.with_its_lists(self.value)
            loads = frames.partitions_of(frame)
            if frames.is_in_memory(frame):  # Or each partition's graph would carry the whole frame.
                loads = [store.share(load.compute(scheduler="sync")) for load in loads]
            found = [((), load) for load in loads]
        return [(PartReader(self.name, at, dialect, chunks), load) for at, (chunks, load) in enumerate(found)]

    def _slices(self, rows: int) -> Iterator[Slice]:
        values, indexed = getattr(self.value, "iloc", self.value), frames.has_index(self.value)
        for part, first in enumerate(range(0, len(self.value), rows)):
            yield Slice(values[first : first + rows], part, first, indexed)

    def _chunks(self, dialect: Dialect, store: PartStore) -> Iterator[tuple[tuple[Chunk, ...], Any]]:
        """Put small files together, and cut large ones."""
        own, small, held = FORMATS[dialect.format], list[Chunk](), 0.0
        for file in self.files:
            weight = own.size(file, dialect).text if file.size > PART_BYTES / 100 else 4 * file.size
            if not own.split and _TO_PARSE * weight > max(store.memory, PART_BYTES):
                raise InputError(
                    f"{file.name} is too large to be read whole, and its format cannot be cut into parts: "
                    "save it as several files, or as Parquet, CSV or JSON Lines"
                )
            if small and held + weight > PART_BYTES:
                yield tuple(small), None
                small, held = [], 0
            if weight <= 1.25 * PART_BYTES or not own.split:
                small.append(Chunk(file))
                held += weight
                continue
            for chunk in own.split(file, dialect, PART_BYTES, store):
                load = None if chunk.text is None else store.submit(bytes, store.share(chunk.text))
                if load is not None:  # Waiting keeps this process from holding more than one chunk.
                    next(store.fetch([store.submit(len, load)]))
                yield (chunk._replace(text=None),), load
        if small:
            yield tuple(small), None

    def first_chunks(self, dialect: Dialect) -> Iterator[Chunk]:
        """Yield the files from their start, in small chunks that do not depend on the size of a part."""
        split = FORMATS[dialect.format].split
        for file in self.files:
            cut = split and (file.size or file.is_pipe)
            yield from split(file, dialect, HEAD_BYTES, None) if split and cut else [Chunk(file)]

    def first_lines(self, dialect: Dialect) -> tuple[Lines, bool]:
        """Return the start of a text, and whether that is all of it."""
        chunks, taken, size = self.first_chunks(dialect), list[Chunk](), 0
        while size < HEAD_BYTES and (chunk := next(chunks, None)):
            taken.append(as_text(chunk, dialect))
            size += len(taken[-1].text or b"")
        return Lines(taken, HEAD, True), next(chunks, None) is None

    def first_rows(
        self, dialect: Dialect, wanted: Callable[[int], int], store: PartStore, loads: Any
    ) -> Table:
        """Return at least as many of a table's rows as are `wanted` for its width, or all that it has."""
        if frames.score_cells(self.value):
            return PartReader(self.name, HEAD, dialect)(next(self._slices(wanted(self.value.shape[1]))))
        if not self.files:
            import pandas as pd

            heads, left = list[Any](), wanted(len(self.value.columns))
            for load in loads:
                heads += store.fetch([store.submit(_head_of, load, left)])
                if not (left := left - len(heads[-1])):
                    break
            start = pd.concat([head for head in heads if len(head)] or heads)
            return PartReader(self.name, HEAD, dialect)(start)
        tables, rows = list[Table](), 0
        for chunk in self.first_chunks(dialect):
            tables.append(_table_of(as_text(chunk, dialect), dialect, True))
            rows += tables[-1].rows
            if rows and rows >= wanted(next(table.width for table in tables if table.rows)):
                break
        return joined(self.name, tables).configure(HEAD, dialect.missing)


def _head_of(frame: Any, rows: int) -> Any:
    return frame.iloc[:rows].copy()


def kind_of(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return "files"
    if isinstance(value, PlainDatabase | RawRows):
        return "database"
    if hasattr(value, "tocoo") or (isinstance(value, np.ndarray) and not value.dtype.names):
        return "array"
    is_list = isinstance(value, list | tuple | Iterator) and not hasattr(value, "__arrow_c_stream__")
    return "rows" if is_list else "frame"


def estimated_size(value: Any, options: ReadOptions, small: int = 0) -> tuple[int, bool] | None:
    """Return about what the database takes in memory, and whether its rows seem to be full of scores.

    Return None if the source cannot be read in parts, or is in memory and takes no more than `small` bytes.
    Files that are unlikely to take more are not opened.
    """
    if options.goes_by_row:
        return None
    if (size := (sizes.ENTRY + sizes.CHANCE) * frames.score_cells(value)) > small:
        return size, True
    if frames.is_dask_frame(value):
        if not frames.is_in_memory(value):  # Its length is not known without computing it.
            return int(value.npartitions) * _DASK_PARTITION, False
        rows = len(next(node for node in value.expr.walk() if not node.dependencies()).frame)
        return rows * (sizes.ROW + (sizes.ENTRY + sizes.CHANCE) * len(value.columns)), False
    if kind_of(value) != "files":
        return None
    try:
        source = Source(value)
        total = sum(file.size for file in source.files)
        largest = max(source.files, key=lambda file: file.size)
        if not source.can_be_cut or 100 * total <= small:
            return (total, False) if source.can_be_cut else None
        own = FORMATS.get(options.format or format_of(source.name, [largest]) or "", FORMATS["csv"])
        found = own.size(largest, Dialect())
        is_long = found.has_scores and 2 * found.rows * total > MOST * largest.size
        rows = sum(own.size(file, Dialect()).rows for file in source.files if is_long and file.size)
    except InputError:  # Reading it whole will name the fault.
        return None
    check_size(rows, "rows of scores")
    return round(found.database * total / largest.size), found.has_scores
