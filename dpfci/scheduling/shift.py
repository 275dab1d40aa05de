"""The task that mines: all threads of a worker walk an order's pieces, and share them out as they go.

So a scheduler sees a task for each worker and not for each core, and a piece that turns out small costs no
round trip. Stretches that adjoin are joined, so that a folder gets few small parts.
"""

from __future__ import annotations

import heapq
import threading
from concurrent.futures import wait
from dataclasses import dataclass, field

from dpfci.engines.protocol import Found, Harvest, Prefix
from dpfci.scheduling.marks import mark_of
from dpfci.scheduling.pieces import MAX_CUTS, Order, Outcome, Piece, Report
from dpfci.scheduling.task import Job

PART_BYTES = 64 << 20
"""A thread writes a part when it holds so many bytes of rows."""
_JOINED_BYTES = 1 << 20  # Rows that are returned are not worth copying together beyond this.
_STEPS = 12  # In a budget. Between two, a thread can share its piece, or learn that the shift is over.
_HASTE = 8  # While other threads have nothing to do, a step is this much shorter.


def mine_order(job: Job, order: Order) -> Report:
    shift = _Shift(job, order)
    if job.pool is None:
        shift.work()
    else:
        for thread in wait([job.pool.submit(shift.work) for _ in range(job.threads)]).done:
            thread.result()
    return Report(shift.outcomes, sorted(shift.queue))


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


class _Shift:
    def __init__(self, job: Job, order: Order) -> None:
        self.queue = sorted(order.pieces)
        self.outcomes: list[Outcome] = []
        self._job, self._order = job, order
        self._plenty = PART_BYTES if job.part_writer else _JOINED_BYTES
        self._changed = threading.Condition()  # Guards all of the state.
        self._walking = self._hungry = self._bytes = 0
        self._over = False
        self._by_start: dict[Prefix, _Run] = {}
        self._by_end: dict[Prefix, _Run] = {}

    def work(self) -> None:
        """One thread's share: walk until the shift is over, and then help to hand in the runs."""
        try:
            budget = self._order.budget
            while piece := self._next_piece():
                budget = self._walk(piece, budget)
            while run := self._next_run():
                self._hand_in(run)
        finally:
            with self._changed:
                self._over = True
                self._changed.notify_all()

    def _next_piece(self) -> Piece | None:
        with self._changed:
            self._hungry += 1
            self._changed.wait_for(lambda: self._over or self.queue or not self._walking)
            self._hungry -= 1
            if self._over or not self.queue:
                return None
            self._walking += 1
            return heapq.heappop(self.queue)

    def _walk(self, piece: Piece, budget: int) -> int:
        """Walk until the piece or the shift ends, and return what is left of this thread's budget."""
        run, rest = _Run(piece.start, piece.start), [piece]
        while rest:
            harvest = self._job.walk(rest[0], min(budget, self._step()))
            budget -= harvest.work
            run.extend(
                _Run(run.reached, harvest.reached, harvest.work, harvest.found.nbytes, [harvest.found])
            )
            with self._changed:
                rest = self._go_on(rest[0], harvest, budget)
                if not rest:
                    self._walking -= 1
                    run = self._merged(run)
                    if run.nbytes < self._plenty:
                        self._by_start[run.start] = self._by_end[run.reached] = run
                        break
            if run.nbytes >= self._plenty:
                self._hand_in(run)
                run = _Run(run.reached, run.reached)
        return budget

    def _step(self) -> int:
        if self._job.threads == 1:
            return self._order.budget
        wanting = not self.queue and self._walking < self._job.threads
        return max(self._order.budget // (_STEPS * (_HASTE if wanting else 1)), 1)

    def _go_on(self, piece: Piece, harvest: Harvest, budget: int) -> list[Piece]:
        """What this thread walks next of its piece, if anything. The rest of it goes to the queue."""
        self._bytes += 0 if self._job.part_writer else harvest.found.nbytes
        self._over |= budget <= 0 or self._bytes >= self._order.most_bytes
        if harvest.reached >= piece.stop:
            return []
        rest = Piece(harvest.reached, piece.stop, harvest.widths)
        lacking = self._hungry + self._job.threads // 4 - len(self.queue)
        parts = [rest] if self._over or lacking <= 0 else rest.split(min(lacking, MAX_CUTS))
        kept = 0 if self._over else 1
        for part in parts[kept:]:
            heapq.heappush(self.queue, part)
        self._changed.notify(len(parts) - 1)
        return parts[:kept]

    def _merged(self, run: _Run) -> _Run:
        if before := self._by_end.pop(run.start, None):
            run = self._by_start.pop(before.start).extend(run)
        if after := self._by_start.pop(run.reached, None):
            run.extend(self._by_end.pop(after.reached))
        return run

    def _next_run(self) -> _Run | None:
        with self._changed:
            self._changed.notify_all()
            return self._by_end.pop(self._by_start.popitem()[1].reached) if self._by_start else None

    def _hand_in(self, run: _Run) -> None:
        job, itemsets = self._job, sum(len(found.offsets) - 1 for found in run.finds)
        rows = job.part_writer(*run.finds) if job.part_writer else Found.joined(run.finds)
        outcome = Outcome(
            run.start, run.reached, run.work, itemsets, 0 if job.part_writer else run.nbytes, rows
        )
        if job.marking:
            end = mark_of(job.search, run.reached)  # First, while the walk's last nodes may still be open.
            outcome = outcome._replace(marks=(mark_of(job.search, run.start), end))
        self.outcomes.append(outcome)
