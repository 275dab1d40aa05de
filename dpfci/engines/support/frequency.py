"""Whether an itemset reaches a support, under each model, and which support it reaches."""

from __future__ import annotations

import math

from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import as_bits, as_float
from dpfci.compiled.pointers import Floats, as_floats
from dpfci.engines.support.blocks import complete_sums
from dpfci.engines.support.row_sums import LISTED
from dpfci.engines.support.rows import list_records, list_rows
from dpfci.engines.support.state import CERTAIN, MARGIN, SUMMED, SupportNode, SupportWalk
from dpfci.engines.support.sum_table import USUAL_ORDER, knows
from dpfci.engines.tails import poisson, series
from dpfci.engines.tails.decisions import (
    CERTAIN_NATS,
    FEW_ROWS,
    by_series,
    make_highest_reached,
    make_tail_at,
    max_gap_nats,
    moments,
)
from dpfci.engines.tails.float_sums import ORDER, middle_sums
from dpfci.engines.tails.normal import LEAST_VARIANCE, most_tail, normal_tail
from dpfci.engines.thresholds import EXACT, EXPECTED, POISSON

_HALVINGS = 10
_SMOOTH = 40.0
"""From about this variance up, the series is accurate enough without its last order."""
SQUARE_STEPS = 8 * 33


@inlined
def _chances_of(walk: SupportWalk, node: SupportNode) -> Floats:
    list_records(walk, node)
    return walk.chances


_tail_at = make_tail_at(_chances_of)


@routine
def value_at(walk: SupportWalk, node: SupportNode, support: int, accuracy: float) -> tuple[float, float]:
    """Return a value that reaches `goal.threshold` just when the node reaches the support, and its error.

    Under the exact model that is P(S ≥ support): from the series where its bound allows, else from the rows.
    """
    goal = walk.goal
    if node.count == 0:
        return -1.0, 0.0
    if goal.model == EXPECTED:
        if abs(node.mean - goal.threshold) < MARGIN * node.mean + node.slack:
            node.mean = _compensated_mean(walk, node)
        return node.mean, 0.0
    if goal.model == POISSON:
        reached = support <= goal.transactions and node.mean >= poisson_mean(walk, support)
        return (1.0 if reached else -1.0), 0.0
    if support > node.count:
        return -1.0, 0.0
    if walk.data.uncertainty == CERTAIN:
        return 1.0, 0.0
    if walk.data.uncertainty == SUMMED:
        return _from_table(walk, node, support, accuracy)
    if node.order < ORDER and node.count > FEW_ROWS:
        value, error = _by_three_sums(node, support, accuracy)
        if error > accuracy and 0.25 * node.sums[1] > _SMOOTH:
            walk.spent += 2 * node.size
            middle_sums(node, as_floats(node.values), node.size)
            value, error = by_series(walk, node, ORDER - 1, support)
        if error <= accuracy and abs(value - goal.threshold) > error:
            return value, error
        complete_sums(walk, node)
    return _tail_at(walk, node, support, accuracy)


@inlined
def _if_far_above(node: SupportNode, support: int, variance: float) -> tuple[float, float]:
    """Return 1 and its error if a bound on the variance shows that, and otherwise an infinite error."""
    excess = node.mean - node.slack - support
    if excess > series.tail_radius(variance, series.NATS):
        return 1.0, 1e-16 if excess > series.tail_radius(variance, CERTAIN_NATS) else series.FAR
    return 0.0, math.inf


@routine
def _by_three_sums(node: SupportNode, support: int, accuracy: float) -> tuple[float, float]:
    variance = 0.25 * (node.sums[1] + node.slack)
    value, error = _if_far_above(node, support, variance)
    if error > accuracy >= 1.0 and variance > 2.0 * LEAST_VARIANCE:
        return normal_tail(node.sums, support, node.slack)
    return value, error


