"""Two passes over the data that give the joint distribution of a rule's hits and misses.

A record that may hold the antecedent has three outcomes: a *hit* (both sides), a *miss* (the antecedent
alone) or a *blank*. Two of them are counted, with probabilities p and q in that record. With x = e^iu - 1 and
y = e^iv - 1, the two counts have the characteristic function

    φ(u, v) = Π over records (1 + p·x + q·y),

which is wanted at the few frequencies where it is not negligible. *Heavy* records are multiplied in one by
one. The *light* ones, with small p and q, go through the logarithm's series, which needs only sums Σ pⁱqʲ.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.elementary import cmul, exp, sin_pi
from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.lanes import (
    LANES,
    as_bits,
    lane_numbers,
    load,
    popcount,
    splat,
    store,
    store_chosen,
    total,
    where,
)
from dpfci.compiled.pointers import Floats, pointer
from dpfci.database.plain import PlainDatabase
from dpfci.findings.itemsets import Itemsets
from dpfci.findings.walk import PrefixWalk, Ranking, descend, joint_chances, start_walk

ORDER = 10
"""The logarithm's series is taken to this order."""
HITS_AND_MISSES, HITS_AND_BLANKS, MISSES_AND_BLANKS = range(3)
RECORDS, HITS, MISSES, HIT_MISS, HIT_BLANK, MISS_BLANK = range(6)
"""These are the columns of `moments`: a count, two means, and three sums of products of probabilities."""

_SIDE = ORDER + 2
_SERIES = np.array(
    [
        [
            (-1) ** (i + j + 1) * math.comb(i + j, i) / max(i + j, 1) * (0 < i + j <= ORDER)
            for j in range(_SIDE)
        ]
        for i in range(_SIDE)
    ]
)
_BATCH = 8192
"""Records are summed this many at a time, which keeps the rounding small."""


class Grids(NamedTuple):
    """A rule's grid is u = 2πk / periods[0] for |k| ≤ tops[0], by v = 2πl / periods[1] for l ≤ tops[1]."""

    counted: NDArray[np.int64]
    """This says which two outcomes are counted."""
    joint: NDArray[np.bool_]
    """This is true if some record can have either outcome. Otherwise φ(u, v) = φ(u, 0)·φ(0, v)."""
    periods: NDArray[np.int64]
    tops: NDArray[np.int64]
    weights: NDArray[np.float64]
    """A record is light if p times the first of these, and q times the second, come to 1 at most."""
    offsets: NDArray[np.int64]
    """A rule's spectrum starts here, with a line of whole lanes for each k; or if not joint, each axis."""


class Spectra(NamedTuple):
    real: NDArray[np.float64]
    imaginary: NDArray[np.float64]
    residues: NDArray[np.float64]
    """Entry [rule, j] is Σ pⁱqʲ over the light records for i + j = ORDER + 1, which bounds the error."""

    def joined(self, other: Spectra) -> Spectra:
        """Return the spectra of two disjoint sets of records together."""
        real, imaginary = cmul((self.real, self.imaginary), (other.real, other.imaginary))
        return Spectra(real, imaginary, self.residues + other.residues)


class _Scratch(NamedTuple):
    lists: NDArray[np.float64]
    """This has two lines each for a rule's records, for the light ones, and for the heavy ones."""
    axes: NDArray[np.float64]
    """Each axis has x, and the product over the heavy records on it alone: real, then imaginary."""
    partial: NDArray[np.float64]
    sums: NDArray[np.float64]
    terms: NDArray[np.float64]


def moments(
    database: PlainDatabase, by_count: Ranking, antecedents: Itemsets, consequents: Itemsets
) -> NDArray[np.float64]:
    """Return six sums for each rule, over the records that may hold its antecedent."""
    sums = np.zeros((antecedents.size, 6))
    _sum_moments(
        start_walk(database, by_count, antecedents, consequents.items), consequents, _lines(database, 2), sums
    )
    return sums


