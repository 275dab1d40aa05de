"""A Dask cluster as a crew: admits workers as they come, and runs each task again if its worker goes.

Every task is pinned to a worker that has been checked and already holds the job. So the job travels once
to each worker, a worker with the wrong dpfci gets none of it, and Dask's own count of deaths, which a
batch system's time limit soon exceeds, does not decide when to give up.

All of this runs on the client's event loop, so it needs no locks.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import copy
import importlib
import itertools
import pickle
import time
import types
import uuid
import warnings
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field, replace
from typing import Any

import distributed
import numpy as np

from dpfci.clusters.build import search_code_hash
from dpfci.engines.protocol import Stretch
from dpfci.errors import InputError, RunError
from dpfci.scheduling.frontier import Pace
from dpfci.scheduling.progress import notice
from dpfci.scheduling.task import MILLISECOND, Job
from dpfci.version import __version__

PACE = Pace(least=20 * MILLISECOND, most=300 * MILLISECOND, least_per_slot=MILLISECOND, growth=1)
SLOTS_PER_CORE = 2  # One task runs while the next one, and the last one's rows, are in the post.

MAX_FAILURES = 3
MAX_DEATHS = 10
"""Of one task's workers. A task lasts a moment, so time limits do not strike the same one this often."""

_POLL_SECONDS = 0.2
_QUIET_SECONDS = 3.0  # Without workers, before saying so.
_PATIENCE = 0.3  # Seconds that closing may take.


class _WorkerLost(Exception):
    pass


@dataclass(eq=False)
class _Worker:
    address: str
    cores: int
    gone: asyncio.Future[None] = field(default_factory=asyncio.Future)
    job: distributed.Future | None = None
    tasks: int = 0


