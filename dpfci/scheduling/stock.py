"""The shards that are open: their values are asked for just before they are needed, and then given back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from itertools import takewhile
from typing import Any, NamedTuple, Protocol

from dpfci.engines.protocol import Prefix
from dpfci.scheduling.outline import Elsewhere
from dpfci.scheduling.task import TICK, Executor, Job, Value


class Shards(Protocol):
    """Contiguous ranges of one tree's prefixes. Only the thread that runs the search calls these methods."""

    @property
    def starts(self) -> list[Prefix]:
        """Strictly ascending, from `(0,)`. A shard reaches up to the next one's start."""

    def most_open(self, executor: Executor) -> int:
        """How many may be open at once. It is asked again as the crew changes."""

    def open(self, index: int) -> Value:
        """Start making a shard's `Search`, and give its future. After `close` it may be opened again."""

    def close(self, index: int) -> None:
        """Release it. Each `open` gets one `close`, however the run ends."""


class _Open(NamedTuple):
    value: Value
    made: Future[Any]
    tasks: set[Future[Any]]


class Stock:
    """Puts a crew's tasks within shards. A search without any is one shard that is always at hand."""

    def __init__(self, executor: Executor, shards: Shards | None = None) -> None:
        self.executor = executor
        self.starts: list[Prefix] = shards.starts if shards else [(0,)]
        self.ready = [] if shards else [0]
        """The open shards whose values are made. Any thread may read it, and `submit` and `choose`."""
        self.on_made: Callable[[], None] = lambda: None
        self._shards = shards
        self._open: dict[int, _Open] = {}

    def keep(self, needed: Sequence[int]) -> None:
        """Have the earliest of the needed shards open, as many as there is room for, and no others."""
        if not self._shards:
            return
        # A crew that shrinks keeps what it has open.
        already = len(list(takewhile(self._open.__contains__, needed)))
        wanted = needed[: max(self._shards.most_open(self.executor), already, 1)] if needed else []
        self.ready = [index for index in self.ready if index in wanted]
        for index in self._open.keys() - wanted:
            self._close(index)
        for index in wanted:
            if index not in self._open:
                value = self._shards.open(index)
                self._open[index] = _Open(value, self.executor.adopt(value), set())
                self._open[index].made.add_done_callback(lambda _: self.on_made())
        made = sorted(index for index, each in self._open.items() if each.made.done())
        for index in made:
            self._open[index].made.result()
        self.ready = made

    def choose(self, shards: list[int]) -> int | None:
        """The one that a task is most welcome in, and the earliest of equals."""
        if not self._shards:
            return 0
        welcome, shard = max((self.executor.welcome(self._open[shard].value), -shard) for shard in shards)
        return -shard if welcome else None

    def submit(self, shard: int, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """As `Crew.submit`. Closing the shard cancels the future."""
        if not self._shards:
            return self.executor.submit(function, *arguments)
        value, _, tasks = self._open[shard]
        tasks.add(future := self.executor.submit(function, *arguments, value=value))
        future.add_done_callback(tasks.discard)
        return future

    def ask_each(self, function: Callable[[Job, Any], Any], questions: list[Any]) -> list[Any]:
        """`function(job, question)` for each, shared out among the crew, and within a shard if it must be."""
        size = len(questions) // max(self.executor.hands.slots, 1) + 1
        runs = [questions[at : at + size] for at in range(0, len(questions), size)]
        futures = [self.executor.submit(_each, function, run) for run in runs]
        answers = [answer for run in self._results(futures) for answer in run]
        referred = defaultdict(list)
        for at, answer in enumerate(answers):
            if isinstance(answer, Elsewhere):
                referred[answer.args[0]].append(at)
        while referred:
            self.keep(sorted(referred))
            self._results([each.made for each in self._open.values()])
            asked = {
                shard: self.submit(shard, _each, function, [questions[at] for at in referred[shard]])
                for shard in self._open
            }
            for shard, run in zip(asked, self._results(list(asked.values())), strict=True):
                for at, answer in zip(referred.pop(shard), run, strict=True):
                    answers[at] = answer
        return answers

    def close(self) -> None:
        self.keep([])

    def _close(self, index: int) -> None:
        assert self._shards
        value, made, tasks = self._open.pop(index)
        for future in (made, *tasks.copy()):
            future.cancel()
        self.executor.forget(value)
        self._shards.close(index)

    def _results(self, futures: list[Future[Any]]) -> list[Any]:
        while wait(futures, TICK).not_done:
            self.executor.check()
        return [future.result() for future in futures]


def _each(job: Job, function: Callable[[Job, Any], Any], questions: list[Any]) -> list[Any]:
    def answer(question: Any) -> Any:
        try:
            return function(job, question)
        except Elsewhere as referral:
            return referral.with_traceback(None)

    return [answer(question) for question in questions if not job.cancel[0]]
