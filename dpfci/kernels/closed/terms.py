"""The terms P(these gaps are empty, and the itemset is frequent), each made from the one before it."""

from __future__ import annotations

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import take
from dpfci.kernels.closed import spectrum
from dpfci.kernels.closed.records import LOG, PROBABILITY, SUM_WORDS, TALLY, Units, Work
from dpfci.kernels.closed.spectrum import BLOCK
from dpfci.kernels.closed.sums import tail_of_sums, unit_sums
from dpfci.kernels.elementary import exp
from dpfci.kernels.lanes import LANES, as_float, load, lowest_bit, splat, store, total
from dpfci.kernels.memory import Int64s, Record, as_floats, as_int64s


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
def prepare_members(work: Work, units: Units) -> None:
    """Work out, once for each member of a gap, what takes it out of `work.support`."""
    gaps, support = work.gaps, work.support
    gaps.absent = as_floats(take(work.arena, gaps.members))
    gaps.removals = take(work.arena, gaps.members * support.words)
    for word in range(gaps.words):
        used = 0
        for gap in range(gaps.count):
            used |= gaps.bits[word * gaps.stride + gap]
        while used:
            member, used = 64 * word + lowest_bit(used), used & used - 1
            unit, removal = as_int64s(gaps.member_sums[member]), gaps.removals + member * support.words
            if not support.additive:
                gaps.absent[member] = 1.0 - as_float(unit[PROBABILITY])
                spectrum.removal(support, as_float(unit[PROBABILITY]), as_floats(removal))
            else:
                low, high = unit_sums(unit, units.merged | support.sure, work.goal.sum_scale)
                store(removal, low)
                store(removal + LANES, high)


@inlined
def first_term(work: Work) -> Term:
    """The term with no member absent."""
    term, gaps = as_term(take(work.arena, TERM_WORDS)), work.gaps
    term.absent = take(work.arena, gaps.words * gaps.stride)
    term.chance = 1.0
    term.state = work.support.state
    for word in range(gaps.words):
        term.absent[word * gaps.stride] = 0
    return term


@routine
def _subtract(work: Work, term: Term, gap: Int64s, state: Int64s) -> tuple[float, float, float]:
    gaps, support = work.gaps, work.support
    low, high = load(term.state), load(term.state + LANES)
    for word in range(gaps.words):
        fresh = gap[word * gaps.stride] & ~term.absent[word * gaps.stride]
        while fresh:
            removal = gaps.removals + (64 * word + lowest_bit(fresh)) * SUM_WORDS
            low, high, fresh = low - load(removal), high - load(removal + LANES), fresh & fresh - 1
    store(state, low)
    store(state + LANES, high)
    quantum = 1.0 / (1 << work.goal.log_bits)
    chance = exp(max((state[LOG] - support.state[LOG]) * quantum, -600.0))
    slack = ((support.state[TALLY] - state[TALLY]) & work.goal.count_mask) * quantum
    tail, error = (1.0, 0.0) if support.sure else tail_of_sums(work, state)
    return chance, chance * tail, chance * (error + slack)


@inlined
def empty_gap(work: Work, term: Term, gap: Int64s, state: Int64s, small: bool) -> tuple[float, float, float]:
    """Write the state of the term with one more gap empty. Return its chance, its value and an error bound.

    `small` promises a spectrum of one block and gaps of one word. As a constant, it removes those loops.
    """
    gaps, support = work.gaps, work.support
    if not small and support.additive:
        return _subtract(work, term, gap, state)
    words, blocks = (1, 1) if small else (gaps.words, support.blocks)
    absent = gaps.absent
    removals = as_floats(gaps.removals)
    source = as_floats(term.state)
    target = as_floats(state)
    chance, imaginaries = 0.0, splat(0.0)
    for at in range(0, max(blocks, 1) * BLOCK, BLOCK):  # With no block, there is still the chance to find.
        chance, real, imaginary = term.chance, load(source + at), load(source + at + LANES)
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
