"""The search of a database in memory or in shards. The code for shards is imported only if it is needed."""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from dpfci.database.base import AnyDatabase
from dpfci.database.plain import PlainDatabase
from dpfci.engines import commonest
from dpfci.engines.dispatch import plan_of, search_holding
from dpfci.engines.options import Options
from dpfci.engines.protocol import Found, Search
from dpfci.scheduling.open_shards import ShardSource
from dpfci.scheduling.running import stream
from dpfci.scheduling.task import ExecutorFactory, walk_nothing
from dpfci.shards.database import ShardedDatabase


def searches_of(
    database: AnyDatabase,
    options: Options,
    floor: float = 0.0,
    threshold_prunes: bool = True,
    decider: str = "",
) -> Iterator[tuple[Search, ShardSource | None]]:
    """Yield the search and the shards that `run` and `stream` take, and then any search of the heavy items.

    The arguments are those of `plan_of`.
    """
    plan: Any = plan_of(database, options, floor, threshold_prunes, decider.removesuffix(commonest.APART))
    heavy = commonest.heavy_items(database.census)
    if plan.summed:
        yield _summed(database, options, plan), None
    elif not heavy.any() or (decider and not decider.endswith(commonest.APART)):
        yield _planned(database, plan)
    else:
        from dpfci.engines.support.plan import SupportPlan

        yield _planned(database, commonest.LightPlan(plan, heavy, commonest.MOST_RECORDS))
        if heavy[list(options.include)].all():
            options = replace(
                options, exclude=tuple(np.union1d(np.flatnonzero(~heavy), options.exclude).astype(int))
            )
            plan = SupportPlan(database.census, database.rival_groups, options, floor, threshold_prunes, True)
            yield _summed(database, options, plan), None


def _summed(database: AnyDatabase, options: Options, plan: Any) -> Search:
    from dpfci.shards.summing import DatabaseRows

    return plan.summed_search(DatabaseRows(database, options))


def _planned(database: AnyDatabase, plan: Any) -> tuple[Search, ShardSource | None]:
    if isinstance(database, PlainDatabase):
        return search_holding(database, plan), None
    from dpfci.shards.routing import shards_of

    assert isinstance(database, ShardedDatabase)
    return shards_of(database, plan)


@contextmanager
def finds_of(
    database: AnyDatabase, options: Options, executor_factory: ExecutorFactory, *how: Any, **named: Any
) -> Iterator[Iterator[Found]]:
    """Stream the rows of `searches_of` in at least one piece. Leaving the context stops the search."""

    def pieces() -> Generator[Found, None, None]:
        for search, shards in searches_of(database, options, *how, **named):
            with stream(search, executor_factory, shards) as tasks:
                finds = (found for _, found in tasks)
                yield from itertools.chain([next(finds, None) or walk_nothing(search)], finds)

    with closing(pieces()) as finds:
        yield finds
