"""The frequent closed probability by inclusion and exclusion (Section IV-B of the paper).

Let f(U, gaps) be the chance that the members U are absent, the itemset is frequent, and none of the gaps is
empty. By the first gap that is empty,

    f(U, g₁…gₖ) = term(U) - Σᵢ f(U ∪ gᵢ, g₁…gᵢ₋₁).

Each f lies between 0 and its term, so a branch with a negligible term is cut with a known error; and it is
exactly 0 if one of its gaps lies inside U.

With three rows as members, and the gaps g₁ = {r₀}, g₂ = {r₁} and g₃ = {r₀, r₂}, as bits r₂r₁r₀:

    depth 0   U = 000   gaps 001, 010, 101    - term(001) - term(010)    101 holds 001: it adds nothing
    depth 1   U = 010   gaps 011              + term(011)                g₁, with U's members

The recursion is a stack of levels, one for each f. `_add_terms` sums a level's terms in one pass, and keeps
those that are not negligible as its *branches*. The f of a branch has the branches before it as its gaps. So
that of the first is just its term, and it is never opened.
"""

from __future__ import annotations

import math

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, as_bits, as_float, load, low_bits, popcount, store
from dpfci.compiled.pointers import Floats, Int64s, address, as_floats, is_set, no_floats
from dpfci.compiled.records import Record
from dpfci.compiled.words import bit_length
from dpfci.engines.closed_probability import OUT_OF_REACH
from dpfci.engines.rows.spectrum import BLOCK
from dpfci.engines.rows.state import ADDITIVE, SUM_WORDS, RowsWalk, Units
from dpfci.engines.rows.terms import Term, empty_gap, first_term, prepare_members


class _Level(Record):
    """A level holds the branches of one f."""

    absent: Int64s
    """This has the union of U and each branch's gap, laid out as in `Gaps.bits`."""
    states: Int64s
    places: Int64s
    """Each branch's state lies at this offset in `states`."""
    chances: Floats
    values: Floats
    kept: int
    opened: int
    """This branch is opened next."""
    top: int
    """The arena's free part starts here."""


_as_level, _LEVEL_WORDS = _Level.viewer(), _Level.WORDS

_MANY, _ONE = 128, 1023 << 52

_Cuts = tuple[float, float]
"""These are the sum and the number of the terms cut at every second depth, which all err to one side."""
_Limits = tuple[float, int, Floats, int, int]
"""These are the tolerance, the most absent members, the measure, and `empty_gap`'s words and blocks."""


@inlined
def _work(gaps: int, words: int, blocks: int) -> int:
    """Return the work of one level. It ignores the words of merged members, so merging moves no deadline."""
    return 10 + gaps * (6 + LANES * max(blocks, 1) + (gaps * (1 if blocks == ADDITIVE else words) >> 4))


@inlined
def _add_terms(
    walk: RowsWalk,
    level: _Level,
    term: Term,
    gaps: Int64s,
    size: int,
    sign: float,
    cuts: _Cuts,
    limits: _Limits,
) -> tuple[float, float, _Cuts]:
    """Fill a level. Return the sum of its terms, the error of that, and the cuts with its own added."""
    (tolerance, spare, measure, words, blocks), (cut_error, cut_number) = limits, cuts
    arena, stride, before = walk.arena, walk.gaps.stride, term[0]
    state_words = SUM_WORDS if blocks == ADDITIVE else blocks * BLOCK
    states = take(arena, size * (state_words + 3) + 2 * words * stride)
    absent = states + size * state_words
    unions, places = absent + words * stride, absent + 2 * words * stride
    chances, values, kept, value, error = as_floats(places + size), as_floats(places + 2 * size), 0, 0.0, 0.0
    for gap in range(size):
        members = implied = 0  # Whether an earlier gap lies inside this one.
        for word in range(words):
            unions[word * stride + gap] = both = gaps[word * stride + gap] | before[word * stride]
            members += popcount(both)
        for first in range(0, gap, LANES):
            beyond = load(gaps + first) & ~unions[gap]
            for word in range(1, words):
                beyond |= load(gaps + word * stride + first) & ~unions[word * stride + gap]
            implied |= (beyond == 0) & low_bits(gap - first)
        if implied | (members > spare):
            continue
        state = states + gap * state_words
        chance, part, part_error = empty_gap(walk, term, unions + gap, state, words, blocks)
        if address(measure):
            part = chance
            for at in range(0, state_words, LANES):
                store(measure + at, load(measure + at) + load(as_floats(state) + at) * sign)
        for word in range(words):
            absent[word * stride + kept] = unions[word * stride + gap]
        places[kept], chances[kept], values[kept] = gap * state_words, chance, part
        # Each cut may take a shrinking share of what is left, so that all cuts together fit the tolerance.
        # It is told by a sign and not by an `if`, so that the next term need not wait for this one.
        cut = as_bits(part * (cut_number + 3.0) - (tolerance - cut_error)) >> 63
        cut_error, cut_number = (
            cut_error + as_float(as_bits(abs(part)) & cut),
            cut_number + as_float(_ONE & cut),
        )
        kept, value, error = kept + 1 + cut, value + part, error + part_error
    level.absent, level.states, level.places, level.chances, level.values = (
        absent,
        states,
        places,
        chances,
        values,
    )
    level.kept, level.opened, level.top = kept, 1, arena.top
    walk.spent += _work(size, words, blocks)
    return value, error, (cut_error, cut_number)


