"""How large a source's database will be, from a glance at it."""

from __future__ import annotations

import os
import re
import zlib
from typing import Any

from dpfci.errors import InputError
from dpfci.readers import files
from dpfci.readers.reading import BY_ROW

ROW, ENTRY, CHANCE = 16, 4, 8
"""In bytes of memory."""
_GLANCE = 1 << 16
_BOOK = 2
"""A workbook's database, for each of its bytes."""
_DASK_PARTITION = 50 << 20


def is_dask_frame(source: Any) -> bool:
    return hasattr(source, "__dask_graph__") and hasattr(source, "npartitions") and hasattr(source, "iloc")


def goes_by_row(options: dict[str, Any]) -> bool:
    """Whether options give a value for each row, which no partition could find its own among."""
    return not all(isinstance(options.get(name), str | int | None) for name in BY_ROW)


def estimated_bytes(source: Any, options: dict[str, Any], small: int = 0) -> int | None:
    """About what the database takes in memory. None if the source cannot be read in parts, or is faulty.

    Text that cannot take more than `small` bytes is not looked at closely, and gets that bound.
    """
    try:
        if goes_by_row(options):
            return None
        if is_dask_frame(source):
            return _of_dask_frame(source)
        if not isinstance(source, str | os.PathLike):
            return None
        sizes = files.sizes(os.fspath(source))
        if not all(map(files.is_file, sizes)):
            return None
        largest = max(sizes, key=sizes.__getitem__)
        with files.blaming(largest, zlib.error):
            total = sum(sizes.values())
            each = _for_each_byte(largest, sizes[largest], options.get("format"), small / max(total, 1))
            return round(total * each)
    except InputError:
        return None


def is_in_memory(frame: Any) -> bool:
    """Whether a Dask frame is just a pandas frame, cut up."""
    steps = {type(node).__name__ for node in frame.expr.walk()} if hasattr(frame, "expr") else {""}
    return steps <= {"FromPandas", "ArrowStringConversion", "Projection"}


def _of_dask_frame(frame: Any) -> int:
    """Its length is not known without computing it, unless it is in memory."""
    if is_in_memory(frame):
        return len(next(node for node in frame.expr.walk() if not node.dependencies()).frame) * (
            ROW + (ENTRY + CHANCE) * len(frame.columns)
        )
    return int(frame.npartitions) * _DASK_PARTITION


def _for_each_byte(name: str, size: int, form: str | None, small: float) -> float:
    form = form or files.table_format(name)
    if form == "xlsx":
        return _BOOK
    if form == "parquet":
        metadata = parquet_metadata(name)
        if not metadata.num_rows:
            return 0
        group = metadata.row_group(0)
        chunks = map(group.column, range(group.num_columns))
        cells = sum(
            chunk.num_values * (ENTRY + CHANCE * (chunk.physical_type in ("FLOAT", "DOUBLE")))
            for chunk in chunks
        )
        return float((ROW + cells / max(group.num_rows, 1)) * metadata.num_rows / size)
    text, growth = glance(name)
    if (most := growth * (ROW + ENTRY) / 2) < small:  # A line of one letter takes the most.
        return most
    words = re.findall(rb'[^\s,;|:()\[\]{}"]+', text)
    lines, chances = text.count(b"\n"), len(re.findall(rb"(?<![0-9])0?\.0*[1-9]", text))
    entries = max(len(words) - chances - words.count(b"0") - words.count(b"0.0"), chances)
    uncertain = chances > lines or (chances > lines / 2 and entries <= 3 * lines)
    return growth * (ROW * lines + (ENTRY + CHANCE * uncertain) * entries) / max(len(text), 1)


def glance(name: str) -> tuple[bytes, float]:
    """The start of a file's text, and by how much unpacking makes it grow: exactly 1 if it is not packed."""
    with files.blaming(name, zlib.error), files.opened(name) as file:
        start = file.read(_GLANCE)
        if not start.startswith(files.GZIP):
            return start, 1
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
        text = unpacker.decompress(start, _GLANCE)
    used = len(start) - len(unpacker.unconsumed_tail) - len(unpacker.unused_data)
    return text, max(len(text) / used, 1.01)


def parquet_metadata(name: str) -> Any:
    import pyarrow.parquet

    with files.blaming(name), files.for_arrow(name) as file:
        return pyarrow.parquet.read_metadata(file)
