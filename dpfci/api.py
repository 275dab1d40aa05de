"""`mine`: options and data in, itemsets out."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dpfci.data import Database, files, load
from dpfci.data.reading import Reading
from dpfci.errors import InputError
from dpfci.foreground import foreground
from dpfci.options import TIE, Kind, Method, Options
from dpfci.request import Request, check_exclusive, refuse_unknown, within_reach
from dpfci.results import Result
from dpfci.results.labels import show
from dpfci.results.outputs import Target
from dpfci.results.sinks import check_output, open_sink
from dpfci.scheduling import Execution, connect, run
from dpfci.search import prepare

if TYPE_CHECKING:
    from distributed import Client

Items = str | int | Iterable[str | int]

READING = tuple(field.name for field in fields(Reading))
"""The options that say how to read a path or a frame."""


def mine(
    data: Any,
    min_support: int | float | str | None = None,
    min_probability: float | None = None,
    *,
    kind: Kind | None = None,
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
    output: Target | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **reading: Any,
) -> Result:
    """Find the itemsets of `data` that are probably frequent and, by default, closed.

    Args:
        data: A `Database`, a path or a frame.
        min_support: A count of transactions (an int), or a share of them (a float up to 1, or "5%").
        min_probability: How probable an itemset must be; 0.8 if not given.
        kind: "closed" (the default for row probabilities and certain data), "support-closed" (the default
            for item probabilities), "frequent" or "maximal".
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
        output: A file or folder that the rows are streamed to.
        checkpoint: A folder from which the same call goes on after an interruption.
        progress: Whether to show a bar. The default is to, on a terminal or in a notebook.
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
    execution = Execution(workers, client, checkpoint, progress)
    check_exclusive(
        workers=workers, client=client, scheduler=scheduler, scheduler_file=scheduler_file, cluster=cluster
    )
    if checkpoint is not None and top_k is not None:
        raise InputError("`top_k` runs many short searches, which `checkpoint` cannot resume: leave it out")
    check_destination([data], output, checkpoint)
    with foreground():
        database = load(data, **reading)
        options = request.options(database)
        with connect(scheduler, scheduler_file, cluster) as connected:
            result = _search(database, options, replace(execution, client=connected or client), output)
        if not len(result):
            result.note = _why_empty(database, options)
    return result


def _search(database: Database, options: Options, execution: Execution, output: Target | None) -> Result:
    with open_sink(output, database, options, resumable=execution.checkpoint is not None) as sink:
        options = within_reach(options, database)
        if options.top_k is None:
            run(prepare(database, options), sink, execution)
        else:
            from dpfci.scheduling.best import best

            for found in best(database, options, execution):
                sink.add(found)
        return sink.result()


def check_destination(inputs: Iterable[Any], output: Target | None, checkpoint: Any) -> None:
    """Refuse an output that cannot be written, or that would replace an input or the checkpoint."""
    if isinstance(output, str | os.PathLike) and os.fspath(output):
        place = _resolved(output)
        if checkpoint is not None and _resolved(checkpoint).is_relative_to(place):
            raise InputError(f"`checkpoint` {checkpoint} lies in `output` {output}: give it its own folder")
        paths = [os.fspath(source) for source in inputs if isinstance(source, str | os.PathLike)]
        for part in (part for path in paths for part in files.find(path)):
            if _resolved(part).is_relative_to(place) or _same_file(part, place):
                raise InputError(f"`output` {output} would replace the input {part}: choose another name")
    check_output(output)


def _resolved(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(os.fspath(path).removeprefix("file://"))))


def _same_file(first: str, second: Path) -> bool:
    """Also under another spelling, on a file system that ignores case."""
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)


def _why_empty(database: Database, options: Options) -> str:
    """Name the option that left nothing, judging by the itemset that had the best chance."""
    if not database.item_counts.any():
        return "the data holds no items"
    if options.min_support > len(database):
        return f"`min_support` {options.min_support:,} is more than there are transactions"
    likeliest = options.include or (int(database.item_expected_supports.argmax()),)
    chances = database.holding(likeliest)[1]
    narrowing = [
        f"`{name}`"
        for name in ("min_length", "max_length", "include", "exclude")
        if getattr(options, name) != getattr(Options, name)
    ]
    if _is_frequent(chances, options):
        if narrowing:
            return f"some itemsets are frequent, but none that qualifies fits {' and '.join(narrowing)}"
        if options.kind == "closed":
            return (
                "some itemsets are frequent, but none is likely enough to be closed as well: lower "
                '`min_probability`, or try `kind="support-closed"`'
            )
    shown = show(database.labels[code].as_py() for code in likeliest)
    subject = f"`include` {shown}" if options.include else f"the commonest item, {shown},"
    fact = f"{subject} has an expected support of {chances.sum():,.6g}"
    if options.min_expected_support is not None:
        return f"{fact}: lower `min_expected_support`"
    return f"{fact}, against `min_support` {options.min_support:,}: lower that, or `min_probability`"


def _is_frequent(chances: NDArray[np.float64], options: Options) -> bool:
    if options.min_expected_support is not None:
        return bool(chances.sum() >= options.min_expected_support - TIE)
    excess = chances.sum() - options.min_support
    if excess**2 > 10 * len(chances):  # Hoeffding's bound settles it, and the distribution would be slow.
        return bool(excess > 0)
    from dpfci.search.distribution import frequent_probability

    return frequent_probability(chances, options.min_support) > options.min_probability
