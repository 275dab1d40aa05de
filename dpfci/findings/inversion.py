"""From a rule's spectrum to its probability, with a bound on the error.

The two counts lie in a window, but for a known chance, so the inverse Fourier transform over it gives their
joint distribution. The probability sums that over a region, whose own transform has a norm of at most 1
(Parseval). So the sum is off by at most the norm of what is wrong with φ, or left out of it. Both follow from

    |φ(u, v)| ≤ exp(-2·S₀·sin²(u/2) - 2·S₁·sin²(v/2)),

where S₀ sums p·(1 - p - q) over the records, and S₁ sums q·(1 - p - q).
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.elementary import cmul, exp, sin_pi
from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.lanes import LANES, lane_numbers, load, splat, store, total, where
from dpfci.compiled.pointers import Floats, pointer
from dpfci.findings.spectra import (
    HITS_AND_BLANKS,
    MISSES_AND_BLANKS,
    ORDER,
    Grids,
    Spectra,
    cis_pi,
    padded,
)

_BINOMIALS = np.array([math.comb(ORDER + 1, j) for j in range(ORDER + 2)], np.float64)


class Windows(NamedTuple):
    """Each rule has a window of counts, which is as long as its grid's period."""

    records: NDArray[np.int64]
    lowest: NDArray[np.int64]
    damping: NDArray[np.float64]
    """These are S₀ and S₁."""


class Inversions(NamedTuple):
    probability: NDArray[np.float64]
    left_out: NDArray[np.float64]
    """This bounds the error from the frequencies beyond the grid."""
    series_error: NDArray[np.float64]


class _Tables(NamedTuple):
    turns: NDArray[np.float64]
    """These are the cosine and the sine at each step of the first period."""
    running: NDArray[np.float64]
    """These lanes hold the prefix sums of e^(-ivc) over the second window: real, then imaginary."""
    folded: NDArray[np.float64]
    """Each k has lanes of φ(k) + φ(-k) and of φ(k) - φ(-k) here."""
    envelopes: NDArray[np.float64]
    """Each axis has the bound on |φ|, and |x|, at each frequency here."""


def invert(
    grids: Grids, windows: Windows, spectra: Spectra, min_support: int, min_confidence: float
) -> Inversions:
    """Return P(hits ≥ `min_support` and hits ≥ `min_confidence` · (hits + misses)), with error bounds."""
    periods, top = grids.periods.max(axis=0) + LANES, grids.tops.max() + LANES
    tables = _Tables(
        np.empty((2, periods[0])),
        np.empty(2 * LANES * periods[1]),
        np.empty(4 * LANES * top),
        np.empty((2, 2, periods.max())),
    )
    inversions = Inversions(*np.empty((3, len(grids.counted))))
    _invert(grids, windows, spectra, min_support, min_confidence, tables, inversions)
    return inversions


@kernel
def _invert(
    grids: Grids,
    windows: Windows,
    spectra: Spectra,
    support: int,
    confidence: float,
    tables: _Tables,
    inversions: Inversions,
) -> None:
    for rule in range(len(grids.counted)):
        period, other_period = grids.periods[rule, 0], grids.periods[rule, 1]
        if grids.joint[rule]:
            mass = _sum_joint(grids, windows, spectra, rule, support, confidence, tables)
        else:
            mass = _sum_independent(grids, windows, spectra, rule, support, confidence, tables)
        inversions.probability[rule] = min(max(mass / (period * other_period), 0.0), 1.0)
        kept, beyond = _envelope(tables.envelopes[0], period, grids.tops[rule, 0], windows.damping[rule, 0])
        other = _envelope(tables.envelopes[1], other_period, grids.tops[rule, 1], windows.damping[rule, 1])
        inversions.left_out[rule] = math.sqrt(beyond * (other[0] + other[1]) + kept * other[1])
        inversions.series_error[rule] = _series_error(grids, spectra, rule, tables)


