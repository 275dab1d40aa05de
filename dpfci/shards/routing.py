"""The tasks that turn the parts of a database into the shards of a search.

Dense or small data is trimmed into one shard. Otherwise a pass over the pairs comes first, and each part
then routes its rows to the shards: runs of the root's branches. It does so for a *wave* of shards at a time,
so that a task's output is bounded, and so that the rows of later waves take no room meanwhile.
"""

from __future__ import annotations

import itertools
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpfci.database.census import Census
from dpfci.database.excerpt import Excerpt
from dpfci.database.packed import NO_ROWS, Packed
from dpfci.database.trimming import merged, trimmed
from dpfci.engines.protocol import Fork, Plan, Prefix, Search, Stretch, WalkResult
from dpfci.scheduling.open_shards import InOtherShard, ShardSource
from dpfci.scheduling.task import Executor, ShardFuture
from dpfci.shards.database import ShardedDatabase
from dpfci.shards.division import DividedSearch, Division, MemoryBudget, nothing_found, runs
from dpfci.shards.pairs import BranchRows, Grid, PairSums, pair_sums
from dpfci.storage.exchange import exchange
from dpfci.storage.part_store import PartFuture, PartStore, fold

SEARCH_SHARE, SHARD_SHARE, MOST_SHARE = 1 / 5, 1 / 6, 3 / 4
"""The shares of a worker's memory for its searches, for their shards, and for what cannot be divided."""
LEAST_SHARD, MOST_SHARD, WAVE_BYTES = 16 << 20, 1 << 30, 160 << 20
"""The limits on a shard's bytes, and the most bytes that one part may route at a time."""
_SHARDS_PER_WORKER, _ENTRY_BYTES = 4, 10


def shards_of(database: ShardedDatabase, plan: Plan) -> tuple[Search, ShardSource]:
    """Return the search that knows only the root, and the source of its shards."""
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
    # Each branch's own search takes a while to set up, so sparse rows that fit in one shard stay whole too.
    relevant = plan.relevant(census)
    size = _ENTRY_BYTES * (census.rows + census.item_rows[relevant].sum())
    if plan.dense or size <= min(SHARD_SHARE * store.memory, MOST_SHARD):
        most = memory.comfortable * store.threads if plan.divisible else memory.most
        gatherer = _Gatherer(plan, memory, relevant, most, plan.dense and plan.takes_patterns)
        whole = gatherer.submit(database, census)
        ((root, width),) = store.fetch([store.submit(_root_of, shared, memory, whole)])
        if root:
            return _RootSearch(plan, memory, root, width), _WholeShard(store, shared, memory, whole)
    division = Division.of(
        plan,
        census,
        memory,
        lambda grid: database.total(PairSums.total, _pair_sums, shared, memory, store.share(grid)),
    )
    items = division.root.branches[division.sizes > 0]
    if len(items):
        rows = int(census.item_rows[items].max())
        least = plan.branch(division.root, division.first).memory_bytes(
            rows, 1 if plan.takes_patterns else rows, 0, plan.takes_patterns
        )
        label = database.labels[items[census.item_rows[items].argmax()]].as_py()
        memory.check(least, f"the {rows:,} rows of item {label!r}")
    top = _RootSearch(plan, memory, division.root, len(division.root.branches))
    return top, _BranchShards(database, division, census)


class _RootSearch:
    """A `Search` that knows only the root, which is the one node that lies in no shard."""

    def __init__(self, plan: Plan, memory: MemoryBudget, root: Fork, width: int) -> None:
        self.plan, self.memory, self.root = plan, memory, root
        self.width, self.ordering = width, plan.ordering

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> WalkResult:
        return WalkResult(nothing_found(self.plan, self.memory), stretch.stop, (), 0)

    def fork(self, path: Prefix) -> Fork | None:
        if path:
            raise InOtherShard(path)
        return self.root


class _WholeShard:
    """A `ShardSource` whose only shard holds all the rows."""

    def __init__(self, store: PartStore, plan: PartFuture, memory: MemoryBudget, rows: PartFuture) -> None:
        self.starts: list[Prefix] = [(0,)]
        self._store, self._arguments = store, (plan, memory, rows)

    def most_open(self, executor: Executor) -> int:
        return 1

    def open(self, index: int) -> ShardFuture:
        return self._store.submit_local(_whole_search, *self._arguments)


