"""How many itemsets there are at several supports: counted where that is quick, else estimated."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterable
from concurrent.futures import CancelledError
from dataclasses import replace
from itertools import pairwise
from typing import Literal, NamedTuple

from dpfci.database.plain import PlainDatabase
from dpfci.engines.dispatch import prepare
from dpfci.engines.options import Options
from dpfci.scheduling.pieces import Piece
from dpfci.scheduling.survey import survey
from dpfci.scheduling.task import MILLISECOND, Job

_SECONDS = 4.0
"""No further support is tried after this many seconds."""
_SECONDS_COUNTING, _SECONDS_PROBING, _SECONDS_AT_MOST = 0.3, 0.2, 1.0
"""The time limits for one support."""
_MANY_ITEMSETS = 1_000_000
"""Once a support gives this many itemsets, no lower one is tried."""
_STEEP = 8
"""Where the count grows by at least this factor between two supports, one between them is tried."""


class Count(NamedTuple):
    min_support: int
    itemsets: int
    accuracy: Literal["exactly", "about", "at least"]


def count_at(database: PlainDatabase, options: Options, supports: Iterable[int]) -> list[Count]:
    """Count the itemsets at the given supports, from the highest down."""
    return _rising([_count(database, options, each) for each in sorted(set(supports), reverse=True)], options)


def count_down(database: PlainDatabase, options: Options) -> list[Count]:
    """Count the itemsets at falling supports, which lie closer together where the count rises steeply."""
    counts = [_count(database, options, _round(database.item_expected_supports.max(initial=1)))]
    deadline = time.monotonic() + _SECONDS  # The first count may have compiled the search.
    while time.monotonic() < deadline and (support := _next_support(counts)):
        counts = sorted([*counts, _count(database, options, support)], reverse=True)
    # Of the supports that give nothing, only the lowest says anything.
    empty = next((at for at, count in enumerate(counts) if count.itemsets or count.accuracy != "exactly"), 0)
    return _rising(counts[max(empty - 1, 0) :], options)


def _rising(counts: list[Count], options: Options) -> list[Count]:
    """Replace an estimate that is plainly too low: in nested kinds, a lower support loses no itemset."""
    for at in range(1, len(counts)):
        higher, lower = counts[at - 1 : at + 1]
        if options.traits.nested and lower.accuracy != "exactly" and lower.itemsets < higher.itemsets:
            counts[at] = Count(lower.min_support, higher.itemsets, "at least")
    return counts


def _next_support(counts: list[Count]) -> int | None:
    """Choose the next support: lower while counting is quick, then in the widest steep step, then lower."""
    lowest = counts[-1]
    lower = (
        _round(lowest.min_support * 0.6 + 0.5)
        if lowest.min_support > 1 and lowest.itemsets < _MANY_ITEMSETS
        else None
    )
    if lower and lowest.accuracy == "exactly":
        return lower
    gaps = [
        (high.min_support, low.min_support)
        for high, low in pairwise(counts)
        if high.min_support - low.min_support > max(1, high.min_support // 100)
        and high.accuracy != "at least"
        and high.itemsets < _MANY_ITEMSETS
        and (low.itemsets > _STEEP * max(high.itemsets, 10) or low.accuracy == "at least")
    ]
    if not gaps:
        return lower if lowest.accuracy == "about" else None
    high, low = max(gaps, key=lambda gap: gap[0] - gap[1])
    middle = (high + low) // 2
    return _round(middle) if _round(middle) > low else middle


def _round(support: float) -> int:
    """Round a support down to two significant digits, but not below 1."""
    unit = 10 ** max(len(str(int(support))) - 2, 0)
    return max(math.floor(support / unit) * unit, 1)


def _count(database: PlainDatabase, options: Options, support: int) -> Count:
    job = Job(prepare(database, replace(options, min_support=min(support, len(database) + 1))))
    width = job.search.width
    job.walk(Piece((0,), (0,), (width,)), 1)  # Compiles, off the clock.
    rest, counted = Piece((0,), (width,), (width,)), 0
    deadline = time.monotonic() + _SECONDS_COUNTING
    watchdog = threading.Timer(_SECONDS_AT_MOST, job.cancel.fill, [1])  # One itemset alone can take minutes.
    watchdog.start()
    try:
        while rest.start < rest.stop and time.monotonic() < deadline:
            walked = job.walk(rest, 20 * MILLISECOND)
            counted += len(walked.found.offsets) - 1
            rest = Piece(walked.reached, rest.stop, walked.widths)
        if rest.start >= rest.stop:
            return Count(support, counted, "exactly")
        size = survey(job, [rest], _SECONDS_PROBING)
    except CancelledError:
        size = None
    finally:
        watchdog.cancel()
    if size is None:
        return Count(support, counted, "at least")
    return Count(support, round(float(f"{counted + size.itemsets:.2g}")), "about")
