"""Number the strings in Python's lists. `str.join` is the fastest way to their bytes."""

from __future__ import annotations

import itertools
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.jit import kernel
from dpfci.readers.text.vocabulary import Vocabulary

_END = "\0"
_PADDING = _END * 8
_WORDS_AT_ONCE = 1 << 15
"""Their text stays in the processor's cache."""


def numbered(
    rows: list[Collection[str]], offsets: NDArray[np.int64]
) -> tuple[NDArray[np.int32], Vocabulary] | None:
    """The code of each word. None if one is no string, is not valid Unicode, or holds a NUL."""
    codes, vocabulary = np.empty(offsets[-1], np.int32), Vocabulary.empty()
    cuts = np.searchsorted(offsets, np.arange(0, offsets[-1], _WORDS_AT_ONCE), "right") - 1
    for start, stop in itertools.pairwise(dict.fromkeys([*cuts.tolist(), len(rows)])):
        try:
            joined = _END.join([*map(_END.join, filter(None, rows[start:stop])), _PADDING]).encode()
        except (TypeError, UnicodeError):
            return None
        text, own = np.frombuffer(joined, np.uint8), codes[offsets[start] : offsets[stop]]
        size = len(text) - len(_PADDING)
        if size >> 31 or size - np.count_nonzero(text) != len(own):
            return None
        gaps = np.zeros(len(own) + 1, np.int64)
        _find_gaps(text[:size], gaps)
        vocabulary = vocabulary.encoding(text, gaps.view(np.int32)[1:], own)
    return codes, vocabulary


@kernel
def _find_gaps(text: NDArray[np.uint8], gaps: NDArray[np.int64]) -> None:
    """Before each word, as two halves: where the last one ended, and where it starts. It takes no branch."""
    word, gap = 1, 1 << 32
    for place in range(len(text)):
        gaps[np.uint64(word)] = gap
        gap += (1 << 32) + 1
        word += text[place] == 0
