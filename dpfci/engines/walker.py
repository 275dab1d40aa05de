"""The Python side of a compiled search. Kernels allocate nothing, so each thread has its own buffers."""

from __future__ import annotations

import abc
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.arena import LINE, ArenaFull, aligned, new_arena
from dpfci.compiled.records import Pins
from dpfci.database.excerpt import Excerpt
from dpfci.engines.protocol import Fork, Found, Prefix, Stretch, WalkResult
from dpfci.engines.row_buffer import RowBuffer
from dpfci.engines.tails.float_sums import SCRATCH_WORDS
from dpfci.engines.tails.series import KEPT_WORDS
from dpfci.engines.traversal import PRUNED, Walk

BUFFER_ROWS = 1 << 15
"""A walk ends early when it has found this many itemsets."""
ARENA_BYTES = 16 << 20
_LARGE_ARENA = 128 << 20
"""A full arena grows eightfold up to this size, and then twofold."""
_SLAB_BYTES, _slabs = 16 << 20, threading.local()
_MOST_BUDGET = 1 << 60
_INTEGER_COLUMNS = {"count": np.int64, "method": np.uint8, "probabilistic_support": np.int64}

Answer = TypeVar("Answer")


class WalkerSpec(NamedTuple):
    """A spec says how to make and run one search's walkers."""

    walk: Callable[..., int]
    """This kernel comes from `traversal.depth_first`."""
    write_fork: Callable[..., tuple[int, int]]
    """This kernel writes an open node's itemset and then its branches' items, and counts each."""
    record_type: type[Walk]
    extra_fields: Callable[[Pins], dict[str, Any]]
    """This makes one thread's values for the fields that the search adds to `Walk`."""
    root: NDArray[Any]
    """All threads share what the root node points to, and only read it."""
    columns: list[str]
    longest: int
    """No itemset has more items than this."""
    items: int
    """No node has more branches than this."""


