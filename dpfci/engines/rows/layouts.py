"""The operations that every node layout offers. No other file reads `node.layout`.

    LISTS     `sparse_nodes`                    each row lists the items that it holds
    UNITS     `dense_nodes`                     each unit has a bit for each item that it lacks
    COLUMNS   `column_nodes`, `column_items`    each item has a bit for each row that holds it

The layout changes no bit of a result. A child has its parent's layout, except that `sparse_children` chooses
anew for each child of lists. Lists and units both keep their own rows in `node.units`, so they share some
cases below. A new layout needs a case in each function here.
"""

from __future__ import annotations

from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.pointers import Floats, Int64s
from dpfci.engines.rows import column_items, column_nodes, dense_nodes, sparse_nodes
from dpfci.engines.rows.branches import inherit_slots, slots_of
from dpfci.engines.rows.state import COLUMNS, FEW, LISTS, MEAN, UNITS, RowsNode, RowsWalk, Units, sums_of
from dpfci.engines.rows.units import add_up_units, row_probabilities, unmerged


@inlined
def start_child(walk: RowsWalk, parent: RowsNode, child: RowsNode, first: int, at: int) -> bool:
    """Give the child the rows that hold the items of branches `first` to `at`. Return False if it is pruned.

    A parent of lists takes one branch only.
    """
    if parent.layout == LISTS:
        sparse_nodes.pick_rows(walk, parent, child, parent.branches[at])
        return True
    child.layout = parent.layout
    inherit_slots(walk, parent, child, at)
    if parent.layout == UNITS:
        return dense_nodes.open_child(walk, parent, child, first, at)
    return column_nodes.open_child(walk, parent, child, first, at + 1, slots_of(walk, parent, first, at + 1))


@inlined
def finish_child(walk: RowsWalk, parent: RowsNode, child: RowsNode, at: int) -> bool:
    """Do the work that only a frequent child is worth. Return False if it is pruned."""
    if parent.layout == LISTS and not sparse_nodes.lay_out_child(walk, parent, child, parent.branches[at]):
        return False
    if parent.count < 0 and child.layout == COLUMNS:  # Threads share the root, and must only read it.
        column_nodes.incremental_sums(walk, child)
    return True


@inlined
def measures_children(parent: RowsNode) -> bool:
    """Return whether `finish_child` leaves a child with exact `tallies`, and its slots in branch order."""
    return parent.layout == LISTS


@inlined
def measure_items(walk: RowsWalk, node: RowsNode, measured: bool) -> None:
    """Fill the node's `gap_lengths` and `short`, and its `tallies` unless they are `measured` already."""
    if node.layout == UNITS:
        dense_nodes.measure_items(walk, node)
    elif node.layout == COLUMNS:
        column_items.measure_items(walk, node, measured)
    else:
        sparse_nodes.measure_gaps(walk, node)


@inlined
def shrink(walk: RowsWalk, node: RowsNode) -> None:
    """Drop the items and rows that the subtree does not need, where that pays. Lists have none to drop."""
    if node.layout == UNITS:
        dense_nodes.shrink(walk, node)
    elif node.layout == COLUMNS:
        column_nodes.shrink(walk, node)


@inlined
def frequent_together(walk: RowsWalk, node: RowsNode) -> None:
    """Set `node.together`. Lists leave it at 0, which only prunes less."""
    if node.layout == UNITS:
        dense_nodes.frequent_together(walk, node)
    elif node.layout == COLUMNS:
        column_nodes.frequent_together(walk, node)


@routine
def pick_holders(walk: RowsWalk, node: RowsNode, slot: int) -> RowsNode:
    """Return a trial node, the next on the path, with those of the node's rows that hold a slot's item."""
    trial = node + 1
    if node.layout == LISTS:
        sparse_nodes.pick_rows(walk, node, trial, slot)
    elif node.layout == COLUMNS:
        column_nodes.pick_rows(walk, node, trial, slot)
    else:
        dense_nodes.pick_rows(walk, node, trial, slot)
    return trial


@inlined
def rows_of(walk: RowsWalk, node: RowsNode) -> Units:
    """Return the node's rows as unmerged units, in the database's order."""
    if node.layout == COLUMNS:
        return column_nodes.rows_of(walk, node)
    return unmerged(walk, node) if node.units.merged else node.units


@inlined
def chances_of(walk: RowsWalk, node: RowsNode) -> Floats:
    """Return the probabilities of the node's rows, to be read only. A spare set of lanes follows them."""
    if node.layout == COLUMNS:
        return column_nodes.chances_of(walk, node)
    return row_probabilities(walk, rows_of(walk, node))


@inlined
def add_up(walk: RowsWalk, node: RowsNode) -> Int64s:
    """Return the sixteen sums of all the node's rows together, to be read only."""
    if node.layout == COLUMNS:
        return column_nodes.incremental_sums(walk, node)
    return add_up_units(walk, node.units)


@inlined
def has_quick_sums(node: RowsNode) -> bool:
    """Return whether `add_up` is cheaper than summing the node's rows as floats."""
    if node.layout == COLUMNS and column_nodes.builds_on_parent(node):
        return node.count > 8 * ((node + -1).count - node.count) + FEW
    return node.units.merged != 0


@inlined
def mass_of(node: RowsNode) -> int:
    """Return the sum of MEAN over the node's rows."""
    mass = node.mass if node.layout == COLUMNS else 0
    for unit in range(0 if node.layout == COLUMNS else node.units.size):
        mass += sums_of(node.units, unit)[MEAN]
    return mass


@inlined
def write_gaps(walk: RowsWalk, node: RowsNode, units: Units, keys: Int64s, loosely: bool) -> Units:
    """Write the members of `walk.gaps`, and the bitset of each key's gap. Return the units that were read.

    With `loosely`, all the units may be members if they fit in a word.
    """
    if node.layout == COLUMNS:
        walk.gaps.member_places, walk.gaps.members = units.places, node.count
        loosely &= node.count <= 64
        members = node.row_mask if loosely else column_nodes.gap_members(walk, node, keys)
        if node.columns.words == 1:
            column_nodes.write_gaps(walk, node, keys, members, 1)
        else:
            column_nodes.write_gaps(walk, node, keys, members, node.columns.words)
    elif node.layout == LISTS:
        sparse_nodes.write_gaps(walk, node, keys)
    elif loosely and units.size <= 64:
        dense_nodes.write_gaps(walk, units, keys, 1)
    else:
        units = dense_nodes.gap_members(walk, units, keys)
        dense_nodes.write_gaps(walk, units, keys, (units.size + 63) >> 6)
    return units
