"""Lists of numbers with probabilities, end to end: a database by row, or transposed, by item."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.jit import kernel


class Lists(NamedTuple):
    """List `i` is the entries `offsets[i]:offsets[i + 1]`. With no `chances`, all of them are 1."""

    offsets: NDArray[np.int64]
    numbers: NDArray[np.int32]
    chances: NDArray[np.float64]

    @classmethod
    def sized(cls, offsets: NDArray[np.int64], with_chances: bool = True) -> Lists:
        return cls(offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1] if with_chances else 0))


@kernel
def add_totals(
    rows: Lists, row_chances: NDArray[np.float64], counts: NDArray[np.int64], means: NDArray[np.float64]
) -> None:
    """Add up each item's count and expected support."""
    for row in range(len(row_chances)):
        chance = row_chances[row]
        if chance > 0:
            for entry in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + 1])):
                item = np.uint32(rows.numbers[entry])
                counts[item] += 1
                means[item] += chance * rows.chances[entry] if len(rows.chances) else chance


@kernel
def count_records(
    rows: Lists,
    row_chances: NDArray[np.float64],
    records: NDArray[np.int32],
    counts: NDArray[np.int64],
    last_records: NDArray[np.int32],
) -> None:
    """Count the records that may hold each item. `last_records` starts as -1 for each."""
    for row in range(len(row_chances)):
        if row_chances[row] > 0:
            for entry in range(rows.offsets[row], rows.offsets[row + 1]):
                counts[rows.numbers[entry]] += last_records[rows.numbers[entry]] != records[row]
                last_records[rows.numbers[entry]] = records[row]


@kernel
def transpose(rows: Lists, row_chances: NDArray[np.float64], holders: Lists, ends: NDArray[np.int64]) -> None:
    """Fill each item's list with its rows, as far as it has space. `ends` starts as the lists' offsets."""
    for row in range(len(row_chances)):
        if row_chances[row] > 0:
            for entry in range(rows.offsets[row], rows.offsets[row + 1]):
                item = rows.numbers[entry]
                if ends[item] < holders.offsets[item + 1]:
                    holders.numbers[ends[item]] = row
                    if len(rows.chances):
                        holders.chances[ends[item]] = rows.chances[entry]
                    ends[item] += 1


@kernel
def first_repeat(offsets: NDArray[np.int64], numbers: NDArray[np.int32], last_rows: NDArray[np.int32]) -> int:
    """Return the first entry that repeats a number in its list, or -1. `last_rows` starts as all -1."""
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            if last_rows[numbers[entry]] == row:
                return entry
            last_rows[numbers[entry]] = row
    return -1
