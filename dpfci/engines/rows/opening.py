"""Making a child, for every kind (Fig. 3 of the paper, as LCM's prefix-preserving closure extension).

Where items absorb, only an itemset that is closed with all rows present can be an answer. A branch adds one
item, and with it those of the earlier branches that all its rows share. If they share any other item, another
branch has the itemset, or none may.
"""

from __future__ import annotations

from collections.abc import Callable

from dpfci.compiled.jit import inlined, routine
from dpfci.engines.rows import column_items, column_nodes, dense_nodes, sparse_nodes
from dpfci.engines.rows.branches import count_branches, inherit_slots, list_branches, slots_of
from dpfci.engines.rows.itemsets import add_item, inherit_items
from dpfci.engines.rows.state import COLUMNS, LISTS, UNITS, RowsNode, RowsWalk


@inlined
def branch_at(node: RowsNode, branch: int) -> int:
    """The place in `branches`."""
    return node.width - 1 - branch if node.backwards else branch - node.own_row


@inlined
def _open_units(walk: RowsWalk, parent: RowsNode, child: RowsNode, first: int, at: int) -> bool:
    slot, bits = parent.branches[at], 0
    for branch in range(first, at + 1):
        bits |= 1 << (parent.branches[branch] & 63)
    child.tally = parent.tallies[slot] if first == at else dense_nodes.tally_with(parent.units, bits)
    child.count = child.tally & walk.goal.count_mask
    return dense_nodes.open_child(walk, parent, child, slot, bits)


@routine
def _settle(walk: RowsWalk, node: RowsNode, measured: bool) -> bool:
    """`measured` says that the items' tallies are known, and that their slots are in order."""
    if walk.gap_limit or not measured:
        if node.layout == UNITS:
            dense_nodes.measure_items(walk, node)
        elif node.layout == COLUMNS:
            column_items.measure_items(walk, node, measured)
        else:
            sparse_nodes.measure_gaps(walk, node)
    if not count_branches(walk, node):
        return False
    if node.layout == UNITS:
        dense_nodes.shrink(walk, node)
    elif node.layout == COLUMNS:
        column_nodes.shrink(walk, node)
    if node.width:
        list_branches(walk, node, measured or not walk.goal.by_count)
    return True


def opener(measure: Callable[[RowsWalk, RowsNode], bool]) -> Callable[..., bool]:
    """`measure(walk, node)` sets `walk.gap_limit`, and tells whether its subtree may hold an answer."""

    @inlined
    def open_child(walk: RowsWalk, parent: RowsNode, child: RowsNode, first: int, at: int) -> bool:
        """Lay out the child that adds the items of the branches from `first` to `at`.

        False if it is pruned.
        """
        sparse = parent.layout == LISTS
        if sparse:
            sparse_nodes.pick_rows(walk, parent, child, parent.branches[at])
        else:
            inherit_slots(walk, parent, child, at)
            if parent.layout == UNITS:
                closed = _open_units(walk, parent, child, first, at)
            else:
                joining = slots_of(walk, parent, first, at + 1)
                closed = column_nodes.open_child(walk, parent, child, first, at + 1, joining)
            if not closed:
                return False
        if not measure(walk, child):
            return False
        if sparse and not sparse_nodes.lay_out_child(walk, parent, child, parent.branches[at]):
            return False
        if parent.count < 0 and child.layout == COLUMNS:  # Threads share the root, and must only read it.
            column_nodes.sums_by_descent(walk, child)
        return _settle(walk, child, sparse)

    return open_child


@routine
def pick_holders(walk: RowsWalk, node: RowsNode, slot: int) -> RowsNode:
    """For a trial: the next node on the path, with those of this one's rows that hold a slot's item."""
    trial = node + 1
    if node.layout == LISTS:
        sparse_nodes.pick_rows(walk, node, trial, slot)
    elif node.layout == COLUMNS:
        column_nodes.pick_rows(walk, node, trial, slot)
    else:
        trial.layout, trial.tally, trial.slots, trial.ranks = (
            UNITS,
            node.tallies[slot],
            node.slots,
            node.ranks,
        )
        trial.count = trial.tally & walk.goal.count_mask
        inherit_items(walk, node, trial, 1)  # Rows that came as patterns are found by their items.
        add_item(trial, walk.goal.codes[node.ranks[slot]])
        dense_nodes.pick_units(walk, node, trial, slot, 1 << (slot & 63))
    return trial
