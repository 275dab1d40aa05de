"""A quick, rough P(support ≥ s): the normal tail, corrected for continuity and for skew.

That is the inversion of `series` with the first term of each of its two sums, and with θ for sin θ. The other
terms have bounds in the variance alone, which integrate to less than ERROR over the variance.
"""

from __future__ import annotations

import math
from typing import Any

from dpfci.compiled.elementary import rough_exp
from dpfci.compiled.jit import inlined

ERROR, LEAST_VARIANCE = 0.12, 2.0
_CURVE_ERROR = 1e-7
_MOST_SKEW = 0.0665
"""The correction for skew is at most this over the standard deviation."""


@inlined
def curve(z: float) -> tuple[float, float]:
    """Return the standard normal distribution function (Abramowitz and Stegun 26.2.17) and density."""
    t, density = 1.0 / (1.0 + 0.2316419 * abs(z)), 0.3989422804014327 * rough_exp(max(-0.5 * z * z, -700.0))
    t2 = t * t
    tail = (
        density
        * t
        * ((0.319381530 - 0.356563782 * t) + t2 * ((1.781477937 - 1.821255978 * t) + t2 * 1.330274429))
    )
    return 0.5 + math.copysign(0.5 - tail, z), density


@inlined
def normal_tail(sums: Any, min_support: int, slack: float) -> tuple[float, float]:
    """Return the tail and its error bound, as `series.tail`. The variance must exceed LEAST_VARIANCE."""
    inverse = 4.0 / sums[1]
    over_deviation = math.sqrt(inverse)
    z = (sums[0] - (min_support - 0.5)) * over_deviation
    below, density = curve(z)
    skew = sums[2] * inverse * over_deviation * (1.0 / 24.0) * (1.0 - z * z)
    return below + skew * density, ERROR * inverse + (_CURVE_ERROR + slack)


@inlined
def most_tail(mean: float, least_variance: float, min_support: int) -> float:
    """Return an upper bound on the tail of any support with this mean and at least this variance."""
    if least_variance < LEAST_VARIANCE:
        return 1.0
    excess, deviation = mean - (min_support - 0.5), math.sqrt(least_variance)
    below = curve(excess / (deviation if excess > 0.0 else math.sqrt(mean)))[0]
    return below + _MOST_SKEW / deviation + ERROR / least_variance + _CURVE_ERROR
