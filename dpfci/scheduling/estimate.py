"""How many itemsets there are at several supports: counted where that is quick, else estimated."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Literal, NamedTuple

from dpfci.data.database import Database
from dpfci.options import Options
from dpfci.scheduling import Execution, stream
from dpfci.scheduling.frontier import Piece
from dpfci.scheduling.survey import survey
from dpfci.scheduling.task import Job
from dpfci.search import prepare

_SECONDS = 3.0
"""No further support is begun after this long."""
_SECONDS_COUNTING, _SECONDS_PROBING = 0.3, 0.2
_PLENTY = 1_000_000
"""Nobody needs the count at a lower support than one that gives this many."""
_STEEP = 8
"""Where the count grows by more than this factor between two supports, one between them is tried."""


class Count(NamedTuple):
    min_support: int
    itemsets: int
    accuracy: Literal["exactly", "about", "more than"]


def count_at(database: Database, options: Options, supports: Iterable[int]) -> list[Count]:
    """The counts at the given supports, from the highest down."""
    return _rising([_count(database, options, each) for each in sorted(set(supports), reverse=True)], options)


def count_down(database: Database, options: Options) -> list[Count]:
    """The counts at falling supports, which lie closer where the count climbs steeply."""
    counts = [_count(database, options, _round(database.item_expected_supports.max(initial=1)))]
    deadline = time.monotonic() + _SECONDS  # The first count may have compiled the search.
    while time.monotonic() < deadline and (support := _next_support(counts)):
        counts = sorted([*counts, _count(database, options, support)], reverse=True)
    # Of the supports that give nothing, only the lowest says anything.
    empty = next((at for at, count in enumerate(counts) if count.itemsets or count.accuracy != "exactly"), 0)
    return _rising(counts[max(empty - 1, 0) :], options)


def _rising(counts: list[Count], options: Options) -> list[Count]:
    """Replace an estimate that is plainly too low: but for maximal ones, a lower support loses no itemset."""
    for at in range(1, len(counts)):
        higher, lower = counts[at - 1 : at + 1]
        if options.kind != "maximal" and lower.accuracy != "exactly" and lower.itemsets < higher.itemsets:
            counts[at] = Count(lower.min_support, higher.itemsets, "more than")
    return counts


def _next_support(counts: list[Count]) -> int | None:
    """Go down while counting is quick, then fill the widest steep gap, then go further down."""
    lowest = counts[-1]
    lower = (
        _round(lowest.min_support * 0.6 + 0.5)
        if lowest.min_support > 1 and lowest.itemsets < _PLENTY
        else None
    )
    if lower and lowest.accuracy == "exactly":
        return lower
    gaps = [
        (high.min_support, low.min_support)
        for high, low in pairwise(counts)
        if high.min_support - low.min_support > max(1, high.min_support // 100)
        and high.accuracy != "more than"
        and high.itemsets < _PLENTY
        and (low.itemsets > _STEEP * max(high.itemsets, 10) or low.accuracy == "more than")
    ]
    if not gaps:
        return lower if lowest.accuracy == "about" else None
    high, low = max(gaps, key=lambda gap: gap[0] - gap[1])
    middle = (high + low) // 2
    return _round(middle) if _round(middle) > low else middle


def _round(support: float) -> int:
    """Round down to two digits, and at least to 1."""
    unit = 10 ** max(len(str(int(support))) - 2, 0)
    return max(math.floor(support / unit) * unit, 1)


def _count(database: Database, options: Options, support: int) -> Count:
    search = prepare(database, replace(options, min_support=min(support, len(database) + 1)))
    counted, deadline = 0, math.inf
    with stream(search, Execution()) as tasks:
        for _, found in tasks:
            counted += len(found.offsets) - 1
            if time.monotonic() > deadline:
                break
            deadline = min(deadline, time.monotonic() + _SECONDS_COUNTING)
        else:
            return Count(support, counted, "exactly")
    size = survey(Job(search), [Piece((0,), (search.width,), (search.width,))], _SECONDS_PROBING)
    if size is None or size.itemsets <= counted:
        return Count(support, counted, "more than")
    return Count(support, max(counted, round(float(f"{size.itemsets:.2g}"))), "about")
