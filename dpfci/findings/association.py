"""How strongly two itemsets go together, and whether chance could explain it.

Both come from the two-by-two table of their expected counts. Fisher's test needs whole numbers, so each cell
is rounded in the direction that weakens the association. A fraction of a record varies less than a whole one
does, so on uncertain data the test errs on the safe side. On certain data it is exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.elementary import exp, log
from dpfci.compiled.jit import kernel, routine
from dpfci.findings.catalog import EMPTY, Catalog, Numbers

Floats = NDArray[np.float64]

_LEAST_LOG = -690.0
"""No p-value is given as less than e to this power, which is about 1e-300."""
_ROUNDING = 1e-6
"""An expected count this near a whole number is that number."""
_DECIMALS = 12
"""Leverages are ranked to so many decimals, so that those which differ only by rounding tie."""


class CrossTables(NamedTuple):
    """Each table is given by four itemsets of a catalog, whose supports are its corner, margins and total."""

    both: Numbers
    left: Numbers
    right: Numbers
    total: Numbers

    @classmethod
    def of(cls, catalog: Catalog, both: Numbers, left: Numbers, right: Numbers) -> CrossTables:
        """Cross two itemsets among the records that know all the items of their union, `both`."""
        return cls(both, *(catalog.within(part, both) for part in (left, right, np.full_like(both, EMPTY))))

    def leverage(self, catalog: Catalog) -> Floats:
        """Return the share of both less the product of the two shares, which is also their covariance."""
        both, left, right, total = map(catalog.supports, self)
        return quotient(both - left * quotient(right, total), total)

    def lift(self, catalog: Catalog) -> Floats:
        both, left, right, total = map(catalog.supports, self)
        return quotient(np.minimum(quotient(both, left), 1.0) * total, right)

    def p_value(self, catalog: Catalog) -> Floats:
        """Return the one-sided p-values of Fisher's test.

        Corrected data only repeats what its checked records show, however many records it has. So those must
        pass the test by themselves too.
        """
        p_values = self._tested(catalog.supports)
        return np.maximum(p_values, self._tested(catalog.checked_counts)) if catalog.sample else p_values

    def _tested(self, count: Callable[[Numbers], Floats]) -> Floats:
        both, left, right, total = map(count, self)
        agreeing = np.floor(np.array([both, total - left - right + both]) + _ROUNDING).clip(0)
        differing = np.ceil(np.array([left - both, right - both]) - _ROUNDING).clip(0)
        p_values = np.ones(len(both))
        _fisher(agreeing[0], differing[0], differing[1], agreeing[1], p_values)
        return p_values


def quotient(above: Any, below: Any) -> Floats:
    """Return the quotient, or 0 where the divisor is."""
    return np.where(below > 0, above, 0) / np.where(below > 0, below, 1)


def rank_keys(leverage: Floats) -> Floats:
    """Return keys that sort the highest leverage first."""
    return -leverage.round(_DECIMALS)


def choices(among: NDArray[np.integer] | int, lengths: NDArray[np.integer], least: int) -> Floats:
    """Return the factor that adjusts the p-value of a set of items, chosen among so many.

    Sets of the `least` length share half of alpha, those of the next a quarter, and so on (Webb 2008). So the
    adjustment covers every set that the items could form, whether or not it was looked at.
    """
    pairs, places = np.unique(np.asarray(among, np.int64) << 32 | lengths, return_inverse=True)
    factors = [math.comb(pair >> 32, size := pair % 2**32) << size - least + 1 for pair in pairs.tolist()]
    return np.array([float(min(factor, 10**150)) for factor in factors])[places]


@kernel
def _fisher(both: Floats, left: Floats, right: Floats, neither: Floats, p_values: Floats) -> None:
    """Sum the hypergeometric tail of each table's four cells. Where there is no excess, leave the 1."""
    for table in range(len(both)):
        a, b, c, d = both[table], left[table], right[table], neither[table]
        if a * d > b * c:
            first = _log_choose(a, b) + _log_choose(c, d) - _log_choose(a + c, b + d)
            term = tail = 1.0
            while term > 1e-17 * tail:
                a, d = a + 1.0, d + 1.0
                term *= b * c / (a * d)
                b, c, tail = b - 1.0, c - 1.0, tail + term
            p_values[table] = min(exp(max(first + log(tail), _LEAST_LOG)), 1.0)


@routine
def _log_choose(taken: float, left: float) -> float:
    return _log_factorial(taken + left) - _log_factorial(taken) - _log_factorial(left)


@routine
def _log_factorial(n: float) -> float:
    """Return ln n! by Stirling's series, which needs n to be raised to 20 first."""
    product = 1.0
    while n < 20.0:
        n += 1.0
        product *= n
    square = 1.0 / (n * n)
    series = (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / n
    return (n + 0.5) * log(n) - n + 0.9189385332046728 + series - (log(product) if product > 1.0 else 0.0)
