"""One node of the search, for each kind. Each has its own kernel, so a run compiles only what it needs."""

from __future__ import annotations

from typing import Any

from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.pointers import pointer
from dpfci.compiled.words import lowest_bit
from dpfci.engines.kinds import CLOSED, FREQUENT, MAXIMAL, SUPPORT_CLOSED
from dpfci.engines.protocol import OWN_ROW
from dpfci.engines.row_buffer import add_row
from dpfci.engines.rows.closedness import report_if_closed
from dpfci.engines.rows.frequency import may_be_frequent
from dpfci.engines.rows.itemsets import add_item, inherit_items
from dpfci.engines.rows.layouts import frequent_together, pick_holders
from dpfci.engines.rows.opening import branch_at, make_open_child
from dpfci.engines.rows.state import RowsNode, RowsWalk, as_rows_walk, planes_of
from dpfci.engines.rows.supports import measure_frequency, probabilistic_support, reaches
from dpfci.engines.traversal import depth_first


def _walk_kernel(name: str, measure: Any, report: Any, branching: Any) -> Any:
    """Build a kind's kernel. `report(walk, node)` adds an answer's row, and may use the latest `measure`."""
    branch_out = branching(make_open_child(measure))

    @inlined
    def enter(walk: RowsWalk, depth: int, reporting: bool) -> bool:
        parent, node = walk.path + depth, walk.path + (depth + 1)
        if parent.branch < parent.own_row:
            if not (reporting and parent.length and measure(walk, parent)):
                return False
            node = parent
        elif branch_out(walk, parent, node, branch_at(parent, parent.branch)):
            node.top = walk.arena.top
        else:
            return False
        if reporting and node.length >= walk.goal.min_length:
            report(walk, node)
        return parent.branch >= parent.own_row

    return depth_first(name, as_rows_walk, enter)


def _one_item(open_child: Any) -> Any:
    @inlined
    def branch_out(walk: RowsWalk, parent: RowsNode, child: RowsNode, at: int) -> bool:
        return open_child(walk, parent, child, at, at)

    return branch_out


@inlined
def _add(walk: RowsWalk, node: RowsNode) -> int:
    found, row = walk.found, add_row(walk.found, node.itemset, node.length)
    found.count[row], found.expected_support[row] = node.count, node.mean
    found.frequent_probability[row] = node.frequent
    walk.spent += 15
    return row


@inlined
def _is_absorbed(walk: RowsWalk, node: RowsNode, support: int, by_gaps: bool) -> bool:
    """Return whether the node reaches the support with a further item. `by_gaps` tries short gaps only."""
    top = walk.arena.top
    for plane in range(planes_of(node)):
        items = node.short[plane] if by_gaps else node.live[plane]
        while items:
            slot, items = 64 * plane + lowest_bit(items), items & items - 1
            if reaches(walk, pick_holders(walk, node, slot), support):
                return True
            walk.arena.top = top
    return False


# Kind support-closed.


@routine
def _measure_support(walk: RowsWalk, node: RowsNode) -> bool:
    if not measure_frequency(walk, node):
        return False
    node.support = probabilistic_support(walk, node)
    return node.support >= walk.goal.floor_support


@routine
def _report_unless_absorbed(walk: RowsWalk, node: RowsNode) -> None:
    if not (walk.gap_limit and _is_absorbed(walk, node, node.support, True)):
        row = _add(walk, node)
        walk.found.probabilistic_support[row] = node.support


# Kind frequent. An item that all of a node's rows hold is among its first branches, and needs no search.


@inlined
def _measure_above_floor(walk: RowsWalk, node: RowsNode) -> bool:
    """Return whether the node is frequent and near the floor: rounding can lift a superset's mean."""
    return (
        measure_frequency(walk, node)
        and node.mean * (1 + 1e-12) + node.count * walk.goal.sum_quantum >= walk.goal.floor
    )


@inlined
def _add_above_floor(walk: RowsWalk, node: RowsNode) -> None:
    if node.mean >= walk.goal.floor:
        _add(walk, node)


def _with_twins(open_child: Any) -> Any:
    @inlined
    def branch_out(walk: RowsWalk, parent: RowsNode, child: RowsNode, at: int) -> bool:
        goal, slot = walk.goal, parent.branches[at]
        if parent.tallies[slot] & goal.count_mask != parent.count:
            return open_child(walk, parent, child, at, at)
        inherit_items(walk, parent, child, 1)
        add_item(child, goal.codes[parent.ranks[slot]])
        child.count, child.mean, child.frequent = parent.count, parent.mean, parent.frequent
        child.ranks, child.tallies, child.branches = parent.ranks, parent.tallies, parent.branches
        child.width = at if child.length < goal.max_length and child.length + at >= goal.min_length else 0
        child.own_row = child.backwards = 0
        return True

    return branch_out


# Kind maximal. If a node's first branches are frequent all together, only their union can be an answer.


@inlined
def _is_frequent(walk: RowsWalk, node: RowsNode) -> bool:
    return node.tally >= walk.goal.branch_tally and reaches(walk, node, walk.goal.min_support)


def _with_unions(open_child: Any) -> Any:
    @inlined
    def branch_out(walk: RowsWalk, parent: RowsNode, child: RowsNode, at: int) -> bool:
        if at + 1 < parent.together or not open_child(walk, parent, child, at * (at >= parent.together), at):
            return False
        frequent_together(walk, child)
        return True

    return branch_out


@routine
def _report_if_maximal(walk: RowsWalk, node: RowsNode) -> None:
    if node.together or _is_absorbed(walk, node, walk.goal.min_support, False):
        return
    if measure_frequency(walk, node):
        _add_above_floor(walk, node)


KERNELS = {
    # A low value drops its own itemset alone, since a superset can be likelier.
    CLOSED: _walk_kernel("rows_closed", may_be_frequent, report_if_closed, _one_item),
    SUPPORT_CLOSED: _walk_kernel("rows_support_closed", _measure_support, _report_unless_absorbed, _one_item),
    FREQUENT: _walk_kernel("rows_frequent", _measure_above_floor, _add_above_floor, _with_twins),
    MAXIMAL: _walk_kernel("rows_maximal", _is_frequent, _report_if_maximal, _with_unions),
}


@kernel
def write_rows_fork(state: Any, depth: int, codes: Any) -> tuple[int, int]:
    walk = as_rows_walk(pointer(state))
    node = walk.path + depth
    for place in range(node.length):
        codes[place] = node.itemset[place]
    for branch in range(node.width):
        code = OWN_ROW
        if branch >= node.own_row:
            code = walk.goal.codes[node.ranks[node.branches[branch_at(node, branch)]]]
        codes[node.length + branch] = code
    return node.length, node.width
