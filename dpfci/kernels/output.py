"""Where a search writes the rows that it finds."""

from __future__ import annotations

from typing import Any

from dpfci.jit import inlined
from dpfci.kernels.memory import Floats, Int32s, Int64s, Record


class Output(Record):
    """The itemsets end to end, and the result's columns under their own names."""

    size: int
    capacity: int
    item_capacity: int
    """Past this there is still room for the longest itemset."""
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
def is_full(output: Output) -> bool:
    return output.size == output.capacity or output.offsets[output.size] > output.item_capacity


@inlined
def add_row(output: Output, itemset: Any, length: int) -> int:
    """Append an itemset, and return the row for its values."""
    row, items = output.size, output.items + output.offsets[output.size]
    for place in range(length):
        items[place] = itemset[place]
    output.offsets[row + 1], output.size = output.offsets[row] + length, row + 1
    return row