@inlined
def _next_scattered(place: int, size: int) -> int:
    """Return the next place. From 0, golden-ratio steps reach each other place below `size` once."""
    mask = (1 << bit_length(size)) - 1
    while True:
        place = place + (int(0.618 * mask) | 1) & mask
        if place < size:
            return place


@inlined
def _sum_levels(
    walk: RowsWalk, term: Term, gaps: Int64s, size: int, deadline: int, limits: _Limits
) -> tuple[float, float]:
    support, (tolerance, _, measure, _, _) = walk.support, limits
    give_up_at, value = (
        walk.accuracy.give_up_at - support.error - walk.gaps.error - tolerance,
        support.frequent,
    )
    if address(measure):
        give_up_at, value = -math.inf, 1.0
    level = root = _as_level(take(walk.arena, (size + 1) * _LEVEL_WORDS))
    # `unopened` is the terms of the root's branches that are still to go into.
    cuts, other_cuts, depth, sign, error, unopened = (0.0, 0.0), (0.0, 0.0), 0, -1.0, 0.0, 0.0
    began, scattered, place = walk.spent, False, 0
    while True:
        terms, terms_error, cuts = _add_terms(walk, level, term, gaps, size, sign, cuts, limits)
        value, error = value + sign * terms, error + terms_error
        if depth == 0:
            unopened = terms - cuts[0] - (root.values[0] if root.kept else 0.0)
            scattered = root.kept > _MANY and value > give_up_at
        if walk.spent > deadline or is_set(walk.cancel):
            return value, OUT_OF_REACH
        while level.opened >= level.kept:
            if depth == 0:
                both = cuts[0] + other_cuts[0]
                return value, error + (both if address(measure) else max(cuts[0], other_cuts[0]))
            level, depth, sign, cuts, other_cuts = level + -1, depth - 1, -sign, other_cuts, cuts
        size = level.opened
        if depth == 0:
            # A branch gives back at most the term that was taken off for it.
            if value + unopened + error <= give_up_at:
                return value + unopened, error + tolerance
            if scattered:  # Then the branches so far are a fair sample, and tell if all will take too long.
                if size > _MANY // 4 and (walk.spent - began) / size > 1.5 * (deadline - began) / root.kept:
                    return value, OUT_OF_REACH
                size = place = _next_scattered(place, root.kept)
            unopened -= root.values[size]
        gaps, walk.arena.top, level.opened = level.absent, level.top, level.opened + 1
        term = gaps + size, level.chances[size], level.states + level.places[size]
        level, depth, sign, cuts, other_cuts = level + 1, depth + 1, -sign, other_cuts, cuts


@routine
def alternating_sum(
    walk: RowsWalk, state: Int64s, gaps: Int64s, size: int, tolerance: float, deadline: int, measure: Floats
) -> tuple[float, float]:
    """Return f for some gaps and a bound on its error, unless `walk.spent` passes the deadline.

    It stops early, with an upper bound, at an itemset that cannot reach the threshold. Given a `measure`, it
    adds the terms' spectra to that instead, and returns their total mass, with an error in total variation up
    to twice as large.
    """
    support, words, term = walk.support, walk.gaps.words, (first_term(walk)[0], 1.0, state)
    # Sums may be of merged members, and how many those are must not affect a value.
    unlimited = address(measure) != 0 or support.sure != 0 or support.blocks == ADDITIVE
    spare = walk.gaps.members if unlimited else walk.gaps.spare
    if words == 1 and support.blocks == 1 and not address(measure):
        return _sum_levels(walk, term, gaps, size, deadline, (tolerance, spare, no_floats(), 1, 1))
    if words == 1 and support.blocks == ADDITIVE:
        return _sum_levels(walk, term, gaps, size, deadline, (tolerance, 64, no_floats(), 1, ADDITIVE))
    return _sum_levels(walk, term, gaps, size, deadline, (tolerance, spare, measure, words, support.blocks))


@inlined
def sum_all_gaps(walk: RowsWalk, units: Units, tolerance: float, deadline: int) -> tuple[float, float]:
    """Return the frequent closed probability from `walk.support` and `walk.gaps`, and its error bound."""
    gaps, support = walk.gaps, walk.support
    value, error = support.frequent, 0.0
    if gaps.count:
        prepare_members(walk, units)
        value, error = alternating_sum(
            walk, support.state, gaps.bits, gaps.count, tolerance, deadline, no_floats()
        )
    return value, error + support.error + gaps.error
