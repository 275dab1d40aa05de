"""Settling a source's reading on its first rows, and cutting it into partitions of whole lines."""

from __future__ import annotations

import itertools
import math
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from dpfci.errors import InputError
from dpfci.readers import files, formats, loading
from dpfci.readers.advice import Loaded, advised
from dpfci.readers.partitioned import sizes
from dpfci.readers.partitioned.partitions import FileSpan, Partition, refuse_unseen
from dpfci.readers.reading import Reading
from dpfci.readers.tables import documents, frames
from dpfci.readers.tables.headers import QUOTED
from dpfci.readers.tables.sheet import Sheet
from dpfci.storage.part_store import PartStore

PART_BYTES = 48 << 20
"""Of text, in a partition."""
SAMPLE_BYTES = 4 << 20
"""Of text, from which the reading is settled."""

_CELL_BYTES = 10
"""The text that a cell of a Parquet file or a frame stands for."""
_UNPACKED = 4
"""How much a file with no lines to cut at is taken to grow."""
_TO_PARSE = 8
"""Bytes of memory, for each of such a file once it has grown."""
_OUTSIDE = rb'(?:[^"]++|(?<![^\n,;|\t])"%s|(?<=[^\n,;|\t])")*+' % QUOTED
_CLOSED = re.compile(_OUTSIDE)
_REST_OF_ROW = re.compile(rb'%s(?:[^"\n]++|(?<=[,;|\t])"%s|(?<![,;|\t])")*+\n' % (QUOTED, QUOTED))


class Partitioning(NamedTuple):
    source: str
    sample: Loaded
    """The first rows, with the explicit reading for all."""
    sheet: Sheet | None
    """Those rows, of a table."""
    partitions: list[tuple[Partition, Any]]
    """Each with its load."""


def plan(source: Any, reading: Reading, store: PartStore) -> Partitioning:
    if sizes.is_dask_frame(source):
        return _of_frame(frames.with_its_lists(source), reading, store)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"only files and Dask frames can be read in parts, not a {type(source).__name__}")
    source = os.fspath(source)
    found = files.sizes(source)
    if not all(map(files.is_file, found)):
        raise InputError(f"{source} is a pipe, which cannot be read in parts: save it as a file")
    if "://" not in source:  # The workers may have another working folder.
        source = os.path.abspath(os.path.expanduser(source))
        found = {os.path.abspath(name): size for name, size in found.items()}
    form, lined = _form_of(source, found, reading)
    for name, size in found.items():
        if (
            not lined
            and form != "parquet"
            and _TO_PARSE * _weight(name, size, form) > max(store.memory, PART_BYTES)
        ):
            raise InputError(
                f"{name} is too large to be read whole, and its format cannot be cut into parts: save it as "
                "several files, or as Parquet, CSV or JSON Lines"
            )
    first = loading.SourceFiles(source, list(_sample(found, form, lined)))
    sample = advised(first.read, reading)
    sheet = first.last_sheet
    groups = _grouped(found, form, lined, sample.reading.format in ("csv", "tsv", "basket"), store)
    partitions = [(Partition(source, number, own), load) for number, (own, load) in enumerate(groups)]
    return Partitioning(source, sample, sheet, partitions)


def _of_frame(frame: Any, reading: Reading, store: PartStore) -> Partitioning:
    import pandas as pd

    loads = [frame.partitions[number] for number in range(frame.npartitions)]
    if sizes.is_in_memory(frame):  # Or each partition's graph would carry the whole frame.
        loads = [store.share(load.compute(scheduler="sync")) for load in loads]
    heads: list[Any] = []
    wanted = SAMPLE_BYTES // (_CELL_BYTES * max(len(frame.columns), 1)) + 1
    for load in loads:
        heads += store.fetch([store.submit(_head, load, wanted)])
        if (wanted := wanted - len(heads[-1])) <= 0:
            break
    first = pd.concat([head for head in heads if len(head)] or heads)
    partitions = [(Partition("the frame", number), load) for number, load in enumerate(loads)]
    return Partitioning("the frame", loading.from_frame(first, reading), frames.sheet_of(first), partitions)


def _head(frame: Any, rows: int) -> Any:
    return frame.iloc[:rows].copy()


def _form_of(source: str, found: dict[str, int], reading: Reading) -> tuple[str | None, bool]:
    """The format as far as the name or the first bytes tell it, and whether its rows are lines."""
    form, name = (
        reading.format or files.common_format(source, found),
        max(found, key=lambda name: found[name] > 0),
    )
    if form in ("parquet", "xlsx", "arff"):
        return form, False
    start = sizes.glance(name)[0].removeprefix("\ufeff".encode())
    form = form or formats.by_opening(start)
    return form, documents.has_lines(start, name) if form in ("json", "jsonl") else form != "arff"


def _weight(name: str, size: int, form: str | None) -> float:
    """In bytes of text. A file that is small for certain is not opened."""
    if form in ("parquet", "xlsx") or (name.lower().endswith(".gz") and size < PART_BYTES / 100):
        return _UNPACKED * size
    return size if size < PART_BYTES / 100 else size * sizes.glance(name)[1]


