"""A node's frequent probability, by the cheapest way that is accurate enough."""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import routine
from dpfci.compiled.lanes import splat, store
from dpfci.engines.rows.integer_sums import tail_of_sums
from dpfci.engines.rows.node_sums import add_up, mass_of
from dpfci.engines.rows.spectrum import transform
from dpfci.engines.rows.state import SUM_WORDS, RowsNode, RowsWalk
from dpfci.engines.rows.units import row_probabilities, rows_of
from dpfci.engines.tails.series import FAR, NATS, is_beyond_doubt

FEW = 96
"""Up to this many rows, their product is cheaper than the series, and never needs a second try."""
_SERIES_ERROR, _LONG_SERIES_ERROR = 3e-8, 1.5e-7
"""The second is for millions of rows, whose sums have fewer digits to spare."""


@routine
def _measure_by_sums(walk: RowsWalk, node: RowsNode) -> bool:
    goal, support = walk.goal, walk.support
    support.additive, support.sure, support.words, support.blocks = 1, 1, SUM_WORDS, 0
    support.mean, support.frequent, support.error = mass_of(node) / goal.sum_scale, 1.0, FAR
    if is_beyond_doubt(support.mean, goal.min_support, NATS):
        support.state = take(walk.arena, SUM_WORDS)
        store(support.state, splat(0))  # Only what is taken out of it will matter.
        return True
    support.state = add_up(walk, node)
    support.frequent, support.error = tail_of_sums(walk, support.state)
    support.sure = support.frequent == 1.0 and support.error <= FAR
    return support.error <= min(_SERIES_ERROR + 1e-14 * node.count, _LONG_SERIES_ERROR)


@routine
def measure_support(walk: RowsWalk, node: RowsNode) -> bool:
    """Fill `walk.support`. Return whether the node or a superset can be frequent enough."""
    support, walk.gap_limit = walk.support, walk.goal.ignored_log
    if node.count <= FEW or not _measure_by_sums(walk, node):
        rows = rows_of(walk, node)
        probabilities = row_probabilities(walk, rows)
        transform(walk, probabilities, rows.size, probabilities, 0, 0)
    return support.frequent + support.error > walk.aims.give_up_at and support.mean >= walk.goal.floor
