"""Between numpy and Arrow through their buffers: pyarrow's own conversions import pandas, which is slow."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_arrow(numbers: NDArray[Any]) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def to_numpy(numbers: pa.Array | pa.ChunkedArray, dtype: Any, missing: float = 0) -> NDArray[Any]:
    """Return a writable copy, cast to `dtype`, with `missing` for each null."""
    numbers = numbers.cast(pa.from_numpy_dtype(dtype))
    if numbers.null_count:
        numbers = numbers.fill_null(to_arrow(np.array([missing], dtype))[0])
    size = np.dtype(dtype).itemsize
    views = [
        np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * size)
        for chunk in getattr(numbers, "chunks", [numbers])
        if len(chunk)
    ]
    return np.concatenate(views) if views else np.empty(0, dtype)


def to_flags(flags: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    """Return Arrow's booleans as numpy's. A null is false."""
    return to_numpy(flags, np.uint8).view(bool)


def strings(offsets: NDArray[np.int32], text: Any) -> pa.Array:
    """Return an array in which string `i` is the bytes `text[offsets[i]:offsets[i + 1]]`."""
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))


def strings_of(words: Iterable[str]) -> pa.Array:
    encoded = [word.encode() for word in words]
    return strings(offsets_of([len(word) for word in encoded]).astype(np.int32), b"".join(encoded))


def offsets_of(lengths: Any) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def row_of(offsets: NDArray[np.int64], entry: int) -> int:
    return int(np.searchsorted(offsets, entry, "right")) - 1


def entries_of(
    offsets: NDArray[Any], rows: NDArray[np.integer]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the places of some rows' entries, and the offsets of those rows among these places."""
    starts = offsets[rows].astype(np.int64)
    lengths = offsets[rows + 1].astype(np.int64) - starts
    own = offsets_of(lengths)
    return np.arange(own[-1]) + np.repeat(starts - own[:-1], lengths), own


def places_by_code(codes: NDArray[np.integer], count: int) -> list[NDArray[np.intp]]:
    """Return for each of `count` codes the ascending places at which it stands."""
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1])


class GrowingArray:
    """This array grows at its end. Spare capacity costs no memory until it is written."""

    def __init__(self, dtype: Any) -> None:
        self._buffer = np.empty(0, dtype)
        self.size = 0

    def more(self, count: int) -> NDArray[Any]:
        """Append `count` elements, and return them to be written."""
        start, self.size = self.size, self.size + count
        if self.size > len(self._buffer):
            old, self._buffer = (
                self._buffer,
                np.empty(self.size + min(16 * self.size, max(self.size, 1 << 26)), self._buffer.dtype),
            )
            self._buffer[:start] = old[:start]
        return self._buffer[start : self.size]

    def add(self, values: NDArray[Any]) -> None:
        self.more(len(values))[:] = values

    @property
    def array(self) -> NDArray[Any]:
        return self._buffer[: self.size]


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a view that cannot be written, nor be made writable again."""
    return np.frombuffer(memoryview(array).toreadonly(), array.dtype)  # type: ignore[arg-type]
