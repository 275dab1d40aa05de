"""One pass over some rows gives the sums of many itemsets. The sums of other rows are simply added to them.

A *chunk* of rows is laid out as a vector for each item, which stays in the cache while all itemsets are
summed. Itemsets come in sorted order, so that neighbours share the product of their first items.

Most candidates fail, so they first get only an upper bound on their expected support, in float32. The others
get the sums of `series`. Each row's term is rounded to a multiple of 2^-52 and added as an integer, so that
no cut of the rows can change a bit. Only the variance and the skew of order 1 are quick sums of floats: they
serve decisions, whose error bounds allow for their last bits, and no reported value.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.arena import aligned
from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.lanes import (
    LANES,
    SINGLES,
    as_bits,
    is_zero,
    load,
    load_singles,
    splat,
    store,
    to_singles,
    total,
)
from dpfci.compiled.pointers import Floats, Int32s, Int64s, is_set, pointer
from dpfci.database.arrays import read_only
from dpfci.database.excerpt import Excerpt
from dpfci.engines.tails.float_sums import ORDER

BOUNDED, LISTED = -1, ORDER + 1
"""Beside the orders of the sums, one may ask for a bound alone, or for each record's probability too."""
NO_ITEM = np.iinfo(np.int32).max
UNIT = 2.0**-52

_ORDER, _SHARED, _LENGTH, _ITEMS = range(4)
_STEP, _CHUNK_CELLS = 2 * SINGLES, 1 << 16
_FLOOR = 2.0**-40
"""This is added to each factor of a bound, and keeps the products from becoming slow denormal numbers."""
_SCRATCH_VECTORS = 4


class Batch(NamedTuple):
    """A batch has a *line* for each itemset: its order, how many items it shares, its length, its slots."""

    slots: NDArray[np.int32]
    """This numbers the vectors by code, from 1 up. The items that no itemset holds have 0."""
    bounded: NDArray[np.int32]
    summed: NDArray[np.int32]
    width: int
    """The lines lie end to end, and each has so many numbers."""

    @classmethod
    def of(cls, itemsets: NDArray[np.int32], orders: NDArray[np.int64], labels: int) -> tuple[Batch, Any]:
        """Take a row of codes for each itemset, filled with NO_ITEM. Also return the order of the lines."""
        itemsets = np.sort(itemsets, axis=1)
        places = np.lexsort([*itemsets.T[::-1], orders > BOUNDED])
        itemsets, orders, bounded = itemsets[places], orders[places], np.count_nonzero(orders == BOUNDED)
        lengths, shared = (itemsets < NO_ITEM).sum(axis=1), np.zeros(len(orders), np.int64)
        shared[1:] = np.minimum((itemsets[1:] != itemsets[:-1]).argmax(axis=1), lengths[:-1] - 1)
        shared[bounded : bounded + 1] = 0
        itemsets, used = np.minimum(itemsets, labels), np.zeros(labels + 1, bool)
        used[itemsets], used[labels] = True, False
        slots = (np.cumsum(used) * used).astype(np.int32)
        lines = np.column_stack([orders, np.minimum(shared, lengths - 1), lengths, slots[itemsets]])
        lines = lines.astype(np.int32)
        return cls(slots, lines[:bounded].ravel(), lines[bounded:].ravel(), lines.shape[1]), places


class RowSums(NamedTuple):
    bounds: NDArray[np.float64]
    """These sums are good to a few units of float32."""
    words: NDArray[np.int64]
    """Each summed itemset has its count, and its sums in UNITs. Each is a high part and 32 low bits."""
    lists: list[NDArray[np.float64]]
    """Each listed itemset has the probabilities of the records that may hold it."""

    @classmethod
    def total(cls, *parts: RowSums) -> RowSums:
        bounds, words, lists = zip(*parts, strict=True)
        joined = list(map(np.concatenate, zip(*lists, strict=True)))
        return cls(functools.reduce(np.add, bounds), functools.reduce(np.add, words), joined)


class _Rows(NamedTuple):
    offsets: NDArray[np.int64]
    items: NDArray[Any]
    chances: NDArray[Any]
    weights: NDArray[np.float64]
    records: NDArray[np.int32]


class _Chunk(NamedTuple):
    """After slot 0 and the items come a vector of ones, the scratch vectors, and the products."""

    doubles: NDArray[np.float64]
    singles: NDArray[np.float32]
    items: int
    rows: int
    stride: int


