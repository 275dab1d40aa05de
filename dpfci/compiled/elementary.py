"""exp, sin, log and the normal tail from additions, products and quotients. The first two also take lanes.

The system's own functions, and numpy's, differ between processors in the last bit.
"""

from __future__ import annotations

import math
from typing import Any

from dpfci.compiled.jit import inlined, kernel
from dpfci.compiled.lanes import as_bits, as_float

_ROUNDER = 1.5 * 2.0**52
"""Adding this rounds to an integer, and leaves that integer in the lowest bits."""
_ROUNDER_BITS = 0x4338 << 48
_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
_EXP = tuple(1 / math.factorial(k) for k in range(14))
_SIN = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(11))
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_ABOVE = (
    3.52624965998911e-2,
    0.700383064443688,
    6.37396220353165,
    33.912866078383,
    112.079291497871,
    221.213596169931,
    220.206867912376,
)
_BELOW = (
    8.83883476483184e-2,
    1.75566716318264,
    16.064177579207,
    86.7807322029461,
    296.564248779674,
    637.333633378831,
    793.826512519948,
    440.413735824752,
)
"""These make Hart's quotient for the normal tail."""


@inlined
def nearest(x: Any) -> Any:
    """Return the nearest integer as a float, for |x| below 2^51."""
    return (x + _ROUNDER) - _ROUNDER


@inlined
def nearest_int(x: Any) -> Any:
    """Return the nearest integer as an int64. Few processors have an instruction for that on lanes."""
    return as_bits(x + _ROUNDER) - _ROUNDER_BITS


@inlined
def _exp(x: Any, rough: bool) -> Any:
    shifted = x * 1.4426950408889634 + _ROUNDER
    power = shifted - _ROUNDER
    r = x - power * (_LN2_HIGH + _LN2_LOW) if rough else (x - power * _LN2_HIGH) - power * _LN2_LOW
    c, r2 = _EXP, r * r
    r4 = r2 * r2
    high = (c[6] + c[7] * r) + r2 * (c[8] + c[9] * r)
    if not rough:
        high += r4 * ((c[10] + c[11] * r) + r2 * (c[12] + c[13] * r))
    low = (c[2] + c[3] * r) + r2 * (c[4] + c[5] * r)
    return (1.0 + (r + r2 * (low + r4 * high))) * as_float((as_bits(shifted) + 1023) << 52)


@inlined
def exp(x: Any) -> Any:
    """Return e^x to a few units in the last place, for |x| up to 700."""
    return _exp(x, False)


@inlined
def rough_exp(x: Any) -> Any:
    """Return e^x with a relative error of up to 1e-11."""
    return _exp(x, True)


@inlined
def above_exp(x: float) -> float:
    """Return e^x, or up to 6.2% more, for |x| up to 700, from the chords between the powers of 2."""
    return as_float(int(x * (1.4426950408889634 * 2.0**52)) + (1023 << 52) + (1 << 32))


@inlined
def _sin_pi(x: Any, rough: bool) -> Any:
    shifted = x + _ROUNDER
    r = (x - (shifted - _ROUNDER)) * math.pi
    c, r2 = _SIN, r * r
    r4 = r2 * r2
    last = r4 * c[7] if rough else r4 * ((c[7] + c[8] * r2) + r4 * (c[9] + c[10] * r2))
    high = (c[5] + c[6] * r2) + last
    sine = r + r * r2 * ((c[1] + c[2] * r2) + r4 * ((c[3] + c[4] * r2) + r4 * high))
    return as_float(as_bits(sine) ^ (as_bits(shifted) << 63))


@inlined
def sin_pi(x: Any) -> Any:
    """Return sin(πx) to a few units in the last place."""
    return _sin_pi(x, False)


@inlined
def rough_sin_pi(x: Any) -> Any:
    """Return sin(πx) within 6.1e-12."""
    return _sin_pi(x, True)


@inlined
def log(x: float) -> float:
    """Return ln x to a few units in the last place, for x from 1e-307 up."""
    power = (as_bits(x) - _ROOT_HALF_BITS) >> 52
    fraction = as_float(as_bits(x) - (power << 52)) - 1.0
    # With s = f / (2 + f), ln(1 + f) = 2s + 2s³/3 + 2s⁵/5 + …, and 2s = f - s·f.
    s = fraction / (2.0 + fraction)
    rest = 0.0
    for k in range(11, 0, -1):
        rest = (rest + 2.0 / (2 * k + 1)) * (s * s)
    return power * _LN2_HIGH + (fraction - (s * (fraction - rest) - power * _LN2_LOW))


@inlined
def log1p(x: float) -> float:
    """Return ln(1 + x), for x above -1. The second term gives back what rounding takes from 1 + x."""
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / rounded


@inlined
def normal_below(z: float) -> float:
    """Return the probability that a standard normal variable is below z, within 1e-15."""
    x, above, below = abs(z), 0.0, 0.0
    for coefficient in _ABOVE:
        above = above * x + coefficient
    for coefficient in _BELOW:
        below = below * x + coefficient
    tail = exp(-0.5 * x * x) * above / below if x < 16.0 else 0.0
    return tail if z < 0 else 1.0 - tail


@inlined
def cmul(one: Any, other: Any) -> tuple[Any, Any]:
    """Return the product of two complex numbers, each a (real, imaginary) pair."""
    return one[0] * other[0] - one[1] * other[1], one[0] * other[1] + one[1] * other[0]


@kernel
def portable_log(x: float) -> float:
    """Return `log(x)` to Python. Zero counts as 1e-307."""
    return log(max(x, 1e-307))
