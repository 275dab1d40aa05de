"""Rows are made here from entries in any order, as columns and matrices give them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.jit import kernel
from dpfci.compiled.words import lowest_bit
from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.readers.rows import RawRows

_CELLS_AT_ONCE, _FEWEST_ROWS = 1 << 20, 1024


class Coordinates(NamedTuple):
    """Row `rows[i]` holds item `first + codes[i]`, unless that code is negative."""

    rows: Any
    codes: Any
    chances: NDArray[np.float64] | None
    first: int = 0


def by_row(pieces: list[Coordinates], rows: int, labels: pa.Array) -> RawRows:
    """Sort entries into their rows, by counting. If any piece has probabilities, the others' are 1."""
    uncertain = any(piece.chances is not None for piece in pieces)
    pieces = [
        Coordinates(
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
    items, chances = np.empty(offsets[-1], np.int32), np.empty(offsets[-1] if uncertain else 0)
    ends = offsets.astype(np.int32)
    for piece in pieces:
        _scatter(piece, ends, items, chances)
    return RawRows(offsets, items, labels, chances if uncertain else None)


def from_flags(flags: NDArray[np.bool_], labels: pa.Array) -> RawRows:
    """List the cells that are set in a matrix, by way of bits, so that the work follows those cells."""
    height, width = flags.shape
    check_size(entries := int(np.count_nonzero(flags)), "items in all transactions")
    offsets, items = np.zeros(height + 1, np.int64), np.empty(entries, np.int32)
    step = max(_CELLS_AT_ONCE // max(width, 1), _FEWEST_ROWS)
    for start in range(0, height, step):
        some = flags[start : start + step]
        bits = np.zeros((len(some), -(-width // 64) * 8), np.uint8)
        bits[:, : -(-width // 8)] = _packed(some)
        _list_bits(bits.view(np.int64), offsets[start:], items)
    return RawRows(offsets, items, labels)


def _packed(flags: NDArray[np.bool_]) -> NDArray[np.uint8]:
    if abs(flags.strides[1]) <= abs(flags.strides[0]):
        return np.packbits(flags, axis=1, bitorder="little")
    # Across its order in memory, `packbits` is some ten times slower than this.
    planes = np.zeros((-(-flags.shape[1] // 8), len(flags)), np.uint8)
    for bit in range(8):
        columns = flags.T[bit::8].view(np.uint8)
        planes[: len(columns)] |= (columns != 0).view(np.uint8) * np.uint8(1 << bit)
    return planes.T


@kernel
def _list_bits(bits: NDArray[np.int64], offsets: NDArray[np.int64], items: NDArray[np.int32]) -> None:
    end = offsets[0]
    for row in range(len(bits)):
        for place in range(bits.shape[1]):
            word = bits[row, place]
            while word:
                items[np.uint64(end)] = 64 * place + lowest_bit(word)
                word &= word - 1
                end += 1
        offsets[row + 1] = end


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
