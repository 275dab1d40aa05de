"""What a run tells its user as it goes: the bar, and an early warning of a search that will take long."""

from __future__ import annotations

import sys
import time
from concurrent.futures import Future
from typing import Any

import numpy as np

from dpfci.scheduling.frontier import Frontier
from dpfci.scheduling.open_shards import OpenShards
from dpfci.scheduling.pieces import Piece, Size
from dpfci.scheduling.survey import survey

LONG_SECONDS = 300
MANY_ITEMSETS = 1e7
"""A run warns if it looks longer than LONG_SECONDS. With MANY_ITEMSETS too, it is said to be exploding."""

_BAR_DELAY = 0.3  # Seconds; shorter runs show no bar, and do not import its library.
_FIRST_SURVEY = 1.0  # Seconds after the first task ends. The pauses then double, up to a minute.
_SECONDS_TO_FILL_A_CORE = 1 / 64  # Until many cores reach full speed, the time left would be overstated.
_SURVEY_SHARE = 0.04  # The share of one core that surveys may take.


def notice(message: str) -> None:
    """Write a line on standard error, above the bar if there is one."""
    from tqdm import tqdm

    tqdm.write(f"dpfci: {message}", file=sys.stderr)


class Progress:
    """A follower of a frontier, which now and then has a worker survey what is left of the tree."""

    def __init__(self, open_shards: OpenShards, show_bar: bool | None) -> None:
        self._open_shards = open_shards
        self._show_bar = _is_interactive() if show_bar is None else show_bar
        self._bar: Any = None
        self._opened = time.monotonic()
        self._done = Size(0, 0)
        self._total: Size | None = None
        self._began: tuple[float, float] | None = None  # The time and work after compiling and resuming.
        self._asked, self._next_survey = 0.0, _FIRST_SURVEY
        self._to_survey: list[Piece] = []
        self._shard = 0  # The shard that is being surveyed.
        self._survey: Future[Size | None] | None = None
        self._before: list[Size] = []  # What was done in each shard when the survey began.
        self._unfinished: set[int] = set()
        self._surveyed: dict[int, Size] = {}
        self._warned = False

    @property
    def work_left(self) -> float:
        """The work left by the last estimate. It is 0 or less if there is none, or it has proved too low."""
        return self._total.work - self._done.work if self._total else 0

    def observe(self, frontier: Frontier) -> None:
        """Copy what `report` needs, quickly: the frontier is locked meanwhile."""
        if not self._began and frontier.work > frontier.saved_work:
            self._began = time.monotonic(), frontier.work
        self._done = Size(frontier.work, frontier.itemsets)
        wanted = self._show_bar or not self._warned
        if wanted and not self._survey and self._seconds > self._next_survey:
            self._before, self._unfinished = frontier.done.copy(), set(frontier.unfinished_shards)
            if ready := self._unfinished.intersection(self._open_shards.ready):
                self._shard = min(ready - self._surveyed.keys() or ready)
                self._to_survey = frontier.unfinished(self._shard)

    def report(self) -> None:
        if self._to_survey:
            pause = min(self._seconds, 60)
            self._asked, self._next_survey = self._seconds, self._seconds + pause
            self._survey = self._open_shards.submit(
                self._shard, survey, self._to_survey, pause * _SURVEY_SHARE
            )
            self._to_survey = []
        elif self._survey and self._survey.done():
            future, self._survey = self._survey, None
            # One whose walks are slow takes more than its share, and the next waits the longer for that.
            self._next_survey = max(self._next_survey, self._seconds + (self._seconds - self._asked) * 10)
            if not future.cancelled() and (left := future.result()):
                self._surveyed[self._shard] = Size(*np.add(self._before[self._shard], left).tolist())
            if self._surveyed or len(self._unfinished) < len(self._before):
                self._total = self._estimate()
                self._warn_of_explosion(self._total)
        if self._show_bar and time.monotonic() > self._opened + _BAR_DELAY:
            self._draw()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._began[0] if self._began else 0.0

    def _estimate(self) -> Size:
        """Estimate the whole search. A shard that is neither finished nor surveyed counts as average."""
        finished = {shard: size for shard, size in enumerate(self._before) if shard not in self._unfinished}
        known = self._surveyed | finished
        average = np.mean(list(known.values()), axis=0)
        sizes = [known.get(shard, average) for shard in range(len(self._before))]
        return Size(*np.maximum(np.array(sizes), self._before).sum(axis=0).tolist())

    def _warn_of_explosion(self, total: Size) -> None:
        if self._warned or not self._began or self._done.work == self._began[1]:
            return
        if self._seconds < self._open_shards.executor.capacity.cores * _SECONDS_TO_FILL_A_CORE:
            return
        seconds = (total.work - self._done.work) * self._seconds / (self._done.work - self._began[1])
        if seconds > LONG_SECONDS:
            self._warned = True
            verdict = "is exploding" if total.itemsets > MANY_ITEMSETS else "will take a while"
            notice(
                f"this search {verdict}: roughly {_rounded(total.itemsets)} itemsets, and "
                f"{_duration(seconds)} to go at this speed, or more. To shorten it, raise the support "
                "(`min_support`), or narrow it with `max_length` or `top_k`; dpfci info counts the itemsets "
                "at several supports."
            )

    def _draw(self) -> None:
        if self._bar is None:
            from tqdm.auto import tqdm

            layout = "{desc} |{bar}| {elapsed}"
            self._bar = tqdm(total=1.0, bar_format=layout, leave=False, miniters=0, file=sys.stderr)
        share, text = 0.0, f"{self._done.itemsets:,} itemsets"
        if self._total:
            share = min(self._done.work / max(self._total.work, 1), 0.99)
            text += f", about {share:.0%} done"
        self._bar.set_description_str(text, refresh=False)
        self._bar.n = share
        self._bar.update(0)


def _is_interactive() -> bool:
    """Tell whether standard error is a terminal or a notebook."""
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__)


def _rounded(count: float) -> str:
    return f"{float(f'{count:.1g}'):,.0f}" if count < 1e13 else f"{count:.0e}"


def _duration(seconds: float) -> str:
    for unit, length in (("years", 365 * 86400), ("days", 86400), ("hours", 3600)):
        if seconds >= 2 * length:
            return f"{_rounded(seconds / length)} {unit}"
    return f"{_rounded(seconds / 60)} minutes"
