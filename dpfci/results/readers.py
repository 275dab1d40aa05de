"""Stored results, read back a batch at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from dpfci.errors import InputError, RunError
from dpfci.options import Options
from dpfci.results import labels
from dpfci.results.batches import VALUE_TYPES, encode, label_type, result_schema, unwrap, value_columns
from dpfci.results.folder import MARK, read_mark
from dpfci.results.places import Place
from dpfci.results.provenance import Provenance, Tally, load_record
from dpfci.results.result import Result
from dpfci.results.table import Rows
from dpfci.results.writers import RECORD_KEY, SEPARATORS
from dpfci.search.protocol import METHODS
from dpfci.version import __version__

_KEPT_BYTES = 128 << 20
_BLOCK_BYTES = 8 << 20


def read_result(path: str | os.PathLike[str]) -> Result:
    """Open a file or folder that dpfci wrote. A large result stays there, and is read when asked."""
    place = Place.of(path)
    with _reading(place):
        if not place.system.exists(place.path):
            raise InputError(f"{place.name}: no such file or folder")
        schema, record = _inspect(place)
        rows = stored_rows(place, schema)
        kept, size, tally = [], 0, Tally()
        for batch in rows():
            tally = tally.plus(_tally(batch))
            size += batch.nbytes
            if size <= _KEPT_BYTES:
                kept.append(batch)
            elif record:
                break
        if record:
            tally = Tally(*(record[name] for name in Tally._fields))
        provenance = partial(_provenance, record)
        return Result(schema, kept.copy if size <= _KEPT_BYTES else rows, tally, provenance)


def stored_rows(place: Place, schema: pa.Schema) -> Rows:
    """Give the rows that are stored now. Reading them fails if the place has changed by then."""
    form = place.form()
    witness = place / MARK if form == "folder" else place
    return partial(_batches, place, form, schema, witness, witness.stamp())


def _batches(
    place: Place, form: str, schema: pa.Schema, witness: Place, stamp: object
) -> Iterator[pa.RecordBatch]:
    if not witness.system.exists(witness.path) or witness.stamp() != stamp:
        raise RunError(f"{place.name} held this result's rows, and has since been changed or removed")
    files = [place / part for part in _complete_mark(place)["parts"]] if form == "folder" else [place]
    read = {"csv": _delimited_batches, "text": _delimited_batches, "jsonl": _json_batches}
    for file in files:
        with _reading(file):
            yield from filter(len, read.get(form, _parquet_batches)(file, schema))


@contextlib.contextmanager
def _reading(place: Place) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = labels.printable(str(error))[:300]
        raise InputError(f"cannot read {place.name} as a dpfci result: {cause}") from error


def _inspect(place: Place) -> tuple[pa.Schema, dict[str, Any]]:
    """Find a stored result's columns, and its record if the format has one."""
    form = place.form()
    if form == "jsonl":
        if not (line := _first_line(place)):
            return result_schema(pa.string(), value_columns(Options())), {}
        row = json.loads(line)
        columns = _checked(place, list(row) if isinstance(row, dict) else [])
        integers = isinstance(row["itemset"], list) and any(isinstance(item, int) for item in row["itemset"])
        return result_schema(pa.int64() if integers else pa.string(), columns), {}
    if form in SEPARATORS:
        columns = _checked(place, [name.strip('"') for name in _first_line(place).split(SEPARATORS[form])])
        with _open_delimited(place) as reader:
            first = next(iter(reader), None)
        integers = first is not None and labels.are_integers(labels.split_words(first["itemset"]).values)
        return result_schema(pa.int64() if integers else pa.string(), columns), {}
    record = _complete_mark(place) if form == "folder" else {}
    with _open_parquet(place / record["parts"][0] if record else place) as file:
        text, stored = (file.metadata.metadata or {}).get(RECORD_KEY), file.schema_arrow
    if text and not record:
        record = load_record(text, place.name)
    if record.get("part"):
        raise InputError(f"{place.name} is only one part of a result: read its folder")
    columns = _checked(place, stored.names)
    if not hasattr(kind := stored.field("itemset").type, "value_type"):
        raise ValueError(f"its itemsets are of type {kind}, not lists")
    return result_schema(label_type(kind.value_type), columns), record


