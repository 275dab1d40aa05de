"""A support's characteristic function as the plain product over its rows, at a few points of a circle.

On the unit circle the inversion formula is that of `series`, but nothing is expanded: only rounding and a
negligible aliasing remain. A row is taken out again by one division, which the recurrence cannot do stably.
A *block* is eight frequencies; a spectrum holds each block's real parts and then its imaginary parts.
"""

from __future__ import annotations

import math
from typing import Any

from dpfci.compiled.arena import take
from dpfci.compiled.elementary import above_exp, cmul, exp, nearest, sin_pi
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import (
    LANES,
    as_float,
    lane_numbers,
    load,
    low_bits,
    popcount,
    product,
    splat,
    store,
    total,
    where,
)
from dpfci.compiled.pointers import Floats, as_floats
from dpfci.engines.rows.state import FEW, Distribution, RowsWalk
from dpfci.engines.tails.series import FAR, NATS, tail_radius

BLOCK = 2 * LANES
CIRCLE_BLOCK = 3 * BLOCK
"""A circle's block holds the points e^(2iθ), the weights e^(-iθ(2s-1)) / (M sin θ), and e^(4iθ)."""
_UNIT_CIRCLES, _SMALL_CIRCLES = 8, 4
KEPT_CIRCLES = _UNIT_CIRCLES + _SMALL_CIRCLES

_FINE_NATS, _FINE = 32.0, 1.3e-14
_SMOOTH_NATS, _LONG = 35.0, 1024
_DAMPING_NATS, _DAMPED = 21.0, 7.7e-10


@inlined
def multiply(target: Floats, left: Floats, right: Floats, blocks: int) -> None:
    for at in range(0, blocks * BLOCK, BLOCK):
        real, imaginary = cmul(
            (load(left + at), load(left + at + LANES)), (load(right + at), load(right + at + LANES))
        )
        store(target + at, real)
        store(target + at + LANES, imaginary)


@routine
def add_rows(support: Distribution, spectrum: Floats, probabilities: Floats, rows: int) -> None:
    """Multiply in the rows' factors 1 - p + p·z. This overwrites `probabilities[rows]`.

    Two rows' factors multiplied out take fewer products, but keep fewer digits when a row is taken out again.
    """
    probabilities[rows], is_long = 0.0, support.fine and rows > _LONG
    for block in range(support.blocks):
        points, values = support.circle + block * CIRCLE_BLOCK, spectrum + block * BLOCK
        real, imaginary = load(values), load(values + LANES)
        if is_long:
            # Many equal factors would all be rounded the same way. Their small parts p·(z - 1) lose far less.
            cosine, sine = load(points), load(points + LANES)
            lower = where(cosine > 0.0, (0.0 - sine) * sine / (1.0 + cosine), cosine - 1.0)
            for row in range(rows):
                change = cmul((real, imaginary), (lower * probabilities[row], sine * probabilities[row]))
                real, imaginary = real + change[0], imaginary + change[1]
        for row in range(0, 0 if is_long else rows, 2):
            p, q = probabilities[row], probabilities[row + 1]
            cosine, sine = load(points), load(points + LANES)
            if support.fine:
                pair = cmul((cosine * p + (1.0 - p), sine * p), (cosine * q + (1.0 - q), sine * q))
            else:
                none, one, both = (1.0 - p) * (1.0 - q), p * (1.0 - q) + (1.0 - p) * q, p * q
                pair = (
                    cosine * one + none + load(points + 2 * BLOCK) * both,
                    sine * one + load(points + 2 * BLOCK + LANES) * both,
                )
            real, imaginary = cmul((real, imaginary), pair)
        store(values, real)
        store(values + LANES, imaginary)


@inlined
def removal(support: Distribution, p: float, factor: Floats) -> None:
    """Write the factor (1-p) / (1 - p + p·z), which turns a row from uncertain to absent."""
    for block in range(support.blocks):
        points = support.circle + block * CIRCLE_BLOCK
        real, imaginary = load(points) * p + (1.0 - p), load(points + LANES) * -p
        scale = (1.0 - p) / (real * real + imaginary * imaginary)
        store(factor + block * BLOCK, real * scale)
        store(factor + block * BLOCK + LANES, imaginary * scale)


