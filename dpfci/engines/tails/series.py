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

from dpfci.compiled.elementary import exp, sin_pi
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, lane, lane_numbers, splat, total, where

NATS = 21.0
FAR = 7.6e-10
"""e^-NATS, rounded up: the chance that the support lies beyond `reach(variance, NATS)` on one side."""
HARMONIC = 12.0
"""A bound on Σⱼ 1/(M sin θⱼ) for any M below 2^32."""


@inlined
def reach(variance: float, nats: float) -> float:
    """The support is this far above its mean, or below, with probability at most e^-nats (Bernstein)."""
    third = nats / 3.0
    return third + math.sqrt(third * third + 2.0 * nats * variance)


@routine
def tail(sums: Any, order: int, min_support: int, slack: float) -> tuple[float, float]:
    """P(S ≥ min_support) and a bound on its error.

    `sums` holds the 2·order floats mean, A₁, B₁, A₂, B₂, ..., A_order, each off by at most `slack`.
    The order is at most 8. The bound is large where the series is of no use.
    """
    excess = sums[0] - (min_support - 0.5)
    radius = reach(0.25 * (sums[1] + slack), NATS) + slack
    if abs(excess) + 0.5 >= radius:
        return (1.0 if excess > 0.0 else 0.0), FAR
    period = 2 * (int(0.5 * (abs(excess) + radius)) + 1)
    last = abs(sums[2 * order - 1]) + slack
    largest_w = math.sqrt(math.sqrt(math.sqrt(last))) if last < 1.0 else 1.0

    value, error, beyond = splat(0.0), splat(0.0), 0.0
    for first in range(0, period // 2, LANES):
        turn = (lane_numbers() + (first + 0.5)) * (1.0 / period)
        inside = splat(0.5) > turn
        turn = where(inside, turn, 0.25)
        theta, sine, cosine = turn * math.pi, sin_pi(turn), sin_pi(0.5 - turn)
        x = sine * sine
        log_modulus, phase = splat(0.0), theta * (2.0 * excess)
        x_power, odd_power, integral = x, sine * cosine, theta
        for k in range(1, order + 1):
            share = 0.5 / k
            integral = (1.0 - share) * integral - share * odd_power
            log_modulus -= x_power * (sums[2 * k - 1] * share)
            if k < order:
                phase += integral * sums[2 * k]
            x_power *= x
            odd_power *= x
        modulus = exp(where(log_modulus > -600.0, log_modulus, -600.0))
        weight = where(inside, modulus / (sine * period), 0.0)
        value += weight * sin_pi(phase * (1.0 / math.pi))
        remainder = last * (integral + x_power * (0.5 / (order + 1))) / (1.0 - largest_w * x)
        # The second part covers the slack of the sums, and rounding.
        remainder += theta * ((2 * order + 4) * (slack + 1e-15 * (sums[0] + sums[1] + 1.0)))
        error += weight * where(remainder > 2.0, 2.0, remainder)
        # |φ| falls with θ, so the last one bounds all that follow.
        beyond = HARMONIC * lane(modulus, LANES - 1) if first + LANES < period // 2 else 0.0
        if beyond < 2.0 * FAR:
            break
    probability = 0.5 + total(value)
    return (0.0 if probability < 0.0 else 1.0 if probability > 1.0 else probability), (
        total(error) + beyond + 2.0 * FAR
    )
