"""The exact distribution of one itemset's support."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpfci.kernels import recurrence


def support_distribution(probabilities: ArrayLike) -> tuple[int, NDArray[np.float64]]:
    """Return (lowest, masses), with P(support = lowest + k) = masses[k]. Masses below 1e-30 are left out."""
    rows = np.array(probabilities, dtype=np.float64)
    masses = np.zeros(len(rows) + recurrence.PADDING)
    lowest, size = recurrence.distribution(rows, masses)
    return lowest, masses[:size].copy()


def frequent_probability(probabilities: ArrayLike, min_support: int) -> float:
    """P(support ≥ min_support)."""
    lowest, masses = support_distribution(probabilities)
    return min(float(masses[max(min_support - lowest, 0) :].sum()), 1.0)
