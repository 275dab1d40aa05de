"""Large data is hashed by a polynomial in its rows' own hashes, so each part is hashed where it lies.

Like a checksum, it tells apart data that differs by accident, and not data that was made to collide.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.hashing import GOLDEN, mix
from dpfci.compiled.jit import kernel
from dpfci.compiled.lanes import as_bits
from dpfci.database.arrays import read_only
from dpfci.database.excerpt import Excerpt
from dpfci.database.lists import Lists

_WORD = 1 << 64


class RowDigest(NamedTuple):
    rows: int
    value: int

    @classmethod
    def of(cls, rows: Excerpt) -> RowDigest:
        follows = np.zeros(len(rows.weights), bool)
        if rows.records is not None:
            follows[1:] = rows.records[1:] == rows.records[:-1]
        return cls(len(follows), _polynomial(rows.lists, read_only(rows.weights), follows) % _WORD)

    @classmethod
    def total(cls, *runs: RowDigest) -> RowDigest:
        """Return the digest of some runs of rows, one after another."""
        value = 0
        for run in runs:
            value = (value * pow(GOLDEN, run.rows, _WORD) + run.value) % _WORD
        return cls(sum(run.rows for run in runs), value)


@kernel
def _polynomial(rows: Lists, weights: NDArray[np.float64], follows: NDArray[np.bool_]) -> int:
    offsets, items, chances = rows
    value = 0
    for row in range(len(weights)):
        own = mix(as_bits(weights[row]) + (GOLDEN if follows[row] else 0))
        for entry in range(offsets[row], offsets[row + 1]):
            chance = chances[entry] if len(chances) else 1.0
            own += mix(as_bits(chance) ^ mix((1 + items[entry]) * GOLDEN))
        value = value * GOLDEN + mix(own)
    return value
