"""The messages between the planner and the workers."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

from dpfci.engines.protocol import Prefix
from dpfci.scheduling.marks import Mark

MAX_CUTS = 4
"""The most cuts of a piece at a time. More would mostly make pieces too small to be worth starting."""


class Piece(NamedTuple):
    """A stretch to walk. `widths[d]` is the number of branches of the node `start[:d]`."""

    start: Prefix
    stop: Prefix
    widths: tuple[int, ...]

    def branches(self, depth: int) -> tuple[int, int]:
        """Return the range of the branches of the node `start[:depth]` that the piece touches."""
        if self.stop[:depth] == self.start[:depth]:
            return self.start[depth], self.stop[depth] + (len(self.stop) > depth + 1)
        return self.start[depth], self.widths[depth]

    def split(self, cuts: int) -> list[Piece]:
        """Cut the piece at up to `cuts` evenly spaced branches of the shallowest node that has several."""
        for depth in range(len(self.start)):
            path, (first, end) = self.start[:depth], self.branches(depth)
            parts = min(cuts + 1, end - first)
            if parts > 1:
                places = [(*path, first + (end - first) * part // parts) for part in range(1, parts)]
                widths = self.widths[: depth + 1]
                rest = [Piece(start, stop, widths) for start, stop in pairwise([*places, self.stop])]
                return [self._replace(stop=places[0]), *rest]
        return [self]


class Task(NamedTuple):
    """A request to walk some pieces of one shard, until a thread has spent the budget."""

    pieces: list[Piece]
    budget: int
    most_bytes: int = 1 << 62
    """The task also stops when the rows that it will return take this much memory."""
    shard: int = 0


class Outcome(NamedTuple):
    """A finished stretch: from `start` up to, and without, `reached`."""

    start: Prefix
    reached: Prefix
    work: int
    itemsets: int
    nbytes: int
    """The memory that `rows` takes."""
    rows: Any
    """A `Found`, or the `Part` or `Resumed` that says where the rows are stored."""
    marks: tuple[Mark, Mark] | None = None
    """The marks of `start` and `reached`, for a checkpoint."""


class TaskResult(NamedTuple):
    """What a task did, and what it left. Together they cover the task's pieces exactly."""

    outcomes: list[Outcome]
    left: list[Piece]


class Size(NamedTuple):
    work: float
    itemsets: float
