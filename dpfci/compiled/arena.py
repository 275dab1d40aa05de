"""Working memory for code that cannot allocate: a stack of blocks."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.checks import CHECKED
from dpfci.compiled.jit import inlined
from dpfci.compiled.pointers import Bytes, Int64s, address, as_int64s, narrowed
from dpfci.compiled.records import Pins, Record

LINE = 64
"""A cache line, and a set of lanes, has this many bytes."""
_POISON = 0x7FF4_5A5A_7FF4_5A5A
"""This is no valid pointer, index or float. In the checked mode it fills each new block."""


class ArenaFull(Exception):
    """The caller should try again with a larger arena."""


class Arena(Record):
    """The first `top` bytes are taken. To free blocks, set `top` back to an earlier value."""

    memory: Bytes
    top: int
    size: int


def aligned(size: int, allocate: Any = np.empty) -> NDArray[np.uint8]:
    """Return bytes that start a cache line: lanes that straddle two take twice as long to load."""
    spare = allocate(size + LINE, np.uint8)
    return spare[-spare.ctypes.data % LINE :][:size]


def new_arena(pins: Pins, size: int) -> NDArray[Any]:
    """Return an `Arena` of `size` bytes. The system only supplies the pages that get used."""
    return pins.record(Arena, memory=aligned(size), size=size)


@inlined
def take(arena: Arena, words: int) -> Int64s:
    """Allocate `words` words and at least one more, in whole lanes."""
    start, size = arena.top, (words * 8 & -LINE) + LINE
    arena.top = start + size
    if arena.top > arena.size:
        raise ArenaFull
    block = as_int64s(narrowed(arena.memory + start, size))
    for word in range(size >> 3 if CHECKED else 0):
        block[word] = _POISON
    return block


@inlined
def shrink(arena: Arena, block: Int64s, words: int) -> Int64s:
    """Free all but the first `words` words, which are whole lanes, of the latest block."""
    arena.top = address(block + words) - address(arena.memory)
    return narrowed(block, 8 * words)
