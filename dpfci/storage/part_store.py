"""Where values that are too large to hold all at once are made and kept: on a cluster, or on this disk."""

from __future__ import annotations

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, Protocol

import numpy as np
import platformdirs

from dpfci.errors import RunError

PartFuture = Any
"""A value in a depot, which may not have been computed yet. It is kept for as long as this is."""

_FAN_IN = 4
_FILE_BYTES = 512 << 20
_SMALL = 16 << 10
_TICK = 0.1


class PartStore(Protocol):
    """A `PartFuture` argument reaches its function as the value. Functions are pure, and may run twice."""

    @property
    def memory(self) -> int:
        """The bytes that one worker may use in all."""

    @property
    def threads(self) -> int:
        """The tasks that share those bytes."""

    @property
    def workers(self) -> int: ...

    @property
    def alive(self) -> bool:
        """Whether its values can still be had."""

    def share(self, value: Any) -> PartFuture:
        """A value that many tasks take, so that it travels once to each worker."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> PartFuture: ...

    def submit_many(
        self, count: int, function: Callable[..., Sequence[Any]], *arguments: Any
    ) -> list[PartFuture]:
        """The `count` values that the function returns, each of which travels on its own."""

    def submit_local(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """As `submit`, but gives a future that a crew's tasks can take."""

    def fetch(self, held: Sequence[PartFuture], at_once: int = 1) -> Iterator[Any]:
        """The values in order. The error of the first that has one is raised."""

    def cancel_pending(self) -> None:
        """Abandon whatever still runs. The values that are made stay, and further tasks may follow."""


def fold(
    store: PartStore, function: Callable[..., Any], held: Sequence[PartFuture], *first: Any
) -> PartFuture:
    """Combine neighbours by `function(*first, *values)` until one is left, in a tree of a fixed shape."""
    while len(held) > 1:
        held = [
            store.submit(function, *first, *held[at : at + _FAN_IN]) for at in range(0, len(held), _FAN_IN)
        ]
    return held[0]


class _Scroll:
    """A temporary file with no name, so that it goes when its last value does, or when the process dies."""

    def __init__(self, folder: str) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.size, self.lock = 0, threading.Lock()
        weakref.finalize(self, self.file.close)


class _Shelved(NamedTuple):
    scroll: _Scroll
    start: int
    sizes: list[int]

    def load(self) -> Any:
        buffers = [np.empty(size, np.uint8).data for size in self.sizes]
        with self.scroll.lock:
            self.scroll.file.seek(self.start)
            for buffer in buffers:
                self.scroll.file.readinto(buffer)
        return pickle.loads(buffers[0], buffers=buffers[1:])


class _Ticket(Future[Any]):
    """The `PartFuture` of a `DiskPartStore`."""

    def value(self) -> Any:
        kept = self.result()
        return kept.load() if isinstance(kept, _Shelved) else kept


class DiskPartStore:
    """A `PartStore` of local threads, whose values wait in temporary files.

    Tasks start in the order given, so whatever one waits for has started before it.
    """

    workers, alive = 1, True

    def __init__(self, threads: int, memory: int) -> None:
        self.threads, self.memory = threads, memory
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="dpfci")
        self._scroll: _Scroll | None = None
        self._lock = threading.Lock()

    def share(self, value: Any) -> PartFuture:
        ticket = _Ticket()
        ticket.set_result(value)
        return ticket

    def submit(self, function: Callable[..., Any], *arguments: Any) -> PartFuture:
        return self.submit_many(1, lambda *values: [function(*values)], *arguments)[0]

    def submit_many(
        self, count: int, function: Callable[..., Sequence[Any]], *arguments: Any
    ) -> list[PartFuture]:
        tickets = [_Ticket() for _ in range(count)]
        wanted = list(map(weakref.ref, tickets))

        def settle(future: Future[list[Any]]) -> None:
            for at, ticket in enumerate(each() for each in wanted):
                if ticket is None:
                    continue
                if future.cancelled():
                    ticket.set_exception(RunError("the run was given up"))
                elif error := future.exception():
                    ticket.set_exception(error)
                else:
                    ticket.set_result(future.result()[at])

        def work() -> list[Any]:
            if not any(each() for each in wanted):
                return []
            return [self._shelve(value) for value in _called(function, arguments)]

        self._pool.submit(work).add_done_callback(settle)
        return list(tickets)

    def submit_local(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._pool.submit(_called, function, arguments)

    def fetch(self, held: Sequence[PartFuture], at_once: int = 1) -> Iterator[Any]:
        for ticket in held:
            while wait([ticket], _TICK).not_done:  # Ctrl-C is not heard in one long wait everywhere.
                pass
            yield ticket.value()

    def cancel_pending(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._pool, self._scroll = ThreadPoolExecutor(self.threads, thread_name_prefix="dpfci"), None

    def _shelve(self, value: Any) -> Any:
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        views = [memoryview(outline), *(buffer.raw() for buffer in buffers)]
        sizes = [view.nbytes for view in views]
        if sum(sizes) < _SMALL:  # A copy, since a small view may keep a large array alive.
            return pickle.loads(outline, buffers=[bytearray(view) for view in views[1:]])
        folder = _scratch_folder()
        try:
            with self._lock:
                if self._scroll is None or self._scroll.size > _FILE_BYTES:
                    os.makedirs(folder, exist_ok=True)
                    self._scroll = _Scroll(folder)
                scroll, start = self._scroll, self._scroll.size
                scroll.size += sum(sizes)
            with scroll.lock:
                scroll.file.seek(start)
                scroll.file.writelines(views)
                scroll.file.flush()
        except OSError as error:
            raise RunError(
                f"data larger than memory cannot be kept in {folder}: {error.strerror}. "
                "Name a folder with more room in TMPDIR"
            ) from None
        return _Shelved(scroll, start, sizes)


def _called(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(*map(_value, arguments))


def _value(argument: Any) -> Any:
    if hasattr(argument, "__dask_graph__"):
        return argument.compute(scheduler="sync")
    return argument.value() if isinstance(argument, _Ticket) else argument


def _scratch_folder() -> str:
    """Not /tmp by default, which is often held in memory."""
    return os.environ.get("TMPDIR") or platformdirs.user_cache_dir("dpfci")