def _row_bytes(metadata: Any) -> float:
    groups = [metadata.row_group(group) for group in range(min(metadata.num_row_groups, 4))]
    cells = sum(group.column(at).num_values for group in groups for at in range(group.num_columns))
    return _CELL_BYTES * max(cells / max(sum(group.num_rows for group in groups), 1), 1)


def _sample(found: dict[str, int], form: str | None, lined: bool) -> Iterator[files.InputFile]:
    left: float = SAMPLE_BYTES
    for name, size in found.items():
        if lined:
            text = next(_pieces(name, left, quoted=True), b"")
            part, left = files.InputFile(name, text), left - len(text)
        elif form == "parquet":
            metadata = sizes.parquet_metadata(name)
            rows = min(math.ceil(left / _row_bytes(metadata)), metadata.num_rows)
            part, left = files.InputFile(name, span=(0, rows)), left - rows * _row_bytes(metadata)
        else:
            part, left = files.InputFile(name), left - _weight(name, size, form)
        yield part
        if left <= 0:
            return


def _ends_in_quotes(text: bytes, start: int = 0) -> bool:
    return b'"' in text and not _CLOSED.fullmatch(text, start)


def _pieces(name: str, size: float, quoted: bool) -> Iterator[bytes]:
    """A file's text, as whole rows of at least `size` bytes."""
    held, wanted = bytearray(), int(size)
    for block in files.blocks(name):
        held += block
        while end := held.find(b"\n", max(wanted - 1, 0)) + 1:
            text = bytes(memoryview(held)[:end])
            # A quote that is never closed is left for the reader to refuse.
            if quoted and end < 2 * size + files.BLOCK and _ends_in_quotes(text):
                wanted = end + 1 + end // 64
                continue
            yield text
            del held[:end]
            wanted = int(size)
    if held:
        yield bytes(held)


def _grouped(
    found: dict[str, int], form: str | None, lined: bool, quoted: bool, store: PartStore
) -> Iterator[tuple[tuple[FileSpan, ...], Any]]:
    """Small files together, and large ones in stretches."""
    small: list[FileSpan] = []
    held: float = 0
    for name, size in found.items():
        weight = _weight(name, size, form)
        if form == "parquet" and size > PART_BYTES / 100:
            metadata = sizes.parquet_metadata(name)
            weight = metadata.num_rows * _row_bytes(metadata)
        if small and held + weight > PART_BYTES:
            yield tuple(small), None
            small, held = [], 0
        if weight <= 1.25 * PART_BYTES or not (lined or form == "parquet"):
            small, held = [*small, FileSpan(name)], held + weight
        elif form == "parquet":
            yield from (((FileSpan(name, span),), None) for span in _row_spans(metadata))
        elif weight > size:
            yield from _streamed(name, quoted, store)
        else:
            spans = _byte_spans(name, size, math.ceil(size / PART_BYTES), quoted, store)
            yield from (((FileSpan(name, span),), None) for span in spans)
    if small:
        yield tuple(small), None


def _row_spans(metadata: Any) -> Iterator[files.Span]:
    """Whole row groups, unless they are too large."""
    most, start, end = max(int(PART_BYTES / _row_bytes(metadata)), 1), 0, 0
    for rows in (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)):
        if end > start and end + rows - start > most:
            yield start, end
            start = end
        end += rows
        if rows > 1.5 * most:
            count = math.ceil(rows / most)
            yield from itertools.pairwise(start + (end - start) * at // count for at in range(count + 1))
            start = end
    if end > start:
        yield start, end


def _streamed(name: str, quoted: bool, store: PartStore) -> Iterator[tuple[tuple[FileSpan, ...], Any]]:
    """Only one process can unpack a gzip file. It hands the text on piece by piece."""
    lines = 0
    for text in _pieces(name, PART_BYTES, quoted):
        load = store.submit(bytes, store.share(text))
        next(store.fetch([store.submit(len, load)]))
        yield (FileSpan(name, None, lines),), load
        lines += text.count(b"\n")


def _byte_spans(name: str, size: int, count: int, quoted: bool, store: PartStore) -> list[files.Span]:
    with files.blaming(name), files.opened(name) as file:
        starts = sorted({0, size, *(_next_line(file, size * at // count) for at in range(1, count))})
    spans = list(itertools.pairwise(starts))
    if not quoted:
        return spans
    cuts, inside = [], False
    for (start, _), states in zip(
        spans, store.fetch([store.submit(_quoting, name, span) for span in spans]), strict=True
    ):
        first_row, inside = states[inside]
        cuts += [] if first_row is None else [start + first_row]
    return list(itertools.pairwise(sorted({*cuts, size})))


def _next_line(file: Any, place: int) -> int:
    file.seek(place)
    while block := file.read(1 << 16):
        if end := block.find(b"\n") + 1:
            return place + end
        place += len(block)
    return place


def _quoting(name: str, span: files.Span) -> list[tuple[int | None, bool]]:
    """From outside a quoted cell, and from inside: where the first row starts, and if it ends inside."""
    refuse_unseen(name)
    with files.blaming(name), files.opened(name) as file:
        file.seek(span[0])
        text = file.read(span[1] - span[0])
    rest = _REST_OF_ROW.match(text) if b'"' in text else None
    return [
        (0, _ends_in_quotes(text)),
        (rest.end(), _ends_in_quotes(text, rest.end())) if rest else (None, True),
    ]
