"""The memory that a kernel works in. Kernels allocate nothing, so each thread brings its own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dpfci.kernels.arena import LINE, Arena, ArenaFull
from dpfci.kernels.memory import Record
from dpfci.kernels.output import Output
from dpfci.search.protocol import Found, Harvest, Stretch

OUTPUT_ROWS = 1 << 17
"""A walk ends early when it has found this many."""
ARENA_BYTES = 3 << 20
_ARENA_GROWTH = 8
_MOST_BUDGET = 1 << 60
_INTEGER_COLUMNS = {"count": np.int64, "method": np.uint8, "probabilistic_support": np.int64}


class Memory:
    """Keeps alive the arrays that records point to."""

    def __init__(self) -> None:
        self._arrays: list[NDArray[Any]] = []

    def address(self, array: NDArray[Any]) -> int:
        self._arrays.append(array)
        return array.ctypes.data

    def record(self, kind: type[Record], /, **fields: Any) -> NDArray[Any]:
        """One record. Its pointers are given as arrays or records, and fields left out are 0."""
        values = (fields.get(name, 0) for name in kind.dtype.names or ())
        return np.array(
            [tuple(self.address(v) if isinstance(v, np.ndarray) else v for v in values)], kind.dtype
        )

    def arena(self, size: int) -> NDArray[Any]:
        """An `Arena` of so many bytes. The system only supplies the pages that get used."""
        top = -(-self.address(np.empty(size + 2 * LINE, np.uint8)) // LINE) * LINE
        return self.record(Arena, top=top, end=top + size)


class OutputBuffer:
    """An `Output` with some of its columns, for itemsets of up to `longest` items."""

    def __init__(self, memory: Memory, columns: Iterable[str], longest: int) -> None:
        self._offsets, self._items = (
            np.zeros(OUTPUT_ROWS + 1, np.int32),
            np.empty(16 * OUTPUT_ROWS + longest, np.int32),
        )
        self._columns = {
            name: np.empty(OUTPUT_ROWS, np.int64 if name in _INTEGER_COLUMNS else float) for name in columns
        }
        self.record = memory.record(
            Output,
            capacity=OUTPUT_ROWS,
            item_capacity=16 * OUTPUT_ROWS,
            offsets=self._offsets,
            items=self._items,
            **self._columns,
        )

    def copy(self) -> Found:
        size, borderline_out = self.record[["size", "borderline_out"]].item()
        offsets = self._offsets[: size + 1].copy()
        columns = {
            name: values[:size].astype(_INTEGER_COLUMNS.get(name, float))
            for name, values in self._columns.items()
        }
        return Found(offsets, self._items[: offsets[-1]].copy(), columns, borderline_out)


class Walker(Protocol):
    """One thread's memory for one search."""

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> Harvest:
        """As `Search.walk`, but it may raise ArenaFull."""


class Walkers(threading.local):
    """Keeps a walker for each thread, and starts again with a larger one when its arena is full."""

    def __init__(self) -> None:
        self._walker: Walker | None = None
        self._arena_bytes = ARENA_BYTES

    def walk(
        self, make: Callable[[int], Walker], stretch: Stretch, budget: int, cancel: NDArray[np.int32]
    ) -> Harvest:
        while True:
            # A walk that fails leaves its walker in no known state.
            walker, self._walker = self._walker or make(self._arena_bytes), None
            try:
                harvest = walker.walk(stretch, min(budget, _MOST_BUDGET), cancel)
            except ArenaFull:
                self._arena_bytes *= _ARENA_GROWTH
            else:
                self._walker = walker
                return harvest
