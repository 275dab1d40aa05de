"""This decides whether data is held in memory or in shards, for which it may have to ask the cluster."""

from __future__ import annotations

import itertools
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from dpfci.api.request import check_exclusive
from dpfci.clusters.connection import connect
from dpfci.clusters.execution import Execution
from dpfci.database.base import AnyDatabase
from dpfci.database.limits import MOST
from dpfci.database.packed import Packed, Parted
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers.loading import finished, load, read_in_parts
from dpfci.readers.options import ReadOptions
from dpfci.readers.sources.source import estimated_size
from dpfci.results.headroom import available
from dpfci.shards.database import ShardedDatabase
from dpfci.storage.part_store import LocalPartStore, PartStore

SMALL = 32 << 20
"""A database of up to so many bytes is held in memory without a look at any worker."""
MANY_SCORES = 400 << 20
"""Scores of more bytes than this are held in parts even if they fit: those are smaller, and sooner read."""
PART_ENTRIES = 8_000_000
_NEEDED = 7
"""A run in memory takes up to about five times the database's bytes, and leaves room for its result."""


WHERE = ("workers", "client", "scheduler", "scheduler_file", "cluster", "sharded")
"""These options say where data is held and worked on."""


class RunContext(ExitStack):
    """A call does its work here. A cluster is started when it is first needed, and ends with the context."""

    def __init__(
        self, sharded: bool | None = None, checkpoint: Any = None, progress: bool | None = None, **where: Any
    ) -> None:
        super().__init__()
        self._unconnected = Execution(where.get("workers"), where.get("client"), checkpoint, progress)
        check_exclusive(**where)
        if sharded is not None and not isinstance(sharded, bool):
            raise InputError(
                f"`sharded` must be True or False, not {sharded!r}; leave it out to have it chosen"
            )
        self._sharded, self._where = sharded, where

    @cached_property
    def execution(self) -> Execution:
        client = self.enter_context(
            connect(*map(self._where.get, ("scheduler", "scheduler_file", "cluster")))
        )
        return replace(self._unconnected, client=client) if client else self._unconnected

    def open(self, data: Any, reading: ReadOptions) -> AnyDatabase:
        """Return the data, whose rows can be used until the context ends."""
        database = data if isinstance(data, ShardedDatabase) else self._held(data, reading)
        self.enter_context(database.loaded())
        return database

    def _held(self, data: Any, reading: ReadOptions) -> AnyDatabase:
        estimate = None if self._sharded is False else estimated_size(data, reading, SMALL)
        whole = load(data, reading).database if estimate is None else None
        size, has_scores = (estimate or (0, False)) if whole is None else (whole.excerpt.nbytes, False)
        if not (self._sharded or (self._sharded is None and size > SMALL)):
            return load(data, reading).database if whole is None else whole
        store = _store_of(self.execution)
        self.callback(store.cancel_pending)
        fits = not self._sharded and _NEEDED * size <= min(store.memory, available()) and size <= 4 * MOST
        if fits and not (has_scores and size > MANY_SCORES):
            store.cancel_pending()
            return load(data, reading).database if whole is None else whole
        if fits and isinstance(store, LocalPartStore):
            store.spills = False
        read = partial(read_in_parts, data, reading) if whole is None else partial(_in_parts, whole)
        database = ShardedDatabase(read, store, lambda: _store_of(Execution()))
        if fits and not database.census.is_full_of_scores:
            parts = list(store.fetch(database.parts))
            return finished(
                Parted(parts, database.labels, database.rival_groups, database.origin), ReadOptions()
            )
        return database


def _store_of(execution: Execution) -> PartStore:
    if client := execution.find_client():
        from dpfci.clusters.part_store import ClusterPartStore

        return ClusterPartStore(client)
    from dask.system import cpu_count

    return LocalPartStore(execution.workers or cpu_count(), available())


def _in_parts(database: PlainDatabase, store: PartStore) -> Parted:
    """Put data into shards that is in memory here, but is too large for a search to hold."""
    whole, offsets = Packed.of(database), database.offsets
    firsts = np.arange(len(database) + 1) if database.record_offsets is None else database.record_offsets
    loads = (offsets + np.arange(len(offsets)))[firsts] // PART_ENTRIES
    cuts = sorted({0, *(np.flatnonzero(np.diff(loads)) + 1).tolist(), len(database)})
    parts = []
    for start, stop in itertools.pairwise(cuts if len(database) else [0, 0]):
        part = whole.between(slice(firsts[start], firsts[stop]), slice(*offsets[firsts[[start, stop]]]))
        ids = None if whole.ids is None else whole.ids.take(np.arange(start, stop))
        parts.append(store.share(replace(part, ids=ids)))
    return Parted(parts, database.labels, database.rival_groups, database.origin)
