"""The frequent closed probability by inclusion and exclusion (Section IV-B of the paper).

Let f(U, gaps) be the chance that the members U are absent, the itemset is frequent, and none of the gaps is
empty. By the first gap that is empty,

    f(U, g₁…gₖ) = term(U) - Σᵢ f(U ∪ gᵢ, g₁…gᵢ₋₁).

Each f lies between 0 and its term, so a branch with a negligible term is cut with a known error; and it is
exactly 0 if one of its gaps lies inside U.

With three rows as members, and the gaps g₁ = {r₀}, g₂ = {r₁} and g₃ = {r₀, r₂}, as bits r₂r₁r₀:

    depth 0   U = 000   gaps 001, 010, 101    - term(001) - term(010)    101 holds 001: it adds nothing
    depth 1   U = 010   gaps 011              + term(011)                g₁, with U's members

The recursion is a stack of `Level`s, one for each f. `_add_terms` sums a level's terms in one pass, and keeps
those that are not negligible as its *branches*. `_open_branch` makes the f of one of them. The first branch
has no gap before it, so its f is its term, and it is never opened.
"""

from __future__ import annotations

import math

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, load, low_bits, popcount, splat, store, store_chosen
from dpfci.compiled.pointers import Floats, Int64s, address, as_floats, as_int64s, is_set, no_floats
from dpfci.compiled.records import Record
from dpfci.engines.ladder import OUT_OF_REACH
from dpfci.engines.rows.state import RowsWalk, Units
from dpfci.engines.rows.terms import TERM_WORDS, Term, as_term, empty_gap, first_term, prepare_members


class Level(Record):
    """One f: a term, and its gaps. Gaps are laid out as in `Gaps.bits`, and include the members of U."""

    term: Term
    gaps: Int64s
    size: int
    branches: Int64s
    """The `kept` gaps whose terms are not negligible. Their states, chances and values follow."""
    states: Int64s
    chances: Floats
    values: Floats
    kept: int
    opened: int
    """The next branch to go into."""
    top: int
    """Where the arena's free part starts."""


class _Cuts(Record):
    """The terms cut at every second depth. They all err to one side, and the others to the other."""

    error: float
    number: float


_as_level, _as_cuts = Level.viewer(), _Cuts.viewer()
_LEVEL_WORDS, _CUTS_WORDS = Level.WORDS, _Cuts.WORDS


@inlined
def first_level(walk: RowsWalk) -> Level:
    """f with no member absent and all the gaps, and room for the levels below it."""
    level = _as_level(take(walk.arena, (walk.gaps.count + 1) * _LEVEL_WORDS))
    level.term, level.gaps, level.size = first_term(walk), walk.gaps.bits, walk.gaps.count
    return level


@inlined
def _add_terms(
    walk: RowsWalk, level: Level, cuts: _Cuts, tolerance: float, measure: Floats, sign: float, small: bool
) -> tuple[float, float]:
    """Return the sum of the terms of a level's gaps, and its error. Keep those worth going into."""
    arena, size, gaps, stride = walk.arena, level.size, level.gaps, walk.gaps.stride
    words, state_words = (1, 2 * LANES) if small else (walk.gaps.words, walk.support.words)
    states = take(arena, size * (state_words + 2) + words * stride + LANES)
    branches = states + size * state_words
    chances = as_floats(branches + words * stride)
    values, kept, value, error, cut_error, cut_number = chances + size, 0, 0.0, 0.0, cuts.error, cuts.number
    for gap in range(size):
        implied = 0  # Whether an earlier gap lies inside this one.
        for first in range(0, gap, LANES):
            beyond = load(gaps + first) & ~gaps[gap]
            for word in range(1, words):
                beyond |= load(gaps + word * stride + first) & ~gaps[word * stride + gap]
            implied |= (beyond == 0) & low_bits(gap - first)
        if implied:
            continue
        state = states + kept * state_words
        chance, part, part_error = empty_gap(walk, level.term, gaps + gap, state, small)
        if not small and address(measure):
            part = chance
            for at in range(0, state_words, LANES):
                store(measure + at, load(measure + at) + load(as_floats(state) + at) * sign)
        for word in range(words):
            branches[word * stride + kept] = gaps[word * stride + gap]
        chances[kept], values[kept], value, error = chance, part, value + part, error + part_error
        # Each cut may take a shrinking share of what is left, so that all cuts together fit the tolerance.
        cut = part * (cut_number + 3.0) <= tolerance - cut_error
        kept, cut_error, cut_number = kept + 1 - cut, cut_error + abs(part) * cut, cut_number + cut
    level.branches, level.states, level.chances, level.values = branches, states, chances, values
    level.kept, level.opened, level.top, cuts.error, cuts.number = kept, 1, arena.top, cut_error, cut_number
    counted_words = (
        1 if not small and walk.support.additive else words
    )  # A deadline must not hang on merging.
    walk.spent += 10 + size * (6 + (state_words >> 1) + (size * counted_words >> 4))
    return value, error


