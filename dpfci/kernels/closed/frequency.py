"""A node's frequent probability, by the cheapest way that is accurate enough."""

from __future__ import annotations

from dpfci.jit import routine
from dpfci.kernels.arena import take
from dpfci.kernels.closed.records import MEAN, SUM_WORDS, Node, Work
from dpfci.kernels.closed.spectrum import row_probabilities, transform
from dpfci.kernels.closed.sums import tail_of_sums, unit_sums
from dpfci.kernels.closed.units import rows_of
from dpfci.kernels.lanes import LANES, load, splat, store
from dpfci.kernels.memory import as_int64s
from dpfci.kernels.series import FAR, NATS

FEW = 96
"""Up to this many rows, their product is cheaper than the series, and never needs a second try."""
_SERIES_ERROR = 3e-8


@routine
def _weigh_by_sums(work: Work, node: Node) -> bool:
    goal, support, units = work.goal, work.support, node.units.sums
    support.additive, support.sure, support.words, support.blocks = 1, 1, SUM_WORDS, 0
    support.state = take(work.arena, SUM_WORDS)
    low, high = splat(0), splat(0)
    for unit in range(node.units.size):
        low += load(as_int64s(units[unit]))
        if node.units.merged:
            high += load(as_int64s(units[unit]) + LANES)
    store(support.state, low)
    support.mean = support.state[MEAN] / goal.sum_scale
    support.frequent, support.error = 1.0, FAR
    work.spent += node.units.size
    excess = support.mean - goal.min_support
    if excess > 0.0 and excess * excess > 2.0 * NATS * support.mean:  # Chernoff's bound on the lower tail
        return True
    if not node.units.merged:
        low = splat(0)
        for unit in range(node.units.size):
            sums = unit_sums(as_int64s(units[unit]), 0, goal.sum_scale)
            low, high = low + sums[0], high + sums[1]
    store(support.state, low)
    store(support.state + LANES, high)
    support.frequent, support.error = tail_of_sums(work, support.state)
    support.sure = support.frequent == 1.0 and support.error <= FAR
    return support.error <= _SERIES_ERROR


@routine
def weigh(work: Work, node: Node) -> bool:
    """Fill `work.support`. Return whether the node or a superset can be frequent enough."""
    support = work.support
    if node.count <= FEW or not _weigh_by_sums(work, node):
        rows = rows_of(work, node)
        probabilities = row_probabilities(work, rows)
        transform(work, probabilities, rows.size, probabilities, 0, 0)
    return support.frequent + support.error > work.goal.hopeless and support.mean >= work.goal.floor
