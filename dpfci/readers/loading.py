"""From any source to a database: which reader takes it. Readers are imported on first use."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers import files
from dpfci.readers.advice import Loaded, advised
from dpfci.readers.reading import TABLE_FORMATS, Reading

if TYPE_CHECKING:
    from dpfci.readers.tables.sheet import Sheet


def load_database(source: Any, **options: Any) -> PlainDatabase:
    return load(source, Reading.of(options)).database


def load(source: Any, reading: Reading) -> Loaded:
    """A database as it is, or one made from a path, a frame, a matrix, or a list of rows or of dicts."""
    if isinstance(source, str | os.PathLike):
        return read_path(source, reading)
    if not isinstance(source, PlainDatabase | list | tuple | Iterator) or hasattr(
        source, "__arrow_c_stream__"
    ):
        return from_frame(source, reading)
    reading.allow_only(f"the data is a {type(source).__name__}")
    if isinstance(source, PlainDatabase) and reading == Reading(duplicates=reading.duplicates):
        return Loaded(source, reading)
    from dpfci.readers import draft, objects

    if isinstance(source, PlainDatabase):
        return advised(lambda reading: objects.finished(draft.Draft.copy_of(source), reading), reading)
    rows = list(source)
    if any(isinstance(row, Mapping) for row in rows[:1]):
        return objects.from_items(rows, reading)
    return objects.from_rows(rows, reading)


def read_path(path: str | os.PathLike[str], reading: Reading) -> Loaded:
    """Read a file, or a folder or glob of parts. `-` is standard input."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"read takes a path, not a {type(path).__name__}: for a frame, use Database.from_frame"
        )
    source = os.fspath(path)
    return read_parts(source, [files.InputFile(name) for name in files.find(source)], reading)


def read_parts(source: str, parts: list[files.InputFile], reading: Reading) -> Loaded:
    """Read some files of a source, or some stretches of them under an explicit reading."""
    return advised(SourceFiles(source, parts).read, reading)


class SourceFiles:
    """The files of a source. Advice is tried on them, so they keep the table that they parsed last."""

    def __init__(self, source: str, parts: list[files.InputFile]) -> None:
        self.source, self.parts = source, parts
        self._parsed: dict[tuple[Any, ...], Sheet] = {}

    def read(self, reading: Reading) -> Loaded:
        parts, form, reading = self._recognised(reading)
        if form not in TABLE_FORMATS:
            from dpfci.readers.text.baskets import read_baskets
            from dpfci.readers.text.lines import read_text

            reading.allow_only(f"{self.source} has a transaction on each line", "format", "header", "sheet")
            read = read_baskets if form == "basket" else read_text
            return read(parts, self.source, replace(reading, format=form))

        from dpfci.readers.tables import layouts

        return layouts.from_table(self._sheet(parts, form, reading), replace(reading, format=form))

    def sheet(self, reading: Reading) -> Sheet:
        return self._sheet(*self._recognised(reading))

    @property
    def last_sheet(self) -> Sheet | None:
        return next(iter(self._parsed.values()), None)

    def _recognised(self, reading: Reading) -> tuple[list[files.InputFile], str | None, Reading]:
        from dpfci.readers import formats

        named = reading.format or files.common_format(self.source, [part.name for part in self.parts])
        return formats.recognise(self.parts, named, reading)

    def _sheet(self, parts: list[files.InputFile], form: str | None, reading: Reading) -> Sheet:
        from dpfci.readers import formats
        from dpfci.readers.tables import frames

        assert form
        key = (form, reading.header, reading.sheet, reading.layout == "slots")
        if key not in self._parsed:
            sheets = [formats.read_sheet(part, form, reading) for part in parts]
            self._parsed = {key: frames.joined(self.source, sheets)}
        return self._parsed[key]


def from_frame(frame: Any, reading: Reading, labels: Iterable[Any] | None = None) -> Loaded:
    from dpfci.readers import matrices
    from dpfci.readers.tables import frames, layouts

    if reading.format or reading.sheet is not None:
        raise InputError("`format` and `sheet` are for files: a frame has a `layout`")
    if hasattr(frame, "tocoo") or (isinstance(frame, np.ndarray) and not frame.dtype.names):
        return matrices.from_matrix(frame, reading, labels)
    if labels is not None:
        raise InputError(
            "labels are for a numpy or scipy.sparse matrix: a frame's columns have their own names"
        )
    if reading.header is False:
        raise InputError(
            "a frame's names are not among its rows: have its own reader take the file as headerless"
        )
    sheet = functools.cache(lambda: frames.sheet_of(frame))
    return advised(lambda reading: layouts.from_table(sheet(), reading), reading)


def read_sheet(sheet: Sheet, reading: Reading) -> Loaded:
    from dpfci.readers.tables import layouts

    return advised(functools.partial(layouts.from_table, sheet), reading)
