"""The probabilities of rivals sum to at most 1: a record's versions, or a group's labels in a row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.jit import inlined, kernel
from dpfci.database.arrays import read_only

NO_GROUP = -1
FLOAT32 = 2.4e-7
HALF_PRECISION = 2e-3
"""This is two steps of float16 above 1: a softmax rounds its divisor as well as its values."""
_MOST_ROUNDING = 0.05
_EXACT = 1e-12


class Excess(NamedTuple):
    """An excess is a sum that passes 1 by more than rounding explains."""

    owner: int
    """The sum is in the list of this number."""
    group: int
    total: float


def fit_to_one(
    offsets: NDArray[np.int64], groups: NDArray[np.int32], values: NDArray[np.float64], scale: bool
) -> Excess | None:
    """Sum the values of each group in each list `values[offsets[i]:offsets[i + 1]]`.

    Give the first sum that rounding does not explain: that of float32 or float16, or of printed digits.
    With `scale`, the sums before it that pass 1 are scaled back in place.
    """
    totals = np.zeros((int(groups.max(initial=0)) + 1, 4))
    scaled = values if scale else np.empty(0)
    owner, group, total = _fit(read_only(offsets), read_only(groups), read_only(values), scaled, totals)
    return Excess(owner, group, total) if owner >= 0 else None


@inlined
def _half_unit(value: float) -> float:
    """Return how far rounding may have moved a value, judging by its decimals."""
    scale = 100.0
    while scale < 1e7:
        if abs(value - int(value * scale + 0.5) / scale) < 6e-8 * value:
            return 0.5 / scale
        scale *= 10.0
    return 0.0


@inlined
def _is_coarse(value: float) -> bool:
    """Return whether a value above 0 has at most the 11 bits of float16, or 4 significant digits."""
    bits = digits = value
    while bits < 1024.0:
        bits *= 2.0
    while digits < 1000.0:
        digits *= 10.0
    return bits == int(bits) or abs(digits - int(digits + 0.5)) < 6e-8 * digits


@kernel
def _fit(
    offsets: NDArray[np.int64],
    groups: NDArray[np.int32],
    values: NDArray[np.float64],
    scaled: NDArray[np.float64],
    totals: NDArray[np.float64],
) -> tuple[int, int, float]:
    """Do `fit_to_one`. A group's `totals` are its sum, count, least `_half_unit`, and values not coarse."""
    for owner in range(len(offsets) - 1):
        start, stop, over, is_far = offsets[owner], offsets[owner + 1], False, False
        for entry in range(start, stop):
            if groups[entry] != NO_GROUP:
                totals[groups[entry], 0] += values[entry]
                totals[groups[entry], 1] += values[entry] > 0.0
                totals[groups[entry], 2] = _MOST_ROUNDING
                over |= totals[groups[entry], 0] > 1.0 + _EXACT
                is_far |= totals[groups[entry], 0] > 1.0 + min(totals[groups[entry], 1], 1000.0) * FLOAT32
        for entry in range(start, stop if is_far else start):  # Looking at the digits is slow.
            group = groups[entry]
            if group != NO_GROUP and values[entry] > 0.0:
                totals[group, 2] = min(totals[group, 2], _half_unit(values[entry]))
                totals[group, 3] += not _is_coarse(values[entry])
        for entry in range(start, stop if over else start):
            group = groups[entry]
            if group != NO_GROUP and totals[group, 0] > 1.0 + _EXACT:
                allowed = min(totals[group, 1] * (totals[group, 2] + FLOAT32), _MOST_ROUNDING)
                if totals[group, 0] - 1.0 > max(allowed, 0.0 if totals[group, 3] else HALF_PRECISION):
                    return owner, group, totals[group, 0]
                if len(scaled):
                    scaled[entry] = values[entry] / totals[group, 0]
        for entry in range(start, stop):
            if groups[entry] != NO_GROUP:
                totals[groups[entry], 0] = totals[groups[entry], 1] = totals[groups[entry], 3] = 0.0
    return -1, 0, 0.0
