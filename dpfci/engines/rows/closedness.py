"""A node's frequent closed probability from its gaps: the row search's steps for `closed_probability`."""

from __future__ import annotations

from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.pointers import Int64s
from dpfci.engines.closed_probability import (
    ACCURACY,
    BUDGET,
    TOLERANCE,
    make_closed_probability,
    report_closed,
)
from dpfci.engines.rows.bounds import bounds
from dpfci.engines.rows.frequency import measure_support
from dpfci.engines.rows.gaps import REJECTED, collect_gaps, list_gaps
from dpfci.engines.rows.groups import sum_by_groups
from dpfci.engines.rows.inclusion_exclusion import sum_all_gaps
from dpfci.engines.rows.layouts import rows_of
from dpfci.engines.rows.sampling import draw_worlds, new_sampler
from dpfci.engines.rows.spectrum import transform
from dpfci.engines.rows.state import ADDITIVE, RowsNode, RowsWalk
from dpfci.engines.rows.units import row_probabilities

_QUICK_BUDGET = 200_000

_Listed = tuple[Int64s, int]
"""`list_gaps` returns this pair of keys and their number."""


@inlined
def _compute(
    walk: RowsWalk, node: RowsNode, gaps: _Listed, tolerance: float, budget: int
) -> tuple[float, float]:
    if gaps[1] == 0 and tolerance == TOLERANCE:
        return walk.support.frequent, walk.support.error + walk.goal.ignored_error
    return _sum_gaps(walk, node, gaps, tolerance, budget)


@routine
def _sum_gaps(
    walk: RowsWalk, node: RowsNode, gaps: _Listed, tolerance: float, budget: int
) -> tuple[float, float]:
    """Return the sum and its error: over the units, or failing that over the rows, by groups or whole."""
    keys, listed = gaps
    if tolerance == TOLERANCE:
        units = node.units if walk.support.blocks == ADDITIVE else rows_of(walk, node)
        collect_gaps(walk, node, units, keys, listed, tolerance, True)
        value, error = sum_all_gaps(walk, units, tolerance, walk.spent + _QUICK_BUDGET)
        if error <= ACCURACY:
            return value, error
    rows = rows_of(walk, node)
    collect_gaps(walk, node, rows, keys, listed, tolerance, False)
    if walk.gaps.count > 1:
        value, error = sum_by_groups(walk, rows, tolerance, walk.spent + min(budget, BUDGET))
        if error <= ACCURACY:
            return value, error
    probabilities = row_probabilities(walk, rows)
    transform(walk, probabilities, rows.size, probabilities, 0, 1)
    return sum_all_gaps(walk, rows, tolerance, walk.spent + budget)


@routine
def bound_by_gaps(
    walk: RowsWalk, node: RowsNode, gaps: _Listed, tolerance: float
) -> tuple[float, float, bool]:
    rows = rows_of(walk, node)
    collect_gaps(walk, node, rows, gaps[0], gaps[1], tolerance, False)
    probabilities = row_probabilities(walk, rows)
    transform(walk, probabilities, rows.size, probabilities, 0, 1)
    lower, upper = bounds(walk, rows)
    return lower, upper, walk.gaps.count > 0


_closed_probability = make_closed_probability(_compute, bound_by_gaps, new_sampler, draw_worlds)


@routine
def report_if_closed(walk: RowsWalk, node: RowsNode) -> None:
    """Add the node's row if it is likely enough to be closed. Call `may_be_frequent` first."""
    support, gaps = walk.support, list_gaps(walk, node)
    walk.spent += 60
    if gaps[1] != REJECTED and (support.measured or measure_support(walk, node)):
        mean, frequent = support.mean, support.frequent
        report_closed(walk, node, mean, frequent, _closed_probability(walk, node, gaps))
