"""P(support ≥ s) many deviations from the mean, where `series` would round it to 0 or 1.

Let K(v) be the logarithm of E[e^(vS)]. At the points v = λ + (2j+1)πi/M for j < M/2,

    P(S ≥ s) = [λ < 0] + Σⱼ Re e^(K(v) - v(s - 1/2)) / (M sinh(v/2)),

but for aliasing. With λ near the saddle point no term is much above the smaller tail, so the error is a share
of that. K is taken to its sixth cumulant. On |v| = 2, a row's part of K - v·mean is at most 4.4 times its
variance, and so Cauchy's estimate bounds the rest.
"""

from __future__ import annotations

import math
from typing import Any

from dpfci.compiled.elementary import cmul, exp, sin_pi
from dpfci.compiled.jit import routine
from dpfci.compiled.lanes import LANES, lane_numbers, splat, total, where
from dpfci.engines.tails.series import FAR, NATS, tail_radius

_LEAST_VARIANCE, _DEVIATIONS = 1000.0, (3.0, 12.0)
_FREQUENCIES = 2 * LANES


@routine
def far_tail(sums: Any, min_support: int, slack: float) -> tuple[float, float]:
    """Return what `series.tail` does. The bound is 1 unless the variance is large and s is far out."""
    variance, distance = 0.25 * sums[1], (min_support - 0.5) - sums[0]
    if (
        variance < _LEAST_VARIANCE
        or not _DEVIATIONS[0] < abs(distance) / math.sqrt(variance) < _DEVIATIONS[1]
    ):
        return 0.0, 1.0
    coefficients = (
        (variance - 1.875 * sums[3] + 1.875 * sums[5]) / 720.0,
        (0.75 * sums[4] - 0.25 * sums[2]) / 120.0,
        (variance - 0.375 * sums[3]) / 24.0,
        -sums[2] / 24.0,
        variance / 2.0,
        -distance,
    )
    tilt, nats = distance / variance, 0.0
    for coefficient in coefficients:
        nats = (nats - coefficient) * tilt
    # Tilting moves the variance by a factor of `growth` at most, and the mean to within z² of s.
    growth, chernoff = exp(abs(tilt)), 2.0 * exp(-nats)
    spread = tail_radius(variance * growth + slack, NATS) + distance * tilt + slack + 1.0
    period = 2.0 * (int(0.5 * max(spread, (nats + NATS) / abs(tilt))) + 1)
    rising = exp(0.5 * tilt)
    sinh, cosh, value, error = (
        0.5 * (rising - 1.0 / rising),
        0.5 * (rising + 1.0 / rising),
        splat(0.0),
        splat(0.0),
    )
    for first in range(0, _FREQUENCIES, LANES):
        turn = (2.0 * lane_numbers() + (2 * first + 1.0)) / period
        omega, real, imaginary = turn * math.pi, splat(0.0), splat(0.0)
        for coefficient in coefficients:
            real, imaginary = cmul((real + coefficient, imaginary), (tilt, omega))
        below = sin_pi(0.5 - 0.5 * turn) * sinh, sin_pi(0.5 * turn) * cosh
        size = exp(where(real > -600.0, real, -600.0)) / (
            (below[0] * below[0] + below[1] * below[1]) * period
        )
        phase = imaginary * (1.0 / math.pi)
        value += size * (sin_pi(0.5 - phase) * below[0] + sin_pi(phase) * below[1])
        square, modulus = omega * omega + tilt * tilt, omega + abs(tilt)
        rest = square * square * square * modulus * (4.4 / 64.0 * variance) + modulus * (2.0 * slack) + 1e-11
        if modulus >= 1.0 or rest >= 0.5:
            return 0.0, 1.0
        error += size * (below[1] + abs(sinh)) * 2.0 * rest
    further = sin_pi((_FREQUENCIES + 0.5) / period)
    beyond = 12.0 * exp(max(-2.0 * (variance - slack) / growth * further * further, -600.0))
    return (tilt < 0.0) + total(value), total(error) + chernoff * (beyond + 4.0 * FAR) + 2e-16 * (tilt < 0.0)
