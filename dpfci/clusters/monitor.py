"""Which workers a cluster has at each moment, whether they can run our tasks, and what a run waits for.

The monitor's coroutines run on the client's event loop.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import itertools
import time
import uuid
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import distributed

from dpfci.clusters import fetching, probes, resubmit
from dpfci.clusters.backlog import Backlog
from dpfci.clusters.fetching import scheduler_lost
from dpfci.clusters.worker_state import PeerUnreachable, WorkerLost, WorkerState
from dpfci.errors import RunError
from dpfci.scheduling.progress import notice
from dpfci.scheduling.task import TICK

GRACE_SECONDS = 3.0
"""How long to wait before reporting no workers or probing links, and for the first workers' inspections."""
STALL_SECONDS = 60.0
"""How long a worker or the scheduler may give no answer before the run names it."""

_POLL_SECONDS = 0.2
_SECONDS_TO_CLOSE = 0.3


class WorkerMonitor:
    """A watcher that inspects workers as they join, and pins tasks to them. Call `check` while waiting."""

    def __init__(
        self,
        client: distributed.Client,
        on_usable: Callable[[WorkerState], Awaitable[None]] | None = None,
        has_unpinned_tasks: Callable[[], bool] = lambda: True,
    ) -> None:
        """Set up a monitor. `has_unpinned_tasks` tells whether the run waits for any unpinned task."""
        self.client = client
        self.workers: dict[str, WorkerState] = {}
        self._on_usable, self._has_unpinned_tasks = on_usable, has_unpinned_tasks
        self._loop = client.loop.asyncio_loop  # type: ignore[union-attr]
        self._name, self._serial = uuid.uuid4().hex, itertools.count()
        self.backlog = Backlog(client, self._name)
        self._coroutines: set[asyncio.Task[Any]] = set()
        self._scheduler_answered = self._had_workers = self._next_check = time.monotonic()
        self._waits: set[str] = set()
        self._reported: set[str] = set()
        self._begun = asyncio.Event()
        self._closed = False
        self._failure: BaseException | None = None

    def open(self) -> None:
        # Called from a Dask task, this would otherwise hold a thread that its own tasks need.
        with contextlib.suppress(ValueError, KeyError, AttributeError):
            distributed.secede()
        self.supervise(self._watch())
        self.supervise(self._watch_links())

    @property
    def usable(self) -> list[str]:
        """The addresses of the workers that can run our tasks."""
        return [each.address for each in list(self.workers.values()) if each.lease and self._begun.is_set()]

    def wait(self) -> None:
        """Block until there is a usable worker."""
        self._block(self._ready())

    def gather(self, futures: list[distributed.Future]) -> list[Any]:
        """Return the futures' values, which Dask may have to recompute, or raise the first one's error."""
        return self._block(fetching.gathered(self.client, futures))

    def check(self) -> None:
        """Raise if the run cannot go on, and say once what it waits for if that lasts."""
        self.check_scheduler()
        if failure := self._failure or (self.client.cluster and resubmit.failures.get(self.client.cluster)):
            raise failure
        if (now := time.monotonic()) < self._next_check:
            return
        self._next_check, workers = now + TICK, list(self.workers.values())
        waits = {
            f"waiting for worker {each.address}, which has not answered for {STALL_SECONDS:.0f} s"
            for each in workers
            if each.seconds_unanswered > STALL_SECONDS
        }
        if now > self._scheduler_answered + STALL_SECONDS:
            waits = {f"waiting for the scheduler, which has not answered for {STALL_SECONDS:.0f} s"}
        elif not self._begun.is_set() or any(not each.problem for each in workers):
            self._had_workers = now
        elif now > self._had_workers + GRACE_SECONDS:
            waits = {"waiting for workers to join the cluster"}
        for line in sorted(waits - self._waits):
            notice(line)
        self._waits = waits

    def check_scheduler(self) -> None:
        if self.client.status != "running":
            raise scheduler_lost()

    def close(self) -> None:
        """Cancel every coroutine, and leave nothing on the cluster."""
        self._closed = True
        if self.client.status != "closed":
            concurrent.futures.wait(
                [asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop)], _SECONDS_TO_CLOSE
            )

    def key(self, kind: str) -> str:
        return f"dpfci_{kind}-{self._name}-{next(self._serial)}"

    def pin(self, worker: WorkerState, function: Callable[..., Any], *arguments: Any) -> distributed.Future:
        return self.client.submit(
            function, *arguments, key=self.key(function.__name__), workers=[worker.address]
        )

    async def call(self, worker: WorkerState, function: Callable[..., Any], *arguments: Any) -> Any:
        future = self.pin(worker, function, *arguments)
        try:
            return await self.answer(worker, future)
        finally:
            future.release()  # A traceback would keep it on the cluster.

    async def answer(self, worker: WorkerState, future: distributed.Future) -> Any:
        """Return the result of a task that is pinned to the worker. Raise WorkerLost if none can come."""
        return await worker.unless_lost(fetching.fetched(self.client, future))

    def drop(self, worker: WorkerState) -> None:
        if not worker.gone.done():
            worker.gone.set_result(None)
            if worker.lease:
                worker.lease.release()
            del self.workers[worker.address]

    def start(self, coroutine: Coroutine[Any, Any, Any]) -> concurrent.futures.Future[Any]:
        """Run a coroutine on the client's loop, until `close`."""

        async def tracked() -> Any:
            if self._closed or not (task := asyncio.current_task()):
                coroutine.close()
                raise asyncio.CancelledError
            self._coroutines.add(task)
            task.add_done_callback(self._coroutines.discard)
            try:
                return await coroutine
            except OSError as error:
                raise scheduler_lost() from error

        return asyncio.run_coroutine_threadsafe(tracked(), self._loop)

    def supervise(self, coroutine: Coroutine[Any, Any, None]) -> concurrent.futures.Future[None]:
        """Start a coroutine whose failure ends the run."""

        def note(future: concurrent.futures.Future[None]) -> None:
            if not future.cancelled():
                self._failure = self._failure or future.exception()

        (started := self.start(coroutine)).add_done_callback(note)
        return started

    def _block(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        waiting = self.start(coroutine)
        while concurrent.futures.wait([waiting], TICK).not_done:
            self.check()
        self.check()
        return waiting.result()

    async def _ready(self) -> None:
        while not self.usable:
            await asyncio.sleep(_POLL_SECONDS / 20)

    async def _watch(self) -> None:
        """Follow the scheduler's list of running workers. Paused and retiring ones are not on it."""
        if problem := probes.python_problem(await self.client.scheduler.versions()):
            raise RunError(f"the scheduler {problem}: start it from an environment like this machine's")
        while True:
            present = await self.client.scheduler.ncores_running()
            self._scheduler_answered = time.monotonic()
            for address in self.workers.keys() - present.keys():
                self.drop(self.workers[address])
            newcomers = [
                WorkerState(address, present[address]) for address in present.keys() - self.workers.keys()
            ]
            self.workers |= {worker.address: worker for worker in newcomers}
            inspections = [asyncio.wrap_future(self.start(self._inspect(worker))) for worker in newcomers]
            for worker, inspection in zip(newcomers, inspections, strict=True):
                self.supervise(self._admit(worker, inspection))
            if inspections and not self._begun.is_set():
                await asyncio.wait(inspections, timeout=GRACE_SECONDS)
                if any(worker.problem for worker in newcomers):
                    raise self._mismatch_error()
            self._begun.set()
            await self.backlog.show(sum(present.values()))
            await asyncio.sleep(_POLL_SECONDS)

    async def _inspect(self, worker: WorkerState) -> None:
        future = None
        try:
            ping = probes.versions_of(self.client, worker.address)
            if not (versions := await worker.unless_lost(ping)):
                self._say_once(
                    f"the scheduler cannot reach worker {worker.address}: it gets no work until it can"
                )
                raise WorkerLost
            if not (problem := probes.python_problem(versions)):
                problem = await self.answer(worker, future := self.pin(worker, probes.inspection()))
            worker.problem, worker.lease = problem, None if problem else future
        except (WorkerLost, PeerUnreachable):
            self.drop(worker)
        except OSError:
            raise
        except Exception as error:
            worker.problem = f"cannot run dpfci ({type(error).__name__}: {error})"
        finally:
            if future and not worker.lease:
                future.release()

    async def _admit(self, worker: WorkerState, inspection: Awaitable[None]) -> None:
        """Pass an inspected worker to `on_usable`. An unusable one is left idle, if there are others."""
        await inspection
        await self._begun.wait()
        if worker.problem:
            if all(each.problem for each in self.workers.values()):
                raise self._mismatch_error()
            notice(f"worker {worker.address} {worker.problem}: it gets no work")
        elif self._on_usable and not worker.gone.done():
            await self._on_usable(worker)

    async def _watch_links(self) -> None:
        probing: dict[WorkerState, concurrent.futures.Future[None]] = {}
        while True:
            await asyncio.sleep(GRACE_SECONDS)
            probing = {worker: probe for worker, probe in probing.items() if not probe.done()}
            for worker in self.workers.values():
                silent = worker.seconds_unanswered > GRACE_SECONDS
                suspect = worker.link_failing_since or silent or self._has_unpinned_tasks()
                if worker.lease and suspect and worker not in probing:
                    probing[worker] = self.supervise(self._probe(worker))

    async def _probe(self, worker: WorkerState) -> None:
        peers = await probes.peers_out_of_reach(self.client, worker.address)
        if not (peers := sorted(self.workers.keys() & peers)):
            worker.link_failed_at = worker.link_failing_since = 0.0
            return
        worker.link_failed_at = time.monotonic()
        worker.link_failing_since = worker.link_failing_since or worker.link_failed_at
        fault = f"worker {worker.address} cannot reach worker {peers[0]}"
        if worker.link_failed_at > worker.link_failing_since + fetching.BROKEN_SECONDS:
            raise RunError(f"{fault}, whose data it needs: open the workers' ports to each other")
        self._say_once(f"{fault}, and waits for data from it")

    def _say_once(self, line: str) -> None:
        if line not in self._reported:
            self._reported.add(line)
            notice(line)

    def _mismatch_error(self) -> RunError:
        named = sorted(f"{each.address} {each.problem}" for each in self.workers.values() if each.problem)
        return RunError(
            f"every worker needs the same Python and dpfci as this machine, but {'; '.join(named)}"
        )

    async def _shut_down(self) -> None:
        for task in self._coroutines:
            task.cancel()
        self.backlog.close()
        for worker in list(self.workers.values()):
            self.drop(worker)
