"""The exact distribution of a support, by the textbook recurrence kept to the band that holds mass."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.lanes import LANES, lane, load, low_bits, splat, store, total, up_1, where
from dpfci.compiled.pointers import Floats, pointer
from dpfci.compiled.words import lowest_bit

PADDING = 6 * LANES
"""`convolve` needs space for this many floats more than it has rows."""
LEAST_MASS = 1e-30
"""Masses below this leave the band. They would soon be denormal numbers, which are very slow."""
_STEP, _FEW, _RUN = LANES - 1, 64, 8192


@inlined
def band_total(masses: Floats, size: int) -> float:
    lanes = splat(0.0)
    for first in range(0, size, LANES):
        lanes += where(low_bits(size - first), load(masses + first), 0.0)
    return total(lanes)


@routine
def _convolve_run(probabilities: Floats, rows: int, masses: Floats) -> tuple[int, int]:
    """Do `convolve` for one run, seven rows a step: their own distribution fits in one set of lanes."""
    band, lowest, size = masses + LANES, 0, 1
    store(masses, splat(0.0))
    store(band, where(1, 1.0, 0.0))
    for first in range(0, rows, _STEP):
        own = where(1, 1.0, 0.0)
        for row in range(first, first + _STEP):
            p = probabilities[row] if row < rows else 0.0
            own = own * (1.0 - p) + up_1(own) * p
        store(band + size, splat(0.0))
        store(band + (size + LANES), splat(0.0))
        size += min(rows - first, _STEP)
        for k in range(size - 1 & -LANES, -1, -LANES):
            near, far = splat(0.0), splat(0.0)
            for j in range(0, LANES, 2):
                near += load(band + (k - j)) * lane(own, j)
                far += load(band + (k - j - 1)) * lane(own, j + 1)
            store(band + k, near + far)
        while band[size - 1] < LEAST_MASS:
            size -= 1
        while band[0] < LEAST_MASS:
            band[0] = 0.0
            band, lowest, size = band + 1, lowest + 1, size - 1
    # p and the rounded 1 - p need not sum to 1. Many equal rows would all move the total the same way.
    scale = 1.0 / band_total(band, size) if rows > _FEW else 1.0
    for k in range(0, size, LANES):
        store(masses + k, load(band + k) * scale)
    return lowest, size


@routine
def _join(left: Floats, left_size: int, right_size: int) -> tuple[int, int]:
    """Convolve two bands that lie end to end, in place. Return the new band's shift and size."""
    right, size = left + left_size, left_size + right_size - 1
    padded = right + 2 * right_size
    band = padded + (size + LANES)
    for k in range(-right_size, size + LANES):
        padded[k] = left[k] if 0 <= k < left_size else 0.0
    for k in range(0, size, LANES):
        even, odd = (
            splat(0.0),
            load(padded + (k - right_size + 1)) * (right[right_size - 1] * (right_size & 1)),
        )
        for j in range(max(k - left_size, 0) & -2, min(k + LANES, right_size - 1), 2):
            even += load(padded + (k - j)) * right[j]
            odd += load(padded + (k - j - 1)) * right[j + 1]
        store(band + k, even + odd)
    shift = 0
    while band[size - 1] < LEAST_MASS:
        size -= 1
    while band[shift] < LEAST_MASS:
        shift += 1
    for k in range(size - shift):
        left[k] = band[shift + k]
    return shift, size - shift


@routine
def convolve(probabilities: Floats, rows: int, masses: Floats) -> tuple[int, int]:
    """Return (lowest, size), and leave P(S = lowest + k) in `masses[k]` for each k below size.

    A band is about the root of its rows wide. So long runs are done apart, and joined like the digits of a
    binary counter, which keeps the time nearly linear. Their sizes are stacked at the far end of `masses`.
    """
    runs = rows // _RUN
    if runs < 2:
        return _convolve_run(probabilities, rows, masses)
    sizes, depth, end, lowest = masses + rows, 0, 0, 0
    for run in range(runs):
        length = _RUN if run + 1 < runs else rows - run * _RUN
        shift, size = _convolve_run(probabilities + run * _RUN, length, masses + end)
        for _ in range(lowest_bit(run + 1) if run + 1 < runs else depth):
            depth, lowest = depth - 1, lowest + shift
            end -= int(sizes[depth])
            shift, size = _join(masses + end, int(sizes[depth]), size)
        sizes[depth], depth, end, lowest = size, depth + 1, end + size, lowest + shift
    return lowest, end


@routine
def tails_given(masses: Floats, lowest: int, size: int, support: int, tails: Floats, most: int) -> None:
    """From a band of masses, write P(S + k ≥ support) into `tails[k]`, for each k up to `most`."""
    tail = 0.0
    for more in range(most + 1):
        while size and lowest + size - 1 + more >= support:
            size -= 1
            tail += masses[size]
        tails[more] = tail


@kernel
def _convolve_arrays(probabilities: Any, masses: Any) -> tuple[int, int]:
    """Run `convolve` on arrays. `masses` must start as zeros."""
    return convolve(pointer(probabilities), len(probabilities), pointer(masses))


def support_distribution(probabilities: ArrayLike) -> tuple[int, NDArray[np.float64]]:
    """Return (lowest, masses), with P(support = lowest + k) = masses[k]. Masses below 1e-30 are left out."""
    rows = np.array(probabilities, dtype=np.float64)
    masses = np.zeros(len(rows) + PADDING)
    lowest, size = _convolve_arrays(rows, masses)
    return lowest, masses[:size].copy()


def frequent_probability(probabilities: ArrayLike, min_support: int) -> float:
    """Return P(support ≥ min_support)."""
    lowest, masses = support_distribution(probabilities)
    return min(float(masses[max(min_support - lowest, 0) :].sum()), 1.0)
