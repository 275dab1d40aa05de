"""What the planner and the workers say to each other."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

from dpfci.engines.protocol import Prefix
from dpfci.scheduling.marks import Mark

MAX_CUTS = 4
"""More at a time would mostly make pieces too small to be worth starting."""


class Piece(NamedTuple):
    """A stretch to walk. `widths[d]` is the number of branches of the node `start[:d]`."""

    start: Prefix
    stop: Prefix
    widths: tuple[int, ...]

    def branches(self, depth: int) -> tuple[int, int]:
        """The first branch of the node `start[:depth]` that the piece touches, and the one after its last."""
        if self.stop[:depth] == self.start[:depth]:
            return self.start[depth], self.stop[depth] + (len(self.stop) > depth + 1)
        return self.start[depth], self.widths[depth]

    def split(self, cuts: int) -> list[Piece]:
        """Cut at up to `cuts` evenly spaced branches of the shallowest node that has any to give."""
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
    """What a task is to do: walk pieces of one shard, until a thread has spent the budget."""

    pieces: list[Piece]
    budget: int
    most_bytes: int = 1 << 62
    """It also stops when the rows that it will return take so much memory."""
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
    """A `Found`, or a note of where it is stored."""
    marks: tuple[Mark, Mark] | None = None
    """`start` and `reached` as a checkpoint keeps them."""


class TaskResult(NamedTuple):
    """What a task did, and what it left. Together they tile its order's pieces."""

    outcomes: list[Outcome]
    left: list[Piece]


class Size(NamedTuple):
    work: float
    itemsets: float
