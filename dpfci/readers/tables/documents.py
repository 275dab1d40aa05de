"""JSON and JSON Lines: records, lists of items, and the objects in which COCO and pandas wrap them."""

from __future__ import annotations

import functools
import itertools
import json
import re
from typing import Any

import pyarrow as pa

from dpfci.errors import InputError
from dpfci.readers.files import InputFile, blaming, suffix
from dpfci.readers.reading import USUAL, Reading, plain
from dpfci.readers.tables.frames import converted
from dpfci.readers.tables.sheet import Column, Sheet, columns_of

_TWO_LINES = re.compile(rb"\s*+[\[{].*+(?<=[\]}])\n\s*+[\[{]")


def read_json(part: InputFile, reading: Reading) -> Sheet:
    text, name = part.document(), part.name
    lines = reading.format == "jsonl" if reading.settled else has_lines(text, name)
    if lines and re.match(rb"\s*+\{", text) and _has_short_lines(text):
        table = _read_records(text, name, not reading.partial)
        columns, rows = columns_of(table), len(table)
    else:
        # Each line's value follows its own newline, so that a fault keeps its line.
        text = b"[%s]" % re.sub(rb"\n(?=\s*\S)(?<!\n\n)", b",\n", text) if lines else text
        try:
            columns, rows = _columns(json.loads(text), name)
        except json.JSONDecodeError as error:
            raise InputError(f"{name} line {error.lineno}: this is not JSON: {error.msg}") from None
        except RecursionError:
            raise InputError(f"{name} is nested too deeply to be a table") from None
    if reading.settled:  # A key may be in none of these records.
        columns = columns if rows else []
        absent = set(reading.settled.columns).difference(column.name for column in columns)
        columns += [_column(name, [None] * rows) for name in reading.settled.columns if name in absent]
    index = [column for column in columns if column.name == ""]
    notes = ["JSON Lines" if lines else "JSON"]
    return Sheet(
        name,
        columns,
        rows,
        lambda row: f"{name} record {row + 1}",
        index,
        notes,
        {"format": "jsonl" if lines else "json"},
    )


def has_lines(text: bytes, name: str) -> bool:
    """Whether it is JSON Lines, judging by its start."""
    called_so = suffix(name) in (".jsonl", ".ndjson") and not re.match(rb"\s*+\[\s*+[\[{]", text)
    return called_so or bool(_TWO_LINES.match(text))


def _has_short_lines(text: bytes) -> bool:
    """pyarrow takes no record longer than a megabyte."""
    step = 1 << 18
    return all(text.find(b"\n", start, start + step) >= 0 for start in range(0, len(text) - step, step))


def _read_records(text: bytes, name: str, threads: bool) -> pa.Table:
    import pyarrow.json

    def read(fields: list[pa.Field]) -> pa.Table:
        options = pyarrow.json.ParseOptions(explicit_schema=pa.schema(fields))
        return pyarrow.json.read_json(pa.BufferReader(text), pyarrow.json.ReadOptions(threads), options)

    with blaming(name):
        table = read([])
        # pyarrow takes a string that looks like a date for one, and would respell it.
        dated = [
            field.with_type(pa.list_(pa.string()) if pa.types.is_list(field.type) else pa.string())
            for field in table.schema
            if pa.types.is_timestamp(getattr(field.type, "value_type", field.type))
        ]
        table = read(dated).select(table.column_names) if dated else table
        table.validate()
    return table


def _column(name: str, cells: list[Any]) -> Column:
    return Column(name, functools.partial(converted, name, cells))


def _field(name: str, records: list[dict[str, Any]]) -> Column:
    return Column(name, lambda: converted(name, [record.get(name) for record in records]))


def _keys(records: list[dict[str, Any]]) -> list[str]:
    """In the order in which they first appear. Mostly the first record has them all."""
    if set().union(*records) <= records[0].keys():
        return list(records[0])
    return list(dict.fromkeys(itertools.chain.from_iterable(records)))


def _columns(document: Any, name: str) -> tuple[list[Column], int]:
    if isinstance(document, dict):
        return _unwrapped(document, name)
    kinds = set(map(type, document)) if isinstance(document, list) else {type(document)}
    if kinds <= {list}:
        return [_column("items", document)], len(document)
    if kinds == {dict}:
        return [_field(key, document) for key in _keys(document)], len(document)
    raise _no_table(name)


def _unwrapped(document: dict[str, Any], name: str) -> tuple[list[Column], int]:
    values, keys = list(document.values()), list(document)
    tables = [
        key
        for key in keys
        if isinstance(document[key], list) and set(map(type, document[key][:1])) & {dict, list}
    ]
    if {"columns", "data"} <= set(keys) and all(isinstance(value, list) for value in values):
        if any(not isinstance(row, list) or len(row) != len(document["columns"]) for row in document["data"]):
            raise _no_table(name)
        return _columns(
            [dict(zip(map(str, document["columns"]), row, strict=True)) for row in document["data"]], name
        )
    if "annotations" in tables:
        return _columns(document["annotations"], name)
    if values and all(isinstance(value, list) for value in values):
        if len(set(map(len, values))) == 1 and len(keys) > 1 and not USUAL.isdisjoint(map(plain, keys)):
            return list(map(_column, keys, values)), len(values[0])
        if not tables and (len(set(map(len, values))) > 1 or all(re.search("[0-9]", key) for key in keys)):
            return [_column("id", keys), _column("items", values)], len(keys)
    if len(tables) == 1:
        return _columns(document[tables[0]], name)
    if values and all(isinstance(value, dict) for value in values):
        inner = _keys(values)
        by_row, by_column = (all(re.search("[0-9]", key) for key in names) for names in (keys, inner))
        if by_row and not by_column:
            return [_column("", keys), *_columns(values, name)[0]], len(keys)
        if by_column and not by_row:
            cells = ([value.get(row) for row in inner] for value in values)
            return [_column("", inner), *map(_column, keys, cells)], len(inner)
    elif not tables and not USUAL.isdisjoint(map(plain, keys)):
        return _columns([document], name)
    raise _no_table(name)


def _no_table(name: str) -> InputError:
    return InputError(
        f"{name}: nothing tells which parts of this JSON are the rows. Save it as a list of records, like "
        '[{"id": 1, "items": ["a", "b"]}], or of lists of items'
    )
