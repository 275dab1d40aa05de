"""Local cores: a thread pool over kernels that release the GIL. It copies no data and opens no socket."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from dask.system import cpu_count

from dpfci.scheduling.frontier import BudgetRange, Capacity
from dpfci.scheduling.task import MILLISECOND, Job, ShardFuture

BUDGETS = BudgetRange(least=MILLISECOND, most=50 * MILLISECOND, growth=1)
PART_BUDGETS = BudgetRange(least=100 * MILLISECOND, most=250 * MILLISECOND)  # Each task leaves a file.

_SECONDS_TO_CLOSE = 0.3  # A thread that is compiling cannot be stopped, and is left behind.


class ThreadExecutor:
    """An `Executor` of threads, by default one for each core that the process may use."""

    def __init__(self, job: Job, workers: int | None) -> None:
        cores = workers or cpu_count()
        self.capacity = Capacity(cores, 1, cores)
        self.budgets = PART_BUDGETS if job.part_writer else BUDGETS
        self._job = job
        self._pool = ThreadPoolExecutor(cores, thread_name_prefix="dpfci")
        self._running: set[Future[Any]] = set()

    def submit(self, function: Callable[..., Any], *arguments: Any, shard: ShardFuture = None) -> Future[Any]:
        job = self._job.within(shard.result() if shard else None)
        future = self._pool.submit(function, job, *arguments)
        self._running.add(future)
        future.add_done_callback(self._running.discard)
        return future

    def track(self, shard: ShardFuture) -> Future[Any]:
        return shard

    def untrack(self, shard: ShardFuture) -> None:
        """Do nothing, since no record of a shard is kept."""

    def affinity(self, shard: ShardFuture) -> float:
        return 1

    def expect_work(self, work: float) -> None:
        """Do nothing, since the number of cores is fixed."""

    def check(self) -> None:
        """Do nothing, since threads are never lost."""

    def close(self) -> None:
        self._job.cancel[0] = 1
        self._pool.shutdown(wait=False)
        if self._running:
            wait(self._running.copy(), _SECONDS_TO_CLOSE)
