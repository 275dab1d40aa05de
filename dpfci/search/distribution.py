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
