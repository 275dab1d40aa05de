"""The compiled parser of the text forms. It works on addresses within a block of whole lines.

A block ends with a newline and then PADDING, so that eight bytes can be read at any place in it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.data.intrinsics import byte_at, find_byte, fused_multiply_add, trailing_zeros, word_at
from dpfci.data.vocabulary import FULL, Vocabulary, code_of, key_of
from dpfci.jit import inlined, kernel, routine

PADDING = bytes(8)
FORMS = ("fimi", "dpfci", "trailing", "pami", "peterson", "spmf")
_FIMI, _DPFCI, _TRAILING, _PAMI, _PETERSON, _SPMF = range(len(FORMS))
DONE, MISFIT = 0, 1

_NEWLINE, _SPACE, _PERCENT, _OPEN, _CLOSE, _COLON, _ZERO = b"\n %():0"
_ZERO_POINT = int.from_bytes(b"0.", "little")
_EACH_BYTE = 0x0101010101010101
_HIGH_BITS = 0x8080808080808080 - 2**64
_POWERS = 10 ** np.arange(9)
_FLOAT_POWERS = np.array([float(10**exponent) for exponent in range(23)])


class Form(NamedTuple):
    number: int
    """Its place in FORMS."""
    blank: int
    """Bytes up to this one part the words: a space, or the byte before it if only tabs do."""
    recognised: bool
    """If the user did not name the form, a line that might be in another one does not fit."""


class Cursor(NamedTuple):
    """How much of a block has been taken."""

    byte: int = 0
    lines: int = 0
    rows: int = 0
    items: int = 0
    numbers: int = 0
    marks: int = 0


class Scanned(NamedTuple):
    """What a block holds."""

    lines: NDArray[np.int32]
    """For each row, its line in the block, from 0."""
    ends: NDArray[np.int64]
    items: NDArray[np.int32]
    numbers: NDArray[np.float64]
    """The probabilities. NaN stands for one that is not plain, like `1e-3` or `90%`."""
    marks: NDArray[np.int32]
    """Where in the block each of those starts and ends."""

    @classmethod
    def sized(cls, size: int) -> Scanned:
        dtypes = (np.int32, np.int64, np.int32, np.float64, np.int32)
        return cls(*(np.empty(size, dtype) for dtype in dtypes))


@kernel
def scan(
    block: int, size: int, form: Form, vocabulary: Vocabulary, found: Scanned, cursor: Cursor
) -> tuple[int, Cursor]:
    """Take lines until the block ends (DONE), one is not in the form (MISFIT), or the vocabulary is FULL."""
    paired = form.number >= _PETERSON
    while cursor.byte < size:
        newline = find_byte(block + cursor.byte, _NEWLINE, size - cursor.byte)
        start = _skip_blanks(block + cursor.byte, newline)
        stop = _drop_blanks(start, newline)
        _, _, rows, items, numbers, marks = cursor
        if start < stop:
            cut = stop
            if form.number != _FIMI and not paired:
                cut = _cut(form, start, stop)
                if cut == 0:
                    return MISFIT, cursor
            number = _skip_blanks(cut + 1, stop)
            while start < cut:
                end = label_end = _word_end(start, cut, form.blank)
                number_end = 0
                if paired:
                    number_end = end - (form.number == _SPMF)
                    label_end = _last(_OPEN if form.number == _SPMF else _COLON, start, end)
                    number = label_end + 1
                    if label_end <= start or (form.number == _SPMF and byte_at(number_end) != _CLOSE):
                        return MISFIT, cursor
                elif form.number == _PAMI:
                    label_end = _drop_blanks(start, end)
                    number = _skip_blanks(number, stop)
                    number_end = _word_end(number, stop, _SPACE)
                if number_end:
                    if number >= number_end:
                        return MISFIT, cursor
                    marks = _put_number(found, numbers, marks, block, number, number_end)
                    numbers += 1
                    number = number_end
                code = code_of(vocabulary, key_of(start, label_end - start), start, label_end - start)
                if code == FULL:
                    return FULL, cursor
                found.items[np.uint64(items)] = code
                items += 1
                start = _skip_blanks(end + 1, cut)
            if form.number in (_DPFCI, _TRAILING):
                marks = _put_number(found, numbers, marks, block, number, max(number, stop))
                numbers += 1
            elif form.number == _PAMI and number < stop:
                return MISFIT, cursor
            found.lines[rows], found.ends[rows] = cursor.lines, items
            rows += 1
        cursor = Cursor(newline + 1 - block, cursor.lines + 1, rows, items, numbers, marks)
    return DONE, cursor


@inlined
def _cut(form: Form, start: int, stop: int) -> int:
    """The byte between a line's items and its numbers, or 0 if the line is not in the form."""
    if form.number == _TRAILING:
        while stop > start and byte_at(stop - 1) > _SPACE:
            stop -= 1
        return stop - 1
    colon = _last(_COLON, start, stop)
    if colon < start:
        return 0
    if form.recognised:
        spaced = colon == start or byte_at(colon - 1) <= _SPACE
        if form.number == _PAMI:
            return 0 if spaced else colon
        number = _skip_blanks(colon + 1, stop)
        if _word_end(number, stop, _SPACE) < stop and byte_at(stop - 1) != _PERCENT:
            return 0
        if (
            not spaced
            and number == colon + 1
            and find_byte(start, _COLON, _word_end(start, stop, _SPACE) - start)
        ):
            return 0
    return colon


