"""A node's own items, kept in the order of their codes, and what ends its subtree whatever its layout."""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined
from dpfci.compiled.lanes import LANES, bit_length, load, splat, store
from dpfci.compiled.pointers import as_int32s, as_int64s
from dpfci.engines.closed.state import ClosedNode, ClosedWalk


@inlined
def inherit_items(walk: ClosedWalk, parent: ClosedNode, child: ClosedNode, added: int) -> None:
    """Copy the parent's itemset, with room for `added` more items."""
    items = take(walk.arena, (parent.length + added) >> 1)
    for word in range(0, (parent.length + 1) >> 1, LANES):
        store(items + word, load(as_int64s(parent.itemset) + word))
    child.itemset, child.length = as_int32s(items), parent.length


@inlined
def add_item(node: ClosedNode, code: int) -> None:
    items, carried = node.itemset, code
    for place in range(node.length):
        item = items[place]
        items[place], carried = min(item, carried), max(item, carried)
    items[node.length] = carried
    node.length += 1


@inlined
def limit_width(walk: ClosedWalk, node: ClosedNode) -> None:
    """Leave the node no branches if none can lead to an itemset of a length that is wanted."""
    if node.length == walk.goal.max_length or node.length + node.width < walk.goal.min_length:
        node.width = 0


@inlined
def is_absorbed(walk: ClosedWalk, node: ClosedNode, planes: int) -> bool:
    """Whether an item that the subtree never takes in has a gap that is too often empty.

    This is superset pruning with probabilities: the gap only shrinks further down, so all of it is out.
    """
    absorbers, limit = 0, splat(walk.goal.rejecting_log - node.count)
    for plane in range(planes):
        others = node.live[plane] & ~node.extending[plane]
        for first in range(0, bit_length(others), LANES):
            absorbers |= (limit >= load(node.gap_logs + 64 * plane + first)) & others >> first
    return absorbers != 0
