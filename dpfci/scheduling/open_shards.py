"""The shards that are open: each is made just before it is needed, and dropped when it is finished."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from itertools import takewhile
from typing import Any, NamedTuple, Protocol

from dpfci.engines.protocol import Prefix
from dpfci.scheduling.task import TICK, Executor, Job, ShardFuture


class InOtherShard(Exception):
    """The node lies in a shard that this task does not have. The only argument is the node's path."""


class ShardSource(Protocol):
    """A maker of shards, which are ranges of one tree's prefixes. Only the search's own thread calls it.

    A shard's search takes the prefixes of the whole tree, and knows its own nodes and those above them. The
    job's own search walks only empty stretches, and its `fork` raises `InOtherShard` for a shard's node.
    """

    @property
    def starts(self) -> list[Prefix]:
        """The shards' first prefixes, strictly ascending from `(0,)`. A shard ends where the next starts."""

    def most_open(self, executor: Executor) -> int:
        """Return how many shards may be open at once. It is asked again as workers come and go."""

    def open(self, index: int) -> ShardFuture:
        """Start making a shard's `Search`, which lasts as long as its future. A shard may be reopened."""


class _Open(NamedTuple):
    search: ShardFuture
    made: Future[Any]
    tasks: set[Future[Any]]


class OpenShards:
    """The open shards of a run, and the tasks in each. A search without shards counts as one open shard."""

    def __init__(self, executor: Executor, shards: ShardSource | None = None) -> None:
        self.executor = executor
        self.starts: list[Prefix] = shards.starts if shards else [(0,)]
        self.ready = [] if shards else [0]
        """The open shards that are made. Any thread may read this, and call `submit` and `choose`."""
        self.on_ready: Callable[[], None] = lambda: None
        self._source = shards
        self._open: dict[int, _Open] = {}

    def keep(self, needed: Sequence[int]) -> None:
        """Keep the earliest of the needed shards open, as many as there is room for, and close the others."""
        if not self._source:
            return
        # Losing workers closes no shard that is still needed.
        already = len(list(takewhile(self._open.__contains__, needed)))
        wanted = needed[: max(self._source.most_open(self.executor), already, 1)] if needed else []
        self.ready = [index for index in self.ready if index in wanted]
        for index in self._open.keys() - wanted:
            self._close(index)
        for index in wanted:
            if index not in self._open:
                search = self._source.open(index)
                self._open[index] = _Open(search, self.executor.track(search), set())
                self._open[index].made.add_done_callback(lambda _: self.on_ready())
        made = sorted(index for index, each in self._open.items() if each.made.done())
        for index in made:
            self._open[index].made.result()
        self.ready = made

    def choose(self, shards: list[int]) -> int | None:
        """Return the shard of highest affinity, and the earliest of equals; None if a task should wait."""
        if not self._source:
            return 0
        affinity, shard = max((self.executor.affinity(self._open[shard].search), -shard) for shard in shards)
        return -shard if affinity else None

    def submit(self, shard: int, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Run `function(job, *arguments)` within a shard. Closing the shard cancels the future."""
        if not self._source:
            return self.executor.submit(function, *arguments)
        search, _, tasks = self._open[shard]
        tasks.add(future := self.executor.submit(function, *arguments, shard=search))
        future.add_done_callback(tasks.discard)
        return future

    def map(self, function: Callable[[Job, Any], Any], arguments: list[Any]) -> list[Any]:
        """Return `function(job, argument)` for each argument, run on the workers, in a shard if need be."""
        size = len(arguments) // max(self.executor.capacity.slots, 1) + 1
        batches = [arguments[at : at + size] for at in range(0, len(arguments), size)]
        futures = [self.executor.submit(_call_each, function, batch) for batch in batches]
        results = [answer for batch in self._results(futures) for answer in batch]
        by_shard = defaultdict(list)
        for at, answer in enumerate(results):
            if isinstance(answer, InOtherShard):
                by_shard[bisect_right(self.starts, answer.args[0]) - 1].append(at)
        while by_shard:
            self.keep(sorted(by_shard))
            self._results([each.made for each in self._open.values()])
            asked = {
                shard: self.submit(shard, _call_each, function, [arguments[at] for at in by_shard[shard]])
                for shard in self._open
            }
            for shard, batch in zip(asked, self._results(list(asked.values())), strict=True):
                for at, answer in zip(by_shard.pop(shard), batch, strict=True):
                    results[at] = answer
        return results

    def close(self) -> None:
        self.keep([])

    def _close(self, index: int) -> None:
        search, made, tasks = self._open.pop(index)
        for future in (made, *tasks.copy()):
            future.cancel()
        self.executor.untrack(search)

    def _results(self, futures: list[Future[Any]]) -> list[Any]:
        while wait(futures, TICK).not_done:
            self.executor.check()
        return [future.result() for future in futures]


def _call_each(job: Job, function: Callable[[Job, Any], Any], arguments: list[Any]) -> list[Any]:
    def answer(argument: Any) -> Any:
        try:
            return function(job, argument)
        except InOtherShard as other:
            return other.with_traceback(None)

    return [answer(argument) for argument in arguments if not job.cancel[0]]
