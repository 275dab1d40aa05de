"""One thread's memory for the closed search, and the call into the kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.kernels.arena import LINE, Arena
from dpfci.kernels.closed import spectrum, walk
from dpfci.kernels.closed.records import SUM_WORDS, Gaps, Node, Output, Support, Work
from dpfci.kernels.memory import Record
from dpfci.search.protocol import Found, Prefix

_COLUMNS = {
    "count": ("counts", np.int64),
    "expected_support": ("means", np.float64),
    "frequent_probability": ("frequents", np.float64),
    "probability": ("probabilities", np.float64),
    "error": ("errors", np.float64),
    "method": ("methods", np.int64),
}


class Memory:
    """Keeps alive the arrays that records point to."""

    def __init__(self) -> None:
        self._arrays: list[NDArray[Any]] = []

    def address(self, array: NDArray[Any]) -> int:
        self._arrays.append(array)
        return array.ctypes.data

    def record(self, kind: type[Record], /, **fields: Any) -> NDArray[Any]:
        """One record. Its pointers are given as arrays or records."""
        values = (fields.get(name, 0) for name in kind.dtype.names or ())
        return np.array(
            [tuple(self.address(v) if isinstance(v, np.ndarray) else v for v in values)], kind.dtype
        )


class Walker:
    """A stack of nodes that starts with the given open ones, which are only read."""

    def __init__(
        self, goal: NDArray[Any], opened: NDArray[Any], longest: int, arena_bytes: int, capacity: int
    ) -> None:
        self._memory = memory = Memory()
        self.arena_bytes = arena_bytes
        start = -(-memory.address(np.empty(arena_bytes + 2 * LINE, np.uint8)) // LINE) * LINE
        self.nodes = np.zeros(longest + 3, Node.dtype)
        self.nodes[: len(opened)] = opened
        self.nodes["top"][: len(opened)] = start
        self._offsets, self._items = (
            np.zeros(capacity + 1, np.int32),
            np.empty(16 * capacity + longest, np.int32),
        )
        self._columns = {field: np.empty(capacity, dtype) for field, dtype in _COLUMNS.values()}
        self._output = memory.record(
            Output,
            capacity=capacity,
            item_capacity=16 * capacity,
            offsets=self._offsets,
            items=self._items,
            **self._columns,
        )
        support = memory.record(
            Support,
            scratch=np.empty(SUM_WORDS),
            circles=np.empty(spectrum.KEPT_CIRCLES**2 * spectrum.CIRCLE_BLOCK),
            circle_supports=np.zeros(spectrum.KEPT_CIRCLES, np.int64),
        )
        self.work = memory.record(
            Work,
            goal=goal,
            arena=memory.record(Arena, end=start + arena_bytes),
            nodes=self.nodes,
            open_depth=len(opened) - 1,
            support=support,
            gaps=memory.record(Gaps),
            output=self._output,
            item_tallies=np.zeros(opened["slots"][-1], np.int64),
            item_marks=np.zeros(opened["slots"][-1], np.int32),
        )

    @property
    def open_depth(self) -> int:
        return int(self.work["open_depth"][0])

    def walk(
        self, start: Prefix, stop: Prefix, budget: int, cancel: NDArray[np.int32]
    ) -> tuple[Found, NDArray[Any], int]:
        """Return what was found, the nodes whose branches lead to the next one (none at the end), and the work."""
        self._output["size"] = self._output["borderline_out"] = 0
        self.work["cancel"] = cancel.ctypes.data
        depth = walk.walk(
            self.work.view(np.int64), np.array(start, np.int64), np.array(stop, np.int64), budget
        )
        size = int(self._output["size"][0])
        columns = {
            name: self._columns[field][:size].astype(np.uint8 if name == "method" else dtype)
            for name, (field, dtype) in _COLUMNS.items()
        }
        offsets = self._offsets[: size + 1].copy()
        found = Found(
            offsets, self._items[: offsets[-1]].copy(), columns, int(self._output["borderline_out"][0])
        )
        return found, self.nodes[: depth + 1], int(self.work["spent"][0])
