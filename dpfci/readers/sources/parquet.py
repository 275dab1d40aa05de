"""Parquet files are read whole or by spans of rows, with the checksums of their pages verified."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.readers.schema import Dialect
from dpfci.readers.sources.files import Chunk, File, is_url
from dpfci.readers.sources.frames import arrow_table
from dpfci.readers.sources.sizes import CHANCE, ENTRY, MANY_SCORES, ROW, FileSize
from dpfci.readers.table import Table

_BUFFER = 1 << 18
_CELL_BYTES = 10
"""A cell stands for so many bytes of text."""


@contextlib.contextmanager
def _opened(file: File, buffer: int = 0) -> Iterator[Any]:
    import pyarrow.parquet

    with file.opened() as stream:
        # Arrow reads a local file faster by its name.
        source = stream if is_url(file.name) else file.path
        source = pa.BufferReader(stream.read()) if file.is_pipe else source
        with pyarrow.parquet.ParquetFile(
            source, buffer_size=buffer, page_checksum_verification=True
        ) as opened:
            yield opened


def read(chunk: Chunk, dialect: Dialect, threads: bool) -> Table:
    name, first = chunk.file.name, chunk.span[0] if chunk.span else 0
    # Without a buffer, a span would hold all of its row group.
    with _opened(chunk.file, _BUFFER if chunk.span else 0) as file:
        if not chunk.span:
            check_size(file.metadata.num_rows, f"rows in {name}")
        cells = _rows_of(file, *chunk.span) if chunk.span else file.read(use_threads=threads)
    return arrow_table(name, cells, lambda row: f"{name} row {first + row + 1}")


def _group_sizes(file: Any) -> list[int]:
    return [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]


def _rows_of(file: Any, start: int, stop: int) -> pa.Table:
    """Read in batches, since a row group may be too large to hold."""
    firsts = arrays.offsets_of(_group_sizes(file))
    groups = np.flatnonzero((firsts[:-1] < stop) & (firsts[1:] > start)).tolist()
    batches, row = [], int(firsts[groups[0]])
    for batch in file.iter_batches(min(stop - start, 1 << 16), groups, use_threads=False):
        if row + len(batch) > start:
            batches.append(batch[max(start - row, 0) : stop - row])
        if (row := row + len(batch)) >= stop:
            break
    return pa.Table.from_batches(batches, file.schema_arrow)


def size(file: File, dialect: Dialect) -> FileSize:
    with _opened(file) as opened:
        metadata = opened.metadata
    groups = [metadata.row_group(group) for group in range(min(metadata.num_row_groups, 4))]
    columns = [group.column(at) for group in groups for at in range(group.num_columns)]
    share = metadata.num_rows / max(sum(group.num_rows for group in groups), 1)
    cells = share * sum(column.num_values for column in columns)
    floats = share * sum(own.num_values for own in columns if own.physical_type in ("FLOAT", "DOUBLE"))
    database = ROW * metadata.num_rows + ENTRY * cells + CHANCE * floats
    has_scores = floats > max(MANY_SCORES * metadata.num_rows, cells / 2)
    return FileSize(_CELL_BYTES * cells, database, has_scores, metadata.num_rows)


def split(file: File, dialect: Dialect, wanted: int, store: Any) -> Iterator[Chunk]:
    """Yield whole row groups, unless they are too large."""
    with _opened(file) as opened:
        counts = _group_sizes(opened)
    most, cuts = max(int(wanted * sum(counts) / max(size(file, dialect).text, 1)), 1), [0]
    for start, end in itertools.pairwise([0, *itertools.accumulate(counts)]):
        if start > cuts[-1] and end - cuts[-1] > most:
            cuts.append(start)
        if end - start > 1.5 * most:
            count = math.ceil((end - start) / most)
            cuts += [start + (end - start) * at // count for at in range(1, count + 1)]
    return (Chunk(file, span) for span in itertools.pairwise(sorted({*cuts, sum(counts)})))
