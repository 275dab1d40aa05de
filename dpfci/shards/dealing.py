"""From the parts of a database to the shards of a search, as tasks for a depot.

Dense data is trimmed and merged into one shard, the *trunk*. Otherwise a pass over the pairs comes first, and
each part then deals its rows to the shards: runs of the root's branches. It does so for a *wave* of shards at
a time, so that a task's output is bounded, and so that the rows of later waves take no room meanwhile.
"""

from __future__ import annotations

import functools
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpfci.database.census import Census
from dpfci.database.packed import Packed
from dpfci.database.trimming import merged, trimmed
from dpfci.engines.protocol import Fork, Plan, Prefix, Search, Stretch, WalkResult
from dpfci.scheduling.open_shards import ShardSource
from dpfci.scheduling.task import Executor, ShardFuture
from dpfci.shards.database import ShardedDatabase
from dpfci.shards.division import (
    NO_ROWS,
    DividedSearch,
    Division,
    MemoryBudget,
    nothing_found,
    runs,
)
from dpfci.shards.pairs import BranchRows, Grid, PairSums, pair_sums
from dpfci.storage.part_store import PartFuture, PartStore, fold

SEARCH_SHARE, SHARD_SHARE, MOST_SHARE = 1 / 5, 1 / 6, 3 / 4
"""Of a worker's memory: for its threads' searches, for their shards, and for what cannot be divided."""
LEAST_SHARD, MOST_SHARD, WAVE_BYTES = 16 << 20, 1 << 30, 160 << 20
"""The last is what one part may deal at a time."""
_SHARDS_PER_WORKER = 4


def shards_of(database: ShardedDatabase, plan: Plan) -> tuple[Search, ShardSource]:
    """The top of the search, and its shards."""
    store, census = database.store, database.census
    memory = MemoryBudget(
        int(SEARCH_SHARE * store.memory / store.threads),
        int(MOST_SHARE * store.memory),
        census.labels,
        census.by_item,
        census.versioned,
    )
    shared = store.share(plan)
    if plan.required:
        census = database.total(Census.total, _census_of_root, shared, memory)
    if plan.dense:
        most = memory.comfortable * store.threads if plan.divisible else memory.most
        whole = _gathered(database, plan, plan.relevant(census), census, memory, most)
        ((root, width),) = store.fetch([store.submit(_root_of, shared, memory, whole)])
        if root:
            return _RootSearch(plan, memory, root, width), _WholeShard(store, shared, memory, whole)
    division = Division.of(
        plan,
        census,
        memory,
        lambda grid: database.total(PairSums.total, _pair_sums, shared, memory, store.share(grid)),
    )
    items = division.root.branches[division.first :]
    if len(items):
        rows = int(census.item_rows[items].max())
        least = plan.branch(division.root, division.first).room(
            rows, 1 if plan.takes_patterns else rows, 0, plan.takes_patterns
        )
        memory.check(
            least,
            f"the {rows:,} rows of item {database.labels[items[census.item_rows[items].argmax()]].as_py()!r}",
        )
    return _RootSearch(plan, memory, division.root, len(division.root.branches)), _BranchShards(
        database, division, census
    )


class _RootSearch:
    """All of a search that lies in no shard."""

    def __init__(self, plan: Plan, memory: MemoryBudget, root: Fork, width: int) -> None:
        self.plan, self.memory, self.root, self.width, self.ordering = (
            plan,
            memory,
            root,
            width,
            plan.ordering,
        )

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> WalkResult:
        return WalkResult(nothing_found(self.plan, self.memory), stretch.stop, (), 0)

    def fork(self, path: Prefix) -> Fork | None:
        return self.root


class _Lender:
    """What `ShardSource` have in common."""

    def __init__(self, store: PartStore) -> None:
        self._store = store

    def most_open(self, executor: Executor) -> int:
        return executor.capacity.slots

    def close(self, index: int) -> None:
        """A value goes with its future."""


class _WholeShard(_Lender):
    def __init__(self, store: PartStore, plan: PartFuture, memory: MemoryBudget, rows: PartFuture) -> None:
        super().__init__(store)
        self.starts: list[Prefix] = [(0,)]
        self._arguments = plan, memory, rows

    def open(self, index: int) -> ShardFuture:
        return self._store.submit_local(_whole_search, *self._arguments)


