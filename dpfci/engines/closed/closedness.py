"""A node's frequent closed probability from its gaps, as the steps of the `ladder`."""

from __future__ import annotations

from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.pointers import Int64s
from dpfci.engines.closed.bounds import bounds
from dpfci.engines.closed.gaps import REJECTED, collect_gaps, list_gaps
from dpfci.engines.closed.groups import sum_by_groups
from dpfci.engines.closed.inclusion_exclusion import sum_all_gaps
from dpfci.engines.closed.sampling import Sampler, draw_worlds, new_sampler
from dpfci.engines.closed.spectrum import row_probabilities, transform
from dpfci.engines.closed.state import ClosedNode, ClosedWalk
from dpfci.engines.closed.units import rows_of
from dpfci.engines.ladder import ACCURACY, BUDGET, TOLERANCE, ladder, report_closed

_QUICK_BUDGET = 200_000

_Listed = tuple[Int64s, int]
"""What `list_gaps` gives."""


@routine
def _compute(
    walk: ClosedWalk, node: ClosedNode, gaps: _Listed, tolerance: float, budget: int
) -> tuple[float, float]:
    """The sum over the units as they are; failing that, from the rows, by groups of gaps or else whole."""
    keys, listed = gaps
    if tolerance == TOLERANCE:
        units = node.units if walk.support.additive or listed == 0 else rows_of(walk, node)
        collect_gaps(walk, node, units, keys, listed, tolerance)
        value, error = sum_all_gaps(walk, units, tolerance, walk.spent + _QUICK_BUDGET)
        if error <= ACCURACY:
            return value, error
    rows = rows_of(walk, node)
    collect_gaps(walk, node, rows, keys, listed, tolerance)
    if walk.gaps.count > 1:
        value, error = sum_by_groups(walk, rows, tolerance, walk.spent + min(budget, BUDGET))
        if error <= ACCURACY:
            return value, error
    probabilities = row_probabilities(walk, rows)
    transform(walk, probabilities, rows.size, probabilities, 0, 1)
    return sum_all_gaps(walk, rows, tolerance, walk.spent + budget)


@routine
def bound_by_gaps(
    walk: ClosedWalk, node: ClosedNode, gaps: _Listed, tolerance: float
) -> tuple[float, float, bool]:
    rows = rows_of(walk, node)
    collect_gaps(walk, node, rows, gaps[0], gaps[1], tolerance)
    probabilities = row_probabilities(walk, rows)
    transform(walk, probabilities, rows.size, probabilities, 0, 1)
    lower, upper = bounds(walk, rows)
    return lower, upper, walk.gaps.count > 0


@inlined
def _new_sampler(walk: ClosedWalk, node: ClosedNode) -> Sampler:
    return new_sampler(walk, node, rows_of(walk, node))


_closed_probability = ladder(_compute, bound_by_gaps, _new_sampler, draw_worlds)


@routine
def report_if_closed(walk: ClosedWalk, node: ClosedNode) -> None:
    """`walk.support` must be the node's."""
    if node.length < walk.goal.min_length:
        return
    walk.spent += 60
    mean, frequent, gaps = walk.support.mean, walk.support.frequent, list_gaps(walk, node)
    if gaps[1] != REJECTED:
        report_closed(walk, node, mean, frequent, _closed_probability(walk, node, gaps))
