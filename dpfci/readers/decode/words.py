"""The strings in Python's lists are numbered here. `str.join` is the fastest way to their bytes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.jit import kernel
from dpfci.database.arrays import offsets_of
from dpfci.database.limits import check_size
from dpfci.readers.decode.vocabulary import Vocabulary

_END = "\0"
_PADDING = _END * 8
_WORDS_AT_ONCE = 1 << 14
"""Their objects and their text stay in the processor's cache, from the first look at them to the last."""
PLAIN_ROWS = {list, tuple, set}


def numbered(rows: list[Any]) -> tuple[NDArray[np.int64], NDArray[np.int32], Vocabulary] | None:
    """Return the rows' offsets, the code of each word, and the vocabulary.

    Return None if a row is not plain, or if a word is no string, is not valid Unicode, or holds a NUL.
    """
    lengths, pieces, vocabulary = np.empty(len(rows), np.int64), [np.empty(0, np.int32)], Vocabulary.empty()
    start, size, words = 0, 16, 0
    while some := rows[start : start + size]:
        if not set(map(type, some)) <= PLAIN_ROWS:
            return None
        own = lengths[start : start + size] = np.fromiter(map(len, some), np.int64, len(some))
        count = int(own.sum())
        check_size(words := words + count, "items in all transactions")
        try:
            filled = some if own.all() else filter(None, some)
            joined = _END.join([*map(_END.join, filled), _PADDING]).encode()
        except (TypeError, UnicodeError):
            return None
        text, end = np.frombuffer(joined, np.uint8), len(joined) - len(_PADDING)
        if end >> 31 or end - np.count_nonzero(text) != count:
            return None
        gaps = np.zeros(count + 1, np.int64)
        _find_gaps(text[:end], gaps)
        pieces.append(np.empty(count, np.int32))
        vocabulary = vocabulary.encoding(text, gaps.view(np.int32)[1:], pieces[-1])
        start, size = start + size, min(size * _WORDS_AT_ONCE // (count + size) + 1, 4 * size)
    return offsets_of(lengths), np.concatenate(pieces), vocabulary


@kernel
def _find_gaps(text: NDArray[np.uint8], gaps: NDArray[np.int64]) -> None:
    """Write for each word, as two halves, where the one before ended and where it starts, with no branch."""
    word, gap = 1, 1 << 32
    for place in range(len(text)):
        gaps[np.uint64(word)] = gap
        gap += (1 << 32) + 1
        word += text[place] == 0
