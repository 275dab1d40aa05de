"""A faster `take` for strings. Arrow's own calls `memcpy` for each string, though most fit in one word."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.jit import kernel
from dpfci.database import arrays

_WORD = 8


def take_strings(labels: pa.StringArray, codes: NDArray[np.int32]) -> pa.Array:
    """Return `labels.take(codes)`, for labels without nulls."""
    _, bounds, letters = labels.buffers()
    starts = np.frombuffer(bounds, np.int32, len(labels) + 1, 4 * labels.offset).copy()
    room = int(np.diff(starts).max()) * len(codes) + _WORD
    if room >> 31 or codes.view(np.uint32).max() >= len(labels):
        return labels.take(arrays.to_arrow(codes))
    source = np.concatenate([np.frombuffer(letters, np.uint8), np.zeros(_WORD, np.uint8)])
    # Arrow's pool keeps the pages that it has touched, and fresh ones cost more than filling them does.
    offsets, text = pa.allocate_buffer(4 * len(codes) + 4), pa.allocate_buffer(room, resizable=True)
    ends, written = np.frombuffer(offsets, np.int32), np.frombuffer(text, np.uint8)
    size = _copy_strings(arrays.read_only(codes), starts, _words_at(source), ends, _words_at(written))
    del written
    text.resize(size, shrink_to_fit=2 * size < room)
    return pa.StringArray.from_buffers(len(codes), offsets, text)


def _words_at(text: NDArray[np.uint8]) -> NDArray[np.int64]:
    """View the text as overlapping words: the eight bytes from each position on."""
    return np.ndarray(len(text) - _WORD + 1, np.int64, text, strides=(1,))


@kernel
def _copy_strings(
    codes: NDArray[np.int32],
    starts: NDArray[np.int32],
    source: NDArray[np.int64],
    offsets: NDArray[np.int32],
    text: NDArray[np.int64],
) -> int:
    offsets[0] = end = 0
    for entry in range(len(codes)):
        code = np.uint32(codes[entry])
        start = starts[code]
        length, done = starts[np.uint64(code + 1)] - start, _WORD
        text[np.uint64(end)] = source[np.uint64(start)]
        while done < length:
            text[np.uint64(end + done)] = source[np.uint64(start + done)]
            done += _WORD
        end += length
        offsets[np.uint64(entry + 1)] = end
    return end
