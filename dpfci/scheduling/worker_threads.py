"""The task that mines: all threads of a worker walk its pieces, and share them out as they go.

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
from dpfci.scheduling.pieces import MAX_CUTS, Outcome, Piece, Task, TaskResult
from dpfci.scheduling.task import Job

PART_BYTES = 64 << 20
"""A thread writes a part when it holds so many bytes of rows."""
_JOINED_BYTES = 1 << 20  # Rows that are returned are not worth copying together beyond this.
_STEPS = 4  # Walks to a budget. Between two, a thread can share its piece, or see that the task is over.
_IDLE_DIVISOR = 8  # While other threads have nothing to do, a step is this much shorter.


def run_task(job: Job, task: Task) -> TaskResult:
    return (job.threads or WorkerThreads(1)).run(job, task)


@dataclass
class _Segment:
    """Consecutive walks, whose rows are returned or written together."""

    start: Prefix
    reached: Prefix
    work: int = 0
    nbytes: int = 0
    finds: list[Found] = field(default_factory=list)

    def extend(self, later: _Segment) -> _Segment:
        self.reached = later.reached
        self.work += later.work
        self.nbytes += later.nbytes
        self.finds += later.finds
        return self


@dataclass(eq=False)
class _TaskState:
    """The state of one task. It is over when a chain of walks, each after the last, has spent the budget."""

    job: Job
    task: Task
    outcomes: list[Outcome] = field(default_factory=list)
    left: list[Piece] = field(default_factory=list)
    pending: int = 0
    """The number of its pieces that are queued or being walked."""
    nbytes: int = 0
    is_over: bool = False
    done: Future[None] = field(default_factory=Future)
    failure: BaseException | None = None
    by_start: dict[Prefix, _Segment] = field(default_factory=dict)
    by_end: dict[Prefix, _Segment] = field(default_factory=dict)

    @property
    def flush_bytes(self) -> int:
        return PART_BYTES if self.job.part_writer else _JOINED_BYTES

    def merged(self, segment: _Segment) -> _Segment:
        """Join a segment to the waiting segments on either side of it."""
        if before := self.by_end.pop(segment.start, None):
            segment = self.by_start.pop(before.start).extend(segment)
        if after := self.by_start.pop(segment.reached, None):
            segment.extend(self.by_end.pop(after.reached))
        return segment

    def emit(self, segment: _Segment) -> None:
        """Turn a segment into an outcome, and write its rows as a part if the output is a folder."""
        job, start, finds = self.job, segment.start, segment.finds
        itemsets = sum(len(found.offsets) - 1 for found in finds)
        rows = job.part_writer(*finds, start=start) if job.part_writer else Found.joined(finds)
        nbytes = 0 if job.part_writer else segment.nbytes
        outcome = Outcome(start, segment.reached, segment.work, itemsets, nbytes, rows)
        if job.marking:
            end = mark_of(job.search, segment.reached)  # First, while the last nodes may still be open.
            outcome = outcome._replace(marks=(mark_of(job.search, start), end))
        self.outcomes.append(outcome)


class _Queued(NamedTuple):
    piece: Piece
    serial: int
    budget: int
    state: _TaskState


class WorkerThreads:
    """The threads of one worker. Each takes the earliest piece of whichever tasks the worker has."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="dpfci") if threads > 1 else None
        self._lock = threading.Lock()  # Guards the queue, and the state of every task.
        self._queue: list[_Queued] = []
        self._serial = itertools.count()
        self._working = 0

    def run(self, job: Job, task: Task) -> TaskResult:
        state = _TaskState(job, task)
        with self._lock:
            self._enqueue(state, task.pieces, task.budget)
        if not self._pool:
            self._work()
        state.done.result()
        if state.failure:
            raise state.failure
        return TaskResult(state.outcomes, sorted(state.left))

    def _enqueue(self, state: _TaskState, pieces: list[Piece], budget: int) -> None:
        state.pending += len(pieces)
        for piece in pieces:
            heapq.heappush(self._queue, _Queued(piece, next(self._serial), budget, state))
            if self._pool and self._working < self._threads:
                self._working += 1
                self._pool.submit(self._work)

    def _work(self) -> None:
        spent: dict[_TaskState, int] = {}  # By this thread.
        while queued := self._next():
            piece, _, budget, state = queued
            try:
                budget = min(budget, state.task.budget - spent.get(state, 0))
                spent = {state: state.task.budget - self._walk(state, piece, budget)}
            except BaseException as error:
                self._fail(state, error)
            self._finish_piece(state)

    def _next(self) -> _Queued | None:
        with self._lock:
            if self._queue:
                return heapq.heappop(self._queue)
            self._working -= 1
            return None

    def _walk(self, state: _TaskState, piece: Piece, budget: int) -> int:
        """Walk until the piece or the task ends, and return what is left of the budget."""
        segment, rest = _Segment(piece.start, piece.start), [piece]
        while rest:
            walked = state.job.walk(rest[0], min(budget, self._step(state.task.budget)))
            budget -= walked.work
            segment.extend(
                _Segment(segment.reached, walked.reached, walked.work, walked.found.nbytes, [walked.found])
            )
            with self._lock:
                if not (rest := self._next_piece(state, rest[0], walked, budget)):
                    segment = state.merged(segment)
                    if segment.nbytes < state.flush_bytes:
                        state.by_start[segment.start] = state.by_end[segment.reached] = segment
                        break
            if segment.nbytes >= state.flush_bytes:
                state.emit(segment)
                segment = _Segment(segment.reached, segment.reached)
        return budget

    def _step(self, budget: int) -> int:
        steps = _STEPS * (_IDLE_DIVISOR if self._working < self._threads else 1) if self._pool else 1
        return max(budget // steps, 1)

    def _next_piece(self, state: _TaskState, piece: Piece, walked: WalkResult, budget: int) -> list[Piece]:
        """Return what this thread walks next of its piece, if anything. Queue some of it for idle threads."""
        state.nbytes += 0 if state.job.part_writer else walked.found.nbytes
        if budget <= 0 or state.nbytes >= state.task.most_bytes:
            self._end(state)
        if walked.reached >= piece.stop:
            return []
        rest = Piece(walked.reached, piece.stop, walked.widths)
        if state.is_over:
            state.left.append(rest)
            return []
        lacking = self._threads - self._working + self._threads // 4 - len(self._queue) if self._pool else 0
        kept, *shared = rest.split(min(lacking, MAX_CUTS)) if lacking > 0 else [rest]
        self._enqueue(state, shared, budget)
        return [kept]

    def _end(self, state: _TaskState) -> None:
        if not state.is_over:
            state.is_over = True
            state.left += (unstarted := [each.piece for each in self._queue if each.state is state])
            state.pending -= len(unstarted)
            self._queue = sorted(each for each in self._queue if each.state is not state)

    def _fail(self, state: _TaskState, error: BaseException) -> None:
        with self._lock:
            state.failure = state.failure or error
            self._end(state)

    def _finish_piece(self, state: _TaskState) -> None:
        """Count a piece as done. If no more are to be walked, first help to emit the waiting segments."""
        while True:
            with self._lock:
                if state.failure or not state.by_start or not (state.is_over or state.pending == 1):
                    state.pending -= 1
                    if not state.pending:
                        state.done.set_result(None)
                    return
                segment = state.by_end.pop(state.by_start.popitem()[1].reached)
            try:
                state.emit(segment)
            except BaseException as error:
                self._fail(state, error)
