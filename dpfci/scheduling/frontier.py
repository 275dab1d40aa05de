"""The planner: which stretch of the tree to walk next, for how long, and when its rows may leave.

It knows nothing of threads, Dask or clocks, so it can be tested, and simulated, without them.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from dpfci.engines.protocol import Prefix
from dpfci.results.headroom import available
from dpfci.scheduling.pieces import MAX_CUTS, Outcome, Piece, Size, Task, TaskResult

MAX_BUFFERED = 512 << 20
"""The bytes of finished rows that may wait for earlier ones. Running tasks add an eighth or so."""
_BASE_CORES = 64  # More cores than this work further ahead, so they get a larger buffer if memory allows.
_MOST_GROWTH = 8  # The buffer grows to at most this multiple of MAX_BUFFERED.

_OVERHEAD_BYTES = 512  # Bytes charged for a finished piece, so that empty ones are bounded too.
_EARLIER_ROW_WEIGHT = 2  # See `Frontier._startable`.
_SCARCE_DIVISOR = 8  # With no piece to spare, a budget is divided by this, so the rest is shared sooner.
_PIECES_PER_SLOT = 5  # Sizes are unknown and uneven: with fewer, slots wait for the few large ones.
_SCARCE_SHARE = 0.75  # Pieces are scarce if they would fill less than this share of the slots.
_PIECES_PER_THREAD = 2  # A task gets fewer pieces than this for each of its threads.
_LEAST_ROUNDS = 16  # A task longer than `BudgetRange.most` adds at most 1/16 to the run's time.


class BudgetRange(NamedTuple):
    """The range of budgets that suits the cost of starting a task."""

    least: int
    most: int
    least_per_slot: int = 0
    """One scheduler serves all slots, so more of them need longer tasks."""
    growth: float = 1 / 8
    """The share that a round of tasks may add to the work so far. It bounds the idle time at the end."""
    most_per_core: int = 0
    """One coordinator serves all cores, so tasks of a long run on many cores may go beyond `most`."""


class Capacity(NamedTuple):
    """How much an executor can work on at once."""

    slots: int
    """The number of tasks to keep in flight."""
    threads: int = 1
    """The number of threads that work on one task."""
    cores: int = 0


Choose = Callable[[list[int]], int | None]
"""A function that picks which of some shards a free slot is to work in, if any."""


class Frontier:
    """A tiling of the tree with waiting, running and finished pieces, which releases the finished in order.

    The earliest waiting pieces of a shard always go first. What a task did not reach is split only when few
    pieces are left to start. Not thread-safe.
    """

    def __init__(
        self,
        width: int,
        budgets: BudgetRange,
        saved: Iterable[Outcome] = (),
        starts: Sequence[Prefix] = ((0,),),
    ) -> None:
        """Plan the search below a root of `width` branches, except for what `saved` covers.

        No piece crosses one of `starts`, which are those of the shards.
        """
        self.work = self.itemsets = self.buffered = 0
        self.done = [Size(0, 0)] * len(starts)
        """The work done and the itemsets found in each shard."""
        self._budgets = budgets
        self._bounds = [*starts, (width,)]
        self._waiting: list[Piece] = []
        self._running: dict[Prefix, Task] = {}
        self._running_pieces = [0] * len(starts)  # By shard.
        self._finished: list[Outcome] = []
        self._sizes: list[int] = []
        self._released: Prefix = (0,)
        self._bytes_per_work, self._work_when_scarce = 0.0, 0
        self._buffer_limit, self._cores = MAX_BUFFERED, _BASE_CORES

        place: Prefix = (0,)
        for outcome in sorted(saved, key=_start):
            self._plan(place, outcome.start)
            self._buffer(outcome)
            place = outcome.reached
        self._plan(place, (width,))
        self.saved_work = self.work
        self.unfinished_shards = sorted({self._shard_of(piece.start) for piece in self._waiting})
        self._unsplit = set(self.unfinished_shards)

    @property
    def complete(self) -> bool:
        return self._released == self._bounds[-1]

    @property
    def releasable(self) -> bool:
        return bool(self._finished) and self._finished[0].start == self._released

    def unfinished(self, shard: int) -> list[Piece]:
        running = [piece for task in self._running.values() if task.shard == shard for piece in task.pieces]
        return running + self._waiting[slice(*self._span(shard, len(self._waiting)))]

    def take(self, capacity: Capacity, ready: Sequence[int] = (0,), choose: Choose = min) -> Task | None:
        """Return the next task in a `ready` shard, or None if all slots are busy or nothing may start."""
        if len(self._running) >= capacity.slots:
            return None
        if capacity.cores > self._cores:
            self._cores = capacity.cores
            wanted = MAX_BUFFERED * min(capacity.cores / _BASE_CORES, _MOST_GROWTH)
            self._buffer_limit = max(min(int(wanted), (available() + self.buffered) // 3), MAX_BUFFERED)
        startable = self._startable()
        spans = {shard: span for shard in ready if (span := self._span(shard, startable))[0] < span[1]}
        if not spans or (shard := choose(list(spans))) is None:
            return None
        (first, end), slots = spans[shard], _share(capacity, len(ready))
        if shard in self._unsplit and slots > 1:
            self._unsplit.remove(shard)
            self._waiting[first : first + 1] = self._waiting[first].split(2 * slots - 1)
            return self.take(capacity, ready, choose)
        supply = end - first + self._running_pieces[shard]
        count = min(max(supply // slots, 1), _PIECES_PER_THREAD * capacity.threads - 1, end - first)
        pieces, self._waiting[first : first + count] = self._waiting[first : first + count], []
        self._running_pieces[shard] += count
        spare = (end - first - count) * len(ready) / count  # In tasks like this one.
        scarce = slots > 1 and (
            supply < 1.25 * slots or len(self._running) + 1 + spare < _SCARCE_SHARE * capacity.slots
        )
        if scarce:
            self._work_when_scarce = self.work
        task = self._running[pieces[0].start] = Task(pieces, *self._limits(capacity, scarce), shard)
        return task

    def finish(self, task: Task, result: TaskResult, capacity: Capacity, ready: int = 1) -> None:
        """Accept what a task did, and queue what it left. `ready` is the number of shards being worked in."""
        del self._running[task.pieces[0].start]
        self._running_pieces[task.shard] -= len(task.pieces)
        work, buffered = self.work, self.buffered
        for outcome in result.outcomes:
            self._buffer(outcome._replace(marks=None))
        density = (self.buffered - buffered) / max(self.work - work, self._budgets.least)
        self._bytes_per_work += (density - self._bytes_per_work) / 4
        for piece in result.left:
            insort(self._waiting, piece)
        if (slots := _share(capacity, ready)) > 1:
            self._cut(result.left, task.shard, max(_PIECES_PER_SLOT, capacity.threads) * slots)
        first, end = self._span(task.shard, len(self._waiting))
        if first == end and not self._running_pieces[task.shard]:
            self.unfinished_shards.remove(task.shard)

    def release(self) -> Outcome | None:
        """Remove and return the next outcome in the order of the result, or None if it is not finished."""
        if not self.releasable:
            return None
        outcome = self._finished.pop(0)
        self.buffered -= self._sizes.pop(0)
        self._released = outcome.reached
        return outcome

    def _plan(self, start: Prefix, stop: Prefix) -> None:
        """Queue a stretch. Only the root's width is known, so its pieces offer no cut further down."""
        cuts = self._bounds[bisect_right(self._bounds, start) : bisect_left(self._bounds, stop)]
        for first, end in pairwise([start, *cuts, stop]):
            if first < end:
                widths = (*self._bounds[-1], *(branch + 1 for branch in first[1:]))
                self._waiting.append(Piece(first, end, widths))

    def _shard_of(self, place: Prefix) -> int:
        return bisect_right(self._bounds, place) - 1

    def _span(self, shard: int, among: int) -> tuple[int, int]:
        """Return the range of a shard's pieces within the first `among` waiting pieces."""
        first, end = (
            bisect_left(self._waiting, at, hi=among, key=_start) for at in self._bounds[shard : shard + 2]
        )
        return first, end

    def _buffer(self, outcome: Outcome) -> None:
        index = bisect_left(self._finished, outcome.start, key=_start)
        self._finished.insert(index, outcome)
        self._sizes.insert(index, outcome.nbytes + _OVERHEAD_BYTES)
        self.buffered += self._sizes[index]
        self.work += outcome.work
        self.itemsets += outcome.itemsets
        work, itemsets = self.done[shard := self._shard_of(outcome.start)]
        self.done[shard] = Size(work + outcome.work, itemsets + outcome.itemsets)

    def _cut(self, pieces: list[Piece], shard: int, wanted: int) -> None:
        """Cut some waiting pieces, while their shard has fewer than `wanted` that run or may start."""
        first, end = self._span(shard, self._startable())
        for piece in pieces:
            lacking = wanted - self._running_pieces[shard] - (end - first)
            index = bisect_left(self._waiting, piece)
            if lacking > 0 and index < end:
                self._waiting[index : index + 1] = parts = piece.split(min(lacking, MAX_CUTS))
                end += len(parts) - 1

    def _startable(self) -> int:
        """Return how many of the waiting pieces may start.

        Rows that lie before a piece count against it more, so the fuller the buffer, the nearer
        to the front a piece must be. A slow early subtree is then cut up and shared, instead of the other
        workers running ahead of it. The very first piece may always start.
        """
        room = (self._buffer_limit - self.buffered) // _EARLIER_ROW_WEIGHT
        if self.buffered <= room or not self._waiting:
            return len(self._waiting)
        too_far = bisect_left(list(accumulate(self._sizes)), room)
        horizon = self._finished[too_far].start if room > 0 else self._released
        return max(bisect_left(self._waiting, horizon, key=_start), self._waiting[0].start == self._released)

    def _limits(self, capacity: Capacity, scarce: bool) -> tuple[int, int]:
        """Return a task's budget, and the most bytes of rows that it may return."""
        budgets, (slots, threads, cores) = self._budgets, capacity
        # Near the end, pieces are scarce again and again. A long task would then leave the others idle.
        steady = self.work - self._work_when_scarce
        long_run = min(budgets.most_per_core * cores, steady // (_LEAST_ROUNDS * max(cores, 1)))
        budget = min(int(self.work * budgets.growth / (slots * threads)), max(budgets.most, long_run))
        budget = max(budget, budgets.least_per_slot * slots)
        budget = max(budget // (_SCARCE_DIVISOR if scarce else 1), budgets.least)
        most_bytes = max(self._buffer_limit * min(threads, 4) // (16 * slots), MAX_BUFFERED // 512)
        if self._bytes_per_work:
            budget = min(budget, max(int(most_bytes / threads / self._bytes_per_work), budgets.least))
        return budget, 2 * most_bytes


def _start(piece: Piece | Outcome) -> Prefix:
    return piece.start


def _share(capacity: Capacity, shards: int) -> int:
    """Return the number of slots that each of so many shards should be able to keep busy."""
    return max(capacity.slots // max(shards, 1), min(capacity.slots, 2))
