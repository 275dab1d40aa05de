"""The coordinator, which drives a frontier in the same way on threads and on clusters."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial

from dpfci.scheduling.checkpoint import Checkpoint
from dpfci.scheduling.frontier import Frontier
from dpfci.scheduling.open_shards import OpenShards
from dpfci.scheduling.pieces import Outcome, Task, TaskResult
from dpfci.scheduling.progress import Progress
from dpfci.scheduling.task import TICK
from dpfci.scheduling.worker_threads import run_task


class Coordinator:
    """The loop that keeps an executor busy, and yields the outcomes in the order of the result.

    The thread that learns of a task's end starts the next task at once. So no worker waits for the
    caller's thread, which is free to write rows, save checkpoints, open shards and handle Ctrl-C.
    """

    def __init__(
        self, frontier: Frontier, open_shards: OpenShards, checkpoint: Checkpoint | None = None
    ) -> None:
        self._frontier = frontier
        self._open_shards, self._executor = open_shards, open_shards.executor
        self._checkpoint = checkpoint
        self._unsaved: deque[Outcome] = deque()
        self._changed = threading.Condition()  # Guards the frontier.
        self._failure: BaseException | None = None
        self._shards_changed = False
        open_shards.on_ready = self._note_shard

    def outcomes(self, progress: Progress | None = None) -> Iterator[Outcome]:
        frontier = self._frontier
        while not frontier.complete:
            self._executor.check()
            self._shards_changed = False
            self._open_shards.keep(frontier.unfinished_shards.copy())
            self._dispatch()
            with self._changed:
                self._changed.wait_for(self._has_changes, TICK)
                outcome = frontier.release()
                if progress:
                    progress.observe(frontier)
            if self._checkpoint:
                self._checkpoint.save([self._unsaved.popleft() for _ in range(len(self._unsaved))])
            if self._failure:
                raise self._failure
            if progress:
                progress.report()
            # With no estimate, or one that has proved too low, a search is taken to be half done.
            left = progress.work_left if progress else 0
            self._executor.expect_work(left if left > 0 else frontier.work - frontier.saved_work)
            if outcome:
                yield outcome

    def _has_changes(self) -> bool:
        return bool(self._frontier.releasable or self._unsaved or self._failure or self._shards_changed)

    def _note_shard(self) -> None:
        with self._changed:
            self._shards_changed = True
            self._changed.notify()

    def _dispatch(self) -> None:
        open_shards = self._open_shards
        while not self._failure:
            with self._changed:
                task = self._frontier.take(self._executor.capacity, open_shards.ready, open_shards.choose)
                if not task:
                    return
                future = open_shards.submit(task.shard, run_task, task)
            future.add_done_callback(partial(self._accept, task))

    def _accept(self, task: Task, future: Future[TaskResult]) -> None:
        try:
            result = future.result()
            with self._changed:
                shards = len(self._frontier.unfinished_shards)
                self._frontier.finish(task, result, self._executor.capacity, len(self._open_shards.ready))
                self._shards_changed |= len(self._frontier.unfinished_shards) < shards
                if self._checkpoint:
                    self._unsaved += result.outcomes
            self._dispatch()
        except BaseException as error:
            self._failure = self._failure or error
        with self._changed:
            if self._has_changes():
                self._changed.notify()