@inlined
def _skip_blanks(start: int, stop: int) -> int:
    while start < stop and byte_at(start) <= _SPACE:
        start += 1
    return start


@inlined
def _drop_blanks(start: int, stop: int) -> int:
    while stop > start and byte_at(stop - 1) <= _SPACE:
        stop -= 1
    return stop


@inlined
def _last(byte: int, start: int, stop: int) -> int:
    """The last place of a byte, or `start - 1`."""
    stop -= 1
    while stop >= start and byte_at(stop) != byte:
        stop -= 1
    return stop


@inlined
def _word_end(start: int, stop: int, blank: int) -> int:
    while True:
        word = word_at(start)
        blanks = (word - _EACH_BYTE * (blank + 1)) & ~word & _HIGH_BITS
        if blanks:
            end = start + (trailing_zeros(blanks) >> 3)
            return end if end < stop else stop
        start += 8


@inlined
def _put_number(found: Scanned, index: int, marks: int, block: int, start: int, stop: int) -> int:
    """Store a number, and mark it if it is not plain. Returns the new count of marks."""
    found.numbers[np.uint64(index)] = value = _plain_number(start, stop)
    if value == value:
        return marks
    found.marks[marks], found.marks[marks + 1] = start - block, stop - block
    return marks + 2


@routine
def _plain_number(start: int, stop: int) -> float:
    """The double nearest to `0`, `1` or `0.ddd`. NaN for any other text, and where the rounding is in doubt."""
    places = stop - start - 2
    if places == -1 and 0 <= byte_at(start) - _ZERO <= 1:
        return float(byte_at(start) - _ZERO)
    if word_at(start) & 0xFFFF != _ZERO_POINT or not 0 < places < len(_FLOAT_POWERS):
        return np.nan
    whole = 0
    start += 2
    while start < stop:
        count = stop - start if stop - start < 8 else 8
        digits = (word_at(start) ^ _EACH_BYTE * _ZERO) << 8 * (8 - count)
        if (digits | digits + _EACH_BYTE * (127 - 9)) & _HIGH_BITS or whole >= _FLOAT_POWERS[18 - count]:
            return np.nan
        digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF
        digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF
        whole = whole * _POWERS[count] + ((digits * 10000 + (digits >> 32)) & 0xFFFFFFFF)
        start += 8
    # One division of exact doubles rounds rightly. Past 2**53, the exact remainder corrects it.
    power = _FLOAT_POWERS[places]
    quotient = whole / power
    if whole < 2**53:
        return quotient
    rounded = float(whole)
    correction = (fused_multiply_add(-quotient, power, rounded) + (whole - int(rounded))) / power
    value = quotient + correction * (1 - 1e-9)
    return value if value == quotient + correction * (1 + 1e-9) else np.nan
