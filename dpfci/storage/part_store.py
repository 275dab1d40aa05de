"""Where values that are too large to hold all at once are made and kept: on a cluster, or on this disk."""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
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
"""The future of a value in a `PartStore`. The value is kept for as long as the future is."""

_FAN_IN = 4
_FILE_BYTES = 512 << 20
_SMALL = 16 << 10
_TICK = 0.1


class PartStore(Protocol):
    """A runner of pure functions, which may run twice. A `PartFuture` argument is passed as its value."""

    @property
    def memory(self) -> int:
        """The bytes that one worker may use in all."""

    @property
    def threads(self) -> int:
        """The number of tasks that share one worker's memory."""

    @property
    def workers(self) -> int: ...

    @property
    def alive(self) -> bool:
        """Whether the store's values can still be fetched."""

    def share(self, value: Any) -> PartFuture:
        """Store a value that many tasks take, so that it travels once to each worker."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> PartFuture: ...

    def submit_many(
        self, count: int, function: Callable[..., Sequence[Any]], *arguments: Any
    ) -> list[PartFuture]:
        """Run a function that returns `count` values, and return a separate future for each."""

    def submit_local(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run a function as `submit` does, but return a future that an `Executor` can take as a shard."""

    def fetch(self, futures: Sequence[PartFuture], at_once: int = 1) -> Iterator[Any]:
        """Yield the values in order, and raise the error of the first that failed."""

    def cancel_pending(self) -> None:
        """Abandon whatever still runs. The values that are made stay, and further tasks may follow."""


def fold(
    store: PartStore, function: Callable[..., Any], futures: Sequence[PartFuture], *first: Any
) -> PartFuture:
    """Combine neighbours by `function(*first, *values)` until one is left, in a tree of a fixed shape."""
    while len(futures) > 1:
        futures = [
            store.submit(function, *first, *futures[at : at + _FAN_IN])
            for at in range(0, len(futures), _FAN_IN)
        ]
    return futures[0]


class InlinePartStore:
    """A `PartStore` for data in memory. It runs each function at once, and a value is its own future."""

    memory, threads, workers, alive = 0, 1, 1, True

    def share(self, value: Any) -> PartFuture:
        return value

    def submit(self, function: Callable[..., Any], *arguments: Any) -> PartFuture:
        return function(*arguments)

    submit_local = submit

    def submit_many(self, count: int, function: Callable[..., Sequence[Any]], *arguments: Any) -> list[Any]:
        return list(function(*arguments))

    def fetch(self, futures: Sequence[PartFuture], at_once: int = 1) -> Iterator[Any]:
        return iter(futures)

    def cancel_pending(self) -> None:
        """Do nothing, since no function is ever left running."""


class _SpillFile:
    """A temporary file with no name, so that it goes when its last value does, or when the process dies."""

    def __init__(self, folder: str) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.size, self.lock = 0, threading.Lock()
        weakref.finalize(self, self.file.close)


class _Spilled(NamedTuple):
    """Where a pickled value lies in a spill file: its start, and the sizes of its buffers."""

    spill: _SpillFile
    start: int
    sizes: list[int]

    def load(self) -> Any:
        buffers = [np.empty(size, np.uint8).data for size in self.sizes]
        with self.spill.lock:
            self.spill.file.seek(self.start)
            for buffer in buffers:
                self.spill.file.readinto(buffer)
        return pickle.loads(buffers[0], buffers=buffers[1:])


class _LocalFuture(Future[Any]):
    """The `PartFuture` of a `LocalPartStore`."""

    def value(self) -> Any:
        kept = self.result()
        return kept.load() if isinstance(kept, _Spilled) else kept


class LocalPartStore:
    """A `PartStore` of local threads, whose values wait in temporary files, unless `spills` is false.

    Tasks start in the order given, so whatever one waits for has started before it.
    """

    workers, alive = 1, True

    def __init__(self, threads: int, memory: int, spills: bool = True) -> None:
        self.threads, self.memory, self.spills = threads, memory, spills
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="dpfci")
        self._spill_file: _SpillFile | None = None
        self._lock = threading.Lock()

    def share(self, value: Any) -> PartFuture:
        output = _LocalFuture()
        output.set_result(value)
        return output

    def submit(self, function: Callable[..., Any], *arguments: Any) -> PartFuture:
        return self.submit_many(1, lambda *values: [function(*values)], *arguments)[0]

    def submit_many(
        self, count: int, function: Callable[..., Sequence[Any]], *arguments: Any
    ) -> list[PartFuture]:
        outputs = [_LocalFuture() for _ in range(count)]
        wanted = list(map(weakref.ref, outputs))

        def settle(future: Future[list[Any]]) -> None:
            for at, output in enumerate(each() for each in wanted):
                if output is None:
                    continue
                if future.cancelled():
                    output.set_exception(RunError("the run was cancelled"))
                elif error := future.exception():
                    output.set_exception(error)
                else:
                    output.set_result(future.result()[at])

        def work() -> list[Any]:
            if not any(each() for each in wanted):
                return []
            return [self._spill(value) if self.spills else value for value in _called(function, arguments)]

        self._pool.submit(work).add_done_callback(settle)
        return list(outputs)

    def submit_local(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._pool.submit(_called, function, arguments)

    def fetch(self, futures: Sequence[PartFuture], at_once: int = 1) -> Iterator[Any]:
        for output in futures:
            while wait([output], _TICK).not_done:  # On some systems Ctrl-C cannot end a long wait.
                pass
            yield output.value()

    def cancel_pending(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._pool, self._spill_file = ThreadPoolExecutor(self.threads, thread_name_prefix="dpfci"), None

    def check_room(self, least: int) -> None:
        """Refuse data that needs more bytes than the folder for spill files has free."""
        with contextlib.suppress(OSError):  # The first file that is written will name the fault.
            os.makedirs(folder := _scratch_folder(), exist_ok=True)
            if least > (free := shutil.disk_usage(folder).free):
                raise _no_room(f"it takes at least {least / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free")

    def _spill(self, value: Any) -> Any:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        views = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
        sizes = [view.nbytes for view in views]
        if sum(sizes) < _SMALL:  # A copy, since a small view may keep a large array alive.
            return pickle.loads(pickled, buffers=[bytearray(view) for view in views[1:]])
        folder = _scratch_folder()
        try:
            with self._lock:
                if self._spill_file is None or self._spill_file.size > _FILE_BYTES:
                    os.makedirs(folder, exist_ok=True)
                    self._spill_file = _SpillFile(folder)
                spill, start = self._spill_file, self._spill_file.size
                spill.size += sum(sizes)
            with spill.lock:
                spill.file.seek(start)
                spill.file.writelines(views)
                spill.file.flush()
        except OSError as error:
            raise _no_room(error.strerror) from None
        return _Spilled(spill, start, sizes)


def _called(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(*map(_value, arguments))


def _value(argument: Any) -> Any:
    if hasattr(argument, "__dask_graph__"):
        return argument.compute(scheduler="sync")
    return argument.value() if isinstance(argument, _LocalFuture) else argument


def _no_room(cause: str | None) -> RunError:
    return RunError(
        f"data larger than memory cannot be kept in {_scratch_folder()}: {cause}. "
        "Name a folder with more room in TMPDIR"
    )


def _scratch_folder() -> str:
    """Return the folder for spill files. The default is not /tmp, which is often held in memory."""
    return os.environ.get("TMPDIR") or platformdirs.user_cache_dir("dpfci")