def spectra(
    database: PlainDatabase, by_count: Ranking, antecedents: Itemsets, consequents: Itemsets, grids: Grids
) -> Spectra:
    found = Spectra(
        np.empty(grids.offsets[-1]), np.empty(grids.offsets[-1]), np.zeros((antecedents.size, _SIDE))
    )
    scratch = _Scratch(
        _lines(database, 6),
        np.empty((2, 4, grids.tops.max(initial=0) + LANES)),
        np.empty(_SIDE * _SIDE * LANES),
        np.empty((_SIDE, _SIDE)),
        np.empty((2, _SIDE)),
    )
    _fill_spectra(
        start_walk(database, by_count, antecedents, consequents.items), consequents, grids, scratch, found
    )
    return found


def _lines(database: PlainDatabase, count: int) -> NDArray[np.float64]:
    return np.empty((count, database.item_rows.max(initial=0) + 6 * LANES))


@inlined
def _outcomes(held: Any, both: Any) -> tuple[Any, Any, Any]:
    return both, held - both, where(held > 0.0, 1.0 - held, 0.0)


@kernel
def _sum_moments(
    walk: PrefixWalk, consequents: Itemsets, lists: NDArray[np.float64], sums: NDArray[np.float64]
) -> None:
    held, both = pointer(lists[0]), pointer(lists[1])
    for rule in walk.order:
        size, records = joint_chances(walk, descend(walk, rule), consequents, rule, held, both), 0
        hits = misses = hit_miss = hit_blank = miss_blank = splat(0.0)
        for entry in range(0, size, LANES):
            hit, miss, blank = _outcomes(load(held + entry), load(both + entry))
            records += popcount(load(held + entry) > 0.0)
            hits, misses, hit_miss = hits + hit, misses + miss, hit_miss + hit * miss
            hit_blank, miss_blank = hit_blank + hit * blank, miss_blank + miss * blank
        row = sums[rule]
        row[RECORDS], row[HITS], row[MISSES], row[HIT_MISS] = (
            records,
            total(hits),
            total(misses),
            total(hit_miss),
        )
        row[HIT_BLANK], row[MISS_BLANK] = total(hit_blank), total(miss_blank)


@kernel
def _fill_spectra(
    walk: PrefixWalk, consequents: Itemsets, grids: Grids, scratch: _Scratch, found: Spectra
) -> None:
    for rule in walk.order:
        level = descend(walk, rule)
        size = joint_chances(
            walk, level, consequents, rule, pointer(scratch.lists[0]), pointer(scratch.lists[1])
        )
        light, heavy = _split_light_heavy(scratch, size, grids.counted[rule], grids.weights[rule])
        _sum_powers(scratch, light, grids.joint[rule])
        for j in range(_SIDE):
            found.residues[rule, j] = scratch.sums[ORDER + 1 - j, j]
        top, width = grids.tops[rule, 0], padded(grids.tops[rule, 1] + 1)
        for axis in range(2):
            _start_axis(scratch.axes[axis], grids.periods[rule, axis], grids.tops[rule, axis])
        heavy = _multiply_axes(scratch, heavy, top, width)
        reals, imaginaries = (
            pointer(found.real) + grids.offsets[rule],
            pointer(found.imaginary) + grids.offsets[rule],
        )
        if grids.joint[rule]:
            for k in range(top + 1):
                _expand(scratch, k)
                _fill_lines(scratch, k, width, heavy, reals + top * width, imaginaries + top * width)
        else:
            _fill_axis(scratch.axes[0], pointer(scratch.sums), _SIDE, top + 1, reals, imaginaries)
            _fill_axis(
                scratch.axes[1],
                pointer(scratch.sums),
                1,
                width,
                reals + padded(top + 1),
                imaginaries + padded(top + 1),
            )


@inlined
def padded(count: int) -> int:
    return (count + LANES - 1) & -LANES


@inlined
def _at(axis: NDArray[np.float64], line: int, k: int) -> tuple[Any, Any]:
    return load(pointer(axis[line]) + k), load(pointer(axis[line + 1]) + k)


