"""Runs a search: chooses the crew, resumes from a checkpoint, and merges the rows in order."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any

from dpfci.engines.protocol import Found, Prefix, Search
from dpfci.scheduling.checkpoint import Checkpoint, Stored
from dpfci.scheduling.coordinator import Coordinator
from dpfci.scheduling.frontier import Frontier
from dpfci.scheduling.progress import Progress, notice
from dpfci.scheduling.task import Hire, Job

if TYPE_CHECKING:
    from dpfci.results.sinks import Sink


def run(
    search: Search, sink: Sink, hire: Hire, folder: str | os.PathLike[str] | None, show_bar: bool | None
) -> None:
    """Add everything that the search finds to the sink, in the order of the result."""
    with ExitStack() as stack:
        checkpoint, saved = None, []
        if folder is not None:
            checkpoint = stack.enter_context(closing(Checkpoint(folder, _identity(search, sink))))
            if saved := checkpoint.recover(sink.holds):
                itemsets = sum(outcome.itemsets for outcome in saved)
                notice(f"resuming from {folder}, which holds {itemsets:,} itemsets")
        crew = stack.enter_context(closing(hire(Job(search, sink.part_writer))))
        progress = stack.enter_context(closing(Progress(crew, show_bar)))
        coordinator = Coordinator(Frontier(search.width, crew.pace, saved), crew, checkpoint)
        for outcome in coordinator.outcomes(progress):
            rows = outcome.rows
            sink.add(checkpoint.load(rows) if checkpoint and isinstance(rows, Stored) else rows)


@contextmanager
def stream(search: Search, hire: Hire) -> Iterator[Iterator[tuple[Prefix, Found]]]:
    """Give each task's start and rows, in the order of the result; leaving the context stops the search.

    It shows no progress and keeps no checkpoint.
    """
    with closing(hire(Job(search))) as crew:
        coordinator = Coordinator(Frontier(search.width, crew.pace), crew)
        yield ((outcome.start, outcome.rows) for outcome in coordinator.outcomes())


def _identity(search: Search, sink: Sink) -> dict[str, Any]:
    """All that a checkpoint's rows and prefixes depend on, under names that can go in a message."""
    provenance = sink.provenance.to_dict()
    return {
        "the data's hash": provenance["data_hash"],
        **{f"`{name}`": value for name, value in provenance["options"].items()},
        "the search tree's version": 1,
        "the number of candidate items": search.width,
    }
