"""Sorting words: in place, or faster with memory from an arena."""

from __future__ import annotations

from dpfci.compiled.arena import Arena, take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, lane, load, low_bits, splat, where
from dpfci.compiled.pointers import Int64s

_RUN, _LARGEST = 128, (1 << 63) - 1


@routine
def sort_in_place(keys: Int64s, size: int) -> None:
    """Sort the keys by Shell's method."""
    stride = 1
    while 12 * stride < size:
        stride = 3 * stride + 1
    while stride:
        for i in range(stride, size):
            key, place = keys[i], i
            while place >= stride and keys[place - stride] > key:
                keys[place] = keys[place - stride]
                place -= stride
            keys[place] = key
        stride //= 3


@inlined
def sorted_keys(arena: Arena, keys: Int64s, size: int) -> Int64s:
    """Return distinct keys sorted, with few branches. `keys` must come from `take`, and is overwritten."""
    if size > 4:
        return _sorted_many(arena, keys, size)
    keys[size] = keys[size + 1] = keys[size + 2] = keys[size + 3] = _LARGEST
    a, b, c, d = keys[0], keys[1], keys[2], keys[3]
    a, b, c, d = min(a, b), max(a, b), min(c, d), max(c, d)
    keys[0], b, c, keys[3] = min(a, c), max(a, c), min(b, d), max(b, d)
    keys[1], keys[2] = min(b, c), max(b, c)
    return keys


@routine
def _sorted_many(arena: Arena, keys: Int64s, size: int) -> Int64s:
    result = take(arena, size)
    # In each short run, a key's place is the number of smaller ones.
    for first in range(0, size, LANES):
        run = first & -_RUN
        lanes, places = where(low_bits(size - first), load(keys + first), _LARGEST), splat(run)
        for other in range(run, min(run + _RUN, size)):
            places += where(lanes > keys[other], 1, 0)
        for index in range(LANES):
            result[lane(places, index)] = keys[first + index]
    length = _RUN
    while length < size:
        keys, result = result, keys
        for run in range(0, size, 2 * length):
            left, right, middle, end = run, run + length, run + length, min(run + 2 * length, size)
            for place in range(run, end):
                low, high = (
                    keys[left] if left < middle else _LARGEST,
                    keys[right] if right < end else _LARGEST,
                )
                result[place], left, right = min(low, high), left + (low < high), right + (low >= high)
        length *= 2
    return result
