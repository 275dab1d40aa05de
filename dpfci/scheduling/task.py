"""The task that workers run, the same on a local thread and on a cluster."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dpfci.engines.protocol import Found, Harvest, Search, Stretch
from dpfci.scheduling.frontier import Outcome, Pace, Piece

MILLISECOND = 1_000_000
"""In a search's units of work, roughly."""


@dataclass(frozen=True, eq=False)
class Job:
    """What all tasks of a run share. It travels once to each worker."""

    search: Search
    part_writer: Callable[[Found], Any] | None = None
    """If given, workers store their rows through it, and return its receipt."""
    cancel: NDArray[np.int32] = field(default_factory=lambda: np.zeros(1, np.int32))

    def walk(self, piece: Piece, budget: int) -> Harvest:
        harvest = self.search.walk(Stretch(piece.start, piece.stop), budget, self.cancel)
        if self.cancel[0]:
            raise CancelledError
        return harvest


def mine_piece(job: Job, piece: Piece, budget: int) -> Outcome:
    """Walk a piece until it ends or the budget is spent."""
    found, reached, widths, work = job.walk(piece, budget)
    widths = widths if reached < piece.stop else ()
    itemsets = len(found.offsets) - 1
    if job.part_writer:
        return Outcome(piece.start, reached, widths, work, itemsets, 0, job.part_writer(found))
    return Outcome(piece.start, reached, widths, work, itemsets, found.nbytes, found)


class Crew(Protocol):
    """The workers of one job."""

    pace: Pace

    @property
    def cores(self) -> int:
        """The threads that can work on the job just now."""

    @property
    def slots(self) -> int:
        """How many tasks to keep in flight."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Run `function(job, *arguments)` on a worker. Any thread may call this."""

    def check(self) -> None:
        """Raise if the job cannot go on."""

    def close(self) -> None:
        """Abandon whatever still runs, promptly."""


Hire = Callable[[Job], Crew]
"""Puts workers on a job."""
