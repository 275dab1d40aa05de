"""A support's characteristic function as the plain product over its rows, at a few points of the circle.

The inversion formula is that of `series`, but nothing is expanded: only rounding and a negligible aliasing
remain. A row is taken out again by one division, which the recurrence cannot do stably. A *block* is eight
frequencies; a spectrum holds each block's real parts and then its imaginary parts.
"""

from __future__ import annotations

import math
from typing import Any

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import take
from dpfci.kernels.closed.records import PROBABILITY, Support, Units, Work
from dpfci.kernels.elementary import nearest, sin_pi
from dpfci.kernels.lanes import LANES, as_float, lane_numbers, load, splat, store, total
from dpfci.kernels.memory import Floats, as_floats, as_int64s
from dpfci.kernels.series import FAR, NATS, reach

BLOCK = 2 * LANES
CIRCLE_BLOCK = 2 * BLOCK
"""A circle's block holds the points e^(2iθ), and then the weights e^(-iθ(2s-1)) / (M sin θ)."""
KEPT_CIRCLES = 8

_FINE_NATS, _FINE = 32.0, 1.3e-14
_SMOOTH_NATS = 35.0


@inlined
def row_probabilities(work: Work, rows: Units) -> Floats:
    """The probability of each of the unmerged units."""
    probabilities, units = as_floats(take(work.arena, rows.size)), rows.sums
    for row in range(rows.size):
        probabilities[row] = as_float(as_int64s(units[row])[PROBABILITY])
    return probabilities


@inlined
def times(real: Any, imaginary: Any, other_real: Any, other_imaginary: Any) -> tuple[Any, Any]:
    return real * other_real - imaginary * other_imaginary, real * other_imaginary + imaginary * other_real


@inlined
def multiply(product: Floats, left: Floats, right: Floats, blocks: int) -> None:
    for at in range(0, blocks * BLOCK, BLOCK):
        real, imaginary = times(
            load(left + at), load(left + at + LANES), load(right + at), load(right + at + LANES)
        )
        store(product + at, real)
        store(product + at + LANES, imaginary)


@routine
def add_rows(support: Support, spectrum: Floats, probabilities: Floats, rows: int) -> None:
    """Multiply in the rows' factors 1 - p + p·z. Writes over `probabilities[rows]`."""
    probabilities[rows] = 0.0
    for block in range(support.blocks):
        points, values = support.circle + block * CIRCLE_BLOCK, spectrum + block * BLOCK
        cosine, sine = load(points), load(points + LANES)
        # Two products side by side, as each step waits for the one before it.
        even, odd = (load(values), load(values + LANES)), (splat(1.0), splat(0.0))
        for row in range(0, rows, 2):
            p, next_p = probabilities[row], probabilities[row + 1]
            even = times(even[0], even[1], cosine * p + (1.0 - p), sine * p)
            odd = times(odd[0], odd[1], cosine * next_p + (1.0 - next_p), sine * next_p)
        real, imaginary = times(even[0], even[1], odd[0], odd[1])
        store(values, real)
        store(values + LANES, imaginary)


@inlined
def removal(support: Support, p: float, factor: Floats) -> None:
    """The factor (1-p) / (1 - p + p·z), which turns a row from uncertain to absent."""
    for block in range(support.blocks):
        points = support.circle + block * CIRCLE_BLOCK
        real, imaginary = load(points) * p + (1.0 - p), load(points + LANES) * -p
        scale = (1.0 - p) / (real * real + imaginary * imaginary)
        store(factor + block * BLOCK, real * scale)
        store(factor + block * BLOCK + LANES, imaginary * scale)


@inlined
def tail_of_spectrum(support: Support, spectrum: Floats, mass: float) -> float:
    """The part of a measure, of the given total mass, that lies at min_support or above."""
    imaginary = splat(0.0)
    for block in range(support.blocks):
        imaginary += load(spectrum + block * BLOCK + LANES)
    return support.constant * mass + total(imaginary)


