"""Runs a search: chooses the crew, resumes from a checkpoint, and merges the rows in order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any

from dpfci.scheduling.checkpoint import Checkpoint, Stored
from dpfci.scheduling.coordinator import Coordinator
from dpfci.scheduling.execution import Execution
from dpfci.scheduling.frontier import Frontier
from dpfci.scheduling.progress import Progress, notice
from dpfci.scheduling.task import Crew, Job
from dpfci.scheduling.threads import ThreadCrew
from dpfci.search.protocol import TREE_VERSION, Found, Prefix, Search

if TYPE_CHECKING:
    from dpfci.results.sinks import Sink


def run(search: Search, sink: Sink, execution: Execution) -> None:
    """Add everything that the search finds to the sink, in the order of the result."""
    with ExitStack() as stack:
        checkpoint, saved = None, []
        if execution.checkpoint is not None:
            checkpoint = stack.enter_context(
                closing(Checkpoint(execution.checkpoint, _identity(search, sink)))
            )
            if saved := checkpoint.recover(sink.holds):
                itemsets = sum(outcome.itemsets for outcome in saved)
                notice(f"resuming from {execution.checkpoint}, which holds {itemsets:,} itemsets")
        crew = stack.enter_context(closing(_hire(Job(search, sink.part_writer), execution)))
        progress = stack.enter_context(closing(Progress(crew, execution.progress)))
        coordinator = Coordinator(Frontier(search.width, crew.pace, saved), crew, checkpoint)
        for outcome in coordinator.outcomes(progress):
            rows = outcome.rows
            sink.add(checkpoint.load(rows) if checkpoint and isinstance(rows, Stored) else rows)


@contextmanager
def stream(search: Search, execution: Execution) -> Iterator[Iterator[tuple[Prefix, Found]]]:
    """Give each task's start and rows, in the order of the result; leaving the context stops the search.

    It shows no progress and keeps no checkpoint.
    """
    with closing(_hire(Job(search), execution)) as crew:
        coordinator = Coordinator(Frontier(search.width, crew.pace), crew)
        yield ((outcome.start, outcome.rows) for outcome in coordinator.outcomes())


def _hire(job: Job, execution: Execution) -> Crew:
    if client := execution.find_client():
        from dpfci.scheduling.remote import RemoteCrew

        return RemoteCrew(job, client)
    return ThreadCrew(job, execution.workers)


def _identity(search: Search, sink: Sink) -> dict[str, Any]:
    """All that a checkpoint's rows and prefixes depend on, under names that can go in a message."""
    provenance = sink.provenance.to_dict()
    return {
        "the data's hash": provenance["data_hash"],
        **{f"`{name}`": value for name, value in provenance["options"].items()},
        "the search tree's version": TREE_VERSION,
        "the number of candidate items": search.width,
    }
