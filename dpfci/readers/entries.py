"""A draft from entries in any order, as columns and matrices give them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.jit import kernel
from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.readers.draft import Draft
from dpfci.readers.probabilities import Locator


class Entries(NamedTuple):
    """Row `rows[i]` holds item `first + codes[i]`, unless that code is negative."""

    rows: NDArray[Any]
    codes: NDArray[Any]
    chances: NDArray[np.float64] | None
    first: int = 0


def by_row(pieces: list[Entries], rows: int, labels: pa.Array, place: Locator) -> Draft:
    """Sort entries into their rows, by counting. If any piece has probabilities, the others' are 1."""
    uncertain = any(piece.chances is not None for piece in pieces)
    pieces = [
        Entries(
            np.require(piece.rows, np.int32, ["C", "W"]),
            np.require(piece.codes, np.int32, ["C", "W"]),
            np.empty(0) if piece.chances is None else piece.chances,
            piece.first,
        )
        for piece in pieces
    ]
    lengths = np.zeros(rows, np.int32)
    for piece in pieces:
        _count(piece, lengths)
    offsets = arrays.offsets_of(lengths)
    check_size(offsets[-1], "items in all transactions")
    items, chances = np.empty(offsets[-1], np.int32), np.empty(offsets[-1] * uncertain)
    ends = offsets.astype(np.int32)
    for piece in pieces:
        _scatter(piece, ends, items, chances)
    return Draft(offsets, items, labels, place, item_probabilities=chances if uncertain else None)


@kernel
def _count(piece: Any, lengths: NDArray[np.int32]) -> None:
    for entry in range(len(piece.rows)):
        lengths[np.uint32(piece.rows[entry])] += piece.codes[entry] >= 0


@kernel
def _scatter(
    piece: Any, ends: NDArray[np.int32], items: NDArray[np.int32], chances: NDArray[np.float64]
) -> None:
    for entry in range(len(piece.rows)):
        if piece.codes[entry] >= 0:
            row = np.uint32(piece.rows[entry])
            end = np.uint32(ends[row])
            items[end] = piece.first + piece.codes[entry]
            if len(chances):
                chances[end] = piece.chances[entry] if len(piece.chances) else 1.0
            ends[row] = end + 1
