"""This decides whether data is held in memory or in shards, for which it may have to ask the cluster."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from dpfci.api.request import check_exclusive
from dpfci.clusters.connection import connect
from dpfci.clusters.execution import Execution
from dpfci.database.base import AnyDatabase
from dpfci.database.limits import MOST
from dpfci.database.packed import Packed, Parted
from dpfci.errors import InputError
from dpfci.readers.loading import Loaded, finished, load, read_in_parts
from dpfci.readers.options import ReadOptions
from dpfci.readers.sources.source import estimated_size, kind_of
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
_MOST_PACKING = 8
"""Parts on disk take about an eighth of a database's estimated size at least."""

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

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> RunContext:
        """Take the options that say where to run out of a call's options."""
        return cls(**{name: options.pop(name) for name in WHERE if name in options})

    @property
    def again(self) -> dict[str, Any]:
        """Return the options by which a further call runs here too, on data that this has opened."""
        return {"workers": self.execution.workers, "client": self.execution.client, "sharded": False}

    @cached_property
    def execution(self) -> Execution:
        client = self.enter_context(
            connect(*map(self._where.get, ("scheduler", "scheduler_file", "cluster")))
        )
        return replace(self._unconnected, client=client) if client else self._unconnected

    def open(self, data: Any, reading: ReadOptions) -> AnyDatabase:
        """Return the data, whose rows can be used until the context ends."""
        return self.open_with_columns(data, reading)[0]

    def open_with_columns(self, data: Any, reading: ReadOptions) -> tuple[AnyDatabase, Sequence[pa.Array]]:
        """Do `open`, and also return the records' values in each column that the options have in `by`."""
        held = data if isinstance(data, ShardedDatabase) else self._held(data, reading)
        database, compared = (held, held.compared) if isinstance(held, ShardedDatabase) else held
        self.enter_context(database.loaded())
        return database, compared

    def _held(self, data: Any, reading: ReadOptions) -> Loaded | ShardedDatabase:
        estimate = None if self._sharded is False else estimated_size(data, reading, SMALL)
        whole = load(data, reading) if estimate is None else None
        size, has_scores = (whole.database.excerpt.nbytes, False) if whole else estimate or (0, False)
        if not (self._sharded or (self._sharded is None and size > SMALL)):
            return whole or load(data, reading)
        store = _store_of(self.execution)
        self.callback(store.cancel_pending)
        fits = not self._sharded and _NEEDED * size <= min(store.memory, available()) and size <= 4 * MOST
        if fits and not (has_scores and size > MANY_SCORES):
            store.cancel_pending()
            return whole or load(data, reading)
        if isinstance(store, LocalPartStore):
            store.spills = not fits
            if store.spills and kind_of(data) == "files":
                store.check_room(size // _MOST_PACKING)
        read = partial(_in_parts, whole) if whole else partial(read_in_parts, data, reading)
        database = ShardedDatabase(read, store, lambda: _store_of(Execution()))
        if not fits or database.census.is_full_of_scores:
            return database
        parted = Parted(
            list(store.fetch(database.parts)), database.labels, database.rival_groups, database.origin
        )
        return Loaded(finished(parted, ReadOptions()), database.compared)


def _store_of(execution: Execution) -> PartStore:
    if client := execution.find_client():
        from dpfci.clusters.part_store import ClusterPartStore

        return ClusterPartStore(client)
    from dask.system import cpu_count

    return LocalPartStore(execution.workers or cpu_count(), available())


def _in_parts(loaded: Loaded, store: PartStore) -> tuple[Parted, Any]:
    """Put data into shards that is in memory here, but is too large for a search to hold."""
    database = loaded.database
    firsts = np.arange(len(database) + 1) if database.record_offsets is None else database.record_offsets
    loads = (database.offsets[firsts] + firsts) // PART_ENTRIES
    cuts = sorted({0, *(np.flatnonzero(np.diff(loads)) + 1).tolist(), len(database)})
    spans = itertools.pairwise(cuts if len(database) else [0, 0])
    parts = [store.share(Packed.of(database.between(*span))) for span in spans]
    return Parted(parts, database.labels, database.rival_groups, database.origin), loaded.compared
