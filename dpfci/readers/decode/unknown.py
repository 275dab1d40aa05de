"""Each row gets the marks of its unknown cells here. Columns are numbered as the schema lists them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.unknown import ALL_BUT
from dpfci.readers.decode.entries import Coordinates, by_row
from dpfci.readers.rows import Notes
from dpfci.readers.schema import AMOUNTS, SCORES, Schema
from dpfci.wording import canonical


def marks_of(known: Mapping[int, NDArray[Any]], rows: int, columns: int) -> pa.Array:
    """`known` gives, for each column that has unknown cells, the distinct rows in which it is known."""
    if not known:
        return pa.nulls(rows)
    every_row = np.arange(rows, dtype=np.int32)
    if 2 * sum(rows - len(own) for own in known.values()) > rows * columns:
        listed = [
            (ALL_BUT, every_row),
            *((column, known.get(column, every_row)) for column in range(columns)),
        ]
    else:
        listed = [(column, np.delete(every_row, own)) for column, own in known.items()]
    zeros = np.zeros(rows, np.int32)
    marks = by_row(
        [Coordinates(own, zeros[: len(own)], None, mark) for mark, own in listed], rows, pa.nulls(0)
    )
    return pa.LargeListArray.from_arrays(arrays.to_arrow(marks.offsets), arrays.to_arrow(marks.items))


def varied(notes: Notes, schema: Schema) -> set[Any]:
    """Return the columns whose empty cells are unknown. Beside a single value, they mean absence."""
    values = Counter(column for column, _ in notes.values)
    return set() if schema.dialect.missing is False else {name for name in values if values[name] > 1}


def columns_of(labels: pa.Array, notes: Notes, schema: Schema) -> dict[Any, int]:
    """Return the column of each label whose column has unknown cells. An array's labels are in order."""
    if not (notes.incomplete and (names := varied(notes, schema))):
        return {}
    if schema.layout == "array":
        return {labels[column].as_py(): column for column in notes.incomplete}
    columns = [(own.name, own.kind in (SCORES, AMOUNTS)) for own in schema.columns]
    # A column's items are its name, or start with its name and an equals sign.
    starts: dict[str, int | None] = {}
    for column, (name, is_item) in enumerate(columns + [(name, False) for name in schema.context]):
        key = None if is_item and schema.layout == "matrix" else name
        has_unknown = column in notes.incomplete and key in names
        starts[canonical(str(name)) + ("" if is_item else "=")] = column if has_unknown else None

    def column_of(text: str) -> int | None:
        cuts = (text[: end + 1] for end in reversed(range(len(text))) if text[end] == "=")
        return next((starts[own] for own in (text, *cuts) if own in starts), None)

    return {own: found for own in labels.to_pylist() if (found := column_of(str(own))) is not None}
