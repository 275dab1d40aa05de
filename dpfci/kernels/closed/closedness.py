"""A node's frequent closed probability: the cheapest way first, and sampling last."""

from __future__ import annotations

from dpfci.jit import routine
from dpfci.kernels.closed.bounds import bounds
from dpfci.kernels.closed.exclusion import OUT_OF_REACH, sum_all
from dpfci.kernels.closed.gaps import REJECTED, collect_gaps, list_gaps
from dpfci.kernels.closed.groups import sum_by_groups
from dpfci.kernels.closed.records import (
    ALWAYS_SAMPLE,
    BORDERLINE,
    BOUNDS,
    EXACT,
    NEVER_SAMPLE,
    SAMPLED,
    Node,
    Work,
)
from dpfci.kernels.closed.sampling import new_sampler, sample_until
from dpfci.kernels.closed.spectrum import row_probabilities, transform
from dpfci.kernels.closed.units import rows_of
from dpfci.kernels.memory import Int64s

ACCURACY = 1e-6
"""No computed value is further off."""
_TOLERANCE, _TIE_TOLERANCE = 0.8 * ACCURACY, 1e-13
"""What a sum may lose by leaving terms out: as a rule, and when the threshold lies within its error."""
_BORDERLINE_WIDTH = 1e-4
_QUICK_BUDGET, _BUDGET, _NO_BUDGET = 200_000, 50_000_000, 1 << 60


@routine
def _compute(
    work: Work, node: Node, keys: Int64s, listed: int, tolerance: float, budget: int
) -> tuple[float, float]:
    """The sum, from the rows themselves: by groups of gaps if that works, else whole."""
    rows = rows_of(work, node)
    collect_gaps(work, node, rows, keys, listed, tolerance)
    if work.gaps.count > 1:
        value, error = sum_by_groups(work, rows, tolerance, work.spent + min(budget, _BUDGET))
        if error <= ACCURACY:
            return value, error
    probabilities = row_probabilities(work, rows)
    transform(work, probabilities, rows.size, probabilities, 0, 1)
    return sum_all(work, rows, tolerance, work.spent + budget)


@routine
def _estimate(work: Work, node: Node, keys: Int64s, listed: int) -> tuple[float, float, int]:
    """The paper's way: the bounds, and sampling where they leave the value open."""
    goal, support, rows = work.goal, work.support, rows_of(work, node)
    collect_gaps(work, node, rows, keys, listed, min(_TOLERANCE, goal.epsilon))
    probabilities = row_probabilities(work, rows)
    transform(work, probabilities, rows.size, probabilities, 0, 1)
    lower, upper = bounds(work, rows)
    if upper <= goal.hopeless or upper - lower <= 2.0 * min(ACCURACY, goal.epsilon) or work.gaps.count == 0:
        return 0.5 * (lower + upper), 0.5 * (upper - lower), BOUNDS
    known = support.error + work.gaps.error
    fine = goal.epsilon if goal.sampling == ALWAYS_SAMPLE else _BORDERLINE_WIDTH
    sampler = new_sampler(work, node, rows)
    absorbed, width = sample_until(
        work, sampler, goal.epsilon - known, support.frequent - goal.threshold, fine - known
    )
    return support.frequent - absorbed, width + known, SAMPLED


@routine
def closed_probability(work: Work, node: Node) -> tuple[float, float, int]:
    """The value, a bound on its error, and its method. `work.support` must be the node's.

    For an itemset that is found to be hopeless, the value may be any number that is hopeless too.
    """
    goal = work.goal
    keys, listed = list_gaps(work, node)
    if listed == REJECTED:
        return 0.0, 0.0, BOUNDS
    value, error, method = 0.0, OUT_OF_REACH, EXACT
    budget = _NO_BUDGET if goal.sampling == NEVER_SAMPLE else _BUDGET
    if goal.sampling != ALWAYS_SAMPLE:
        units = node.units if work.support.additive or listed == 0 else rows_of(work, node)
        collect_gaps(work, node, units, keys, listed, _TOLERANCE)
        value, error = sum_all(work, units, _TOLERANCE, work.spent + _QUICK_BUDGET)
        if error > ACCURACY:
            value, error = _compute(work, node, keys, listed, _TOLERANCE, budget)
    if error > ACCURACY and goal.sampling != NEVER_SAMPLE:
        value, error, method = _estimate(work, node, keys, listed)

    undecided = value - error <= goal.threshold < value + error
    # With no itemset hopeless, a value is wanted however low, so it gets the digits that a tie would.
    if method != SAMPLED and (undecided or (goal.hopeless < 0.0 and method == EXACT)):
        fine_value, fine_error = _compute(
            work, node, keys, listed, _TIE_TOLERANCE, budget if undecided else _BUDGET
        )
        if fine_error != OUT_OF_REACH:
            return fine_value, fine_error, EXACT
    return value, error, BORDERLINE if undecided else method
