"""All that dpfci needs of Dask beyond its public interfaces. Each has a test, and Dask has an upper bound."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import distributed
from distributed import SpecCluster, Status


async def submit_jobs(cluster: SpecCluster) -> None:
    """Submit the jobs now: Dask would only log a refusal from the batch system, and wait for ever."""
    try:
        await asyncio.shield(cluster._correct_state_internal())  # Half started jobs would be lost track of.
        for job in list(cluster.workers.values()):
            if job.status != Status.failed:
                await job
    except Exception:
        for job in cluster._created:  # Or closing the cluster fails an assertion, and hides the cause.
            if job.status == Status.created:
                job.status = Status.failed
        raise


def open_clusters() -> set[SpecCluster]:
    """Return this process's clusters, including one whose constructor was interrupted."""
    return set(SpecCluster._instances)


def peer_pinger(seconds: float) -> Callable[..., Coroutine[Any, Any, list[str]]]:
    """Return a function by which a worker lists those that it is fetching from, and that do not answer."""

    async def ping_peers(dask_worker: distributed.Worker) -> list[str]:  # Nested, so it travels by value.
        peers = list(dask_worker.state.in_flight_workers)
        pings = [asyncio.wait_for(dask_worker.rpc(peer).identity(), seconds) for peer in peers]
        answers = await asyncio.gather(*pings, return_exceptions=True)
        return [peer for peer, answer in zip(peers, answers, strict=True) if isinstance(answer, OSError)]

    return ping_peers
