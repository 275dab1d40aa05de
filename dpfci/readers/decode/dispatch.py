"""Any part of any source is decoded here, by the decoder of its layout."""

from __future__ import annotations

from typing import Any

from dpfci.errors import InputError
from dpfci.readers import cells
from dpfci.readers.decode import baskets, lines, matrices, objects, tables
from dpfci.readers.rows import ID, RECORD, RawRows
from dpfci.readers.schema import Schema


def decode(content: Any, schema: Schema, labels: Any = None) -> RawRows:
    """`labels` names the columns of a matrix."""
    if schema.dialect.form:
        rows = (baskets if schema.dialect.form.name == "basket" else lines).decode(content, schema)
    elif schema.layout == "array":
        rows = matrices.decode(content, schema, labels)
    elif schema.layout in ("rows", "items"):
        rows = (objects.from_rows if schema.layout == "rows" else objects.from_items)(content)
    elif schema.layout == "database":
        rows = content if isinstance(content, RawRows) else objects.from_database(content)
    else:
        rows = tables.decode(content, schema)
    if (respelled := cells.respelled(rows.labels)) is not rows.labels:
        rows.relabel(respelled)
    if schema.alternatives is False:
        rows.carried.pop(RECORD, None)
    elif schema.alternatives is True:
        if ID not in rows.carried:
            raise InputError("the rows have no ids: give `alternatives` one for each row")
        rows.carried[RECORD] = rows.carried[ID]
    rows.part = getattr(content, "part", 0)
    return rows
