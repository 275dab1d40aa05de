"""An itemset's support values under each model, from the probability that each record holds it."""

from __future__ import annotations

import bisect
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.database.lists import Lists
from dpfci.engines.options import TIE, Options
from dpfci.engines.tails import poisson
from dpfci.engines.tails.lists import tails_of
from dpfci.engines.tails.recurrence import frequent_probability, support_distribution
from dpfci.engines.thresholds import EXACT, EXPECTED, POISSON, SupportModel

_COLUMNS = ("count", "expected_support", "frequent_probability", "probabilistic_support")


class SupportValues:
    """This works out the columns that need no other item, in a database of `records` records."""

    def __init__(self, options: Options, records: int) -> None:
        self._options, self._records, self.model = options, records, SupportModel(options)
        self._least_mean = functools.cache(self.model.least_mean)

    def of_one(self, chances: NDArray[np.float64]) -> tuple[dict[str, Any], bool]:
        """Return one itemset's columns, exact but for rounding, and whether it is frequent."""
        options, model = self._options, self.model
        mean = float(chances.sum()) if options.traits.by_worlds else math.fsum(chances)
        if model.code == EXPECTED:
            probability, support, frequent = 0.0, 0, mean > 0 and mean >= model.threshold
        elif options.traits.by_worlds:
            probability, support = frequent_probability(chances, options.min_support), 0
            frequent = probability > options.min_probability + TIE
        else:
            exact = model.code == EXACT
            probability, support = self._exact(chances) if exact else self._poisson(mean, with_support=True)
            frequent = support >= options.min_support
        return self._columns(len(chances), mean, probability, support), frequent

    def of_many(self, held: Lists) -> dict[str, NDArray[Any]]:
        """Return the columns of many itemsets. The series makes that quick, with an error of up to 1e-7."""
        model, ranked = self.model, not self._options.traits.ranks_by_mean
        support = self._options.min_support if model.code == EXACT else None
        means, probability, reached = tails_of(held, support, model.threshold if support and ranked else None)
        for place in range(len(means) if model.code == POISSON else 0):
            probability[place], reached[place] = self._poisson(means[place], ranked)
        return self._columns(np.diff(held.offsets), means, probability, reached)

    def near_threshold(self, chances: NDArray[np.float64]) -> tuple[float, int]:
        """Return the value that the threshold is about, but for rounding, and the probabilistic support."""
        return (math.fsum(chances), 0) if self.model.code == EXPECTED else self._exact(chances)

    def is_frequent(self, chances: NDArray[np.float64]) -> bool:
        """Return whether one itemset is frequent. Hoeffding's bound often saves the slow distribution."""
        excess = chances.sum() - self._options.min_support
        if self.model.code == EXACT and excess**2 > 10 * len(chances):
            return bool(excess > 0)
        return self.of_one(chances)[1]

    def _columns(self, *values: Any) -> dict[str, Any]:
        wanted = self._options.columns
        return {name: value for name, value in zip(_COLUMNS, values, strict=True) if name in wanted}

    def _poisson(self, mean: float, with_support: bool) -> tuple[float, int]:
        """Return the frequent probability under the Poisson model, and the probabilistic support or 0."""
        if not mean:
            return 0.0, 0
        supports = range(1, self._records + 1 if with_support else 1)
        reached = bisect.bisect_right(supports, mean, key=self._least_mean)
        return poisson.at_least(mean, self._options.min_support), reached

    def _exact(self, chances: NDArray[np.float64]) -> tuple[float, int]:
        """Return the frequent probability and the probabilistic support, from the exact distribution."""
        if not len(chances):
            return 0.0, 0
        (lowest, masses), threshold = support_distribution(chances), self.model.threshold
        # Each tail is summed from its smaller side, so that one near 1 keeps its last digits.
        above, below = masses[::-1].cumsum()[::-1], np.append(0.0, masses.cumsum()[:-1])
        tails = np.append(np.where(above < 0.5, above, 1 - below), 0.0)
        support = lowest + int(np.count_nonzero(tails >= threshold)) - 1 if threshold else len(chances)
        return float(tails[np.clip(self._options.min_support - lowest, 0, len(masses))]), support
