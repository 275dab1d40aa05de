"""Turn a database and options into the integers that the closed search works in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.elementary import log1p, portable_log
from dpfci.compiled.jit import kernel
from dpfci.database.arrays import read_only
from dpfci.database.plain import PlainDatabase
from dpfci.engines.closed import state
from dpfci.engines.closed.frequency import FEW
from dpfci.engines.options import TIE, Options

_IGNORED = TIE / 10
"""All the items that the search drops, together, move a probability by less than this."""
_LONG = 2048
"""At a low support most nodes need their rows one by one, so merging pays only for long ones."""


def _last_mean(holds: Callable[[float], bool], top: float) -> float:
    """Nearly the largest mean in [0, top] for which a condition that holds for small means still does."""
    low, high = 0.0, top
    while high - low > 0.01:
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def chernoff_means(min_support: int, threshold: float, negligible_nats: float) -> tuple[float, float]:
    """Chernoff-Hoeffding pruning (Lemma 4.1, mended) as two thresholds on an itemset's expected support.

    At or below the first, it is too rarely frequent. Below the second, its last item absorbs any subset that
    is frequent enough with a probability under e^-nats: that takes both an empty gap and a frequent superset.
    """

    def log_tail(mean: float) -> float:
        return min_support - mean - min_support * portable_log(min_support / mean)

    frequent = _last_mean(lambda mean: log_tail(mean) <= portable_log(threshold), min_support)
    # Markov's inequality; and a support's median is within one of its mean (Jogdeo and Samuels 1968).
    frequent = max(frequent, min_support * threshold, min_support - 1 if threshold >= 0.5 else 0)
    return frequent, _last_mean(lambda mean: log_tail(mean) - (frequent - mean) <= -negligible_nats, frequent)


def _tally_scale(count_bits: int) -> float:
    return 2.0 ** min(62 - 2 * count_bits, 30)


def most_branches(database: PlainDatabase, goal: dict[str, Any]) -> int:
    """The root has no more branches than this: the candidate items, with their tallies rounded up."""
    counts, count_bits = database.item_counts, goal["count_mask"].bit_length()
    masses = database.item_expected_supports * (1 + 1e-6) * _tally_scale(count_bits) + counts
    return int(
        np.count_nonzero((counts >= goal["min_support"]) & (masses >= goal["branch_tally"] >> count_bits))
    )


def closed_goal(
    database: PlainDatabase, options: Options, floor: float, threshold_prunes: bool
) -> tuple[dict[str, Any], NDArray[np.int64]]:
    """The numbers of a `ClosedGoal`, and the pool of the rows' sums."""
    probabilities = database.row_probabilities
    nats = portable_log((len(database.labels) + 1) / _IGNORED)
    threshold = options.min_probability + TIE
    logs = absence_logs(probabilities, nats + 1)
    count_bits = len(database).bit_length()
    tally_scale = _tally_scale(count_bits)
    log_bits = min(62 - int(logs.sum() + 1).bit_length(), 52)
    sum_scale = 2.0 ** (60 - int(probabilities.sum() + 1).bit_length())

    # Rows are read in whole lanes, as if merged, so the last ones need something after them.
    rows = np.zeros((len(database) + state.SUM_WORDS // state.ROW_WORDS, state.ROW_WORDS), np.int64)
    words = rows[: len(database)].T
    words[state.TALLY] = np.ceil(probabilities * tally_scale).astype(np.int64) << count_bits | 1
    words[state.LOG] = np.rint(logs * 2.0**log_bits)
    words[state.MEAN] = np.rint(probabilities * sum_scale)
    words[state.PROBABILITY] = probabilities.view(np.int64)

    def tally(mean: float) -> int:
        return int(min(max(mean - 1e-4, 0), len(database) + 1) * tally_scale) << count_bits

    frequent, live = chernoff_means(options.min_support, threshold, nats) if threshold_prunes else (0.0, 0.0)
    typical = probabilities.sum() / max(np.count_nonzero(probabilities), 1)
    rejecting = max(-portable_log(1 - threshold) - 2e-16, 0.0) if threshold < 1 else nats
    goal = {
        "min_support": options.min_support,
        "floor": floor if threshold_prunes else 0.0,
        "min_length": options.min_length,
        "max_length": len(database.labels) if options.max_length is None else options.max_length,
        "count_mask": (1 << count_bits) - 1,
        "live_tally": tally(max(live, floor - nats)),
        "branch_tally": tally(max(frequent, floor)),
        "merge_from": FEW + 1 if options.min_support > FEW * typical else _LONG,
        "sum_scale": sum_scale,
        "log_bits": log_bits,
        "ignored_log": int(nats * 2**log_bits),
        "ignored_error": _IGNORED if ((probabilities > 0) & (probabilities < 1)).any() else 0.0,
        "rejecting_log": int(rejecting * 2**log_bits) if threshold_prunes else -1,
    }
    return goal, rows.ravel()


def absence_logs(probabilities: NDArray[np.float64], most: float) -> NDArray[np.float64]:
    """-ln(1 - p), or `most` if that is less."""
    logs = np.empty(len(probabilities))
    _write_logs(read_only(probabilities), most, logs)
    return logs


@kernel
def _write_logs(probabilities: NDArray[np.float64], most: float, logs: NDArray[np.float64]) -> None:
    for row in range(len(logs)):
        p = probabilities[row]
        logs[row] = min(-log1p(-p), most) if p < 1.0 else most
