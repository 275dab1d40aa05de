"""One node of the search (Fig. 3 of the paper, as LCM's prefix-preserving closure extension).

Only an itemset that is closed with all rows present can be closed in any world. A branch adds one item, and
with it all the commoner items that its rows share; if they share a rarer one, another branch has it.
A low frequent probability prunes a subtree. A low frequent closed probability drops its own itemset alone,
since a superset can be likelier.
"""

from __future__ import annotations

from typing import Any

from dpfci.compiled.jit import inlined, kernel
from dpfci.compiled.pointers import pointer
from dpfci.engines.closed import dense_nodes, sparse_nodes
from dpfci.engines.closed.closedness import report_if_closed
from dpfci.engines.closed.frequency import measure_support
from dpfci.engines.closed.state import ClosedNode, ClosedWalk, as_closed_walk
from dpfci.engines.protocol import OWN_ROW
from dpfci.engines.traversal import depth_first


@inlined
def _open(walk: ClosedWalk, parent: ClosedNode, child: ClosedNode, pivot: int) -> bool:
    """Lay out the child that adds slot `pivot`, and measure its support. False if its subtree is pruned."""
    if parent.dense:
        if not dense_nodes.pick_units(walk, parent, child, pivot):
            return False
    else:
        sparse_nodes.pick_rows(walk, parent, child, pivot)
    if not measure_support(walk, child):
        return False
    if not (parent.dense or sparse_nodes.lay_out_child(walk, parent, child, pivot)):
        return False
    return not child.dense or dense_nodes.settle_branches(walk, child)


@inlined
def _enter(walk: ClosedWalk, depth: int, reporting: bool) -> bool:
    parent, child = walk.path + depth, walk.path + (depth + 1)
    if parent.branch < parent.own_row:
        if reporting and measure_support(walk, parent):
            report_if_closed(walk, parent)
        return False
    if not _open(walk, parent, child, parent.branches[parent.branch - parent.own_row]):
        return False
    child.top = walk.arena.top
    if reporting:
        report_if_closed(walk, child)
    return True


_traverse = depth_first(_enter)


@kernel
def walk_closed(state: Any, start: Any, stop: Any, budget: int, cancel: Any) -> int:
    return _traverse(as_closed_walk(pointer(state)), start, stop, budget, cancel)


@kernel
def spell_closed_fork(state: Any, depth: int, codes: Any) -> tuple[int, int]:
    walk = as_closed_walk(pointer(state))
    node = walk.path + depth
    for place in range(node.length):
        codes[place] = node.itemset[place]
    for branch in range(node.width):
        code = OWN_ROW
        if branch >= node.own_row:
            code = walk.goal.codes[node.ranks[node.branches[branch - node.own_row]]]
        codes[node.length + branch] = code
    return node.length, node.width
