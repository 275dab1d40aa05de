"""The planner: which stretch of the tree to walk next, for how long, and when its rows may leave.

It knows nothing of threads, Dask or clocks, so it can be tested, and simulated, without them.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from dpfci.engines.protocol import Prefix
from dpfci.scheduling.marks import Mark

MAX_HELD = 512 << 20
"""Bytes of finished rows that may wait for earlier ones; the tasks still running add an eighth or so."""

_BOOKKEEPING = 2048  # Bytes charged for a finished piece, so that empty ones are bounded too.
_NEARNESS = 2  # See `Frontier._startable`.
_HASTE = 8  # With no piece to spare, a task comes back this much sooner, so that its rest can be shared.
_PIECES_PER_SLOT = 5  # Sizes are unknown and uneven: with fewer, slots wait for the few large ones.
_MAX_CUTS = 4  # More at a time would mostly make pieces too small to be worth a task.


class Piece(NamedTuple):
    """A stretch to walk. `widths[d]` is the number of branches of the node `start[:d]`."""

    start: Prefix
    stop: Prefix
    widths: tuple[int, ...]

    def branches(self, depth: int) -> tuple[int, int]:
        """The first branch of the node `start[:depth]` that the piece touches, and the one after its last."""
        if self.stop[:depth] == self.start[:depth]:
            return self.start[depth], self.stop[depth] + (len(self.stop) > depth + 1)
        return self.start[depth], self.widths[depth]

    def split(self, cuts: int) -> list[Piece]:
        """Cut at up to `cuts` evenly spaced branches of the shallowest node that has any to give."""
        for depth in range(len(self.start)):
            path, (first, end) = self.start[:depth], self.branches(depth)
            parts = min(cuts + 1, end - first)
            if parts > 1:
                places = [(*path, first + (end - first) * part // parts) for part in range(1, parts)]
                widths = self.widths[: depth + 1]
                rest = [Piece(start, stop, widths) for start, stop in pairwise([*places, self.stop])]
                return [self._replace(stop=places[0]), *rest]
        return [self]


class Outcome(NamedTuple):
    """What a task did: it walked from `start` up to, and without, `reached`."""

    start: Prefix
    reached: Prefix
    widths: tuple[int, ...]
    """As in `Harvest`: empty if the task finished its piece."""
    work: int
    itemsets: int
    nbytes: int
    """The memory that `rows` takes."""
    rows: Any
    """A `Found`, or a note of where it is stored."""
    marks: tuple[Mark, Mark] | None = None
    """`start` and `reached` as a checkpoint keeps them."""


class Pace(NamedTuple):
    """The range of budgets that suits the cost of starting a task."""

    least: int
    most: int
    least_per_slot: int = 0
    """One scheduler serves all slots, so more of them need longer tasks."""
    growth: float = 1 / 8
    """What a round of tasks may add to the work so far. It bounds the share of idle time at the end."""


class Frontier:
    """Tiles the tree with waiting, running and finished pieces, and releases the finished in order.

    The earliest waiting piece always goes first. What a task did not reach is split only when few
    pieces are left to start. Not thread-safe.
    """

    def __init__(self, width: int, pace: Pace, saved: Iterable[Outcome] = ()) -> None:
        """Plan the search below a root of `width` branches, but for what `saved` covers."""
        self.work = 0
        self.itemsets = 0
        self.held = 0
        self.running: dict[Prefix, Piece] = {}
        self._pace = pace
        self._waiting: list[Piece] = []
        self._finished: list[Outcome] = []
        self._sizes: list[int] = []
        self._released: Prefix = (0,)
        self._end: Prefix = (width,)
        self._bytes_per_work = 0.0
        self._root_is_whole = True

        place: Prefix = (0,)
        widths: tuple[int, ...] = (width,)
        for outcome in sorted(saved, key=_start):
            if place < outcome.start:
                self._waiting.append(Piece(place, outcome.start, widths))
            self._hold(outcome)
            place, widths = outcome.reached, outcome.widths or _without_cuts(outcome.reached, width)
        if place < self._end:
            self._waiting.append(Piece(place, self._end, widths))
        self.saved_work = self.work

    @property
    def complete(self) -> bool:
        return self._released == self._end

    @property
    def releasable(self) -> bool:
        return bool(self._finished) and self._finished[0].start == self._released

    @property
    def unfinished(self) -> list[Piece]:
        return [*self.running.values(), *self._waiting]

    def take(self, slots: int) -> tuple[Piece, int] | None:
        """The next piece and its budget, or None if all `slots` are busy or nothing may start."""
        if len(self.running) >= slots or not (startable := self._startable()):
            return None
        if self._root_is_whole and slots > 1:
            self._root_is_whole = False
            self._waiting[:1] = self._waiting[0].split(2 * slots - 1)
            return self.take(slots)
        piece = self._waiting.pop(0)
        self.running[piece.start] = piece
        return piece, self._budget(slots, spare=startable - 1)

    def finish(self, outcome: Outcome, slots: int) -> None:
        """Accept the outcome of a running piece, and queue what it did not reach."""
        piece = self.running.pop(outcome.start)
        self._hold(outcome)
        density = outcome.nbytes / max(outcome.work, self._pace.least)
        self._bytes_per_work += (density - self._bytes_per_work) / 4
        if outcome.reached < piece.stop:
            self._wait(Piece(outcome.reached, piece.stop, outcome.widths), slots)

    def release(self) -> Outcome | None:
        """The next outcome in the order of the result, if it is there."""
        if not self.releasable:
            return None
        outcome = self._finished.pop(0)
        self.held -= self._sizes.pop(0)
        self._released = outcome.reached
        return outcome

    def _hold(self, outcome: Outcome) -> None:
        index = bisect_left(self._finished, outcome.start, key=_start)
        self._finished.insert(index, outcome)
        self._sizes.insert(index, outcome.nbytes + _BOOKKEEPING)
        self.held += self._sizes[index]
        self.work += outcome.work
        self.itemsets += outcome.itemsets

    def _wait(self, piece: Piece, slots: int) -> None:
        """Queue a piece, and cut it if few are left to start."""
        insort(self._waiting, piece)
        index = bisect_left(self._waiting, piece)
        startable = self._startable()
        lacking = _PIECES_PER_SLOT * slots - len(self.running) - startable
        if slots > 1 and lacking > 0 and index < startable:
            self._waiting[index : index + 1] = piece.split(min(lacking, _MAX_CUTS))

    def _startable(self) -> int:
        """How many of the waiting pieces may start.

        Rows that lie before a piece count against it more, so the fuller the buffer, the nearer
        to the front a piece must be. A slow early subtree is then cut up and shared, instead of the other
        workers running ahead of it. The very first piece may always start.
        """
        room = (MAX_HELD - self.held) // _NEARNESS
        if self.held <= room or not self._waiting:
            return len(self._waiting)
        too_far = bisect_left(list(accumulate(self._sizes)), room)
        horizon = self._finished[too_far].start if room > 0 else self._released
        return max(bisect_left(self._waiting, horizon, key=_start), self._waiting[0].start == self._released)

    def _budget(self, slots: int, spare: int) -> int:
        least = max(self._pace.least, self._pace.least_per_slot * slots)
        budget = min(int(self.work * self._pace.growth / slots), self._pace.most)
        if slots > 1 and len(self.running) + spare < 1.25 * slots:
            budget //= _HASTE
        budget = max(budget, min(least, self._pace.most))
        if self._bytes_per_work:
            task_bytes = max(MAX_HELD // (16 * slots), MAX_HELD // 512)
            budget = min(budget, max(int(task_bytes / self._bytes_per_work), self._pace.least))
        return budget


def _start(piece: Piece | Outcome) -> Prefix:
    return piece.start


def _without_cuts(prefix: Prefix, width: int) -> tuple[int, ...]:
    """Widths for a path on which only the root's is known: they offer no cut further down."""
    return (width, *(branch + 1 for branch in prefix[1:]))
