"""The frequent closed probability by inclusion and exclusion (Section IV-B of the paper).

Let f(U, gaps) be the chance that the members U are absent, the itemset is frequent, and none of the gaps is
empty. By the first gap that is empty,

    f(U, g₁…gₖ) = term(U) - Σᵢ f(U ∪ gᵢ, g₁…gᵢ₋₁).

Each f lies between 0 and its term, so a branch with a negligible term is cut with a known error; and it is
exactly 0 if one of its gaps lies inside U.
"""

from __future__ import annotations

import math

from dpfci.jit import routine
from dpfci.kernels.arena import low_bits, take
from dpfci.kernels.closed import spectrum
from dpfci.kernels.closed.records import PROBABILITY, Units, Work
from dpfci.kernels.closed.terms import Term, empty_gap, first_term, lay_out, prepare_members
from dpfci.kernels.lanes import LANES, as_float, load, lowest_bit, popcount, splat, store, store_chosen
from dpfci.kernels.memory import Floats, Int64s, address, as_floats, as_int64s, is_set

OUT_OF_REACH = math.inf
"""The error of a sum that did not finish."""


@routine
def alternate(
    work: Work, root: Term, tolerance: float, deadline: int, measure: Floats
) -> tuple[float, float]:
    """f for the root's gaps, and a bound on its error, unless `work.spent` passes the deadline.

    It stops early, with an upper bound, at a hopeless itemset. Given a `measure`, it adds the terms' spectra
    to that instead, and returns their total mass, with the error in total variation.
    """
    gaps, support, whole = work.gaps, work.support, address(measure) != 0
    words, stride = gaps.words, gaps.stride
    spare = gaps.members if whole or support.sure else gaps.spare
    value, error, cuts = 1.0 if whole else support.frequent, 0.0, 4.0
    hopeless = -math.inf if whole else work.goal.hopeless - support.error - gaps.error
    term, depth, deepest, sign = root, 0, 0, -1.0
    root.tried, root.kept = 0, 0
    while True:
        if term.tried == term.size:
            if depth == 0:
                return value, error
            term, depth, sign = term + -1, depth - 1, -sign
            continue
        if depth == 0 and value + error <= hopeless:
            return value, error
        if work.spent > deadline or is_set(work.cancel):
            return value, OUT_OF_REACH
        child, emptied = term + 1, term.gaps + term.tried
        term.tried += 1
        if depth == deepest:
            lay_out(work, child)
            deepest += 1
        absent, absent_count = child.absent, 0
        for word in range(words):
            absent[word] = term.absent[word] | emptied[word * stride]
            absent_count += popcount(absent[word])
        # The child tries the gaps before this one, but for those that would leave too few rows.
        size, implied, earlier = 0, 0, term.gaps
        for first in range(0, term.kept, LANES):
            left = popcount(load(earlier + first) & ~absent[0])
            for word in range(1, words):
                left += popcount(load(earlier + word * stride + first) & ~absent[word])
            implied |= (left == 0) & low_bits(term.kept - first)
            possible = (splat(spare - absent_count) >= left) & low_bits(term.kept - first)
            for word in range(words):
                store_chosen(
                    child.gaps + word * stride + size, possible, load(earlier + word * stride + first)
                )
            size += popcount(possible)
        work.spent += 4 + (term.kept * words >> 2)
        if implied:
            continue

        part, part_error = empty_gap(work, term, emptied, child)
        work.spent += 8 + (absent_count - term.absent_count) * (1 + support.blocks)
        if whole:
            part = child.chance
            for at in range(0, support.words, LANES):
                store(measure + at, load(measure + at) + load(as_floats(child.state) + at) * sign)
        value, error = value + sign * part, error + part_error
        # Each cut may take a shrinking share of what is left, so that all cuts together fit the tolerance.
        if part * cuts <= tolerance:
            error, tolerance, cuts = error + abs(part), tolerance - abs(part), cuts + 1.0
            continue
        for word in range(words):
            earlier[word * stride + term.kept] = emptied[word * stride]
        term.kept += 1
        if size:
            child.absent_count, child.size, child.tried, child.kept = absent_count, size, 0, 0
            term, depth, sign = child, depth + 1, -sign


