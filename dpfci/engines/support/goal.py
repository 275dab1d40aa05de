"""From options to the thresholds that the support search compares with."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from dpfci.compiled.elementary import portable_log
from dpfci.database.census import Census
from dpfci.engines.options import TIE, Options
from dpfci.engines.support import state
from dpfci.engines.tails import poisson

_LEAST_THRESHOLD = 1e-18
"""A probability that ties with a lower threshold might as well be 0."""


class SupportModel:
    """What it takes to reach a support."""

    def __init__(self, options: Options, threshold_prunes: bool = True) -> None:
        if options.min_expected_support is not None:
            self.code, self.threshold = state.EXPECTED, max(options.min_expected_support - TIE, 0.0)
        else:
            self.code = state.POISSON if options.method == "poisson" else state.EXACT
            self.threshold = options.min_probability + (TIE if options.traits.exceeds else -TIE)
            if self.threshold < _LEAST_THRESHOLD or not threshold_prunes:
                self.threshold = 0.0
        self.normal_quantile = -NormalDist().inv_cdf(min(max(self.threshold, _LEAST_THRESHOLD), 1 - TIE))

    def least_mean(self, support: int) -> float:
        """No itemset of a lower expected support reaches this support."""
        if self.code == state.EXPECTED or not self.threshold:
            return self.threshold
        if self.code == state.POISSON:
            return poisson.least_mean(support, self.threshold, self.normal_quantile)
        markov = self.threshold * support
        if self.threshold >= 0.5 - TIE:
            return max(markov, support - 1.0)  # The median is less than 1 from the mean.
        chernoff = support - math.sqrt(-2 * support * portable_log(self.threshold))
        return max(markov, chernoff)


def uncertainty_of(census: Census) -> int:
    if census.by_item:
        return state.BY_ITEM
    return state.BY_ROW if census.versioned or census.fractional else state.CERTAIN


def support_goal(
    census: Census, options: Options, floor: float, threshold_prunes: bool
) -> tuple[dict[str, Any], float]:
    """The fields of a SupportGoal, and what its `least_mean` would be with no floor."""
    model, kind = SupportModel(options, threshold_prunes), options.traits
    floor_support = 0 if kind.ranks_by_mean else min(math.ceil(floor), census.records + 1)
    floor_mean = floor if kind.ranks_by_mean else 0.0
    least_mean = unfloored = model.least_mean(options.min_support)
    if floor_support > options.min_support:
        least_mean = model.least_mean(floor_support)
    if not kind.absorption:  # Otherwise an itemset below the floor still absorbs.
        least_mean = max(least_mean, floor)
    included = np.zeros(census.labels, np.int32)
    included[list(options.include)] = 1
    goal = {
        "absorbing": bool(kind.absorption),
        "keeping": not kind.ranks_by_mean,
        # P(some record holds it without the item) is at most the loss, and only falls as the itemset grows.
        "rejecting_loss": options.min_probability * (1 - 1e-6)
        if kind.by_worlds and threshold_prunes
        else 0.0,
        "model": model.code,
        "min_support": options.min_support,
        "threshold": model.threshold,
        "normal_quantile": model.normal_quantile,
        "transactions": census.records,
        "least_mean": least_mean,
        "floor_mean": floor_mean,
        "floor_support": floor_support,
        "min_length": options.min_length,
        "max_length": census.labels if options.max_length is None else options.max_length,
        "included": included,
        "included_count": len(set(options.include)),
    }
    return goal, unfloored
