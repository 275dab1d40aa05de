"""A node's own items, kept in the order of their codes, and what ends its subtree whatever its layout."""

from __future__ import annotations

from dpfci.jit import inlined
from dpfci.kernels.arena import take
from dpfci.kernels.closed.records import Node, Work
from dpfci.kernels.lanes import LANES, bit_length, load, splat, store
from dpfci.kernels.memory import as_int32s, as_int64s


@inlined
def inherit_items(work: Work, parent: Node, child: Node, added: int) -> None:
    """Copy the parent's itemset, with room for `added` more items."""
    items = take(work.arena, (parent.length + added) >> 1)
    for word in range(0, (parent.length + 1) >> 1, LANES):
        store(items + word, load(as_int64s(parent.itemset) + word))
    child.itemset, child.length = as_int32s(items), parent.length


@inlined
def add_item(node: Node, code: int) -> None:
    items, carried = node.itemset, code
    for place in range(node.length):
        item = items[place]
        items[place], carried = min(item, carried), max(item, carried)
    items[node.length] = carried
    node.length += 1


@inlined
def limit_width(work: Work, node: Node) -> None:
    """Leave the node no branches if none can lead to an itemset of a length that is wanted."""
    if node.length == work.goal.max_length or node.length + node.width < work.goal.min_length:
        node.width = 0


@inlined
def is_absorbed(work: Work, node: Node, planes: int) -> bool:
    """Whether an item that the subtree never takes in has a gap that is too often empty.

    This is superset pruning with probabilities: the gap only shrinks further down, so all of it is out.
    """
    absorbers, limit = 0, splat(work.goal.rejecting_log - node.count)
    for plane in range(planes):
        others = node.live[plane] & ~node.extending[plane]
        for first in range(0, bit_length(others), LANES):
            absorbers |= (limit >= load(node.gap_logs + 64 * plane + first)) & others >> first
    return absorbers != 0
