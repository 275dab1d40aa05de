"""A job, and the executor that works on it: the same on local threads and on a cluster."""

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

MILLISECOND = 1_000_000
"""Roughly one millisecond, in a search's units of work."""
TICK = 0.1
"""The seconds between checks of the executor while nothing finishes."""

ShardFuture = Any
"""The future of a shard's `Search`: Dask's on a cluster, and that of `concurrent.futures` on threads."""


@dataclass(frozen=True, eq=False)
class Job:
    """What all tasks of a run share. It travels once to each worker."""

    search: Search
    part_writer: Any = None
    """The `PartWriter` through which workers store their rows, if the output is a folder."""
    marking: bool = False
    """Whether outcomes need their marks, for a checkpoint."""
    cancel: NDArray[np.int32] = field(default_factory=lambda: np.zeros(1, np.int32))
    threads: Any = None
    """The `WorkerThreads` of a cluster's worker. Without them, a task runs on its own thread alone."""

    def within(self, shard: Search | None) -> Job:
        """Return the job as it is seen by a task that runs in a shard."""
        return self if shard is None else replace(self, search=shard)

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
        """How much the workers can take on just now."""

    def submit(self, function: Callable[..., Any], *arguments: Any, shard: ShardFuture = None) -> Future[Any]:
        """Run `function(job, *arguments)` on a worker, within a tracked `shard` if one is given."""

    def track(self, shard: ShardFuture) -> Future[Any]:
        """Start tracking a shard. Return a future that is done when the shard is made, or has failed."""

    def untrack(self, shard: ShardFuture) -> None:
        """Stop tracking a shard that no more tasks will need."""

    def affinity(self, shard: ShardFuture) -> float:
        """Rate how well a task in this shard could be placed just now. At 0 it had better wait."""

    def expect_work(self, work: float) -> None:
        """Take note of the estimated work left, so that an adaptive cluster can grow."""

    def check(self) -> None:
        """Raise if the job cannot go on."""

    def close(self) -> None:
        """Abandon whatever still runs, promptly."""


ExecutorFactory = Callable[[Job], Executor]
"""A function that starts an executor for a job."""
