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
from dpfci.kernels.arena import take
from dpfci.kernels.closed import spectrum
from dpfci.kernels.closed.gaps import outside
from dpfci.kernels.closed.records import PROBABILITY, Node, Work
from dpfci.kernels.closed.terms import Term, empty_gap, first_term, lay_out, prepare_members
from dpfci.kernels.lanes import LANES, as_float, load, lowest_bit, splat, store
from dpfci.kernels.memory import Floats, address, as_floats, as_int64s, is_set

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
    bits, words = gaps.bits, gaps.words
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
        child, gap = term + 1, term.gaps[term.tried]
        term.tried += 1
        if depth == deepest:
            lay_out(work, child)
            deepest += 1
        emptied, absent = bits + gap * words, child.absent
        absent_count = term.absent_count + outside(emptied, term.absent, words)
        absent[0] = term.absent[0] | emptied[0]
        for word in range(1, words):
            absent[word] = term.absent[word] | emptied[word]
        size, implied, earlier, child_gaps = 0, False, term.gaps, child.gaps
        for place in range(term.kept):
            left = outside(bits + earlier[place] * words, absent, words)
            child_gaps[size] = earlier[place]
            size += absent_count + left <= spare
            implied |= left == 0
        work.spent += 4 + term.kept * words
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
        term.gaps[term.kept] = gap
        term.kept += 1
        if size:
            child.absent_count, child.size, child.tried, child.kept = absent_count, size, 0, 0
            term, depth, sign = child, depth + 1, -sign


@routine
def sum_all(work: Work, node: Node, tolerance: float, deadline: int) -> tuple[float, float]:
    """The frequent closed probability from `work.support` and `work.gaps`, and a bound on its error."""
    gaps, value, error = work.gaps, work.support.frequent, 0.0
    if gaps.count:
        prepare_members(work, node)
        root = first_term(work, gaps.count)
        root.size = gaps.count
        for gap in range(gaps.count):
            root.gaps[gap] = gap
        value, error = alternate(work, root, tolerance, deadline, as_floats(0))
    return value, error + work.support.error + gaps.error


@routine
def split_rows(work: Work, rows: Node, members: Floats, others: Floats) -> int:
    """Write the probabilities of the members of gaps, and those of the other rows. Return how many others."""
    gaps, member = work.gaps, 0
    for row in range(rows.size):
        p = as_float(as_int64s(rows.units[row])[PROBABILITY])
        if member < gaps.members and gaps.member_units[member] == rows.units[row]:
            members[member] = p
            member += 1
        else:
            others[row - member] = p
    return rows.size - gaps.members


@routine
def sum_by_groups(work: Work, rows: Node, tolerance: float, deadline: int) -> tuple[float, float]:
    """The same as `sum_all`, as a product over groups of gaps that share no row. Needs two groups or more.

    The groups are still coupled by the support, so their whole spectra are multiplied before one tail is taken.
    """
    arena, gaps, support, words = work.arena, work.gaps, work.support, work.gaps.words
    members, scratch = as_floats(take(arena, gaps.members)), as_floats(take(arena, rows.size))
    spectrum.transform(work, scratch, split_rows(work, rows, members, scratch), members, gaps.members, 1)
    prepare_members(work, rows)
    product, root, mass, error = as_floats(support.state), first_term(work, gaps.count), 1.0, 0.0
    root.state, measure = take(arena, support.words), as_floats(take(arena, support.words))
    group, grouped, waiting = take(arena, words), take(arena, words), take(arena, gaps.count)
    for gap in range(gaps.count):
        waiting[gap] = 1
    for word in range(words):
        grouped[word] = 0
    top = arena.top
    for seed in range(gaps.count):
        if not waiting[seed]:
            continue
        for word in range(words):
            group[word] = gaps.bits[seed * words + word]
        gap, root.size = seed, 0
        while gap < gaps.count:
            bits = gaps.bits + gap * words
            touches = waiting[gap] == 1 and outside(bits, group, words) < outside(bits, root.absent, words)
            if touches:
                for word in range(words):
                    group[word] |= bits[word]
                waiting[gap] = 2
            gap = seed if touches else gap + 1
            work.spent += words
            if work.spent > deadline:
                return 0.0, OUT_OF_REACH
        for gap in range(seed, gaps.count):
            if waiting[gap] == 2:
                waiting[gap], root.gaps[root.size] = 0, gap
                root.size += 1
        if root.size == gaps.count:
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
