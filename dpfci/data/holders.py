"""Which rows hold given itemsets, and with what probability."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.data import arrays
from dpfci.data.database import Database
from dpfci.jit import kernel


class Lists(NamedTuple):
    """List `i` is the entries `offsets[i]:offsets[i + 1]`, each a number with a probability."""

    offsets: NDArray[np.int64]
    numbers: NDArray[np.int32]
    chances: NDArray[np.float64]

    @classmethod
    def sized(cls, offsets: NDArray[np.int64]) -> Lists:
        return cls(offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1]))


def holding(database: Database, codes: tuple[int, ...]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    rows, chances = np.arange(len(database)), database.row_probabilities
    columns = item_columns(database, np.array(codes, np.int64))
    for code in sorted(set(codes)):
        column = slice(*columns.offsets[code : code + 2])
        rows, left, right = np.intersect1d(
            rows, columns.numbers[column], assume_unique=True, return_indices=True
        )
        chances = chances[left] * columns.chances[column][right]
    return rows[chances > 0], chances[chances > 0]


def entries_of(database: Database, rows: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The places in `database.items` of some rows' entries, and for each the place of its row in `rows`."""
    starts, lengths = database.offsets[rows], np.diff(database.offsets)[rows]
    owners = np.repeat(np.arange(len(rows)), lengths)
    return np.arange(len(owners)) + (starts - np.cumsum(lengths) + lengths)[owners], owners


def item_columns(database: Database, wanted: NDArray[np.integer]) -> Lists:
    """For each wanted item, its ascending rows and its own probability in each. Other items have none."""
    counts = np.zeros(len(database.labels), np.int64)
    counts[wanted] = database.item_counts[wanted]
    columns = Lists.sized(arrays.offsets_of(counts))
    chances = np.empty(0) if database.item_probabilities is None else database.item_probabilities
    rows = Lists(database.offsets, database.items, chances)
    _transpose(rows, database.row_probabilities, columns, columns.offsets.copy())
    return columns


def item_totals(database: Database) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each item's count and expected support."""
    counts, sums = np.zeros(len(database.labels), np.int64), np.zeros(len(database.labels))
    chances = np.empty(0) if database.item_probabilities is None else database.item_probabilities
    _add_totals(Lists(database.offsets, database.items, chances), database.row_probabilities, counts, sums)
    return counts, sums


@kernel
def _add_totals(
    rows: Lists, row_chances: NDArray[np.float64], counts: NDArray[np.int64], sums: NDArray[np.float64]
) -> None:
    for row in range(len(row_chances)):
        chance = row_chances[row]
        if chance > 0:
            for entry in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + 1])):
                item = np.uint32(rows.numbers[entry])
                counts[item] += 1
                sums[item] += chance * rows.chances[entry] if len(rows.chances) else chance


@kernel
def _transpose(
    rows: Lists, row_chances: NDArray[np.float64], columns: Lists, ends: NDArray[np.int64]
) -> None:
    for row in range(len(row_chances)):
        if row_chances[row] > 0:
            for entry in range(rows.offsets[row], rows.offsets[row + 1]):
                item = rows.numbers[entry]
                if ends[item] < columns.offsets[item + 1]:
                    columns.numbers[ends[item]] = row
                    columns.chances[ends[item]] = rows.chances[entry] if len(rows.chances) else 1.0
                    ends[item] += 1