@routine
def _sum_independent(
    grids: Grids,
    windows: Windows,
    spectra: Spectra,
    rule: int,
    support: int,
    confidence: float,
    tables: _Tables,
) -> float:
    """Return the rule's probability times both periods, from the distributions of independent counts."""
    masses, below, start = pointer(tables.turns[0]), pointer(tables.running), grids.offsets[rule]
    for axis in range(2):
        period, top, lowest = grids.periods[rule, axis], grids.tops[rule, axis], windows.lowest[rule, axis]
        for count in range(0, period, LANES):
            turn = cis_pi((lane_numbers() + float(lowest % period + count)) * (-2.0 / period))
            value = splat(0.0), splat(0.0)
            for k in range(start + top, start, -1):
                value = cmul((value[0] + spectra.real[k], value[1] + spectra.imaginary[k]), turn)
            store((below + 1 if axis else masses) + count, 1.0 + 2.0 * value[0])
        start += padded(top + 1)
    below[0], mass = 0.0, 0.0
    for count in range(grids.periods[rule, 1]):
        below[count + 1] += below[count]
    for count in range(grids.periods[rule, 0]):
        start, stop = _allowed(grids, windows, rule, windows.lowest[rule, 0] + count, support, confidence)
        if start < stop:
            mass += masses[count] * (below[stop] - below[start])
    return mass


@routine
def _sum_joint(
    grids: Grids,
    windows: Windows,
    spectra: Spectra,
    rule: int,
    support: int,
    confidence: float,
    tables: _Tables,
) -> float:
    """Return the rule's probability times both periods, from the joint distribution of the counts."""
    period, mass = grids.periods[rule, 0], 0.0
    for step in range(0, period, LANES):
        cosine, sine = cis_pi((lane_numbers() + float(step)) * (2.0 / period))
        store(pointer(tables.turns[0]) + step, cosine)
        store(pointer(tables.turns[1]) + step, sine)
    for at in range(0, grids.tops[rule, 1] + 1, LANES):
        _fold(grids, spectra, rule, at, tables)
        _fill_prefix_sums(at, grids.tops[rule, 1], grids.periods[rule, 1], windows.lowest[rule, 1], tables)
        mass += _sum_region(grids, windows, rule, support, confidence, tables)
    return mass


@routine
def _fold(grids: Grids, spectra: Spectra, rule: int, at: int, tables: _Tables) -> None:
    top, width = grids.tops[rule, 0], padded(grids.tops[rule, 1] + 1)
    middle = grids.offsets[rule] + top * width + at
    for part, values in enumerate((spectra.real, spectra.imaginary)):
        for k in range(top + 1):
            above = load(pointer(values) + (middle + k * width))
            below = load(pointer(values) + (middle - k * width)) if k else splat(0.0)
            store(pointer(tables.folded) + (4 * k + part) * LANES, above + below)
            store(pointer(tables.folded) + (4 * k + 2 + part) * LANES, above - below)


@routine
def _fill_prefix_sums(at: int, top: int, period: int, lowest: int, tables: _Tables) -> None:
    """Fill `tables.running`. A frequency above 0 stands for its negative too, and so counts twice."""
    numbers, running = lane_numbers() + float(at), pointer(tables.running)
    weights = where(numbers > float(top), 0.0, where(numbers > 0.0, splat(2.0), 1.0))
    step = cis_pi(numbers * (-2.0 / period))
    real, imaginary = cis_pi(numbers * (-2.0 * (lowest % period) / period))
    real, imaginary = real * weights, imaginary * weights
    real_sum = imaginary_sum = splat(0.0)
    for count in range(period + 1):
        store(running + 2 * count * LANES, real_sum)
        store(running + (2 * count + 1) * LANES, imaginary_sum)
        real_sum, imaginary_sum = real_sum + real, imaginary_sum + imaginary
        real, imaginary = cmul((real, imaginary), step)


@inlined
def _allowed(
    grids: Grids, windows: Windows, rule: int, count: int, support: int, confidence: float
) -> tuple[int, int]:
    """Return the start and stop of the second window's part in which the rule holds at a first count."""
    counted, records, least = grids.counted[rule], windows.records[rule], 0
    if counted == MISSES_AND_BLANKS:
        hits = math.ceil(min(confidence * count / (1.0 - confidence), records + 1.0))
        most = records - count - max(support, hits)
    elif count < support:
        return 0, 0
    else:
        most = records if count >= confidence * (count + records) else int(count / confidence) - count
        if counted == HITS_AND_BLANKS:
            least, most = records - count - most, records
    lowest = windows.lowest[rule, 1]
    return max(least - lowest, 0), min(most + 1 - lowest, grids.periods[rule, 1])


