"""What runs on a worker: it keeps a job, and runs tasks on it.

The job is kept beside Dask's own data, which may be spilled to disk. It lasts as long as the worker holds a
small result, its *lease*. So releasing that future, or the client's death, stops the job's tasks in mid-node
and frees its memory.
"""

from __future__ import annotations

import asyncio
import contextlib
import pickle
import types
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import distributed
import numpy as np

from dpfci.engines.protocol import Search
from dpfci.scheduling.task import Job, walk_nothing
from dpfci.scheduling.worker_threads import WorkerThreads

_POLL_SECONDS = 0.05

_jobs: dict[str, Job] = {}
"""The jobs by the key of their lease. Tasks get that as bytes: Dask may replace a string with its value."""


def packed(job: Job) -> types.SimpleNamespace:
    """Pickle the job into a form that Dask moves without looking inside, and without copying its arrays."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(replace(job, threads=None), protocol=5, buffer_callback=buffers.append)
    return types.SimpleNamespace(
        pickled=pickled, buffers=[np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
    )


def load(lease: bytes, payload: types.SimpleNamespace, cores: int) -> None:
    """Unpack the job, and compile, so that the first real task is as short as any."""
    # The job's arrays share the payload's memory, unless they arrived out of alignment.
    buffers = [buffer if buffer.ctypes.data % 16 == 0 else buffer.copy() for buffer in payload.buffers]
    job: Job = replace(pickle.loads(payload.pickled, buffers=buffers), cancel=np.zeros(1, np.int32))
    if job.part_writer:
        job.part_writer.check()
    if cores > 1:
        job = replace(job, threads=WorkerThreads(cores))
    _jobs[lease.decode()] = job
    worker = distributed.get_worker()
    worker.loop.add_callback(_keep, worker, lease.decode())
    walk_nothing(job.search)


def pack(lease: bytes) -> types.SimpleNamespace:
    return packed(_jobs[lease.decode()])


def work(lease: bytes, shard: Search | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """Run a task, and return its answer in a list. If the job is gone, return [] to keep the log clean."""
    with contextlib.suppress(CancelledError):
        if job := _jobs.get(lease.decode()):
            answer = function(job.within(shard), *arguments)
            return [] if job.cancel[0] else [answer]
    return []


async def _keep(worker: distributed.Worker, lease: str) -> None:
    try:
        while lease in worker.data and worker.status.name in ("running", "paused", "closing_gracefully"):
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        _jobs.pop(lease).cancel[0] = 1  # The job's threads end when the last task lets go of it.