@inlined
def tail_of_spectrum(support: Distribution, spectrum: Floats, mass: float) -> float:
    """Return the part of a measure, of the given total mass, that lies at min_support or above."""
    imaginary = splat(0.0)
    for block in range(support.blocks):
        imaginary += load(spectrum + block * BLOCK + LANES)
    return support.constant * mass + total(imaginary)


@inlined
def _store_points(points: Floats, real: Any, imaginary: Any) -> None:
    store(points, real)
    store(points + LANES, imaginary)
    store(points + 2 * BLOCK, real * real - imaginary * imaginary)
    store(points + 2 * BLOCK + LANES, 2.0 * real * imaginary)


@routine
def _fill_circle(circle: Floats, blocks: int, period: int, min_support: int) -> None:
    for block in range(blocks):
        odd = 2.0 * lane_numbers() + (2 * LANES * block + 1.0)
        turn = odd / (2.0 * period)
        # Whole turns are taken off while the numbers are still exact integers.
        shift = odd * (1.0 - 2.0 * min_support)
        shift = (shift - nearest(shift / (4.0 * period)) * (4.0 * period)) / (2.0 * period)
        weight = 1.0 / (sin_pi(turn) * float(period))
        points = circle + block * CIRCLE_BLOCK
        _store_points(points, sin_pi(0.5 - 2.0 * turn), sin_pi(2.0 * turn))
        store(points + BLOCK, sin_pi(0.5 - shift) * weight)
        store(points + BLOCK + LANES, sin_pi(shift) * weight)


@routine
def _fill_small_circle(circle: Floats, blocks: int, needed: int) -> None:
    """Write points z with z^M = -e^(-_DAMPING_NATS), and weights -(2i/M) Σ z^-k over k below `needed`."""
    period = blocks * BLOCK
    radius = exp(-_DAMPING_NATS / period)
    for block in range(blocks):
        turn = (2.0 * lane_numbers() + (2 * LANES * block + 1.0)) / float(period)
        cosine, sine, real, imaginary = sin_pi(0.5 - turn), sin_pi(turn), splat(0.0), splat(0.0)
        for _ in range(needed):
            real, imaginary = cmul((real, imaginary), (cosine / radius, sine / -radius))
            real += 1.0
        points = circle + block * CIRCLE_BLOCK
        _store_points(points, cosine * radius, sine * radius)
        store(points + BLOCK, imaginary * (2.0 / period))
        store(points + BLOCK + LANES, real * (-2.0 / period))


@inlined
def _use_small_circle(support: Distribution, needed: int, rows: int, mean: float) -> bool:
    """Take the lower tail from inside the unit circle, if that needs fewer blocks and rounds little.

    There high supports are damped, so the frequencies only have to tell apart those below what is needed.
    """
    blocks = (needed + BLOCK - 1) // BLOCK
    if blocks >= support.blocks or blocks > _SMALL_CIRCLES:
        return False
    shrinking = _DAMPING_NATS / (blocks * BLOCK)
    # Chernoff's bound on the size of the spectrum.
    size = above_exp(max((needed - 1) * shrinking - mean * (1.0 - above_exp(-shrinking)), -600.0))
    rounding = 2e-15 * (rows + 8) * (1 + blocks) * size
    if rounding > _DAMPED:
        return False
    kept = _UNIT_CIRCLES + blocks - 1
    support.blocks, support.circle = blocks, support.circles + kept * KEPT_CIRCLES * CIRCLE_BLOCK
    if support.circle_supports[kept] != needed:
        support.circle_supports[kept] = needed
        _fill_small_circle(support.circle, blocks, needed)
    support.constant, support.rounding, support.aliasing = 1.0, _DAMPED, rounding
    return True


