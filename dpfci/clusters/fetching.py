"""Fetching results to the coordinator. A client's own `gather` would retry an unreachable worker for ever."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable
from typing import Any

import distributed

from dpfci.clusters.worker_state import WorkerLost
from dpfci.errors import RunError

BROKEN_SECONDS = 120.0
"""The run ends when a result that it needs has been unreachable for this long."""
_POLL_SECONDS = 0.2


async def fetched(client: distributed.Client, future: distributed.Future) -> Any:
    """Fetch the result of a task that is pinned to a worker. Raise WorkerLost if it cannot be had."""
    await future.exception()
    if future.status != "finished":
        return await future
    reply = await _ask(client.scheduler.gather(keys=[future.key]))
    if reply["status"] != "OK":
        raise WorkerLost
    return reply["data"][future.key]


async def gathered(client: distributed.Client, futures: list[distributed.Future]) -> list[Any]:
    """Fetch the results of unpinned tasks, and wait while Dask recomputes any that are lost."""
    keys, since = [future.key for future in futures], 0.0
    while True:
        for future in futures:
            await future.exception()
            if future.status in ("error", "cancelled"):
                await future
        holders = await _ask(client.scheduler.who_has(keys=keys))
        if not all(holders.values()):
            since = 0.0
        elif (reply := await _ask(client.scheduler.gather(keys=keys)))["status"] == "OK":
            return [reply["data"][key] for key in keys]
        elif time.monotonic() > (since := since or time.monotonic()) + BROKEN_SECONDS:
            holder = holders[reply["keys"][0]][0]
            raise RunError(f"the scheduler cannot reach worker {holder}, whose data the run needs")
        await asyncio.sleep(_POLL_SECONDS)


async def _ask(question: Awaitable[Any]) -> Any:
    try:
        return await question
    except OSError as error:
        raise scheduler_lost() from error


def scheduler_lost() -> RunError:
    return RunError("lost the connection to the scheduler; with `checkpoint`, the same command resumes")
