"""Turn a census and options into the integers that the row search works in."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from dpfci.compiled.elementary import portable_log
from dpfci.database.census import Census
from dpfci.engines.options import TIE, Options
from dpfci.engines.rows.state import FEW
from dpfci.engines.thresholds import SupportModel

_IGNORED = TIE / 10
"""All the items that the search drops, together, move a probability by less than this."""
FEW_ITEMS, DENSE = 64, 24
_LONG = 2048
"""At a low support most nodes need their rows one by one, so merging pays only for long ones."""


def _last_mean(holds: Callable[[float], bool], top: float) -> float:
    """Return nearly the largest mean in [0, top] that meets a condition which holds for small means."""
    low, high = 0.0, top
    while high - low > 0.01:
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def chernoff_means(min_support: int, threshold: float, negligible_nats: float) -> tuple[float, float]:
    """Return Chernoff-Hoeffding pruning (Lemma 4.1, corrected) as two thresholds on the expected support.

    At or below the first, it is too rarely frequent. Below the second, its last item absorbs any subset that
    is frequent enough with a probability under e^-nats: that takes both an empty gap and a frequent superset.
    """

    def log_tail(mean: float) -> float:
        return min_support - mean - min_support * portable_log(min_support / mean)

    frequent = _last_mean(lambda mean: log_tail(mean) <= portable_log(threshold), min_support)
    # Markov's inequality; and a support's median is within one of its mean (Jogdeo and Samuels 1968).
    frequent = max(frequent, min_support * threshold, min_support - 1 if threshold >= 0.5 else 0)
    return frequent, _last_mean(lambda mean: log_tail(mean) - (frequent - mean) <= -negligible_nats, frequent)


def _bits_above(total: float) -> int:
    """Return the bits that a sum needs. The margin keeps the order of adding from changing the answer."""
    return int(total * (1 + 1e-8) + 1).bit_length()


def least_mean(goal: dict[str, Any], tally: str, count: Any = 0) -> Any:
    """Return the expected support below which `count` rows do not reach the goal's named tally."""
    return ((goal[tally] >> goal["count_bits"]) - count) / goal["tally_scale"] * (1 - 1e-6)


def _sure_mean(census: Census, support: int, threshold: float) -> float:
    """Return an expected support from which an itemset is surely frequent."""
    if not census.fractional:
        return support - 0.5
    if threshold <= 0.5:  # The median is at least the mean, rounded down.
        return support
    nats = -portable_log(1 - threshold)  # Chernoff's bound on the lower tail.
    return support - 1 + nats + math.sqrt(nats * nats + 2 * nats * (support - 1))


def _by_supports(
    census: Census, options: Options, floor: float, threshold_prunes: bool
) -> tuple[float, float, dict[str, Any]]:
    """Return the least means of an answer and of an absorber, and the goal's fields for these kinds."""
    model, kind, support = SupportModel(options, threshold_prunes), options.traits, options.min_support
    floor_support = 0 if kind.ranks_by_mean else min(math.ceil(floor), census.records + 1)
    live = model.least_mean(max(support, floor_support))
    frequent = max(live, floor) if kind.ranks_by_mean else live
    own = {
        "threshold": model.threshold,
        "normal_quantile": model.normal_quantile,
        "floor_support": floor_support,
    }
    return frequent, live if kind.absorption else frequent, own


def _gap_fields(census: Census, options: Options, nats: float, threshold_prunes: bool) -> dict[str, Any]:
    """Return the goal's fields that say how gaps are measured, and which lengths matter."""
    kind, threshold = options.traits, options.min_probability + TIE
    log_bits = min(62 - _bits_above(census.log_mass), 52)
    # A typical row is 8 steps or more, but every row's probability must fit in a byte's worth.
    typical, greatest = max(census.typical, 1e-6), max(census.greatest, 1e-6)
    fineness = min(_bits_above(7 / typical), _bits_above(120 / greatest), log_bits)
    ignored, rejecting = int(kind.by_worlds and not threshold_prunes), -1
    if census.fractional and (kind.by_worlds or not kind.ranks_by_mean):
        ignored = int(nats * 2**fineness) + 1
    if census.fractional and kind.by_worlds and threshold_prunes:
        often = max(-portable_log(1 - threshold) - 2e-16, 0.0) if threshold < 1 else nats
        rejecting = min(int(often * 2**fineness), 255)
    return {
        "quantum": 2.0**-log_bits,
        "most_log": nats + 1,
        "step_bits": log_bits - fineness,
        "step": 2.0**-fineness,
        "ignored_length": ignored,
        "ignored_error": _IGNORED if census.fractional else 0.0,
        "rejecting_length": rejecting,
    }


def rows_goal(census: Census, options: Options, floor: float, threshold_prunes: bool) -> dict[str, Any]:
    """Return the numeric fields of a `RowsGoal`."""
    kind, support, nats = options.traits, options.min_support, portable_log((census.labels + 1) / _IGNORED)
    count_bits, gaps = census.records.bit_length(), _gap_fields(census, options, nats, threshold_prunes)
    tally_scale = 2.0 ** min(62 - 2 * count_bits, 30)
    sum_scale = 2.0 ** min(63 - _bits_above(min(4 * census.mass, census.possible)), 50)

    def tally(mean: float) -> int:
        return int(min(max(mean - 1e-4, 0), census.records + 1) * tally_scale) << count_bits

    own: dict[str, Any] = {}
    fewest_rows = support * census.typical  # Their usual mean.
    if kind.by_worlds:
        threshold = options.min_probability + TIE
        frequent, live = chernoff_means(support, threshold, nats) if threshold_prunes else (0.0, 0.0)
        frequent, live = max(frequent, floor), max(live, floor - nats - 1)
        live = live if live > 0.25 * fewest_rows else 0.0  # A lower one prunes no more than the count.
    else:
        frequent, live, own = _by_supports(census, options, floor, threshold_prunes)
    sure = _sure_mean(census, support, own.get("threshold", options.min_probability))
    long, greatest_row = support > FEW * census.typical, math.ceil(census.greatest * tally_scale)
    return (
        own
        | gaps
        | {
            "min_support": support,
            "floor": floor,
            "min_length": options.min_length,
            "max_length": census.labels if options.max_length is None else options.max_length,
            "absorbing": bool(kind.absorption),
            "by_count": not kind.by_worlds,
            "certain": not census.fractional,
            "count_bits": count_bits,
            "count_mask": (1 << count_bits) - 1,
            "tally_scale": tally_scale,
            "tally_quantum": 1 / tally_scale,
            "sum_scale": sum_scale,
            "sum_quantum": 1 / sum_scale,
            "least_row": math.ceil(census.least * tally_scale),
            "greatest_row": greatest_row,
            "level_bits": max((greatest_row - 1).bit_length() - 7, 0),
            "live_tally": tally(live),
            "branch_tally": tally(frequent),
            "sure_tally": math.ceil(min(sure, census.records + 1) * tally_scale) << count_bits,
            "prune_by_tally": bool(live > fewest_rows and (long or not gaps["ignored_length"])),
            "merge_from": FEW + 1 if long else _LONG,
            "merging_items": FEW_ITEMS * (long + (support > 5 * FEW * census.typical)),
            "few_items": FEW_ITEMS,
            "dense_share": DENSE,
        }
    )
