"""Who is in a cluster from moment to moment, whether they are fit for our tasks, and what a run waits for.

Its coroutines run on the client's event loop.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import itertools
import time
import uuid
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

import distributed

from dpfci.clusters import fetching, probes, refill
from dpfci.clusters.backlog import Backlog
from dpfci.clusters.fetching import scheduler_lost
from dpfci.clusters.member import CutOff, Member, WorkerLost
from dpfci.errors import RunError
from dpfci.scheduling.progress import notice
from dpfci.scheduling.task import TICK

QUIET_SECONDS = 3.0
"""Without workers, before saying so; and the longest that the first ones wait for each other's inspection."""
STALL_SECONDS = 60.0
"""Without an answer, before saying from whom."""

_POLL_SECONDS = 0.2
_PATIENCE = 0.3  # Seconds that closing may take.


class Roster:
    """Inspects workers as they come, and pins tasks to them. Whoever waits on the cluster calls `check`."""

    def __init__(
        self,
        client: distributed.Client,
        on_fit: Callable[[Member], Awaitable[None]] | None = None,
        has_loose_tasks: Callable[[], bool] = lambda: True,
    ) -> None:
        """`has_loose_tasks` tells whether the run waits for tasks that are pinned to no worker."""
        self.client = client
        self.members: dict[str, Member] = {}
        self._on_fit, self._has_loose_tasks = on_fit, has_loose_tasks
        self._loop = client.loop.asyncio_loop  # type: ignore[union-attr]
        self._name, self._serial = uuid.uuid4().hex, itertools.count()
        self.backlog = Backlog(client, self._name)
        self._coroutines: set[asyncio.Task[Any]] = set()
        self._heard = self._had_workers = self._next_check = time.monotonic()
        self._waits: set[str] = set()
        self._told: set[str] = set()
        self._begun = asyncio.Event()
        self._closed = False
        self._failure: BaseException | None = None

    def __enter__(self) -> Roster:
        self.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def open(self) -> None:
        # Called from a Dask task, this would otherwise hold a thread that its own tasks need.
        with contextlib.suppress(ValueError, KeyError, AttributeError):
            distributed.secede()
        self.supervise(self._watch())
        self.supervise(self._watch_links())

    @property
    def fit(self) -> list[str]:
        """The addresses of the workers that can run our tasks."""
        return [each.address for each in list(self.members.values()) if each.anchor and self._begun.is_set()]

    def wait(self, futures: Iterable[distributed.Future] = ()) -> None:
        """Block until there is a fit worker and the futures are done, or one of them has failed."""
        self._block(self._ready(list(futures)))

    def gather(self, futures: list[distributed.Future]) -> list[Any]:
        """The futures' values, which Dask may have to make again. The first one's error is raised."""
        return self._block(fetching.gathered(self.client, futures))

    def check(self) -> None:
        """Raise if the run cannot go on, and say once what it waits for if that lasts."""
        self.check_scheduler()
        if failure := self._failure or (self.client.cluster and refill.failures.get(self.client.cluster)):
            raise failure
        if (now := time.monotonic()) < self._next_check:
            return
        self._next_check, members = now + TICK, list(self.members.values())
        waits = {
            f"waiting for worker {each.address}, which has not answered for {STALL_SECONDS:.0f} s"
            for each in members
            if each.silence > STALL_SECONDS
        }
        if now > self._heard + STALL_SECONDS:
            waits = {f"waiting for the scheduler, which has not answered for {STALL_SECONDS:.0f} s"}
        elif not self._begun.is_set() or any(not each.problem for each in members):
            self._had_workers = now
        elif now > self._had_workers + QUIET_SECONDS:
            waits = {"waiting for workers to join the cluster"}
        for line in sorted(waits - self._waits):
            notice(line)
        self._waits = waits

    def check_scheduler(self) -> None:
        if self.client.status != "running":
            raise scheduler_lost()

    def close(self) -> None:
        """Cancel every coroutine, and leave nothing on the cluster."""
        self._closed = True
        if self.client.status != "closed":
            concurrent.futures.wait(
                [asyncio.run_coroutine_threadsafe(self._dismiss(), self._loop)], _PATIENCE
            )

    def key(self, kind: str) -> str:
        return f"dpfci_{kind}-{self._name}-{next(self._serial)}"

    def pin(self, member: Member, function: Callable[..., Any], *arguments: Any) -> distributed.Future:
        return self.client.submit(
            function, *arguments, key=self.key(function.__name__), workers=[member.address]
        )

    async def call(self, member: Member, function: Callable[..., Any], *arguments: Any) -> Any:
        future = self.pin(member, function, *arguments)
        try:
            return await self.answer(member, future)
        finally:
            future.release()  # A traceback would keep it on the cluster.

    async def answer(self, member: Member, future: distributed.Future) -> Any:
        """The result of a task that is pinned to the member. Raises WorkerLost if none can come."""
        return await member.unless_lost(fetching.fetched(self.client, future))

    def drop(self, member: Member) -> None:
        if not member.gone.done():
            member.gone.set_result(None)
            if member.anchor:
                member.anchor.release()
            del self.members[member.address]

    def start(self, coroutine: Coroutine[Any, Any, Any]) -> concurrent.futures.Future[Any]:
        """Run a coroutine on the client's loop, until `close`."""

        async def tracked() -> Any:
            if self._closed or not (task := asyncio.current_task()):
                coroutine.close()
                raise asyncio.CancelledError
            self._coroutines.add(task)
            task.add_done_callback(self._coroutines.discard)
            try:
                return await coroutine
            except OSError as error:
                raise scheduler_lost() from error

        return asyncio.run_coroutine_threadsafe(tracked(), self._loop)

    def supervise(self, coroutine: Coroutine[Any, Any, None]) -> concurrent.futures.Future[None]:
        """Start a coroutine whose failure ends the run."""

        def note(future: concurrent.futures.Future[None]) -> None:
            if not future.cancelled():
                self._failure = self._failure or future.exception()

        (started := self.start(coroutine)).add_done_callback(note)
        return started

    def _block(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        waiting = self.start(coroutine)
        while concurrent.futures.wait([waiting], TICK).not_done:
            self.check()
        self.check()
        return waiting.result()

    async def _ready(self, futures: list[distributed.Future]) -> None:
        while not self.fit:
            await asyncio.sleep(_POLL_SECONDS / 20)
        for outcome in asyncio.as_completed([future.exception() for future in futures]):
            if await outcome:
                return

    async def _watch(self) -> None:
        """Follow the scheduler's list of running workers. Paused and retiring ones are not on it."""
        if problem := probes.python_problem(await self.client.scheduler.versions()):
            raise RunError(f"the scheduler {problem}: start it from an environment like this machine's")
        while True:
            present = await self.client.scheduler.ncores_running()
            self._heard = time.monotonic()
            for address in self.members.keys() - present.keys():
                self.drop(self.members[address])
            newcomers = [
                Member(address, present[address]) for address in present.keys() - self.members.keys()
            ]
            self.members |= {member.address: member for member in newcomers}
            inspections = [asyncio.wrap_future(self.start(self._inspect(member))) for member in newcomers]
            for member, inspection in zip(newcomers, inspections, strict=True):
                self.supervise(self._admit(member, inspection))
            if inspections and not self._begun.is_set():
                await asyncio.wait(inspections, timeout=QUIET_SECONDS)
                if any(member.problem for member in newcomers):
                    raise self._refusal()
            self._begun.set()
            await self.backlog.show(sum(present.values()))
            await asyncio.sleep(_POLL_SECONDS)

    async def _inspect(self, member: Member) -> None:
        future = None
        try:
            greeting = probes.versions_of(self.client, member.address)
            if not (versions := await member.unless_lost(greeting)):
                self._say_once(
                    f"the scheduler cannot reach worker {member.address}: it gets no work until it can"
                )
                raise WorkerLost
            if not (problem := probes.python_problem(versions)):
                problem = await self.answer(member, future := self.pin(member, probes.inspection()))
            member.problem, member.anchor = problem, None if problem else future
        except (WorkerLost, CutOff):
            self.drop(member)
        except OSError:
            raise
        except Exception as error:
            member.problem = f"cannot run dpfci ({type(error).__name__}: {error})"
        finally:
            if future and not member.anchor:
                future.release()

    async def _admit(self, member: Member, inspection: Awaitable[None]) -> None:
        """An unfit worker that joins late is left idle, if there are others."""
        await inspection
        await self._begun.wait()
        if member.problem:
            if all(each.problem for each in self.members.values()):
                raise self._refusal()
            notice(f"worker {member.address} {member.problem}: it gets no work")
        elif self._on_fit and not member.gone.done():
            await self._on_fit(member)

    async def _watch_links(self) -> None:
        probing: dict[Member, concurrent.futures.Future[None]] = {}
        while True:
            await asyncio.sleep(QUIET_SECONDS)
            probing = {member: probe for member, probe in probing.items() if not probe.done()}
            for member in self.members.values():
                suspect = member.stuck or member.silence > QUIET_SECONDS or self._has_loose_tasks()
                if member.anchor and suspect and member not in probing:
                    probing[member] = self.supervise(self._probe(member))

    async def _probe(self, member: Member) -> None:
        peers = await probes.peers_out_of_reach(self.client, member.address)
        if not (peers := sorted(self.members.keys() & peers)):
            member.cut_off = member.stuck = 0.0
            return
        member.cut_off = time.monotonic()
        member.stuck = member.stuck or member.cut_off
        fault = f"worker {member.address} cannot reach worker {peers[0]}"
        if member.cut_off > member.stuck + fetching.BROKEN_SECONDS:
            raise RunError(f"{fault}, whose data it needs: open the workers' ports to each other")
        self._say_once(f"{fault}, and waits for data from it")

    def _say_once(self, line: str) -> None:
        if line not in self._told:
            self._told.add(line)
            notice(line)

    def _refusal(self) -> RunError:
        named = sorted(f"{each.address} {each.problem}" for each in self.members.values() if each.problem)
        return RunError(
            f"every worker needs the same Python and dpfci as this machine, but {'; '.join(named)}"
        )

    async def _dismiss(self) -> None:
        for task in self._coroutines:
            task.cancel()
        self.backlog.close()
        for member in list(self.members.values()):
            self.drop(member)
