"""Lemma 4.4: bounds on the frequent closed probability from single gaps and pairs of them."""

from __future__ import annotations

from dpfci.jit import routine
from dpfci.kernels.arena import take
from dpfci.kernels.closed.records import Units, Work
from dpfci.kernels.closed.terms import empty_gap, first_term, lay_out, prepare_members
from dpfci.kernels.memory import as_floats, is_set


@routine
def bounds(work: Work, rows: Units) -> tuple[float, float]:
    """The lower bound (Kwerel) and the upper bound (de Caen, or Bonferroni where that is better)."""
    gaps, frequent = work.gaps, work.support.frequent
    error = work.support.error + gaps.error
    if gaps.count == 0:
        return frequent - error, frequent + error
    prepare_members(work, rows)
    root = first_term(work, 2)
    single, pair = root + 1, root + 2
    lay_out(work, single)
    lay_out(work, pair)
    overlaps = as_floats(take(work.arena, gaps.count))
    for gap in range(gaps.count):
        overlaps[gap] = 0.0
    singles, pairs, de_caen = 0.0, 0.0, 0.0
    for gap in range(gaps.count):
        if is_set(work.cancel):
            break
        for word in range(gaps.words):
            single.absent[word] = gaps.bits[word * gaps.stride + gap]
        alone = 0.0
        # The first turn of the loop is the gap by itself.
        for other in range(gap, gaps.count):
            term, child = (root, single) if other == gap else (single, pair)
            part, part_error = empty_gap(work, term, gaps.bits + other, child)
            part, error = max(part, 0.0), error + 3.0 * part_error
            if other == gap:
                alone = part
            else:
                overlaps[gap] += part
                overlaps[other] += part
                pairs += part
        singles += alone
        if alone > 0.0:
            de_caen += alone * alone / (alone + overlaps[gap])
        work.spent += 20 * (gaps.count - gap)
    most = min(singles - 2.0 * pairs / gaps.count, frequent)
    return frequent - most - error, frequent - max(de_caen, singles - pairs) + error
