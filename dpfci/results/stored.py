"""Stored results, read back a batch at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from dpfci.engines.protocol import METHODS
from dpfci.errors import InputError, RunError
from dpfci.results import stored_lines
from dpfci.results.batches import encode, label_type, result_schema, unwrap
from dpfci.results.folder import MARK, read_mark
from dpfci.results.formats import format_of
from dpfci.results.listing import Contents, Rows
from dpfci.results.provenance import Provenance, RowCounts, load_record
from dpfci.results.writers import RECORD_KEY
from dpfci.storage.places import Place
from dpfci.wording import printable

_KEPT_BYTES = 128 << 20
_LINE_READERS = {
    "csv": stored_lines.delimited_batches,
    "text": stored_lines.delimited_batches,
    "jsonl": stored_lines.json_batches,
}


def open_stored(path: str | os.PathLike[str]) -> Contents:
    """A small result is read at once, and a large one whenever its rows are asked for."""
    place = Place.of(path)
    with _reading(place):
        if not place.system.exists(place.path):
            raise InputError(f"{place.name}: no such file or folder")
        schema, record = _inspect(place)
        rows = stored_rows(place, schema)
        kept, size, counts = [], 0, RowCounts()
        for batch in rows():
            counts = counts.plus(_counts(batch))
            size += batch.nbytes
            if size <= _KEPT_BYTES:
                kept.append(batch)
            elif record:
                break
        if record:
            counts = RowCounts(*(record[name] for name in RowCounts._fields))
        provenance = partial(_provenance, record)
        return Contents(schema, kept.copy if size <= _KEPT_BYTES else rows, counts, provenance)


def stored_rows(place: Place, schema: pa.Schema) -> Rows:
    """Give the rows that are stored now. Reading them fails if the place has changed by then."""
    form = format_of(place)
    witness = place / MARK if form == "folder" else place
    return partial(_batches, place, form, schema, witness, witness.stamp())


def _batches(
    place: Place, form: str, schema: pa.Schema, witness: Place, stamp: object
) -> Iterator[pa.RecordBatch]:
    if not witness.system.exists(witness.path) or witness.stamp() != stamp:
        raise RunError(f"{place.name} held this result's rows, and has since been changed or removed")
    files = [place / part for part in _complete_mark(place)["parts"]] if form == "folder" else [place]
    for file in files:
        with _reading(file):
            yield from filter(len, _LINE_READERS.get(form, _parquet_batches)(file, schema))


@contextlib.contextmanager
def _reading(place: Place) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = printable(str(error))[:300]
        raise InputError(f"cannot read {place.name} as a dpfci result: {cause}") from error


def _inspect(place: Place) -> tuple[pa.Schema, dict[str, Any]]:
    """Find a stored result's columns, and its record if the format has one."""
    form = format_of(place)
    if form in _LINE_READERS:
        return stored_lines.schema_of(place, form), {}
    record = _complete_mark(place) if form == "folder" else {}
    with _open_parquet(place / record["parts"][0] if record else place) as file:
        text, stored = (file.metadata.metadata or {}).get(RECORD_KEY), file.schema_arrow
    if text and not record:
        record = load_record(text, place.name)
    if record.get("part"):
        raise InputError(f"{place.name} is only one part of a result: read its folder")
    columns = stored_lines.known_columns(place, stored.names)
    if not hasattr(kind := stored.field("itemset").type, "value_type"):
        raise ValueError(f"its itemsets are of type {kind}, not lists")
    return result_schema(label_type(kind.value_type), columns), record


def _complete_mark(place: Place) -> dict[str, Any]:
    record = read_mark(place)
    if record is None:
        raise InputError(
            f"{place.name} has no {MARK} mark: its run has not finished, or it is not a dpfci result"
        )
    present = {os.path.basename(path) for path in place.system.ls(place.path, detail=False)}
    if missing := [part for part in record["parts"] if part not in present]:
        raise InputError(f"{place.name} is incomplete: its part {missing[0]!r} is missing")
    return record


def _provenance(record: dict[str, Any]) -> Provenance | None:
    if "options" not in record:
        return None
    return Provenance(**{field.name: record[field.name] for field in dataclasses.fields(Provenance)})


def _counts(batch: pa.RecordBatch) -> RowCounts:
    if "method" not in batch.schema.names:
        return RowCounts(len(batch))
    codes, words = unwrap(batch["method"].indices), batch["method"].dictionary.to_pylist()
    by_word = {word: int((codes == code).sum()) for code, word in enumerate(words)}
    if unknown := by_word.keys() - set(METHODS):
        raise ValueError(f"its method {min(unknown)!r} is none of {', '.join(METHODS)}")
    borderline = by_word.get("borderline", 0)
    return RowCounts(len(batch), by_word.get("sampled", 0) + borderline, borderline)


@contextlib.contextmanager
def _open_parquet(place: Place) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with place.system.open(place.path, "rb") as file:
        yield pq.ParquetFile(file, pre_buffer=False)


def _parquet_batches(place: Place, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    with _open_parquet(place) as file:
        for group in range(file.num_row_groups):
            # An Arrow thread that still holds a Python file when the interpreter exits aborts the process.
            table = file.read_row_group(group, use_threads=False)
            yield from map(encode, table.select(schema.names).cast(schema).to_batches())
