"""The Poisson model of a support (Peterson and Tang 2012)."""

from __future__ import annotations

import math

from dpfci.compiled.jit import kernel, routine
from dpfci.engines.tails.series import NATS, tail_radius


@routine
def _split(mean: float, support: int, least_mass: float) -> tuple[float, float, float]:
    """Return P(N < support), P(N ≥ support) and P(N = support - 1), for N Poisson with this mean.

    Masses are taken relative to the greatest, down to `least_mass`. That needs no exponential and no
    factorial, and gives either side to full precision, however small it is.
    """
    mode = int(mean)
    below = above = edge = 0.0
    for step in (1, -1):
        value, mass = (mode, 1.0) if step > 0 else (mode - 1, mode / mean if mode else 0.0)
        while mass > least_mass:
            if value < support:
                below += mass
                if value == support - 1:
                    edge = mass
            else:
                above += mass
            mass *= mean / (value + 1) if step > 0 else value / mean
            value += step
    whole = below + above
    return below / whole, above / whole, edge / whole


@kernel
def at_least(mean: float, support: int) -> float:
    """Return P(N ≥ support), within 1e-8."""
    return 1.0 if mean - support > tail_radius(mean, NATS) else _split(mean, support, 1e-9)[1]


@kernel
def least_mean(support: int, threshold: float, normal_quantile: float) -> float:
    """Return the mean at which P(N ≥ support) equals the threshold: Peterson and Tang's μᵢ."""
    if threshold <= 0.0:
        return 5e-324
    # Newton's method converges from the point of inflection; Wilson and Hilferty's start is nearer.
    mean = support - 1.0
    if support > 100:
        root = 1.0 - 1.0 / (9.0 * support) - normal_quantile / (3.0 * math.sqrt(support))
        mean = support * root * root * root
    least_mass = 1e-17 * (threshold if threshold < 0.5 else 1.0 - threshold)
    for _ in range(200):
        below, above, slope = _split(mean, support, least_mass)
        step = (threshold - above if threshold < 0.5 else below - (1.0 - threshold)) / slope
        mean += step
        if abs(step) < 1e-10 * mean:
            break
    return mean