@routine
def _from_table(walk: SupportWalk, node: SupportNode, support: int, accuracy: float) -> tuple[float, float]:
    """Do `value_at` with ever more sums. The steps are the same whichever are known, and so are the bits."""
    entry, threshold = walk.table.entries + node.entry, walk.goal.threshold
    variance = max(node.mean * (1.0 - node.mean / node.count), 0.0) + 2.0 * node.slack
    value, error = _if_far_above(node, support, variance)
    for order in (1 if accuracy >= 1.0 else USUAL_ORDER, USUAL_ORDER, ORDER, LISTED):
        if error <= accuracy and abs(value - threshold) > error:
            return value, error
        if not knows(entry, order):
            return 1.0 if node.mean >= support else 0.0, 0.0
        if order == 1:
            value, error = _by_three_sums(node, support, accuracy)
        elif order < LISTED:
            value, error = by_series(walk, node, order, support)
    if support == walk.goal.min_support:
        return entry.exact, 1e-15 * node.count
    return 1.0 if support <= entry.reached else 0.0, 1.0


@routine
def _compensated_mean(walk: SupportWalk, node: SupportNode) -> float:
    """Return the expected support without a long sum's rounding (Knuth's two-sum), to settle a tie."""
    if walk.data.uncertainty == SUMMED:
        entry = walk.table.entries + node.entry
        return entry.exact if entry.order >= 0 and knows(entry, LISTED) else node.mean
    list_rows(walk, node)
    mean = residue = 0.0
    for row in range(node.rows):
        before, chance = mean, walk.chances[row]
        mean += chance
        added = mean - before
        residue += (before - (mean - added)) + (chance - added)
    return mean + residue


@routine
def poisson_mean(walk: SupportWalk, support: int) -> float:
    """Return the least mean that reaches a support, from a table that is filled on demand."""
    if walk.poisson_means[support] == 0.0:
        walk.poisson_means[support] = poisson.least_mean(
            support, walk.goal.threshold, walk.goal.normal_quantile
        )
        walk.spent += int(100.0 * math.sqrt(support))
    return walk.poisson_means[support]


@inlined
def needed_mean(walk: SupportWalk, node: SupportNode) -> float:
    """Return an expected support below which no superset of the node is frequent.

    A support's variance is its mean less the sum of its records' squares. A superset has no more of those.
    """
    if walk.goal.model != EXACT or walk.data.uncertainty in (CERTAIN, SUMMED):
        return walk.goal.least_mean
    squares = node.mean - 0.25 * node.sums[1] + 2.0 * node.slack
    step = (as_bits(squares + 1.0) >> 49) + 1 - (1023 << 3)  # Eight to a doubling.
    if walk.needed_means[step] == 0.0:
        walk.needed_means[step] = _failing_mean(walk, as_float(step + (1023 << 3) << 49) - 1.0)
    return walk.needed_means[step]


@routine
def _failing_mean(walk: SupportWalk, squares: float) -> float:
    """Find a mean that is too low, by bisection. Rows of tiny probability could lift a lower one to it."""
    goal = walk.goal
    low, high = goal.least_mean, goal.min_support + 5.0 * math.sqrt(goal.min_support)
    for _ in range(_HALVINGS if high > low else 0):
        mean = 0.5 * (low + high)
        low, high = (
            (mean, high)
            if most_tail(mean, mean - squares, goal.min_support) < goal.threshold
            else (low, mean)
        )
    return low


@routine
def reaches(walk: SupportWalk, node: SupportNode, support: int) -> bool:
    return value_at(walk, node, support, 1.0)[0] >= walk.goal.threshold


_highest_reached = make_highest_reached(value_at)


@routine
def probabilistic_support(walk: SupportWalk, node: SupportNode) -> tuple[int, float]:
    """Return a frequent node's probabilistic support, and the least mean of a superset that keeps it."""
    goal = walk.goal
    if goal.model == EXACT and walk.data.uncertainty == CERTAIN:
        return node.count, node.mean
    if goal.model == POISSON:
        support = _highest_reached(walk, node, node.mean, 1.0, goal.transactions)[0]
        return support, poisson_mean(walk, support)
    variance, skew = moments(node)
    support, beyond = _highest_reached(walk, node, variance, skew, node.count)
    return support, max(node.mean - max_gap_nats(goal.threshold - beyond, variance), 0.0)
