"""The terms P(these gaps are empty, and the itemset is frequent), each made from the one before it."""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.elementary import cmul, rough_exp
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, as_float, load, splat, store, total
from dpfci.compiled.pointers import Int64s, as_floats
from dpfci.compiled.words import lowest_bit
from dpfci.engines.rows import spectrum
from dpfci.engines.rows.integer_sums import all_sums, tail_of_sums
from dpfci.engines.rows.spectrum import BLOCK
from dpfci.engines.rows.state import ADDITIVE, LOG, PROBABILITY, SUM_WORDS, TALLY, RowsWalk, Units

Term = tuple[Int64s, float, Int64s]
"""A term is some members (as a gap of `Gaps.bits`), the chance that all are absent, and the rest's state."""


@routine
def _prepare_each(walk: RowsWalk, units: Units) -> None:
    gaps, support = walk.gaps, walk.support
    gaps.absent, gaps.removal_places = (
        as_floats(take(walk.arena, gaps.members)),
        take(walk.arena, gaps.members),
    )
    gaps.removals = take(walk.arena, gaps.members * support.words)
    for word in range(gaps.words):
        used = gaps.used[word]
        while used:
            member, used = 64 * word + lowest_bit(used), used & used - 1
            unit, removal = units.pool + gaps.member_places[member], gaps.removals + member * support.words
            if support.blocks != ADDITIVE:
                gaps.absent[member] = 1.0 - as_float(unit[PROBABILITY])
                spectrum.removal(support, as_float(unit[PROBABILITY]), as_floats(removal))
            else:
                low, high = all_sums(unit, 0, walk.goal.sum_scale)
                store(removal, low)
                store(removal + LANES, high)
                gaps.removal_places[member] = member * SUM_WORDS


@inlined
def prepare_members(walk: RowsWalk, units: Units) -> None:
    """Work out, once for each member of a gap, what takes it out of `walk.support`."""
    gaps, support = walk.gaps, walk.support
    if support.blocks == ADDITIVE and (units.merged or support.sure):
        gaps.removals, gaps.removal_places = units.pool, gaps.member_places
    else:
        _prepare_each(walk, units)


@inlined
def first_term(walk: RowsWalk) -> Term:
    """Return the term with no member absent."""
    gaps = walk.gaps
    return gaps.bits + (gaps.stride - 1), 1.0, walk.support.state


@inlined
def _subtract(
    walk: RowsWalk, term: Term, gap: Int64s, state: Int64s, words: int
) -> tuple[float, float, float]:
    gaps, support, (absent, _, source) = walk.gaps, walk.support, term
    low, high = load(source), load(source + LANES)
    for word in range(words):
        fresh = gap[word * gaps.stride] & ~absent[word * gaps.stride]
        while fresh:
            removal = gaps.removals + gaps.removal_places[64 * word + lowest_bit(fresh)]
            low, high, fresh = low - load(removal), high - load(removal + LANES), fresh & fresh - 1
    store(state, low)
    store(state + LANES, high)
    quantum = walk.goal.quantum
    chance = rough_exp(max((state[LOG] - support.state[LOG]) * quantum, -600.0))
    slack = ((support.state[TALLY] - state[TALLY]) & walk.goal.count_mask) * quantum + 1e-11
    tail, error = (1.0, 0.0) if support.sure else tail_of_sums(walk, state)
    return chance, chance * tail, chance * (error + slack)


@inlined
def _divide(
    walk: RowsWalk, term: Term, gap: Int64s, state: Int64s, words: int, blocks: int
) -> tuple[float, float, float]:
    gaps, support, (absent, before, source) = walk.gaps, walk.support, term
    chances, removals, target = gaps.absent, as_floats(gaps.removals), as_floats(state)
    chance, imaginaries = 0.0, splat(0.0)
    for at in range(0, max(blocks, 1) * BLOCK, BLOCK):  # With no block, there is still the chance to find.
        chance, real, imaginary = before, splat(0.0), splat(0.0)
        if blocks:
            real, imaginary = load(as_floats(source) + at), load(as_floats(source) + at + LANES)
        for word in range(words):
            fresh = gap[word * gaps.stride] & ~absent[word * gaps.stride]
            while fresh:
                member, fresh = 64 * word + lowest_bit(fresh), fresh & fresh - 1
                chance *= chances[member]
                if blocks:
                    factor = removals + member * blocks * BLOCK + at
                    real, imaginary = cmul((real, imaginary), (load(factor), load(factor + LANES)))
        if blocks:
            store(target + at, real)
            store(target + at + LANES, imaginary)
            imaginaries = imaginaries + imaginary if at else imaginary
    value = support.constant * chance + total(imaginaries)
    return chance, value, chance * support.rounding + support.aliasing


@inlined
def empty_gap(
    walk: RowsWalk, term: Term, gap: Int64s, state: Int64s, words: int, blocks: int
) -> tuple[float, float, float]:
    """Write the state of the term with one more gap empty. Return its chance, its value and an error bound.

    `words` and `blocks` are those of `walk.gaps` and `walk.support`. As constants, they remove loops.
    """
    if blocks == ADDITIVE:
        return _subtract(walk, term, gap, state, words)
    return _divide(walk, term, gap, state, words, blocks)
