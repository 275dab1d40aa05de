"""A node's frequent probability, by the cheapest way that is accurate enough."""

from __future__ import annotations

from dpfci.compiled.jit import inlined, routine
from dpfci.engines.rows.integer_sums import tail_of_sums
from dpfci.engines.rows.layouts import add_up, chances_of, mass_of
from dpfci.engines.rows.spectrum import transform
from dpfci.engines.rows.state import ADDITIVE, FEW, MEAN, SUM_WORDS, RowsNode, RowsWalk, is_sure, least_mass
from dpfci.engines.tails.series import FAR, NATS, is_surely_reached

_SERIES_ERROR, _LONG_SERIES_ERROR = 3e-8, 1.5e-7
"""The series may be off by this much. The second is for millions of rows, whose sums keep fewer digits."""


@inlined
def _measure_by_sums(walk: RowsWalk, node: RowsNode) -> bool:
    goal, support = walk.goal, walk.support
    support.sure, support.words, support.blocks = 1, SUM_WORDS, ADDITIVE
    support.frequent, support.error = 1.0, FAR
    least = least_mass(goal, node.tally) * goal.tally_quantum
    if is_surely_reached(least, node.count, goal.min_support, NATS):
        # Only what is taken out of the sums will matter, so any words will do.
        support.state, support.mean = node.units.pool, mass_of(node) * goal.sum_quantum
        return True
    support.state = add_up(walk, node)
    support.mean = support.state[MEAN] * goal.sum_quantum
    support.frequent, support.error = tail_of_sums(walk, support.state)
    support.sure = support.frequent == 1.0 and support.error <= FAR
    return support.error <= min(_SERIES_ERROR + 1e-14 * node.count, _LONG_SERIES_ERROR)


@routine
def measure_support(walk: RowsWalk, node: RowsNode) -> bool:
    """Fill `walk.support`. Return whether the node or a superset can be frequent enough."""
    support, walk.support.measured = walk.support, 1
    if walk.goal.certain:
        support.mean, support.frequent, support.error = node.count, node.count >= walk.goal.min_support, 0.0
        support.blocks, support.words, support.sure = 0, 0, 1
    elif node.count <= FEW or not _measure_by_sums(walk, node):
        probabilities = chances_of(walk, node)
        transform(walk, probabilities, node.count, probabilities, 0, 0)
    return support.frequent + support.error > walk.accuracy.give_up_at and support.mean >= walk.goal.floor


@inlined
def may_be_frequent(walk: RowsWalk, node: RowsNode) -> bool:
    """Run `measure_support`, unless the tally shows the node frequent: a gap may yet rule it out."""
    walk.support.measured, walk.gap_limit = 0, walk.goal.ignored_length
    return is_sure(walk.goal, node.tally) or measure_support(walk, node)
