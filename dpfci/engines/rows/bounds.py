"""Lemma 4.4: bounds on the frequent closed probability from single gaps and pairs of them."""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import routine
from dpfci.compiled.pointers import as_floats, is_set
from dpfci.engines.rows.state import RowsWalk, Units
from dpfci.engines.rows.terms import empty_gap, first_term, prepare_members


@routine
def bounds(walk: RowsWalk, rows: Units) -> tuple[float, float]:
    """Return the lower bound (Kwerel) and the upper bound (de Caen, or Bonferroni if that is better)."""
    gaps, frequent = walk.gaps, walk.support.frequent
    error = walk.support.error + gaps.error
    if gaps.count == 0:
        return frequent - error, frequent + error
    prepare_members(walk, rows)
    words, blocks = gaps.words, walk.support.blocks
    state, scratch = take(walk.arena, walk.support.words), take(walk.arena, walk.support.words)
    overlaps = as_floats(take(walk.arena, gaps.count))
    for gap in range(gaps.count):
        overlaps[gap] = 0.0
    singles, pairs, de_caen = 0.0, 0.0, 0.0
    for gap in range(gaps.count):
        if is_set(walk.cancel):
            break
        chance, alone, alone_error = empty_gap(walk, first_term(walk), gaps.bits + gap, state, words, blocks)
        single = gaps.bits + gap, chance, state
        alone, error = max(alone, 0.0), error + 3.0 * alone_error
        for other in range(gap + 1, gaps.count):
            _, both, both_error = empty_gap(walk, single, gaps.bits + other, scratch, words, blocks)
            both, error = max(both, 0.0), error + 3.0 * both_error
            overlaps[gap] += both
            overlaps[other] += both
            pairs += both
        singles += alone
        if alone > 0.0:
            de_caen += alone * alone / (alone + overlaps[gap])
        walk.spent += 20 * (gaps.count - gap)
    most = min(singles - 2.0 * pairs / gaps.count, frequent)
    return frequent - most - error, frequent - max(de_caen, singles - pairs) + error
