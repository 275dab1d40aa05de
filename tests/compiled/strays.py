"""Kernels that touch one place of their memory, and for each the first and last places that it may touch."""

import numpy as np

from dpfci.compiled import checks
from dpfci.compiled.arena import Arena, new_arena, take
from dpfci.compiled.jit import kernel
from dpfci.compiled.lanes import load, splat, store, store_chosen, total
from dpfci.compiled.narrow import copy_16
from dpfci.compiled.pointers import Int64s, as_bytes, as_int32s, find_byte, pointer, word_at
from dpfci.compiled.records import Pins, Record


class Cell(Record):
    value: int
    words: Int64s


as_arena, as_cell = Arena.viewer(), Cell.viewer()
ALLOWED = {
    "read": (0, 15),
    "write": (0, 15),
    "load": (0, 8),
    "store": (0, 8),
    "store_chosen": (0, 8),
    "copy_16": (0, 16),
    "word_at": (0, 120),
    "find_byte": (0, 118),
    "arena block": (0, 7),
    "record": (0, 2),
    "record's pointer": (0, 15),
    "array": (-16, 15),
}


@kernel
def touch(how, at, words, arena, cells):
    start = pointer(words)
    if how == 0:
        return start[at]
    if how == 1:
        start[at] = 1
    elif how == 2:
        return total(load(start + at))
    elif how == 3:
        store(start + at, splat(1))
    elif how == 4:
        store_chosen(start + at, 1, splat(1))
    elif how == 5:
        copy_16(as_int32s(start) + at, as_int32s(start))
    elif how == 6:
        return word_at(as_bytes(start), at)
    elif how == 7:
        return find_byte(as_bytes(start), at, at + 10, 7)
    elif how == 8:
        room = as_arena(pointer(arena))
        room.top = 0
        _, block, _ = take(room, 7), take(room, 7), take(room, 7)
        block[at] = 1
    elif how == 9:
        return (as_cell(pointer(cells)) + at).value
    elif how == 10:
        return as_cell(pointer(cells)).words[at]
    elif how == 11:
        return words[at]
    else:
        return -1  # Never run.
    return 0


def is_caught(name, at):
    pins, words, cells = Pins(), np.zeros(16, np.int64), np.zeros(3, Cell.dtype)
    cells[:1] = pins.record(Cell, words=words)
    try:
        touch(
            list(ALLOWED).index(name), at, words, new_arena(pins, 1024).view(np.int64), cells.view(np.int64)
        )
    except IndexError:
        return True
    return False


def report():
    caught = {
        name: [is_caught(name, at) for at in (first - 1, first, last, last + 1)]
        for name, (first, last) in ALLOWED.items()
    }
    return {"caught": caught, "lines": checks.lines_run()[__file__]}
