"""CSV, text and JSON Lines results are parsed in blocks of lines. A spreadsheet may have saved them."""

from __future__ import annotations

import functools
import io
import json
import re
from collections.abc import Iterator

import pyarrow as pa

from dpfci.errors import InputError
from dpfci.results import labels
from dpfci.results.batches import encode
from dpfci.results.columns import ITEMSETS, LISTS, VERIFIED, schema_of, subject_of
from dpfci.results.provenance import FORMAT_COLUMN
from dpfci.storage.places import Place
from dpfci.version import __version__

_BLOCK_BYTES = 8 << 20


def schema_in(place: Place, form: str) -> pa.Schema:
    """Tell the columns from the first line, and the labels' type from the first itemset."""
    with _open(place) as stream:
        first = _first_line(stream)
    groups = pa.string()
    if form != "jsonl":
        columns = known_columns(place, _header(first)[0])
        cells = (batch[0][0].as_py() for batch in _cell_batches(place, columns[:2]))
        integers = next(cells, "").startswith("[")
    elif first:
        row = json.loads(first)
        columns = known_columns(place, list(row) if isinstance(row, dict) else [])
        items = row[columns[0]]
        integers = isinstance(items, list) and any(isinstance(item, int) for item in items)
        groups = {bool: pa.bool_(), int: pa.int64()}.get(type(row.get("group")), groups)
    else:
        # An empty file cannot name its columns, so it gets those of every kind.
        columns, integers = [name for name in ITEMSETS.meanings if name not in VERIFIED], False
    return schema_of(columns, pa.int64() if integers else pa.string(), groups)


def known_columns(place: Place, names: list[str]) -> list[str]:
    """Give the table's columns in dpfci's order, without any that a user has added."""
    if FORMAT_COLUMN in names:
        raise InputError(f"{place.name} is in a format that is newer than dpfci {__version__}: upgrade dpfci")
    if (subject := subject_of(names)) is None:
        if "transaction" in names and "itemset" in names:
            raise InputError(f"{place.name} holds features, not itemsets: read it with pandas or pyarrow")
        raise InputError(
            f"{place.name} is not a dpfci result: its first line has {labels.show(names)[:200]} in place of "
            "the columns that dpfci writes, such as itemset, count and expected_support"
        )
    for name in subject.meanings:
        if names.count(name) > 1:
            raise InputError(f"{place.name} has the column {name} twice: remove one")
    return [name for name in subject.meanings if name in names]


def json_batches(place: Place, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    from pyarrow import json as arrow_json

    optional = (subject_of(schema.names) or ITEMSETS).optional
    absent = schema_of((name for name in optional if name not in schema.names), pa.string())
    parsing = arrow_json.ParseOptions(
        explicit_schema=pa.schema([*schema, *absent]), unexpected_field_behavior="ignore"
    )
    with _open(place) as stream:
        for block in _blocks(stream):
            table = arrow_json.read_json(block, arrow_json.ReadOptions(block_size=len(block) + 1), parsing)
            for field in absent:
                if table[field.name].null_count < len(table):
                    raise ValueError(f"a value of its column {field.name} is missing in the first line")
            yield from map(encode, table.select(schema.names).to_batches())


def delimited_batches(place: Place, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for cells in _cell_batches(place, schema.names):
        columns = [_parse(cells, field.name, field.type) for field in schema]
        yield pa.RecordBatch.from_arrays(columns, schema.names)


def _parse(cells: pa.RecordBatch, name: str, kind: pa.DataType) -> pa.Array:
    """Return a coded column."""
    import pyarrow.compute as pc

    if name in LISTS:
        return labels.from_cells(cells[name], kind.value_type)
    if kind == pa.string():
        return labels.from_words(cells[name]).cast(kind).dictionary_encode()
    try:
        values = cells[name].cast(kind)
    except pa.ArrowInvalid as error:
        raise ValueError(f"in its column {name}: {error}") from error
    if pa.types.is_floating(values.type) and not pc.all(pc.is_finite(values)).as_py():
        raise ValueError(f"a value of its column {name} is NaN or infinite")
    return values


def _cell_batches(place: Place, columns: list[str]) -> Iterator[pa.RecordBatch]:
    """Give the trimmed text of these columns, without the rows in which they are all blank."""
    import pyarrow.compute as pc
    from pyarrow import csv

    with _open(place) as stream:
        names, separator = _header(_first_line(stream))
        for block in _blocks(stream):
            table = csv.read_csv(
                block,
                csv.ReadOptions(column_names=names, block_size=len(block) + 1),
                csv.ParseOptions(delimiter=separator),
                csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string()), include_columns=columns),
            )
            for batch in table.to_batches():
                cells = [pc.ascii_trim_whitespace(column) for column in batch.columns]
                if separator == ";":
                    cells = [
                        column if name in (*LISTS, "group") else pc.replace_substring(column, ",", ".")
                        for name, column in zip(columns, cells, strict=True)
                    ]
                filled = functools.reduce(pc.or_, (pc.binary_length(cell).cast(pa.bool_()) for cell in cells))
                if len(rows := pa.RecordBatch.from_arrays(cells, columns).filter(filled)):
                    yield rows


def _header(line: str) -> tuple[list[str], str]:
    separator = max(",\t;", key=line.count)
    return [name.strip('" ').lower() for name in line.split(separator)], separator


def _open(place: Place) -> io.TextIOWrapper:
    file = place.system.open(place.path, "rb")
    return io.TextIOWrapper(pa.input_stream(file, compression="gzip" if place.is_gzip else None), "utf-8-sig")


def _first_line(stream: io.TextIOWrapper) -> str:
    return next(filter(str.strip, stream), "").rstrip("\n")


def _blocks(stream: io.TextIOWrapper) -> Iterator[pa.Buffer]:
    while lines := stream.read(_BLOCK_BYTES) + stream.readline():
        if not lines.isspace():
            # Lines of spaces go. And Arrow gets a copy of its own: a thread that still holds Python's bytes
            # when the interpreter exits aborts the process.
            block = pa.BufferOutputStream()
            block.write(re.sub(r"\n +(?=\n)", "", "\n" + lines).encode())
            yield block.getvalue()
