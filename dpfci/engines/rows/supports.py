"""For the kinds that supports define: a node's frequent probability, and which supports it reaches."""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import routine
from dpfci.compiled.pointers import Floats, as_floats
from dpfci.engines.rows.integer_sums import ORDER, slack_of, write_floats
from dpfci.engines.rows.layouts import add_up, chances_of, has_quick_sums, mass_of
from dpfci.engines.rows.state import FEW, MEAN, SUM_WORDS, RowsNode, RowsWalk, is_sure
from dpfci.engines.tails import float_sums
from dpfci.engines.tails.decisions import (
    CERTAIN_NATS,
    FEW_ROWS,
    TAIL_ACCURACY,
    make_highest_reached,
    make_tail_at,
    max_gap_nats,
    moments,
)
from dpfci.engines.tails.recurrence import PADDING
from dpfci.engines.tails.series import is_surely_reached


@routine
def _chances_of(walk: RowsWalk, node: RowsNode) -> Floats:
    walk.masses = as_floats(take(walk.arena, node.count + PADDING))
    return chances_of(walk, node)


_tail_at = make_tail_at(_chances_of)
_highest_reached = make_highest_reached(_tail_at)


@routine
def _fill_sums(walk: RowsWalk, node: RowsNode, in_integers: bool) -> None:
    """Fill the node's sums. Floats are quicker for rows, but only integers come out the same when merged."""
    floats, walk.convolved = as_floats(take(walk.arena, 2 * SUM_WORDS)), 0
    if node.count <= FEW_ROWS:
        node.sums, node.order = floats, 1
        float_sums.first_sums(node, chances_of(walk, node), node.count)
    elif in_integers:
        write_floats(walk.goal, add_up(walk, node), floats)
        node.sums, node.order, node.slack = floats + MEAN, ORDER, slack_of(walk.goal, node.count)
    else:
        node.sums, node.order = floats, float_sums.ORDER
        float_sums.clear(node)
        float_sums.add_listed(walk, node, chances_of(walk, node), node.count, 1.0)
    node.mean = node.sums[0]


@routine
def measure_frequency(walk: RowsWalk, node: RowsNode) -> bool:
    """Find `mean` and `frequent`, with the same bits in any layout. Return whether it is frequent."""
    goal, node.frequent, node.order = walk.goal, 1.0, 0
    if goal.certain:
        node.mean = node.count
        return node.count >= goal.min_support
    node.mean = mass_of(node) * goal.sum_quantum if node.count > FEW else 0.0
    if not is_surely_reached(node.mean, node.count, goal.min_support, CERTAIN_NATS):
        _fill_sums(walk, node, node.mean >= 1.0)  # A lower mean would lose digits to the integers' rounding.
        node.frequent = _tail_at(walk, node, goal.min_support, TAIL_ACCURACY)[0]
    return node.frequent >= goal.threshold and node.count >= goal.min_support


@routine
def reaches(walk: RowsWalk, node: RowsNode, support: int) -> bool:
    """Return whether the node reaches a support with the threshold's probability. This spoils its values."""
    goal = walk.goal
    if node.count < support or node.tally < goal.live_tally:
        return False
    if goal.certain or (support == goal.min_support and is_sure(goal, node.tally)):
        return True
    _fill_sums(walk, node, has_quick_sums(node))
    return _tail_at(walk, node, support, 1.0)[0] >= goal.threshold


@routine
def probabilistic_support(walk: RowsWalk, node: RowsNode) -> int:
    """Return the probabilistic support of a measured node. No gap from `walk.gap_limit` up keeps it."""
    goal, mean = walk.goal, node.mean
    if goal.certain:
        walk.gap_limit = 0
        return node.count
    if not node.order:
        _fill_sums(walk, node, has_quick_sums(node))
    variance, skew = moments(node)
    support, beyond = _highest_reached(walk, node, variance, skew, node.count)
    nats = min(max(max_gap_nats(goal.threshold - beyond, variance), 0.0), goal.most_log)
    node.mean, walk.gap_limit = mean, min(int(nats / goal.step) + 2, goal.ignored_length)
    return support
