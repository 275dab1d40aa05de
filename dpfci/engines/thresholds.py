"""The models of a support, and the threshold at which each counts a support as reached."""

from __future__ import annotations

import math

from dpfci.compiled.elementary import portable_log
from dpfci.engines.options import TIE, Options
from dpfci.engines.tails import poisson
from dpfci.engines.tails.decisions import normal_quantile

EXACT, POISSON, EXPECTED = range(3)
_LEAST_THRESHOLD = 1e-18
"""A probability that ties with a lower threshold might as well be 0."""


class SupportModel:
    """This holds the model that the options choose, and its threshold with ties allowed for."""

    def __init__(self, options: Options, threshold_prunes: bool = True) -> None:
        if options.min_expected_support is not None:
            self.code, self.threshold = EXPECTED, max(options.min_expected_support - TIE, 0.0)
        else:
            self.code = POISSON if options.method == "poisson" else EXACT
            self.threshold = options.min_probability + (TIE if options.traits.exceeds else -TIE)
            if self.threshold < _LEAST_THRESHOLD or not threshold_prunes:
                self.threshold = 0.0
        self.normal_quantile = normal_quantile(self.threshold)

    @property
    def sure_deviations(self) -> float:
        """Return Cantelli's bound, or 0 where the median will do: that is at least the mean rounded down."""
        if self.code != EXACT or self.threshold >= 1:
            return math.inf
        return 0.0 if self.threshold <= 0.5 else math.sqrt(self.threshold / (1 - self.threshold))

    def least_mean(self, support: int) -> float:
        """Return an expected support below which no itemset reaches `support`."""
        if self.code == EXPECTED or not self.threshold:
            return self.threshold
        if self.code == POISSON:
            return poisson.least_mean(support, self.threshold, self.normal_quantile)
        markov = self.threshold * support
        if self.threshold >= 0.5 - TIE:
            return max(markov, support - 1.0)  # The median is less than 1 from the mean.
        chernoff = support - math.sqrt(-2 * support * portable_log(self.threshold))
        return max(markov, chernoff)
