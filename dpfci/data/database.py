"""The uncertain transactions, stored by row as integer codes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Database:
    """Row `r` holds `items[offsets[r]:offsets[r + 1]]`: distinct codes, in any order.

    Code `c` stands for `labels[c]`, and the labels are sorted, so sorted codes give sorted labels.
    Every array is contiguous.
    """

    offsets: NDArray[np.int64]
    items: NDArray[np.int32]
    labels: pa.Array
    row_probabilities: NDArray[np.float64]
    """One for each row, in [0, 1]. All 1 for certain data and for item probabilities."""
    item_probabilities: NDArray[np.float64] | None = None
    """One for each entry of `items`, in (0, 1], or None."""

    def __len__(self) -> int:
        return len(self.offsets) - 1
