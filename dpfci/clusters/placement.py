"""Which worker gets a task: one with room that holds its shard, or else an idle one, to which a copy travels.

It knows nothing of Dask. Any thread may call it.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

from dpfci.clusters.worker_state import WorkerState
from dpfci.scheduling.frontier import Capacity
from dpfci.scheduling.task import ShardFuture

SLOTS_PER_WORKER = 2  # One task runs while the next one, and the last one's rows, are in transit.
MOST_HELD = 2
"""A worker that holds this many shards gets a copy of another only if no worker can work in that one."""


class Placement:
    def __init__(self) -> None:
        self.capacity = Capacity(0)
        self._lock = threading.RLock()
        self._tasks: dict[WorkerState, int] = {}
        self._isolated: set[WorkerState] = set()
        self._holders: dict[Hashable, set[str]] = {}  # Addresses, by the key of each open shard.
        self._awaited: set[Hashable] = set()

    @property
    def workers(self) -> list[WorkerState]:
        return [worker for worker in list(self._tasks) if not worker.gone.done()]

    @property
    def awaited(self) -> int:
        """The number of shards that are being made."""
        return len(self._awaited)

    def add(self, worker: WorkerState) -> None:
        with self._lock:
            self._tasks[worker] = 0
            self._recount()

    def remove(self, worker: WorkerState) -> None:
        with self._lock:
            del self._tasks[worker]
            self._recount()

    def isolate(self, worker: WorkerState, key: Hashable) -> None:
        """Note that the copy of a shard did not reach a worker, which is then the last choice for copies."""
        with self._lock:
            self._isolated.add(worker)
            self._holders.get(key, set()).discard(worker.address)

    def track(self, key: Hashable) -> None:
        with self._lock:
            self._holders[key] = set()
            self._awaited.add(key)

    def locate(self, key: Hashable, addresses: Iterable[str]) -> None:
        with self._lock:
            self._holders.get(key, set()).update(addresses)
            self._awaited.discard(key)

    def untrack(self, key: Hashable) -> None:
        with self._lock:
            del self._holders[key]
            self._awaited.discard(key)

    def affinity(self, key: Hashable) -> float:
        """Rate a shard 2 if a holder has room, else up to 1 if a copy can be sent: less for more holders."""
        with self._lock:
            loads = [tasks for worker, tasks in self._tasks.items() if worker.address in self._holders[key]]
            if not loads:
                return 1
            if min(loads) < SLOTS_PER_WORKER:
                return 2
            # Some workers only seem idle: they are making the shards that they will then work in.
            return 1 / (1 + len(loads)) if len(self._copy_targets()) > len(self._awaited) else 0

    def assign(self, shard: ShardFuture) -> Assignment:
        assignment = Assignment(self, shard)
        assignment.acquire()
        return assignment

    def reserve(self, key: Hashable, avoiding: Collection[WorkerState]) -> WorkerState | None:
        """Choose the best worker for a task, and count the task on it. Return None if there is none."""
        with self._lock:
            holders, targets = self._holders.get(key, set()), self._copy_targets() if key else []

            def cost(worker: WorkerState) -> tuple[float, ...]:
                tasks, holds = self._tasks[worker], worker.address in holders
                if key is None or (holds and tasks < SLOTS_PER_WORKER):
                    return worker in avoiding, 0, tasks, -worker.cores
                rank = 1 if worker in targets else 2 if holds else 4 if worker in self._isolated else 3
                return worker in avoiding, rank, tasks, self._held(worker)

            if worker := min(self.workers, key=cost, default=None):
                self._tasks[worker] += 1
                holders.add(worker.address)
            return worker

    def release(self, worker: WorkerState) -> None:
        with self._lock:
            if worker in self._tasks:
                self._tasks[worker] -= 1

    def _copy_targets(self) -> list[WorkerState]:
        idle = [worker for worker, tasks in self._tasks.items() if not tasks and worker not in self._isolated]
        return [worker for worker in idle if self._held(worker) < MOST_HELD]

    def _held(self, worker: WorkerState) -> int:
        return sum(worker.address in holders for holders in self._holders.values())

    def _recount(self) -> None:
        workers, cores = len(self._tasks), sum(worker.cores for worker in self._tasks)
        self.capacity = Capacity(SLOTS_PER_WORKER * workers, round(cores / workers) if workers else 1, cores)


@dataclass
class Assignment:
    """The worker that one task is counted on. It changes when the task is tried again."""

    placement: Placement
    shard: ShardFuture

    def __post_init__(self) -> None:
        self._reserved: list[WorkerState] = []

    def acquire(self, avoiding: Collection[WorkerState] = ()) -> WorkerState | None:
        if not self._reserved and (worker := self.placement.reserve(self.shard and self.shard.key, avoiding)):
            self._reserved.append(worker)
        return next(iter(self._reserved), None)

    def release(self) -> None:
        with contextlib.suppress(IndexError):  # Two threads may come here at once.
            self.placement.release(self._reserved.pop())
