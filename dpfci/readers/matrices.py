"""Databases from numpy and scipy.sparse matrices of probabilities, booleans or amounts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers import objects
from dpfci.readers.advice import Choice, Doubt, Loaded, advised
from dpfci.readers.draft import Draft
from dpfci.readers.entries import Entries, by_row, from_flags
from dpfci.readers.probabilities import checked_probabilities
from dpfci.readers.reading import Reading
from dpfci.wording import counted, note, summary

_PLACE = "row {} of the matrix".format


def from_matrix(matrix: Any, reading: Reading, labels: Iterable[Any] | None) -> Loaded:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"a matrix needs two dimensions and numbers or booleans, not {matrix.ndim} and {matrix.dtype}. "
            "For rows of items, use Database.from_rows"
        )
    reading.allow_only("the data is a matrix, not a frame", "layout", "header", "quantity")
    if reading.layout not in (None, "matrix") or not isinstance(reading.quantity, bool | None):
        raise InputError("a matrix has no named columns: to choose a layout or columns, make it a frame")
    names = None if labels is None else objects.distinct_labels(labels, matrix.shape[1])
    return advised(
        lambda reading: objects.finished(_draft(matrix, bool(reading.quantity), names), reading),
        replace(reading, layout="matrix"),
    )


def _summed(matrix: Any) -> Any:
    """In coordinates, with repeated entries added up as scipy defines them. The matrix is untouched."""
    entries = matrix.tocoo()
    if getattr(matrix, "has_canonical_format", True):
        return entries
    summed = entries.tocsr()
    return summed.tocoo() if summed.nnz < entries.nnz else entries


def _draft(matrix: Any, amounts: bool, names: pa.Array | None) -> Draft:
    height, width = matrix.shape
    check_size(height, "transactions")
    check_size(width, "columns")
    if not hasattr(matrix, "tocoo"):
        draft, missing = _from_dense(np.asarray(np.ma.filled(matrix, 0)), amounts, names)
    else:
        draft, missing = _from_sparse(matrix, amounts, names)
    draft.source, draft.clues.score_columns = "the matrix", draft.labels
    draft.reading = summary(
        f"matrix layout, items from {counted(width, 'column')}" + " of amounts" * amounts,
        note(missing, "empty cell", "read as 0"),
    )
    return draft


def _from_dense(matrix: NDArray[Any], amounts: bool, names: pa.Array | None) -> tuple[Draft, int]:
    """And the number of empty cells. Nothing as large as the matrix is made, but for the draft's arrays."""
    empty = np.isnan(matrix) if matrix.dtype.kind == "f" else np.False_
    flags = matrix if matrix.dtype == bool else matrix > 0 if amounts else matrix != 0
    if missing := int(np.count_nonzero(empty)):
        flags &= ~empty
    draft = from_flags(flags, _numbers(matrix.shape[1]) if names is None else names, _PLACE)
    if matrix.dtype != bool and not amounts:
        values = _checked(
            matrix[flags], lambda entry: (arrays.row_of(draft.offsets, entry), draft.items[entry])
        )
        draft.item_probabilities = _chances(values)
        draft.drop(np.flatnonzero(values == 0))
    return draft, missing


def _from_sparse(matrix: Any, amounts: bool, names: pa.Array | None) -> tuple[Draft, int]:
    check_size(matrix.nnz, "items in all transactions")
    (height, width), entries = matrix.shape, _summed(matrix)
    rows, columns, values = entries.row, entries.col, entries.data
    missing = np.isnan(values)
    if missing.any():
        rows, columns, values = rows[~missing], columns[~missing], values[~missing]
    values = values > 0 if amounts else _checked(values, lambda entry: (rows[entry], columns[entry]))
    chances = _chances(values)
    if chances is None and not values.all():
        rows, columns = rows[values != 0], columns[values != 0]

    if names is None and width > max(len(columns), 1 << 20):
        # Memory must follow the entries, so a hashed feature space keeps only the columns in use.
        used, columns = np.unique(columns, return_inverse=True)
        names = arrays.to_arrow(used.astype(np.int64))
    elif names is None:
        names = _numbers(width)
    chances = None if chances is None else np.require(chances, requirements=["C", "W"])
    return by_row([Entries(rows, columns, chances)], height, names, _PLACE), int(missing.sum())


def _numbers(width: int) -> pa.Array:
    return arrays.to_arrow(np.arange(width))


def _chances(values: NDArray[Any]) -> NDArray[np.float64] | None:
    return None if ((values == 1) | (values == 0)).all() else values.astype(np.float64, copy=False)


def _checked(values: NDArray[Any], cell: Callable[[int], tuple[int, int]]) -> NDArray[Any]:
    try:
        return checked_probabilities(
            values, lambda entry: "row {}, column {} of the matrix".format(*cell(entry))
        )
    except InputError as error:
        counts = (values == np.floor(values)).all() or 2 * np.count_nonzero(values > 1) > len(values)
        raise Doubt(
            f"{error}. For rows of items, use Database.from_rows",
            [Choice({"quantity": True}, "the cells are amounts")] * bool(counts),
        ) from None
