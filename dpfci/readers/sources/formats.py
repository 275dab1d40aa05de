"""Each format of file is one record of `FORMATS`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from dpfci.errors import InputError
from dpfci.readers.faults import Fault
from dpfci.readers.schema import Dialect
from dpfci.readers.sources import cutting, delimited, documents, parquet, sizes, weka, workbooks
from dpfci.readers.sources.files import Chunk, File, suffix_of
from dpfci.readers.sources.sizes import FileSize
from dpfci.readers.table import Table


class Format(NamedTuple):
    title: str
    """The summary calls the format by this."""
    suffixes: tuple[str, ...]
    read: Callable[[Chunk, Dialect, bool], Table]
    """This reads a chunk as a table, on threads if the last argument is true."""
    split: Callable[[File, Dialect, int, Any], Iterator[Chunk]] | None = None
    """This cuts a file into chunks that stand for so many bytes of text, if that can be done."""
    size: Callable[[File, Dialect], FileSize] = sizes.of_text
    opening: bytes | None = None
    """A file under any name is in this format if its start matches this pattern."""
    sheets: Callable[[File, str | None], dict[str, bytes]] | None = None
    """This turns a file's sheets into text with tabs between the cells."""


FORMATS = {
    "csv": Format("", (".csv",), delimited.read, cutting.split),
    "tsv": Format("", (".tsv", ".tab"), delimited.read, cutting.split),
    "xlsx": Format(
        "workbook",
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
        delimited.read,
        size=lambda file, _: FileSize(4 * file.size, 2 * file.size),
        sheets=workbooks.sheets,
    ),
    "parquet": Format(
        "Parquet", (".parquet", ".pq", ".parq"), parquet.read, parquet.split, parquet.size, b"PAR1\x15"
    ),
    "json": Format(
        "JSON",
        (".json",),
        documents.read_document,
        opening=rb'\s*+(?:\[\s*+(?:\{\s*+"|\[)|\{\s*+"[^"\n]*+"\s*+:|\["[^"\n]*+"[,\]])',
    ),
    "jsonl": Format("JSON Lines", (".jsonl", ".ndjson"), documents.read_lines, cutting.split),
    "arff": Format("ARFF", (".arff",), weka.read, opening=rb"(?i)(?:\s*+%.*+\n)*+\s*+@relation\s"),
}
"""A file in a text form is split as CSV is, so it goes by that format."""
BY_SUFFIX = {suffix: name for name, own in FORMATS.items() for suffix in own.suffixes}


def format_of(source: str, files: Iterable[File]) -> str | None:
    """Return the format that the files' suffixes name, or else the one that the first file opens like."""
    files = [file for file in files if file.size or not file.relative]
    named = {BY_SUFFIX.get(suffix_of(file.name)) for file in files}
    if None in named:
        with next(file for file in files if suffix_of(file.name) not in BY_SUFFIX).unpacked() as stream:
            start = stream.read(1 << 16).removeprefix("\ufeff".encode())
        opening = (name for name, own in FORMATS.items() if own.opening and re.match(own.opening, start))
        named = named - {None} | {next(opening, None)}
    if len(named) > 1:
        raise InputError(f"{source} holds files of several formats: choose some with a glob like *.csv")
    return next(iter(named), None)


def as_text(chunk: Chunk, dialect: Dialect) -> Chunk:
    """Return the chunk, or for a workbook the text of its sheet."""
    if not (sheets := FORMATS[dialect.format].sheets):
        return chunk
    (text, *others), names = (found := sheets(chunk.file, dialect.sheet)).values(), tuple(found)
    if others:
        raise Fault(chunk.file.name, "there are several sheets", "sheets", names)
    return Chunk(chunk.file, None, text)
