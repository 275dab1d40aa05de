"""Making a child, for every kind (Fig. 3 of the paper, as LCM's prefix-preserving closure extension).

Where items absorb, only an itemset that is closed with all rows present can be an answer. A branch adds one
item, and with it those of the earlier branches that all its rows share. If they share any other item, another
branch has the itemset, or none may.
"""

from __future__ import annotations

from collections.abc import Callable

from dpfci.compiled.jit import inlined, routine
from dpfci.engines.rows import layouts
from dpfci.engines.rows.branches import count_branches, list_branches
from dpfci.engines.rows.state import RowsNode, RowsWalk


@inlined
def branch_at(node: RowsNode, branch: int) -> int:
    """Return the place in `node.branches` of a branch number."""
    return node.width - 1 - branch if node.backwards else branch - node.own_row


@routine
def _find_branches(walk: RowsWalk, node: RowsNode, measured: bool) -> bool:
    """Measure the node's items unless they are `measured`, and list its branches. Return False if pruned."""
    if walk.gap_limit or not measured:
        layouts.measure_items(walk, node, measured)
    if not count_branches(walk, node):
        return False
    layouts.shrink(walk, node)
    if node.width:
        list_branches(walk, node, measured or not walk.goal.by_count)
    return True


def make_open_child(measure: Callable[[RowsWalk, RowsNode], bool]) -> Callable[..., bool]:
    """Build `open_child`. `measure(walk, node)` sets `walk.gap_limit`, and returns False to prune."""

    @inlined
    def open_child(walk: RowsWalk, parent: RowsNode, child: RowsNode, first: int, at: int) -> bool:
        """Make the child that adds the items of branches `first` to `at`. Return False if it is pruned."""
        measured = layouts.measures_children(parent)
        if not (layouts.start_child(walk, parent, child, first, at) and measure(walk, child)):
            return False
        return layouts.finish_child(walk, parent, child, at) and _find_branches(walk, child, measured)

    return open_child
