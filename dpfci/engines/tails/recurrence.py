"""The exact distribution of a support, by the textbook recurrence kept to the band that holds mass."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpfci.compiled.jit import kernel, routine
from dpfci.compiled.lanes import LANES, load, store
from dpfci.compiled.pointers import Floats, pointer

PADDING = 2 * LANES
"""`convolve` needs room for this many floats more than it has rows."""
DUST = 1e-30
"""Masses below this leave the band. They would soon be denormal numbers, which are very slow."""


@routine
def convolve(probabilities: Floats, rows: int, masses: Floats) -> tuple[int, int]:
    """Return (lowest, size), and leave P(S = lowest + k) in `masses[k]` for each k below size."""
    band = masses + 1
    masses[0], band[0] = 0.0, 1.0
    lowest, size = 0, 1
    for row in range(rows):
        p = probabilities[row]
        if p == 1.0:
            lowest += 1
            continue
        band[size] = 0.0
        for k in range(size - size % LANES, -1, -LANES):
            store(band + k, load(band + k) * (1.0 - p) + load(band + (k - 1)) * p)
        if band[size] >= DUST:
            size += 1
        while band[0] < DUST:
            band[0] = 0.0
            band, lowest, size = band + 1, lowest + 1, size - 1
    for k in range(size):
        masses[k] = band[k]
    return lowest, size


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
    """`convolve` for arrays. `masses` starts as zeros."""
    return convolve(pointer(probabilities), len(probabilities), pointer(masses))


def support_distribution(probabilities: ArrayLike) -> tuple[int, NDArray[np.float64]]:
    """Return (lowest, masses), with P(support = lowest + k) = masses[k]. Masses below 1e-30 are left out."""
    rows = np.array(probabilities, dtype=np.float64)
    masses = np.zeros(len(rows) + PADDING)
    lowest, size = _convolve_arrays(rows, masses)
    return lowest, masses[:size].copy()


def frequent_probability(probabilities: ArrayLike, min_support: int) -> float:
    """P(support ≥ min_support)."""
    lowest, masses = support_distribution(probabilities)
    return min(float(masses[max(min_support - lowest, 0) :].sum()), 1.0)