@routine
def sum_all(work: Work, units: Units, tolerance: float, deadline: int) -> tuple[float, float]:
    """The frequent closed probability from `work.support`, and a bound on its error. Uses up `work.gaps`."""
    gaps, value, error = work.gaps, work.support.frequent, 0.0
    if gaps.count:
        prepare_members(work, units)
        value, error = alternate(work, first_term(work, gaps.count), tolerance, deadline, as_floats(0))
    return value, error + work.support.error + gaps.error


@routine
def split_rows(work: Work, rows: Units, members: Floats, others: Floats) -> int:
    """Write the probabilities of the members of gaps, and those of the other rows. Return how many others."""
    gaps, member = work.gaps, 0
    for row in range(rows.size):
        p = as_float(as_int64s(rows.sums[row])[PROBABILITY])
        if member < gaps.members and gaps.member_sums[member] == rows.sums[row]:
            members[member] = p
            member += 1
        else:
            others[row - member] = p
    return rows.size - gaps.members


@routine
def _grow_group(work: Work, seed: int, waiting: Int64s, group: Int64s, root: Term) -> None:
    """Move the waiting gaps that rows link to the seed into `root.gaps`, and their members to `group`."""
    gaps, grown = work.gaps, True
    for word in range(gaps.words):
        group[word] = gaps.bits[word * gaps.stride + seed]
    root.size = 0
    while grown:
        grown = False
        for gap in range(seed, gaps.count):
            shared = 0
            for word in range(gaps.words if waiting[gap] else 0):
                shared |= gaps.bits[word * gaps.stride + gap] & group[word]
            if shared:
                for word in range(gaps.words):
                    root.gaps[word * gaps.stride + root.size] = gaps.bits[word * gaps.stride + gap]
                    group[word] |= gaps.bits[word * gaps.stride + gap]
                waiting[gap], root.size, grown = 0, root.size + 1, True
        work.spent += (gaps.count - seed) * gaps.words


@routine
def sum_by_groups(work: Work, rows: Units, tolerance: float, deadline: int) -> tuple[float, float]:
    """The same as `sum_all`, as a product over groups of gaps that share no row. Needs two groups or more.

    The support still couples the groups, so their whole spectra are multiplied before one tail is taken.
    """
    arena, gaps, support, words = work.arena, work.gaps, work.support, work.gaps.words
    members, scratch = as_floats(take(arena, gaps.members)), as_floats(take(arena, rows.size))
    spectrum.transform(work, scratch, split_rows(work, rows, members, scratch), members, gaps.members, 1)
    prepare_members(work, rows)
    product, root, mass, error = as_floats(support.state), first_term(work, gaps.count), 1.0, 0.0
    root.state, measure = take(arena, support.words), as_floats(take(arena, support.words))
    group, grouped, waiting = take(arena, words), take(arena, words), take(arena, gaps.count)
    root.gaps = take(arena, words * gaps.stride)
    for gap in range(gaps.count):
        waiting[gap] = 1
    for word in range(words):
        grouped[word] = 0
    top = arena.top
    for seed in range(gaps.count):
        if not waiting[seed]:
            continue
        _grow_group(work, seed, waiting, group, root)
        if root.size == gaps.count or work.spent > deadline:
            return 0.0, OUT_OF_REACH
        size = 0
        for word in range(words):
            fresh = group[word]
            grouped[word] |= fresh
            while fresh:
                scratch[size], size, fresh = (
                    members[64 * word + lowest_bit(fresh)],
                    size + 1,
                    fresh & fresh - 1,
                )
        for at in range(0, support.words, LANES):
            store(measure + at, splat(0.0 if at & LANES else 1.0))
        spectrum.add_rows(support, measure, scratch, size)
        for at in range(0, support.words, LANES):
            store(as_floats(root.state) + at, load(measure + at))
        arena.top = top
        group_mass, group_error = alternate(
            work, root, 0.8 * tolerance * root.size / gaps.count, deadline, measure
        )
        if group_error == OUT_OF_REACH:
            return 0.0, OUT_OF_REACH
        spectrum.multiply(product, product, measure, support.blocks)
        mass, error = mass * group_mass, error + group_error

    size = 0
    for member in range(gaps.members):
        scratch[size] = members[member]
        size += 1 - (grouped[member >> 6] >> (member & 63) & 1)
    spectrum.add_rows(support, product, scratch, size)
    # A truncated Fourier series overshoots its step by less than a fifth.
    return spectrum.tail_of_spectrum(support, product, mass), 1.2 * error + support.error + gaps.error