@routine
def _draw_circle(circle: Floats, blocks: int, period: int, min_support: int) -> None:
    for block in range(blocks):
        odd = 2.0 * lane_numbers() + (2 * LANES * block + 1.0)
        turn = odd / (2.0 * period)
        # Whole turns are taken off while the numbers are still exact integers.
        shift = odd * (1.0 - 2.0 * min_support)
        shift = (shift - nearest(shift / (4.0 * period)) * (4.0 * period)) / (2.0 * period)
        weight = 1.0 / (sin_pi(turn) * float(period))
        points = circle + block * CIRCLE_BLOCK
        store(points, sin_pi(0.5 - 2.0 * turn))
        store(points + LANES, sin_pi(2.0 * turn))
        store(points + BLOCK, sin_pi(0.5 - shift) * weight)
        store(points + BLOCK + LANES, sin_pi(shift) * weight)


@routine
def transform(
    work: Work, probabilities: Floats, rows: int, apart: Floats, apart_rows: int, fine: int
) -> None:
    """Fill `work.support` with the spectrum of the rows, on a circle that also suits the rows set apart.

    Unless `fine`, a chance below FAR of being infrequent counts as none. Uses up `probabilities`.
    """
    support, uncertain, mean, smooth = work.support, 0, 0.0, 0.0
    for row in range(rows):
        p = probabilities[row]
        probabilities[uncertain] = p
        uncertain += p < 1.0
        mean += p
        smooth += p * (1.0 - p)
    variance = smooth
    for row in range(apart_rows):
        mean += apart[row]
        variance += apart[row] * (1.0 - apart[row])
    needed = work.goal.min_support - (rows - uncertain)
    excess = mean - work.goal.min_support
    radius = reach(variance, _FINE_NATS)

    support.mean, support.additive, support.blocks = mean, 0, 0
    support.rounding, support.aliasing = 2e-16 * (variance > 0.0), 0.0
    support.sure = needed <= 0 or excess + 1.0 >= (radius if fine else reach(variance, NATS))
    if support.sure:
        support.constant, support.error = 1.0, 0.0 if needed <= 0 else _FINE if fine else FAR
    elif needed > uncertain + apart_rows or -excess >= radius:
        support.constant, support.error = 0.0, _FINE
    else:
        above = min(float(uncertain + apart_rows - needed), excess + radius)
        below = min(float(needed - 1), radius - excess)
        support.blocks = int(max(above, below) / BLOCK) + 1
        period, kept = support.blocks * BLOCK, support.blocks - 1
        if smooth > _SMOOTH_NATS:
            # Past sin θ = sqrt(nats / 2σ²) the function is negligible, and asin x ≤ πx/2.
            support.blocks = min(
                support.blocks, int(period * math.sqrt(_SMOOTH_NATS / (8.0 * smooth)) / LANES) + 1
            )
        elif kept < KEPT_CIRCLES:
            support.circle = support.circles + kept * KEPT_CIRCLES * CIRCLE_BLOCK
        if smooth > _SMOOTH_NATS or kept >= KEPT_CIRCLES:
            support.circle = as_floats(take(work.arena, support.blocks * CIRCLE_BLOCK))
            _draw_circle(support.circle, support.blocks, period, needed)
        elif support.circle_supports[kept] != needed:
            support.circle_supports[kept] = needed
            _draw_circle(support.circle, support.blocks, period, needed)
        support.constant, support.aliasing = 0.5, 3.0 * _FINE
        support.rounding = 1e-15 * (uncertain + apart_rows + 8)
        support.error = support.rounding + support.aliasing

    support.words = support.blocks * BLOCK
    support.state = take(work.arena, support.words)
    spectrum = as_floats(support.state)
    for block in range(support.blocks):
        weights = support.circle + block * CIRCLE_BLOCK + BLOCK
        store(spectrum + block * BLOCK, load(weights))
        store(spectrum + block * BLOCK + LANES, load(weights + LANES))
    add_rows(support, spectrum, probabilities, uncertain)
    support.frequent = tail_of_spectrum(support, spectrum, 1.0)
    work.spent += 30 + rows * (1 + support.blocks)
