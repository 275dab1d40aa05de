"""Runs a search: hires a crew, resumes from a checkpoint, and merges the rows in order."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from dpfci.engines.protocol import Found, Prefix, Search
from dpfci.scheduling.checkpoint import Checkpoint, Resumed
from dpfci.scheduling.coordinator import Coordinator
from dpfci.scheduling.frontier import Frontier
from dpfci.scheduling.journal import Journal
from dpfci.scheduling.progress import Progress, notice
from dpfci.scheduling.task import Hire, Job

if TYPE_CHECKING:
    from dpfci.results.sinks import Sink


def run(
    search: Search, sink: Sink, hire: Hire, folder: str | os.PathLike[str] | None, show_bar: bool | None
) -> None:
    """Add everything that the search finds to the sink, in the order of the result."""
    with ExitStack() as stack:
        checkpoint = (
            None if folder is None else Checkpoint(stack.enter_context(closing(Journal(folder))), sink)
        )
        crew = stack.enter_context(closing(hire(Job(search, sink.part_writer, marking=folder is not None))))
        if saved := checkpoint.resume(search, crew) if checkpoint else []:
            notice(
                f"resuming from {folder}, which holds {sum(outcome.itemsets for outcome in saved):,} itemsets"
            )
        progress = stack.enter_context(closing(Progress(crew, show_bar)))
        coordinator = Coordinator(Frontier(search.width, crew.pace, saved), crew, checkpoint)
        for outcome in coordinator.outcomes(progress):
            rows = outcome.rows
            for piece in checkpoint.rows(rows) if checkpoint and isinstance(rows, Resumed) else [rows]:
                sink.add(piece)


@contextmanager
def stream(search: Search, hire: Hire) -> Iterator[Iterator[tuple[Prefix, Found]]]:
    """Give each task's start and rows, in the order of the result; leaving the context stops the search.

    It shows no progress and keeps no checkpoint.
    """
    with closing(hire(Job(search))) as crew:
        coordinator = Coordinator(Frontier(search.width, crew.pace), crew)
        yield ((outcome.start, outcome.rows) for outcome in coordinator.outcomes())
