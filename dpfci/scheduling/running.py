"""Runs a search: hires a crew, resumes from a checkpoint, and merges the rows in order."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from dpfci.engines.protocol import Found, Prefix, Search
from dpfci.scheduling.checkpoint import Checkpoint, Resumed
from dpfci.scheduling.coordinator import Coordinator
from dpfci.scheduling.frontier import Frontier
from dpfci.scheduling.journal import Journal
from dpfci.scheduling.outline import Outline
from dpfci.scheduling.progress import Progress, notice
from dpfci.scheduling.stock import Shards, Stock
from dpfci.scheduling.task import ExecutorFactory, Job

if TYPE_CHECKING:
    from dpfci.results.sinks import Sink


def run(
    search: Search,
    sink: Sink,
    executor_factory: ExecutorFactory,
    folder: str | os.PathLike[str] | None,
    show_bar: bool | None,
    shards: Shards | None = None,
) -> None:
    """Add everything that the search finds to the sink, in the order of the result.

    With `shards`, `search` need only be the `top` of their `Outline`.
    """
    with ExitStack() as stack:
        checkpoint = (
            None if folder is None else Checkpoint(stack.enter_context(closing(Journal(folder))), sink)
        )
        job = Job(search, sink.part_writer, marking=folder is not None)
        stock = stack.enter_context(_stocked(job, executor_factory, shards))
        if saved := checkpoint.resume(search, stock) if checkpoint else []:
            notice(
                f"resuming from {folder}, which holds {sum(outcome.itemsets for outcome in saved):,} itemsets"
            )
        progress = stack.enter_context(closing(Progress(stock, show_bar)))
        frontier = Frontier(search.width, stock.executor.pace, saved, stock.starts)
        for outcome in Coordinator(frontier, stock, checkpoint).outcomes(progress):
            rows = outcome.rows
            for piece in checkpoint.rows(rows) if checkpoint and isinstance(rows, Resumed) else [rows]:
                sink.add(piece)


@contextmanager
def stream(
    search: Search, executor_factory: ExecutorFactory, shards: Shards | None = None
) -> Iterator[Iterator[tuple[Prefix, Found]]]:
    """Give each stretch's start and rows, in the order of the result; leaving the context stops the search.

    It shows no progress and keeps no checkpoint.
    """
    with _stocked(Job(search), executor_factory, shards) as stock:
        coordinator = Coordinator(Frontier(search.width, stock.executor.pace, (), stock.starts), stock)
        yield ((outcome.start, outcome.rows) for outcome in coordinator.outcomes())


@contextmanager
def _stocked(job: Job, executor_factory: ExecutorFactory, shards: Shards | None) -> Iterator[Stock]:
    executor = executor_factory(replace(job, search=Outline(job.search, shards.starts)) if shards else job)
    with closing(Stock(executor, shards)) as stock, closing(executor):
        yield stock
