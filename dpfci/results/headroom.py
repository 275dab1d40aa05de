"""How much memory is left to this process, so that a result can stop before the system kills it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from dpfci.errors import RunError

RESERVE = 256 << 20
"""The bytes kept free for the tasks in flight, and for all that is allocated between two checks."""

CHECK_EVERY = 32 << 20
"""A result grows by this many bytes between checks, so a smaller one is never refused."""

# For cgroups v2 and v1: the hierarchy's folder, the limit, the use, and the part of it that can be reclaimed.
_CGROUP_FILES = {
    "": ("", "memory.max", "memory.current", ("inactive_file", "active_file")),
    "memory": (
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_inactive_file", "total_active_file"),
    ),
}


class MemoryGuard:
    """A count of the bytes of something that grows, which raises RunError before memory runs out."""

    def __init__(self, advice: str) -> None:
        self._advice = advice
        self._bytes = self._checked_at = 0

    def add(self, size: int, problem: str) -> None:
        self._bytes += size
        if self._bytes - self._checked_at < CHECK_EVERY:
            return
        self._checked_at = self._bytes
        left = available()
        if left < RESERVE + size + self._bytes // 8:
            raise RunError(
                f"{problem}, and only {max(left, 0) / 1e6:,.0f} MB of memory are left: {self._advice}"
            )


def available() -> int:
    """Return the free bytes: the least that the machine, the container or job, and `ulimit -v` leave."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            room.append(limit - process.memory_info().vms)
        with contextlib.suppress(OSError):
            room.extend(cgroup_room(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup")))
    return int(min(room))


def cgroup_room(membership: str, mount: Path) -> Iterator[int]:
    """Yield the free bytes under each limit, from the process's own control group up to the root."""
    for line in membership.splitlines():
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        hierarchy, limit, usage, caches = _CGROUP_FILES[controller]
        own = Path(group.lstrip("/"))
        for folder in (mount / hierarchy / level for level in (own, *own.parents)):
            # A group may be hidden from a container, and its limit may be the word "max".
            with contextlib.suppress(OSError, ValueError):
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                counters = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield room + sum(int(counters.get(name, 0)) for name in caches)
