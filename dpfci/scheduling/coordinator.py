"""The one loop that drives a frontier, for threads and for clusters."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future

from dpfci.scheduling.checkpoint import Checkpoint
from dpfci.scheduling.frontier import Frontier, Outcome
from dpfci.scheduling.progress import Progress
from dpfci.scheduling.task import TICK, Crew, mine_piece


class Coordinator:
    """Keeps a crew busy and yields the outcomes in the order of the result.

    The thread that learns of a task's end starts the next task at once. So no worker waits for the
    caller's thread, which is free to write rows, save checkpoints and hear Ctrl-C.
    """

    def __init__(self, frontier: Frontier, crew: Crew, checkpoint: Checkpoint | None = None) -> None:
        self._frontier = frontier
        self._crew = crew
        self._checkpoint = checkpoint
        self._unsaved: deque[Outcome] = deque()
        self._changed = threading.Condition()  # Guards the frontier.
        self._failure: BaseException | None = None

    def outcomes(self, progress: Progress | None = None) -> Iterator[Outcome]:
        frontier = self._frontier
        while not frontier.complete:
            self._crew.check()
            self._dispatch()
            with self._changed:
                self._changed.wait_for(self._has_news, TICK)
                outcome = frontier.release()
                if progress:
                    progress.observe(frontier)
            if self._checkpoint:
                self._checkpoint.save([self._unsaved.popleft() for _ in range(len(self._unsaved))])
            if self._failure:
                raise self._failure
            if progress:
                progress.report()
            if outcome:
                yield outcome

    def _has_news(self) -> bool:
        return bool(self._frontier.releasable or self._unsaved or self._failure)

    def _dispatch(self) -> None:
        while not self._failure:
            with self._changed:
                task = self._frontier.take(self._crew.slots)
            if not task:
                return
            self._crew.submit(mine_piece, *task).add_done_callback(self._accept)

    def _accept(self, future: Future[Outcome]) -> None:
        try:
            outcome = future.result()
            with self._changed:
                self._frontier.finish(outcome._replace(marks=None), self._crew.slots)
                if self._checkpoint:
                    self._unsaved.append(outcome)
            self._dispatch()
        except BaseException as error:
            self._failure = self._failure or error
        with self._changed:
            if self._has_news():
                self._changed.notify()
