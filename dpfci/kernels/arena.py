"""Working memory for code that cannot allocate: a stack of words, and a sort that needs none."""

from __future__ import annotations

from dpfci.jit import inlined, routine
from dpfci.kernels.memory import Int64s, Record, as_int64s

LINE = 64
"""Bytes in a cache line, and in a set of lanes."""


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
def sort(values: Int64s, size: int) -> None:
    """Shell sort, which is a plain insertion sort for the short lists that are usual here."""
    stride = 1
    while 12 * stride < size:
        stride = 3 * stride + 1
    while stride:
        for i in range(stride, size):
            value, place = values[i], i
            while place >= stride and values[place - stride] > value:
                values[place] = values[place - stride]
                place -= stride
            values[place] = value
        stride //= 3
