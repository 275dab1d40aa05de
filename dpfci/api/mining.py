"""`mine` takes options and data, and finds the itemsets."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dpfci.api.emptiness import why_empty
from dpfci.api.foreground import foreground
from dpfci.api.hiding import why_hidden
from dpfci.api.request import READING, Items, Request, refuse_unknown, within_reach
from dpfci.api.result import Result
from dpfci.api.sources import RunContext
from dpfci.clusters.execution import Execution
from dpfci.database.base import AnyDatabase
from dpfci.engines.kinds import KindName, Method
from dpfci.engines.options import Options
from dpfci.errors import InputError
from dpfci.readers.options import ReadOptions
from dpfci.readers.sources import listing
from dpfci.results.destinations import Target
from dpfci.results.formats import is_report
from dpfci.results.sinks import check_output, open_sink
from dpfci.scheduling.checkpoint import decider_in
from dpfci.scheduling.running import run
from dpfci.scheduling.top_k import best
from dpfci.shards.searching import finds_of, searches_of
from dpfci.storage.places import Place

if TYPE_CHECKING:
    from distributed import Client


def mine(
    data: Any,
    min_support: int | float | str | None = None,
    min_probability: float | None = None,
    *,
    kind: KindName | None = None,
    min_expected_support: float | None = None,
    method: Method = Options.method,
    epsilon: float = Options.epsilon,
    delta: float = Options.delta,
    seed: int = Options.seed,
    min_length: int = Options.min_length,
    max_length: int | None = None,
    include: Items = (),
    exclude: Items = (),
    top_k: int | None = None,
    workers: int | None = None,
    client: Client | None = None,
    scheduler: str | None = None,
    scheduler_file: str | os.PathLike[str] | None = None,
    cluster: str | os.PathLike[str] | None = None,
    sharded: bool | None = None,
    output: Target | None = None,
    title: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **reading: Any,
) -> Result:
    """Find the itemsets of `data` that are probably frequent and, by default, closed.

    Args:
        data: A `Database`, a path or a frame.
        min_support: A count of transactions (an int), or a share of them (a float up to 1, or "5%").
        min_probability: How probable an itemset must be; 0.8 if not given.
        kind: "closed" (the default where items are certain within their rows), "support-closed" (the
            default where they have probabilities), "frequent" or "maximal".
        min_expected_support: In place of the two thresholds: the frequent itemsets by expected support.
        method: "auto" computes, and samples only where computing is out of reach. "exact" never samples,
            "sample" follows the paper of Tong et al., and "poisson" approximates the other kinds.
        epsilon, delta, seed: A sampled value is within `epsilon` of the truth, but for a chance of `delta`.
        min_length, max_length: Limits on an itemset's number of items.
        include, exclude: Items that an itemset must hold all of, and none of.
        top_k: Only the k itemsets of highest expected support (probabilistic support for "support-closed").
        workers, client: The number of local threads, or a `distributed.Client`. The default is the active
            client, or else every core.
        scheduler, scheduler_file, cluster: In place of a client: a Dask scheduler's address or file, or
            the YAML spec of a cluster to start for this run.
        sharded: Whether the data is held in parts, by the workers or on disk. By default it is, where it
            would not fit in memory.
        output: A file or folder that the rows are streamed to, or an .html file for a report.
        title: The title of a report.
        checkpoint: A folder from which the same call goes on after an interruption.
        progress: Whether to show a bar. By default there is one on a terminal or in a notebook.
        reading: The options of `read`, for a path or a frame.

    Raises:
        InputError: The data or the options are bad.
        RunError: The run could not finish.
    """
    refuse_unknown(mine, reading, READING)
    request = Request.of(
        min_support=min_support,
        min_probability=min_probability,
        kind=kind,
        min_expected_support=min_expected_support,
        method=method,
        epsilon=epsilon,
        delta=delta,
        seed=seed,
        min_length=min_length,
        max_length=max_length,
        include=include,
        exclude=exclude,
        top_k=top_k,
    )
    context = RunContext(
        sharded,
        checkpoint,
        progress,
        workers=workers,
        client=client,
        scheduler=scheduler,
        scheduler_file=scheduler_file,
        cluster=cluster,
    )
    if checkpoint is not None and top_k is not None:
        raise InputError("`top_k` runs many short searches, which `checkpoint` cannot resume: leave it out")
    check_destination([data, reading.get("truth")], output, checkpoint, title)
    streamed = None if is_report(output) else output
    with foreground(), context:
        database = context.open(data, ReadOptions.of(reading))
        options = request.options(database)
        result = _search(database, options, request.share, context.execution, streamed)
        remarks = [
            result.note if len(result) else why_empty(database, options),
            why_hidden(database, options),
        ]
        result.note = "; ".join(filter(None, remarks))
    if output is not None and streamed is None:
        result.write(output, title=title)
    return result


def _search(
    database: AnyDatabase, options: Options, share: float | None, execution: Execution, output: Target | None
) -> Result:
    with open_sink(output, database, options, execution.checkpoint is not None, share) as sink:
        options, remarks = within_reach(options, database), list[str]()
        factory, checkpoint = execution.executor_factory, execution.checkpoint
        if options.top_k is None:
            for search, shards in searches_of(database, options, decider=decider_in(checkpoint, options)):
                run(search, sink, factory, checkpoint, execution.progress, shards)
                checkpoint = None  # The few itemsets of a second search are mined again on resuming.
        else:
            for found in best(
                database, options, partial(finds_of, database, options, factory), remarks.append
            ):
                sink.add(found)
        return Result(sink.finish(), database, "; ".join(remarks))


def check_destination(
    inputs: Iterable[Any], output: Target | None, checkpoint: Any, title: Any = None
) -> None:
    """Refuse an output that cannot be written, or that would replace an input or the checkpoint."""
    if isinstance(output, str | os.PathLike) and os.fspath(output):
        place = _resolved(output)
        if checkpoint is not None and _resolved(checkpoint).is_relative_to(place):
            raise InputError(f"`checkpoint` {checkpoint} lies in `output` {output}: give it its own folder")
        paths = [os.fspath(source) for source in inputs if isinstance(source, str | os.PathLike)]
        for part in (file.name for path in paths for file in listing.find(path)):
            if _resolved(part).is_relative_to(place) or _same_file(part, place):
                raise InputError(f"`output` {output} would replace the input {part}: choose another name")
    check_output(output, title)


def _resolved(path: str | os.PathLike[str]) -> Path:
    place = Place.of(path)
    return Path(os.path.realpath(place.path) if place.is_local else place.system.unstrip_protocol(place.path))


def _same_file(first: str, second: Path) -> bool:
    """Tell whether two paths are one, also where a file system ignores letter case."""
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)