class _BranchShards:
    """A `ShardSource` with a shard for each run of the root's branches, and one for the root's own row."""

    def __init__(self, database: ShardedDatabase, division: Division, census: Census) -> None:
        self._store = store = database.store
        self._database, self._division, self._census = database, division, census
        self._shared = store.share(division)
        wave = min(WAVE_BYTES, SHARD_SHARE * store.memory / store.threads) * len(database.parts)
        even = max(division.sizes.sum() / (_SHARDS_PER_WORKER * store.workers), LEAST_SHARD)
        self._cuts = division.cuts(min(SHARD_SHARE * store.memory / store.threads, MOST_SHARD, even, wave))
        ends = np.append(0, np.cumsum(division.sizes))
        self._waves = runs(np.diff(ends[self._cuts]), wave)
        firsts = [0, *self._cuts[:-1]] if division.first else self._cuts[:-1]
        self.starts: list[Prefix] = [(branch,) for branch in firsts or [0]]
        self._routed: dict[int, list[PartFuture]] = {}

    def most_open(self, executor: Executor) -> int:
        return executor.capacity.slots

    def open(self, index: int) -> ShardFuture:
        database, division, run = self._database, self._division, index - self._division.first
        if not 0 <= run < len(self._cuts) - 1:
            own, memory = NO_ROWS, division.memory
            if len(division.root.itemset) and self._census.possible <= division.plan.most_records:
                plan = division.plan.branch(division.root, 0)
                gatherer = _Gatherer(plan, memory, division.own_items, memory.most, plan.takes_patterns)
                own = gatherer.submit(database, self._census)
            return self._store.submit_local(_own_search, self._shared, own)
        if run not in self._routed:
            end = self._waves[bisect_right(self._waves, run)]
            wave, cuts = range(run, end), self._store.share(self._cuts)
            routed = exchange(
                self._store, database.parts, wave, _route, BranchRows.joined, self._shared, cuts
            )
            self._routed = dict(zip(wave, routed, strict=True))
        return self._store.submit_local(
            _branches_search, self._shared, self._cuts[run], *self._routed.pop(run)
        )


@dataclass(frozen=True, eq=False)
class _Gatherer:
    """Collects the rows of a plan's root in one piece, with only the `kept` items.

    The piece is None if its search would need more than `most` bytes, and the plan can be divided instead.
    """

    plan: Plan
    memory: MemoryBudget
    kept: NDArray[np.bool_]
    most: int
    merges: bool
    """Equal rows are merged into patterns."""

    def submit(self, database: ShardedDatabase, census: Census) -> PartFuture:
        """Start the tasks that make the piece, unless the census already shows that it is too large."""
        store, rows = database.store, census.possible
        lists, entries = (1, 0) if self.merges else (rows, int(census.item_rows[self.kept].sum()))
        if not self._fits(rows, lists, entries, f"the {rows:,} rows"):
            return store.share(None)
        shared = store.share(self)
        pieces = [store.submit(_Gatherer.trim, shared, part) for part in database.parts]
        return fold(store, _Gatherer.join, pieces, shared)

    def trim(self, part: Packed) -> Packed | None:
        rows = trimmed(self.memory.unpack(part), self.kept, self.plan.required)
        return self._checked(self._merged(rows) if self.merges else Packed.from_excerpt(rows))

    def join(self, *pieces: Packed | None) -> Packed | None:
        if None in pieces:
            return None
        rows = Packed.joined([piece for piece in pieces if piece])
        return self._checked(self._merged(self.memory.unpack(rows)) if self.merges else rows)

    def _merged(self, rows: Excerpt) -> Packed:
        return Packed.from_excerpt(merged(rows, self.memory.labels, len(rows.weights)) or rows)

    def _checked(self, rows: Packed) -> Packed | None:
        return rows if self._fits(rows.rows, len(rows.lengths), rows.entries, "the rows") else None

    def _fits(self, rows: int, lists: int, entries: int, what: str) -> bool:
        """Tell whether so many rows are to be searched together. Raise if they must be, and cannot."""
        room = self.plan.memory_bytes(rows, lists, entries, self.merges)
        if room > self.most and self.plan.divisible:
            return False
        self.memory.check(room, what)
        return True


def _census_of_root(plan: Plan, memory: MemoryBudget, part: Packed) -> Census:
    return Census.of(trimmed(memory.unpack(part), np.ones(memory.labels, bool), plan.required), memory.labels)


def _pair_sums(plan: Plan, memory: MemoryBudget, grid: Grid, part: Packed) -> PairSums:
    return pair_sums(trimmed(memory.unpack(part), grid.slots >= 0, plan.required), grid, plan.pair_rule)


def _route(
    division: Division, firsts: list[int], shards: tuple[int, ...], rows: Packed | BranchRows
) -> list[BranchRows]:
    """Return the rows for each run of shards between two numbers. `firsts` has each shard's first branch."""
    cuts = [firsts[shard] for shard in shards]
    if isinstance(rows, Packed):
        return division.route(division.memory.unpack(rows), cuts)
    return [rows.between(start - cuts[0], stop - cuts[0]) for start, stop in itertools.pairwise(cuts)]


def _whole_search(plan: Plan, memory: MemoryBudget, rows: Packed) -> Search:
    return plan.search(memory.unpack(rows))


def _root_of(plan: Plan, memory: MemoryBudget, rows: Packed | None) -> tuple[Fork | None, int]:
    if rows is None:
        return None, 0
    search = _whole_search(plan, memory, rows)
    return search.fork(()), search.width


def _own_search(division: Division, rows: Packed) -> Search:
    return _branches_search(division, 0, BranchRows.single(rows))


def _branches_search(division: Division, first: int, *pieces: BranchRows) -> Search:
    return DividedSearch(division, _RoutedRows(first, pieces))


@dataclass(frozen=True, eq=False)
class _RoutedRows:
    """The rows that each part routed to one shard, whose branches start at `first`."""

    first: int
    pieces: tuple[BranchRows, ...]

    def __call__(self, index: int) -> Packed:
        return Packed.joined([piece.of_branch(index - self.first) for piece in self.pieces])

    def __sizeof__(self) -> int:
        return sum(piece.packed.__sizeof__() for piece in self.pieces)
