"""A search as the branches of its root, each searched on its own rows. A large one divides again."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dpfci.database.census import Census
from dpfci.database.excerpt import Excerpt
from dpfci.database.packed import NO_ROWS, Packed
from dpfci.database.trimming import trimmed
from dpfci.engines.dispatch import merged_if_repetitive
from dpfci.engines.protocol import OWN_ROW, Fork, Found, Plan, Prefix, Search, Stretch, WalkResult
from dpfci.errors import RunError
from dpfci.scheduling.task import walk_nothing
from dpfci.shards.pairs import NO_ITEM, BranchRows, Grid, PairSums, pair_sums, route_rows

_WORK_PER_ROW = 40
_MOST_ITEMSETS = 1 << 17
"""A walk goes on to no further branch once it has found this many itemsets."""


@dataclass(frozen=True)
class MemoryBudget:
    """The bytes that a worker gives a search, and the form in which the search needs its rows."""

    comfortable: int
    """The bytes for one thread. A search that needs more is divided, if it can be."""
    most: int
    labels: int
    by_item: bool
    versioned: bool

    def unpack(self, rows: Packed) -> Excerpt:
        return rows.excerpt(self.by_item, self.versioned)

    def check(self, needed: int, what: str) -> None:
        if needed > self.most:
            raise RunError(
                f"{what} take about {needed / 1e6:,.0f} MB and must be searched together, but a worker can "
                f"give them {self.most / 1e6:,.0f} MB: use workers with more memory, or raise `min_support`"
            )


@dataclass(frozen=True, eq=False)
class Division:
    """How rows are routed to the branches of a plan's root."""

    plan: Plan
    root: Fork
    memory: MemoryBudget
    grid: Grid
    live: NDArray[np.bool_]
    """By cell of the grid, whether the items of a pair matter in each other's rows."""
    sizes: NDArray[np.int64]
    """By branch, the most bytes that its packed rows can take. A branch with 0 gets no rows."""
    own_items: NDArray[np.bool_]
    """By code, whether the item bears on the root's own row."""

    @classmethod
    def of(
        cls, plan: Plan, census: Census, memory: MemoryBudget, sums_on: Callable[[Grid], PairSums]
    ) -> Division:
        """Divide a plan. Both `census` and the sums that `sums_on` returns must be of the root's rows."""
        root, grid = plan.root(census), Grid.of(plan.relevant(census))
        sums, items = sums_on(grid), root.branches
        sizes = 10 * census.item_rows[items] + (10 if census.by_item else 2) * sums.reach[items]
        sizes[(items == OWN_ROW) | (census.item_counts[items] > plan.most_records)] = 0
        own = plan.branch(root, 0).relevant(census) if len(root.itemset) else np.zeros(0, bool)
        return cls(plan, root, memory, grid, sums.cells >= plan.pair_rule.least, sizes, own)

    @property
    def first(self) -> int:
        """The first branch that has an item. The one before it, if any, is the root's own row."""
        return int(OWN_ROW in self.root.branches[:1])

    def route(self, rows: Excerpt, cuts: Sequence[int]) -> list[BranchRows]:
        """Return the rows of the branches between each two neighbouring cuts."""
        relevant = trimmed(rows, self.grid.slots >= 0, self.plan.required)
        items = np.where(self.sizes > 0, self.root.branches, NO_ITEM)[cuts[0] : cuts[-1]]
        return route_rows(relevant, self.grid, self.live, items, [cut - cuts[0] for cut in cuts])

    def cuts(self, most: float) -> list[int]:
        """Cut the branches into runs that each take at most `most` bytes, or have only one branch."""
        return [self.first + cut for cut in runs(self.sizes[self.first :], most)]


def runs(sizes: NDArray[np.int64], most: float) -> list[int]:
    """Return where to cut a list so that each run sums to at most `most`, or has only one size."""
    ends, cuts = np.cumsum(sizes), [0]
    while (start := cuts[-1]) < len(sizes):
        cuts.append(max(int(np.searchsorted(ends, ends[start] - sizes[start] + most, "right")), start + 1))
    return cuts


def memory_for(plan: Plan, rows: Excerpt) -> int:
    return plan.memory_bytes(
        len(rows.weights), len(rows.offsets) - 1, len(rows.items), rows.patterns is not None
    )


def search_within(memory: MemoryBudget, plan: Plan, rows: Excerpt) -> Search:
    """Return a search of the rows as they are, or merged, or divided: whichever is the first to fit."""
    room = memory_for(plan, rows)
    if room > memory.comfortable and plan.takes_patterns and rows.patterns is None:
        fewer = merged_if_repetitive(rows, memory.labels)
        if fewer and (memory_for(plan, fewer) <= memory.comfortable or not plan.divisible):
            rows, room = fewer, memory_for(plan, fewer)
    if room <= memory.comfortable or not plan.divisible:
        memory.check(room, "the rows of one item")
        return plan.search(rows)
    # These rows stay for as long as any branch of theirs is searched.
    memory.check(2 * rows.nbytes, "the rows of one itemset")
    division = Division.of(
        plan,
        Census.of(rows, memory.labels),
        replace(memory, most=memory.most - rows.nbytes),
        lambda grid: pair_sums(trimmed(rows, grid.slots >= 0, ()), grid, plan.pair_rule),
    )
    return DividedSearch(division, _Router(division, rows))


