"""The delivery of a job to each worker: the coordinator sends it once, and workers pass it to each other."""

from __future__ import annotations

import asyncio
import copy
import warnings
from dataclasses import dataclass

import distributed

from dpfci.clusters import worker_jobs
from dpfci.clusters.monitor import WorkerMonitor
from dpfci.clusters.worker_state import PeerUnreachable, WorkerState
from dpfci.scheduling.task import Job


@dataclass
class _Payload:
    """The packed job, as a result on one worker. It is kept only while others fetch it."""

    source: WorkerState
    future: distributed.Future
    fetching: int = 0


class Delivery:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._payload: _Payload | None = None

    async def deliver(self, monitor: WorkerMonitor, worker: WorkerState, holders: list[WorkerState]) -> None:
        """Load the job on a worker, from one of the `holders` that already have it, if there are any."""
        if not (self._payload and self._payload.fetching and not self._payload.source.gone.done()):
            self._payload = (
                _Payload(holders[0], monitor.pin(holders[0], worker_jobs.pack, holders[0].job_key))
                if holders
                else self._upload(monitor, worker)
            )
        payload = self._payload
        while not await self._load(monitor, worker, payload):
            payload = self._upload(monitor, worker)

    def _upload(self, monitor: WorkerMonitor, worker: WorkerState) -> _Payload:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return _Payload(worker, monitor.pin(worker, copy.copy, worker_jobs.packed(self._job)))

    async def _load(self, monitor: WorkerMonitor, worker: WorkerState, payload: _Payload) -> bool:
        """Load a payload on a worker. Return False if its source has gone, or the worker cannot reach it."""
        payload.fetching += 1
        loading = asyncio.ensure_future(
            monitor.call(worker, worker_jobs.load, worker.job_key, payload.future, worker.cores)
        )
        try:
            if payload.source is not worker:
                await asyncio.wait([loading, payload.source.gone], return_when="FIRST_COMPLETED")
                if payload.source.gone.done() and (not loading.done() or loading.exception()):
                    return False
            await loading
            return True
        except PeerUnreachable:
            return False
        finally:
            loading.cancel()
            payload.fetching -= 1
            if not payload.fetching:
                payload.future.release()