class RemoteCrew:
    """A `Crew` of whichever workers a client's cluster has from moment to moment."""

    def __init__(self, job: Job, client: distributed.Client) -> None:
        self.cores = 0
        self.pace = PACE
        self._job = job
        self._client = client
        self._loop = client.loop.asyncio_loop  # type: ignore[union-attr]
        self._name = uuid.uuid4().hex
        self._serial = itertools.count()
        self._known: dict[str, _Worker] = {}
        self._admitted: set[_Worker] = set()
        self._has_workers = asyncio.Event()
        self._unfit: dict[_Worker, str] = {}
        self._failed_loads = 0
        self._last_seen = time.monotonic()
        self._coroutines: set[asyncio.Task[Any]] = set()
        self._has_looked = self._closed = False
        self._failure: BaseException | None = None
        self._payload = self._upload()
        self._supervise(self._watch())

    @property
    def slots(self) -> int:
        return SLOTS_PER_CORE * self.cores

    def submit(self, function: Callable[..., Any], *arguments: Any) -> concurrent.futures.Future[Any]:
        return self._start(self._run(function, *arguments))

    def check(self) -> None:
        if self._client.status != "running":
            raise _scheduler_lost()
        if self._failure:
            raise self._failure
        if len(self._known) > len(self._unfit) or not self._has_looked:
            self._last_seen = time.monotonic()
        elif time.monotonic() > self._last_seen + _QUIET_SECONDS:
            self._last_seen = float("inf")
            notice("waiting for workers to join the cluster")

    def close(self) -> None:
        self._closed = True
        if self._client.status != "closed":
            closing = asyncio.run_coroutine_threadsafe(self._dismiss(), self._loop)
            concurrent.futures.wait([closing], _PATIENCE)

    async def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        deaths = 0
        failed_on: list[_Worker] = []
        while True:
            while not self._admitted:
                await self._has_workers.wait()
            worker = min(self._admitted, key=lambda each: (each in failed_on, each.tasks / each.cores))
            worker.tasks += 1
            try:
                return await self._call(worker, _task, function, worker.job, *arguments)
            except _WorkerLost:
                self._drop(worker)
                if (deaths := deaths + 1) == MAX_DEATHS:
                    raise _workers_keep_dying("running the same task", worker) from None
            except (InputError, RunError):
                raise
            except Exception as error:
                failed_on.append(worker)
                if len(failed_on) == MAX_FAILURES:
                    cause = f"{type(error).__name__}: {error}"
                    message = f"a task failed {MAX_FAILURES} times, last on {worker.address}: {cause}"
                    raise RunError(message) from error
            finally:
                worker.tasks -= 1

    async def _watch(self) -> None:
        """Follow the scheduler's list of running workers. Paused and retiring ones are not on it."""
        while True:
            try:
                present = await self._client.scheduler.ncores_running()
            except OSError as error:
                raise _scheduler_lost() from error
            for address in self._known.keys() - present.keys():
                self._drop(self._known[address])
            newcomers = [
                _Worker(address, present[address]) for address in present.keys() - self._known.keys()
            ]
            self._known |= {worker.address: worker for worker in newcomers}
            at_start, self._has_looked = not self._has_looked, True
            if at_start:
                await asyncio.gather(*map(self._inspect, newcomers))
                if self._unfit:
                    raise self._refusal()
            for worker in newcomers:
                self._supervise(self._admit(worker, inspected=at_start))
            await asyncio.sleep(_POLL_SECONDS)

    async def _inspect(self, worker: _Worker) -> None:
        ours, our_code = __version__, search_code_hash()

        def inspect_dpfci() -> str:  # Nested, so that it travels by value to a worker without dpfci.
            try:
                installed = importlib.import_module("dpfci")
                if (theirs := getattr(installed, "__version__", "of unknown version")) != ours:
                    return f"has dpfci {theirs}"
                from dpfci.clusters import build
            except ImportError as error:
                return f"cannot import dpfci ({error})"
            return "" if build.search_code_hash() == our_code else f"has another build of dpfci {ours}"

        try:
            problem = await self._call(worker, inspect_dpfci)
        except _WorkerLost:
            return self._drop(worker)
        except Exception as error:
            problem = f"cannot run dpfci ({type(error).__name__}: {error})"
        if problem:
            self._unfit[worker] = problem

    async def _admit(self, worker: _Worker, inspected: bool) -> None:
        """Send a fit worker the job. An unfit one that joins late is left idle, if there are others."""
        if not inspected:
            await self._inspect(worker)
        if worker in self._unfit:
            if len(self._unfit) == len(self._known):
                raise self._refusal()
            return notice(
                f"worker {worker.address} {self._unfit[worker]}, not {__version__}: it gets no work"
            )
        if worker.gone.done():
            return
        if self._payload.status in ("error", "cancelled"):
            self._payload = self._upload()
        failed_before = self._failed_loads
        worker.job = self._pin(worker, _load, self._payload)
        try:
            await _unless_lost(worker, _computed(worker.job))
        except _WorkerLost:
            self._drop(worker)
            # Workers that were lost together count once.
            self._failed_loads = 0 if self._admitted else max(self._failed_loads, failed_before + 1)
            if self._failed_loads >= MAX_DEATHS:
                raise _workers_keep_dying("loading the data", worker) from None
        except Exception as error:
            raise RunError(f"worker {worker.address} cannot load the job: {error!r}") from error
        else:
            self._failed_loads = 0
            self._admitted.add(worker)
            self._recount()

    def _drop(self, worker: _Worker) -> None:
        if not worker.gone.done():
            worker.gone.set_result(None)
            if worker.job:
                worker.job.release()
            del self._known[worker.address]
            self._unfit.pop(worker, None)
            self._admitted.discard(worker)
            self._recount()

    def _recount(self) -> None:
        self.cores = sum(worker.cores for worker in self._admitted)
        if self._admitted:
            self._has_workers.set()
        else:
            self._has_workers.clear()

    def _refusal(self) -> RunError:
        named = "; ".join(sorted(f"{worker.address} {problem}" for worker, problem in self._unfit.items()))
        return RunError(f"every worker needs the same dpfci {__version__} as this machine, but {named}")

    def _upload(self) -> distributed.Future:
        """Put the job in a task, not in `scatter`: the scheduler then keeps it through any death."""
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(self._job, protocol=5, buffer_callback=buffers.append)
        payload = types.SimpleNamespace(
            outline=outline, buffers=[np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(copy.copy, payload, key=self._key("data"))

    async def _call(self, worker: _Worker, function: Callable[..., Any], *arguments: Any) -> Any:
        future = self._pin(worker, function, *arguments)
        try:
            return await _unless_lost(worker, future)
        finally:
            future.release()  # A traceback would keep it, and its job, on the cluster.

    def _pin(self, worker: _Worker, function: Callable[..., Any], *arguments: Any) -> distributed.Future:
        key = self._key(function.__name__.strip("_"))
        return self._client.submit(function, *arguments, key=key, workers=[worker.address])

    def _key(self, kind: str) -> str:
        return f"dpfci_{kind}-{self._name}-{next(self._serial)}"

    def _start(self, coroutine: Coroutine[Any, Any, Any]) -> concurrent.futures.Future[Any]:
        """Run a coroutine on the client's loop, until `close`."""

        async def tracked() -> Any:
            if self._closed or not (task := asyncio.current_task()):
                coroutine.close()
                raise asyncio.CancelledError
            self._coroutines.add(task)
            task.add_done_callback(self._coroutines.discard)
            return await coroutine

        return asyncio.run_coroutine_threadsafe(tracked(), self._loop)

    def _supervise(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Start a coroutine whose failure ends the run."""

        def note(future: concurrent.futures.Future[None]) -> None:
            if not future.cancelled():
                self._failure = self._failure or future.exception()

        self._start(coroutine).add_done_callback(note)

    async def _dismiss(self) -> None:
        """Stop the tasks in mid-node, and leave nothing of the job on the cluster."""
        busy = {worker.address: worker.job.key for worker in self._admitted if worker.tasks and worker.job}
        for task in self._coroutines:
            task.cancel()
        if busy:
            with contextlib.suppress(OSError):
                stopping = self._client.run(_interrupt, busy, workers=list(busy), on_error="ignore")
                await asyncio.wait_for(stopping, _PATIENCE)
        for future in (self._payload, *(worker.job for worker in self._known.values())):
            if future:
                future.release()


async def _unless_lost(worker: _Worker, awaitable: Awaitable[Any]) -> Any:
    async def outcome() -> Any:
        try:
            return await awaitable
        except (distributed.KilledWorker, concurrent.futures.CancelledError):
            raise _WorkerLost from None

    waiting = asyncio.create_task(outcome())
    try:
        await asyncio.wait([waiting, worker.gone], return_when=asyncio.FIRST_COMPLETED)
        if worker.gone.done() or waiting.cancelled():
            raise _WorkerLost
        return waiting.result()
    finally:
        waiting.cancel()  # This also keeps asyncio from logging an error that came too late.


async def _computed(future: distributed.Future) -> None:
    """Wait for a task, and leave its result on the worker."""
    await future.exception()
    if future.status != "finished":
        await future


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Nobody waits for a task that was interrupted, and the worker's log need not show it as a failure."""
    with contextlib.suppress(concurrent.futures.CancelledError):
        return function(*arguments)


def _load(payload: types.SimpleNamespace) -> Job:
    """Unpack the job on a worker, and compile, so that the first real task is as short as any."""
    # The job's arrays share the payload's memory, unless they arrived out of alignment.
    buffers = [buffer if buffer.ctypes.data % 16 == 0 else buffer.copy() for buffer in payload.buffers]
    job: Job = replace(pickle.loads(payload.outline, buffers=buffers), cancel=np.zeros(1, np.int32))
    job.search.walk(Stretch((0,), (0,)), 1, job.cancel)
    return job


def _interrupt(job_keys: dict[str, str], dask_worker: distributed.Worker) -> None:
    dask_worker.data[job_keys[dask_worker.address]].cancel[0] = 1  # type: ignore[attr-defined]


def _scheduler_lost() -> RunError:
    return RunError("lost the connection to the scheduler; with `checkpoint`, the same command goes on")


def _workers_keep_dying(doing: str, last: _Worker) -> RunError:
    return RunError(
        f"{MAX_DEATHS} workers in a row died or paused while {doing}, the last at {last.address}. "
        "They may be short of memory: see their logs."
    )
