"""Inclusion and exclusion for groups of gaps that share no row, one group at a time."""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import routine
from dpfci.compiled.lanes import LANES, as_float, load, splat, store
from dpfci.compiled.pointers import Floats, Int64s, as_floats
from dpfci.compiled.words import lowest_bit
from dpfci.engines.closed_probability import OUT_OF_REACH
from dpfci.engines.rows import spectrum
from dpfci.engines.rows.inclusion_exclusion import alternating_sum
from dpfci.engines.rows.state import PROBABILITY, RowsWalk, Units, sums_of
from dpfci.engines.rows.terms import prepare_members


@routine
def split_rows(walk: RowsWalk, rows: Units, members: Floats, others: Floats) -> int:
    """Write the probabilities of the members of gaps, and those of the other rows. Return how many others."""
    gaps, member = walk.gaps, 0
    for row in range(rows.size):
        p = as_float(sums_of(rows, row)[PROBABILITY])
        if member < gaps.members and gaps.member_places[member] == rows.places[row]:
            members[member] = p
            member += 1
        else:
            others[row - member] = p
    return rows.size - gaps.members


@routine
def _grow_group(walk: RowsWalk, seed: int, waiting: Int64s, group: Int64s, linked: Int64s) -> int:
    """Move the waiting gaps that rows link to the seed into `linked`, and their members into `group`.

    Return how many.
    """
    gaps, grown, size = walk.gaps, True, 0
    for word in range(gaps.words):
        group[word] = gaps.bits[word * gaps.stride + seed]
    while grown:
        grown = False
        for gap in range(seed, gaps.count):
            shared = 0
            for word in range(gaps.words if waiting[gap] else 0):
                shared |= gaps.bits[word * gaps.stride + gap] & group[word]
            if shared:
                for word in range(gaps.words):
                    linked[word * gaps.stride + size] = gaps.bits[word * gaps.stride + gap]
                    group[word] |= gaps.bits[word * gaps.stride + gap]
                waiting[gap], size, grown = 0, size + 1, True
        walk.spent += (gaps.count - seed) * gaps.words
    return size


@routine
def sum_by_groups(walk: RowsWalk, rows: Units, tolerance: float, deadline: int) -> tuple[float, float]:
    """Compute `sum_all_gaps` as a product over two or more groups of gaps that share no row.

    The support still couples the groups, so their whole spectra are multiplied before one tail is taken.
    """
    arena, gaps, support, words = walk.arena, walk.gaps, walk.support, walk.gaps.words
    members, scratch = as_floats(take(arena, gaps.members)), as_floats(take(arena, rows.size))
    spectrum.transform(walk, scratch, split_rows(walk, rows, members, scratch), members, gaps.members, 1)
    prepare_members(walk, rows)
    product, mass, error = as_floats(support.state), 1.0, 0.0
    state, measure = take(arena, support.words), as_floats(take(arena, support.words))
    group, grouped, waiting = take(arena, words), take(arena, words), take(arena, gaps.count)
    linked = take(arena, words * gaps.stride)
    for gap in range(gaps.count):
        waiting[gap] = 1
    for word in range(words):
        grouped[word] = 0
    top = arena.top
    for seed in range(gaps.count):
        if not waiting[seed]:
            continue
        count = _grow_group(walk, seed, waiting, group, linked)
        if count == gaps.count or walk.spent > deadline:
            return 0.0, OUT_OF_REACH
        size = 0
        for word in range(words):
            fresh = group[word]
            grouped[word] |= fresh
            while fresh:
                scratch[size] = members[64 * word + lowest_bit(fresh)]
                size, fresh = size + 1, fresh & fresh - 1
        for at in range(0, support.words, LANES):
            store(measure + at, splat(0.0 if at & LANES else 1.0))
        spectrum.add_rows(support, measure, scratch, size)
        for at in range(0, support.words, LANES):
            store(as_floats(state) + at, load(measure + at))
        arena.top = top
        group_mass, group_error = alternating_sum(
            walk, state, linked, count, 0.4 * tolerance * count / gaps.count, deadline, measure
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