class _BranchShards(_Lender):
    def __init__(self, database: ShardedDatabase, division: Division, census: Census) -> None:
        super().__init__(store := database.store)
        self._database, self._division, self._census = database, division, census
        self._shared = store.share(division)
        wave = min(WAVE_BYTES, SHARD_SHARE * store.memory / store.threads) * len(database.parts)
        even = max(division.sizes.sum() / (_SHARDS_PER_WORKER * store.workers), LEAST_SHARD)
        self._cuts = division.cuts(min(SHARD_SHARE * store.memory / store.threads, MOST_SHARD, even, wave))
        ends = np.append(0, np.cumsum(division.sizes))
        self._waves = runs(np.diff(ends[self._cuts]), wave)
        self.starts: list[Prefix] = [(cut,) for cut in (0,) * division.first + tuple(self._cuts[:-1])] or [
            (0,)
        ]
        self._routed: dict[int, tuple[PartFuture, ...]] = {}

    def open(self, index: int) -> ShardFuture:
        database, division, run = self._database, self._division, index - self._division.first
        if not 0 <= run < len(self._cuts) - 1:
            own, memory = NO_ROWS, division.memory
            if len(division.root.itemset):
                plan = division.plan.branch(division.root, 0)
                own = _gathered(database, plan, division.own_items, self._census, memory, memory.most)
            return self._store.submit_local(_own_search, self._shared, own)
        if run not in self._routed:
            end = self._waves[bisect_right(self._waves, run)]
            routed = [
                self._store.submit_many(
                    end - run, _route, self._shared, tuple(self._cuts[run : end + 1]), part
                )
                for part in database.parts
            ]
            self._routed = dict(enumerate(zip(*routed, strict=True), run))
        return self._store.submit_local(
            _branches_search, self._shared, self._cuts[run], *self._routed.pop(run)
        )


def _gathered(
    database: ShardedDatabase,
    plan: Plan,
    kept: NDArray[np.bool_],
    census: Census,
    memory: MemoryBudget,
    most: int,
) -> PartFuture:
    """The root's rows in one piece. Past `most` bytes of search it is None, unless it cannot be divided."""
    store, rows, merging = database.store, census.possible, plan.takes_patterns
    least = (
        plan.room(rows, 1, 0, True)
        if merging
        else plan.room(rows, rows, int(census.item_rows[kept].sum()), False)
    )
    if least > most and plan.divisible:
        return store.share(None)
    memory.check(least, f"the {rows:,} rows")
    how = store.share(functools.partial(_fitted, plan, memory, most))
    wanted = store.share(kept)
    pieces = [store.submit(_trimmed, how, memory, wanted, plan.required, part) for part in database.parts]
    return fold(store, _joined, pieces, how)


Fit = Callable[[Packed], Packed | None]


def _fitted(plan: Plan, memory: MemoryBudget, most: int, packed: Packed) -> Packed | None:
    if plan.takes_patterns:
        rows = memory.unpack(packed)
        packed = Packed.from_excerpt(merged(rows, memory.labels, packed.rows) or rows)
    room = plan.room(packed.rows, len(packed.lengths), packed.entries, plan.takes_patterns)
    if room > most and plan.divisible:
        return None
    memory.check(room, "the rows")
    return packed


def _trimmed(
    fit: Fit, memory: MemoryBudget, kept: NDArray[np.bool_], required: tuple[int, ...], part: Packed
) -> Packed | None:
    return fit(Packed.from_excerpt(trimmed(memory.unpack(part), kept, required)))


def _joined(fit: Fit, *pieces: Packed | None) -> Packed | None:
    return None if None in pieces else fit(Packed.joined([piece for piece in pieces if piece]))


def _census_of_root(plan: Plan, memory: MemoryBudget, part: Packed) -> Census:
    return Census.of(trimmed(memory.unpack(part), np.ones(memory.labels, bool), plan.required), memory.labels)


def _pair_sums(plan: Plan, memory: MemoryBudget, grid: Grid, part: Packed) -> PairSums:
    return pair_sums(trimmed(memory.unpack(part), grid.slots >= 0, plan.required), grid, plan.pair_rule)


def _route(division: Division, cuts: tuple[int, ...], part: Packed) -> list[BranchRows]:
    return division.route(division.memory.unpack(part), cuts)


def _whole_search(plan: Plan, memory: MemoryBudget, rows: Packed) -> Search:
    return plan.search(memory.unpack(rows))


def _root_of(plan: Plan, memory: MemoryBudget, rows: Packed | None) -> tuple[Fork | None, int]:
    if rows is None:
        return None, 0
    search = _whole_search(plan, memory, rows)
    return search.fork(()), search.width


def _own_search(division: Division, rows: Packed) -> Search:
    return DividedSearch(division, _Own(rows))


def _branches_search(division: Division, first: int, *pieces: BranchRows) -> Search:
    return DividedSearch(division, _RoutedRows(first, pieces))


@dataclass(frozen=True, eq=False)
class _RoutedRows:
    """A hand from each part, for the branches from `first` on."""

    first: int
    pieces: tuple[BranchRows, ...]

    def __call__(self, index: int) -> Packed:
        return Packed.joined([piece.of_branch(index - self.first) for piece in self.pieces])

    def __sizeof__(self) -> int:
        return sum(piece.packed.__sizeof__() for piece in self.pieces)


@dataclass(frozen=True, eq=False)
class _Own:
    rows: Packed

    def __call__(self, index: int) -> Packed:
        return self.rows

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__()
