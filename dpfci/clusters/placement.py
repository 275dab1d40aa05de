"""Which worker gets a task: one with room that holds its shard, or else an idle one, to which a copy travels.

It knows nothing of Dask. Any thread may call it.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

from dpfci.clusters.member import Member
from dpfci.scheduling.frontier import Hands
from dpfci.scheduling.task import Value

SLOTS_PER_WORKER = 2  # One task runs while the next one, and the last one's rows, are in the post.
MOST_HELD = 2
"""A worker that holds so many shards is sent a copy of no other, unless no worker can work in that one."""


class Placement:
    def __init__(self) -> None:
        self.hands = Hands(0)
        self._lock = threading.RLock()
        self._tasks: dict[Member, int] = {}
        self._isolated: set[Member] = set()
        self._holders: dict[Hashable, set[str]] = {}  # Addresses, by the key of each open shard.
        self._awaited: set[Hashable] = set()

    @property
    def members(self) -> list[Member]:
        return [member for member in list(self._tasks) if not member.gone.done()]

    @property
    def awaited(self) -> int:
        """The number of shards that are being made."""
        return len(self._awaited)

    def add(self, member: Member) -> None:
        with self._lock:
            self._tasks[member] = 0
            self._recount()

    def remove(self, member: Member) -> None:
        with self._lock:
            del self._tasks[member]
            self._recount()

    def isolate(self, member: Member, key: Hashable) -> None:
        """Note that a copy did not reach a worker."""
        with self._lock:
            self._isolated.add(member)
            self._holders.get(key, set()).discard(member.address)

    def adopt(self, key: Hashable) -> None:
        with self._lock:
            self._holders[key] = set()
            self._awaited.add(key)

    def locate(self, key: Hashable, addresses: Iterable[str]) -> None:
        with self._lock:
            self._holders.get(key, set()).update(addresses)
            self._awaited.discard(key)

    def forget(self, key: Hashable) -> None:
        with self._lock:
            del self._holders[key]
            self._awaited.discard(key)

    def welcome(self, key: Hashable) -> float:
        """2 if a holder has room. Up to 1 if a copy must travel, and the less, the more copies there are."""
        with self._lock:
            loads = [tasks for member, tasks in self._tasks.items() if member.address in self._holders[key]]
            if not loads:
                return 1
            if min(loads) < SLOTS_PER_WORKER:
                return 2
            # Some workers only seem idle: they are making the shards that they will then work in.
            return 1 / (1 + len(loads)) if len(self._takers()) > len(self._awaited) else 0

    def seat(self, value: Value) -> Seat:
        seat = Seat(self, value)
        seat.take()
        return seat

    def enter(self, key: Hashable, shunning: Collection[Member]) -> Member | None:
        """Count a task on the best worker for it, if there is any."""
        with self._lock:
            holders, takers = self._holders.get(key, set()), self._takers() if key else []

            def cost(member: Member) -> tuple[float, ...]:
                tasks, holds = self._tasks[member], member.address in holders
                if key is None or (holds and tasks < SLOTS_PER_WORKER):
                    return member in shunning, 0, tasks, -member.cores
                rank = 1 if member in takers else 2 if holds else 4 if member in self._isolated else 3
                return member in shunning, rank, tasks, self._held(member)

            if member := min(self.members, key=cost, default=None):
                self._tasks[member] += 1
                holders.add(member.address)
            return member

    def leave(self, member: Member) -> None:
        with self._lock:
            if member in self._tasks:
                self._tasks[member] -= 1

    def _takers(self) -> list[Member]:
        idle = [member for member, tasks in self._tasks.items() if not tasks and member not in self._isolated]
        return [member for member in idle if self._held(member) < MOST_HELD]

    def _held(self, member: Member) -> int:
        return sum(member.address in holders for holders in self._holders.values())

    def _recount(self) -> None:
        workers, cores = len(self._tasks), sum(member.cores for member in self._tasks)
        self.hands = Hands(SLOTS_PER_WORKER * workers, round(cores / workers) if workers else 1, cores)


@dataclass
class Seat:
    """One task's place on a worker. It moves when the task is tried again."""

    placement: Placement
    value: Value

    def __post_init__(self) -> None:
        self._taken: list[Member] = []

    def take(self, shunning: Collection[Member] = ()) -> Member | None:
        if not self._taken and (member := self.placement.enter(self.value and self.value.key, shunning)):
            self._taken.append(member)
        return next(iter(self._taken), None)

    def leave(self) -> None:
        with contextlib.suppress(IndexError):  # Two threads may come here at once.
            self.placement.leave(self._taken.pop())
