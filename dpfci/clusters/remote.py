"""A Dask cluster as an executor: workers get the job as they join, and a lost worker's tasks run again.

Every task is pinned to a worker that has been checked and already holds the job. So the job travels once
to each worker, a worker with the wrong dpfci gets none of it, and Dask's own count of deaths, which a
batch system's time limit soon exceeds, does not decide when to give up.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
from collections.abc import Callable
from typing import Any

import distributed

from dpfci.clusters import worker_jobs
from dpfci.clusters.delivery import Delivery
from dpfci.clusters.monitor import WorkerMonitor
from dpfci.clusters.placement import Assignment, Placement
from dpfci.clusters.worker_state import PeerUnreachable, WorkerLost, WorkerState
from dpfci.errors import InputError, RunError
from dpfci.scheduling.frontier import BudgetRange, Capacity
from dpfci.scheduling.task import MILLISECOND, Job, ShardFuture

BUDGETS = BudgetRange(
    least=20 * MILLISECOND,
    most=300 * MILLISECOND,
    least_per_slot=6 * MILLISECOND,
    growth=1,
    most_per_core=2 * MILLISECOND,
)

MAX_FAILURES = 3
MAX_DEATHS = 10
"""The run ends when this many workers die under one task. Time limits seldom hit one short task twice."""


class ClusterExecutor:
    """An `Executor` of whichever workers a client's cluster has from moment to moment."""

    def __init__(self, job: Job, client: distributed.Client) -> None:
        self.budgets = BUDGETS
        self._placement = Placement()
        self._has_workers = asyncio.Event()
        self._failed_loads = 0
        self._delivery = Delivery(job)
        self._monitor = WorkerMonitor(client, self._admit, lambda: self._placement.awaited > 0)
        self._monitor.open()

    @property
    def capacity(self) -> Capacity:
        return self._placement.capacity

    def submit(
        self, function: Callable[..., Any], *arguments: Any, shard: ShardFuture = None
    ) -> concurrent.futures.Future[Any]:
        assignment = self._placement.assign(shard)  # At once, so that the next `affinity` knows of it.
        future = self._monitor.start(self._run(assignment, function, arguments))
        future.add_done_callback(lambda _: assignment.release())
        return future

    def track(self, shard: ShardFuture) -> concurrent.futures.Future[Any]:
        self._placement.track(shard.key)
        return self._monitor.start(self._locate(shard))

    def untrack(self, shard: ShardFuture) -> None:
        self._placement.untrack(shard.key)
        shard.release()  # A cancelled task's traceback would keep it on the cluster.

    def affinity(self, shard: ShardFuture) -> float:
        return self._placement.affinity(shard.key)

    def expect_work(self, work: float) -> None:
        self._monitor.backlog.work = work

    def check(self) -> None:
        self._monitor.check()

    def close(self) -> None:
        self._monitor.close()

    async def _run(
        self, assignment: Assignment, function: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> Any:
        deaths = 0
        failed_on: list[WorkerState] = []
        while True:
            while not (worker := assignment.acquire(avoiding=failed_on)):
                self._has_workers.clear()
                await self._has_workers.wait()
            try:
                answers = await self._monitor.call(
                    worker, worker_jobs.work, worker.job_key, assignment.shard, function, *arguments
                )
                if not answers:
                    raise WorkerLost
                return answers[0]
            except PeerUnreachable:
                if assignment.shard:
                    self._placement.isolate(worker, assignment.shard.key)
                    await self._locate(assignment.shard)
            except (InputError, RunError):
                raise
            except Exception as error:
                self._monitor.check_scheduler()
                if assignment.shard and assignment.shard.status in ("error", "cancelled"):
                    await self._locate(assignment.shard)
                if isinstance(error, WorkerLost):
                    self._monitor.drop(worker)
                    if (deaths := deaths + 1) == MAX_DEATHS:
                        raise _workers_keep_dying("running the same task", worker) from None
                else:
                    failed_on.append(worker)
                    if len(failed_on) == MAX_FAILURES:
                        cause = f"{type(error).__name__}: {error}"
                        message = f"a task failed {MAX_FAILURES} times, last on {worker.address}: {cause}"
                        raise RunError(message) from error
            finally:
                assignment.release()

    async def _locate(self, shard: distributed.Future) -> None:
        """Wait until a shard is made, and note which workers hold it."""
        await shard.exception()
        try:
            if shard.status != "finished":
                await shard
        except (InputError, RunError):
            raise
        except Exception as error:
            self._monitor.check_scheduler()
            raise RunError(
                f"a shard of the data could not be made: {type(error).__name__}: {error}"
            ) from error
        holders = await self._monitor.client.scheduler.who_has(keys=[shard.key])
        self._placement.locate(shard.key, holders[shard.key])

    async def _admit(self, worker: WorkerState) -> None:
        failed_before = self._failed_loads
        try:
            await self._delivery.deliver(self._monitor, worker, self._placement.workers)
        except WorkerLost:
            self._monitor.drop(worker)
            # Workers that were lost together count once.
            self._failed_loads = 0 if self.capacity.cores else max(self._failed_loads, failed_before + 1)
            if self._failed_loads >= MAX_DEATHS:
                raise _workers_keep_dying("loading the data", worker) from None
        except (InputError, RunError):
            raise
        except Exception as error:
            self._monitor.check_scheduler()
            raise RunError(f"worker {worker.address} cannot load the job: {error!r}") from error
        else:
            self._failed_loads = 0
            self._placement.add(worker)
            worker.gone.add_done_callback(lambda _: self._placement.remove(worker))
            self._has_workers.set()


def _workers_keep_dying(doing: str, last: WorkerState) -> RunError:
    return RunError(
        f"{MAX_DEATHS} workers in a row died or paused while {doing}, the last at {last.address}. "
        "They may be short of memory: see their logs."
    )