@routine
def _sum_region(
    grids: Grids, windows: Windows, rule: int, support: int, confidence: float, tables: _Tables
) -> float:
    """Sum over the region. Counts of opposite remainders go together, as their sines differ only in sign."""
    period, lowest, folded = grids.periods[rule, 0], windows.lowest[rule, 0], pointer(tables.folded)
    cosines, sines, running, mass = (
        pointer(tables.turns[0]),
        pointer(tables.turns[1]),
        pointer(tables.running),
        splat(0.0),
    )
    start = lowest % period
    for step in range(period // 2 + 1):
        up, down = (
            step - start + period * (step < start),
            period - step - start + period * (period - step < start),
        )
        rising = _allowed(grids, windows, rule, lowest + up, support, confidence)
        falling = _allowed(grids, windows, rule, lowest + down, support, confidence) if step else (0, 0)
        if rising[0] >= rising[1] and falling[0] >= falling[1]:
            continue
        even = odd = splat(0.0), splat(0.0)
        turn = 0
        for k in range(grids.tops[rule, 0] + 1):
            own = folded + 4 * k * LANES
            even = even[0] + load(own) * cosines[turn], even[1] + load(own + LANES) * cosines[turn]
            odd = odd[0] + load(own + 3 * LANES) * sines[turn], odd[1] - load(own + 2 * LANES) * sines[turn]
            turn += step if turn + step < period else step - period
        mass += _within(running, rising, (even[0] + odd[0], even[1] + odd[1]))
        mass += _within(running, falling, (even[0] - odd[0], even[1] - odd[1]))
    return total(mass)


@inlined
def _within(running: Floats, allowed: tuple[int, int], factor: Any) -> Any:
    if allowed[0] >= allowed[1]:
        return splat(0.0)
    before, through = running + 2 * allowed[0] * LANES, running + 2 * allowed[1] * LANES
    return cmul(factor, (load(through) - load(before), load(through + LANES) - load(before + LANES)))[0]


@routine
def _envelope(envelope: NDArray[np.float64], period: int, top: int, damping: float) -> tuple[float, float]:
    """Fill one axis. Return the sums of the squared bound over the grid's frequencies, and the others."""
    kept = beyond = splat(0.0)
    for k in range(0, period // 2 + 1, LANES):
        numbers = lane_numbers() + float(k)
        sine, outside = sin_pi(numbers / float(period)), numbers > float(top)
        nats = 2.0 * damping * sine * sine
        bound = where(numbers > float(period // 2), 0.0, exp(-1.0 * where(nats > 100.0, 100.0, nats)))
        store(pointer(envelope[0]) + k, where(outside, 0.0, bound))
        store(pointer(envelope[1]) + k, where(outside, 0.0, 2.0 * sine))
        kept += where(outside, 0.0, bound * bound)
        beyond += where(outside, bound * bound, 0.0)
        if outside & (nats > 50.0):  # All that follow come to less than 1e-34.
            break
    return 2.0 * total(kept) - 1.0, 2.0 * total(beyond)


@routine
def _series_error(grids: Grids, spectra: Spectra, rule: int, tables: _Tables) -> float:
    """Bound the error. With t = p|x| + q|y|, a record leaves t^(ORDER + 1) / ((ORDER + 1)(1 - t)) at most."""
    residues, first, second = pointer(spectra.residues[rule]), tables.envelopes[0], tables.envelopes[1]
    if residues[0] == residues[ORDER + 1] == 0.0:
        return 0.0
    squares = splat(0.0)
    for at in range(0, grids.tops[rule, 1] + 1, LANES):
        y = load(pointer(second[1]) + at)
        for k in range(grids.tops[rule, 0] + 1):
            powers, power = splat(0.0), 1.0
            for j in range(ORDER + 1, -1, -1):
                powers, power = powers * y + _BINOMIALS[j] * residues[j] * power, power * first[1, k]
            largest, other = y * (1.0 / grids.weights[rule, 1]), first[1, k] / grids.weights[rule, 0]
            largest = where(largest > other, largest, other)
            nats = where(largest >= 1.0, 100.0, powers / ((ORDER + 1) * (1.0 - largest)))
            # φ is off by the factor e^nats at most, and never by more than 2.
            wrong = first[0, k] * load(pointer(second[0]) + at) * nats
            wrong *= exp(where(nats > 100.0, 100.0, nats)) if nats > 1.0 else 1.0 + nats
            wrong = where(wrong > 2.0, 2.0, wrong)
            squares += wrong * wrong
    return math.sqrt(4.0 * total(squares))
