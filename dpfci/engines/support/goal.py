"""From options to the thresholds that the support search compares with."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dpfci.database.census import Census
from dpfci.engines.options import Options
from dpfci.engines.support import state
from dpfci.engines.thresholds import SupportModel


def uncertainty_of(census: Census) -> int:
    if census.by_item:
        return state.BY_ITEM
    return state.BY_ROW if census.versioned or census.fractional else state.CERTAIN


def support_goal(
    census: Census, options: Options, floor: float, threshold_prunes: bool
) -> tuple[dict[str, Any], float]:
    """Return the fields of a `SupportGoal`, and what its `least_mean` would be with no floor."""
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
        "sure_deviations": model.sure_deviations,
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
