"""The search of a database of either sort. One in memory does not wait for the other's imports."""

from __future__ import annotations

from typing import Any

from dpfci.database.base import AnyDatabase
from dpfci.database.plain import PlainDatabase
from dpfci.engines.dispatch import plan_of, prepare
from dpfci.engines.options import Options
from dpfci.engines.protocol import Search
from dpfci.scheduling.open_shards import ShardSource
from dpfci.shards.database import ShardedDatabase


def search_of(
    database: AnyDatabase, options: Options, *how: Any, **named: Any
) -> tuple[Search, ShardSource | None]:
    """What `run` and `stream` take. It takes what `plan_of` does."""
    if isinstance(database, PlainDatabase):
        return prepare(database, options, *how, **named), None
    from dpfci.shards.dealing import shards_of

    assert isinstance(database, ShardedDatabase)
    return shards_of(database, plan_of(database, options, *how, **named))
