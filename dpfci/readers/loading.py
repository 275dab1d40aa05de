"""From any source to a database: which reader takes it. Readers are imported on first use."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers import files
from dpfci.readers.reading import TABLE_FORMATS, Reading


def load_database(source: Any, **options: Any) -> PlainDatabase:
    """A database as it is, or one made from a path, a frame, a matrix, or a list of rows or of dicts."""
    if isinstance(source, str | os.PathLike):
        return read_path(source, **options)
    if not isinstance(source, PlainDatabase | list | tuple | Iterator) or hasattr(
        source, "__arrow_c_stream__"
    ):
        return from_frame(source, **options)
    reading = Reading.of(options)
    if reading.format or reading.layout or reading.named_columns:
        raise InputError(
            f"the data is a {type(source).__name__}: a format, a layout or columns do not apply to it"
        )
    if isinstance(source, PlainDatabase):
        return source
    from dpfci.readers import objects

    rows = list(source)
    if any(isinstance(row, Mapping) for row in rows[:1]):
        return objects.from_items(rows, reading.duplicates)
    return objects.from_rows(rows, None)


def read_path(path: str | os.PathLike[str], **options: Any) -> PlainDatabase:
    """Read a file, or a folder or glob of parts. `-` is standard input."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"read takes a path, not a {type(path).__name__}: for a frame, use Database.from_frame"
        )
    reading, source = Reading.of(options), os.fspath(path)
    names = files.find(source)
    formats = {reading.format or files.table_format(name) for name in names}
    if len(formats) > 1:
        raise InputError(f"{source} holds files of several formats: choose some with a glob like *.csv")
    form = formats.pop()
    parts: Iterable[tuple[str, Iterator[bytes]]] = ((name, files.blocks(name)) for name in names)
    if form is None:
        blocks = files.blocks(names[0])
        head = next(blocks, b"")
        parts = itertools.chain(
            [(names[0], itertools.chain([head], blocks))], itertools.islice(parts, 1, None)
        )
        if reading.layout or reading.named_columns or reading.opens_table(head):
            form = "csv"
    if form not in TABLE_FORMATS:
        from dpfci.readers.text.lines import read_text

        if reading.layout or reading.named_columns:
            raise InputError(f'`format="{form}"` has no columns or layout: those options are for tables')
        return read_text(parts, form, source).finish(reading.duplicates)

    from dpfci.readers.tables import delimited, frames, layouts

    if form == "parquet":
        pieces = [frames.read_parquet(name) for name in names]
    else:
        pieces = [delimited.read_delimited(name, blocks, reading) for name, blocks in parts]
    return layouts.from_table(frames.joined(source, pieces), reading).finish(reading.duplicates)


def from_frame(frame: Any, labels: Iterable[Any] | None = None, **options: Any) -> PlainDatabase:
    from dpfci.readers import matrices
    from dpfci.readers.tables import frames, layouts

    reading = Reading.of(options)
    if reading.format:
        raise InputError("`format` is for files: a frame has a `layout`")
    if hasattr(frame, "tocoo") or (isinstance(frame, np.ndarray) and not frame.dtype.names):
        return matrices.from_matrix(frame, reading, labels).finish(reading.duplicates)
    if labels is not None:
        raise InputError(
            "labels are for a numpy or scipy.sparse matrix: a frame's columns have their own names"
        )
    return layouts.from_table(frames.sheet_of(frame), reading).finish(reading.duplicates)
