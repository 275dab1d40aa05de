"""Where and how a search runs. Nothing here changes a bit of the result."""

from __future__ import annotations

import contextlib
import numbers
import os
import sys
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from dask.system import cpu_count

from dpfci.errors import InputError
from dpfci.scheduling.task import Executor, Job
from dpfci.scheduling.threads import ThreadExecutor

if TYPE_CHECKING:
    from distributed import Client

MAX_WORKERS = 4096
_SECONDS_TO_ANSWER = 30
_answered: WeakKeyDictionary[Client, int] = WeakKeyDictionary()
"""Each client's event loop has answered in the process of this id."""


@dataclass(frozen=True)
class Execution:
    """A choice of `workers` local threads or a `client`. The default is the active client, or every core."""

    workers: int | None = None
    client: Client | None = None
    checkpoint: str | os.PathLike[str] | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            whole = isinstance(self.workers, numbers.Integral) and not isinstance(self.workers, bool)
            if not whole or not 1 <= self.workers <= MAX_WORKERS:
                raise InputError(
                    f"`workers` must be a whole number from 1 to {MAX_WORKERS}, not {self.workers!r}; "
                    "leave it out to use every core"
                )
            object.__setattr__(self, "workers", int(self.workers))
        if self.client is not None:
            self._check_client()
        if self.checkpoint is not None:
            path = os.fspath(self.checkpoint) if isinstance(self.checkpoint, str | os.PathLike) else ""
            if not path or "://" in path:
                raise InputError(f"`checkpoint` must be a folder on this machine, not {self.checkpoint!r}")

    def executor_factory(self, job: Job) -> Executor:
        """A search by passes shares each pass among the local threads, or the workers that hold the parts."""
        source = getattr(job.search, "source", None)
        if (client := self.find_client()) and not (source and source.is_in_parts):
            from dpfci.clusters.remote import ClusterExecutor

            return ClusterExecutor(job, client)
        if source:
            source.threads = self.workers or cpu_count()
        return ThreadExecutor(job, 1 if source else self.workers)

    def find_client(self) -> Client | None:
        """Return the client to use, or None for local threads. This never imports distributed."""
        if self.client is None and self.workers is None and (distributed := sys.modules.get("distributed")):
            with contextlib.suppress(ValueError):
                distributed.get_worker()
                return None  # A Dask task mines where it is, unless it names a client.
            with contextlib.suppress(ValueError):
                active = distributed.default_client()
                return active if not active.asynchronous and _is_ours(active) else None
        return self.client

    def _check_client(self) -> None:
        from distributed import Client

        if not isinstance(self.client, Client):
            raise InputError(f"`client` must be a distributed.Client, not {self.client!r}")
        if self.workers is not None:
            raise InputError("`workers` counts local threads, and a cluster has its own: leave it out")
        if self.client.status != "running":
            raise InputError(f"`client` is {self.client.status}: connect a new one")
        if self.client.asynchronous:
            raise InputError("`client` is asynchronous, and mining blocks: call it with asyncio.to_thread")
        if not _is_ours(self.client):
            raise InputError(
                "`client` was made before this process was forked, and does not work in it: give "
                "`scheduler` its address, and start processes with multiprocessing's spawn method"
            )


def _is_ours(client: Client) -> bool:
    """Tell whether this process made the client: a forked child inherits one without its thread."""
    if client not in _answered and client.loop and threading.active_count() > 1:
        client.loop.add_callback((answer := threading.Event()).set)
        if answer.wait(_SECONDS_TO_ANSWER):
            _answered[client] = os.getpid()
    return _answered.setdefault(client, 0) == os.getpid()
