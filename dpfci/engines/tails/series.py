"""P(support ≥ s) from a few sums over the rows, with a bound on its error.

For a row of probability p let w = 4p(1-p) and d = 2p-1. At frequency 2θ, with x = sin²θ, the support's
characteristic function φ has

    log|φ| = -Σₖ Aₖ xᵏ / 2k,     arg φ = 2θ·mean + Σₖ Bₖ Iₖ(θ),

where Aₖ = Σ wᵏ and Bₖ = Σ d·wᵏ over the rows, and Iₖ is the integral of sin²ᵏ from 0 to θ. The sums span the
same space as the cumulants and add over rows as they do, but as 0 ≤ w ≤ 1 the remainder is below a geometric
series, and it is small both for a large variance and for probabilities near 0 or 1. Then, with
θⱼ = (2j+1)π/2M for j < M/2,

    P(S ≥ s) = 1/2 + Σⱼ |φ| sin(arg φ - θⱼ(2s-1)) / (M sin θⱼ),

which is off by at most the chance that S lies further than M from s - 1/2.
"""

from __future__ import annotations

import math
from typing import Any

from dpfci.compiled.elementary import rough_exp, rough_sin_pi, sin_pi
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, as_bits, as_float, lane_numbers, load, splat, store, total, where
from dpfci.compiled.pointers import Floats
from dpfci.compiled.words import bit_length

NATS = 21.0
FAR = 7.6e-10
"""The support passes `tail_radius(variance, NATS)` on one side with at most this chance: e^-NATS."""
_NEXT_NATS, _BEYOND_NATS = 18.8, 23.3
"""After a block, the next 1/(M sin θⱼ) is below 1/17, and all sum to under 12 for any M below 2^32. With |φ|
below e^-these at the next frequency and at the one after, that makes less than 2·FAR."""
_ROUGH = 2e-10
"""This is twelve times the greatest error of `rough_exp` and `rough_sin_pi`."""

_MOST_ORDER, _KEPT_BLOCKS = 7, 128
_COEFFICIENTS = (2 * _MOST_ORDER + 4) * LANES
"""A block is lanes of θ and 1/(M sin θ), of xᵏ/2k and Iₖ for each k, and of the sum of all that multiply a
sum. Then come what it was made for, and the least A₁ with which the later frequencies are negligible."""
_REMAINDER = _COEFFICIENTS + LANES
_KEY = _REMAINDER + LANES
_ENOUGH, _BLOCK_WORDS = _KEY + 1, _KEY + LANES
KEPT_WORDS = _KEPT_BLOCKS * _BLOCK_WORDS


@inlined
def tail_radius(variance: float, nats: float) -> float:
    """Return a distance from its mean that a support passes with chance at most e^-nats (Bernstein)."""
    third = nats / 3.0
    return third + math.sqrt(third * third + 2.0 * nats * variance)


@inlined
def is_surely_reached(mean: float, rows: int, support: int, nats: float) -> bool:
    """Return whether Chernoff's or Hoeffding's bound puts P(S < support) below e^-nats."""
    return (mean - support) * abs(mean - support) > nats * min(2.0 * mean, 0.5 * rows)


@routine
def _fill_block(block: Floats, period: int, first: int) -> None:
    """Write the tables that depend only on a block of eight frequencies."""
    turn = (lane_numbers() + (first + 0.5)) * (1.0 / period)
    inside = splat(0.5) > turn
    turn = where(inside, turn, 0.25)
    theta, sine, cosine = turn * math.pi, sin_pi(turn), sin_pi(0.5 - turn)
    x = sine * sine
    x_power, odd_power, integral, coefficients = x, sine * cosine, theta, 2.0 * theta
    for k in range(1, _MOST_ORDER + 2):
        share = 0.5 / k
        integral = (1.0 - share) * integral - share * odd_power
        store(block + 2 * k * LANES, x_power * share)
        store(block + (2 * k + 1) * LANES, integral)
        coefficients += x_power * share + where(integral > 0.0, integral, 0.0)
        x_power *= x
        odd_power *= x
    store(block, theta)
    store(block + _REMAINDER, 1.0 / (cosine * cosine))
    store(block + _COEFFICIENTS, coefficients)
    store(block + LANES, where(inside, 1.0 / (sine * period), 0.0))
    # |φ| falls with θ, and is at most e^(-A₁x/2). So a frequency bounds all that follow.
    near, far = (
        sin_pi(min((first + LANES + 0.5) / period, 0.5)),
        sin_pi(min((first + LANES + 1.5) / period, 0.5)),
    )
    block[_ENOUGH] = 2.0 * max(_NEXT_NATS / (near * near), _BEYOND_NATS / (far * far))
    block[_KEY] = as_float(period << 32 | first)


@inlined
def tail(sums: Any, order: int, min_support: int, slack: float, blocks: Floats) -> tuple[float, float]:
    """Return P(S ≥ min_support) and a bound on its error.

    `sums` holds the 2·order floats mean, A₁, B₁, A₂, B₂, ..., A_order, each off by at most `slack`.
    The order is at most 7. The bound is large where the series is of no use. `blocks` is KEPT_WORDS floats,
    at first 0, in which one thread keeps the frequencies that it has used.
    """
    excess = sums[0] - (min_support - 0.5)
    radius = tail_radius(0.25 * (sums[1] + slack), NATS) + slack
    if abs(excess) + 0.5 >= radius:
        return (1.0 if excess > 0.0 else 0.0), FAR
    # Periods are rounded up to four binary digits, so that few are ever needed.
    period = int(abs(excess) + radius)
    shift = max(bit_length(period) - 4, 1)
    period = (period >> shift) + 1 << shift
    place = 4 * (8 * shift + (period >> shift))
    last = abs(sums[2 * order - 1]) + slack
    rounding = (2 * order + 4) * 1e-15 * (sums[0] + sums[1] + 1.0)

    value, error, beyond = splat(0.0), splat(0.0), 0.0
    for first in range(0, period >> 1, LANES):
        block = blocks + (place + (first >> 3) & _KEPT_BLOCKS - 1) * _BLOCK_WORDS
        if as_bits(block[_KEY]) != period << 32 | first:
            _fill_block(block, period, first)
        theta = load(block)
        damping, phase = load(block + 2 * order * LANES) * sums[2 * order - 1], theta * (2.0 * excess)
        for k in range(1, order):
            damping += load(block + 2 * k * LANES) * sums[2 * k - 1]
            phase += load(block + (2 * k + 1) * LANES) * sums[2 * k]
        weight = load(block + LANES) * rough_exp(0.0 - where(damping > 600.0, 600.0, damping))
        value += weight * rough_sin_pi(phase * (1.0 / math.pi))
        remainder = (load(block + (2 * order + 1) * LANES) + load(block + (2 * order + 2) * LANES)) * last
        if last < 1.0:  # No w is above its eighth root.
            remainder /= 1.0 - load(block + 2 * LANES) * (2.0 * math.sqrt(math.sqrt(math.sqrt(last))))
        else:
            remainder *= load(block + _REMAINDER)
        remainder += theta * rounding + load(block + _COEFFICIENTS) * slack
        error += weight * where(remainder > 2.0, 2.0, remainder)
        if sums[1] - slack >= block[_ENOUGH]:
            beyond = 2.0 * FAR
            break
    probability = 0.5 + total(value)
    return min(max(probability, 0.0), 1.0), total(error) + beyond + (2.0 * FAR + _ROUGH)
