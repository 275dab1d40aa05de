"""Databases from numpy and scipy.sparse matrices of probabilities, booleans or amounts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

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

_WIDEST = 1 << 20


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
    place, missing = "row {} of the matrix".format, 0
    if type(matrix) is np.ndarray and matrix.dtype == bool and width <= _WIDEST:
        names = arrays.to_arrow(np.arange(width)) if names is None else names
        draft = from_flags(matrix, names, place)
    else:
        entries, missing = _entries(matrix, amounts)
        if names is None and width > max(len(entries.codes), _WIDEST):
            # Memory must follow the entries, so a hashed feature space keeps only the columns in use.
            used, columns = np.unique(entries.codes, return_inverse=True)
            entries, names = entries._replace(codes=columns), arrays.to_arrow(used.astype(np.int64))
        elif names is None:
            names = arrays.to_arrow(np.arange(width))
        draft = by_row([entries], height, names, place)
    draft.source, draft.clues.score_columns = "the matrix", names
    draft.reading = summary(
        f"matrix layout, items from {counted(width, 'column')}" + " of amounts" * amounts,
        note(missing, "empty cell", "read as 0"),
    )
    return draft


def _entries(matrix: Any, amounts: bool) -> tuple[Entries, int]:
    """And the number of empty cells."""
    width = matrix.shape[1]
    if hasattr(matrix, "tocoo"):
        check_size(matrix.nnz, "items in all transactions")
        entries = _summed(matrix)
        rows, columns, values = entries.row, entries.col, entries.data
    else:
        dense = np.asarray(np.ma.filled(matrix, 0))
        places = np.flatnonzero(dense if dense.dtype == bool else dense != 0)
        rows = places // max(width, 1)
        columns, values = places - rows * width, dense.take(places)
    missing = np.isnan(values)
    if missing.any():
        rows, columns, values = rows[~missing], columns[~missing], values[~missing]
    if amounts:
        values = values > 0
    try:
        values = checked_probabilities(
            values, lambda entry: f"row {rows[entry]}, column {columns[entry]} of the matrix"
        )
    except InputError as error:
        counts = (values == np.floor(values)).all() or 2 * np.count_nonzero(values > 1) > len(values)
        raise Doubt(
            f"{error}. For rows of items, use Database.from_rows",
            [Choice({"quantity": True}, "the cells are amounts")] * bool(counts),
        ) from None
    chances = None if ((values == 1) | (values == 0)).all() else values.astype(np.float64)
    if chances is None and not values.all():
        rows, columns = rows[values != 0], columns[values != 0]
    return Entries(rows, columns, chances), int(missing.sum())
