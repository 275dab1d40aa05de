"""The terms P(these gaps are empty, and the itemset is frequent), each made from the one before it."""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.elementary import exp
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, as_float, load, lowest_bit, splat, store, total
from dpfci.compiled.pointers import Int64s, as_floats
from dpfci.compiled.records import Record
from dpfci.engines.rows import spectrum
from dpfci.engines.rows.integer_sums import all_sums, tail_of_sums
from dpfci.engines.rows.spectrum import BLOCK
from dpfci.engines.rows.state import LOG, PROBABILITY, SUM_WORDS, TALLY, RowsWalk, Units


class Term(Record):
    """Some members left absent."""

    absent: Int64s
    """Laid out as one gap of `Gaps.bits`."""
    chance: float
    """That they are all absent."""
    state: Int64s
    """The support of the other rows."""


as_term, TERM_WORDS = Term.viewer(), Term.WORDS


@routine
def prepare_members(walk: RowsWalk, units: Units) -> None:
    """Work out, once for each member of a gap, what takes it out of `walk.support`."""
    gaps, support = walk.gaps, walk.support
    gaps.absent = as_floats(take(walk.arena, gaps.members))
    gaps.removals = take(walk.arena, gaps.members * support.words)
    for word in range(gaps.words):
        used = 0
        for gap in range(gaps.count):
            used |= gaps.bits[word * gaps.stride + gap]
        while used:
            member, used = 64 * word + lowest_bit(used), used & used - 1
            unit, removal = units.pool + gaps.member_places[member], gaps.removals + member * support.words
            if not support.additive:
                gaps.absent[member] = 1.0 - as_float(unit[PROBABILITY])
                spectrum.removal(support, as_float(unit[PROBABILITY]), as_floats(removal))
            else:
                low, high = all_sums(unit, units.merged | support.sure, walk.goal.sum_scale)
                store(removal, low)
                store(removal + LANES, high)


@inlined
def first_term(walk: RowsWalk) -> Term:
    """The term with no member absent."""
    term, gaps = as_term(take(walk.arena, TERM_WORDS)), walk.gaps
    term.absent = take(walk.arena, gaps.words * gaps.stride)
    term.chance = 1.0
    term.state = walk.support.state
    for word in range(gaps.words):
        term.absent[word * gaps.stride] = 0
    return term


@routine
def _subtract(walk: RowsWalk, term: Term, gap: Int64s, state: Int64s) -> tuple[float, float, float]:
    gaps, support = walk.gaps, walk.support
    low, high = load(term.state), load(term.state + LANES)
    for word in range(gaps.words):
        fresh = gap[word * gaps.stride] & ~term.absent[word * gaps.stride]
        while fresh:
            removal = gaps.removals + (64 * word + lowest_bit(fresh)) * SUM_WORDS
            low, high, fresh = low - load(removal), high - load(removal + LANES), fresh & fresh - 1
    store(state, low)
    store(state + LANES, high)
    quantum = 1.0 / (1 << walk.goal.log_bits)
    chance = exp(max((state[LOG] - support.state[LOG]) * quantum, -600.0))
    slack = ((support.state[TALLY] - state[TALLY]) & walk.goal.count_mask) * quantum
    tail, error = (1.0, 0.0) if support.sure else tail_of_sums(walk, state)
    return chance, chance * tail, chance * (error + slack)


@inlined
def empty_gap(
    walk: RowsWalk, term: Term, gap: Int64s, state: Int64s, small: bool
) -> tuple[float, float, float]:
    """Write the state of the term with one more gap empty. Return its chance, its value and an error bound.

    `small` promises a spectrum of one block and gaps of one word. As a constant, it removes those loops.
    """
    gaps, support = walk.gaps, walk.support
    if not small and support.additive:
        return _subtract(walk, term, gap, state)
    words, blocks = (1, 1) if small else (gaps.words, support.blocks)
    absent = gaps.absent
    removals = as_floats(gaps.removals)
    source = as_floats(term.state)
    target = as_floats(state)
    chance, imaginaries = 0.0, splat(0.0)
    for at in range(0, max(blocks, 1) * BLOCK, BLOCK):  # With no block, there is still the chance to find.
        chance, real, imaginary = term.chance, splat(0.0), splat(0.0)
        if blocks:
            real, imaginary = load(source + at), load(source + at + LANES)
        for word in range(words):
            fresh = gap[word * gaps.stride] & ~term.absent[word * gaps.stride]
            while fresh:
                member, fresh = 64 * word + lowest_bit(fresh), fresh & fresh - 1
                chance *= absent[member]
                if blocks:
                    factor = removals + member * blocks * BLOCK + at
                    real, imaginary = spectrum.times(real, imaginary, load(factor), load(factor + LANES))
        if blocks:
            store(target + at, real)
            store(target + at + LANES, imaginary)
            imaginaries += imaginary
    return (
        chance,
        support.constant * chance + total(imaginaries),
        chance * support.rounding + support.aliasing,
    )
