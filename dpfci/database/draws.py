"""Joint draws of the same records become versions, each with its share of the draws as its probability."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.hashing import GOLDEN, mix
from dpfci.compiled.jit import kernel
from dpfci.database import arrays
from dpfci.database.packed import Packed, narrowed


def as_versions(
    offsets: NDArray[np.int64], items: NDArray[np.int32], draws: NDArray[np.intp], marks: pa.Array | None
) -> Packed:
    """`draws[record]` are a record's rows. Those that hold the same items become one version."""
    hashes = np.zeros(len(offsets) - 1, np.int64)
    _hash_rows(offsets, items, hashes)
    draws = np.take_along_axis(draws, np.argsort(hashes[draws], axis=1, kind="stable"), axis=1)
    is_new = np.ones(draws.shape, bool)
    is_new[:, 1:] = np.diff(hashes[draws], axis=1) != 0
    firsts = np.flatnonzero(is_new)
    rows = draws.ravel()[firsts]
    entries, own = arrays.entries_of(offsets, rows)
    follows = firsts % draws.shape[1] > 0
    return Packed(
        narrowed(np.diff(own)),
        narrowed(items[entries]),
        weights=np.diff(firsts, append=draws.size) / draws.shape[1],
        follows=follows if follows.any() else None,
        marks=marks and marks.take(arrays.to_arrow(rows)),
    )


@kernel
def _hash_rows(offsets: NDArray[np.int64], items: NDArray[np.int32], hashes: NDArray[np.int64]) -> None:
    """Two rows with different items share their hash with probability 5e-20."""
    for row in range(len(hashes)):
        for entry in range(offsets[row], offsets[row + 1]):
            hashes[row] += mix((items[entry] + 1) * GOLDEN)
