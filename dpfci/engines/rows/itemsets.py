"""A node's own items, kept in the order of their codes."""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined
from dpfci.compiled.lanes import LANES, load, popcount, store
from dpfci.compiled.narrow import insert_16
from dpfci.compiled.pointers import Int64s, as_int32s, as_int64s
from dpfci.compiled.sorting import sort_in_place
from dpfci.compiled.words import lowest_bit
from dpfci.engines.rows.state import RowsNode, RowsWalk, planes_of

_FEW = 32


@inlined
def inherit_items(walk: RowsWalk, parent: RowsNode, child: RowsNode, added: int) -> None:
    """Copy the parent's itemset, with space for `added` more items."""
    items = take(walk.arena, (parent.length + added) >> 1)
    for word in range(0, (parent.length + 1) >> 1, LANES):
        store(items + word, load(as_int64s(parent.itemset) + word))
    child.itemset, child.length = as_int32s(items), parent.length


@inlined
def add_item(node: RowsNode, code: int) -> None:
    carried = code
    for first in range(0, node.length + 1, 16):
        carried = insert_16(node.itemset + first, node.length - first, carried)
    node.length += 1


@inlined
def add_items(node: RowsNode, codes: Int64s, count: int) -> None:
    if count > _FEW:
        for place in range(count):
            node.itemset[node.length + place] = codes[place]
        node.length += count
        sort_in_place(node.itemset, node.length)
        return
    for place in range(count):
        add_item(node, codes[place])


@inlined
def extend_itemset(walk: RowsWalk, parent: RowsNode, child: RowsNode, joining: Int64s) -> bool:
    """Give the child the parent's items and those in `joining`. Return False if they are too many."""
    added = 0
    for plane in range(planes_of(parent)):
        added += popcount(joining[plane])
    if parent.length + added > walk.goal.max_length:
        return False
    inherit_items(walk, parent, child, added)
    codes, end = take(walk.arena, added), 0
    for plane in range(planes_of(parent)):
        items = joining[plane]
        while items:
            codes[end] = walk.goal.codes[parent.ranks[64 * plane + lowest_bit(items)]]
            end, items = end + 1, items & items - 1
    add_items(child, codes, added)
    return True
