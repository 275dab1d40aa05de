"""A node's frequent closed probability: the cheapest way first, and sampling last."""

from __future__ import annotations

from dpfci.compiled.jit import routine
from dpfci.compiled.pointers import Int64s
from dpfci.engines.closed.bounds import bounds
from dpfci.engines.closed.gaps import REJECTED, collect_gaps, list_gaps
from dpfci.engines.closed.groups import sum_by_groups
from dpfci.engines.closed.inclusion_exclusion import OUT_OF_REACH, sum_all_gaps
from dpfci.engines.closed.sampling import new_sampler, sample_until
from dpfci.engines.closed.spectrum import row_probabilities, transform
from dpfci.engines.closed.state import (
    ALWAYS_SAMPLE,
    BORDERLINE,
    BOUNDS,
    EXACT,
    NEVER_SAMPLE,
    SAMPLED,
    ClosedNode,
    ClosedWalk,
)
from dpfci.engines.closed.units import rows_of

ACCURACY = 1e-6
"""No computed value is further off."""
_TOLERANCE, _TIE_TOLERANCE = 0.8 * ACCURACY, 1e-13
"""What a sum may lose by leaving terms out: as a rule, and when the threshold lies within its error."""
_BORDERLINE_WIDTH = 1e-4
_QUICK_BUDGET, _BUDGET, _NO_BUDGET = 200_000, 50_000_000, 1 << 60


@routine
def _compute(
    walk: ClosedWalk, node: ClosedNode, keys: Int64s, listed: int, tolerance: float, budget: int
) -> tuple[float, float]:
    """The sum, from the rows themselves: by groups of gaps if that works, else whole."""
    rows = rows_of(walk, node)
    collect_gaps(walk, node, rows, keys, listed, tolerance)
    if walk.gaps.count > 1:
        value, error = sum_by_groups(walk, rows, tolerance, walk.spent + min(budget, _BUDGET))
        if error <= ACCURACY:
            return value, error
    probabilities = row_probabilities(walk, rows)
    transform(walk, probabilities, rows.size, probabilities, 0, 1)
    return sum_all_gaps(walk, rows, tolerance, walk.spent + budget)


@routine
def _estimate(walk: ClosedWalk, node: ClosedNode, keys: Int64s, listed: int) -> tuple[float, float, int]:
    """The paper's way: the bounds, and sampling where they leave the value open."""
    goal, support, rows = walk.goal, walk.support, rows_of(walk, node)
    collect_gaps(walk, node, rows, keys, listed, min(_TOLERANCE, goal.epsilon))
    probabilities = row_probabilities(walk, rows)
    transform(walk, probabilities, rows.size, probabilities, 0, 1)
    lower, upper = bounds(walk, rows)
    if upper <= goal.give_up_at or upper - lower <= 2.0 * min(ACCURACY, goal.epsilon) or walk.gaps.count == 0:
        return 0.5 * (lower + upper), 0.5 * (upper - lower), BOUNDS
    known = support.error + walk.gaps.error
    fine = goal.epsilon if goal.sampling == ALWAYS_SAMPLE else _BORDERLINE_WIDTH
    sampler = new_sampler(walk, node, rows)
    absorbed, width = sample_until(
        walk, sampler, goal.epsilon - known, support.frequent - goal.threshold, fine - known
    )
    return support.frequent - absorbed, width + known, SAMPLED


@routine
def closed_probability(walk: ClosedWalk, node: ClosedNode) -> tuple[float, float, int]:
    """The value, a bound on its error, and its method. `walk.support` must be the node's.

    For an itemset that is found to be at most `give_up_at`, the value may be any number that is too.
    """
    goal = walk.goal
    keys, listed = list_gaps(walk, node)
    if listed == REJECTED:
        return 0.0, 0.0, BOUNDS
    value, error, method = 0.0, OUT_OF_REACH, EXACT
    budget = _NO_BUDGET if goal.sampling == NEVER_SAMPLE else _BUDGET
    if goal.sampling != ALWAYS_SAMPLE:
        units = node.units if walk.support.additive or listed == 0 else rows_of(walk, node)
        collect_gaps(walk, node, units, keys, listed, _TOLERANCE)
        value, error = sum_all_gaps(walk, units, _TOLERANCE, walk.spent + _QUICK_BUDGET)
        if error > ACCURACY:
            value, error = _compute(walk, node, keys, listed, _TOLERANCE, budget)
    if error > ACCURACY and goal.sampling != NEVER_SAMPLE:
        value, error, method = _estimate(walk, node, keys, listed)

    undecided = value - error <= goal.threshold < value + error
    # Where no itemset is given up, a value is wanted however low, so it gets the digits that a tie would.
    if method != SAMPLED and (undecided or (goal.give_up_at < 0.0 and method == EXACT)):
        fine_value, fine_error = _compute(
            walk, node, keys, listed, _TIE_TOLERANCE, budget if undecided else _BUDGET
        )
        if fine_error != OUT_OF_REACH:
            return fine_value, fine_error, EXACT
    return value, error, BORDERLINE if undecided else method
