"""A node's frequent probability, by the cheapest way that is accurate enough."""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import routine
from dpfci.compiled.lanes import LANES, load, splat, store
from dpfci.engines.closed.integer_sums import all_sums, tail_of_sums
from dpfci.engines.closed.spectrum import row_probabilities, transform
from dpfci.engines.closed.state import MEAN, SUM_WORDS, ClosedNode, ClosedWalk, sums_of
from dpfci.engines.closed.units import rows_of
from dpfci.engines.tails.series import FAR, NATS

FEW = 96
"""Up to this many rows, their product is cheaper than the series, and never needs a second try."""
_SERIES_ERROR = 3e-8


@routine
def _measure_by_sums(walk: ClosedWalk, node: ClosedNode) -> bool:
    goal, support, units = walk.goal, walk.support, node.units
    support.additive, support.sure, support.words, support.blocks = 1, 1, SUM_WORDS, 0
    support.state = take(walk.arena, SUM_WORDS)
    low, high = splat(0), splat(0)
    for unit in range(node.units.size):
        low += load(sums_of(units, unit))
        if node.units.merged:
            high += load(sums_of(units, unit) + LANES)
    store(support.state, low)
    support.mean = support.state[MEAN] / goal.sum_scale
    support.frequent, support.error = 1.0, FAR
    walk.spent += node.units.size
    excess = support.mean - goal.min_support
    if excess > 0.0 and excess * excess > 2.0 * NATS * support.mean:  # Chernoff's bound on the lower tail
        return True
    if not node.units.merged:
        low = splat(0)
        for unit in range(node.units.size):
            sums = all_sums(sums_of(units, unit), 0, goal.sum_scale)
            low, high = low + sums[0], high + sums[1]
    store(support.state, low)
    store(support.state + LANES, high)
    support.frequent, support.error = tail_of_sums(walk, support.state)
    support.sure = support.frequent == 1.0 and support.error <= FAR
    return support.error <= _SERIES_ERROR


@routine
def measure_support(walk: ClosedWalk, node: ClosedNode) -> bool:
    """Fill `walk.support`. Return whether the node or a superset can be frequent enough."""
    support = walk.support
    if node.count <= FEW or not _measure_by_sums(walk, node):
        rows = rows_of(walk, node)
        probabilities = row_probabilities(walk, rows)
        transform(walk, probabilities, rows.size, probabilities, 0, 0)
    return support.frequent + support.error > walk.aims.give_up_at and support.mean >= walk.goal.floor
