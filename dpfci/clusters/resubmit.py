"""Keeping a spec's cluster at its size: a job that ends, as at its time limit, is submitted again."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import dask
from dask.utils import parse_timedelta
from distributed import SpecCluster, Status

from dpfci.clusters.internals import submit_jobs
from dpfci.clusters.queues import ended_jobs
from dpfci.errors import RunError
from dpfci.scheduling.progress import notice

MAX_FAILURES = 3
"""A job that fails this many times in a row is not submitted again."""
SECONDS_OF_USE = 20.0
"""A job counts as failed if its workers stayed for less than this."""

_POLL_SECONDS = 0.5

failures: WeakKeyDictionary[Any, RunError] = WeakKeyDictionary()
"""The error of each cluster that will get no more workers."""


@dataclass
class _JobState:
    """What is known of one job of the cluster. Its count of failures passes on to its replacement."""

    failures: int = 0
    first_seen: float | None = None
    last_seen: float = field(default_factory=time.monotonic)
    """When the job last had a worker, or was waiting in the queue."""
    cause: str = ""


class Resubmitter:
    """A watcher that replaces the jobs which have ended. It runs on the cluster's event loop."""

    def __init__(self, cluster: SpecCluster) -> None:
        self._cluster = cluster
        self._states: dict[Hashable, _JobState] = {}
        self._serial = itertools.count(1)
        self._ended: set[str] = set()  # Ids of jobs that the batch system no longer has.
        self._asked = time.monotonic()
        # A nanny may yet start its worker again. A batch system is asked no more often than this, either.
        self._grace = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))

    async def run(self) -> None:
        cluster = self._cluster
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self._ask_queue()
            self._states = {name: self._states.get(name) or _JobState() for name in cluster.worker_spec}
            present = {worker["name"] for worker in cluster.scheduler_info["workers"].values()}
            for name, state in list(self._states.items()):
                if cluster.status != Status.running:
                    return
                if name in cluster.worker_spec and self._has_ended(name, state, present):
                    await self._replace(name, state)

    def _has_ended(self, name: Hashable, state: _JobState, present: set[Hashable]) -> bool:
        job, now = self._cluster.workers.get(name), time.monotonic()
        if hasattr(job, "proc"):  # Over SSH, where the workers go by their addresses.
            working = job.status == Status.running and not job.proc.is_closing()
        else:
            # A job of several processes adds -0, -1 and so on, whether or not its spec lists them.
            working = any(f"{worker}-".startswith(f"{name}-") for worker in present)
        if working:
            state.first_seen = state.first_seen or now
        waiting = not (state.first_seen or state.cause or getattr(job, "job_id", None) in self._ended)
        if working or waiting:
            state.last_seen = now
        return now > state.last_seen + self._grace

    async def _replace(self, name: Hashable, state: _JobState) -> None:
        cluster = self._cluster
        served = state.first_seen and state.last_seen > state.first_seen + SECONDS_OF_USE
        count = 0 if served else state.failures + 1
        cause = state.cause or ("its workers left at once" if state.first_seen else "it ended with no worker")
        spec, successor = cluster.worker_spec.pop(name), _JobState(count)
        if count < MAX_FAILURES:
            # Under a new name, since Dask is about to close whatever has the old one.
            new_name = f"{str(name).partition('+')[0]}+{next(self._serial)}"
            cluster.worker_spec[new_name], self._states[new_name] = spec, successor
            notice(f"the cluster's job {name} has ended; starting another")
        else:
            fault = f"a job of the cluster failed {count} times in a row, the last time because {cause}"
            if cluster.worker_spec:
                notice(f"{fault}: going on without it")
            else:
                failures[cluster] = RunError(f"{fault}, and no other is left: see the jobs' logs")
        try:
            await submit_jobs(cluster)
        except Exception as error:
            successor.cause = f"it could not be started ({type(error).__name__}: {error})"

    async def _ask_queue(self) -> None:
        """Ask the batch system about the jobs that have brought no worker yet."""
        unseen = [
            job
            for name, job in self._cluster.workers.items()
            if getattr(job, "job_id", None) and name in self._states and not self._states[name].first_seen
        ]
        if unseen and time.monotonic() > self._asked + self._grace:
            self._ended, self._asked = await asyncio.to_thread(ended_jobs, unseen), time.monotonic()
