"""A numpy or scipy.sparse matrix holds probabilities, booleans or amounts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.readers import cells
from dpfci.readers.decode.entries import Coordinates, by_row, from_flags
from dpfci.readers.decode.unknown import marks_of
from dpfci.readers.faults import Fault
from dpfci.readers.rows import MARKS, RawRows
from dpfci.readers.schema import Schema
from dpfci.readers.sources.source import Slice

_CELL = "row {}, column {} of the matrix"
_PROBE = 1000


def decode(matrix: Any, schema: Schema, names: pa.Array | None) -> RawRows:
    part = matrix if isinstance(matrix, Slice) else None
    matrix = part.values if part else matrix
    height, width = matrix.shape
    check_size(height, "transactions")
    check_size(width, "columns")
    sparse = hasattr(matrix, "tocoo")
    rows, unknown = (
        _from_sparse(matrix, schema, names) if sparse else _from_dense(matrix, schema, names, part)
    )
    rows.notes.unknown[None] = unknown
    if not sparse and len(rows.items) + unknown < height * width:
        rows.notes.values.update((None, value) for value in (0, 1))
    return rows


def _unknown(values: NDArray[Any], schema: Schema) -> Any:
    unknown = np.isnan(values) if values.dtype.kind == "f" else np.False_
    if isinstance(marks := schema.dialect.missing, tuple):
        numbers = cells.parse_numbers(arrays.strings_of(marks))
        numbers = numbers.astype(values.dtype) if values.dtype.kind == "f" else numbers
        unknown = unknown | np.isin(values, numbers)
    return unknown


def _from_dense(
    given: Any, schema: Schema, names: pa.Array | None, part: Slice | None
) -> tuple[RawRows, int]:
    """Also count the unknown cells. Nothing as large as the matrix is made, but for the rows' own arrays."""
    matrix, first = np.asarray(np.ma.filled(given, 0)), part.first if part else 0
    unknown = _unknown(matrix, schema)
    flags = matrix if matrix.dtype == bool else matrix > 0 if schema.quantity else matrix != 0
    if count := int(np.count_nonzero(unknown)):
        flags = flags & ~unknown
    rows = from_flags(flags, arrays.to_arrow(np.arange(matrix.shape[1])) if names is None else names)
    if matrix.dtype != bool and not schema.quantity:
        held = matrix.flatten() if len(rows.items) == matrix.size else matrix[flags]
        values = _checked(held, lambda at: (first + arrays.row_of(rows.offsets, at), rows.items[at]))
        rows.chances = _chances(values)
        if values is not held:
            rows.drop(np.flatnonzero(values == 0))
    if part or (count and len(rows.items) + count < matrix.size):  # Another part may spell a 0.
        columns = np.flatnonzero(unknown.any(axis=0)) if count else ()
        known = {int(own): np.flatnonzero(~unknown[:, own]) for own in columns}
        rows.carried[MARKS], rows.notes.incomplete = marks_of(known, *matrix.shape), set(known)
    return rows, count


def _from_sparse(matrix: Any, schema: Schema, names: pa.Array | None) -> tuple[RawRows, int]:
    """Repeated entries are added up, as scipy defines them. The matrix is left as it is."""
    check_size(matrix.nnz, "items in all transactions")
    (height, width), entries = matrix.shape, matrix.tocoo()
    if not getattr(matrix, "has_canonical_format", True) and (summed := entries.tocsr()).nnz < entries.nnz:
        entries = summed.tocoo()
    rows, columns, values = entries.row, entries.col, entries.data
    if (unknown := _unknown(values, schema)).any():
        rows, columns, values = rows[~unknown], columns[~unknown], values[~unknown]
    values = values > 0 if schema.quantity else _checked(values, lambda entry: (rows[entry], columns[entry]))
    chances = _chances(values)
    if chances is None and not values.all():
        rows, columns = rows[values != 0], columns[values != 0]
    if names is None and width > max(len(columns), 1 << 20):
        # Memory must follow the entries, so a hashed feature space keeps only the columns in use.
        used, columns = np.unique(columns, return_inverse=True)
        names = arrays.to_arrow(used.astype(np.int64))
    chances = None if chances is None else np.require(chances, requirements=["C", "W"])
    names = arrays.to_arrow(np.arange(width)) if names is None else names
    return by_row([Coordinates(rows, columns, chances)], height, names), int(unknown.sum())


def _chances(values: NDArray[Any]) -> NDArray[np.float64] | None:
    are_flags = all(((own == 1) | (own == 0)).all() for own in (values[:_PROBE], values))
    return None if are_flags else values.astype(np.float64, copy=False)


def _checked(values: NDArray[Any], cell: Callable[[int], tuple[int, int]]) -> NDArray[Any]:
    try:
        return cells.checked_probabilities(values, lambda at: _CELL.format(*cell(at)))
    except Fault as fault:
        counts = (values == np.floor(values)).all() or 2 * np.count_nonzero(values > 1) > len(values)
        cause = f"{fault.cause}. For rows of items, use Database.from_rows"
        raise Fault(fault.where, cause, "amounts" if counts else "") from None
