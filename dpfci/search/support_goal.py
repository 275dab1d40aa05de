"""From options to the thresholds that the support search compares with."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from dpfci.data.database import Database
from dpfci.kernels.support import poisson, state
from dpfci.options import TIE, Options

_KINDS = {"frequent": state.FREQUENT, "support-closed": state.SUPPORT_CLOSED, "maximal": state.MAXIMAL}
_LEAST_THRESHOLD = 1e-18
"""A probability that ties with a lower threshold might as well be 0."""


class Model:
    """What it takes to reach a support."""

    def __init__(self, options: Options) -> None:
        if options.min_expected_support is not None:
            self.code, self.threshold = state.EXPECTED, max(options.min_expected_support - TIE, 0.0)
        else:
            self.code = state.POISSON if options.method == "poisson" else state.EXACT
            self.threshold = options.min_probability - TIE
            if self.threshold < _LEAST_THRESHOLD:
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
        chernoff = support - math.sqrt(-2 * support * math.log(self.threshold))
        return max(markov, chernoff)


def sort_of(database: Database) -> int:
    if database.item_probabilities is not None:
        return state.BY_ITEM
    chances = database.row_probabilities
    return state.CERTAIN if ((chances == 1) | (chances == 0)).all() else state.BY_ROW


def encode(database: Database, options: Options, floor: float) -> tuple[dict[str, Any], float]:
    """The fields of a Goal, and what its `least_mean` would be with no floor."""
    model, kind = Model(options), _KINDS[options.kind]
    floor_support = min(math.ceil(floor), len(database) + 1) if kind == state.SUPPORT_CLOSED else 0
    floor_mean = 0.0 if kind == state.SUPPORT_CLOSED else floor
    least_mean = unfloored = model.least_mean(options.min_support)
    if floor_support > options.min_support:
        least_mean = model.least_mean(floor_support)
    if kind == state.FREQUENT:  # For kind maximal, an itemset below the floor still absorbs.
        least_mean = max(least_mean, floor)
    included = np.zeros(len(database.labels), np.int32)
    included[list(options.include)] = 1
    goal = {
        "kind": kind,
        "model": model.code,
        "min_support": options.min_support,
        "threshold": model.threshold,
        "normal_quantile": model.normal_quantile,
        "transactions": len(database),
        "least_mean": least_mean,
        "floor_mean": floor_mean,
        "floor_support": floor_support,
        "min_length": options.min_length,
        "max_length": len(database.labels) if options.max_length is None else options.max_length,
        "included": included,
        "included_count": len(set(options.include)),
    }
    return goal, unfloored
