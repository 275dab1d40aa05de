"""The terms P(these gaps are empty, and the itemset is frequent), each made from the one before it."""

from __future__ import annotations

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import take
from dpfci.kernels.closed import spectrum
from dpfci.kernels.closed.records import LOG, PROBABILITY, SUM_WORDS, TALLY, Units, Work
from dpfci.kernels.closed.sums import tail_of_sums, unit_sums
from dpfci.kernels.elementary import exp
from dpfci.kernels.lanes import LANES, as_float, load, lowest_bit, splat, store
from dpfci.kernels.memory import Int64s, Record, as_floats, as_int64s


class Term(Record):
    """Some gaps left empty, and the gaps that are still to be tried on top of them."""

    absent: Int64s
    absent_count: int
    chance: float
    """That those members are all absent."""
    state: Int64s
    """The support of the other rows."""
    gaps: Int64s
    """Laid out as `Gaps.bits`."""
    size: int
    tried: int
    kept: int


as_term = Term.viewer()
TERM_WORDS = Term.WORDS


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
def lay_out(work: Work, term: Term) -> None:
    term.absent, term.gaps = (
        take(work.arena, work.gaps.words),
        take(work.arena, work.gaps.words * work.gaps.stride),
    )
    term.state = take(work.arena, work.support.words)


@inlined
def first_term(work: Work, depth: int) -> Term:
    """The term with no gap empty and all of them to try, and room for the records of `depth` more."""
    term = as_term(take(work.arena, (depth + 1) * TERM_WORDS))
    term.absent, term.gaps, term.size = take(work.arena, work.gaps.words), work.gaps.bits, work.gaps.count
    term.absent_count, term.chance, term.state = 0, 1.0, work.support.state
    for word in range(0, work.gaps.words, LANES):
        store(term.absent + word, splat(0))
    return term


@inlined
def empty_gap(work: Work, term: Term, gap: Int64s, child: Term) -> tuple[float, float]:
    """Make `child` the term with one more gap empty. Return its value and a bound on the value's error."""
    gaps, support = work.gaps, work.support
    if support.additive:
        low, high = load(term.state), load(term.state + LANES)
        for word in range(gaps.words):
            fresh = gap[word * gaps.stride] & ~term.absent[word]
            while fresh:
                removal = gaps.removals + (64 * word + lowest_bit(fresh)) * SUM_WORDS
                low, high, fresh = low - load(removal), high - load(removal + LANES), fresh & fresh - 1
        store(child.state, low)
        store(child.state + LANES, high)
        quantum = 1.0 / (1 << work.goal.log_bits)
        child.chance = exp(max((child.state[LOG] - support.state[LOG]) * quantum, -600.0))
        slack = ((support.state[TALLY] - child.state[TALLY]) & work.goal.count_mask) * quantum
        tail, error = (1.0, 0.0) if support.sure else tail_of_sums(work, child.state)
        return child.chance * tail, child.chance * (error + slack)

    chance, source, target = term.chance, as_floats(term.state), as_floats(child.state)
    absent, removals, blocks = gaps.absent, as_floats(gaps.removals), support.blocks
    for word in range(gaps.words):
        fresh = gap[word * gaps.stride] & ~term.absent[word]
        while fresh:
            member, fresh = 64 * word + lowest_bit(fresh), fresh & fresh - 1
            spectrum.multiply(target, source, removals + member * blocks * spectrum.BLOCK, blocks)
            chance, source = chance * absent[member], target
    child.chance = chance
    return spectrum.tail_of_spectrum(support, source, chance), chance * support.rounding + support.aliasing