def _checked(place: Place, names: list[str]) -> list[str]:
    """Give the columns that follow `itemset`. In the text formats, their names are the format's version."""
    if "antecedent" in names:
        raise InputError(f"{place.name} holds rules, not itemsets: read it with pandas or pyarrow")
    if not {"itemset", "count", "expected_support"} <= set(names):
        found = labels.show(names)[:200]
        hint = "; save it with commas and decimal points" if ";" in found else ""
        raise InputError(
            f"{place.name} is not a dpfci result: it must start with the columns itemset, count and "
            f"expected_support, and has {found}{hint}"
        )
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{place.name} has the column {name!r} twice: remove one")
        if name != "itemset" and name not in VALUE_TYPES:
            raise InputError(
                f"{place.name} has the column {name!r}, which dpfci {__version__} does not know: if a newer "
                "release wrote it, upgrade dpfci; otherwise remove the column"
            )
    return [name for name in VALUE_TYPES if name in names]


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


def _tally(batch: pa.RecordBatch) -> Tally:
    if "method" not in batch.schema.names:
        return Tally(len(batch))
    codes, words = unwrap(batch["method"].indices), batch["method"].dictionary.to_pylist()
    counts = {word: int((codes == code).sum()) for code, word in enumerate(words)}
    if unknown := counts.keys() - set(METHODS):
        raise ValueError(f"its method {min(unknown)!r} is none of {', '.join(METHODS)}")
    borderline = counts.get("borderline", 0)
    return Tally(len(batch), counts.get("sampled", 0) + borderline, borderline)


def _open(place: Place) -> pa.NativeFile:
    return pa.input_stream(place.system.open(place.path, "rb"), compression="gzip" if place.is_gzip else None)


def _first_line(place: Place) -> str:
    with io.TextIOWrapper(_open(place), "utf-8-sig") as text:
        return next(filter(None, map(str.strip, text)), "")


def _coded(batch: pa.RecordBatch) -> pa.RecordBatch:
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.null_count or (name == "itemset" and column.flatten().null_count):
            raise ValueError(f"a value of its column {name} is missing")
    return encode(batch)


@contextlib.contextmanager
def _open_parquet(place: Place) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with place.system.open(place.path, "rb") as file:
        yield pq.ParquetFile(file, pre_buffer=False)


def _parquet_batches(place: Place, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    with _open_parquet(place) as file:
        for group in range(file.num_row_groups):
            yield from map(_coded, file.read_row_group(group).select(schema.names).cast(schema).to_batches())


def _json_batches(place: Place, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    from pyarrow import json as arrow_json

    parsing = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    with io.BufferedReader(_open(place)) as stream:
        while block := stream.read(_BLOCK_BYTES) + stream.readline():
            if not block.isspace():
                reading = arrow_json.ReadOptions(block_size=len(block) + 1)
                table = arrow_json.read_json(pa.py_buffer(block), reading, parsing)
                yield from map(_coded, table.to_batches())


@contextlib.contextmanager
def _open_delimited(place: Place) -> Iterator[pa.RecordBatchReader]:
    from pyarrow import csv

    with _open(place) as stream:
        yield csv.open_csv(
            stream,
            csv.ReadOptions(block_size=_BLOCK_BYTES, use_threads=False),
            csv.ParseOptions(delimiter=SEPARATORS[place.form()]),
            csv.ConvertOptions(column_types={"itemset": pa.string(), **VALUE_TYPES}, null_values=[]),
        )


def _delimited_batches(place: Place, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    with _open_delimited(place) as reader:
        for batch in reader:
            words = labels.split_words(batch["itemset"])
            items = words.values.dictionary_encode()
            used = labels.from_words(items.dictionary, schema.field("itemset").type.value_type)
            lists = pa.ListArray.from_arrays(
                words.offsets, pa.DictionaryArray.from_arrays(items.indices, used)
            )
            yield encode(batch.select(schema.names[1:])).add_column(0, "itemset", lists)