class Walker:
    """A walker is one thread's memory for one search. After raising ArenaFull, it cannot be used again."""

    def __init__(self, spec: WalkerSpec, arena_bytes: int) -> None:
        self._spec, self._pins = spec, Pins()
        self._path = np.zeros(spec.longest + 4, spec.root.dtype)
        self._path[:1] = spec.root
        self._path["top"] = 0
        self._offsets = np.zeros(BUFFER_ROWS + 1, np.int32)
        self._items = np.empty(16 * BUFFER_ROWS + spec.longest + 16, np.int32)
        self._columns = {
            name: np.empty(BUFFER_ROWS, np.int64 if name in _INTEGER_COLUMNS else float)
            for name in spec.columns
        }
        self._buffer = self._pins.record(
            RowBuffer,
            capacity=BUFFER_ROWS,
            item_capacity=16 * BUFFER_ROWS,
            offsets=self._offsets,
            items=self._items,
            **self._columns,
        )
        self._walk = self._pins.record(
            spec.record_type,
            arena=new_arena(self._pins, arena_bytes),
            found=self._buffer,
            path=self._path,
            frequencies=aligned(8 * KEPT_WORDS, np.zeros).view(float),
            lanes=aligned(8 * SCRATCH_WORDS).view(float),
            **spec.extra_fields(self._pins),
        )
        self.state = self._walk.view(np.int64)
        """Kernels take the `Walk` record in this form."""

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> WalkResult:
        path = self._path[: self._run(stretch, budget, cancel)]
        reached = tuple(path["branch"].tolist()) or stretch.stop
        return WalkResult(self._found(), reached, tuple(path["width"].tolist()), self._walk["spent"].item())

    def from_the_root(self) -> Walker:
        """Forget the open nodes, so that the next call makes them anew."""
        self._walk["open_depth"] = 0
        return self

    def node(self, path: Prefix) -> NDArray[Any] | None:
        """Lay out a path and return its last node, or None if pruned. It is valid until the next call."""
        if path:
            self._run(Stretch((*path, 0), (0,)), 1, np.zeros(1, np.int32))
            opened = self._path["opened_by"][1 : min(len(path), self._walk["open_depth"].item()) + 1]
            if tuple(opened.tolist()) != path:
                return None
        node = self._path[len(path) : len(path) + 1]
        return None if node["width"].item() == PRUNED else node

    def fork(self, path: Prefix) -> Fork | None:
        if self.node(path) is None:
            return None
        codes = np.empty(self._spec.longest + self._spec.items + 1, np.int32)
        length, width = self._spec.write_fork(self.state, len(path), codes)
        return Fork(codes[:length].copy(), codes[length : length + width].copy())

    def _run(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> int:
        start, stop = (np.array(prefix, np.int64) for prefix in stretch)
        depth = self._spec.walk(self.state, start, stop, min(budget, _MOST_BUDGET), cancel)
        if cancel[0]:  # Its nodes may be half made.
            self.from_the_root()
        return depth

    def _found(self) -> Found:
        size, borderline_out = self._buffer[["size", "borderline_out"]].item()
        offsets = _copy_out(self._offsets[: size + 1], np.int32)
        columns = {
            name: _copy_out(values[:size], _INTEGER_COLUMNS.get(name, float))
            for name, values in self._columns.items()
        }
        return Found(offsets, _copy_out(self._items[: offsets[-1]], np.int32), columns, borderline_out)


def _copy_out(values: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Return a copy of the values with the given type.

    Long ones are cut from a slab of Arrow's pool, which keeps its pages: fresh ones cost more than the copy.
    """
    size = -(-len(values) * np.dtype(dtype).itemsize // LINE) * LINE
    if not _SLAB_BYTES >> 10 <= size <= _SLAB_BYTES >> 2:
        return values.astype(dtype)
    if len(getattr(_slabs, "rest", ())) < size:
        _slabs.rest = np.frombuffer(pa.allocate_buffer(_SLAB_BYTES), np.uint8)
    copy, _slabs.rest = _slabs.rest[:size].view(dtype)[: len(values)], _slabs.rest[size:]
    copy[:] = values
    return copy


class WalkerCache:
    """This keeps one walker, and retries with a larger one whenever its arena is full."""

    def __init__(self, spec: WalkerSpec, arena_bytes: int) -> None:
        self._spec, self._arena_bytes = spec, arena_bytes
        self._walker: Walker | None = None

    def use(self, action: Callable[[Walker], Answer]) -> Answer:
        while True:
            walker, self._walker = self._walker or Walker(self._spec, self._arena_bytes), None
            try:
                answer = action(walker)
            except ArenaFull:
                self._arena_bytes *= 8 if self._arena_bytes < _LARGE_ARENA else 2
            else:
                self._walker = walker
                return answer


class _ProcessState:
    """A search keeps this state in one process, and does not pickle it."""

    def __init__(self) -> None:
        self.lock, self.threads = threading.Lock(), threading.local()
        self.pins = Pins()
        self.spec: WalkerSpec | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _ProcessState, ()


class CompiledSearch(abc.ABC):
    """This base class gives a `Search` its `walk` and `fork`, from a `WalkerSpec`."""

    def __init__(self, rows: Excerpt) -> None:
        self._rows, self._process = rows, _ProcessState()

    def __sizeof__(self) -> int:
        return self._rows.nbytes

    @abc.abstractmethod
    def _build_spec(self, pins: Pins) -> WalkerSpec:
        """Build the spec, in a process's first task. A coordinator never does, and stays free for Ctrl-C."""

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> WalkResult:
        return self._walkers().use(lambda walker: walker.walk(stretch, budget, cancel))

    def fork(self, path: Prefix) -> Fork | None:
        return self._walkers().use(lambda walker: walker.fork(path))

    def _walkers(self) -> WalkerCache:
        process = self._process
        if not hasattr(process.threads, "walkers"):
            with process.lock:
                process.spec = process.spec or self._build_spec(process.pins)
            process.threads.walkers = WalkerCache(process.spec, ARENA_BYTES)
        return process.threads.walkers