@inlined
def cis_pi(half_turns: Any) -> tuple[Any, Any]:
    """Return e^(iπ·half_turns) as a (real, imaginary) pair."""
    return sin_pi(half_turns + 0.5), sin_pi(half_turns)


@routine
def _split_light_heavy(
    scratch: _Scratch, size: int, counted: int, weights: NDArray[np.float64]
) -> tuple[int, int]:
    """List the p and q of the light records and of the heavy ones. Return how many there are of each."""
    held, both, light, heavy = pointer(scratch.lists[0]), pointer(scratch.lists[1]), 0, 0
    light_p, light_q = pointer(scratch.lists[2]), pointer(scratch.lists[3])
    heavy_p, heavy_q = pointer(scratch.lists[4]), pointer(scratch.lists[5])
    for entry in range(0, size, LANES):
        hit, miss, blank = _outcomes(load(held + entry), load(both + entry))
        p, q = miss if counted == MISSES_AND_BLANKS else hit, miss if counted == HITS_AND_MISSES else blank
        large = p * weights[0] + q * weights[1] > 1.0
        small = (p + q > 0.0) & ~large
        store_chosen(light_p + light, small, as_bits(p))
        store_chosen(light_q + light, small, as_bits(q))
        store_chosen(heavy_p + heavy, large, as_bits(p))
        store_chosen(heavy_q + heavy, large, as_bits(q))
        light, heavy = light + popcount(small), heavy + popcount(large)
    for entry in range(light, light + 4 * LANES):
        light_p[entry] = light_q[entry] = 0.0
    return light, heavy


@routine
def _sum_powers(scratch: _Scratch, size: int, joint: bool) -> None:
    """Sum pⁱqʲ over the light records, for i + j ≤ ORDER + 1."""
    ps, qs, partial, sums = (
        pointer(scratch.lists[2]),
        pointer(scratch.lists[3]),
        pointer(scratch.partial),
        pointer(scratch.sums),
    )
    for place in range(_SIDE * _SIDE):
        sums[place] = 0.0
    for first in range(0, size, _BATCH):
        for place in range(_SIDE * _SIDE):
            store(partial + place * LANES, splat(0.0))
        for entry in range(first, min(first + _BATCH, size), 4 * LANES):
            p, q = _four(ps + entry), _four(qs + entry)
            _add_powers(partial + LANES, q, q, ORDER + 1, 1)
            _add_powers(partial + _SIDE * LANES, p, p, ORDER + 1, _SIDE)
            if joint:
                power = _products(p, q)
                for i in range(1, ORDER + 1):
                    _add_powers(partial + (i * _SIDE + 1) * LANES, power, q, ORDER + 1 - i, 1)
                    power = _products(power, p)
        for place in range(_SIDE * _SIDE):
            sums[place] += total(load(partial + place * LANES))


@inlined
def _add_powers(partial: Floats, power: Any, factor: Any, count: int, step: int) -> None:
    for done in range(count):
        place = partial + done * step * LANES
        store(place, load(place) + ((power[0] + power[1]) + (power[2] + power[3])))
        power = _products(power, factor)


@inlined
def _four(start: Floats) -> Any:
    return load(start), load(start + LANES), load(start + 2 * LANES), load(start + 3 * LANES)


@inlined
def _products(one: Any, other: Any) -> Any:
    return one[0] * other[0], one[1] * other[1], one[2] * other[2], one[3] * other[3]


@routine
def _start_axis(axis: NDArray[np.float64], period: int, top: int) -> None:
    for k in range(0, top + 1, LANES):
        numbers = lane_numbers() + float(k)
        cosine, sine = cis_pi(where(numbers > float(top), 0.0, numbers) / float(period))
        store(pointer(axis[0]) + k, -2.0 * sine * sine)
        store(pointer(axis[1]) + k, 2.0 * sine * cosine)
        store(pointer(axis[2]) + k, splat(1.0))
        store(pointer(axis[3]) + k, splat(0.0))


