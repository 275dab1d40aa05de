"""A job, and the crew that works on it: the same on local threads and on a cluster."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dpfci.engines.protocol import Found, Search, Stretch, WalkResult
from dpfci.scheduling.frontier import BudgetRange, Capacity
from dpfci.scheduling.pieces import Piece
from dpfci.scheduling.sharded_search import ShardedSearch

MILLISECOND = 1_000_000
"""In a search's units of work, roughly."""
TICK = 0.1
"""Seconds between looks at the crew when nothing finishes."""

ShardFuture = Any
"""The future of a shard's `Search`: Dask's on a cluster, and that of `concurrent.futures` on threads."""


@dataclass(frozen=True, eq=False)
class Job:
    """What all tasks of a run share. It travels once to each worker."""

    search: Search
    part_writer: Any = None
    """If given, a `PartWriter`: workers store their rows through it, and return its receipt."""
    marking: bool = False
    """Whether outcomes need their marks, for a checkpoint."""
    cancel: NDArray[np.int32] = field(default_factory=lambda: np.zeros(1, np.int32))
    threads: Any = None
    """On a worker, the `WorkerThreads` of all its threads. Without one, a task has only its own."""

    def within(self, shard: Search | None) -> Job:
        """The job as a task sees it that has a shard at hand."""
        if shard is None:
            return self
        assert isinstance(self.search, ShardedSearch)
        return replace(self, search=replace(self.search, shard=shard))

    def walk(self, piece: Piece, budget: int) -> WalkResult:
        walked = self.search.walk(Stretch(piece.start, piece.stop), budget, self.cancel)
        if self.cancel[0]:
            raise CancelledError
        return walked


def walk_nothing(search: Search) -> Found:
    """Walk an empty stretch, which compiles the search and gives no rows but the right columns."""
    return search.walk(Stretch((0,), (0,)), 1, np.zeros(1, np.int32)).found


class Executor(Protocol):
    """The workers of one job. Any thread may call its methods."""

    budgets: BudgetRange

    @property
    def capacity(self) -> Capacity:
        """What can work on the job just now."""

    def submit(self, function: Callable[..., Any], *arguments: Any, value: ShardFuture = None) -> Future[Any]:
        """Run `function(job, *arguments)` on a worker, within the shard of an adopted `value` if given."""

    def track(self, value: ShardFuture) -> Future[Any]:
        """Follow a shard's value. The future that this gives is done when the value is, or has failed."""

    def untrack(self, value: ShardFuture) -> None:
        """No more tasks will need it."""

    def affinity(self, value: ShardFuture) -> float:
        """How well a task within this shard could be placed just now: 0 if it had better wait."""

    def expect_work(self, work: float) -> None:
        """Hear how much is thought to be left, so that a cluster which can grow does."""

    def check(self) -> None:
        """Raise if the job cannot go on."""

    def close(self) -> None:
        """Abandon whatever still runs, promptly."""


ExecutorFactory = Callable[[Job], Executor]
"""Puts workers on a job."""
