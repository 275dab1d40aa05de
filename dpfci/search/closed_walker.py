"""One thread's memory for the closed search, and the call into the kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.kernels.closed import spectrum, walk
from dpfci.kernels.closed.records import SUM_WORDS, Gaps, Node, Support, Work
from dpfci.options import Options
from dpfci.search.protocol import Harvest, Prefix, Stretch
from dpfci.search.workspace import Memory, OutputBuffer

_COLUMNS = Options(kind="closed").columns


def _kernel_path(prefix: Prefix) -> NDArray[np.int64]:
    """The scheduler's branch 0 is the root's own row, and the root is branch 0 of the kernel's node 0."""
    return np.array((0, prefix[0] - 1, *prefix[1:]) if prefix[0] else (0,), np.int64)


class ClosedWalker:
    """A stack of nodes that starts with the given open ones, whose memory it only reads."""

    def __init__(self, goal: NDArray[Any], opened: NDArray[Any], longest: int, arena_bytes: int) -> None:
        self._memory = memory = Memory()
        arena = memory.arena(arena_bytes)
        self._nodes = np.zeros(longest + 3, Node.dtype)
        self._nodes[: len(opened)] = opened
        self._nodes["top"] = arena["top"]
        self._output = OutputBuffer(memory, _COLUMNS, longest)
        support = memory.record(
            Support,
            scratch=np.empty(SUM_WORDS),
            circles=np.empty(spectrum.KEPT_CIRCLES**2 * spectrum.CIRCLE_BLOCK),
            circle_supports=np.zeros(spectrum.KEPT_CIRCLES, np.int64),
        )
        self.work = memory.record(
            Work,
            goal=goal,
            arena=arena,
            nodes=self._nodes,
            open_depth=len(opened) - 1,
            support=support,
            gaps=memory.record(Gaps),
            output=self._output.record,
            item_tallies=np.zeros(opened["slots"][-1], np.int64),
            item_marks=np.zeros(opened["slots"][-1], np.int32),
        )

    def open_root(self) -> NDArray[Any]:
        """The database's node and, unless it is pruned, the root. They live in this walker's arena."""
        nothing = _kernel_path((1,))
        walk.walk(self.work.view(np.int64), nothing, nothing, 0)
        return self._nodes[: self.work["open_depth"].item() + 1]

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> Harvest:
        self.work["cancel"] = cancel.ctypes.data
        depth = walk.walk(
            self.work.view(np.int64), _kernel_path(stretch.start), _kernel_path(stretch.stop), budget
        )
        found, spent = self._output.copy(), self.work["spent"].item()
        if depth == walk.FINISHED:
            return Harvest(found, stretch.stop, (), spent)
        branches, widths = (self._nodes[field][1 : depth + 1].tolist() for field in ("branch", "width"))
        return Harvest(found, (branches[0] + 1, *branches[1:]), (widths[0] + 1, *widths[1:]), spent)