@routine
def _multiply_axes(scratch: _Scratch, heavy: int, top: int, width: int) -> int:
    """Multiply in the heavy records that count on one axis alone. Return how many others are left."""
    ps, qs, left = pointer(scratch.lists[4]), pointer(scratch.lists[5]), 0
    for entry in range(heavy):
        p, q = ps[entry], qs[entry]
        if p > 0.0 and q > 0.0:
            ps[left], qs[left], left = p, q, left + 1
            continue
        axis = scratch.axes[0 if p > 0.0 else 1]
        for k in range(0, top + 1 if p > 0.0 else width, LANES):
            x = _at(axis, 0, k)
            product = cmul(_at(axis, 2, k), (1.0 + (p + q) * x[0], (p + q) * x[1]))
            store(pointer(axis[2]) + k, product[0])
            store(pointer(axis[3]) + k, product[1])
    return left


@routine
def _expand(scratch: _Scratch, k: int) -> None:
    """Write the light records' log φ, at frequency k of the first axis, as a polynomial in y."""
    x = scratch.axes[0, 0, k], scratch.axes[0, 1, k]
    for j in range(ORDER + 1):
        real = imaginary = 0.0
        for i in range(ORDER - j, -1, -1):
            real, imaginary = cmul((real, imaginary), x)
            real += _SERIES[i, j] * scratch.sums[i, j]
        scratch.terms[0, j], scratch.terms[1, j] = real, imaginary


@inlined
def _exponential(real: Any, imaginary: Any) -> tuple[Any, Any]:
    modulus = exp(where(real > 0.0, 0.0, where(real > -200.0, real, -200.0)))
    cosine, sine = cis_pi(imaginary * (1.0 / math.pi))
    return modulus * cosine, modulus * sine


@routine
def _fill_axis(
    axis: NDArray[np.float64], sums: Floats, step: int, width: int, reals: Floats, imaginaries: Floats
) -> None:
    """Write φ along one axis, whose sums of powers lie `step` apart."""
    for at in range(0, width, LANES):
        x, value = _at(axis, 0, at), (splat(0.0), splat(0.0))
        for i in range(ORDER, 0, -1):
            value = cmul((value[0] + _SERIES[i, 0] * sums[i * step], value[1]), x)
        value = cmul(_exponential(value[0], value[1]), _at(axis, 2, at))
        store(reals + at, value[0])
        store(imaginaries + at, value[1])


@routine
def _fill_lines(
    scratch: _Scratch, k: int, width: int, heavy: int, reals: Floats, imaginaries: Floats
) -> None:
    """Write φ at frequencies k and -k of the first axis, and all of the second. The pointers are line 0."""
    first, ps, qs, terms = (
        scratch.axes[0],
        pointer(scratch.lists[4]),
        pointer(scratch.lists[5]),
        scratch.terms,
    )
    for at in range(0, width, LANES):
        y, alone = _at(scratch.axes[1], 0, at), _at(scratch.axes[1], 2, at)
        above = below = splat(0.0), splat(0.0)
        for j in range(ORDER, -1, -1):
            above, below = cmul(above, y), cmul(below, y)
            above = above[0] + terms[0, j], above[1] + terms[1, j]
            below = below[0] + terms[0, j], below[1] - terms[1, j]
        above = cmul(cmul(_exponential(above[0], above[1]), alone), (first[2, k], first[3, k]))
        below = cmul(cmul(_exponential(below[0], below[1]), alone), (first[2, k], -first[3, k]))
        for entry in range(heavy):
            real, imaginary = (1.0 + ps[entry] * first[0, k]) + qs[entry] * y[0], qs[entry] * y[1]
            above = cmul(above, (real, imaginary + ps[entry] * first[1, k]))
            below = cmul(below, (real, imaginary - ps[entry] * first[1, k]))
        store(reals + (at - k * width), below[0])
        store(imaginaries + (at - k * width), below[1])
        store(reals + (at + k * width), above[0])
        store(imaginaries + (at + k * width), above[1])
