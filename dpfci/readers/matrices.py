"""Databases from numpy and scipy.sparse matrices of probabilities or booleans, with one column to an item."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers import objects
from dpfci.readers.draft import Draft, Entries, by_row
from dpfci.readers.probabilities import check_probabilities
from dpfci.readers.reading import Reading
from dpfci.wording import counted, note, summary


def from_matrix(matrix: Any, reading: Reading, labels: Iterable[Any] | None) -> Draft:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"a matrix needs two dimensions and numbers or booleans, not {matrix.ndim} and {matrix.dtype}. "
            "For rows of items, use Database.from_rows"
        )
    if (
        reading.layout not in (None, "matrix")
        or reading.ignore
        or (reading.transaction, reading.item) != (None, None)
    ):
        raise InputError("a matrix has no named columns: to choose a layout or columns, make it a frame")
    height, width = matrix.shape
    check_size(height, "transactions")
    check_size(width, "columns")
    if hasattr(matrix, "tocoo"):
        check_size(matrix.nnz, "items in all transactions")
        entries = matrix.tocoo()
        rows, columns, values = entries.row, entries.col, entries.data
    else:
        dense = np.asarray(np.ma.filled(matrix, 0))
        places = np.flatnonzero(dense if dense.dtype == bool else dense != 0)
        rows = places // max(width, 1)
        columns, values = places - rows * width, dense.take(places)
    missing = np.isnan(values)
    if missing.any():
        rows, columns, values = rows[~missing], columns[~missing], values[~missing]
    check_probabilities(
        values,
        lambda entry: f"row {rows[entry]}, column {columns[entry]} of the matrix",
        ". For counts, pass matrix > 0; for rows of items, use Database.from_rows",
    )
    chances = None if ((values == 1) | (values == 0)).all() else values.astype(np.float64)
    if chances is None and not values.all():
        rows, columns = rows[values != 0], columns[values != 0]

    if labels is not None:
        names = objects.distinct_labels(labels, width)
    elif width > max(len(columns), 1 << 20):
        # Memory must follow the entries, so a hashed feature space keeps only the columns in use.
        used, columns = np.unique(columns, return_inverse=True)
        names = arrays.to_arrow(used.astype(np.int64))
    else:
        names = arrays.to_arrow(np.arange(width))
    draft = by_row([Entries(rows, columns, chances)], height, names, lambda row: f"row {row} of the matrix")
    draft.reading = summary(
        f"matrix layout, items from {counted(width, 'column')}",
        note(missing.sum(), "empty cell", "read as 0"),
    )
    given = [values for values in (reading.probability, reading.row_probability) if values is not None]
    if given and (chances is not None or len(given) > 1):
        raise InputError("data has probabilities on its rows or on its items, not both: give them once")
    if given:
        draft.row_probabilities = objects.row_probabilities(given[0], height)
    return draft
