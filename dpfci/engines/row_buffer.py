"""Where a search writes the rows that it finds."""

from __future__ import annotations

from typing import Any

from dpfci.compiled.jit import inlined
from dpfci.compiled.narrow import copy_16
from dpfci.compiled.pointers import Floats, Int32s, Int64s
from dpfci.compiled.records import Record


class RowBuffer(Record):
    """The buffer holds the itemsets end to end, and the result's columns under their own names."""

    size: int
    capacity: int
    item_capacity: int
    """Past this many items, `items` still has space for the longest itemset."""
    borderline_out: int
    offsets: Int32s
    items: Int32s
    count: Int64s
    expected_support: Floats
    frequent_probability: Floats
    probability: Floats
    error: Floats
    method: Int64s
    probabilistic_support: Int64s


@inlined
def is_full(found: RowBuffer) -> bool:
    return found.size == found.capacity or found.offsets[found.size] > found.item_capacity


@inlined
def add_row(found: RowBuffer, itemset: Any, length: int) -> int:
    """Append an itemset and return its row. The itemset is read in whole blocks of sixteen items."""
    row, items = found.size, found.items + found.offsets[found.size]
    for first in range(0, length, 16):
        copy_16(items + first, itemset + first)
    found.offsets[row + 1], found.size = found.offsets[row] + length, row + 1
    return row