def row_sums(batch: Batch, rows: Excerpt, cancel: NDArray[np.int32]) -> RowSums:
    """Sum a batch over whole records. Their items and probabilities may be of narrower types than usual."""
    items, records = int(batch.slots.max()), np.empty(0, np.int32) if rows.records is None else rows.records
    size = min(max(_CHUNK_CELLS // items // _STEP * _STEP, 256), 1024)
    versions = np.diff(np.flatnonzero(np.diff(records, prepend=-1, append=-1))).max(initial=1)
    stride = size + -(-int(versions) // _STEP) * _STEP + SINGLES
    cells = (items + 2 + _SCRATCH_VECTORS + batch.width) * stride
    doubles, singles = aligned(8 * cells, np.zeros).view(float), aligned(4 * cells).view(np.float32)
    doubles[(items + 1) * stride :][:stride] = 1.0
    orders = batch.summed[_ORDER :: batch.width]
    bounds = np.zeros(len(batch.bounded) // batch.width)
    words = np.zeros((len(orders), 2 * ORDER + 1, 2), np.int64)
    lists = np.zeros((np.count_nonzero(orders == LISTED), len(rows.weights)))
    chances = np.empty(0) if rows.chances is None else rows.chances
    given: list[Any] = [rows.offsets, rows.items, chances, rows.weights, records]
    _add_rows(
        _Rows(*map(read_only, given)),
        Batch(read_only(batch.slots), read_only(batch.bounded), read_only(batch.summed), batch.width),
        _Chunk(doubles, singles, items, size, stride),
        bounds,
        words.ravel(),
        lists,
        cancel,
    )
    return RowSums(bounds, words, [own[own > 0] for own in lists])


@kernel
def _add_rows(
    rows: _Rows, batch: Batch, chunk: _Chunk, bounds: Any, words: Any, lists: Any, cancel: Any
) -> None:
    start, end, records, width = 0, len(rows.weights), rows.records, batch.width
    chances = pointer(chunk.doubles) + (chunk.items + 2) * chunk.stride
    while start < end and not is_set(pointer(cancel)):
        stop = min(start + chunk.rows, end)
        while stop < len(records) and records[stop] == records[stop - 1]:
            stop += 1
        size = _lay_out(rows, pointer(batch.slots), len(batch.slots) - 1, chunk, start, stop)
        if len(bounds):
            _add_bounds(pointer(batch.bounded), width, chunk, size, pointer(bounds), len(bounds))
        listed = 0
        for itemset in range(len(batch.summed) // width):
            line = pointer(batch.summed) + itemset * width
            prefix, last = _factors(line, pointer(chunk.doubles), chunk, size, 0.0)
            held = size
            if len(records):
                held = _by_record(prefix, last, pointer(records) + start, stop - start, chances)
                prefix, last = chances, chances + -chunk.stride
            own = pointer(words) + itemset * (4 * ORDER + 2)
            _add_sums(prefix, last, held, min(line[_ORDER], ORDER), chances, chunk.stride, own)
            for row in range(min(stop - start, held) if line[_ORDER] == LISTED else 0):
                lists[listed, start + row] = chances[row]
            listed += line[_ORDER] == LISTED
        start = stop


@routine
def _lay_out(rows: _Rows, slots: Int32s, labels: int, chunk: _Chunk, start: int, stop: int) -> int:
    """Fill a chunk's vectors. Return their length, up to which further rows have the probability 0."""
    vectors, stride, size = pointer(chunk.doubles), chunk.stride, stop - start + _STEP - 1 & -_STEP
    offsets, items, chances = pointer(rows.offsets) + start, pointer(rows.items), pointer(rows.chances)
    is_full = offsets[stop - start] - offsets[0] == (stop - start) * labels
    for slot in range(1, 0 if is_full else chunk.items + 1):
        for row in range(0, size, LANES):
            store(vectors + (slot * stride + row), splat(0.0))
    weights = vectors + (chunk.items + 2 + _SCRATCH_VECTORS) * stride
    for row in range(size):
        weights[row] = rows.weights[start + row] if row < stop - start else 0.0
    for row in range(stop - start):
        for entry in range(offsets[row], offsets[row + 1]):
            vectors[slots[items[entry]] * stride + row] = chances[entry] if len(rows.chances) else 1.0
    return size


@inlined
def _factors(line: Int32s, vectors: Any, chunk: _Chunk, size: int, floor: Any) -> tuple[Any, Any]:
    """Return the product of the rows' probabilities and all of an itemset's items but one, and that one."""
    stride, last = chunk.stride, line[_LENGTH] - 1
    products = vectors + (chunk.items + 2 + _SCRATCH_VECTORS) * stride
    for depth in range(line[_SHARED], last):
        above, factors = products + depth * stride, vectors + line[_ITEMS + depth] * stride
        for row in range(0, size, LANES):
            store(above + (stride + row), load(above + row) * load(factors + row) + floor)
    return products + last * stride, vectors + line[_ITEMS + last] * stride


@routine
def _add_bounds(lines: Int32s, width: int, chunk: _Chunk, size: int, bounds: Floats, count: int) -> None:
    doubles, singles = pointer(chunk.doubles), pointer(chunk.singles)
    for slot in range(1, chunk.items + 3 + _SCRATCH_VECTORS):
        for at in range(slot * chunk.stride, slot * chunk.stride + size, LANES):
            store(singles + at, to_singles(load(doubles + at) + _FLOOR))
    itemset = 0
    while itemset < count:
        line, siblings = lines + itemset * width, 1
        prefix, first = _factors(line, singles, chunk, size, _FLOOR)
        while siblings < 4 and itemset + siblings < count and _is_sibling(line, line + siblings * width):
            siblings += 1
        if siblings == 1:
            even = odd = load_singles(prefix) * 0.0
            for row in range(0, size, 2 * SINGLES):
                even += load_singles(prefix + row) * load_singles(first + row)
                odd += load_singles(prefix + (row + SINGLES)) * load_singles(first + (row + SINGLES))
            bounds[itemset] += total(even + odd)
        else:  # Four siblings share each load of their prefix.
            lasts = line + (_ITEMS + line[_LENGTH] - 1)
            second = singles + lasts[width] * chunk.stride
            third = singles + lasts[min(2, siblings - 1) * width] * chunk.stride
            fourth = singles + lasts[(siblings - 1) * width] * chunk.stride
            a = b = c = d = load_singles(prefix) * 0.0
            for row in range(0, size, SINGLES):
                shared = load_singles(prefix + row)
                a, b = a + shared * load_singles(first + row), b + shared * load_singles(second + row)
                c, d = c + shared * load_singles(third + row), d + shared * load_singles(fourth + row)
            sums = total(a), total(b), total(c), total(d)
            for sibling in range(siblings):
                bounds[itemset + sibling] += sums[sibling]
        itemset += siblings


@inlined
def _is_sibling(line: Int32s, later: Int32s) -> bool:
    return later[_LENGTH] == line[_LENGTH] == later[_SHARED] + 1


@routine
def _by_record(prefix: Floats, last: Floats, records: Int32s, rows: int, chances: Floats) -> int:
    """Write each record's probability, and zeros to the end of the lanes. Return that length."""
    size, chance = 0, 0.0
    for row in range(rows):
        is_new = records[row] != records[max(row - 1, 0)]
        size, chance = size + is_new, chance * (1 - is_new) + prefix[row] * last[row]
        chances[size] = min(chance, 1.0)
    store(chances + (size + 1), splat(0.0))
    return size + LANES & -LANES


@inlined
def _add(words: Int64s, units: int) -> None:
    words[0], words[1] = words[0] + (units >> 32), words[1] + (units & 0xFFFFFFFF)


@inlined
def _units(lanes: Any, offset: float, size: int) -> int:
    """Add up terms that were each added to `offset`, which left them as whole UNITs in the last bits."""
    return total(lanes) - size * as_bits(offset)


@routine
def _add_sums(
    prefix: Floats, last: Floats, size: int, order: int, chances: Floats, stride: int, words: Int64s
) -> None:
    """Add the count, the mean, and Aₖ and Bₖ/2 up to an order. Above 1, `chances` gets the products."""
    zeros = mean = splat(0)
    squares = cubes = splat(0.0)
    for row in range(0, size if order == 0 else 0, LANES):
        p = load(prefix + row) * load(last + row)
        zeros, mean = zeros + is_zero(as_bits(p)), mean + as_bits(p + 1.0)
    for row in range(0, size if order == 1 else 0, LANES):
        p = load(prefix + row) * load(last + row)
        zeros, mean = zeros + is_zero(as_bits(p)), mean + as_bits(p + 1.0)
        squares, cubes = squares + p * p, cubes + p * p * p
    variances, powers, skews = chances + stride, chances + 2 * stride, chances + 3 * stride
    a = b = splat(0)
    for row in range(0, size if order > 1 else 0, LANES):
        p = load(prefix + row) * load(last + row)
        w = p * (1.0 - p)
        store(chances + row, p)
        store(variances + row, w)
        store(skews + row, (p - 0.5) * w)
        zeros, mean = zeros + is_zero(as_bits(p)), mean + as_bits(p + 1.0)
        a, b = a + as_bits(w + 0.25), b + as_bits((p - 0.5) * w + 0.375)
    words[1] += size + total(zeros)
    _add(words + 2, _units(mean, 1.0, size))
    if order == 1:
        first, second = _units(mean, 1.0, size) * UNIT, total(squares)
        _add(words + 4, int((first - second) * (4.0 / UNIT)))
        _add(words + 6, int((1.5 * second - 0.5 * first - total(cubes)) * (4.0 / UNIT)))
    scale = 0.25
    for k in range(1, order + 1 if order > 1 else 0):
        for row in range(0, size if k > 1 else 0, LANES):
            lower = load((powers if k > 2 else variances) + row)
            power = lower * load(variances + row)
            store(powers + row, power)
            a, b = a + as_bits(power + scale), b + as_bits(lower * load(skews + row) + 1.5 * scale)
        _add(words + 4 * k, _units(a, scale, size))
        if k < ORDER:
            _add(words + (4 * k + 2), _units(b, 1.5 * scale, size))
        a, b, scale = splat(0), splat(0), 0.25 * scale
