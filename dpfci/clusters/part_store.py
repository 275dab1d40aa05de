"""A `PartStore` on a cluster. Dask places the tasks, moves and spills values, and recomputes lost ones."""

from __future__ import annotations

import operator
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
import distributed
from dask import is_dask_collection
from distributed.system import MEMORY_LIMIT

from dpfci.clusters.build import search_code_hash
from dpfci.clusters.monitor import WorkerMonitor
from dpfci.errors import InputError, RunError
from dpfci.storage.part_store import PartFuture


class ClusterPartStore:
    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self._opened: WorkerMonitor | None = None
        self._depths: WeakKeyDictionary[distributed.Future, int] = WeakKeyDictionary()

    @property
    def alive(self) -> bool:
        return bool(self._client.status == "running")

    @cached_property
    def _sizes(self) -> list[tuple[int, int]]:
        """Each worker's memory and threads. This waits until there is a usable worker."""
        while True:
            usable = self._monitor.usable
            everyone = self._client.sync(self._client.scheduler.identity)["workers"]
            known = [each for address, each in everyone.items() if address in usable]
            if known:
                return [
                    (each["memory_limit"] or MEMORY_LIMIT // len(known), each["nthreads"]) for each in known
                ]
            self._monitor.wait()

    @property
    def memory(self) -> int:
        return min(memory for memory, _ in self._sizes)

    @property
    def threads(self) -> int:
        return max(threads for _, threads in self._sizes)

    @property
    def workers(self) -> int:
        return max(len(self._monitor.usable), 1)

    def share(self, value: Any) -> PartFuture:
        """Send a value as a task, not by `scatter`, so that the scheduler keeps it when workers die."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.submit(pickle.loads, cloudpickle.dumps(value))

    def submit(self, function: Callable[..., Any], *arguments: Any) -> PartFuture:
        """Submit a task at a higher priority than its inputs, so that those are soon freed."""
        given = [self._client.compute(each) if is_dask_collection(each) else each for each in arguments]
        depth = 1 + max(
            (self._depths.get(each, 0) for each in given if isinstance(each, distributed.Future)), default=0
        )
        key = self._monitor.key(getattr(function, "__name__", "task").strip("_"))
        usable = self._monitor.usable
        where = (
            {"workers": usable, "allow_other_workers": True}
            if 0 < len(usable) < len(self._monitor.workers)
            else {}
        )
        build = search_code_hash().encode()
        future = self._client.submit(_checked, build, function, *given, key=key, priority=depth, **where)
        self._depths[future] = depth
        return future

    submit_local = submit

    def submit_many(
        self, count: int, function: Callable[..., Sequence[Any]], *arguments: Any
    ) -> list[PartFuture]:
        whole = self.submit(function, *arguments)
        keys = [self._monitor.key("piece") for _ in range(count)]
        depth = self._depths[whole] + 1
        pieces = self._client.map(operator.getitem, [whole] * count, range(count), key=keys, priority=depth)
        self._depths.update(dict.fromkeys(pieces, depth))
        return list(pieces)

    def fetch(self, futures: Sequence[PartFuture], at_once: int = 1) -> Iterator[Any]:
        for start in range(0, len(futures), at_once):
            try:
                values = self._monitor.gather(list(futures[start : start + at_once]))
            except (InputError, RunError):
                raise
            except Exception as error:
                self._monitor.check_scheduler()
                raise _failure(error) from error
            yield from values

    def cancel_pending(self) -> None:
        if self._opened:
            self._opened.close()
        self._opened = None

    @property
    def _monitor(self) -> WorkerMonitor:
        if not self._opened:
            self._opened = WorkerMonitor(self._client)
            self._opened.open()
            self._opened.wait()
        return self._opened


def _checked(build: bytes, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function if this worker's build is right: Dask may pick one that has not been inspected."""
    if build.decode() != search_code_hash():
        raise RunError(f"worker {distributed.get_worker().address} has another build of dpfci than this run")
    return function(*arguments)


def _failure(error: Exception) -> RunError:
    if isinstance(error, distributed.KilledWorker):
        return RunError(
            f"workers keep dying on one part of the data, the last at {error.last_worker.address}. "
            "They may be short of memory, or of disk in Dask's spill folder: see their logs."
        )
    return RunError(f"a task on a part of the data failed: {type(error).__name__}: {error}")