class _Router:
    """A source of each branch's rows, which routes rows in memory to one run of branches at a time."""

    def __init__(self, division: Division, rows: Excerpt) -> None:
        self._division, self._rows = division, rows
        self._cuts = division.cuts(division.memory.comfortable / 4)
        self._latest: tuple[int, int, BranchRows] | None = None

    def __call__(self, index: int) -> Packed:
        if index < self._division.first:
            return Packed.from_excerpt(trimmed(self._rows, self._division.own_items, ()))
        if not ((latest := self._latest) and latest[0] <= index < latest[1]):
            run = next(run for run in pairwise(self._cuts) if index < run[1])
            self._latest = latest = (*run, self._division.route(self._rows, run)[0])
        return latest[2].of_branch(index - latest[0])


class _SearchCache:
    """The branches' searches in one process. Each lasts while it is some thread's latest."""

    def __init__(self) -> None:
        self.searches: weakref.WeakValueDictionary[int, Search] = weakref.WeakValueDictionary()
        self.locks: dict[int, threading.Lock] = {}
        self.threads = threading.local()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _SearchCache, ()


class DividedSearch:
    """A `Search` that opens a branch's own search when it gets there, on the rows that `rows_of` gives.

    With an own row at each root, a branch's node is its search's root, and its branches are numbered one
    higher there. Without, the node is that root's only branch:

        here         (b,)    (b, 0)    (b, 4, 2)
        own rows     (0,)    (1,)      (5, 2)
        without      (0,)    (0, 0)    (0, 4, 2)
    """

    def __init__(self, division: Division, rows_of: Callable[[int], Packed]) -> None:
        self.ordering, self.width = division.plan.ordering, len(division.root.branches)
        self._division, self._rows_of, self._cache = division, rows_of, _SearchCache()

    def __sizeof__(self) -> int:
        return self._rows_of.__sizeof__()

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> WalkResult:
        (place, stop), finds, work, itemsets = stretch, list[Found](), 0, 0
        while place < stop and (index := place[0]) < self.width:
            if finds and (work >= budget or cancel[0] or itemsets > _MOST_ITEMSETS):
                return WalkResult(Found.joined(finds), place, (self.width,), work)
            search, opening = self._open(index)
            end = self._inward(stop) if stop[0] == index else (search.width,)
            walked = search.walk(Stretch(self._inward(place), end), max(budget - work, 1), cancel)
            finds.append(walked.found)
            work, itemsets = work + opening + walked.work, itemsets + len(walked.found.offsets) - 1
            if walked.reached < end:
                reached, widths = self._outward(walked.reached), self._outward(walked.widths)
                return WalkResult(Found.joined(finds), (index, *reached), (self.width, *widths), work)
            place = (index + 1,)
        return WalkResult(
            Found.joined(finds) if finds else nothing_found(self._division.plan, self._division.memory),
            stop,
            (),
            work,
        )

    def fork(self, path: Prefix) -> Fork | None:
        if not path:
            return self._division.root
        if not self._division.first <= path[0] < self.width:
            return None
        search = self._open(path[0])[0]
        if len(path) > 1 or not self._division.first:
            return search.fork(self._inward(path))
        fork = search.fork(())
        return fork._replace(branches=fork.branches[1:]) if fork and len(fork.branches) else None

    def _inward(self, prefix: Prefix) -> Prefix:
        return (prefix[1] + 1, *prefix[2:]) if self._division.first and prefix[1:] else (0, *prefix[1:])

    def _outward(self, numbers: tuple[int, ...]) -> tuple[int, ...]:
        return (numbers[0] - 1, *numbers[1:]) if self._division.first else numbers[1:]

    def _open(self, index: int) -> tuple[Search, int]:
        """Return a branch's search, and the work of opening it, which is 0 if it was already open."""
        division, cache, work = self._division, self._cache, 0
        with cache.locks.setdefault(index, threading.Lock()):
            if (search := cache.searches.get(index)) is None:
                cache.threads.latest = None
                empty = index < division.first and not len(division.root.itemset)
                rows = division.memory.unpack(NO_ROWS if empty else self._rows_of(index))
                search = search_within(division.memory, division.plan.branch(division.root, index), rows)
                cache.searches[index], work = search, _WORK_PER_ROW * len(rows.weights)
        cache.threads.latest = search
        return search, work


def nothing_found(plan: Plan, memory: MemoryBudget) -> Found:
    """Return no rows, with the right columns. The first call compiles the search."""
    return walk_nothing(plan.search(memory.unpack(NO_ROWS)))
