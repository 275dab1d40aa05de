"""The search of a database in memory or in shards. The code for shards is imported only if it is needed."""

from __future__ import annotations

from typing import Any

from dpfci.database.base import AnyDatabase
from dpfci.database.plain import PlainDatabase
from dpfci.engines.dispatch import plan_of, search_holding
from dpfci.engines.options import Options
from dpfci.engines.protocol import Search
from dpfci.scheduling.open_shards import ShardSource
from dpfci.shards.database import ShardedDatabase


def search_of(
    database: AnyDatabase, options: Options, *how: Any, **named: Any
) -> tuple[Search, ShardSource | None]:
    """Return the search and the shards that `run` and `stream` take. The arguments are those of `plan_of`."""
    plan: Any = plan_of(database, options, *how, **named)
    if plan.summed:
        from dpfci.shards.summing import DatabaseRows

        return plan.summed_search(DatabaseRows(database, options)), None
    if isinstance(database, PlainDatabase):
        return search_holding(database, plan), None
    from dpfci.shards.routing import shards_of

    assert isinstance(database, ShardedDatabase)
    return shards_of(database, plan)