@inlined
def _use_unit_circle(walk: RowsWalk, needed: int, rows: int, smooth: float) -> None:
    support = walk.support
    period, kept = support.blocks * BLOCK, support.blocks - 1
    if smooth > _SMOOTH_NATS:
        # Past sin θ = sqrt(nats / 2σ²) the function is negligible, and asin x ≤ πx/2.
        frequencies = int(period * math.sqrt(_SMOOTH_NATS / (8.0 * smooth)))
        support.blocks, kept = min(support.blocks, frequencies // LANES + 1), _UNIT_CIRCLES
    if kept >= _UNIT_CIRCLES:
        support.circle = as_floats(take(walk.arena, support.blocks * CIRCLE_BLOCK))
        _fill_circle(support.circle, support.blocks, period, needed)
    else:
        support.circle = support.circles + kept * KEPT_CIRCLES * CIRCLE_BLOCK
        if support.circle_supports[kept] != needed:
            support.circle_supports[kept] = needed
            _fill_circle(support.circle, support.blocks, period, needed)
    support.constant, support.rounding, support.aliasing = (
        0.5,
        1e-15 * (rows + 8) * (1 if support.fine else 4 * period // BLOCK),
        3.0 * _FINE,
    )


@inlined
def _uncertain(walk: RowsWalk, probabilities: Floats, rows: int) -> Floats:
    kept, size = as_floats(take(walk.arena, rows)), 0
    for row in range(rows):
        kept[size] = probabilities[row]
        size += probabilities[row] < 1.0
    return kept


@routine
def transform(
    walk: RowsWalk, probabilities: Floats, rows: int, apart: Floats, apart_rows: int, fine: int
) -> None:
    """Fill `walk.support` with the spectrum of the rows, on a circle that also suits the rows set apart.

    Unless `fine`, it may be off by about 1e-9.
    """
    support, means, spreads, certain, damped = walk.support, splat(0.0), splat(0.0), 0, splat(1.0)
    for first in range(0, rows, LANES):
        p = where(low_bits(rows - first), load(probabilities + first), 0.0)
        means, spreads, certain = means + p, spreads + p * (1.0 - p), certain + popcount(p == 1.0)
        damped *= 1.0 - p * (0.9375 * (first < FEW))
    mean, smooth, uncertain = total(means), total(spreads), rows - certain
    variance = smooth
    for row in range(apart_rows):
        mean += apart[row]
        variance += apart[row] * (1.0 - apart[row])
    needed = walk.goal.min_support - certain
    excess = mean - walk.goal.min_support
    radius = tail_radius(variance, _FINE_NATS)

    support.mean, support.blocks, support.fine = mean, 0, fine
    support.rounding, support.aliasing = 2e-16 * (variance > 0.0), 0.0
    # Chernoff's bound: P(S < s) is at most 16^(s-1) times the mean of 16^-S.
    doubt = product(damped) * as_float(1019 + 4 * min(walk.goal.min_support, 2 * FEW) << 52)
    sure_radius, sure_doubt = (radius, _FINE) if fine else (tail_radius(variance, NATS), FAR)
    support.sure = needed <= 0 or excess + 1.0 >= sure_radius or doubt < sure_doubt
    if support.sure:
        support.constant, support.error = 1.0, 0.0 if needed <= 0 else _FINE if fine else FAR
    elif needed > uncertain + apart_rows or -excess >= radius:
        support.constant, support.error = 0.0, _FINE
    else:
        above = min(float(uncertain + apart_rows - needed), excess + radius)
        below = min(float(needed - 1), radius - excess)
        support.blocks = int(max(above, below) / BLOCK) + 1
        # Certain rows only cost time and digits. But without them, a node would need a circle of its own.
        dropped = certain if fine or rows > FEW else 0
        if dropped:
            probabilities, rows = _uncertain(walk, probabilities, rows), uncertain
        if fine or not _use_small_circle(support, walk.goal.min_support - dropped, rows, mean - dropped):
            _use_unit_circle(walk, walk.goal.min_support - dropped, rows + apart_rows, smooth)
        support.error = support.rounding + support.aliasing

    support.words = support.blocks * BLOCK
    support.state = take(walk.arena, support.words)
    spectrum = as_floats(support.state)
    for block in range(support.blocks):
        weights = support.circle + block * CIRCLE_BLOCK + BLOCK
        store(spectrum + block * BLOCK, load(weights))
        store(spectrum + block * BLOCK + LANES, load(weights + LANES))
    add_rows(support, spectrum, probabilities, rows)
    support.frequent = tail_of_spectrum(support, spectrum, 1.0)
    walk.spent += 30 + rows * (1 + support.blocks)
