"""The task that mines: all threads of a worker walk an order's pieces, and share them out as they go.

So a scheduler sees a task for each worker and not for each core, and a piece that turns out small costs no
round trip. Stretches that adjoin are joined, so that a folder gets few small parts.
"""

from __future__ import annotations

import heapq
import itertools
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from dpfci.engines.protocol import Found, Prefix, WalkResult
from dpfci.scheduling.marks import mark_of
from dpfci.scheduling.pieces import MAX_CUTS, Order, Outcome, Piece, Report
from dpfci.scheduling.task import Job

PART_BYTES = 64 << 20
"""A thread writes a part when it holds so many bytes of rows."""
_JOINED_BYTES = 1 << 20  # Rows that are returned are not worth copying together beyond this.
_STEPS = 4  # In a budget. Between two, a thread can share its piece, or learn that the shift is over.
_HASTE = 8  # While other threads have nothing to do, a step is this much shorter.


def mine_order(job: Job, order: Order) -> Report:
    return (job.team or Team(1)).mine(job, order)


@dataclass
class _Run:
    """Walks that adjoin."""

    start: Prefix
    reached: Prefix
    work: int = 0
    nbytes: int = 0
    finds: list[Found] = field(default_factory=list)

    def extend(self, later: _Run) -> _Run:
        self.reached, self.work, self.nbytes = (
            later.reached,
            self.work + later.work,
            self.nbytes + later.nbytes,
        )
        self.finds += later.finds
        return self


@dataclass(eq=False)
class _Shift:
    """The state of one task. It is over when a chain of walks, each after the last, has spent the budget."""

    job: Job
    order: Order
    outcomes: list[Outcome] = field(default_factory=list)
    left: list[Piece] = field(default_factory=list)
    pending: int = 0
    """Its pieces that are queued, or in a thread's hands."""
    nbytes: int = 0
    is_over: bool = False
    done: Future[None] = field(default_factory=Future)
    failure: BaseException | None = None
    by_start: dict[Prefix, _Run] = field(default_factory=dict)
    by_end: dict[Prefix, _Run] = field(default_factory=dict)

    @property
    def plenty(self) -> int:
        return PART_BYTES if self.job.part_writer else _JOINED_BYTES

    def merged(self, run: _Run) -> _Run:
        if before := self.by_end.pop(run.start, None):
            run = self.by_start.pop(before.start).extend(run)
        if after := self.by_start.pop(run.reached, None):
            run.extend(self.by_end.pop(after.reached))
        return run

    def hand_in(self, run: _Run) -> None:
        job, itemsets = self.job, sum(len(found.offsets) - 1 for found in run.finds)
        rows = job.part_writer(*run.finds, start=run.start) if job.part_writer else Found.joined(run.finds)
        outcome = Outcome(
            run.start, run.reached, run.work, itemsets, 0 if job.part_writer else run.nbytes, rows
        )
        if job.marking:
            end = mark_of(job.search, run.reached)  # First, while the walk's last nodes may still be open.
            outcome = outcome._replace(marks=(mark_of(job.search, run.start), end))
        self.outcomes.append(outcome)


class _Queued(NamedTuple):
    piece: Piece
    serial: int
    budget: int
    shift: _Shift


class Team:
    """The threads of one worker. Each takes the earliest piece of whichever tasks the worker has."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="dpfci") if threads > 1 else None
        self._lock = threading.Lock()  # Guards the team and its shifts.
        self._queue: list[_Queued] = []
        self._serial = itertools.count()
        self._working = 0

    def mine(self, job: Job, order: Order) -> Report:
        shift = _Shift(job, order)
        with self._lock:
            self._offer(shift, order.pieces, order.budget)
        if not self._pool:
            self._work()
        shift.done.result()
        if shift.failure:
            raise shift.failure
        return Report(shift.outcomes, sorted(shift.left))

    def _offer(self, shift: _Shift, pieces: list[Piece], budget: int) -> None:
        shift.pending += len(pieces)
        for piece in pieces:
            heapq.heappush(self._queue, _Queued(piece, next(self._serial), budget, shift))
            if self._pool and self._working < self._threads:
                self._working += 1
                self._pool.submit(self._work)

    def _work(self) -> None:
        spent: dict[_Shift, int] = {}  # By this thread.
        while queued := self._next():
            piece, _, budget, shift = queued
            try:
                budget = min(budget, shift.order.budget - spent.get(shift, 0))
                spent = {shift: shift.order.budget - self._walk(shift, piece, budget)}
            except BaseException as error:
                self._fail(shift, error)
            self._leave(shift)

    def _next(self) -> _Queued | None:
        with self._lock:
            if self._queue:
                return heapq.heappop(self._queue)
            self._working -= 1
            return None

    def _walk(self, shift: _Shift, piece: Piece, budget: int) -> int:
        """Walk until the piece or the shift ends, and return what is left of the budget."""
        run, rest = _Run(piece.start, piece.start), [piece]
        while rest:
            walk_result = shift.job.walk(rest[0], min(budget, self._step(shift.order.budget)))
            budget -= walk_result.work
            run.extend(
                _Run(
                    run.reached,
                    walk_result.reached,
                    walk_result.work,
                    walk_result.found.nbytes,
                    [walk_result.found],
                )
            )
            with self._lock:
                if not (rest := self._go_on(shift, rest[0], walk_result, budget)):
                    run = shift.merged(run)
                    if run.nbytes < shift.plenty:
                        shift.by_start[run.start] = shift.by_end[run.reached] = run
                        break
            if run.nbytes >= shift.plenty:
                shift.hand_in(run)
                run = _Run(run.reached, run.reached)
        return budget

    def _step(self, budget: int) -> int:
        steps = _STEPS * (_HASTE if self._working < self._threads else 1) if self._pool else 1
        return max(budget // steps, 1)

    def _go_on(self, shift: _Shift, piece: Piece, walk_result: WalkResult, budget: int) -> list[Piece]:
        """What this thread walks next of its piece, if anything. It offers the others what they lack."""
        shift.nbytes += 0 if shift.job.part_writer else walk_result.found.nbytes
        if budget <= 0 or shift.nbytes >= shift.order.most_bytes:
            self._end(shift)
        if walk_result.reached >= piece.stop:
            return []
        rest = Piece(walk_result.reached, piece.stop, walk_result.widths)
        if shift.is_over:
            shift.left.append(rest)
            return []
        lacking = self._threads - self._working + self._threads // 4 - len(self._queue) if self._pool else 0
        kept, *offered = rest.split(min(lacking, MAX_CUTS)) if lacking > 0 else [rest]
        self._offer(shift, offered, budget)
        return [kept]

    def _end(self, shift: _Shift) -> None:
        if not shift.is_over:
            shift.is_over = True
            shift.left += (unstarted := [each.piece for each in self._queue if each.shift is shift])
            shift.pending -= len(unstarted)
            self._queue = sorted(each for each in self._queue if each.shift is not shift)

    def _fail(self, shift: _Shift, error: BaseException) -> None:
        with self._lock:
            shift.failure = shift.failure or error
            self._end(shift)

    def _leave(self, shift: _Shift) -> None:
        """Put down a piece. If no more are to be walked, first help to hand in the runs."""
        while True:
            with self._lock:
                if shift.failure or not shift.by_start or not (shift.is_over or shift.pending == 1):
                    shift.pending -= 1
                    if not shift.pending:
                        shift.done.set_result(None)
                    return
                run = shift.by_end.pop(shift.by_start.popitem()[1].reached)
            try:
                shift.hand_in(run)
            except BaseException as error:
                self._fail(shift, error)
