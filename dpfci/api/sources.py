"""Whether data is held in memory or in shards, and the cluster that this may have to ask."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from dpfci.clusters.execution import Execution
from dpfci.database.base import AnyDatabase
from dpfci.database.limits import MOST
from dpfci.database.packed import Packed, Parted
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers.loading import load_database
from dpfci.results.headroom import available
from dpfci.shards.database import ShardedDatabase
from dpfci.storage.depot import Depot, DiskDepot

SMALL = 32 << 20
"""Bytes of database that are held in memory without a look at any worker."""
PART_ENTRIES = 8_000_000
_NEEDED = 7
"""A run in memory takes up to about five times the database's bytes, and leaves room for its result."""


@contextmanager
def opened(
    data: Any, reading: dict[str, Any], sharded: bool | None, execution: Callable[[], Execution] = Execution
) -> Iterator[AnyDatabase]:
    """The data, with its rows at hand. `execution` may start a cluster, so it is called only if need be."""
    if sharded not in (None, True, False):
        raise InputError(f"`sharded` must be True or False, not {sharded!r}; leave it out to have it chosen")
    if isinstance(data, ShardedDatabase):
        with data.at_hand():
            yield data
        return
    depot, database = functools.cache(lambda: _depot_of(execution())), None
    size = estimated_bytes(data, reading)
    if size is None:
        database = load_database(data, **reading)
        size = database.excerpt.nbytes
    asks = sharded is None and size > SMALL
    try:
        if sharded or (asks and (_NEEDED * size > min(depot().memory, available()) or size > 4 * MOST)):
            read = (
                functools.partial(read_in_parts, data, reading)
                if database is None
                else functools.partial(_in_parts, database)
            )
            parted = ShardedDatabase(read, depot(), lambda: _depot_of(Execution()))
            with parted.at_hand():
                yield parted
            return
    finally:
        if depot.cache_info().currsize:
            depot().rest()
    yield load_database(data, **reading) if database is None else database


def _depot_of(execution: Execution) -> Depot:
    if client := execution.find_client():
        from dpfci.clusters.depot import ClusterDepot

        return ClusterDepot(client)
    from dask.system import cpu_count

    return DiskDepot(execution.workers or cpu_count(), available())


def _in_parts(database: PlainDatabase, depot: Depot) -> Parted:
    """For data that is in memory here, but too large for a search to hold."""
    whole, offsets = Packed.of(database), database.offsets
    firsts = np.arange(len(database) + 1) if database.record_offsets is None else database.record_offsets
    loads = (offsets + np.arange(len(offsets)))[firsts] // PART_ENTRIES
    cuts = sorted({0, *(np.flatnonzero(np.diff(loads)) + 1).tolist(), len(database)})
    parts = []
    for start, stop in itertools.pairwise(cuts if len(database) else [0, 0]):
        part = whole.between(slice(firsts[start], firsts[stop]), slice(*offsets[firsts[[start, stop]]]))
        ids = None if whole.ids is None else whole.ids.take(np.arange(start, stop))
        parts.append(depot.share(replace(part, ids=ids)))
    return Parted(parts, database.labels, database.rival_groups, database.reading)


def estimated_bytes(data: Any, reading: dict[str, Any]) -> int | None:
    return None


def read_in_parts(data: Any, reading: dict[str, Any], depot: Depot) -> Parted:
    raise NotImplementedError
