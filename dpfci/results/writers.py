"""What every writer of a file offers, and the formats with a row to a line. Memory stays bounded."""

from __future__ import annotations

import collections
import io
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, Protocol

import numpy as np
import pyarrow as pa

from dpfci.database.arrays import to_arrow
from dpfci.results import labels
from dpfci.results.batches import is_list, split_lists, strings, unwrap

SEPARATORS = {"csv": ",", "text": "\t"}
_ENCODING_THREADS = 4
_PLAIN_DIGITS_BELOW = 1e10
"""From this value on, Arrow writes a float with an exponent."""


class Writer(Protocol):
    def write(self, batch: pa.RecordBatch) -> None: ...

    def finish(self, record: str) -> object:
        """End the file, with the record if the format has a place for it."""

    def abandon(self) -> None: ...


class LineWriter:
    """A writer of CSV, text and JSON Lines. Threads format and compress a few batches ahead."""

    def __init__(self, file: IO[Any], schema: pa.Schema, form: str, gzip: bool = False) -> None:
        self._file, self._form, self._gzip = file, form, gzip
        self._pool = ThreadPoolExecutor(_ENCODING_THREADS)
        self._ahead: collections.deque[Future[pa.Buffer]] = collections.deque()
        header = "" if form == "jsonl" else SEPARATORS[form].join(schema.names) + "\n"
        self._header: pa.Buffer | None = self._compress(pa.py_buffer(header.encode()))

    def write(self, batch: pa.RecordBatch) -> None:
        self._ahead.append(self._pool.submit(lambda: self._compress(_lines(batch, self._form))))
        self._drain(_ENCODING_THREADS)

    def finish(self, record: str) -> None:
        self._drain(0)
        self._pool.shutdown()
        self._file.flush()

    def abandon(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _drain(self, leave: int) -> None:
        # The header waits for the first rows, so that a run which fails early prints nothing.
        if self._header is not None:
            self._put(self._header)
            self._header = None
        while self._ahead and (len(self._ahead) > leave or self._ahead[0].done()):
            self._put(self._ahead.popleft().result())

    def _put(self, buffer: pa.Buffer) -> None:
        is_text = isinstance(self._file, io.TextIOBase)
        self._file.write(str(buffer, "utf-8") if is_text else memoryview(buffer))

    def _compress(self, buffer: pa.Buffer) -> pa.Buffer:
        # A gzip file may be a chain of members, so each batch is compressed on its own.
        return pa.Codec("gzip", compression_level=1).compress(buffer) if self._gzip else buffer


def _lines(batch: pa.RecordBatch, form: str) -> pa.Buffer:
    pieces: list[str | pa.Array] = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if form == "jsonl":
            cells = _cells(column, labels.to_json, ",")
            pieces += ["," if pieces else "{", f'"{name}":']
            pieces += ["[", cells, "]"] if is_list(column) else [cells]
        else:
            cells = _cells(column, labels.to_words, " ")
            pieces += [SEPARATORS[form] if pieces else ""]
            coded = column.values if is_list(column) else column
            pieces += [
                _escape(cells, coded.dictionary, form) if pa.types.is_dictionary(coded.type) else cells
            ]
    lines = _concatenate(*pieces, "}\n" if form == "jsonl" else "\n")
    _, offsets, data = lines.buffers()
    return data[: int(unwrap(pa.Array.from_buffers(pa.int64(), len(lines) + 1, [None, offsets]))[-1])]


def _cells(column: pa.Array, to_text: Callable[[pa.Array], pa.Array], between: str) -> pa.Array:
    """Format a column as text. Floats get the fewest digits that read back to the same bits."""
    import pyarrow.compute as pc

    if is_list(column):
        offsets, codes, used = split_lists(column)
        words = pa.ListArray.from_arrays(to_arrow(offsets), to_text(used).take(to_arrow(codes)))
        return pc.binary_join(words, strings([between])[0])
    if pa.types.is_dictionary(column.type):
        return to_text(column.dictionary).take(column.indices)
    digits = column.cast(pa.large_string())
    if pa.types.is_floating(column.type):
        # Without ".0", readers that guess types from the first rows take a run of ones for integers.
        values = unwrap(column)
        if (whole := (values == np.floor(values)) & (values < _PLAIN_DIGITS_BELOW)).any():
            return _concatenate(digits, strings(["", ".0"]).take(to_arrow(whole.view(np.uint8))))
    return digits


def _escape(cells: pa.Array, used: pa.Array, form: str) -> pa.Array:
    """Keep each itemset or word one cell of text in a spreadsheet, also where semicolons divide the cells."""
    import pyarrow.compute as pc

    if pa.types.is_integer(used.type):
        return _concatenate("[", cells, "]")
    if form == "csv" and pc.any(pc.match_substring_regex(used, '[",;]')).as_py():
        quoted = _concatenate('"', pc.replace_substring(cells, '"', '""'), '"')
        return pc.if_else(pc.match_substring_regex(cells, '[",;]'), quoted, cells)
    return cells


def _concatenate(*pieces: str | pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    merged: list[Any] = []
    for piece in pieces:
        if merged and isinstance(piece, str) and isinstance(merged[-1], str):
            merged[-1] += piece
        else:
            merged.append(piece)
    operands = [strings([piece])[0] if isinstance(piece, str) else piece for piece in [*merged, ""]]
    return pc.binary_join_element_wise(*operands)
