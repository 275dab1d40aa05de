"""A node's frequent closed probability from its absorbers: this search's steps for `closed_probability`."""

from __future__ import annotations

from dpfci.compiled.jit import routine
from dpfci.engines.closed_probability import (
    ACCURACY,
    COMPUTED,
    OUT_OF_REACH,
    TOLERANCE,
    make_closed_probability,
    report_closed,
)
from dpfci.engines.support.absorption import absorbing_chance, sum_absorbers, tail_with_members
from dpfci.engines.support.karp_luby import draw_records, new_record_sampler
from dpfci.engines.support.members import find_absorbers
from dpfci.engines.support.state import ASKED, SUMMED, SupportNode, SupportWalk
from dpfci.engines.support.sum_table import whole_entry


@routine
def _compute(
    walk: SupportWalk, node: SupportNode, _: int, tolerance: float, budget: int
) -> tuple[float, float]:
    absorbers, deadline = walk.absorbers, walk.spent + budget
    if not find_absorbers(walk, node, tolerance):
        return 0.0, 0.0
    if absorbers.count == 0:
        return absorbers.frequent, absorbers.frequent_error + absorbers.error
    value, error = sum_absorbers(walk, node, tolerance, deadline, tolerance == TOLERANCE)
    if ACCURACY < error < OUT_OF_REACH:  # So many terms that the series' errors have added up.
        return sum_absorbers(walk, node, tolerance, deadline, False)
    return value, error


@routine
def _bound(walk: SupportWalk, node: SupportNode, _: int, tolerance: float) -> tuple[float, float, bool]:
    """Return Bonferroni's lower and upper bounds on the probability, and whether any item may absorb."""
    absorbers, likeliest, together = walk.absorbers, 0.0, 0.0
    if not find_absorbers(walk, node, tolerance):
        return 0.0, 0.0, False
    error = absorbers.frequent_error + absorbers.error
    for item in range(absorbers.count):
        chance, size, _ = absorbing_chance(walk, absorbers.chances, item)
        tail, tail_error = tail_with_members(walk, node, size, 0.0)
        likeliest, together = max(likeliest, chance * tail), together + chance * tail
        error += chance * (tail_error + 2e-16 * absorbers.members)
    return (
        max(absorbers.frequent - together, 0.0) - error,
        absorbers.frequent - likeliest + error,
        together > 0.0,
    )


_closed_probability = make_closed_probability(_compute, _bound, new_record_sampler, draw_records)


@routine
def _from_table(walk: SupportWalk, node: SupportNode) -> tuple[float, float, int]:
    """Do `_closed_probability` without rows. If an item may absorb, or for a tie, ask for the outcome."""
    absorbers = walk.absorbers
    if not find_absorbers(walk, node, TOLERANCE):
        return 0.0, 0.0, COMPUTED
    error = absorbers.frequent_error + absorbers.error
    if absorbers.count == 0 and abs(absorbers.frequent - walk.accuracy.threshold) > error:
        return absorbers.frequent, error, COMPUTED
    entry = whole_entry(walk, node)
    entry.assessment = max(entry.assessment, ASKED)
    return entry.probability, entry.error, entry.method


@routine
def report_if_unabsorbed(walk: SupportWalk, node: SupportNode) -> None:
    is_summed = walk.data.uncertainty == SUMMED
    outcome = _from_table(walk, node) if is_summed else _closed_probability(walk, node, 0)
    report_closed(walk, node, node.mean, walk.absorbers.frequent, outcome)