@inlined
def _open_branch(walk: RowsWalk, level: Level, spare: int, small: bool) -> Level:
    """The next level: the branch's term, with the branches before it that leave enough rows."""
    words = 1 if small else walk.gaps.words
    stride = walk.gaps.stride
    branch = level.opened
    branches = level.branches
    walk.arena.top, level.opened = level.top, branch + 1
    term, child, size = as_term(take(walk.arena, TERM_WORDS + words * stride)), level + 1, 0
    gaps = as_int64s(term + 1)
    for first in range(0, branch, LANES):
        members = popcount(load(branches + first) | branches[branch])
        for word in range(1, words):
            members += popcount(load(branches + word * stride + first) | branches[word * stride + branch])
        possible = (splat(spare) >= members) & low_bits(branch - first)
        for word in range(words):
            joined = load(branches + word * stride + first) | branches[word * stride + branch]
            store_chosen(gaps + word * stride + size, possible, joined)
        size += popcount(possible)
    term.absent, term.chance = branches + branch, level.chances[branch]
    term.state = level.states + branch * walk.support.words
    child.term, child.gaps, child.size = term, gaps, size
    return child


@inlined
def _sum_levels(
    walk: RowsWalk, root: Level, tolerance: float, deadline: int, measure: Floats, small: bool
) -> tuple[float, float]:
    """`small` promises gaps of one word and a spectrum of one block. As a constant, it removes loops."""
    gaps, support, for_measure = walk.gaps, walk.support, address(measure) != 0
    # Sums may be of merged members, and how many those are must not bear on a value.
    spare = gaps.members if for_measure or support.sure or support.additive else gaps.spare
    give_up_at = -math.inf if for_measure else walk.aims.give_up_at - support.error - gaps.error - tolerance
    cuts = _as_cuts(take(walk.arena, 2 * _CUTS_WORDS))
    for side in (cuts, cuts + 1):
        side.error = side.number = 0.0
    # `unopened` is the terms of the root's branches that are still to go into.
    level, depth, value, error, unopened = root, 0, 1.0 if for_measure else support.frequent, 0.0, 0.0
    while True:
        sign = 2.0 * (depth & 1) - 1.0
        terms, terms_error = _add_terms(walk, level, cuts + (depth & 1), tolerance, measure, sign, small)
        value, error = value + sign * terms, error + terms_error
        if depth == 0:
            for branch in range(1, root.kept):
                unopened += root.values[branch]
        if walk.spent > deadline or is_set(walk.cancel):
            return value, OUT_OF_REACH
        while True:
            if level.opened >= level.kept:
                if depth == 0:
                    both = cuts.error, (cuts + 1).error
                    return value, error + (both[0] + both[1] if for_measure else max(both[0], both[1]))
                level, depth = level + -1, depth - 1
                continue
            if depth == 0:
                # A branch gives back at most the term that was taken off for it.
                if value + unopened + error <= give_up_at:
                    return value + unopened, error + tolerance
                unopened -= root.values[root.opened]
            if _open_branch(walk, level, spare, small).size:
                level, depth = level + 1, depth + 1
                break


@routine
def alternating_sum(
    walk: RowsWalk, root: Level, tolerance: float, deadline: int, measure: Floats
) -> tuple[float, float]:
    """f for the root's gaps, and a bound on its error, unless `walk.spent` passes the deadline.

    It stops early, with an upper bound, at an itemset that cannot reach the threshold. Given a `measure`, it
    adds the terms' spectra to that instead, and returns their total mass, with an error in total variation up
    to twice as large.
    """
    if walk.gaps.words == 1 and walk.support.blocks == 1 and not address(measure):
        return _sum_levels(walk, root, tolerance, deadline, measure, True)
    return _sum_levels(walk, root, tolerance, deadline, measure, False)


@routine
def sum_all_gaps(walk: RowsWalk, units: Units, tolerance: float, deadline: int) -> tuple[float, float]:
    """The frequent closed probability from `walk.support` and `walk.gaps`, and a bound on its error."""
    gaps, value, error = walk.gaps, walk.support.frequent, 0.0
    if gaps.count:
        prepare_members(walk, units)
        value, error = alternating_sum(walk, first_level(walk), tolerance, deadline, no_floats())
    return value, error + walk.support.error + gaps.error
