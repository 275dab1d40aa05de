"""Stored results are read back a batch at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from dpfci.errors import InputError, RunError
from dpfci.results import stored_lines
from dpfci.results.batches import Rows, sum_counts
from dpfci.results.columns import LISTS, schema_of
from dpfci.results.formats import format_of
from dpfci.results.listing import Contents
from dpfci.results.manifest import MANIFEST, MARK, Manifest, read_manifest
from dpfci.results.parquet import READ_FAULTS, Damaged, FileChecksum, open_parquet
from dpfci.results.provenance import Provenance, RowCounts
from dpfci.storage.places import Place, store_faults
from dpfci.wording import printable

_KEPT_BYTES = 128 << 20
_NO_FACTS = {"format", "parts", *RowCounts._fields, *(field.name for field in dataclasses.fields(Provenance))}
_LINE_READERS = {
    "csv": stored_lines.delimited_batches,
    "text": stored_lines.delimited_batches,
    "jsonl": stored_lines.json_batches,
}


def open_stored(path: str | os.PathLike[str]) -> Contents:
    """A small result is read at once, and a large one whenever its rows are asked for."""
    place = Place.of(path)
    with _blaming(place):
        if not place.exists():
            raise InputError(f"{place.name}: no such file or folder")
        schema, record, counted = _inspect(place)
        rows = stored_rows(place, schema, counted.rows if counted else None)
        kept, size, counts = [], 0, RowCounts()
        for batch in rows():
            counts = counts.plus(sum_counts([batch]))
            size += batch.nbytes
            if size <= _KEPT_BYTES:
                kept.append(batch)
            elif counted:
                break
        provenance = _provenance(record)
        facts = {name: value for name, value in record.items() if name not in _NO_FACTS}
        rows = kept.copy if size <= _KEPT_BYTES else rows
        return Contents(schema, rows, counted or counts, lambda: provenance, facts)


def stored_rows(place: Place, schema: pa.Schema, length: int | None) -> Rows:
    """Give the rows that are stored now. Reading them fails if the place has changed by then."""
    form, witness = format_of(place), place
    if form == "folder":  # In format 1, the mark is the manifest.
        witness = place / MANIFEST if (place / MANIFEST).exists() else place / MARK
    return partial(_batches, place, form, schema, length, witness, witness.stamp())


def _batches(
    place: Place, form: str, schema: pa.Schema, length: int | None, witness: Place, stamp: object
) -> Iterator[pa.RecordBatch]:
    with _blaming(place):
        if not witness.exists() or witness.stamp() != stamp:
            raise RunError(f"{place.name} held this result's rows, and has since been changed or removed")
        files: list[tuple[Place, FileChecksum | None]] = [(place, None)]
        if form == "folder":
            files = [(place / name, seal) for name, seal in _complete_manifest(place).parts.items()]
        rows = 0
        for file, seal in files:
            with _blaming(file):
                for batch in filter(len, _file_batches(file, form, schema, seal)):
                    rows += len(batch)
                    yield batch
        if length not in (None, rows):
            raise Damaged(f"it holds {rows:,} rows of the {length:,} that were written")


def _file_batches(
    file: Place, form: str, schema: pa.Schema, seal: FileChecksum | None
) -> Iterator[pa.RecordBatch]:
    if form in _LINE_READERS:
        yield from _LINE_READERS[form](file, schema)
    else:
        with open_parquet(file, seal) as parquet:
            yield from parquet.batches(schema)


@contextlib.contextmanager
def _blaming(place: Place) -> Iterator[None]:
    try:
        with store_faults():
            yield
    except InputError:
        raise
    except Damaged as error:
        raise InputError(
            f"{place.name} is damaged: {error}. Restore it from a copy, or mine again"
        ) from error
    except READ_FAULTS as error:
        cause = printable(str(error))[:300]
        raise InputError(f"cannot read {place.name} as a dpfci result: {cause}") from error


def _inspect(place: Place) -> tuple[pa.Schema, dict[str, Any], RowCounts | None]:
    """Find a stored result's columns, its record if the format has one, and its counts if they still hold."""
    form = format_of(place)
    if form == "html":
        raise InputError(f"{place.name} is a report: to read a table back, write it as .parquet or .csv too")
    if form in _LINE_READERS:
        return stored_lines.schema_in(place, form), {}, None
    manifest = _complete_manifest(place) if form == "folder" else None
    first = place / next(iter(manifest.parts), MANIFEST) if manifest else place
    with _blaming(first), open_parquet(first) as file:
        record, stored = manifest.record if manifest else file.record, file.schema
        untouched = bool(record) and not file.resaved
    if record.get("part"):
        raise InputError(f"{place.name} is only one part of a result: read its folder")
    columns = stored_lines.known_columns(place, stored.names)
    for name in set(columns).intersection(LISTS):
        if not hasattr(lists := stored.field(name).type, "value_type"):
            raise ValueError(f"its {name}s are of type {lists}, not lists")
    counts = RowCounts(*(record.get(name, 0) for name in RowCounts._fields)) if untouched else None
    groups = stored.field("group").type if "group" in columns else None
    return schema_of(columns, lists.value_type, groups), record, counts


def _complete_manifest(place: Place) -> Manifest:
    manifest, sizes = read_manifest(place), place.sizes()
    if manifest is None:
        lacking = MANIFEST if MARK in sizes else f"{MARK} mark"
        raise InputError(
            f"{place.name} has no {lacking}: its run has not finished, or it is not a dpfci result"
        )
    for name, seal in manifest.parts.items():
        if name not in sizes:
            raise InputError(f"{place.name} is incomplete: its part {name!r} is missing")
        if seal and seal.size != sizes[name]:
            raise Damaged(
                f"its part {name!r} has {sizes[name]:,} bytes of the {seal.size:,} that were written"
            )
    return manifest


def _provenance(record: dict[str, Any]) -> Provenance | None:
    if "options" not in record:
        return None
    return Provenance(
        **{
            field.name: record[field.name]
            for field in dataclasses.fields(Provenance)
            if field.name in record or field.default is not None
        }
    )
