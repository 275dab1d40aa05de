"""A node's sums, whatever its layout."""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined
from dpfci.compiled.lanes import LANES, splat, store
from dpfci.compiled.pointers import Int64s
from dpfci.engines.rows.column_nodes import sums_by_descent
from dpfci.engines.rows.integer_sums import all_sums
from dpfci.engines.rows.state import COLUMNS, MEAN, SUM_WORDS, RowsNode, RowsWalk, sums_of


@inlined
def add_up(walk: RowsWalk, node: RowsNode) -> Int64s:
    """The sixteen words of all its units together, to be read only."""
    if node.layout == COLUMNS:
        return sums_by_descent(walk, node)
    units, sums, low, high, scale = (
        node.units,
        take(walk.arena, SUM_WORDS),
        splat(0),
        splat(0),
        walk.goal.sum_scale,
    )
    for unit in range(units.size):
        own = all_sums(sums_of(units, unit), units.merged, scale)
        low, high = low + own[0], high + own[1]
    store(sums, low)
    store(sums + LANES, high)
    walk.spent += units.size * (3 - 2 * units.merged)
    return sums


@inlined
def mass_of(node: RowsNode) -> int:
    """The sum of its rows' MEAN."""
    mass = node.mass if node.layout == COLUMNS else 0
    for unit in range(0 if node.layout == COLUMNS else node.units.size):
        mass += sums_of(node.units, unit)[MEAN]
    return mass
