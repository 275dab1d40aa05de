"""This is the compiled parser of the text forms. It works on places within a block of whole lines.

A block ends with a newline and has PADDING on both sides, so that eight bytes can be read around any place,
and no place in a line is 0.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.lanes import fused_multiply_add
from dpfci.compiled.pointers import Bytes, find_byte, pointer, word_at
from dpfci.compiled.words import bit_length, lowest_bit

_PAD = 8
PADDING = bytes(_PAD)
FORMS = ("fimi", "dpfci", "trailing", "pami", "peterson", "spmf")
_FIMI, _DPFCI, _TRAILING, _PAMI, _PETERSON, _SPMF = range(len(FORMS))

_NEWLINE, _SPACE, _PERCENT, _OPEN, _CLOSE, _COLON, _ZERO, _POINT = b"\n %():0."
_ZERO_POINT = int.from_bytes(b"0.", "little")
_EACH_BYTE = 0x0101010101010101
_HIGH_BITS = 0x8080808080808080 - 2**64
_POWERS = 10 ** np.arange(9)
_FLOAT_POWERS = np.array([float(10**exponent) for exponent in range(23)])


class Form(NamedTuple):
    number: int
    """This is the form's place in FORMS."""
    blank: int
    """Bytes up to this one part the words: a space, or the byte before it if only tabs do."""
    recognised: bool
    """If the user did not name the form, a line that might be in another one does not fit."""
    numbered: bool
    """A line's first word is its id."""
    totals: bool
    """A total stands between the items and their probabilities, as in `a<TAB>b:0.7:0.3<TAB>0.4`."""
    weighted: bool
    """A line of items with probabilities ends in its own, which follows theirs among the numbers."""


class Counts(NamedTuple):
    """This says how much of a block was taken."""

    fits: bool
    """If this is false, line number `lines` is not in the form. The other counts may take in part of it."""
    lines: int
    rows: int
    labels: int
    numbers: int
    marks: int


