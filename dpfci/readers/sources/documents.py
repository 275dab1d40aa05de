"""JSON and JSON Lines hold records or lists of items, perhaps in the objects that COCO and pandas write."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from dpfci.collector import collector_paused
from dpfci.errors import InputError
from dpfci.readers.columns import Column, SparseColumn, column_of
from dpfci.readers.faults import Fault
from dpfci.readers.names import USUAL, plain
from dpfci.readers.schema import Dialect
from dpfci.readers.sources.files import BLOCK, Chunk
from dpfci.readers.sources.frames import arrow_table
from dpfci.readers.table import Table

_LINE = re.compile(rb"(?m)^[^\S\n]*+\S.*")
_FIRST_LINES = 500


def has_lines(text: bytes, named: bool) -> bool:
    """Tell from its start whether a text is JSON Lines, as it may be `named`."""
    named = named and not re.match(rb"\s*+\[\s*+[\[{]", text)
    return named or bool(re.match(rb"\s*+[\[{].*+(?<=[\]}])[ \t]*\n\s*+[\[{]", text))


def _loaded(text: bytes, chunk: Chunk, line: Callable[[int], int]) -> Any:
    try:
        with collector_paused():
            return json.loads(text)
    except json.JSONDecodeError as error:
        raise Fault(chunk.line(line(error.lineno - 1)), f"this is not JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(
            f"{chunk.file.name} is nested too deeply, or has a number too long to read"
        ) from None


def read_document(chunk: Chunk, dialect: Dialect, threads: bool) -> Table:
    name, text = chunk.file.name, chunk.whole(dialect, math.inf)
    document = _loaded(text, chunk, int) if text.strip() else []
    return _table(name, *_columns(document, name), lambda row: f"{name} record {row + 1}")


def read_lines(chunk: Chunk, dialect: Dialect, threads: bool) -> Table:
    name, text = chunk.file.name, chunk.whole(dialect, math.inf)

    def line_of(row: int) -> int:
        return text.count(b"\n", 0, next(itertools.islice(_LINE.finditer(text), row, None)).start())

    def values(count: int | None) -> list[Any]:
        lines = [match[0] for match in itertools.islice(_LINE.finditer(text), count)]
        with contextlib.suppress(ValueError, RecursionError), collector_paused():
            if len(found := json.loads(b"[%s]" % b",".join(lines))) == len(lines):
                return list(found)
        return [_loaded(line, chunk, lambda _, row=row: line_of(row)) for row, line in enumerate(lines)]  # type: ignore[misc]

    first = values(_FIRST_LINES)
    if len(first) == _FIRST_LINES and (cells := _like_the_first(text, first, threads)) is not None:
        table = arrow_table(name, cells, lambda row: chunk.line(line_of(row)))
        table.open, table.width = True, len(first[0])
        return table
    return _table(name, *_columns(values(None), name), lambda row: chunk.line(line_of(row)))


def _like_the_first(text: bytes, first: list[Any], threads: bool) -> pa.Table | None:
    """Read with Arrow, which is much faster, if all records have the keys and the types of the first ones."""
    import pyarrow.json

    if set(map(type, first)) != {dict} or 4 * sum(map(len, first)) < len(first) * len(set().union(*first)):
        return None
    try:
        types = pyarrow.json.ParseOptions(
            explicit_schema=pa.schema(pa.array(first).type), unexpected_field_behavior="error"
        )
        cells = pyarrow.json.read_json(
            pa.BufferReader(text), pyarrow.json.ReadOptions(use_threads=threads, block_size=BLOCK), types
        )
        cells.validate()
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None
    return cells


def _table(name: str, columns: list[Column], rows: int, place: Callable[[int], str]) -> Table:
    for column in columns:
        column.is_index = column.name == ""
    table = Table(name, columns, rows, place)
    table.open, table.width = True, sum(column.rows is None or column.rows[0] == 0 for column in columns)
    return table


def _column(name: str, cells: list[Any]) -> Column:
    return column_of(name, lambda: cells)


def _fields(records: list[dict[str, Any]]) -> list[Column]:
    """Return a column for each key, in time and memory that follow the entries."""
    keys = records[0].keys()
    if set(map(len, records)) == {len(keys)} and set().union(*records) <= keys:
        return [column_of(key, lambda key=key: [record[key] for record in records]) for key in keys]  # type: ignore[misc]
    rows, cells = defaultdict(list), defaultdict(list)
    for row, record in enumerate(records):
        for key, cell in record.items():
            rows[key].append(row)
            cells[key].append(cell)
    return [SparseColumn(_column(key, cells[key]), np.array(rows[key]), len(records)) for key in rows]


def _columns(document: Any, name: str) -> tuple[list[Column], int]:
    """Return the columns of the table that a document holds, and its number of rows."""
    if isinstance(document, dict):
        return _unwrapped(document, name)
    kinds = set(map(type, document)) if isinstance(document, list) else {type(document)}
    if kinds <= {list}:
        return [_column("items", document)], len(document)
    if kinds == {dict}:
        return _fields(document), len(document)
    raise _no_table(name)


def _unwrapped(document: dict[str, Any], name: str) -> tuple[list[Column], int]:
    values, keys = list(document.values()), list(document)
    tables = [
        key for key, own in document.items() if isinstance(own, list) and {*map(type, own[:1])} & {dict, list}
    ]
    all_lists = bool(values) and all(isinstance(value, list) for value in values)
    if {"columns", "data"} <= set(keys) and all_lists:
        names, rows = list(map(str, document["columns"])), document["data"]
        if any(not isinstance(row, list) or len(row) != len(names) for row in rows):
            raise _no_table(name)
        return _columns([dict(zip(names, row, strict=True)) for row in rows], name)
    if "annotations" in tables:
        return _columns(_annotations(document, name), name)
    are_columns = all_lists and len(set(map(len, values))) == 1 and len(keys) > 1
    if are_columns and USUAL.intersection(map(plain, keys)):
        return list(map(_column, keys, values)), len(values[0])
    if all_lists and not tables and (len(set(map(len, values))) > 1 or _are_ids(keys)):
        return [_column("id", keys), _column("items", values)], len(keys)
    if len(tables) == 1:
        return _columns(document[tables[0]], name)
    if values and all(isinstance(value, dict) for value in values):
        inner = list(dict.fromkeys(itertools.chain.from_iterable(values)))
        if _are_ids(keys) and not _are_ids(inner):
            return [_column("", keys), *_fields(values)], len(keys)
        if _are_ids(inner) and not _are_ids(keys):
            records: dict[str, dict[str, Any]] = {row: {"": row} for row in inner}
            for key, column in document.items():
                for row, cell in column.items():
                    records[row][key] = cell
            return _fields(list(records.values())), len(inner)
    elif not tables and USUAL.intersection(map(plain, keys)):
        return _columns([document], name)
    raise _no_table(name)


def _are_ids(keys: list[str]) -> bool:
    return all(re.search("[0-9]", key) for key in keys)


def _annotations(document: dict[str, Any], name: str) -> list[Any]:
    """Return COCO's annotations with their categories' names, and an empty one for an image with none."""
    try:
        names = {each["id"]: each.get("name") for each in document.get("categories", ())}
        names = names if len(set(names.values()) - {None}) == len(names) else {}
        found = [
            each | {"category_id": names[each["category_id"]]} if each.get("category_id") in names else each
            for each in document["annotations"]
        ]
        seen = {each.get("image_id") for each in found}
        images = (each["id"] for each in document.get("images", ()))
        return found + [{"image_id": image} for image in images if image not in seen]
    except (KeyError, TypeError, AttributeError):
        raise _no_table(name) from None


def _no_table(name: str) -> InputError:
    return InputError(
        f"{name}: nothing tells which parts of this JSON are the rows. Save it as a list of records, like "
        '[{"id": 1, "items": ["a", "b"]}], or of lists of items'
    )
