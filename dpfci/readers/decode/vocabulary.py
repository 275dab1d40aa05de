"""This compiled hash table numbers labels in the order in which they first appear."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.hashing import GOLDEN
from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.pointers import Bytes, pointer, word_at
from dpfci.compiled.words import bit_length
from dpfci.database import arrays
from dpfci.database.limits import check_size

_FULL = -1
"""This comes in place of a code when the caller must have the vocabulary `grown` and ask again."""

_FEWEST_SLOTS = 1 << 16
"""A collision costs a mispredicted branch, so a small vocabulary is kept very sparse."""
_SHORT = 7
_LONG_MARK = 1 << 62


class Vocabulary(NamedTuple):
    slots: NDArray[np.int32]
    """The table uses open addressing by key. Each cell holds a code, or -1."""
    keys: NDArray[np.int64]
    """Each code has its key here: a short label's bytes and length, or a long label's hash."""
    offsets: NDArray[np.int32]
    text: NDArray[np.uint8]
    size: NDArray[np.int64]

    @classmethod
    def empty(cls, labels: int = 2048, characters: int = 1 << 16) -> Vocabulary:
        return cls(
            np.full(max(4 * labels, _FEWEST_SLOTS), -1, np.int32),
            np.empty(labels, np.int64),
            np.zeros(labels + 1, np.int32),
            np.empty(characters, np.uint8),
            np.zeros(1, np.int64),
        )

    def grown(self) -> Vocabulary:
        size = self.size[0]
        if size == len(self.keys):
            larger = Vocabulary.empty(4 * size, len(self.text))
        else:
            check_size(2 * len(self.text) - 1, "bytes of distinct labels")
            larger = Vocabulary.empty(len(self.keys), 2 * len(self.text))
        for field in self._fields[1:]:
            old = getattr(self, field)
            getattr(larger, field)[: len(old)] = old
        _fill_slots(larger.slots, larger.keys[:size])
        return larger

    def encoding(
        self, text: NDArray[np.uint8], spans: NDArray[np.int32], codes: NDArray[np.int32]
    ) -> Vocabulary:
        """Write the codes of labels, given where each starts and ends in padded text.

        Returns itself, or its successor if it had to grow.
        """
        vocabulary, done = self, 0
        while (done := _encode(vocabulary, text, spans, codes, done)) < len(codes):
            vocabulary = vocabulary.grown()
        return vocabulary

    def strings(self) -> pa.Array:
        return arrays.strings(self.offsets[: self.size[0] + 1], self.text)

    def order(self) -> NDArray[np.intp] | None:
        """Return the codes in the order of their strings, if all are short enough to be sorted as numbers."""
        keys = self.keys[: self.size[0]]
        return None if (keys & _LONG_MARK).any() else np.argsort(keys.byteswap().view(np.uint64))


@inlined
def _mix(key: int) -> int:
    return (key ^ (key >> 29)) * GOLDEN


@inlined
def _first_slot(slots: NDArray[np.int32], key: int) -> int:
    """Return the highest bits of a product, as in Fibonacci hashing. The caller drops the sign's copies."""
    return key * GOLDEN >> 65 - bit_length(len(slots))


@kernel
def _fill_slots(slots: NDArray[np.int32], keys: NDArray[np.int64]) -> None:
    for code in range(len(keys)):
        slot = _first_slot(slots, keys[code])
        while slots[slot & (len(slots) - 1)] >= 0:
            slot += 1
        slots[slot & (len(slots) - 1)] = code


@inlined
def _first_bytes(label: Bytes, length: int) -> int:
    return word_at(label, 0) & ((1 << 8 * length) - 1)


@inlined
def _key_of(label: Bytes, length: int) -> int:
    """Return the key of a label. This reads to the end of the word that holds the byte after it."""
    key = _first_bytes(label + (length & ~7), length & 7)
    if length <= _SHORT:
        return key | length << 56
    for start in range(length >> 3):
        key = _mix(key + length) ^ word_at(label, 8 * start)
    return key | _LONG_MARK


@routine
def _spells(vocabulary: Vocabulary, code: int, label: Bytes, length: int) -> bool:
    stored = pointer(vocabulary.text) + vocabulary.offsets[code]
    if vocabulary.offsets[code + 1] - vocabulary.offsets[code] != length:
        return False
    difference = word_at(label, length - 8) ^ word_at(stored, length - 8)
    for start in range(length >> 3):
        difference |= word_at(label, 8 * start) ^ word_at(stored, 8 * start)
    return difference == 0


@inlined
def _code_of(vocabulary: Vocabulary, key: int, label: Bytes, length: int) -> int:
    """Return the code of a label, which is added if it is new."""
    slots = vocabulary.slots
    slot = _first_slot(slots, key)
    while True:
        slot &= len(slots) - 1
        code = slots[np.uint64(slot)]
        if code < 0:
            break
        if vocabulary.keys[np.uint64(code)] == key and (
            length <= _SHORT or _spells(vocabulary, code, label, length)
        ):
            return code
        slot += 1
    new = vocabulary.size[0]
    start = vocabulary.offsets[new]
    if new == len(vocabulary.keys) or start + length > len(vocabulary.text):
        return _FULL
    for position in range(length):
        vocabulary.text[start + position] = label[position]
    vocabulary.offsets[new + 1] = start + length
    vocabulary.keys[new] = key
    vocabulary.size[0] = new + 1
    slots[slot] = new
    return new


@kernel
def _encode(
    vocabulary: Vocabulary,
    text: NDArray[np.uint8],
    spans: NDArray[np.int32],
    codes: NDArray[np.int32],
    first: int,
) -> int:
    for entry in range(first, len(codes)):
        start = spans[np.uint64(2 * entry)]
        label, length = pointer(text) + start, spans[np.uint64(2 * entry + 1)] - start
        codes[np.uint64(entry)] = code = _code_of(vocabulary, _key_of(label, length), label, length)
        if code == _FULL:
            return entry
    return len(codes)