class Scanned(NamedTuple):
    """This is what a block holds. Places in it are counted in bytes from its start."""

    lines: NDArray[np.int32]
    """Each row has its line in the block here, counted from 0."""
    ends: NDArray[np.int32]
    """Each row has the number of labels up to its end here."""
    labels: NDArray[np.int32]
    """These are the start and the end of each label, by turns."""
    numbers: NDArray[np.float64]
    """These are the probabilities. NaN stands for one that is not plain, like `1e-3` or `90%`."""
    marks: NDArray[np.int32]
    """These are the start and the end of each probability that is not plain."""
    ids: NDArray[np.int32]
    """These are the start and the end of each row's id, if the lines are numbered."""

    @classmethod
    def sized(cls, size: int) -> Scanned:
        """Make room for a block of so many bytes, in which a row or a word takes at least two."""
        lines, ends = np.empty((2, size // 2), np.int32)
        labels, marks, ids = np.empty((3, size), np.int32)
        return cls(lines, ends, labels, np.empty(size // 2 + 1), marks, ids)


@kernel
def scan(block: NDArray[np.uint8], form: Form, found: Scanned) -> Counts:
    """Take lines until the block ends, or one is not in the form."""
    paired = form.number >= _PETERSON
    lines = rows = labels = numbers = marks = 0
    text, newline, size, fits = pointer(block), _PAD - 1, len(block) - _PAD, True
    while fits and newline + 1 < size:
        start = newline + 1
        newline = find_byte(text, start, size, _NEWLINE)
        start = _skip_blanks(text, start, newline)
        stop = cut = _drop_blanks(text, start, newline)
        if start == stop:
            lines += 1
            continue
        if form.weighted or (form.number != _FIMI and not paired):
            cut = _cut(text, form, start, stop)
            if cut == 0:
                fits = False
                break
        number = last_number = _skip_blanks(text, cut + 1, stop)
        if form.totals:
            cut = _before_total(text, start, cut)
            fits = cut > 0
        if form.numbered:
            end = _word_end(text, start, stop, _SPACE)
            end_of_id = end - (text[end - 1] == _COLON)
            fits = fits and end <= cut and _last(text, _COLON, start, end_of_id) < start
            found.ids[2 * rows], found.ids[2 * rows + 1] = start, end_of_id
            start = _skip_blanks(text, end, stop)
        if not fits:
            break
        while start < cut:
            end = label_end = _word_end(text, start, cut, form.blank)
            number_end = 0
            if paired:
                number_end = end - (form.number == _SPMF)
                label_end = _last(text, _OPEN if form.number == _SPMF else _COLON, start, end)
                number = label_end + 1
                fits = label_end > start and (form.number != _SPMF or text[number_end] == _CLOSE)
            elif form.number == _PAMI:
                label_end = _drop_blanks(text, start, end)
                number = _skip_blanks(text, number, stop)
                number_end = _word_end(text, number, stop, _SPACE)
            if number_end:
                if not fits or number >= number_end:
                    fits = False
                    break
                marks = _put_number(text, found, numbers, marks, number, number_end)
                numbers += 1
                number = number_end
            found.labels[np.uint64(2 * labels)] = start
            found.labels[np.uint64(2 * labels + 1)] = label_end
            labels += 1
            start = _skip_blanks(text, end + 1, cut)
        if form.weighted or form.number in (_DPFCI, _TRAILING):
            marks = _put_number(
                text, found, numbers, marks, last_number, stop if stop > last_number else last_number
            )
            numbers += 1
        elif form.number == _PAMI and number < stop:
            fits = False
        found.lines[rows], found.ends[rows] = lines, labels
        rows += 1
        lines += fits
    return Counts(fits, lines, rows, labels, numbers, marks)


@inlined
def _cut(text: Bytes, form: Form, start: int, stop: int) -> int:
    """Return the byte between a line's items and its numbers, or 0 if the line is not in the form."""
    if form.number == _TRAILING:
        while stop > start and text[stop - 1] > _SPACE:
            stop -= 1
        return stop - 1
    colon = _last(text, _COLON, start, stop)
    if colon < start:
        return 0
    spaced = colon == start or text[colon - 1] <= _SPACE
    if form.weighted:
        return colon if spaced else 0
    if form.recognised:
        if form.number == _PAMI:
            return 0 if spaced and not form.totals else colon
        number = _skip_blanks(text, colon + 1, stop)
        if _word_end(text, number, stop, _SPACE) < stop and text[stop - 1] != _PERCENT:
            return 0
        if not spaced and number == colon + 1:
            first_end = _word_end(text, start, stop, _SPACE)
            if find_byte(text, start, first_end, _COLON) < first_end:
                return 0
    return colon


@routine
def _before_total(text: Bytes, start: int, stop: int) -> int:
    """Return the colon before the one word that ends at `stop` and starts like a number, or 0."""
    colon = _last(text, _COLON, start, stop)
    if colon < start:
        return 0
    total, stop = _skip_blanks(text, colon + 1, stop), _drop_blanks(text, colon, stop)
    numeric = 0 <= text[total] - _ZERO <= 9 or text[total] == _POINT
    return colon if numeric and _word_end(text, total, stop, _SPACE) == stop else 0


@inlined
def _skip_blanks(text: Bytes, start: int, stop: int) -> int:
    while start < stop and text[start] <= _SPACE:
        start += 1
    return start


@inlined
def _drop_blanks(text: Bytes, start: int, stop: int) -> int:
    while stop > start and text[stop - 1] <= _SPACE:
        stop -= 1
    return stop


@inlined
def _last(text: Bytes, byte: int, start: int, stop: int) -> int:
    """Return the last place of a byte, or a place before `start` if there is none."""
    while stop > start:
        stop -= 8
        others = word_at(text, stop) ^ _EACH_BYTE * byte
        matches = ~(others | (others & ~_HIGH_BITS) + ~_HIGH_BITS) & _HIGH_BITS
        if matches:
            return stop + 7 - (64 - bit_length(matches) >> 3)
    return start - 1


@inlined
def _word_end(text: Bytes, start: int, stop: int, blank: int) -> int:
    while True:
        word = word_at(text, start)
        blanks = (word - _EACH_BYTE * (blank + 1)) & ~word & _HIGH_BITS
        if blanks:
            end = start + (lowest_bit(blanks) >> 3)
            return end if end < stop else stop
        start += 8


@inlined
def _put_number(text: Bytes, found: Scanned, index: int, marks: int, start: int, stop: int) -> int:
    """Store a number, and mark it if it is not plain. Return the new count of marks."""
    found.numbers[np.uint64(index)] = value = _plain_number(text, start, stop)
    if value == value:
        return marks
    found.marks[marks], found.marks[marks + 1] = start, stop
    return marks + 2


@routine
def _plain_number(text: Bytes, start: int, stop: int) -> float:
    """Return the double nearest to `0`, `1` or `0.ddd`; or NaN for other text, or if rounding is in doubt."""
    places = stop - start - 2
    if places == -1 and 0 <= text[start] - _ZERO <= 1:
        return float(text[start] - _ZERO)
    if word_at(text, start) & 0xFFFF != _ZERO_POINT or not 0 < places < len(_FLOAT_POWERS):
        return np.nan
    whole = 0
    start += 2
    while start < stop:
        count = stop - start if stop - start < 8 else 8
        digits = (word_at(text, start) ^ _EACH_BYTE * _ZERO) << 8 * (8 - count)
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
