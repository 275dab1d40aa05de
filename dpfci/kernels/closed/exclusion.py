"""The frequent closed probability by inclusion and exclusion (Section IV-B of the paper).

Let f(U, gaps) be the chance that the members U are absent, the itemset is frequent, and none of the gaps is
empty. By the first gap that is empty,

    f(U, g₁…gₖ) = term(U) - Σᵢ f(U ∪ gᵢ, g₁…gᵢ₋₁).

Each f lies between 0 and its term, so a branch with a negligible term is cut with a known error; and it is
exactly 0 if one of its gaps lies inside U.
"""

from __future__ import annotations

import math

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import low_bits, take
from dpfci.kernels.closed.records import Units, Work
from dpfci.kernels.closed.terms import TERM_WORDS, Term, as_term, empty_gap, first_term, prepare_members
from dpfci.kernels.lanes import LANES, load, popcount, splat, store, store_chosen
from dpfci.kernels.memory import Floats, Int64s, Record, address, as_floats, as_int64s, is_set

OUT_OF_REACH = math.inf
"""The error of a sum that did not finish."""


class Level(Record):
    """One f: a term, and its gaps. Its lists are laid out as `Gaps.bits`, and include the absent members."""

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
    top: int
    """Where the arena's free part starts."""


class _Cuts(Record):
    """The terms cut at every second depth. They all err to one side, and the others to the other."""

    error: float
    number: float


_as_level, _as_cuts = Level.viewer(), _Cuts.viewer()
_LEVEL_WORDS, _CUTS_WORDS = Level.WORDS, _Cuts.WORDS


@inlined
def first_level(work: Work) -> Level:
    """f with no member absent and all the gaps, and room for the levels below it."""
    level = _as_level(take(work.arena, (work.gaps.count + 1) * _LEVEL_WORDS))
    level.term, level.gaps, level.size = first_term(work), work.gaps.bits, work.gaps.count
    return level


@inlined
def _add_terms(
    work: Work, level: Level, cuts: _Cuts, tolerance: float, measure: Floats, sign: float, small: bool
) -> tuple[float, float]:
    """Return the sum of the terms of a level's gaps, and its error. Keep those worth going into."""
    arena, size, gaps, stride = work.arena, level.size, level.gaps, work.gaps.stride
    words, state_words = (1, 2 * LANES) if small else (work.gaps.words, work.support.words)
    states = take(arena, size * (state_words + 2) + words * stride + LANES)
    branches = states + size * state_words
    chances = as_floats(branches + words * stride)
    values, kept, value, error, cut_error, cut_number = chances + size, 0, 0.0, 0.0, cuts.error, cuts.number
    for gap in range(size):
        implied = 0
        for first in range(0, gap, LANES):
            beyond = load(gaps + first) & ~gaps[gap]
            for word in range(1, words):
                beyond |= load(gaps + word * stride + first) & ~gaps[word * stride + gap]
            implied |= (beyond == 0) & low_bits(gap - first)
        if implied:
            continue
        state = states + kept * state_words
        chance, part, part_error = empty_gap(work, level.term, gaps + gap, state, small)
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
    work.spent += 10 + size * (6 + (state_words >> 1) + (size * words >> 4))
    return value, error


@inlined
def _open_branch(work: Work, level: Level, spare: int, small: bool) -> Level:
    """The next level: the branch's term, with the branches before it that leave enough rows."""
    words = 1 if small else work.gaps.words
    stride = work.gaps.stride
    branch = level.opened
    branches = level.branches
    work.arena.top, level.opened = level.top, branch + 1
    term, child, size = as_term(take(work.arena, TERM_WORDS + words * stride)), level + 1, 0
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
    term.state = level.states + branch * work.support.words
    child.term, child.gaps, child.size = term, gaps, size
    return child


@inlined
def _alternate(
    work: Work, root: Level, tolerance: float, deadline: int, measure: Floats, small: bool
) -> tuple[float, float]:
    gaps, support, whole = work.gaps, work.support, address(measure) != 0
    spare = gaps.members if whole or support.sure else gaps.spare
    hopeless = -math.inf if whole else work.goal.hopeless - support.error - gaps.error - tolerance
    cuts = _as_cuts(take(work.arena, 2 * _CUTS_WORDS))
    store(as_floats(cuts), splat(0.0))
    level, depth, value, error, unopened = root, 0, 1.0 if whole else support.frequent, 0.0, 0.0
    while True:
        sign = 2.0 * (depth & 1) - 1.0
        terms, terms_error = _add_terms(work, level, cuts + (depth & 1), tolerance, measure, sign, small)
        value, error = value + sign * terms, error + terms_error
        if depth == 0:
            for branch in range(1, root.kept):
                unopened += root.values[branch]
        if work.spent > deadline or is_set(work.cancel):
            return value, OUT_OF_REACH
        while True:
            if level.opened >= level.kept:
                if depth == 0:
                    both = cuts.error, (cuts + 1).error
                    return value, error + (both[0] + both[1] if whole else max(both[0], both[1]))
                level, depth = level + -1, depth - 1
                continue
            if depth == 0:
                # A branch gives back at most the term that was taken off for it.
                if value + unopened + error <= hopeless:
                    return value + unopened, error + tolerance
                unopened -= root.values[root.opened]
            if _open_branch(work, level, spare, small).size:
                level, depth = level + 1, depth + 1
                break


@routine
def alternate(
    work: Work, root: Level, tolerance: float, deadline: int, measure: Floats
) -> tuple[float, float]:
    """f for the root's gaps, and a bound on its error, unless `work.spent` passes the deadline.

    It stops early, with an upper bound, at a hopeless itemset. Given a `measure`, it adds the terms' spectra
    to that instead, and returns their total mass, with an error in total variation up to twice as large.
    """
    if work.gaps.words == 1 and work.support.blocks == 1 and not address(measure):
        return _alternate(work, root, tolerance, deadline, measure, True)
    return _alternate(work, root, tolerance, deadline, measure, False)


@routine
def sum_all(work: Work, units: Units, tolerance: float, deadline: int) -> tuple[float, float]:
    """The frequent closed probability from `work.support` and `work.gaps`, and a bound on its error."""
    gaps, value, error = work.gaps, work.support.frequent, 0.0
    if gaps.count:
        prepare_members(work, units)
        value, error = alternate(work, first_level(work), tolerance, deadline, as_floats(0))
    return value, error + work.support.error + gaps.error
