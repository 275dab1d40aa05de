"""One worker as a run knows it, and the ways in which a call to it can fail."""

from __future__ import annotations

import asyncio
import concurrent.futures
import time
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

import distributed

_POLL_SECONDS = 1.0


class WorkerLost(Exception):
    """The worker of a task has died, paused, or left."""


class PeerUnreachable(Exception):
    """The worker of a task cannot fetch the task's argument from another worker."""


@dataclass(eq=False)
class WorkerState:
    """A worker, from when it is seen running until it is not. If it comes back, it gets a new state."""

    address: str
    cores: int
    gone: asyncio.Future[None] = field(default_factory=asyncio.Future)
    lease: distributed.Future | None = None
    """The result of its inspection, if it passed. The worker keeps the job for as long as it holds this."""
    problem: str = ""
    link_failed_at: float = 0.0
    link_failing_since: float = 0.0
    """When it was last, and first, seen failing to fetch from another worker. Both are 0 once it can."""
    calls: dict[object, float] = field(default_factory=dict)
    """When each call that it has not answered was made."""

    @property
    def seconds_unanswered(self) -> float:
        """The seconds since the oldest call that the worker has not answered."""
        now = time.monotonic()
        return now - min(self.calls.copy().values(), default=now)

    @property
    def job_key(self) -> bytes:
        """The key under which the worker keeps its job, which is that of the lease."""
        assert self.lease
        return str(self.lease.key).encode()

    async def unless_lost(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """Await a call to the worker. Raise WorkerLost or PeerUnreachable if no answer can come."""
        waiting = asyncio.create_task(coroutine)
        self.calls[waiting] = time.monotonic()
        try:
            while not waiting.done() and not self.gone.done():
                await asyncio.wait([waiting, self.gone], timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED")
                if self.link_failed_at and not waiting.done() and self.link_failed_at > self.calls[waiting]:
                    raise PeerUnreachable
            if self.gone.done() or waiting.cancelled():
                raise WorkerLost
            return waiting.result()
        except (distributed.KilledWorker, concurrent.futures.CancelledError):
            raise WorkerLost from None
        finally:
            del self.calls[waiting]
            waiting.cancel()  # This also keeps asyncio from logging an error that came too late.
