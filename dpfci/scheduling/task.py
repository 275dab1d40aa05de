"""The task that workers run, the same on a local thread and on a cluster."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dpfci.engines.protocol import Found, Harvest, Search, Stretch
from dpfci.scheduling.frontier import Outcome, Pace, Piece
from dpfci.scheduling.marks import mark_of

MILLISECOND = 1_000_000
"""In a search's units of work, roughly."""
TICK = 0.1
"""Seconds between looks at the crew when nothing finishes."""


@dataclass(frozen=True, eq=False)
class Job:
    """What all tasks of a run share. It travels once to each worker."""

    search: Search
    part_writer: Callable[[Found], Any] | None = None
    """If given, workers store their rows through it, and return its receipt."""
    marking: bool = False
    """Whether outcomes need their marks, for a checkpoint."""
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
    outcome = Outcome(piece.start, reached, widths, work, itemsets, found.nbytes, found)
    if job.part_writer:
        outcome = outcome._replace(nbytes=0, rows=job.part_writer(found))
    if job.marking:
        end = mark_of(job.search, reached)  # First, while the walk's last nodes are still open.
        outcome = outcome._replace(marks=(mark_of(job.search, piece.start), end))
    return outcome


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


def ask_each(crew: Crew, function: Callable[[Job, Any], Any], values: list[Any]) -> list[Any]:
    """`function(job, value)` for each value, shared out among the crew in runs of neighbours."""
    size = len(values) // max(crew.slots, 1) + 1
    futures = [crew.submit(_each, function, values[at : at + size]) for at in range(0, len(values), size)]
    while wait(futures, TICK).not_done:
        crew.check()
    return [answer for future in futures for answer in future.result()]


def _each(job: Job, function: Callable[[Job, Any], Any], values: list[Any]) -> list[Any]:
    return [function(job, value) for value in values if not job.cancel[0]]
