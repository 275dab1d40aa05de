"""An unknown cell gives no item, but does not show that the item is absent. Each row lists such cells.

A row's *marks* are the numbers of its columns that are unknown. Where most cells are, it has the mark
`ALL_BUT` and the numbers of the others, so that memory follows the cells that are filled.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays

ALL_BUT = -1
MARKS_TYPE = pa.large_list(pa.int32())


def knowing_rows(marks: pa.Array | None, rows: int, columns: Iterable[int]) -> Iterator[NDArray[np.bool_]]:
    """Tell for each of some columns which rows know it. A row with no marks knows all."""
    owners = listed = np.empty(0, np.int64)
    if marks is not None and marks.null_count < rows:
        listed = arrays.to_numpy(pc.list_flatten(marks), np.int64)
        owners = np.arange(rows).repeat(arrays.to_numpy(pc.list_value_length(marks), np.int64))
    usual = np.ones(rows, bool)
    usual[owners[listed == ALL_BUT]] = False
    for column in columns:
        known = usual.copy()
        known[owners[listed == column]] ^= True
        yield known
