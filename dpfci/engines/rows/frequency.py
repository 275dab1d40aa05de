"""A node's frequent probability, by the cheapest way that is accurate enough."""

from __future__ import annotations

from dpfci.compiled.jit import inlined, routine
from dpfci.engines.rows.integer_sums import tail_of_sums
from dpfci.engines.rows.node_sums import add_up, mass_of
from dpfci.engines.rows.spectrum import transform
from dpfci.engines.rows.state import ADDITIVE, FEW, SUM_WORDS, RowsNode, RowsWalk
from dpfci.engines.rows.units import chances_of
from dpfci.engines.tails.series import FAR, NATS, is_beyond_doubt

_SERIES_ERROR, _LONG_SERIES_ERROR = 3e-8, 1.5e-7
"""The second is for millions of rows, whose sums have fewer digits to spare."""


@inlined
def _measure_by_sums(walk: RowsWalk, node: RowsNode) -> bool:
    goal, support = walk.goal, walk.support
    support.sure, support.words, support.blocks = 1, SUM_WORDS, ADDITIVE
    support.frequent, support.error = 1.0, FAR
    # Where it is frequent beyond doubt, only what is taken out of the sums will matter: any words will do.
    support.state, support.mean = node.units.pool, mass_of(node) / goal.sum_scale
    if is_beyond_doubt(support.mean, goal.min_support, NATS):
        return True
    support.state = add_up(walk, node)
    support.frequent, support.error = tail_of_sums(walk, support.state)
    support.sure = support.frequent == 1.0 and support.error <= FAR
    return support.error <= min(_SERIES_ERROR + 1e-14 * node.count, _LONG_SERIES_ERROR)


@routine
def measure_support(walk: RowsWalk, node: RowsNode) -> bool:
    """Fill `walk.support`. Return whether the node or a superset can be frequent enough."""
    support, walk.gap_limit = walk.support, walk.goal.ignored_length
    if walk.goal.certain:
        support.mean, support.frequent, support.error = node.count, node.count >= walk.goal.min_support, 0.0
        support.blocks, support.words, support.sure = 0, 0, 1
    elif node.count <= FEW or not _measure_by_sums(walk, node):
        probabilities = chances_of(walk, node)
        transform(walk, probabilities, node.count, probabilities, 0, 0)
    return support.frequent + support.error > walk.aims.give_up_at and support.mean >= walk.goal.floor
