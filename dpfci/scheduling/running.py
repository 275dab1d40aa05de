"""A whole run: it starts an executor, resumes from a checkpoint, and merges the rows in order."""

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
from dpfci.scheduling.open_shards import OpenShards, ShardSource
from dpfci.scheduling.progress import Progress, notice
from dpfci.scheduling.task import ExecutorFactory, Job

if TYPE_CHECKING:
    from dpfci.results.sinks import Sink


def run(
    search: Search,
    sink: Sink,
    executor_factory: ExecutorFactory,
    folder: str | os.PathLike[str] | None,
    show_bar: bool | None,
    shards: ShardSource | None = None,
) -> None:
    """Add everything that the search finds to the sink, in the order of the result.

    With `shards`, `search` need only know the root: see `ShardSource`.
    """
    with ExitStack() as stack:
        checkpoint = (
            None if folder is None else Checkpoint(stack.enter_context(closing(Journal(folder))), sink)
        )
        job = Job(search, sink.part_writer, marking=folder is not None)
        open_shards = stack.enter_context(_started(job, executor_factory, shards))
        if saved := checkpoint.resume(search, open_shards) if checkpoint else []:
            notice(
                f"resuming from {folder}, which holds {sum(outcome.itemsets for outcome in saved):,} itemsets"
            )
        progress = stack.enter_context(closing(Progress(open_shards, show_bar)))
        frontier = Frontier(search.width, open_shards.executor.budgets, saved, open_shards.starts)
        for outcome in Coordinator(frontier, open_shards, checkpoint).outcomes(progress):
            rows = outcome.rows
            for piece in checkpoint.rows(rows) if checkpoint and isinstance(rows, Resumed) else [rows]:
                sink.add(piece)


@contextmanager
def stream(
    search: Search, executor_factory: ExecutorFactory, shards: ShardSource | None = None
) -> Iterator[Iterator[tuple[Prefix, Found]]]:
    """Yield each stretch's start and rows, in the order of the result. Leaving the context stops the search.

    It shows no progress and keeps no checkpoint.
    """
    with _started(Job(search), executor_factory, shards) as open_shards:
        frontier = Frontier(search.width, open_shards.executor.budgets, (), open_shards.starts)
        yield ((outcome.start, outcome.rows) for outcome in Coordinator(frontier, open_shards).outcomes())


@contextmanager
def _started(job: Job, executor_factory: ExecutorFactory, shards: ShardSource | None) -> Iterator[OpenShards]:
    executor = executor_factory(job)
    with closing(OpenShards(executor, shards)) as open_shards, closing(executor):
        yield open_shards
