"""The backlog tells a scheduler how many more threads a run could use, so that an adaptive cluster grows.

A run keeps only a few tasks in flight, which looks like no backlog. So it also holds one *placeholder* for
each thread that it wants: a task that asks for a resource which no worker has, and so never runs.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable

import dask
import distributed
from dask.utils import parse_timedelta

from dpfci.scheduling.task import MILLISECOND

_NAME = "dpfci_backlog"
_GROWTH = 3  # The most that a cluster is asked to add at once, in multiples of its size.
_MOST = 1024


class Backlog:
    def __init__(self, client: distributed.Client, name: str) -> None:
        self.work = 0.0
        """The estimated work that is left."""
        self._client = client
        self._keys = (f"{_NAME}-{name}-{serial}" for serial in itertools.count())
        self._placeholders: list[distributed.Future] = []
        self._declared = False

    async def show(self, cores: int) -> None:
        """Ask for the threads that would finish in Dask's target duration, beyond the `cores` there are."""
        seconds = parse_timedelta(dask.config.get("distributed.adaptive.target-duration"))
        useful = math.ceil(min(self.work / (1000 * MILLISECOND * seconds), cores + _MOST))
        wanted = min(max(useful - cores, 0), _GROWTH * cores) if cores else 1
        if wanted and not self._declared:
            self._declared = True
            with contextlib.suppress(ValueError):  # A managed scheduler may block this call.
                await self._client.run_on_scheduler(_declaration())
        self._keep(wanted)
        if keys := list(itertools.islice(self._keys, wanted - len(self._placeholders))):
            self._placeholders += self._client.map(int, [0] * len(keys), key=keys, resources={_NAME: 1})

    def close(self) -> None:
        self._keep(0)

    def _keep(self, count: int) -> None:
        while len(self._placeholders) > count:
            self._placeholders.pop().release()


def _declaration() -> Callable[[], None]:
    setting = f"distributed.scheduler.default-task-durations.{_NAME}"

    def declare() -> None:  # Nested, so that it travels by value.
        """Declare a placeholder so long that it counts as a whole thread, whatever the cluster's target."""
        dask.config.set({setting: "1h"})

    return declare
