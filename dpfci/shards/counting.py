"""How many itemsets a sharded database has at several supports, estimated from a sample where possible."""

from __future__ import annotations

import math
import time
from dataclasses import replace

from dpfci.engines.options import Options
from dpfci.scheduling.estimate import Count, count_at, count_down
from dpfci.scheduling.task import ExecutorFactory
from dpfci.shards.database import ShardedDatabase
from dpfci.shards.gathering import sample
from dpfci.shards.searching import finds_of

SAMPLE_ENTRIES = 4_000_000
LEAST_IN_SAMPLE = 100
"""Below this support in the sample, chance makes too many itemsets frequent."""
_SECONDS = 5.0
"""The time limit for searching the shards themselves, at a support that is too low for the sample."""


def count_in_shards(
    database: ShardedDatabase, options: Options, supports: list[int], executor_factory: ExecutorFactory
) -> list[Count]:
    """Count the itemsets at the given supports, from the highest down. If none are given, choose some."""
    needed = max(database.census.entries / SAMPLE_ENTRIES, 1)
    power = 10 ** math.floor(math.log10(needed))
    one_in = next(step * power for step in (1, 2, 5, 10) if step * power >= needed)
    few, least = sample(database, one_in), LEAST_IN_SAMPLE * one_in if one_in > 1 else 0

    def scaled(count: Count, support: int) -> Count:
        if one_in == 1 or count.accuracy == "at least":
            return count._replace(min_support=support)
        return Count(support, round(float(f"{count.itemsets:.2g}")), "about")

    if not supports:
        counts = [scaled(count, count.min_support * one_in) for count in count_down(few, options)]
        return [count for count in counts if count.min_support >= least] or [
            _counted(database, options, counts[0].min_support, executor_factory)
        ]
    return [
        scaled(count_at(few, options, [round(support / one_in)])[0], support)
        if support >= least
        else _counted(database, options, support, executor_factory)
        for support in sorted(set(supports), reverse=True)
    ]


def _counted(
    database: ShardedDatabase, options: Options, support: int, executor_factory: ExecutorFactory
) -> Count:
    options = replace(options, min_support=min(support, len(database) + 1))
    itemsets, deadline = 0, math.inf
    with finds_of(database, options, executor_factory) as finds:
        for found in finds:
            itemsets += len(found.offsets) - 1
            if time.monotonic() > (deadline := min(deadline, time.monotonic() + _SECONDS)):
                return Count(support, itemsets, "at least")
    return Count(support, itemsets, "exactly")
