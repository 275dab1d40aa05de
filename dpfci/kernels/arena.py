"""Working memory for code that cannot allocate: a stack of words, and a sort."""

from __future__ import annotations

from dpfci.jit import inlined, routine
from dpfci.kernels.lanes import LANES, lane, load, splat, where
from dpfci.kernels.memory import Int64s, Record, as_int64s

LINE = 64
"""Bytes in a cache line, and in a set of lanes."""
_RUN, _LARGEST = 128, (1 << 63) - 1


class ArenaFull(Exception):
    """The caller should try again with a larger arena."""


class Arena(Record):
    """Addresses. To free memory, set `top` back to an earlier value."""

    top: int
    end: int


@inlined
def take(arena: Arena, words: int) -> Int64s:
    """Room for `words` words, rounded up to whole lanes and at least one more."""
    start = arena.top
    arena.top = start + (words * 8 & -LINE) + LINE
    if arena.top > arena.end:
        raise ArenaFull
    return as_int64s(start)


@routine
def sort(keys: Int64s, size: int) -> None:
    """Shell sort, in place."""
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


@routine
def sorted_keys(arena: Arena, keys: Int64s, size: int) -> Int64s:
    """The distinct keys in ascending order, by steps that leave no branch to mispredict.

    Uses up `keys`, which must come from `take`.
    """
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


@inlined
def low_bits(count: int) -> int:
    """A mask for the first `count` lanes, or for all of them."""
    return (1 << min(count, LANES)) - 1
