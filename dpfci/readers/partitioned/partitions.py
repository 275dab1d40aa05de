"""A partition of a source: how a task reads it, and how a message finds its true line.

A partition goes to a task as two arguments: its description, and a *load* that only a depot can bring there,
which is a Dask frame's partition, some text from a large gzip file, or None.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from dpfci.errors import InputError
from dpfci.readers import files, loading
from dpfci.readers.advice import Loaded, advised
from dpfci.readers.reading import TABLE_FORMATS, Reading
from dpfci.readers.tables import explicit, frames
from dpfci.readers.tables.sheet import Sheet
from dpfci.wording import printable

_MARK = re.compile(r"<row ([0-9]+) of partition ([0-9]+)>")


class FileSpan(NamedTuple):
    """A file, or some whole lines or rows of it."""

    name: str
    span: files.Span | None = None
    lines_before: int | None = None
    """For one whose text is the load."""

    @property
    def continues(self) -> bool:
        return bool(self.lines_before or (self.span and self.span[0]))


class Partition(NamedTuple):
    source: str
    number: int
    stretches: tuple[FileSpan, ...] = ()
    """Of a frame, there are none. Only the first may continue a file."""

    def _files(self, load: Any) -> loading.SourceFiles:
        for name, _, lines_before in self.stretches:
            if lines_before is None:
                refuse_unseen(name)
        parts = [files.InputFile(own.name, load, None, own.continues, own.span) for own in self.stretches]
        return loading.SourceFiles(self.source, parts)

    def sheet(self, load: Any, reading: Reading) -> Sheet:
        if self.stretches:
            sheet = self._files(load).sheet(reading)
        else:
            sheet = frames.sheet_of(load)
            place = sheet.place
            sheet.place = lambda row: f"partition {self.number}, {place(row)}"
        sheet.threaded = False
        explicit.conform(sheet, reading)
        return sheet

    def read(self, load: Any, reading: Reading) -> tuple[Loaded, Sheet | None]:
        if self.stretches and reading.format not in TABLE_FORMATS:
            return advised(self._files(load).read, reading), None
        sheet = self.sheet(load, reading)
        return loading.read_sheet(sheet, reading), sheet

    @contextlib.contextmanager
    def with_true_lines(self, reading: Reading) -> Iterator[None]:
        """A reader counts from the start of what it is given. The lines before are counted for an error."""
        try:
            yield
        except InputError as error:
            raise InputError(self.renumbered(printable(str(error)), reading)) from None

    def renumbered(self, message: str, reading: Reading) -> str:
        if not (self.stretches and self.stretches[0].continues and reading.settled):
            return message
        name, span, before = self.stretches[0]
        place = re.compile(rf"({re.escape(printable(name))} (?:line|row|record) )([0-9]+)")
        if not place.search(message):
            return message
        if span and reading.format == "parquet":
            before = span[0]
        elif span:
            before = sum(block.count(b"\n") for block in files.blocks(name, (0, span[0])))
        heading = reading.settled.heading
        shift = (before or 0) - (heading.text.count(b"\n") if heading else 0)
        return place.sub(lambda match: f"{match[1]}{int(match[2]) + shift}", message)


def refuse_unseen(name: str) -> None:
    if not files.is_file(name):
        raise InputError(
            f"a worker cannot see {name}. Put the data in a folder that all hosts share, or in an object "
            "store; or pass `sharded=False`, so that this machine reads it"
        )


def marked_place(partition: int, row: int) -> str:
    """Stands in a message for the place of a row that has left its partition, until `located` spells it."""
    return f"<row {row} of partition {partition}>"


def marked_row(message: str) -> tuple[str, int, int] | None:
    """The first such mark, its partition and its row."""
    return (match[0], int(match[2]), int(match[1])) if (match := _MARK.search(message)) else None


def located(partition: Partition, load: Any, reading: Reading, row: int) -> str:
    """The place of a table's row, or of a line of text."""
    if partition.stretches and reading.format not in TABLE_FORMATS:
        place = partition.read(load, reading)[0].draft.place(row)
    else:
        place = partition.sheet(load, reading).place(row)
    return partition.renumbered(printable(place), reading)
