"""A Dask cluster as a crew: gives workers the job as they come, and runs each task again if its worker goes.

Every task is pinned to a worker that has been checked and already holds the job. So the job travels once
to each worker, a worker with the wrong dpfci gets none of it, and Dask's own count of deaths, which a
batch system's time limit soon exceeds, does not decide when to give up.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
from collections.abc import Callable
from typing import Any

import distributed

from dpfci.clusters import resident
from dpfci.clusters.delivery import Delivery
from dpfci.clusters.member import CutOff, Member, WorkerLost
from dpfci.clusters.placement import Placement, Seat
from dpfci.clusters.roster import Roster
from dpfci.errors import InputError, RunError
from dpfci.scheduling.frontier import BudgetRange, Hands
from dpfci.scheduling.task import MILLISECOND, Job, Value

PACE = BudgetRange(
    least=20 * MILLISECOND,
    most=300 * MILLISECOND,
    least_per_slot=6 * MILLISECOND,
    growth=1,
    most_per_core=2 * MILLISECOND,
)

MAX_FAILURES = 3
MAX_DEATHS = 10
"""Of one task's workers. A task lasts a moment, so time limits do not strike the same one this often."""


class ClusterExecutor:
    """A `Executor` of whichever workers a client's cluster has from moment to moment."""

    def __init__(self, job: Job, client: distributed.Client) -> None:
        self.pace = PACE
        self._placement = Placement()
        self._has_workers = asyncio.Event()
        self._failed_loads = 0
        self._delivery = Delivery(job)
        self._roster = Roster(client, self._admit, lambda: self._placement.awaited > 0)
        self._roster.open()

    @property
    def hands(self) -> Hands:
        return self._placement.hands

    def submit(
        self, function: Callable[..., Any], *arguments: Any, value: Value = None
    ) -> concurrent.futures.Future[Any]:
        seat = self._placement.seat(value)  # At once, so that the next `welcome` knows of it.
        future = self._roster.start(self._run(seat, function, arguments))
        future.add_done_callback(lambda _: seat.leave())
        return future

    def adopt(self, value: Value) -> concurrent.futures.Future[Any]:
        self._placement.adopt(value.key)
        return self._roster.start(self._locate(value))

    def forget(self, value: Value) -> None:
        self._placement.forget(value.key)

    def welcome(self, value: Value) -> float:
        return self._placement.welcome(value.key)

    def expect(self, work: float) -> None:
        self._roster.backlog.work = work

    def check(self) -> None:
        self._roster.check()

    def close(self) -> None:
        self._roster.close()

    async def _run(self, seat: Seat, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        deaths = 0
        failed_on: list[Member] = []
        while True:
            while not (member := seat.take(shunning=failed_on)):
                self._has_workers.clear()
                await self._has_workers.wait()
            try:
                answers = await self._roster.call(
                    member, resident.work, member.token, seat.value, function, *arguments
                )
                if not answers:
                    raise WorkerLost
                return answers[0]
            except CutOff:
                if seat.value:
                    self._placement.isolate(member, seat.value.key)
                    await self._locate(seat.value)
            except (InputError, RunError):
                raise
            except Exception as error:
                self._roster.check_scheduler()
                if seat.value and seat.value.status in ("error", "cancelled"):
                    await self._locate(seat.value)
                if isinstance(error, WorkerLost):
                    self._roster.drop(member)
                    if (deaths := deaths + 1) == MAX_DEATHS:
                        raise _workers_keep_dying("running the same task", member) from None
                else:
                    failed_on.append(member)
                    if len(failed_on) == MAX_FAILURES:
                        cause = f"{type(error).__name__}: {error}"
                        message = f"a task failed {MAX_FAILURES} times, last on {member.address}: {cause}"
                        raise RunError(message) from error
            finally:
                seat.leave()

    async def _locate(self, value: distributed.Future) -> None:
        """Wait for a shard's value, and note where it is."""
        await value.exception()
        try:
            if value.status != "finished":
                await value
        except (InputError, RunError):
            raise
        except Exception as error:
            self._roster.check_scheduler()
            raise RunError(
                f"a shard of the data could not be made: {type(error).__name__}: {error}"
            ) from error
        holders = await self._roster.client.scheduler.who_has(keys=[value.key])
        self._placement.locate(value.key, holders[value.key])

    async def _admit(self, member: Member) -> None:
        failed_before = self._failed_loads
        try:
            await self._delivery.deliver(self._roster, member, self._placement.members)
        except WorkerLost:
            self._roster.drop(member)
            # Workers that were lost together count once.
            self._failed_loads = 0 if self.hands.cores else max(self._failed_loads, failed_before + 1)
            if self._failed_loads >= MAX_DEATHS:
                raise _workers_keep_dying("loading the data", member) from None
        except (InputError, RunError):
            raise
        except Exception as error:
            self._roster.check_scheduler()
            raise RunError(f"worker {member.address} cannot load the job: {error!r}") from error
        else:
            self._failed_loads = 0
            self._placement.add(member)
            member.gone.add_done_callback(lambda _: self._placement.remove(member))
            self._has_workers.set()


def _workers_keep_dying(doing: str, last: Member) -> RunError:
    return RunError(
        f"{MAX_DEATHS} workers in a row died or paused while {doing}, the last at {last.address}. "
        "They may be short of memory: see their logs."
    )
